"""An amount of money in words."""

from decimal import Decimal

from babel.numbers import get_currency_name
from num2words import num2words

from voiceagents.speech.spoken.figures import Figure, in_words, one_by_one
from voiceagents.speech.spoken.language import WORDS, Language

# One, many, and the same for a hundredth. CLDR's "British pounds" is not how people talk.
_ENGLISH = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "EUR": ("euro", "euros", "cent", "cents"),
    "GBP": ("pound", "pounds", "penny", "pence"),
    "INR": ("rupee", "rupees", "paisa", "paise"),
    "rupees": ("rupee", "rupees", "paisa", "paise"),
    "JPY": ("yen", "yen"),
}
# Where num2words is right. Elsewhere it may fail, or name its own currency whichever is asked for.
_SPELT = {
    "ca": ("EUR", "$", "GBP"),
    "de": ("EUR", "$", "GBP"),
    "es": ("EUR", "$", "GBP", "MXN"),
    "fi": ("EUR", "$", "GBP"),
    "fr": ("EUR", "$"),
    "it": ("EUR", "$", "GBP"),
    "nl": ("EUR", "$", "GBP"),
    "pl": ("EUR", "PLN"),
    "pt": ("EUR", "$", "BRL"),
    "ru": ("EUR", "$", "RUB"),
    "uk": ("EUR", "$", "GBP", "UAH"),
}


def currency_name(currency: str, count: Decimal, language: Language) -> str:
    if language.english and currency in _ENGLISH:
        return _ENGLISH[currency][count != 1]
    if currency == "$":
        return WORDS[language.code].dollars
    if (language.code, currency) == ("pt", "BRL"):
        return "real" if count == 1 else "reais"
    return get_currency_name(currency, count, language.locale)


def english_number(figure: Figure, language: Language) -> str:
    point = f" point {one_by_one(figure.fraction, language)}" if figure.fraction else ""
    return in_words(figure.whole) + point


def money(figure: Figure, currency: str, language: Language) -> str:
    whole, cents = int(figure.whole), int(figure.fraction.ljust(2, "0"))
    figure = figure if cents or len(figure.fraction) > 2 else Figure(figure.whole)
    exact = len(figure.fraction) <= 2
    if language.english:
        name = currency_name(currency, figure.value, language)
        small = _ENGLISH.get("$" if "dollar" in name else currency, ())[2:]
        if not (exact and cents and small):
            return f"{english_number(figure, language)} {name}"
        large = f"{money(Figure(figure.whole), currency, language)} and " if whole else ""
        return f"{large}{in_words(cents)} {small[cents != 1]}"
    if exact and whole < 1_000_000 and currency in _SPELT.get(language.code, ()):
        said = _spelt(figure.value, currency, language.code)
        return said.replace("cêntimo", "centavo") if language.country == "BR" else said
    return f"{figure} {currency_name(currency, figure.value, language)}"


def _spelt(value: Decimal, currency: str, code: str) -> str:
    if currency == "BRL":
        said = num2words(value, to="currency", lang="pt_BR").replace(",", "")
        return str(said).replace("reais e ", "reais, e ")  # or the word runs into the next
    options = {"currency": "USD" if currency == "$" else currency}
    if not value % 1:
        options["separator"] = "|"  # so that "and no cents" can be cut off
    said = num2words(value.quantize(Decimal("0.01")), to="currency", lang=code, **options)
    return str(said).partition("|")[0]
