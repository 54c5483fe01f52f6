"""One turn's words out of a continuous recogniser's transcripts, which know nothing of turns."""

from collections.abc import Sequence

from voiceagents.models.protocols import Transcript, Word


class LiveWords:
    """A turn may end on an interim transcript, whose words then come again in later ones.

    They are told by their times where they have any, as they may be rewritten into more or fewer.
    """

    def __init__(self, final: str = "") -> None:
        self.final = final
        self._interim = ""
        self._interim_words: Sequence[Word] = ()
        self._interim_count = 0
        self._taken_until: float | None = None
        self._taken_count = 0

    @property
    def text(self) -> str:
        return f"{self.final} {self._interim}".strip()

    def add(self, transcript: Transcript) -> Word | None:
        """Returns the last word that no earlier turn has taken, if it is timed."""
        text, pieces = transcript.text.strip(), transcript.text.split()
        words = _after(transcript.words, self._taken_until)
        if len(words) < len(transcript.words):
            text = _text(words)
        elif self._taken_count and not words:
            text = " ".join(pieces[self._taken_count :])
        if transcript.final:
            # Nova may make only the first part of an interim transcript final.
            rest = () if transcript.end is None else _after(self._interim_words, transcript.end)
            self.final = f"{self.final} {text}".strip()
            self._interim, self._interim_words = _text(rest), rest
            self._interim_count = self._taken_count = 0
        else:
            self._interim, self._interim_words, self._interim_count = text, words, len(pieces)
        return words[-1] if words else None

    def end_turn(self) -> None:
        if self._interim_words:
            self._taken_until = self._interim_words[-1].end
        if self._interim:
            self._taken_count = self._interim_count
        self.final, self._interim, self._interim_words = "", "", ()


def _after(words: Sequence[Word], time: float | None) -> Sequence[Word]:
    return words if time is None else [word for word in words if word.start + word.end > 2 * time]


def _text(words: Sequence[Word]) -> str:
    return " ".join(word.text for word in words)
