"""Language codes, as users and recognisers write them."""

import re
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from voiceagents.errors import ConfigError

if TYPE_CHECKING:
    from babel import Locale

AUTO = "auto"

_NO_LANGUAGE = ("und", "mul", "zxx")
_TAG = re.compile(r"[a-z]{2,3}(?:[-_][a-z0-9]{2,8})*", re.IGNORECASE)


def primary(code: str) -> str:
    """The "pt" of "pt-BR"."""
    return re.split("[-_]", code)[0].lower()


@cache
def names() -> dict[str, str]:
    """Each language's name in English, by code."""
    from babel import Locale

    known = Locale("en").languages
    return {code: name for code, name in known.items() if code not in _NO_LANGUAGE}


@lru_cache(maxsize=64)
def locale_of(code: str) -> "Locale | None":
    """With its region, if CLDR knows that."""
    from babel import Locale, UnknownLocaleError

    for name in (code.replace("-", "_"), primary(code)):
        with suppress(UnknownLocaleError, ValueError):
            return Locale.parse(name)
    return None


def written_as(voice: str | None, call: str | None) -> str | None:
    """Amounts are spelt in the call's language, with the voice's region if the call has none."""
    return voice if not call or (voice and primary(voice) == call.lower()) else call


def check_language(code: object, option: str = "language") -> None:
    if code is None or code == AUTO:
        return
    if not (isinstance(code, str) and _TAG.fullmatch(code) and primary(code) in names()):
        raise ConfigError(
            f"{option} is {code!r}, which is not a language code. "
            "Give one such as 'es' or 'pt-BR', or 'auto' to follow the caller."
        )


def heard_as(label: str | None) -> str | None:
    """The code for a recogniser's "es-419" or "spanish". None if it names no language."""
    if not label or primary(label) in names():
        return primary(label) if label else None
    return next((primary(c) for c, name in names().items() if name.lower() == label.lower()), None)
