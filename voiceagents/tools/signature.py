"""A function's parameters as a JSON schema, and JSON as its validated arguments."""

import inspect
import json
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Annotated, Any

import docstring_parser
import pydantic
from pydantic.json_schema import GenerateJsonSchema

from voiceagents.errors import ConfigError, describe

_CONTEXT = re.compile(r"\bAgentContext\b")


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and every token of a schema is read on every turn."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        doc = docstring_parser.parse(inspect.getdoc(function) or "")
        self.description = (doc.description or "").strip()
        self._context: str | None = None
        self._names: list[str] = []
        self._untyped: dict[str, Any] = {}  # the defaults of parameters with no hint
        described = {param.arg_name: param.description for param in doc.params}
        name = getattr(function, "__name__", repr(function))
        fields: dict[str, Any] = {}
        try:
            declared = inspect.signature(function)
            returns = declared.return_annotation
            self.returns_value = returns not in (declared.empty, None, "None", type(None))
            for param in declared.parameters.values():
                untyped = param.annotation is param.empty
                if param.name == "self":
                    continue
                if param.kind not in (param.POSITIONAL_OR_KEYWORD, param.KEYWORD_ONLY):
                    raise TypeError(f"'{param}' cannot be passed by name")
                # By name, since the class lies above this layer and may be a forward reference.
                if _CONTEXT.search(str(param.annotation)) or (untyped and param.name == "ctx"):
                    self._context = param.name
                    continue
                hint = Any if untyped else _resolve(param.annotation, function)
                if about := described.get(param.name):
                    hint = Annotated[hint, pydantic.Field(description=about)]
                # Under an alias, so that a parameter may be named `json` or `model_name`.
                hint = Annotated[hint, pydantic.Field(alias=param.name)]
                default = ... if param.default is param.empty else param.default
                fields[f"p{len(fields)}"] = hint, default
                self._names.append(param.name)
                if untyped and default is not ...:
                    self._untyped[param.name] = default
            config = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)
            self._model = pydantic.create_model(name, __config__=config, **fields)
            self.schema = self._model.model_json_schema(schema_generator=_Untitled)
        except (TypeError, NameError, pydantic.PydanticUserError) as error:
            raise ConfigError(
                f"'{name}' cannot be a tool ({describe(error).split('. ')[0]}). "
                "Give it named parameters whose types are importable and can be written as JSON."
            ) from error
        del self.schema["title"]

    def validate(self, text: str) -> dict[str, Any]:
        """A null means the default, at any depth, unless the type has None among its values."""
        try:
            model = self._model.model_validate_json(text)
        except pydantic.ValidationError as error:
            nulls = [fault["loc"] for fault in error.errors() if fault["input"] is None]
            if not any(nulls):
                raise
            model = self._model.model_validate_json(_without(text, nulls))
        values = zip(self._names, (value for _, value in model), strict=True)
        return {name: self._untyped.get(name) if value is None else value for name, value in values}

    def keywords(self, arguments: dict[str, Any], ctx: object) -> dict[str, Any]:
        return arguments | {self._context: ctx} if self._context else arguments


class ReadySchema:
    """For a function that takes the JSON object whole, and validates it itself."""

    description = ""
    returns_value = False

    def __init__(self, schema: Mapping[str, Any]) -> None:
        self.schema = {"type": "object", "properties": {}, **schema}

    def validate(self, text: str) -> dict[str, Any]:
        return pydantic.TypeAdapter(dict[str, Any]).validate_json(text)


def faults(error: pydantic.ValidationError, whole: str) -> str:
    return "; ".join(
        f"{'.'.join(map(str, fault['loc'])) or whole}: {fault['msg']}" for fault in error.errors()
    )


def _without(text: str, nulls: Sequence[Sequence[int | str]]) -> str:
    """pydantic's paths also name the member of a union, which is no step in the data."""
    data = json.loads(text)
    for path in nulls:
        node = data
        for step in path:
            if isinstance(node, dict) and node.get(step, ...) is None:
                del node[step]
                break
            if step in (range(len(node)) if isinstance(node, list) else node):
                node = node[step] if isinstance(node[step], dict | list) else node
    return json.dumps(data)


def _resolve(annotation: Any, function: Callable[..., Any]) -> Any:
    """One hint alone: the return type may name an agent that is defined further down."""
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    holder = SimpleNamespace(__annotations__={"hint": annotation})
    return typing.get_type_hints(holder, scope, include_extras=True)["hint"]
