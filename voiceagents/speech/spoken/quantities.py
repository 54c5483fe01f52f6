"""A figure or a range with all that belongs to it: sign, scale, currency, unit and rate."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal

from voiceagents.speech.spoken.figures import (
    DASH,
    JOINED,
    Figure,
    following,
    is_count,
    is_label,
    parse,
    preceding,
)
from voiceagents.speech.spoken.language import WORDS, Language, any_of
from voiceagents.speech.spoken.money import currency_name, english_number, money

_SCALES = {"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9}
_SCALES |= {"trillion": 12, "lakhs": 5, "crores": 7, "millions": 6, "billions": 9}
# These are scales only beside a currency: "5m" alone may be metres or minutes, and "4K" a screen.
_SHORT_SCALES = {"k": 3, "m": 6, "mm": 6, "mn": 6, "mil": 6, "mln": 6, "b": 9, "bn": 9}
_SHORT_SCALES |= {"bil": 9, "bln": 9, "t": 12, "tn": 12, "trn": 12}
_INDIAN_SCALES = {"l": 5, "cr": 7}
_SCALE_NAMES = {power: name for name, power in reversed(_SCALES.items())}

_FIGURE = r"[1-9]\d{0,2}(?:[ '’]\d{3}){1,4}(?!\d)(?:[.,]\d+)?|\d++(?:[.,]\d++)*+|\.\d++"
_CURRENCY_WORD = re.compile(
    r"(?i) (?:d[oó]ll?ar(?:e?s)?|pesos?|euros?|pounds?|rupees?|reais|yuan|RMB)\b"
)
_BETWEEN = re.compile(r"(?i)\bbetween $")
_ARTICLE = re.compile(r"(?i)(?<!\w )\bA $|\b(?-i:an?) $")
_SUM = re.compile(r"(?: [a-z]+)? ?=")
_NAMED = re.compile(r"[^.!?:] [A-Z]\w* $")


@dataclass(frozen=True)
class Amount:
    sign: str
    written: str
    figure: Figure
    scale: str  # a word, or a power of ten where the word must be inflected
    currency: str
    unit: str
    suffix: str  # letters that are not understood, and stay as they are


class Quantities:
    def __init__(self, language: Language) -> None:
        self._language = language
        self._words = WORDS[language.code]
        self._currencies = language.currencies()
        self._units = language.units()
        long, short = language.scales("long"), language.scales("short")
        if language.english:
            self._powers = _SHORT_SCALES | _INDIAN_SCALES
            scale = any_of(_SCALES)
        else:  # one that English uses for another power is left: a Turkish "B" is a thousand
            self._powers = {"k": 3, "m": 6, "bn": 9} | {n.lower(): p for n, p in short.items()}
            stems = any_of(name[:5] for name in [*long, "million", "billion"] if len(name) > 5)
            scale = rf"(?:{stems})\w*|{any_of(long)}"
            self._powers = {
                name: power
                for name, power in self._powers.items()
                if name not in long and _SHORT_SCALES.get(name, power) == power
            }
        currency, unit = any_of(self._currencies), any_of(self._units)
        end = rf"(?!{JOINED}|['’]\w)"
        self.measured = re.compile(rf" ?(?:{currency}|{unit}|%){end}")
        """What follows a figure that is an amount, and so no code or year."""
        self.priced = re.compile(rf"(?<![A-Za-z])(?:{currency})\.? ?[-−]?$")
        """The same, for what precedes it."""

        def amount(n: int) -> str:
            dot = r"(?:\.(?=,| [a-z]))?"
            priced, unpriced = rf"{dot}{end}(?!&|-[a-z])", rf"\.?(?= ?(?:{currency}){end})"
            return (
                rf"(?P<sign{n}>[-–+]|− ?)?"
                rf"(?:(?P<lead{n}>{currency})(?:(?<=[a-z])\.)? ?(?P<inner{n}>[-−–])?)?"
                rf"(?P<figure{n}>{_FIGURE})"
                rf"(?:[ -]?(?P<scale{n}>(?i:(?:{scale})(?: (?:{scale}))?)){end}"
                rf"|(?: (?![tTlL]\b))?(?P<short{n}>(?i:{any_of(self._powers)}))"
                rf"(?(lead1){priced}|(?(lead{n}){priced}|(?:{unpriced}|(?<=bn){end}))))?"
                rf"(?: ?(?P<trail{n}>{currency})(?!\d){end}"
                rf"|(?(lead{n})(?!)|(?:(?!m\b)[ -]?(?P<unit{n}>{unit}|%|°){dot}(?!-[a-z])"
                rf"|(?P<suffix{n}>[A-Za-z]{{1,4}})){end}))?"
            )

        self._pattern = re.compile(
            rf"(?=[-–+−.\d]|{currency})(?<!{JOINED})(?<![\^$])(?<!\d[.,:–-])(?<![^\W\d]-)(?<!--)"
            rf"(?!(?<=[%.])[-–.]|(?<=\w\))[-–]|(?<=/)\d){amount(1)}"
            rf"(?:(?P<dash>{DASH}| (?:to|and|or) (?=\S+ ?(?i:[kmb]\b|[mb]n|[mb]illion|thou)))"
            rf"{amount(2)})?(?!{JOINED}|[.,:]\d|[-–](?:\d|[A-Z]{{2}}))"
            r"(?P<rates>(?: ?/ ?[^\W\d]+){1,3}(?:\.(?= [a-z]))?(?![\w/]))?"
        )

    def rewrite(self, text: str, before: str) -> str:
        return self._pattern.sub(lambda match: self._say(match, before) or match[0], text)

    def _say(self, match: re.Match[str], before: str) -> str | None:
        first = self._amount(match, 1)
        if not first or (len(first.unit) == 1 and first.unit.isalpha() and is_label(match, before)):
            return None  # "seat 12L"
        last = first
        if not match["dash"]:
            lone = _ARTICLE.search(preceding(match, before, 8)) and following(match)[:1] == " "
            said = self._one(first, singular=bool(lone and self._language.english))
        elif second := self._amount(match, 2):
            said, last = self._range(match, first, second, before), second
        else:
            return None
        if not (first.currency or last.currency or last.unit or last.scale):
            return said + (match["rates"] or "")
        for rate in re.findall(r"\w+", match["rates"] or ""):
            unit = "duration-second" if rate == "s" else self._units.get(rate)
            name = self._language.measure("", Decimal(1), unit) if unit else rate
            said += f" {self._words.per} {name}"
        return said

    def _amount(self, match: re.Match[str], n: int) -> Amount | None:
        sign, inner, written, lead, trail, unit, short, scale = (
            match[f"{name}{n}"] or ""
            for name in ("sign", "inner", "figure", "lead", "trail", "unit", "short", "scale")
        )
        figure = parse(written, self._language)
        currency = self._currencies.get(trail or lead, "")
        if not figure or (sign and inner) or (short and short.lower() not in self._powers):
            return None
        if self._language.english:
            # "Items 1,2", "size 2 500 ml" and "$20 300 days ago" hold two numbers.
            spaced = " " in written and " 0" not in written
            listed = figure.fraction and figure.mark == ","
            if (spaced and is_count(match)) if currency else (spaced or listed):
                return None
        if short.lower() in _INDIAN_SCALES and currency not in ("INR", "rupees"):
            return None
        if lead and not trail and _CURRENCY_WORD.match(following(match)):
            currency = ""  # "$500 pesos"
        if short:
            power = self._powers[short.lower()]
            scale = _SCALE_NAMES[power] if self._language.english else str(power)
        suffix = match[f"suffix{n}"] or ""
        return Amount((sign or inner).strip(), written, figure, scale, currency, unit, suffix)

    def _range(self, match: re.Match[str], low: Amount, high: Amount, before: str) -> str:
        dash, rising = match["dash"], low.figure.value < high.figure.value
        link = dash.strip() if dash.strip().isalpha() else self._words.to
        if not self._is_range(match, low, high, before):
            if dash.strip() == "-" and _SUM.match(following(match)):
                dash = f" {self._words.minus} "
            return self._one(low) + dash + self._one(high)
        if self._language.english and _BETWEEN.search(preceding(match, before, 10)):
            link = "and"
        high = replace(high, currency=high.currency or low.currency)
        if rising and high.scale.isdecimal() and not low.scale:
            low = replace(low, scale=high.scale)
        if low.currency in ("", high.currency):
            cents = (low.figure.fraction or high.figure.fraction) and not high.scale
            unscaled = high.scale and not low.scale and not rising  # "$500-2k"
            low = replace(low, currency=high.currency if cents or unscaled else "")
        if low.unit == high.unit:
            low = replace(low, unit="")
        return f"{self._one(low, spelt=bool(high.currency))} {link} {self._one(high)}"

    def _is_range(self, match: re.Match[str], low: Amount, high: Amount, before: str) -> bool:
        dash, rising = match["dash"], low.figure.value < high.figure.value
        if dash.strip().isalpha():  # "$5 to $10 million", where the scale is shared
            spans = dash == " to " or _BETWEEN.search(preceding(match, before, 10))
            return bool(spans and rising and low.currency and high.scale and not low.scale)
        if low.suffix in ("e", "E") or (
            (" " in dash or not rising) and _SUM.match(following(match))
        ):
            return False  # "1e-5", or a subtraction
        if low.currency or low.unit or low.scale:
            alike = (low.currency, bool(low.unit)) == (high.currency, bool(high.unit))
            return " " not in dash or (rising and (alike or not high.unit)) or bool(low.scale)
        zeros = any(re.match(r"0\d", each.written) for each in (low, high))
        if match["lead2"] or zeros:
            return False
        if low.suffix and low.suffix != high.suffix and not low.suffix.islower():
            return False  # "4A-7C"
        if " " in dash or dash == "—":
            named = is_label(match, before) or _NAMED.search(preceding(match, before, 24))
            return rising and not named
        # It may be a score, which only English joins with the same word as hours.
        hours = self._language.english and high.figure.value < low.figure.value <= 12
        return rising or bool(low.sign or high.scale) or (hours and not is_label(match, before))

    def _one(self, amount: Amount, *, singular: bool = False, spelt: bool = False) -> str:
        language, figure = self._language, amount.figure
        number = str(figure)
        if language.english and (amount.currency or spelt):
            number = english_number(figure, language)
        elif language.english and re.fullmatch(r"\d{1,3}(?:,\d{3})*(?:\.\d+)?", amount.written):
            number = amount.written
        count = Decimal(1) if singular else figure.value
        if amount.scale.isdecimal():
            value = figure.value.scaleb(int(amount.scale))
            if value < 1_000_000:
                whole, _, fraction = f"{value.normalize():f}".partition(".")
                plain = Figure(whole, fraction, language.decimal)
                return self._one(replace(amount, figure=plain, scale=""))
            number = language.compact(value)
        elif amount.scale:
            number = f"{number} {amount.scale}"
        if amount.scale and not singular:
            count = Decimal(1_000_000)
        if amount.currency and (amount.scale or (singular and not figure.fraction)):
            name = currency_name(amount.currency, count, language)
            of = self._words.of if len(number.split()[-1]) > 5 else ""
            said = f"{number} {of} {name}".replace("  ", " ")
            said = said.replace(" de eu", " d'eu") if language.code in ("fr", "ca") else said
        elif amount.currency:
            said = money(figure, amount.currency, language)
        elif amount.unit in self._units:
            said = language.measure(number, count, self._units[amount.unit])
        else:
            said = number + amount.unit
        return {"": "", "+": "+"}.get(amount.sign, f"{self._words.minus} ") + said + amount.suffix
