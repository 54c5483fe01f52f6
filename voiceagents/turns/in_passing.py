"""Whether words said over the agent only go along with it: backchannels and farewells."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import accumulate

from voiceagents.turns.cues import (
    CLAUSE_END,
    QUESTION_MARKS,
    TAIL,
    phrase_words,
    refusals_as_no,
    words_of,
)

_REPEATED = re.compile(r"(\D)\1+")
LONGEST = 12  # words in one phrase


def _sound(words: list[str]) -> str:
    """Recognisers differ in how they divide and draw out a sound: "mm-hmm", "mhmm", "Mmhm"."""
    return _REPEATED.sub(r"\1", "".join(words))


@lru_cache(maxsize=64)
def _sounds(phrases: tuple[str, ...]) -> frozenset[str]:
    return frozenset(_sound(words_of(phrase)) for phrase in phrases)


def _ends(words: list[str], start: int, phrases: tuple[str, ...]) -> list[int]:
    """Where each phrase that begins at `start` ends."""
    ends, sounds = range(start + 1, min(len(words), start + LONGEST) + 1), _sounds(phrases)
    return [end for end in ends if _sound(words[start:end]) in sounds]


def is_backchannel(text: str, backchannels: Collection[str]) -> bool:
    """Nothing but those phrases, in any order and number, however they are spelt."""
    words, phrases = words_of(text), tuple(backchannels)
    if refusals_as_no(text) != text:
        return words in map(phrase_words, phrases)
    reached = {0}
    for start in range(len(words)):
        if start in reached:
            reached.update(_ends(words, start, phrases))
    return len(words) in reached


def is_farewell(text: str, farewells: Collection[str], backchannels: Collection[str]) -> bool:
    """Nothing but farewells and backchannels, with at least one farewell.

    Anything else, such as "wait", "one more" or a question, keeps the line open.
    """
    if len(text) > TAIL or any(mark in text for mark in QUESTION_MARKS):
        return False
    clauses = [words_of(clause) for clause in CLAUSE_END.split(refusals_as_no(text))]
    words, phrases = [word for clause in clauses for word in clause], tuple(farewells)
    limits = [
        end
        for end, clause in zip(accumulate(map(len, clauses)), clauses, strict=True)
        for _ in clause
    ]
    plain, parted = {0}, set[int]()  # where the phrases so far end, without and with a farewell
    for start, limit in enumerate(limits):
        if start in plain or start in parted:
            parted.update(_ends(words, start, phrases), _varied(words[:limit], start, phrases))
            (parted if start in parted else plain).update(_ends(words, start, tuple(backchannels)))
    return len(words) in parted


def _varied(words: list[str], start: int, phrases: tuple[str, ...]) -> Iterator[int]:
    """Where a farewell ends that begins as one phrase, goes on as others do, and ends as any.

    People mix them freely: "have a nice day" and "have a good one" give "have a good day".
    """
    listed = [each for each in map(phrase_words, phrases) if len(each) > 1]
    inner = {word for each in listed for word in each[1:-1]}
    last = {each[-1] for each in listed}
    for opening in {tuple(each[: max(2, len(each) // 2)]) for each in listed}:
        if tuple(words[start : (end := start + len(opening))]) == opening:
            for at, word in enumerate(words[end:], end + 1):
                if word in last:
                    yield at
                if word not in inner:
                    break
