"""The messages of ElevenLabs' two sockets, and words from their timings for each character."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from voiceagents import Word
from voiceagents.toolkit import UNSPACED, TTSContext, Voiced

_A_WORD_BY_ITSELF = re.compile(f"[{UNSPACED}]")


def _field(message: Mapping[str, Any], *spellings: str) -> Any:
    """One socket writes its fields in camel case and one in snake case, and either may mix them."""
    return next((message[name] for name in spellings if message.get(name) is not None), None)


class Speech(TTSContext):
    """Text to speech, for the Flash, Turbo and Multilingual models."""

    expiry = 5.0

    def __init__(self, opening: Mapping[str, Any]) -> None:
        super().__init__()
        self._opening = opening
        self._word: Word | None = None  # it may run on in the next message
        self._timed = 0.0

    def begin(self) -> Iterable[Any]:
        yield {"context_id": self.id, "text": " ", **self._opening}

    def say(self, text: str) -> Any:
        """Without a flush, it would wait for 120 characters."""
        return {"context_id": self.id, "text": f"{text.rstrip()} ", "flush": True}

    def end(self) -> Any:
        return {"context_id": self.id, "close_context": True}

    def cancel(self) -> Any:
        return self.end()

    def owns(self, message: Any) -> bool:
        return bool(_field(message, "contextId", "context_id") == self.id)

    def is_last(self, message: Any) -> bool:
        return bool(_field(message, "isFinal", "is_final"))

    def read(self, message: Any, seconds: float) -> Voiced:
        words = list(self._words(message.get("alignment") or {}, seconds))
        if self.is_last(message):
            words += self._end_word()
        return Voiced(message.get("audio") or "", words)

    def _words(self, times: Mapping[str, Any], seconds: float) -> Iterator[Word]:
        """Times start again in each message, and may cover audio that is still to come."""
        base = max(seconds, self._timed)
        starts = _field(times, "charStartTimesMs", "char_start_times_ms") or ()
        durations = _field(times, "charDurationsMs", "char_durations_ms") or ()
        for char, at, duration in zip(times.get("chars") or (), starts, durations, strict=False):
            start, self._timed = base + at / 1000, base + (at + duration) / 1000
            if char.isspace() or _A_WORD_BY_ITSELF.match(char):
                yield from self._end_word()
            if not char.isspace():
                so_far = self._word or Word("", start, start)
                self._word = Word(so_far.text + char, so_far.start, self._timed)

    def _end_word(self) -> list[Word]:
        word, self._word = self._word, None
        return [word] if word else []


class Dialogue(Speech):
    """Text to dialogue, the only socket that serves the v3 and v4 models."""

    def __init__(self, opening: Mapping[str, Any], voice: str) -> None:
        super().__init__(opening)
        self._voice = voice

    def begin(self) -> Iterable[Any]:
        yield {"context_id": self.id, "voices": [self._voice], **self._opening}

    def say(self, text: str) -> Any:
        line = {"text": f"{text.rstrip()} ", "voice_id": self._voice}
        return {"context_id": self.id, "inputs": [line], "flush": True}
