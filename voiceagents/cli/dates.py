"""Days and times on a command line, as a person means them: in this machine's time zone."""

import re
from datetime import UTC, date, datetime, time, timedelta

from voiceagents.errors import ConfigError

DAYS_AGO = {"today": 0, "yesterday": 1}
BY_THE_CLOCK = re.compile(r"hour|\bmin|\bsec|\bnow|\d ?(h|hr|m|min|s)s?\b", re.I)  # "2 hours ago"
TIME = re.compile(r"(\d\d?(:\d\d){0,2} ?[ap]m|\d\d?(:\d\d){1,2}|noon|midnight)( [a-z]{3,4})?", re.I)
DAY_OR_MONTH_FIRST = re.compile(r"(?<![\d/.-])\d\d?(/\d|[.-]\d\d?[.-]\d)")
EXAMPLES = "today, yesterday, monday, 2026-03-31, '2026-03-31 14:00', 14:00 or '2 hours ago'"


def between(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    """From `--since` and `--until`. In "14:00 until 15:00" the second is the next such time."""
    start = None if since is None else period(since, "--since")[0]
    end = None if until is None else period(until, "--until")[1]
    if start and end and TIME.search(since or "") and TIME.fullmatch(until or ""):
        clock = datetime.combine(start.astimezone().date(), end.astimezone().time())
        end = _instant(clock if _instant(clock) > start else clock + timedelta(1))
    if start and end and start >= end:
        raise ConfigError("--since is later than --until, so no call could match. Swap them.")
    return start, end


def period(text: str, flag: str) -> tuple[datetime, datetime]:
    """When it begins and ends. A day is from midnight to midnight, and a time is an instant."""
    try:
        # Given only a time, dateparser picks a day in the wrong month on the first of a month.
        alone = TIME.fullmatch(text.strip())
        first, last = _read(f"today {text}" if alone else text.strip())
        # "Since 23:00" can only be last night, but "until 23:00" is tonight.
        if alone and flag != "--until" and _instant(first) > datetime.now(UTC):
            first = last = first - timedelta(1)
        return _instant(first), _instant(last)
    except (ValueError, OverflowError):
        raise ConfigError(f"{flag} is {text!r:.80}. Write it like {EXAMPLES}.") from None


def _read(text: str) -> tuple[date, date]:
    if text.lower() in DAYS_AGO:
        return _day(date.today() - timedelta(DAYS_AGO[text.lower()]))
    try:
        return _day(date.fromisoformat(text))
    except ValueError:
        pass
    try:
        return (moment := datetime.fromisoformat(text)), moment
    except ValueError:
        return _in_words(text)


def _in_words(text: str) -> tuple[date, date]:
    from dateparser.date import DateDataParser  # it takes as long to import as a listing to run

    if DAY_OR_MONTH_FIRST.search(text) or not any(c.isalpha() or c == ":" for c in text):
        raise ValueError("3/4 is a day in March for some, and in April for others")
    settings = {"PREFER_DATES_FROM": "past", "PREFER_DAY_OF_MONTH": "first"}
    parser = DateDataParser(["en"], settings={**settings, "RETURN_TIME_AS_PERIOD": True})
    found = parser.get_date_data(text)
    if not (moment := found.date_obj):
        raise ValueError(text)
    if found.period == "time" or BY_THE_CLOCK.search(text):
        return moment, moment
    day = moment.date()
    if found.period == "week":
        return (monday := day - timedelta(day.weekday())), monday + timedelta(7)
    if found.period == "month":
        return (first := day.replace(day=1)), (first + timedelta(31)).replace(day=1)
    if found.period == "year":
        return date(day.year, 1, 1), date(day.year + 1, 1, 1)
    return _day(day)


def _day(day: date) -> tuple[date, date]:
    return day, day + timedelta(1)


def _instant(when: date) -> datetime:
    """Each midnight is placed by itself, since a day on which the clocks change is not 24 hours."""
    return (when if isinstance(when, datetime) else datetime.combine(when, time())).astimezone(UTC)
