"""Numbers as they are written, and what the words around one say of it."""

import re
from decimal import Decimal
from typing import NamedTuple

from num2words import num2words

from voiceagents.speech.spoken.language import Language

# A character that makes one word with a figure. Thai, Chinese and Japanese leave no space there.
JOINED = r"[^\W\u0e00-\u0e7f\u3040-\u9fff]"
DASH = r"(?:[-–—]| [-–] )"

_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([., '’])\d{3})(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}|\d+")
_LABEL = re.compile(
    r"(?i)\b(?:option|step|plan|item|day|week|room|tier|level|phase|part|line|table|gate|seat"
    r"|size|zone|section|number|order|model|version|unit|suite|apartment) $"
)
_COUNTED = re.compile(
    r" ?%| (?!(?:is|was|has|as|plus|unless|does|its|this|thanks|always|\w+ss"
    r"|(?:expire|work|ship|arrive|leave|depart|show|need|end|start|give|save)s)\b)"
    r"(?:[a-z]+s|people|men|women|children|feet|percent|times|thousand|[mb]illion)\b"
)


class Figure(NamedTuple):
    whole: str
    fraction: str = ""
    mark: str = "."

    @property
    def value(self) -> Decimal:
        return Decimal(f"{self.whole}.{self.fraction}")

    def __str__(self) -> str:
        return f"{self.whole}{self.mark}{self.fraction}" if self.fraction else self.whole


def parse(written: str, language: Language) -> Figure | None:
    """None if it is no number, or could be two. The language settles only the likes of 1.250."""
    cut = max(written.rfind("."), written.rfind(","))
    whole, mark, fraction = written[:cut] or "0", written[cut], written[cut + 1 :]
    if cut < 0 or mark in whole:
        whole, mark, fraction = written, language.decimal, ""
    elif _GROUPED.fullmatch(written) and mark != language.decimal:
        if mark != language.group:
            return None
        whole, mark, fraction = written, language.decimal, ""
    if not _GROUPED.fullmatch(whole) or (fraction and not fraction.isdecimal()):
        return None
    whole = re.sub(r"\D", "", whole)
    return Figure(whole, fraction, mark) if len(whole) <= 15 and len(fraction) <= 9 else None


def in_words(number: int | str, form: str = "cardinal") -> str:
    """In English."""
    return str(num2words(int(number), to=form))


def one_by_one(digits: str, language: Language) -> str:
    return " ".join(map(in_words, digits) if language.english else digits)


def preceding(match: re.Match[str], before: str = "", reach: int = 80) -> str:
    """The text up to a match, which may have begun in an earlier piece."""
    own = match.string[max(0, match.start() - reach) : match.start()]
    return f"{' '.join(before.replace('*', '').split())} {own}"[-reach:]


def following(match: re.Match[str]) -> str:
    return match.string[match.end() : match.end() + 30]


def is_label(match: re.Match[str], before: str) -> bool:
    """The match opens with the number of something, as in "option 2"."""
    return bool(_LABEL.search(preceding(match, before, 12)))


def is_count(match: re.Match[str]) -> bool:
    """What follows the match is probably what it counts."""
    return bool(_COUNTED.match(match.string, match.end()))
