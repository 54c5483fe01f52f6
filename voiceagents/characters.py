"""What a text is made of. JSON and Python both let half of a surrogate pair into a string."""

import re
from typing import Any, TypeVar

T = TypeVar("T")

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han: a word a character

# An escaped backslash and a whole pair are matched only so that they are stepped over.
_ESCAPED_HALF = re.compile(
    r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)


def has_words(text: str) -> bool:
    """Punctuation alone has no sound."""
    return any(map(str.isalnum, text))


def well_formed(value: T) -> T:
    """Text, or lists and dicts of it, with each pair of halves joined and a lone half as U+FFFD."""
    mended: Any = value
    if isinstance(value, str) and not value.isascii():
        mended = value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    elif isinstance(value, dict):
        mended = {well_formed(key): well_formed(item) for key, item in value.items()}
    elif isinstance(value, list):
        mended = [well_formed(item) for item in value]
    elif isinstance(value, tuple):
        mended = tuple(map(well_formed, value))
    return value if mended is value or mended == value else mended


def well_formed_json(source: str) -> str:
    """The same for JSON text, where a half may be an escape. The rest stays as it was written."""
    return _ESCAPED_HALF.sub(lambda m: r"\ufffd" if m[1] else m[0], well_formed(source))


class WellFormed:
    """A base for dataclasses whose text comes from outside."""

    __slots__ = ()

    def __post_init__(self) -> None:
        for name in self.__dataclass_fields__:  # type: ignore[attr-defined]
            if (mended := well_formed(value := getattr(self, name))) is not value:
                object.__setattr__(self, name, mended)
