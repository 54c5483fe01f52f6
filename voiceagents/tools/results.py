"""What a tool returned, as the text that the model reads."""

from contextlib import suppress
from functools import partial

import pydantic_core

DONE = "Done."
NOTHING = "There is no result: the tool returned nothing."
UNREADABLE = "Done. Its result cannot be shown as text."


def as_text(value: object, *, looks_up: bool = False) -> str:
    """It never raises, since the tool has had its effect whatever it returned."""
    if value is None:
        return NOTHING if looks_up else DONE
    if isinstance(value, str):
        return value
    to_json = partial(pydantic_core.to_json, value, fallback=str)
    for form in (to_json, partial(to_json, bytes_mode="base64")):
        with suppress(Exception):
            return form().decode()
    with suppress(Exception):
        return str(value)
    return UNREADABLE


def shortened(text: str, characters: float) -> str:
    if len(text) <= characters:
        return text
    # Ending at a space or a comma, as half a number would read as another number.
    kept = text[: int(characters)]
    edge = max(kept.rfind(" "), kept.rfind("\n"), kept.rfind(',"'))
    kept = kept[:edge] if edge > len(kept) - 200 and edge > 0 else kept
    return f"{kept}\n[Cut off: only the start of {len(text):,} characters is shown.]"
