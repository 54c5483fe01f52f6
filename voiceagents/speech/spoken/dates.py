"""Dates, days and times of day, and ranges of them."""

import re
from datetime import date

from babel.dates import format_date
from num2words import num2words

from voiceagents.speech.spoken.figures import (
    DASH,
    following,
    in_words,
    is_count,
    is_label,
    preceding,
)
from voiceagents.speech.spoken.language import WORDS, Language, any_of
from voiceagents.speech.spoken.quantities import Quantities

_DATE = r"(?:[12]\d{3}([-/])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2[12]\d{3}|\d\d?/\d\d?/\d\d)"
_NUMERIC = re.compile(rf"(?<![\w/.])(?<!\w-){_DATE}(?![\w/]|[-.]\d)")
_WHOLE_DATE = r"(?:\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{2,4})"
_NUMERIC_RANGE = re.compile(rf"(?<![\w/.-])({_WHOLE_DATE}){DASH}(?={_WHOLE_DATE}\b)")
_TIMESTAMP = re.compile(r"(?<=\d{4}-\d\d-\d\d)T(?=\d\d:)")
_NO_DATE = re.compile(r"(?i)\b(?:code|number|order|id|reference|version|invoice)(?: is)?:? #?$")

_HALF = r" ?(?i:[ap]\.m\b\.?|[ap]m\b)"
_CLOCK = (
    rf"(?:\d\d?(?::\d\d|\.\d\d(?={_HALF}| Uhr))?(?:{_HALF}| ?h(?:\d\d)?\b| Uhr)?|noon|midnight)"
)
_CLOCK_RANGE = re.compile(rf"(?<![\w:.,/$€£-])({_CLOCK})( ?[-–—] ?)({_CLOCK})(?![\w/]|[:.,-]\d)")
_ENGLISH_TIME = re.compile(
    rf"(?<![\w:.,$€£])([01]?\d|2[0-3])(?::|\.(?=\d\d{_HALF}))([0-5]\d)(?::00)?(?!:?\d)({_HALF})?"
)
_DURATION = re.compile(r" (?:min(?:ute)?s?|long|per)\b")
_RATIO = re.compile(r"(?i)\b(?:ratio|scale|odds|dilut(?:e|ed|ion))(?: is| are| of| it)? $")
_HOURS = re.compile(r"(?<![\w:.,])([01]?\d|2[0-3])(?: ?h ?([0-5]\d)\b|[:.]([0-5]\d) Uhr\b)")

_DAY = r"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?(?![\w%]|[:.,/]\d)"
_SHORT_DATE = re.compile(r"\b((?i:on|due|until)|[A-Z][a-z]+day,?) (\d\d?)/(\d\d?)(?![\w/])")
_YEARS = re.compile(
    r"(?<![\w$€£.,:/-])(1[5-9]\d\d|20\d\d)(?:(s)|[-–]((?:19|20)?\d\d))?(?![\w/]|[-.,:]\d)"
)
_YEAR_CUE = re.compile(r"(?i)\b(?:in|since|until|year|circa|early|late|mid|summer of)[ -]$")
_RECENT_CUE = re.compile(r"(?i)\b(?:from|by|before|after|between|(?:\d{4}) (?:to|and|or)) $")
_GERMAN_ORDINAL = re.compile(
    r"(?<![\w.,])(?:(\d\d?)\.( ?[-–] ?| bis (?:zum )?| und ))?(\d\d?)\. ?(?=([A-ZÄÖÜ]\w+))"
)
_GERMAN_DAY = re.compile(r"(?i)\b((?:am|vom|zum|den) \d\d?\.)(1[0-2]|0?[1-9])\.(?!\d)")
_GERMAN_CASE = re.compile(r"(?i)\b(?:(am|vom|zum|im|beim|dem|den|des|ab|seit|bis)|der|die|das) $")


