"""Cuts streaming text into pieces for TTS: clauses at first, for speed, then sentences.

The cuts depend on the text alone, never on how it arrived, and the pieces add up to the text.
"""

import re

from voiceagents.turns.cues import has_words

FIRST_WORDS = 6  # a first piece with no punctuation is cut here
GROWTH = 3  # a later one may be this many times what came before, whose sound covers its making
SETTLED_WORDS = 12  # after this many words there is time to wait for whole sentences
LONGEST = 240  # characters

WIDE_STOPS = "。！？।॥؟۔።"  # these need no space after them
WIDE_COMMAS = "，、；：،"
CLOSERS = "\"')]*_”’»"
_ABBREVIATION = re.compile(
    r"(?:(?:^|[\s(])(?:mr|mrs|ms|dr|prof|st|mt|sr|jr|vs|approx|ave|dept|[a-hj-z])"
    r"|\b[^\W\d]\.[^\W\d]|^\s*\d{1,2})\.$",
    re.IGNORECASE,
)
# A voice drops at the end of a piece, which sounds wrong on a word that leans on the next.
_LEANING = re.compile(
    r"\b(?:a|an|the|of|to|in|on|at|by|for|from|with|about|and|or|but|if|as|than|is|are|was|were"
    r"|be|i|we|my|your|our|their|his|its|very|not|can|will|would|could|have|has|code|pin)$|[\d.:]$"
    r"|\b(?:a|an|the|my|your|our|their) \w+$",  # often an adjective
    re.IGNORECASE,
)


def ends_sentence(text: str) -> bool:
    text = text[-LONGEST:].rstrip().rstrip(CLOSERS)
    return text.endswith((*".!?…", *WIDE_STOPS)) and not _ABBREVIATION.search(text)


class Chunker:
    def __init__(self) -> None:
        self._piece = ""
        self._words_out = 0

    @property
    def pending(self) -> str:
        """The text that is held for the next piece."""
        return self._piece

    def push(self, text: str) -> list[str]:
        pieces = []
        for character in text:
            if character.isspace() and self._ends_before(character):
                pieces += self.flush()
            self._piece += character
            if self._ends_here():
                pieces += self.flush()
        return pieces

    def flush(self) -> list[str]:
        piece, self._piece = self._piece, ""
        self._words_out += len(piece.split())
        return [piece] if piece else []

    @property
    def _hurried(self) -> bool:
        return self._words_out < SETTLED_WORDS

    def _ends_here(self) -> bool:
        """Cuts that need not wait for the next token."""
        last, before = self._piece[-1], self._piece[-2:-1]
        if last in WIDE_STOPS or len(self._piece) >= LONGEST:
            return True
        if last in WIDE_COMMAS:
            return not self._words_out or len(self._piece) >= LONGEST // 4
        if self._words_out or last not in ",;!?" or not before.isalpha():
            return False
        return "/" not in self._piece.split()[-1]  # the ? of a web address

    def _ends_before(self, space: str) -> bool:
        piece = self._piece.rstrip(CLOSERS)
        if not has_words(piece):
            return False
        if space == "\n" or len(piece) >= LONGEST - 40:
            return True
        if piece[-1] in ".!?…":
            return ends_sentence(piece)
        if piece[-1] in ",;—–":
            return self._hurried or len(piece) >= LONGEST // 2
        if not self._hurried or piece[-1].isspace():
            return False
        spare = len(piece.split()) - max(FIRST_WORDS, GROWTH * self._words_out)
        return spare >= FIRST_WORDS or (spare >= 0 and not _LEANING.search(piece))
