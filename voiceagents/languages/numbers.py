"""The numbers in a transcript, whether they are written in digits or in words."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from voiceagents.characters import UNSPACED
from voiceagents.english_words import DIGITS, ONES, REPEATS, is_compound
from voiceagents.languages.language import ENGLISH, Language

_LETTERS = {"o": "0", "oh": "0"}  # in other languages they are words
_VALUES = DIGITS | _LETTERS | {"nought": "0", "thousand": "000"}
_REPEATS = REPEATS | {"treble": 3, "quadruple": 4}
_PLURALS = {f"{word}s": value for word, value in _VALUES.items() if len(value) == 1 and word != "o"}
_PLURALS |= {"zeroes": "0", "sixes": "6"}
_SEVERAL = rf"(?:[2-8]|{'|'.join(ONES[2:9])}) (?:{'|'.join(_PLURALS)})"  # "three zeros"

# Of a script that puts spaces between its words. Indic vowel signs are not `\w`.
_LETTER = rf"(?:[^\W\d_{UNSPACED}]|[\u0900-\u0963\u0981-\u0de3])"
_NO_WORD = re.compile(r"[\s,.-]*")
_UNSPACED = re.compile(f"[{UNSPACED}]")
LONGEST_SUM = 100  # digits
SURELY = 3  # number words in a row that show a language other than the call's


class Run(NamedTuple):
    """A stretch of nothing but numbers."""

    start: int
    end: int
    groups: list[str]
    is_last: bool
    """Nothing but a pause follows it."""

    @property
    def digits(self) -> str:
        return "".join(self.groups)

    @property
    def sums(self) -> list[str]:
        """The groups if "five hundred twelve" is 512, and not 500 and then 12."""
        sums: list[str] = []
        room = 0  # zeros at the end of the last sum that the next group may fill
        for group in self.groups:
            if group in ("00", "000"):
                size, last = len(group), int(sums.pop()) if sums else 1
                factor = last % 1000 if size == 2 and last > 1000 else last
                sums.append(str(last - factor + factor * 10**size))
                room = size
            elif len(group) <= room and not group.startswith("0"):
                sums[-1] = sums[-1][: -len(group)] + group
                room = 2 * group.endswith("00") if len(group) > 1 else 0
            else:
                sums.append(group)
                room = 2 * (len(group) == 3 and group.endswith("00"))
        return sums

    @property
    def readings(self) -> tuple[str, ...]:
        """The strings of digits that it may stand for."""
        summed = "".join(self.sums) if len(self.digits) < LONGEST_SUM else self.digits
        return tuple(dict.fromkeys([self.digits, summed]))


class NumberReader:
    """Reads digits, and the number words of English and of one more language.

    The words of `others` count where several come in a row: "once" and "elf" are numbers too.
    """

    def __init__(self, language: Language, others: Sequence["NumberReader"] = ()) -> None:
        self._others = others
        self._values, self._repeats = _VALUES, _REPEATS
        pauses = "u[hm]+|erm?|and|then|dash|space"
        gap = rf"(?<![^\W_])(?:{pauses})\b"
        if language.code != "en":
            self._values = {word: v for word, v in _VALUES.items() if word not in _LETTERS}
            for words, digits in language.numbers.items():
                self._values |= {words: digits, _unaccented(words): digits}
            self._repeats = _REPEATS | dict.fromkeys(language.doubles, 2)
            gap += f"|{any_of((*language.hesitations, *language.backchannels))}"
        self.part = rf"{any_of([*self._values, *self._repeats], _SEVERAL)}|\d+"
        self.gap = rf"(?:[\W_]|{gap}){{0,16}}"
        self._parts = re.compile(self.part, re.IGNORECASE)
        self._gaps = re.compile(self.gap, re.IGNORECASE)

    def has_number(self, text: str, start: int = 0) -> bool:
        return any(each._parts.search(text, start) for each in (self, *self._others))

    def runs_in(self, text: str) -> list[Run]:
        runs = self._runs(text)
        for other in self._others:
            for run in other._runs(text):
                apart = [own for own in runs if own.end <= run.start or run.end <= own.start]
                known = sum(len(own.digits) for own in runs if own not in apart)
                if len(run.groups) >= SURELY and len(run.digits) > known:
                    runs = sorted([*apart, run])
        return runs

    def unbroken_runs_in(self, text: str) -> list[Run]:
        """Here any other word ends a run, even an "and" or an "um"."""
        return self._runs(text, _NO_WORD)

    def _runs(self, text: str, gaps: re.Pattern[str] | None = None) -> list[Run]:
        stretches: list[list[re.Match[str]]] = []
        gaps = gaps or self._gaps
        for part in self._parts.finditer(text):
            if stretches and gaps.fullmatch(text, stretches[-1][-1].end(), part.start()):
                stretches[-1].append(part)
            else:
                stretches.append([part])
        return [
            Run(parts[0].start(), end, groups, bool(gaps.fullmatch(text, end)))
            for parts in stretches
            if (groups := self._groups([part[0].casefold().replace("-", " ") for part in parts]))
            and (end := parts[-1].end())
        ]

    def _groups(self, parts: list[str]) -> list[str]:
        groups: list[str] = []
        for before, part in zip(["", *parts], parts, strict=False):
            digits = self._values.get(part) or "".join(str(unicodedata.digit(c, "")) for c in part)
            times, _, plural = part.partition(" ")
            if plural in _PLURALS:
                groups.append(_PLURALS[plural] * int(_VALUES.get(times, digits or "1")))
            elif is_compound(before, part):
                groups[-1] = groups[-1][0] + digits
            elif digits:
                groups.append(digits[0] * (self._repeats.get(before, 1) - 1) + digits)
        return groups


@cache
def reader_for(language: Language = ENGLISH, others: tuple[Language, ...] = ()) -> NumberReader:
    return NumberReader(language, [reader_for(each) for each in others if each is not language])


def any_of(phrases: Iterable[str], first: str = "(?!)") -> str:
    """A pattern for whole words, which tries the longest first."""
    longest = sorted(set(phrases), key=lambda phrase: (-len(phrase), phrase))
    unspaced = [re.escape(each) for each in longest if _UNSPACED.match(each)]
    spaced = [
        re.escape(each).replace(r"\ ", "[ -]").replace("ss", "(?:ss|ß)")
        for each in longest
        if not _UNSPACED.match(each)
    ]
    return "|".join([rf"(?<!{_LETTER})(?:{'|'.join([first, *spaced])})(?!{_LETTER})", *unspaced])


def _unaccented(words: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", words))