class Dates:
    def __init__(self, language: Language, quantities: Quantities) -> None:
        self._language = language
        self._measured = quantities.measured
        self._to = WORDS[language.code].to
        self._months = self._names(language.months["wide"], language.months["abbreviated"])
        days = self._names(language.days["wide"], language.days["abbreviated"])
        if language.english:
            self._months["Sept"] = "September"
            days |= {"Tues": "Tuesday", "Thur": "Thursday", "Thurs": "Thursday"}
        self._calendar = days | self._months
        month, day = rf"(?:{any_of(self._months)})\b", rf"(?:{any_of(days)})\b"
        self._name_range = re.compile(
            rf"(?<![\w-])(?:({day})\.?{DASH}({day})|({month})\.?{DASH}({month}))"
            r"(?!-)(?:\.(?=,| [a-z\d]))?"
        )
        dated = rf"(?:{month}\.? {_DAY}|{_DAY}\.? {month})"
        self._dated_range = re.compile(rf"\b({dated}(?:,? \d{{4}})?){DASH}(?={dated})")
        self._weekday = re.compile(rf"\b({day})\.?(?=,? (?:{dated}|\d\d?(?::|/|{_HALF})))")
        self._month_day = re.compile(
            rf"\b({month})\.? (?:({_DAY})(?:(?:[-–]| – )({_DAY})(?!{_HALF}))?|(?=\d{{4}}\b))"
        )
        self._day_month = re.compile(
            rf"(?<![\w:.,/$€£-])({_DAY})(?:[-–]({_DAY}))? (?:of )?({month})(?:\.(?=,| [a-z\d]))?"
            rf"(?!\.? {_DAY})"
        )
        self._dated = re.compile(rf"\b{month}(?: [a-z-]+)?,? $")
        format_date(date.min, "long", language.locale)  # reads its data

    @staticmethod
    def _names(wide: dict[int, str], short: dict[int, str]) -> dict[str, str]:
        """Full names by each way of writing them."""
        names = {name.rstrip("."): wide[n] for each in (short, wide) for n, name in each.items()}
        return names | {name.capitalize(): full for name, full in names.items()}

    def name_ranges(self, text: str) -> str:
        """As in "Mon-Fri" and "May-June"."""
        link = f" {self._to} "
        return self._name_range.sub(
            lambda match: link.join(self._calendar[name] for name in match.groups() if name), text
        )

    def rewrite(self, text: str, before: str) -> str:
        text = _TIMESTAMP.sub(", ", text)
        for pattern in (_NUMERIC_RANGE, self._dated_range):
            text = pattern.sub(rf"\1 {self._to} ", text)
        text = _NUMERIC.sub(lambda match: self._numeric(match, before), text)
        if self._language.english:
            text = self._weekday.sub(lambda match: self._calendar[match[1]], text)
            text = _SHORT_DATE.sub(self._without_year, text)
            text = self._day_month.sub(lambda match: self._day_first(match, before), text)
            text = self._month_day.sub(lambda match: self._month_first(match, before), text)
            text = _YEARS.sub(lambda match: self._years(match, before), text)
        elif self._language.code == "de":
            months = self._language.months["wide"]
            text = _GERMAN_DAY.sub(lambda match: f"{match[1]} {months[int(match[2])]}", text)
            text = _GERMAN_ORDINAL.sub(lambda match: self._german(match, before), text)
        text = _CLOCK_RANGE.sub(lambda match: self._clock_range(match, before), text)
        if self._language.english:
            return _ENGLISH_TIME.sub(lambda match: _english_time(match, before), text)
        return _HOURS.sub(_hours, text) if self._language.code in ("de", "fr", "pt") else text

    def _numeric(self, match: re.Match[str], before: str) -> str:
        parts = re.findall(r"\d+", match[0])
        if len(parts[0]) == 4:
            year, month, day = map(int, parts)
        else:
            day, month, year = map(int, parts)
            if month > 12:
                day, month = month, day
            elif day <= 12 and day != month and not self._language.day_first:
                return match[0]  # an American voice is the default, whoever writes the text
        try:
            when = date(year if year > 99 else 2000 + year, month, day)
        except ValueError:
            return match[0]
        if _NO_DATE.search(preceding(match, before, 20)):
            return match[0]
        said = format_date(when, "long", self._language.locale)
        if self._language.code in ("fr", "it", "pt") and day == 1:
            said = re.sub(r"^1 ", "1er " if self._language.code == "fr" else "1º ", said)
        said = re.sub(r"\s\w\.$", "", said)  # a short "year" that would end the sentence
        return said if year > 99 else said.replace(str(when.year), parts[2])  # of which century?

    def _without_year(self, match: re.Match[str]) -> str:
        month, day = sorted((int(match[2]), int(match[3])))
        expiry = re.search(r"(?i)expir|valid|card", preceding(match, reach=30))  # month and year
        measured = self._measured.match(following(match))
        if expiry or measured or not 1 <= month <= 12 < day <= 31 or (month, day) == (7, 24):
            return match[0]
        return f"{match[1]} {self._language.months['wide'][month]} {day}"

    def _day_first(self, match: re.Match[str], before: str) -> str:
        if is_label(match, before):
            return match[0]
        the = "" if preceding(match, before, 4).lower() == "the " else "the "
        days = " to the ".join(_ordinal(day) for day in match.group(1, 2) if day)
        return f"{the}{days} of {self._months[match[3]]}"

    def _month_first(self, match: re.Match[str], before: str) -> str:
        if match[2] and preceding(match, before, 4).lower().endswith(" in "):
            return match[0]  # "In March 5 people left."
        days = " to ".join(_ordinal(day) for day in match.group(2, 3) if day)
        return f"{self._months[match[1]]} {days}"

    def _years(self, match: re.Match[str], before: str) -> str:
        year, decade, end = match.groups()
        lead, said = preceding(match, before, 40), in_words(year, "year")
        if decade:
            return re.sub("y$", "ie", said) + "s"
        if self._measured.match(following(match)) or re.search(r"(?i)\bend(s|ing) in $", lead):
            return match[0]
        dated = self._dated.search(lead)
        cued = _YEAR_CUE.search(lead) or (year >= "1900" and _RECENT_CUE.search(lead))
        if end:
            rising = int(end) > int(year[-len(end) :])
            if (
                not rising
                or not (cued or (year >= "1900" and int(year) % 50))
                or _NO_DATE.search(lead)
            ):
                return match[0]
            return f"{said} to {in_words(end, 'year')}"
        return said if dated or (cued and not is_count(match)) else match[0]

    def _german(self, match: re.Match[str], before: str) -> str:
        """The ending of "3." depends on the word before it."""
        first, link, day, noun = match.groups()
        case = _GERMAN_CASE.search(preceding(match, before, 8))
        if noun not in self._months and not (case and case[1] and case[1] not in "ab bis seit"):
            return match[0]
        ending = "r" if not case else "n" if case[1] else ""
        days = [f"{num2words(int(n), to='ordinal', lang='de')}{ending}" for n in (first, day) if n]
        return (link if link and link.strip()[0].isalpha() else " bis ").join(days) + " "

    def _clock_range(self, match: re.Match[str], before: str) -> str:
        start, dash, end = match.groups()
        if start.isdecimal() and (end.isdecimal() or is_label(match, before)):
            return match[0]
        if end.isdecimal() and (" " in dash and is_count(match)):  # "3 PM - 2 guests"
            return match[0]
        between = self._language.english and preceding(match, before, 8).lower() == "between "
        return f"{start} {'and' if between else self._to} {end}"


def _ordinal(day: str) -> str:
    return in_words(day.rstrip("stndrh"), "ordinal")


def _english_time(match: re.Match[str], before: str) -> str:
    hour, minute, half = int(match[1]), int(match[2]), (match[3] or "").strip()
    if not half and _DURATION.match(following(match)):
        return match[0]
    if not half and minute >= 10 and _RATIO.search(preceding(match, before, 20)):
        return f"{hour} to {minute}"
    if minute:
        rest = f" {'oh ' * (minute < 10)}{in_words(minute)}"
    elif half or following(match).startswith(" o'clock"):
        rest = ""
    else:
        rest = " o'clock" if 0 < hour <= 12 else " hundred"
    # In lower case, a voice takes "am" for the verb.
    return f"{in_words(hour)}{rest} {half if '.' in half else half.upper()}".rstrip()


def _hours(match: re.Match[str]) -> str:
    """French "14h30" and German "14:30 Uhr". The unit's name is left to the rule for units."""
    minutes = int(match[2] or match[3])
    return f"{int(match[1])} {'h' if match[2] else 'Uhr'}{f' {minutes}' * bool(minutes)}"
