"""Dates: "March third, eighty-five", "7 14 61", "next Friday", "in two weeks"."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import cache
from itertools import accumulate, product
from typing import Any, Literal

from voiceagents.languages import Language
from voiceagents.languages.codes import locale_of
from voiceagents.languages.cues import cue
from voiceagents.languages.numbers import any_of, reader_for
from voiceagents.tasks.corrections import Change, attempts_in, with_ordinals
from voiceagents.tasks.reader import Found, Reader

When = Literal["past", "future"] | None

YEARS = range(1900, 2100)
YEARS_AHEAD = 10  # how far a two-digit year may lie in the future, if either sense is allowed
LONGEST_OFFSET, MOST_WORDS = 5, 16  # words in "the day after tomorrow", and around it
_NOON = time(12, 0, 30)
_WEEKS_FROM = re.compile(r"(?i)\b(\w+) weeks? from\b")
_NO_DATE = re.compile(
    r"(?i)\b(?:at )?\d\d?(?::\d\d ?(?:[ap]\.?m\b)?|(?:\.\d\d)? ?(?:[ap]\.?m\b|o'clock|uhr|h\b|点))"
    r"|\b(?:at|around|about|by) [\w:]+ in the (?:morning|afternoon|evening)"
    r"|\b(?:i'm|i am|aged?) \d\d\b"
    r"|\b(?:at|a las|às|um) (?:\d\d?|[a-z]+)(?=\W*$)|\bmay (?:i|we)\b"
)


@dataclass(frozen=True)
class _Parts:
    year: int | None = None  # it may have two digits
    month: int | None = None
    day: int | None = None
    weekday: int | None = None

    def over(self, earlier: "_Parts") -> "_Parts":
        old = astuple(replace(earlier, weekday=None) if self.day or self.month else earlier)
        return _Parts(*(a if a is not None else b for a, b in zip(astuple(self), old, strict=True)))


@cache
def _names(language: Language) -> tuple[dict[str, int], dict[str, int]]:
    """Those of the months and of the weekdays."""
    locale = locale_of(language.code)
    assert locale
    widths = ("wide", "abbreviated") if language.code == "en" else ("wide",)
    months = {name.casefold(): n for w in widths for n, name in locale.months["format"][w].items()}
    months |= {"sept": 9} if language.code == "en" else {}
    days = {name.casefold(): n for n, name in locale.days["format"]["wide"].items()}
    days |= {name.replace("-", " "): n for name, n in days.items()}
    if language.code == "zh":  # its months are numbers
        months, days = {}, days | {name.replace("星期", "周"): n for name, n in days.items()}
    return months, days


def _take(names: dict[str, int], text: str) -> tuple[int | None, str]:
    """The last of them in the text, and the text with a stop in place of each."""
    pattern = re.compile(any_of(names), re.IGNORECASE)
    found = pattern.findall(text)
    return names.get(found[-1].casefold()) if found else None, pattern.sub(" x ", text)


class DateReader(Reader[date]):
    takes_keys = True

    def __init__(self, language: Language, tag: str, today: date, when: When) -> None:
        """`tag` may name a region, which decides whether the day or the month comes first."""
        super().__init__(language)
        self._tag = tag
        self._today = today
        self._when = when

    def load(self) -> None:
        super().load()
        self.written(self._today)
        self._offset("in 2 days")

    def read(self, text: str) -> Found[date]:
        if not (weeks := _WEEKS_FROM.search(text)):
            return self._read(text, _Parts())
        start, count = self.read(text[weeks.end() :]), [*self._groups(weeks[1]), "1"][0]
        return (
            self._checked(start.value + timedelta(weeks=int(count[:3]))) if start.value else start
        )

    def correct(self, value: date, text: str) -> Found[date]:
        change = Change.of(text, self.language, places=False)
        if change.old and not re.search(r"\w", change.new):  # "not the 4th the 14th"
            change = Change(" ".join(change.old.split()[len(change.old.split()) // 2 :]))
        soon = self._when != "past" and 0 <= (value - self._today).days < 365
        said = self._parts(change.new, _Parts(value.year, value.month, value.day))
        if said.weekday is not None and not (said.day or said.month):
            if cue(self.language, "next", "ago").search(text) or _WEEKS_FROM.search(text):
                return self.read(change.new)
            day = value + timedelta(said.weekday - value.weekday())  # of the same week
            return self._checked(day + timedelta(7 * (soon and day < self._today)))
        known = _Parts(None if soon else value.year, value.month, value.day)
        return Found() if said == _Parts() else self._read(change.new, known)

    def _read(self, text: str, parts: _Parts) -> Found[date]:
        """What is said later goes over what was said before."""
        if cue(self.language, "not").search(text):
            text = Change.of(text, self.language, places=False).new
        for attempt in attempts_in(text, self.language):
            whole = self._parts(attempt.replace("\n", " "), parts).over(parts)
            if None not in (whole.year, whole.month, whole.day):
                parts = whole
                continue
            for turn in attempt.splitlines():
                parts = self._parts(turn, parts).over(parts)
        return self._resolved(parts, text)

    # From words to parts.

    def _parts(self, text: str, known: _Parts) -> _Parts:
        months, days = _names(self.language)
        weekday, text = _take(days, cue(self.language, "wait").sub(" ", _NO_DATE.sub(" ", text)))
        month, rest = _take(months, text)
        if not month and (day := self._offset(rest, weekday)):
            return _Parts(day.year, day.month, day.day)
        rest = with_ordinals(rest, self.language)
        ordinals = [int(each) for each in re.findall(r"<(\d+)>", rest)]
        groups = self._groups(re.sub(r"<\d*>", " x ", rest))
        if marks := re.findall("[年月日号號]", rest):
            said = dict(zip(marks, map(int, groups), strict=False))
            day_of_month = said.get("日") or said.get("号") or said.get("號")
            return _Parts(said.get("年"), said.get("月"), day_of_month, weekday)
        if not month and len(ordinals) == 2:  # "the third of the fourth"
            month = ordinals.pop()
        numeric = None if month or ordinals else self._numeric(groups)
        parts = numeric or replace(_day_and_year(groups, ordinals, known, month), month=month)
        parts = replace(parts, weekday=weekday)
        loose = weekday is not None and not (month or ordinals or parts.year)
        if loose and not self._resolved(parts, text).value:  # "Friday, for two"
            return _Parts(weekday=weekday)
        return parts

    def _groups(self, text: str) -> list[str]:
        groups: list[str] = []
        for run in reader_for(self.language).runs_in(text):
            spelt = not re.search(r"\d", text[run.start : run.end])
            by_digit = self.language.code == "zh" and len(run.groups) == 4  # a year
            for group in [run.digits] if spelt and by_digit else run.sums if spelt else run.groups:
                after_oh = groups[-1:] == ["0"] and len(group) == 1
                groups.append(groups.pop() + group if after_oh else group)
        return groups

    def _numeric(self, groups: list[str]) -> _Parts | None:
        """A recogniser may run the numbers together, so every way to cut them is tried."""
        digits, edges = "".join(groups), set(accumulate(map(len, groups)))
        lone_year = len(digits) == 4 and int(digits) in YEARS and int(digits[:2]) in (19, 20)
        if len(digits) > 8 or (len(groups) == 1 and len(digits) < 3) or lone_year:
            return None
        whole_year = len(groups) > 1 and len(groups[-1]) == 4 and int(groups[-1]) in YEARS
        locale = locale_of(self._tag)
        pattern = locale.date_formats["short"].pattern if locale else "Md"
        usual = ("mdy", "dmy") if pattern.index("M") < pattern.index("d") else ("dmy", "mdy")
        orders = ("ymd", *usual) if pattern.startswith("y") else (*usual, "ymd")
        options = []
        for (rank, order), m, d, y in product(enumerate(orders), (1, 2), (2, 1), (4, 2, 0)):
            sizes = [{"m": m, "d": d, "y": y}[part] for part in order]
            cuts = list(accumulate(sizes))
            if cuts[-1] != len(digits) or (order == "ymd" and y == 2 and rank):
                continue
            said = {p: digits[end - n : end] for p, n, end in zip(order, sizes, cuts, strict=True)}
            parts = _Parts(int(said["y"]) if y else None, int(said["m"]), int(said["d"]))
            possible = 1 <= int(said["m"]) <= 12 and 1 <= int(said["d"]) <= 31
            if possible and (parts.year in YEARS if y == 4 else not whole_year):
                unheard_cuts = len(set(cuts) - edges - {0}) if len(groups) > 1 else 0
                yearless = not y and self._when == "past"
                options.append(((unheard_cuts, yearless, rank, bool(y)), parts))
        return min(options, key=lambda each: each[0])[1] if options else None

    def _offset(self, text: str, weekday: int | None = None) -> date | None:
        """A day that is counted from today. With a weekday, that day of the week so named."""
        if self._when != "past" and cue(self.language, "in_two_days").search(text):
            return self._today + timedelta(2)  # dateparser lacks it in some languages
        for run in reversed(reader_for(self.language).unbroken_runs_in(text)):
            text = f"{text[: run.start]}{run.readings[-1]}{text[run.end :]}"
        for span, day, period in self._counted(text):
            if weekday is not None and period == "week":
                return day + timedelta(weekday - day.weekday())
            weeks = period == "week" and re.search(r"\d|\ba\b", span)  # "next week" names no day
            if weekday is None and (period == "day" or weeks):
                return day
        return None

    def _counted(self, text: str) -> Iterator[tuple[str, date, str | None]]:
        """Each stretch of words that dateparser can count from today, the longest first."""
        from dateparser.date import DateDataParser

        settings: Any = {
            "PARSERS": ["relative-time"],
            "RELATIVE_BASE": datetime.combine(self._today, _NOON),
            "PREFER_DATES_FROM": "past" if self._when == "past" else "future",
        }
        parser = DateDataParser(languages=[self.language.code], settings=settings)
        words = re.sub(r"[,.!?;。，।]", " ", text).split()[:MOST_WORDS]
        for size in range(min(LONGEST_OFFSET, len(words)), 0, -1):
            for span in (" ".join(words[at : at + size]) for at in range(len(words) - size + 1)):
                if re.search(r"[^\W\d]{2}", span) and "x" not in span.split():
                    with suppress(OverflowError, ValueError):
                        found = parser.get_date_data(span)
                        # "Tonight" has a time of its own. "A second" has only moved the clock.
                        if (at := found.date_obj) and (at.time() == _NOON or not at.second):
                            yield span, at.date(), found.period

    # From parts to a date.

    def _resolved(self, parts: _Parts, text: str) -> Found[date]:
        today, past = self._today, self._when == "past"
        year, month, day, weekday = astuple(parts)
        if weekday is not None and not (month or day):
            if past or cue(self.language, "ago").search(text):
                return self._checked(today - timedelta((today.weekday() - weekday - 1) % 7 + 1))
            return self._checked(today + timedelta((weekday - today.weekday() - 1) % 7 + 1))
        if parts == _Parts():
            return Found()
        needed = {"month": past or year is not None, "day": True, "year": past}
        if missing := [part for part in needed if needed[part] and getattr(parts, part) is None]:
            question = self.phrase(f"ask_{missing[0]}")
            return Found(problem=question, unfinished=True, asks_for_rest=True)
        options = []
        for each in [self._whole(year)] if year is not None else range(today.year, today.year + 5):
            for number in [month] if month else range(1, 13):
                with suppress(ValueError):
                    options.append(date(each, number, day))
        options = [each for each in options if year is not None or each >= today]
        if not options or weekday not in (None, options[0].weekday()):
            return Found(problem=self.phrase("bad_date"))
        return self._checked(options[0])

    def _whole(self, year: int) -> int:
        latest = self._today.year + {"past": 0, "future": 99, None: YEARS_AHEAD}[self._when]
        return year if year > 99 else latest - (latest - year) % 100

    def _checked(self, day: date) -> Found[date]:
        if day.year not in YEARS:
            return Found(problem=self.phrase("bad_date"))
        if self._when == "past" and day > self._today:
            return Found(problem=self.phrase("not_past"))
        if self._when == "future" and day < self._today:
            return Found(problem=self.phrase("not_future"))
        return Found(day)

    def written(self, value: date) -> str:
        """A day that is near has its weekday, which shows up a wrong week."""
        from babel.dates import format_date

        near = abs((value - self._today).days) < 365
        locale = locale_of(self._tag if self._tag.startswith(self.language.code) else "en")
        return format_date(value, "full" if near else "long", locale)


def _day_and_year(
    groups: list[str], ordinals: list[int], known: _Parts, month: int | None
) -> _Parts:
    """The numbers beside a month's name, or those that answer "which year?"."""
    day = ordinals[-1] if ordinals else None
    if years := [group for group in groups if len(group) == 4]:
        days = [int(group) for group in groups if group not in years] + ordinals[-1:]
        return _Parts(int(years[-1]), day=next(iter(days), None)) if len(days) < 2 else _Parts()
    digits = "".join(groups)
    if len(digits) == 2:
        asked = known.day and known.month and known.year is None and not month
        is_year = int(digits) > 31 or digits == "00" or bool(asked and digits[0] == "0")
    else:
        is_year = len(digits) == 4 and int(digits) in YEARS and not month
    if day is None and groups and not is_year:
        if len(groups) == 1 and len(digits) > 2:  # "March 31985"
            groups = [digits[:-4], digits[-4:]] if len(digits) > 4 else [digits[:-2], digits[-2:]]
        day, digits = int(groups[0]), "".join(groups[1:])
    return _Parts(int(digits) if len(digits) in (2, 4) else None, day=day)
