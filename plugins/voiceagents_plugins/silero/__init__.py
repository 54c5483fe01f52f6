"""Silero voice activity detection, on ONNX Runtime."""

from collections.abc import Awaitable, Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import voiceagents
from voiceagents import Samples
from voiceagents.toolkit import LoopLocal, Worker

if TYPE_CHECKING:
    from voiceagents_plugins.silero._batching import Batcher, Stream


class VAD(voiceagents.VAD):
    """`model` is the package whose copy to use, "faster-whisper" or "silero-vad", or a path."""

    def __init__(self, model: str | Path = "faster-whisper") -> None:
        self._worker = Worker("silero")
        self._open = cache(partial(_open, str(model)))
        self._batchers: LoopLocal[Batcher] | None = None

    async def load(self) -> None:
        await self._loaded()

    def scorer(self) -> Callable[[Samples], Awaitable[float]]:
        stream: Stream | None = None

        async def score(window: Samples) -> float:
            nonlocal stream
            stream = stream or (await self._loaded()).stream()
            # On the event loop: a window costs less than the hop to a thread and back.
            return await stream.score(window)

        return score

    async def _loaded(self) -> "Batcher":
        self._batchers = self._batchers or await self._worker.run(self._open)
        return self._batchers.get()


def _open(model: str) -> "LoopLocal[Batcher]":
    from voiceagents_plugins._silero import locate  # slow: it imports the runtime
    from voiceagents_plugins.silero._batching import Batcher
    from voiceagents_plugins.silero._network import Network

    return LoopLocal(partial(Batcher, Network(locate(model))))
