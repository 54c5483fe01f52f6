"""How a scenario's words and values are compared with an agent's."""

import json
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

import pydantic

from voiceagents.english_words import ONES, TEENS, TENS
from voiceagents.speech.spoken import spoken

OPERATORS = ("any", "contains", "regex", "equals")
_UNSPACED = re.compile("([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff])")  # no spaces part these words
BREAK = "|"
_TOKEN = re.compile(r"(\d+(?:[.,:]\d+)*)|([.,;!?](?= ))|((?:(?![.,;!?] )\D)+)")
_NUMBER_WORDS = {*ONES, *TEENS, *TENS, "hundred", "thousand", "million"}
_BOOLEAN = pydantic.TypeAdapter(bool)


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).replace("\u2019", "'").casefold().split())


def _words(text: str) -> list[str]:
    """Letters and whole figures, with a `BREAK` for the punctuation between clauses."""
    words: list[str] = []
    for figure, stop, other in _TOKEN.findall(_folded(text).replace("n't", "nt")):  # can, can't
        kept = "".join(c if unicodedata.category(c)[0] in "LM" else " " for c in other)
        words += [figure or BREAK] if figure or stop else _UNSPACED.sub(r" \1 ", kept).split()
    return words


def _as_said(text: str) -> list[str]:
    from num2words import num2words

    def spelt(word: str) -> str:
        plain = re.fullmatch(r"0|[1-9][0-9]{0,8}", digits := word.replace(",", ""))
        return re.sub("[,-]", " ", num2words(int(digits))) if plain else word

    words = " ".join(map(spelt, _words(spoken(text, "en"))))
    return re.sub(r"\b(hundred|thousand|million) and\b", r"\1", words).split()


def _one_number(first: str, second: str) -> bool:
    """As "twenty three" and "three thirty" are. Single digits in a row stay apart."""
    pair = {first, second}
    return pair <= _NUMBER_WORDS and not pair <= set(ONES)


def _holds(text: str, phrase: str) -> bool:
    """As whole words and whole numbers, written or as they are said in English."""
    for read in (_words, _as_said):
        words = ["", *read(text), ""]
        wanted = [word for word in read(phrase) if word != BREAK]
        places = [at for at, word in enumerate(words) if word != BREAK]
        bare = [words[at] for at in places]
        for start in range(1, len(bare)):
            if wanted and bare[start : start + len(wanted)] == wanted:
                first, last = places[start], places[start + len(wanted) - 1]
                edges = words[first - 1 : first + 1], words[last : last + 2]
                if not any(_one_number(*edge) for edge in edges):
                    return True
    return False


def operator_of(expected: object) -> tuple[str, Any] | None:
    if isinstance(expected, dict) and len(expected) == 1 and next(iter(expected)) in OPERATORS:
        return next(iter(expected.items()))
    return None


def check_phrase(phrase: Any) -> Any:
    """Raises for one that could never be found, or always would be."""
    match operator_of(phrase) or phrase:
        case ("any", [*options]) if options:
            return {"any": [check_phrase(each) for each in options]}
        case ("regex", str() | int() as pattern):
            try:
                if re.search(str(pattern), ""):
                    raise ValueError(f"the regex {pattern!r} fits even silence. Make it stricter")
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regex ({error})") from None
            return {"regex": str(pattern)}
        case str() | int() | float() if set(_words(str(phrase))) - {BREAK}:
            return str(phrase)
    raise ValueError(
        f"{show(phrase)} is not a phrase. Give some words (in quotes if they hold a colon), "
        "{any: [...]} or {regex: ...}"
    )


def check_value(expected: Any) -> Any:
    match operator_of(expected):
        case ("regex", _):
            return check_phrase(expected)
        case ("contains", phrase):
            return {"contains": check_phrase(phrase)}
        case ("any", [*options]) if options:
            return {"any": [check_value(each) for each in options]}
        case ("any", _):
            raise ValueError("any needs a list of values")
        case None if isinstance(expected, dict):
            return {name: check_value(each) for name, each in expected.items()}
        case None if isinstance(expected, list):
            return [check_value(each) for each in expected]
    return expected


def found(phrase: Any, text: str) -> bool:
    match operator_of(phrase):
        case ("any", options):
            return any(found(each, text) for each in options)
        case ("regex", pattern):
            return bool(re.search(pattern, text.replace("\u2019", "'"), re.IGNORECASE))
    return _holds(text, phrase)


def fits(expected: Any, actual: Any) -> bool:
    """The actual value's type says how the expected one is read. An object may hold more."""
    match operator_of(expected):
        case ("any", options):
            return any(fits(each, actual) for each in options)
        case ("contains", phrase):
            return actual is not None and found(phrase, _text(actual))
        case ("regex", _):
            return actual is not None and found(expected, _text(actual))
        case ("equals", value):
            return bool(value == actual)
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(fits(v, actual.get(k)) for k, v in expected.items())
    if isinstance(expected, list):
        same_length = isinstance(actual, list) and len(actual) == len(expected)
        return same_length and all(map(fits, expected, actual))
    if expected is None or actual is None:
        return expected is actual
    with suppress(pydantic.ValidationError, InvalidOperation):
        if isinstance(actual, bool):
            return _BOOLEAN.validate_python(expected) is actual
        if isinstance(actual, int | float):
            return Decimal(str(expected)) == Decimal(str(actual))
    return isinstance(actual, str) and _folded(_text(expected)) == _folded(actual)


def _text(value: object) -> str:
    return value if isinstance(value, str) else show(value)


def show(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
