"""Piper voices, decoded in slices so that sound starts before the sentence is done."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import voiceagents
from voiceagents import AudioFrame, ConfigError
from voiceagents.toolkit import Worker

if TYPE_CHECKING:
    from voiceagents_plugins.piper._voice import Voice

__all__ = ["TTS", "steady"]


class TTS(voiceagents.TTS):
    """`voice` is a name in rhasspy/piper-voices, or an .onnx file with its .onnx.json beside it.

    `speaker` is a name or number, for a voice that has several. `speed` 1.2 is a fifth faster.
    `variation` scales the randomness of tone and timing; at 0 a text always sounds the same.
    """

    def __init__(
        self,
        voice: str | Path = "en_US-ljspeech-medium",
        *,
        speaker: str | int | None = None,
        speed: float = 1.0,
        variation: float = 1.0,
    ) -> None:
        if not 0.25 <= speed <= 4:
            raise ConfigError(f"Piper cannot speak at speed {speed}. Give one from 0.25 to 4.")
        self._options = str(voice), speaker, speed, variation
        self._worker = Worker("piper")
        self._voice: Voice | None = None

    async def load(self) -> None:
        await self._worker.run(self._load)

    async def synthesize(self, text: str) -> AsyncIterator[AudioFrame]:
        def speak() -> Iterator[AudioFrame]:
            yield from self._load().speak(text)

        # A job for each slice: cancelling stops the work, and calls take turns.
        frames = speak()
        while frame := await self._worker.run(lambda: next(frames, None)):
            if frame.duration:
                yield frame

    def _load(self) -> "Voice":
        if self._voice is None:
            from voiceagents_plugins.piper._voice import Voice

            self._voice = Voice(*self._options)
            self.language = self._voice.language
        return self._voice


steady = partial(TTS, variation=0.0)
"""For a scripted caller, so that a call can be repeated exactly."""
