"""Strings of digits, and phone numbers."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import accumulate

from voiceagents.errors import ConfigError
from voiceagents.languages import Language
from voiceagents.languages.cues import cue
from voiceagents.languages.numbers import reader_for
from voiceagents.tasks.corrections import Change, attempts_in
from voiceagents.tasks.reader import Found, Reader

MOST_RUNS = 8
# What recognisers write for an English digit that has little around it to go on.
_ALIKE = {"won": "1", "to": "2", "too": "2", "for": "4", "fore": "4", "ate": "8"}
_SOUNDS_ALIKE = re.compile(rf"\b(?:{'|'.join(_ALIKE)})\b", re.IGNORECASE)
_LAST_WORD_ALIKE = re.compile(rf"(?<=is ){_SOUNDS_ALIKE.pattern}(?=\W*$)", re.IGNORECASE)
_EXCLAMATION = re.compile(r"^\W*oh\b[,.!]", re.IGNORECASE)


class _NumberReader(Reader[str]):
    """Tries each string of digits that the words may stand for, the most literal first."""

    takes_keys = True

    @abstractmethod
    def _judge(self, digits: str) -> Found[str]: ...

    @abstractmethod
    def _groups(self, value: str) -> list[str]:
        """As they are read back."""

    def _digits_in(self, text: str) -> str:
        return "".join(run.digits for run in reader_for(self.language).runs_in(text))

    def read(self, text: str) -> Found[str]:
        text = text.rpartition("*")[2]  # the star key starts again
        found = [self._judge(digits) for digits in self._candidates(text) if digits]
        return next((each for each in found if each.value), found[0] if found else Found())

    def _candidates(self, text: str) -> Iterator[str]:
        parts = [part for part in attempts_in(text, self.language) if self._digits_in(part)]
        if len(parts) < 2:
            yield from self._readings(text)
            return
        *_, before, last = parts
        yield from self._readings(last)
        head, tail = self._digits_in(before), self._digits_in(last)
        if whole := self.read(before).value:
            mended = self.correct(whole, text[text.rindex(before) + len(before) :]).value
            yield mended or head[: -len(tail)] + tail
        else:  # they went back a little way, and on to the end
            yield from (head[:kept] + tail for kept in range(len(head), 0, -1))

    def _readings(self, text: str) -> Iterator[str]:
        reader = reader_for(self.language)
        runs = [run for line in text.splitlines() for run in reader.runs_in(line)]
        yield (digits := "".join(run.digits for run in runs))
        yield "".join(run.readings[-1] for run in runs)
        if self.language.code == "en":
            yield self._digits_in(_EXCLAMATION.sub("", text))
            if len(alike := reader.runs_in(_SOUNDS_ALIKE.sub(_as_digit, text))) == 1 and runs:
                yield alike[0].digits
        if len(digits) > 6 and digits == digits[: len(digits) // 2] * 2:  # it was said twice
            yield digits[: len(digits) // 2]
        runs = runs[-MOST_RUNS:]
        for size in range(len(runs) - 1, 0, -1):  # other numbers may be mentioned beside it
            for start in range(len(runs) - size, -1, -1):
                yield "".join(run.digits for run in runs[start : start + size])

    def correct(self, value: str, text: str) -> Found[str]:
        if self.language.code == "en":
            text = _LAST_WORD_ALIKE.sub(_as_digit, text)
        change, groups = Change.of(text, self.language), self._groups(value)
        said = change.old or change.place is not None
        whole = self.read(change.new)
        if whole.value and not (said and len(self._digits_in(change.new)) < len("".join(groups))):
            return whole
        new = self._digits_in(change.new)
        if said:
            mended = change.applied("".join(groups), self._digits_in)
        else:
            mended = _over_the_nearest(groups, new)
        if mended:
            found = self._judge("+" * groups[0].startswith("+") + mended.lstrip("+"))
            return Found(found.value, found.problem, unfinished=not said)
        return Found() if said else Found(unfinished=whole.unfinished)

    def aloud(self, value: str) -> str:
        plus = f"{self.language.task_words['plus'][0]} " * self._groups(value)[0].startswith("+")
        return plus + ", ".join(" ".join(group.lstrip("+")) for group in self._groups(value))


def _as_digit(word: re.Match[str]) -> str:
    return _ALIKE[word[0].lower()]


def _over_the_nearest(groups: Sequence[str], new: str) -> str | None:
    """A few digits with no place named stand for those that they are most like."""
    value, edges = "".join(groups), {0, *accumulate(map(len, groups))}
    scores = {}
    for at in range(len(value) - len(new) + 1 if new else 0):
        same = sum(a == b for a, b in zip(value[at:], new, strict=False))
        if len(new) / 2 <= same < len(new):
            scores[at] = same + (at in edges) / 4 + (at + len(new) in edges) / 4
    best = [at for at, score in scores.items() if score == max(scores.values())]
    return value[: best[0]] + new + value[best[0] + len(new) :] if len(best) == 1 else None


class DigitsReader(_NumberReader):
    def __init__(self, language: Language, count: int) -> None:
        super().__init__(language)
        self._count = count

    @property
    def digits(self) -> int:
        return self._count

    def _judge(self, digits: str) -> Found[str]:
        if len(digits) == self._count:
            return Found(digits)
        problem = self.phrase("wrong_count", count=self._count, heard=len(digits))
        return Found(problem=problem, unfinished=len(digits) < self._count)

    def _groups(self, value: str) -> list[str]:
        size = 3 if len(value) % 4 and len(value) < 12 else 4
        return re.findall(rf".{{{size + 1}}}$|.{{1,{size}}}", value)

    def written(self, value: str) -> str:
        return " ".join(self._groups(value))


class PhoneReader(_NumberReader):
    def __init__(self, language: Language, region: str) -> None:
        super().__init__(language)
        self._region = region

    def load(self) -> None:
        import phonenumbers

        if self._region not in phonenumbers.SUPPORTED_REGIONS:
            cure = "Give a country's code, such as 'US' or 'GB'."
            raise ConfigError(f"GetPhone cannot use region={self._region!r}. {cure}")
        super().load()
        self.read("2025550123")

    @property
    def digits(self) -> int | None:
        return 10 if self._region in ("US", "CA") else None  # elsewhere lengths or prefixes vary

    def _candidates(self, text: str) -> Iterator[str]:
        international = "+" in text or cue(self.language, "plus").search(text)
        for digits in super()._candidates(text):
            yield f"+{digits.lstrip('+')}" if international and digits else digits
        *earlier, last = text.splitlines() or [""]
        if earlier and len(area := self._digits_in(last)) <= 5:  # as it was asked for afterwards
            yield area + self._digits_in(" ".join(earlier))

    def _judge(self, digits: str) -> Found[str]:
        import phonenumbers as pn

        invalid = self.phrase("bad_phone")
        try:
            number = pn.parse(digits, self._region)
        except pn.NumberParseException:
            return Found(problem=invalid, unfinished=len(digits) < 7)
        if pn.is_valid_number(number):
            return Found(pn.format_number(number, pn.PhoneNumberFormat.E164))
        length = pn.is_possible_number_with_reason(number)
        if length == pn.ValidationResult.IS_POSSIBLE_LOCAL_ONLY and len(digits) >= 7:
            return Found(problem=self.phrase("ask_area_code"), unfinished=True, asks_for_rest=True)
        usual = self.digits and len(digits.removeprefix(str(number.country_code))) >= self.digits
        too_long = length == pn.ValidationResult.TOO_LONG
        return Found(problem=invalid, unfinished=not (too_long or (usual and "+" not in digits)))

    def _groups(self, value: str) -> list[str]:
        return re.findall(r"\+?\d+", self.written(value))

    def written(self, value: str) -> str:
        import phonenumbers as pn

        number, style = pn.parse(value), pn.PhoneNumberFormat
        home = number.country_code == pn.country_code_for_region(self._region)
        return pn.format_number(number, style.NATIONAL if home else style.INTERNATIONAL)
