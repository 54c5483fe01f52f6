"""Puts a length of time into a tool's unit. Told "two hours", a small model writes minutes=2."""

import re
from fractions import Fraction
from typing import Any

from num2words import num2words

from voiceagents_plugins.local.conversation import has_phrase, words

# A month is no fixed number of days, so the two families are not converted into each other.
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_SECONDS["fortnight"] = 2 * _SECONDS["week"]
_MONTHS = {"month": 1, "year": 12}
_AMOUNTS = {num2words(n).replace("-", " "): Fraction(n) for n in range(1, 100)} | {
    **dict.fromkeys(("a", "an", "another"), Fraction(1)),
    **dict.fromkeys(("half a", "half an", "a half", "another half", "half"), Fraction(1, 2)),
    "quarter of an": Fraction(1, 4),
    "three quarters of an": Fraction(3, 4),
    "couple of": Fraction(2),
}
_UNIT = "|".join([*_SECONDS, *_MONTHS])
_DURATION = re.compile(
    rf"(?<![\w.,/])(\d{{1,6}}(?:\.\d+)?|{'|'.join(sorted(_AMOUNTS, key=len, reverse=True))})"
    rf"( and a half)?(?: more| extra)? ({_UNIT})s?\b( and a half)?"
)
# Words that make it a moment, a rate, or a part of some longer amount.
_NO_LENGTH = re.compile(r"\b(?:ago|once|twice|times|per|every|hundred|thousand|point|of a)\b")


def converted(turns: list[str], arguments: dict[str, Any]) -> dict[str, int]:
    """The argument that is named after a unit, if the caller gave one length and in another."""
    timed = [
        (key, word.removesuffix("s"))
        for key, value in arguments.items()
        for word in words(key)
        if type(value) in (int, float) and re.fullmatch(f"(?:{_UNIT})s", word)
    ]
    said = " ".join(turns[-1:]).casefold().replace("-", " ")
    found = _DURATION.findall(said)
    if len(timed) != 1 or len(found) != 1 or _NO_LENGTH.search(said):
        return {}
    (key, wanted), (amount, half, unit, late_half) = timed[0], found[0]
    sizes = _SECONDS if unit in _SECONDS else _MONTHS
    if wanted == unit or wanted not in sizes or re.search(rf"\b{wanted}s?\b", said):
        return {}
    count = (_AMOUNTS.get(amount) or Fraction(amount)) + Fraction(bool(half or late_half), 2)
    value = count * sizes[unit] / sizes[wanted]
    # The model may rightly have taken its number from elsewhere.
    rest, guess = " ".join([*turns[:-1], _DURATION.sub("", said)]), arguments[key]
    if abs(guess) >= 1e6 or has_phrase(rest, str(guess)) or has_phrase(rest, num2words(guess)):
        return {}
    return {key: int(value)} if value.denominator == 1 else {}
