"""The order in which a language's rules are tried. Each leaves words that later ones pass over."""

import re

from num2words import CONVERTER_CLASSES

from voiceagents.speech.spoken.dates import Dates
from voiceagents.speech.spoken.digits import DigitStrings
from voiceagents.speech.spoken.english import English
from voiceagents.speech.spoken.language import WORDS, Language
from voiceagents.speech.spoken.markup import tidy
from voiceagents.speech.spoken.quantities import Quantities

_FIGURE = re.compile(r"[\d½⅓⅔¼¾⅛]")
_DASH = re.compile("[-–—]")
_COMPARISON = re.compile(r"(?<![-=<>])([<>]) ?(?=[-−]?(?:[$€£₹] ?)?\d)")
_SIGN = re.compile(r"(?<![^\s(])(?<!\d )[-−–](?=[A-Z]{0,2}[$€£¥₹] ?\d|\d++(?![-:/]))")
_NO_CENTS = re.compile(r"(?<=\d)[,.][-–](?= (?:€|Euro|EUR|CHF|kr))")
_ONLY_CENTS = re.compile(r"(?<![\w.,])[-–](?=,\d\d (?:€|Euro|EUR|CHF|kr))")
_SPACED = re.compile(r"(?<![\d.,])(?<!\d )[1-9]\d{0,2}(?: \d{3})*? 0\d\d(?: \d{3})*(?! ?\d)")


class Rewriter:
    def __init__(self, tag: str) -> None:
        language = Language(tag)
        self._words = WORDS.get(language.code)
        self._minus = self._words.minus if self._words else _minus(language.code)
        self._quantities = Quantities(language) if self._words else None
        self._dates = Dates(language, self._quantities) if self._quantities else None
        self._english = English(language) if language.english else None
        self._digits = DigitStrings(language, self._quantities)

    def rewrite(self, text: str, before: str) -> str:
        if self._english:
            text = self._english.words(text, before)
        if self._dates and _DASH.search(text):
            text = self._dates.name_ranges(text)
        if _FIGURE.search(text):
            text = self._figures(text, before)
            if self._minus:  # voices pass over a sign, so it is said even if the rest is not known
                text = _SIGN.sub(f"{self._minus} ", text)
        return tidy(text)

    def _figures(self, text: str, before: str) -> str:
        if not (self._words and self._dates and self._quantities):
            text = self._digits.rewrite(text, before)
            return _SPACED.sub(lambda match: match[0].replace(" ", ""), text)
        text = _ONLY_CENTS.sub("0", _NO_CENTS.sub("", text))
        compared = {"<": self._words.less, ">": self._words.more}
        text = _COMPARISON.sub(lambda match: f" {compared[match[1]]} ", text)
        text = self._dates.rewrite(text, before)
        if self._english:
            text = self._english.fractions(text, before)
        return self._quantities.rewrite(self._digits.rewrite(text, before), before)


def _minus(code: str) -> str:
    return str(getattr(CONVERTER_CLASSES.get(code), "negword", "")).strip(" (-)")
