"""What a transcript's words say about whether the caller wants to speak, or has finished."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from voiceagents.characters import UNSPACED
from voiceagents.english_words import DIGITS, MONTHS, REPEATS, is_compound

TAIL = 200  # characters that are read of a turn's end, however long it is
# Counts of digits after which the turn detector decides, unless the agent expects others.
WHOLE_NUMBERS = (10, 11, 16)  # phone and card numbers
LOCAL_NUMBERS = (5, 7)  # postal codes and local numbers; after a leading zero, an area code

_WIDTH = {word: len(digits) for word, digits in DIGITS.items()}
_WIDTH |= {word: times - 1 for word, times in REPEATS.items()}
_LEAD_INS = ("um", "uh", "hm", "hmm", "well")
# The words after which "so" can end a sentence, as in "I think so" and "a week or so".
_BEFORE_SO = {
    *("think", "thought", "hope", "guess", "believe", "suppose", "reckon", "assume", "presume"),
    *("expect", "imagine", "say", "said", "seems", "do", "did", "afraid", "or", "much", "more"),
    *("is", "that", "not", "how", "you", "me"),
}
_WORD = re.compile(rf"[{UNSPACED}]|[^ {UNSPACED}]+")
_TIME_OR_PRICE = re.compile(r"(?:\d[:.]\d\d|[$€£][\d,.]+)\W*$")
_REFUSAL = re.compile(r"(?<![\w-])(?:n?uh-uh|h?mm-mm)(?![\w-])", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Expect:
    """What the agent expects of the next turn. Pauses may last `patience` until it is complete."""

    digits: int | None = None
    patience: float = 3.0


def words_of(text: str) -> list[str]:
    """Vowel signs and accents are part of a word, though `\\w` leaves them out."""
    letters = unicodedata.normalize("NFKC", text).casefold()
    kept = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in letters)
    return _WORD.findall(kept)


_phrase = lru_cache(maxsize=2048)(words_of)  # only for options' phrases, never a caller's words


def last_sentence(text: str) -> str:
    return re.split(r"[.?!]\s+", text.strip())[-1]


def made_of(text: str, phrases: Iterable[str]) -> bool:
    """Whether the text is nothing but these phrases, in any order and number."""
    words, allowed = words_of(text), [_phrase(phrase) for phrase in phrases]
    reached = {0}
    for start in range(len(words)):
        if start in reached:
            reached |= {start + len(p) for p in allowed if words[start : start + len(p)] == p}
    return len(words) in reached


def count_digits(words: list[str]) -> int:
    joined = sum(is_compound(*pair) for pair in pairwise(words))
    return sum(sum(map(str.isdigit, word)) or _WIDTH.get(word, 0) for word in words) - joined


def refusals_as_no(text: str) -> str:
    """These sounds mean no, though their halves are backchannels and hesitations."""
    return _REFUSAL.sub("no", text)


def ends_with(text: str, phrases: Iterable[str]) -> bool:
    words = words_of(text[-TAIL:])
    return any(phrase and words[-len(phrase) :] == phrase for phrase in map(_phrase, phrases))


def leads_on(text: str) -> bool:
    """Whether it ends in a "so" that links, or is only a lead-in such as "hmm, well"."""
    text = text[-TAIL:]
    if made_of(text, _LEAD_INS) or re.search(r"(?:^|[,.;?!]\s*)[Ss]o\W*$", text):
        return True
    last = re.search(r"\b(\w+) so\W*$", text)  # with a capital it is a name
    return last is not None and last[1].casefold() not in _BEFORE_SO


def dictating(text: str) -> bool:
    """Whether it ends in a spelled letter, or in digits that are not yet a whole number."""
    text = text[-TAIL:]
    words = words_of(text)
    if re.search(r"(?:^|[\s-])[A-HJ-Za-z]\W*$", text):  # a letter on its own
        return True
    start = len(words)
    while start and (words[start - 1].isdigit() or words[start - 1] in _WIDTH):
        start -= 1
    digits = count_digits(words[start:])
    if digits < 3 or digits in WHOLE_NUMBERS or _TIME_OR_PRICE.search(text):
        return False
    dated = digits <= 6 and any(word in MONTHS for word in words[max(0, start - 3) : start])
    local = digits in LOCAL_NUMBERS and not words[start].startswith(("0", "zero", "oh"))
    return not (dated or local)
