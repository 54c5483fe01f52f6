"""How a scenario's words and values are compared with an agent's."""

import json
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

import pydantic

from voiceagents.speech.spoken import spoken

OPERATORS = ("any", "contains", "regex", "equals")
_UNSPACED = re.compile("([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff])")  # no spaces part these words
_BOOLEAN = pydantic.TypeAdapter(bool)


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).replace("\u2019", "'").casefold().split())


def _words(text: str) -> str:
    kept = (c if unicodedata.category(c)[0] in "LMN" else " " for c in _folded(text))
    return " ".join(_UNSPACED.sub(r" \1 ", "".join(kept)).split())


def _holds(text: str, phrase: str) -> bool:
    """As whole words, written or as they are said, so that "3" is found in "at three"."""
    said, wanted = ({_words(each), _words(spoken(each, "en"))} for each in (text, phrase))
    return any(f" {part} " in f" {whole} " for whole in said for part in wanted if part)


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
        case str() | int() | float() if _words(str(phrase)):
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
