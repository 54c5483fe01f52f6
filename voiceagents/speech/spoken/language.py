"""What a language calls signs, scales, currencies, units and dates, mostly from Unicode's CLDR."""

import re
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Literal, NamedTuple

from babel import Locale, UnknownLocaleError
from babel.core import get_global, parse_locale
from babel.numbers import (
    format_compact_decimal,
    get_decimal_symbol,
    get_group_symbol,
    get_territory_currencies,
)
from babel.units import format_unit


class Words(NamedTuple):
    """Those that CLDR lacks. `of` joins millions to what they count."""

    minus: str
    to: str
    per: str
    less: str
    more: str
    dollars: str
    of: str = ""


WORDS = {
    "en": Words("minus", "to", "per", "less than", "more than", "dollars"),
    "ca": Words("menys", "a", "per", "menys de", "més de", "dòlars", "de"),
    "cs": Words("mínus", "až", "za", "méně než", "více než", "dolarů"),
    "da": Words("minus", "til", "per", "mindre end", "mere end", "dollar"),
    "de": Words("minus", "bis", "pro", "weniger als", "mehr als", "Dollar"),
    "es": Words("menos", "a", "por", "menos de", "más de", "dólares", "de"),
    "fi": Words("miinus", "viiva", "per", "alle", "yli", "dollaria"),
    "fr": Words("moins", "à", "par", "moins de", "plus de", "dollars", "de"),
    "hi": Words("माइनस", "से", "प्रति", "<", ">", "डॉलर"),
    "it": Words("meno", "a", "per", "meno di", "più di", "dollari", "di"),
    "nb": Words("minus", "til", "per", "mindre enn", "mer enn", "dollar"),
    "nl": Words("min", "tot", "per", "minder dan", "meer dan", "dollar"),
    "pl": Words("minus", "do", "na", "mniej niż", "więcej niż", "dolarów"),
    "pt": Words("menos", "a", "por", "menos de", "mais de", "dólares", "de"),
    "ro": Words("minus", "până la", "pe", "mai puțin de", "mai mult de", "dolari", "de"),
    "ru": Words("минус", "до", "за", "меньше", "больше", "долларов"),
    "sv": Words("minus", "till", "per", "mindre än", "mer än", "dollar"),
    "tr": Words("eksi", "ila", "bölü", "<", ">", "dolar"),
    "uk": Words("мінус", "до", "за", "менше", "більше", "доларів"),
}
WORDS["no"] = WORDS["nb"]

# Not every ISO code, as many are words too: ALL, TOP, TRY, CUP.
CURRENCY_CODES = re.findall(
    r"\w+",
    "USD EUR GBP CAD AUD NZD CHF JPY CNY INR BRL MXN PLN SEK NOK DKK CZK HUF ZAR SGD HKD KRW AED "
    "SAR RUB UAH ILS NGN THB ARS CLP IDR MYR PKR KES EGP",
)
_SYMBOLS = {"US$": "USD", "C$": "CAD", "AU$": "AUD", "S$": "SGD", "zł": "PLN", "Kč": "CZK"}
_SYMBOLS |= {"₽": "RUB", "₺": "TRY", "₴": "UAH", "₦": "NGN", "฿": "THB"}

_METRIC = {
    "mm": "length-millimeter",
    "cm": "length-centimeter",
    "m": "length-meter",
    "km": "length-kilometer",
    "m²": "area-square-meter",
    "km²": "area-square-kilometer",
    "m³": "volume-cubic-meter",
    "mcg µg μg": "mass-microgram",
    "mg": "mass-milligram",
    "g": "mass-gram",
    "kg kgs": "mass-kilogram",
    "ml mL": "volume-milliliter",
    "dl dL": "volume-deciliter",
    "l L": "volume-liter",
    "km/h kph kmh": "speed-kilometer-per-hour",
    "m/s": "speed-meter-per-second",
    "°C ºC ℃": "temperature-celsius",
    "°F ºF ℉": "temperature-fahrenheit",
    "kB KB": "digital-kilobyte",
    "MB": "digital-megabyte",
    "GB": "digital-gigabyte",
    "TB": "digital-terabyte",
    "Mbit": "digital-megabit",
    "Gbit": "digital-gigabit",
    "kW": "power-kilowatt",
    "kWh": "energy-kilowatt-hour",
    "kcal": "energy-kilocalorie",
    "Hz": "frequency-hertz",
    "MHz": "frequency-megahertz",
    "GHz": "frequency-gigahertz",
    "mmHg": "pressure-millimeter-ofhg",
    "mmol/L mmol/l": "concentr-millimole-per-liter",
    "ms": "duration-millisecond",
    "min": "duration-minute",
    "h": "duration-hour",
}
_ENGLISH_UNITS = {
    "lb lbs": "mass-pound",
    "oz": "mass-ounce",
    "ft": "length-foot",
    "yd yds": "length-yard",
    "mi": "length-mile",
    "sqft ft²": "area-square-foot",
    "mph MPH": "speed-mile-per-hour",
    "mpg MPG": "consumption-mile-per-gallon",
    "gal": "volume-gallon",
    "tsp": "volume-teaspoon",
    "tbsp Tbsp": "volume-tablespoon",
    "sec secs": "duration-second",
    "mins": "duration-minute",
    "hr hrs": "duration-hour",
    "wk wks": "duration-week",
    "mo mos": "duration-month",
    "yr yrs": "duration-year",
}
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")


