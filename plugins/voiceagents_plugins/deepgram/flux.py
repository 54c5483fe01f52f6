"""`/v2/listen`: a running transcript of Flux's own turn, and its confidence that it is over.

`ForceEndTurn` decodes nothing further, so at a pause it would cut the last word. It is sent only
once the session has ended the turn.
"""

from collections.abc import Iterator
from typing import Any

from voiceagents import Transcript
from voiceagents.toolkit import ROUNDING, SocketStream


class Flux(SocketStream):
    _turn_open = False

    @property
    def idle(self) -> bool:
        return not self._turn_open

    def end_turn(self) -> None:
        super().end_turn()
        if self._turn_open:
            self._turn_open = False
            self.link.send("force_end_turn")

    def read(self, message: Any) -> Iterator[Transcript]:
        kind = getattr(message, "type", None)
        if kind == "Error":
            status = 500 if "INTERNAL" in message.code else None
            raise self.service.reported(f"{message.code}, {message.description}", status)
        if kind != "TurnInfo" or (end := float(message.audio_window_end) - self.began) <= ROUNDING:
            return  # the latter is about the stream before this one
        text, over = message.transcript, message.event == "EndOfTurn"
        self._turn_open = bool(text) and not over
        if over:
            verdict = None if message.trigger == "manual" else 1.0
        else:  # between its turns, the confidence is about nothing
            verdict = float(message.end_of_turn_confidence) if text else None
        timed = all(word.start is not None and word.end is not None for word in message.words)
        words = [self.word(w.word, w.start, w.end) for w in message.words] if timed else []
        language = next(iter(message.languages or ()), None)
        yield Transcript(text, over, language, end, words, verdict)
