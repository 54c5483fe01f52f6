"""The turn machine's signals, commands and options as JSON, whatever fields they have."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields
from functools import cache
from typing import Any, get_args

from pydantic import TypeAdapter

from voiceagents.characters import has_words
from voiceagents.turns.options import TurnOptions
from voiceagents.turns.signals import Command, Configure, Signal

WITHHELD = "(withheld)"

_adapter = cache(TypeAdapter)


def dump(item: Signal | Command) -> dict[str, Any]:
    if isinstance(item, Configure):
        return {"type": "Configure", "options": dump_options(item.options)}
    return {"type": type(item).__name__, **{f.name: getattr(item, f.name) for f in fields(item)}}


def dump_step(
    signal: Signal, now: float, commands: Iterable[Command], *, withhold: bool
) -> dict[str, Any]:
    """Times stay on the call's event loop clock: shifted, they would round differently."""
    items = [dump(signal), *map(dump, commands)]
    worded = [item for item in items if withhold and has_words(item.get("text") or "")]
    for item in worded:
        item["text"] = WITHHELD
    step = {"now": now, "signal": items[0], "commands": items[1:]}
    return step | {"withheld": True} if worded else step


def load_signal(data: Mapping[str, Any]) -> Signal | None:
    """A field that the record lacks gets its default. None if there is no such signal now."""
    if data["type"] == "Configure":
        return Configure(load_options(data["options"]))
    kind = next((kind for kind in get_args(Signal) if kind.__name__ == data["type"]), None)
    return kind and _adapter(kind).validate_python(data)


def dump_options(options: TurnOptions) -> dict[str, Any]:
    def plain(value: object) -> object:
        return (
            list(value) if isinstance(value, Collection) and not isinstance(value, str) else value
        )

    return {field.name: plain(getattr(options, field.name)) for field in fields(options)}


def load_options(data: Mapping[str, Any]) -> TurnOptions:
    known = {field.name for field in fields(TurnOptions)}
    return TurnOptions(**{name: value for name, value in data.items() if name in known})
