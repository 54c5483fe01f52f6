"""Piper voices, decoded in slices so that sound starts before the sentence is done."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import voiceagents
from voiceagents import AudioFrame, ConfigError, ModelUnavailableError
from voiceagents.toolkit import AUTO, Copies, Worker, bare
from voiceagents_plugins.piper._defaults import VOICES, default_voice

if TYPE_CHECKING:
    from voiceagents_plugins.piper._voice import Voice

__all__ = ["TTS", "steady"]

_OTHER_VOICE = 'To use another voice, name it: tts="piper:NAME", or the path of an .onnx file.'


class TTS(voiceagents.TTS):
    """`voice` is a name in rhasspy/piper-voices, or an .onnx file with its .onnx.json beside it.
    Without one, it speaks the call's language, or else English.

    `speaker` is a name or number, for a voice that has several. `speed` 1.2 is a fifth faster.
    `variation` scales the randomness of tone and timing; at 0 a text always sounds the same.
    """

    def __init__(
        self,
        voice: str | Path | None = None,
        *,
        speaker: str | int | None = None,
        speed: float = 1.0,
        variation: float = 1.0,
    ) -> None:
        if not 0.25 <= speed <= 4:
            raise ConfigError(f"Piper cannot speak at speed {speed}. Give one from 0.25 to 4.")
        self._options = speaker, speed, variation
        self._follows_call = voice is None
        self._name: str | None = VOICES["en"] if voice is None else str(voice)
        self._asked: str | None = None  # the language that this copy is for
        self._copies = Copies()
        self._voices: dict[str, Voice] = {}
        # A thread for each voice, so that fetching one does not hold up calls in another.
        self._workers = defaultdict[str | None, Worker](partial(Worker, "piper", turn_seconds=0.15))

    def for_language(self, language: str) -> Self:
        stays = language == AUTO or (bare(language) == "en" and not self._asked)
        if not self._follows_call or stays:
            return self
        return self._copies.get(self, language, TTS._speak_in)

    def _speak_in(self, language: str) -> None:
        self._name = default_voice(language)
        self._asked = self.language = language

    async def load(self) -> None:
        await self._workers[self._name].run(self._load)

    async def synthesize(self, text: str) -> AsyncIterator[AudioFrame]:
        def speak() -> Iterator[AudioFrame]:
            yield from self._load().speak(text)

        # A job for each slice: cancelling stops the work, and calls take turns.
        frames = speak()
        while frame := await self._workers[self._name].run(lambda: next(frames, None)):
            if frame.duration:
                yield frame

    def _load(self) -> "Voice":
        if self._name is None:
            raise ModelUnavailableError(
                f"Piper has no default voice for the language {self._asked!r}, only for "
                f"{', '.join(code for code in VOICES if '-' not in code)}. {_OTHER_VOICE}"
            )
        if self._name not in self._voices:
            from voiceagents_plugins.piper._voice import Voice

            try:
                self._voices[self._name] = Voice(self._name, *self._options)
            except ModelUnavailableError as error:
                if not self._asked:
                    raise
                raise ModelUnavailableError(
                    f"Piper's voice for the language {self._asked!r} is {self._name}, which "
                    f"cannot be had. {error} {_OTHER_VOICE}"
                ) from error
        voice = self._voices[self._name]
        self.language = self._asked or voice.language
        return voice


steady = partial(TTS, variation=0.0)
"""For a scripted caller, so that a call can be repeated exactly."""
