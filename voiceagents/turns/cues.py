"""What a transcript's words say about whether the caller wants to speak, or has finished."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from voiceagents.characters import UNSPACED
from voiceagents.languages import ENGLISH, Language
from voiceagents.languages.numbers import reader_for

TAIL = 200  # characters that are read of a turn's end, however long it is
# Counts of digits after which the turn detector decides, unless the agent expects others.
WHOLE_NUMBERS = (10, 11, 16)  # phone and card numbers
LOCAL_NUMBERS = (5, 7)  # postal codes and local numbers; after a leading zero, an area code

QUESTION_MARKS = ("?", "？", "؟")
# No phrase runs over one of these: "no, hay problema" is not "no hay problema".
CLAUSE_END = re.compile(r"[,.;:!?¡¿—–。、，！।|]")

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


# Only for options' phrases, never a caller's words.
phrase_words = lru_cache(maxsize=2048)(words_of)


def last_sentence(text: str) -> str:
    return re.split(r"[.?!]\s+", text.strip())[-1]


def made_of(text: str, phrases: Iterable[str]) -> bool:
    """Whether the text is nothing but these phrases, in any order and number."""
    words, allowed = words_of(text), [phrase_words(phrase) for phrase in phrases]
    reached = {0}
    for start in range(len(words)):
        if start in reached:
            reached |= {start + len(p) for p in allowed if words[start : start + len(p)] == p}
    return len(words) in reached


def lately_asked(prompt: str) -> bool:
    """Whether it ends in a question, or one sentence after it: "Is that right? Say yes or no"."""
    _, *after = re.split(f"[{''.join(QUESTION_MARKS)}]", prompt)
    return bool(after) and not re.search(r"[.!]\s+\w|[。！।]\s*\w", after[-1])


def count_digits(words: list[str], language: Language = ENGLISH) -> int:
    return sum(len(run.digits) for run in reader_for(language).runs_in(" ".join(words)))


def refusals_as_no(text: str) -> str:
    """These sounds mean no, though their halves are backchannels and hesitations."""
    return _REFUSAL.sub("no", text)


def ends_with(text: str, phrases: Iterable[str]) -> bool:
    words = words_of(text[-TAIL:])
    return any(phrase and words[-len(phrase) :] == phrase for phrase in map(phrase_words, phrases))


def leads_on(text: str) -> bool:
    """Whether it ends in a "so" that links, or is only a lead-in such as "hmm, well"."""
    text = text[-TAIL:]
    if made_of(text, _LEAD_INS) or re.search(r"(?:^|[,.;?!]\s*)[Ss]o\W*$", text):
        return True
    last = re.search(r"\b(\w+) so\W*$", text)  # with a capital it is a name
    return last is not None and last[1].casefold() not in _BEFORE_SO


def dictating(text: str, language: Language = ENGLISH) -> bool:
    """Whether it ends in a spelled letter, or in digits that are not yet a whole number."""
    text = text[-TAIL:]
    words = words_of(text)
    if re.search(r"(?:^|[\s-])[A-HJ-Za-z]\W*$", text):  # a letter on its own
        return True
    plain = " ".join(words)
    runs = reader_for(language).unbroken_runs_in(plain)
    if not (runs and runs[-1].is_last) or _TIME_OR_PRICE.search(text):
        return False
    digits, before = runs[-1].digits, plain[: runs[-1].start].split()[-3:]
    if len(digits) < 3 or len(digits) in WHOLE_NUMBERS or "thousand" in words[-3:]:
        return False
    dated = len(digits) <= 6 and any(word in language.months for word in before)
    local = len(digits) in LOCAL_NUMBERS and not digits.startswith("0")
    return not (dated or local)
