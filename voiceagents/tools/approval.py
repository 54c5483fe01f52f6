"""What is asked before a tool may run, and how it is put to a caller."""

import inspect
import math
import re
import string
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, Literal

import pydantic_core

from voiceagents.chat import ToolSpec
from voiceagents.errors import ConfigError
from voiceagents.languages import load, primary
from voiceagents.languages.codes import locale_of
from voiceagents.streams import consult, invoke
from voiceagents.turns.cues import words_of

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
    """Puts values into words. `tag` is the language's code, with a region if one is known."""

    def __init__(self, tag: str | None) -> None:
        self._language = load(tag)
        self._locale = locale_of(tag) if tag and primary(tag) != "en" else None
        self.words = self._language.read_back

    def format_field(self, value: Any, format_spec: str) -> str:
        with suppress(TypeError, ValueError):  # an optional argument may be None
            if format_spec and not isinstance(value, int | float | Decimal | str):
                return format(value, self._dated(value, format_spec))
            if format_spec and not isinstance(value, str) and not _rounds(value, format_spec):
                return self._figure(format(value, format_spec))
        if isinstance(value, Decimal) and self._locale:
            return self._figure(str(value))
        return self.in_words(json_form({"value": value})["value"])

    def in_words(self, value: object) -> str:
        words = self.words
        match value:
            case Mapping() if value:
                pairs = (f"{self.name(key)} {self.in_words(each)}" for key, each in value.items())
                return words["comma"].join(pairs)
            case list() if value:
                return words["and"].join(map(self.in_words, value))
            case bool():
                return words["yes" if value else "no"]
            case int() | float():
                return self._figure(str(value).removesuffix(".0"))
        text = str(value or "").replace("*", f" {words['star']} ")
        return " ".join(text.split()) or words["none"]

    def name(self, name: str) -> str:
        """It is translated only if all of its words are known. Otherwise it may not be English."""
        glossary, parts = self._language.glossary, name_words(name)
        if whole := glossary.get("_".join(parts)):
            return whole
        if parts and all(part in glossary for part in parts):
            return " ".join(glossary[part] for part in parts)
        return name.replace("_", " ")

    def _figure(self, text: str) -> str:
        """A German voice would read 1.250 as over a thousand."""
        if self._locale and self._locale.number_symbols["latn"]["decimal"] == ",":
            text = text.replace(",", "").replace(".", ",")
        return text.replace("-", f"{self.words['minus']} ")

    def _dated(self, value: object, format_spec: str) -> str:
        """`strftime` names days and months in the server's language."""
        if not (self._locale and isinstance(value, date)):
            return format_spec
        day = self._locale.days["format"]["wide"][value.weekday()]
        month = self._locale.months["format"]["wide"][value.month]
        names = {"%A": day, "%a": day, "%B": month, "%b": month}
        return re.sub("%.", lambda code: names.get(code[0], code[0]), format_spec)


def _rounds(number: float | Decimal, format_spec: str) -> bool:
    """The caller must hear the amount that the tool will get."""
    digits = re.sub(r"[^\d.e+-]", "", format(number, format_spec).lower())
    scale = 100 if format_spec.endswith("%") else 1
    return not math.isclose(float(digits) / scale, number, rel_tol=1e-12)


def read_back(
    request: ApprovalRequest,
    template: str | None,
    values: Mapping[str, Any],
    language: str | None = None,
) -> str:
    """`values` are the arguments as Python objects, which a format such as `%A` needs."""
    reader = _Reader(language)
    # In its JSON form a `Decimal` is text, whose point would not be put into the language.
    arguments = {
        name: reader.format_field(values[name], "")
        if isinstance(values.get(name), Decimal)
        else value
        for name, value in request.arguments.items()
    }

    def sentence(kind: str, details: Mapping[str, Any]) -> str:
        said = {"{action}": reader.name(request.tool), "{details}": reader.in_words(details)}
        return re.sub("|".join(said), lambda field: said[field[0]], reader.words[kind])

    if not template:
        return sentence("details" if arguments else "action", arguments)
    # A ready schema is not enforced, so an argument may be missing, or be one too many.
    named = _fields(template)
    others = {name: value for name, value in arguments.items() if name not in named}
    text = reader.vformat(template, (), {name: values.get(name) for name in named})
    return f"{text} {sentence('also', others)}" if others else text


def name_words(name: str) -> list[str]:
    """Of a name such as `book_table` or `bookTable`."""
    return words_of(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))


def _fields(template: str) -> set[str]:
    return {name for _, name, _, _ in string.Formatter().parse(template) if name is not None}
