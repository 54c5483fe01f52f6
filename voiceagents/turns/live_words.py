"""One turn's words out of a continuous recogniser's transcripts, which know nothing of turns."""

from voiceagents.models.protocols import Transcript, Word


class LiveWords:
    """A turn may end on an interim transcript, whose words then come again in later ones."""

    def __init__(self, final: str = "") -> None:
        self.final = final
        self._interim = ""
        self._interim_count = 0
        self._spoken_until = 0.0
        self._taken_count = 0  # of the words that are not final yet, for a vendor with no timings
        self._taken_until = 0.0

    @property
    def text(self) -> str:
        return f"{self.final} {self._interim}".strip()

    def add(self, transcript: Transcript) -> Word | None:
        """Returns the last word that no earlier turn has taken, if it is timed."""
        text, pieces = transcript.text.strip(), transcript.text.split()
        # By time where there is one, as earlier words may be rewritten into more or fewer.
        new = [word for word in transcript.words if word.start + word.end > 2 * self._taken_until]
        if self._taken_count and len(new) < len(transcript.words):
            text = " ".join(word.text for word in new)
        elif self._taken_count and not transcript.words:
            text = " ".join(pieces[self._taken_count :])
        if transcript.final:
            self.final, self._interim = f"{self.final} {text}".strip(), ""
            # Nova may make only the first part of an interim transcript final.
            partly = bool(transcript.words) and (transcript.end or 0.0) < self._taken_until
            self._taken_count, self._interim_count = self._taken_count if partly else 0, 0
        else:
            self._interim, self._interim_count = text, len(pieces)
        if new:
            self._spoken_until = new[-1].end
        return new[-1] if new else None

    def end_turn(self) -> None:
        if self._interim:
            self._taken_count, self._taken_until = self._interim_count, self._spoken_until
        self.final = self._interim = ""