def any_of(forms: Iterable[str]) -> str:
    """A pattern that tries the longest first."""
    return "|".join(map(re.escape, sorted(set(forms), key=lambda form: (-len(form), form))))


class Language:
    """For a tag such as "en", "pt_BR" or espeak-ng's "en-gb-x-rp"."""

    def __init__(self, tag: str) -> None:
        self.code, _, region = tag.lower().replace("-", "_").partition("_")
        self.region = region.partition("_")[0].upper()
        self.english = self.code == "en"
        self.locale = Locale("en", "001")
        for name in (self.code, f"{self.code}_{self.region}"):
            with suppress(UnknownLocaleError, ValueError):
                self.locale = Locale.parse(name)
        likely = get_global("likely_subtags").get(self.code, "und")
        self.country = self.locale.territory or parse_locale(likely)[1] or ""
        self.decimal = get_decimal_symbol(self.locale)
        self.group = get_group_symbol(self.locale)
        self.day_first = self.locale.date_formats["short"].pattern.startswith("d")
        self.months = self.locale.months["format"]
        self.days = self.locale.days["format"]

    def currencies(self) -> dict[str, str]:
        """ISO codes by symbol. A bare "$" is any country's dollar, so it stands for itself."""
        found = {sign: code for code, sign in Locale("en").currency_symbols.items()}
        found = {sign: code for sign, code in found.items() if not sign.isascii() or "$" in sign}
        found |= _SYMBOLS | {code: code for code in CURRENCY_CODES} | {"$": "$"}
        del found["¤"]
        if self.code in ("en", "hi"):
            found["Rs"] = "rupees" if self.english else "INR"
        for code in get_territory_currencies(self.country):
            sign = self.locale.currency_symbols.get(code, code)
            if sign != "$" or (self.code == "es" and code != "USD"):
                found[sign.rstrip(".")] = code
        return found

    def units(self) -> dict[str, str]:
        """CLDR's names by abbreviation."""
        table = _METRIC | _ENGLISH_UNITS if self.english else _METRIC
        found = {form: unit for forms, unit in table.items() for form in forms.split()}
        if self.english:
            found |= dict.fromkeys(("sq ft", "sq. ft"), "area-square-foot")
            return found | {"fl oz": "volume-fluid-ounce", "sq m": "area-square-meter"}
        for unit in _METRIC.values():
            own = _NUMBER.sub("", format_unit(5, unit, "short", locale=self.locale)).strip()
            if len(own) > 1:  # the Russian for a gram is also that for a year
                found.setdefault(own.rstrip("."), unit)
        return found

    def measure(self, figure: str, count: Decimal, unit: str) -> str:
        """`figure` with the unit's name, in the form that `count` calls for."""
        phrase = format_unit(count, unit, "long", "0.###", self.locale)
        return " ".join(_NUMBER.sub(lambda _: figure, phrase, count=1).split())

    def compact(self, value: Decimal, form: Literal["short", "long"] = "long") -> str:
        """As in "2,5 Millionen"."""
        return format_compact_decimal(
            value, format_type=form, locale=self.locale, fraction_digits=20
        )

    def scales(self, form: Literal["short", "long"]) -> dict[str, int]:
        """Powers of ten by their names, in every inflection."""
        found: dict[str, int] = {}
        for power in range(3, 13):
            for count in ("1", "2", "5", "2.5"):
                figure, _, name = " ".join(
                    self.compact(Decimal(count).scaleb(power), form).split()
                ).partition(" ")
                if name and figure.replace(",", ".") == count:
                    found[name.rstrip(".")] = power
        return found
