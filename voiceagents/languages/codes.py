"""Language codes, as users and recognisers write them."""

import re
from functools import cache

from voiceagents.errors import ConfigError

AUTO = "auto"

_TAG = re.compile(r"[a-z]{2,3}(?:[-_][a-z0-9]{2,8})*", re.IGNORECASE)


def primary(code: str) -> str:
    """The "pt" of "pt-BR"."""
    return re.split("[-_]", code)[0].lower()


@cache
def names() -> dict[str, str]:
    """Each language's name in English, by code."""
    from babel import Locale

    return {code: name for code, name in Locale("en").languages.items() if code != "und"}


def check_language(code: object, option: str = "language") -> None:
    if code is None or code == AUTO:
        return
    if not (isinstance(code, str) and _TAG.fullmatch(code) and primary(code) in names()):
        raise ConfigError(
            f"{option} is {code!r}, which is not a language code. "
            "Give one such as 'es' or 'pt-BR', or 'auto' to follow the caller."
        )
