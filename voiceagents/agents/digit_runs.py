"""The numbers in a transcript, whether they are written in digits or in words."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from voiceagents.english_words import DIGITS, ONES, REPEATS, is_compound

# A card is looked for in rarer words too.
_VALUES = DIGITS | {"o": "0", "nought": "0", "thousand": "000"}
_REPEATS = REPEATS | {"treble": 3, "quadruple": 4}
_PLURALS = {f"{word}s": value for word, value in _VALUES.items() if len(value) == 1 and word != "o"}
_PLURALS |= {"zeroes": "0", "sixes": "6"}
_SEVERAL = rf"(?:[2-8]|{'|'.join(ONES[2:9])}) (?:{'|'.join(_PLURALS)})"  # "three zeros"

PART = rf"(?<![^\W\d_])(?:{'|'.join([_SEVERAL, *_VALUES, *_REPEATS])})(?![^\W\d_])|\d+"
GAP = r"(?:[\W_]|(?<![^\W_])(?:u[hm]+|erm?|and|then|dash|space)\b){0,16}"
_PARTS = re.compile(PART, re.IGNORECASE)
_GAPS = re.compile(GAP, re.IGNORECASE)


class Run(NamedTuple):
    """A stretch of nothing but numbers."""

    start: int
    end: int
    groups: list[str]

    @property
    def digits(self) -> str:
        return "".join(self.groups)

    def ends(self, text: str) -> bool:
        return bool(_GAPS.fullmatch(text, self.end))


def runs_in(text: str) -> Iterator[Run]:
    runs: list[list[re.Match[str]]] = []
    for part in _PARTS.finditer(text):
        if runs and _GAPS.fullmatch(text, runs[-1][-1].end(), part.start()):
            runs[-1].append(part)
        else:
            runs.append([part])
    for run in runs:
        if groups := _groups([part[0].casefold() for part in run]):
            yield Run(run[0].start(), run[-1].end(), groups)


def _groups(parts: list[str]) -> list[str]:
    groups: list[str] = []
    for before, part in zip(["", *parts], parts, strict=False):
        digits = _VALUES.get(part) or "".join(str(unicodedata.digit(c, "")) for c in part)
        times, _, plural = part.partition(" ")
        if plural in _PLURALS:
            groups.append(_PLURALS[plural] * int(_VALUES.get(times, digits or "1")))
        elif is_compound(before, part):
            groups[-1] = groups[-1][0] + digits
        elif digits:
            groups.append(digits[0] * (_REPEATS.get(before, 1) - 1) + digits)
    return groups
