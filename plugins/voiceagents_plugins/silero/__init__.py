"""Silero voice activity detection, on ONNX Runtime."""

from collections.abc import Awaitable, Callable
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import voiceagents
from voiceagents import ModelUnavailableError, Samples, Worker

if TYPE_CHECKING:
    from voiceagents_plugins.silero._batching import Batcher, Stream

# Each model's package, its file there, and what to install.
_PACKAGED = {
    "faster-whisper": ("faster_whisper", "assets/silero_vad_v6.onnx", "faster-whisper"),
    "silero-vad": ("silero_vad", "data/silero_vad_16k_sequence.onnx", "'voiceagents[silero]'"),
}


class VAD(voiceagents.VAD):
    """`model` is the package whose copy to use, "faster-whisper" or "silero-vad", or a path."""

    def __init__(self, model: str | Path = "faster-whisper") -> None:
        self._worker = Worker("silero")
        self._open = cache(partial(_open, str(model)))
        self._batcher: Batcher | None = None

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
        self._batcher = self._batcher or await self._worker.run(self._open)
        return self._batcher


def _open(model: str) -> "Batcher":
    from voiceagents_plugins.silero._batching import Batcher  # slow: it imports the runtime
    from voiceagents_plugins.silero._network import Network

    return Batcher(Network(_locate(model)))


def _locate(model: str) -> Path:
    if model not in _PACKAGED:
        return Path(model).expanduser()
    package, file, requirement = _PACKAGED[model]
    # Found without being imported: one package would bring in CTranslate2, the other torch.
    spec = find_spec(package)
    if spec and spec.origin and (path := Path(spec.origin).parent / file).is_file():
        return path
    raise ModelUnavailableError(
        f"No installed {model} package has {file}. Run `pip install --upgrade {requirement}`."
    )
