"""Cuts streaming text into pieces for TTS: clauses at first, for speed, then sentences.

The cuts depend on the text alone, never on how it arrived, and the pieces add up to the text.
A doubtful cut at a space waits for the character after it, which comes in the same token.
"""

import re
import unicodedata

from voiceagents.characters import has_words

PHRASE_WORDS = 3  # a first piece may end with a phrase once it has this many words
PHRASE_LETTERS = 12  # and this many characters, whose sound covers the making of the next
FIRST_WORDS = 6  # one with no punctuation and no such end is cut here
GROWTH = 3  # a later one may be this many times what came before, whose sound covers its making
SETTLED_WORDS = 12  # after this many words there is time to wait for whole sentences
LONGEST = 240  # characters

WIDE_STOPS = "。！？।॥؟۔።"  # these need no space after them
WIDE_COMMAS = "，、；：،"
CLOSERS = "\"')]*_”’»"
_ABBREVIATION = re.compile(
    r"(?:(?:^|[\s(])(?:mr|mrs|ms|dr|prof|st|mt|sr|jr|vs|approx|ave|dept|apt|ste|ext|[a-hj-z])"
    r"|\b[^\W\d]\.[^\W\d]|^\s*\d{1,2}|(?<!\bi )\b(?:am|vom|zum|im|de[mnr]|ab|bis|seit) \d\d?)\.$",
    re.IGNORECASE,
)
_SHORT_FORM = re.compile(r"(?:\b[^\W\d]{1,3}|\b(?:Sept|Tues|Thurs?|Blvd|Bldg|tbsp)|\d)\.$")
# Inside a tag, a link, an entity or a stage direction, or between a short day and its date.
_UNFINISHED = re.compile(
    r"</?[a-z][\w:-]*(?: +[\w:-]*(?:=[^<>]{0,150})?)?$|\[[^][]{0,60}$|\]\(\S*$|&#?\w+;$"
    r"|(?<![\w*])[*(][^\W\d][^*()\n]{0,40}$|\b(?:Mon|Tues?|Wed|Thu|Thurs?|Fri|Sat|Sun),$"
)
# A voice drops at the end of a piece, which sounds wrong on a word that leans on the next.
_LEANING = re.compile(
    r"\b(?:a|an|the|of|to|in|on|at|by|for|from|with|about|and|or|but|if|as|than|is|are|was|were"
    r"|be|i|we|my|your|our|their|his|its|very|not|can|will|would|could|have|has|code|pin"
    r"|when|where|while|which|what|how|because|until|been|due|under|over|every|each|any|some|no|so)$"
    r"|\b(?:a|an|the|my|your|our|their) \w+$",  # often an adjective
    re.IGNORECASE,
)
# The start of a phrase, known as early as its letters allow: "whe" can only be when or where.
_PHRASE_START = re.compile(
    r"(?:(?:to|for|in|on|at|by|as|and|but|or|so|if|an?|the|that|is|are|was|has|my|our|from|can)\s"
    r"|with|about|your|whe|whi|what|how|because|before|after|until|between|will|would|should)$"
)
# Replies often open with one of these, whose stop cannot be that of "example.com" or "Dr. Lee".
_OPENER = re.compile(
    r"\s*(?:Sure|Okay|OK|Yes|Certainly|Absolutely|Alright|Great|Perfect|Thanks|Sorry|Understood"
    r"|Hello|Of course|Got it|Thank you|(?:Good|Great|Excellent|No|All) [a-z]{4,})\."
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
            if self._ends_before(character):
                pieces.append(self._take(len(self._piece.rstrip())))
            self._piece += character
            if not self._words_out and (count := self._first_phrase()):
                pieces.append(self._take(count))
            elif self._ends_here():
                pieces.append(self._take(len(self._piece)))
        return pieces

    def flush(self) -> list[str]:
        return [self._take(len(self._piece))] if self._piece else []

    def _take(self, count: int) -> str:
        piece, self._piece = self._piece[:count], self._piece[count:]
        self._words_out += len(piece.split())
        return piece

    @property
    def _hurried(self) -> bool:
        return self._words_out < SETTLED_WORDS

    def _first_phrase(self) -> int:
        """How many characters come before a phrase that has just begun, if they can be a piece."""
        if len(self._piece) <= PHRASE_LETTERS:
            return 0
        phrase, _, word = self._piece[:-1].rpartition(" ")
        if not _PHRASE_START.match(word + self._piece[-1]):
            return 0
        phrase = phrase.rstrip()
        words = phrase.split()
        if len(words) < PHRASE_WORDS or len(phrase) < PHRASE_LETTERS or _LEANING.search(words[-1]):
            return 0
        plain = _between_plain_words(words[-2:], "a") and not _UNFINISHED.search(phrase)
        return len(phrase) if plain else 0

    def _ends_here(self) -> bool:
        """Cuts that need not wait for the next token."""
        last, before = self._piece[-1], self._piece[-2:-1]
        if last in WIDE_STOPS or len(self._piece) >= LONGEST:
            return True
        if last in WIDE_COMMAS and not before.isdigit():
            return not self._words_out or len(self._piece) >= LONGEST // 4
        if last == "." and not self._words_out:
            return bool(_OPENER.fullmatch(self._piece))
        if self._words_out or last not in ",;!?" or not before.isalpha():
            return False
        address = "/" in self._piece.split()[-1]  # the ? of a web address
        return not address and not _UNFINISHED.search(self._piece)

    def _ends_before(self, following: str) -> bool:
        if not (following.isspace() or self._piece[-1:].isspace()):
            return False
        whole = self._piece.rstrip()
        piece = whole.rstrip(CLOSERS)
        if not has_words(piece):
            return False
        if following == "\n" or len(piece) >= LONGEST - 20:
            return True
        if following.isspace() and (piece[-1] not in ".!?…" or _SHORT_FORM.search(whole)):
            return False
        return self._is_boundary(piece, whole, following) and not _UNFINISHED.search(whole)

    def _is_boundary(self, piece: str, whole: str, following: str) -> bool:
        figure = following.isdigit() or unicodedata.category(following) == "Sc"
        if piece[-1] in ".!?…":
            goes_on = figure or following.islower() or following in "-–#"  # "Jan. 5", "2 lbs. each"
            return ends_sentence(piece) and not (goes_on and _SHORT_FORM.search(whole))
        words = whole.split()
        if piece[-1] in "—–" and (figure or following.isupper()):  # it may join a range
            return False
        if piece[-1] in ",;—–":
            return self._hurried or len(piece) >= LONGEST // 2
        if not _between_plain_words(words[-2:], following):
            return False
        if len(piece) >= LONGEST - 60:
            return True
        spare = len(words) - max(FIRST_WORDS, GROWTH * self._words_out)
        if not self._hurried or spare < 0:
            return False
        return spare >= FIRST_WORDS or not _LEANING.search(" ".join(words[-2:]))


def _between_plain_words(last: list[str], following: str) -> bool:
    """Not inside an amount, a date, a name or an address, whose parts explain each other."""
    if not following.isalpha() or unicodedata.category(last[-1][-1])[0] not in "LM":
        return False
    name = last[-1][0].isupper() and following.isupper()
    return not name and not any(map(str.isdigit, "".join(last)))
