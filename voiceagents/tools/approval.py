"""What is asked before a tool may run, and how it is put to a caller."""

import inspect
import math
import re
import string
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

import pydantic_core

from voiceagents.chat import ToolSpec
from voiceagents.errors import ConfigError
from voiceagents.streams import consult, invoke

PermissionMode = Literal["as_declared", "ask_writes", "no_writes"]
Approver = Literal["caller", "app"] | Callable[..., object]
"""A function of `(request)` or `(ctx, request)` returns True, False, or None for "later"."""
ReadBack = str | Callable[..., object]


@dataclass(frozen=True)
class ApprovalRequest:
    id: str
    agent: str
    tool: str
    arguments: Mapping[str, Any]
    """As the tool will get them, defaults included, in their JSON form. It is a copy."""


def json_form(arguments: Mapping[str, Any]) -> dict[str, Any]:
    form: dict[str, Any] = pydantic_core.to_jsonable_python(arguments, fallback=str)
    return form


async def consult_on(
    function: Callable[..., Any], ctx: object, arguments: Mapping[str, Any], spec: ToolSpec
) -> Any:
    """A function that names some of the tool's parameters gets those, and not the dict of all."""
    taken, declared = inspect.signature(function).parameters, spec.parameters["properties"]
    rest = any(each.kind is each.VAR_KEYWORD for each in taken.values())
    if taken and not (rest or taken.keys() & declared):
        return await consult(function, ctx, arguments)
    named = {name: arguments.get(name) for name in declared if rest or name in taken}
    return await invoke(function, **named | ({"ctx": ctx} if "ctx" in taken else {}))


def check_approver(approver: object) -> None:
    if not (callable(approver) or approver in ("caller", "app")):
        raise ConfigError(f"approver is {approver!r}. Give 'caller', 'app' or a function.")


def check_read_back(template: str, tool: str, parameters: Collection[str]) -> None:
    try:
        named = _fields(template)
    except ValueError:
        named = {""}
    if named != set(parameters):
        wanted = ", ".join(f"{{{name}}}" for name in parameters) or "no {field}"
        raise ConfigError(
            f"The read_back of '{tool}' must name each argument and nothing else. Use {wanted}."
        )


class _Reader(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        with suppress(TypeError, ValueError):  # an optional argument may be None
            if format_spec and not isinstance(value, int | float | Decimal | str):
                return format(value, format_spec)
            if format_spec and not isinstance(value, str) and not _rounds(value, format_spec):
                return format(value, format_spec).replace("-", "minus ")
        return _in_words(json_form({"value": value})["value"])


def _rounds(number: float | Decimal, format_spec: str) -> bool:
    """The caller must hear the amount that the tool will get."""
    digits = re.sub(r"[^\d.e+-]", "", format(number, format_spec).lower())
    scale = 100 if format_spec.endswith("%") else 1
    return not math.isclose(float(digits) / scale, number, rel_tol=1e-12)


def read_back(request: ApprovalRequest, template: str | None, values: Mapping[str, Any]) -> str:
    """`values` are the arguments as Python objects, which a format such as `%A` needs."""
    if not template:
        details = f", with {_in_words(request.arguments)}" if request.arguments else ""
        return f"To confirm: {request.tool.replace('_', ' ')}{details}."
    # A ready schema is not enforced, so an argument may be missing, or be one too many.
    named = _fields(template)
    others = {name: value for name, value in request.arguments.items() if name not in named}
    text = _Reader().vformat(template, (), {name: values.get(name) for name in named})
    return f"{text} Also {_in_words(others)}." if others else text


def _fields(template: str) -> set[str]:
    return {name for _, name, _, _ in _Reader().parse(template) if name is not None}


def _in_words(value: object) -> str:
    match value:
        case Mapping() if value:
            return ", ".join(f"{k.replace('_', ' ')} {_in_words(v)}" for k, v in value.items())
        case list() if value:
            return " and ".join(map(_in_words, value))
        case bool():
            return "yes" if value else "no"
        case int() | float():
            return str(value).removesuffix(".0").replace("-", "minus ")
    return " ".join(str(value or "").replace("*", " star ").split()) or "none"
