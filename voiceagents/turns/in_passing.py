"""Whether words said over the agent only go along with it: backchannels and farewells."""

import re
from collections.abc import Collection
from functools import lru_cache

from voiceagents.turns.cues import QUESTION_MARKS, TAIL, refusals_as_no, words_of

_REPEATED = re.compile(r"(\D)\1+")
LONGEST = 12  # words in one phrase


def _sound(words: list[str]) -> str:
    """Recognisers differ in how they divide and draw out a sound: "mm-hmm", "mhmm", "Mmhm"."""
    return _REPEATED.sub(r"\1", "".join(words))


@lru_cache(maxsize=64)
def _sounds(phrases: tuple[str, ...]) -> frozenset[str]:
    return frozenset(_sound(words_of(phrase)) for phrase in phrases)


@lru_cache(maxsize=64)
def _vocabulary(phrases: tuple[str, ...]) -> frozenset[str]:
    return frozenset(_sound([word]) for phrase in phrases for word in words_of(phrase))


def _ends(words: list[str], start: int, phrases: tuple[str, ...]) -> list[int]:
    """Where each phrase that begins at `start` ends."""
    ends, sounds = range(start + 1, min(len(words), start + LONGEST) + 1), _sounds(phrases)
    return [end for end in ends if _sound(words[start:end]) in sounds]


def is_backchannel(text: str, backchannels: Collection[str]) -> bool:
    """Nothing but those phrases, in any order and number, however they are spelt."""
    words, phrases = words_of(text), tuple(backchannels)
    if refusals_as_no(text) != text:
        return words in map(words_of, phrases)
    reached = {0}
    for start in range(len(words)):
        if start in reached:
            reached.update(_ends(words, start, phrases))
    return len(words) in reached


def is_farewell(text: str, farewells: Collection[str], backchannels: Collection[str]) -> bool:
    """People mix their farewells freely, so any words of the lists may go with one of them.

    A single word from outside, such as "wait" or "but", or a question, keeps the line open.
    """
    if len(text) > TAIL or any(mark in text for mark in QUESTION_MARKS):
        return False
    words, phrases = words_of(refusals_as_no(text)), tuple(farewells)
    known = _vocabulary(phrases) | _vocabulary(tuple(backchannels))
    if not all(_sound([word]) in known for word in words):
        return False
    # With "have a nice day" listed, "have a good day" begins and ends as a farewell does.
    whole = [words_of(phrase) for phrase in phrases]
    ends_as_one = any(each[-1:] == words[-1:] for each in whole)
    return any(
        _ends(words, start, phrases)
        or (ends_as_one and any(each[:2] == words[start : start + 2] for each in whole))
        for start in range(len(words))
    )
