"""`@tool` and `Toolset`."""

import asyncio
import copy
import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Self, TypedDict, Unpack, overload

import pydantic

from voiceagents.chat import ToolSpec
from voiceagents.errors import ConfigError, ToolError, check_option_names
from voiceagents.streams import invoke
from voiceagents.tools.approval import Approver, ReadBack, check_approver, check_read_back
from voiceagents.tools.fillers import Phrases
from voiceagents.tools.signature import ReadySchema, Signature, faults
from voiceagents.tools.time_limit import time_limit

DEFAULT_TIMEOUT = 40.0  # seconds

in_tool = ContextVar("in_tool", default=False)
stubs = ContextVar[Mapping[str, Callable[[], Awaitable[Any]]]]("stubs")
"""What runs in place of the tools of these names, in a simulated call."""


class TimedOut(ToolError):
    thread: asyncio.Task[Any] | None = None
    """A plain function that writes cannot be stopped. This ends as it does, with its result."""


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    read_only: bool
    """It changes nothing, so it may start before the caller's turn is committed."""
    writes: bool
    """For the permission mode. False suits a tool that only steers the call, as a handoff does."""
    needs_approval: bool | Callable[..., object]
    """Or a function that says whether this call does: of `(ctx, arguments)`, or of some by name."""
    approver: Approver
    """In place of the session's."""
    read_back: ReadBack
    """What the caller is asked to approve: a text that names each `{argument}`, or a function."""
    timeout: float | None
    filler: Phrases
    """In place of the agent's `tool_filler`. None keeps this tool silent."""
    filler_delay: float
    schema: Mapping[str, Any]
    """A ready JSON schema. The function then takes one dict: the arguments, unvalidated."""


class Tool:
    """A function that a model may call. It can still be called as the plain function."""

    def __init__(self, function: Callable[..., Any], **options: Unpack[ToolOptions]) -> None:
        check_option_names("A tool", sorted(options), ToolOptions.__annotations__)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ConfigError(f"The tool '{function.__name__}' yields. Return its result instead.")
        self.function = function
        self.options = options
        self.name: str = options.get("name") or getattr(function, "__name__", "")
        self.read_only = options.get("read_only", False)
        self.writes = options.get("writes", not self.read_only)
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise ConfigError(
                f"Models refuse the tool name '{self.name}'. "
                "Give name= with up to 64 ASCII letters, digits, '_' or '-'."
            )
        schema = options.get("schema")
        self._signature = Signature(function) if schema is None else ReadySchema(schema)
        self.looks_up = self.read_only or self._signature.returns_value
        self.timeout = options.get("timeout", DEFAULT_TIMEOUT)
        description = options.get("description", self._signature.description)
        self.spec = ToolSpec(self.name, description, self._signature.schema)
        check_approver(options.get("approver", "caller"))
        if isinstance(template := options.get("read_back"), str):
            check_read_back(template, self.name, self.spec.parameters["properties"])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, owner: object, _: type | None = None) -> Self:
        if owner is None or "self" not in inspect.signature(self.function).parameters:
            return self
        bound = copy.copy(self)
        bound.function = self.function.__get__(owner)
        return bound

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

    async def run(self, arguments: str, ctx: object = None) -> Any:
        """Validate a model's JSON arguments and call the function within the time-out."""
        return await self.call(self.validate(arguments), ctx)

    def validate(self, arguments: str) -> dict[str, Any]:
        try:
            return self._signature.validate(arguments.strip() or "{}")
        except pydantic.ValidationError as error:
            problem = faults(error, "arguments")
            raise ToolError(f"Invalid arguments, so nothing was run. {problem}") from None

    async def call(self, arguments: dict[str, Any], ctx: object) -> Any:
        late = TimedOut(
            f"Timed out after {self.timeout or 0:g} s. Whether it took effect is not known."
        )
        token = in_tool.set(True)
        try:
            async with time_limit(self.timeout, late):
                if stub := stubs.get({}).get(self.name):
                    return await stub()
                if isinstance(self._signature, ReadySchema):
                    work = invoke(self.function, arguments)
                else:
                    work = invoke(self.function, **self._signature.keywords(arguments, ctx))
                if not self.writes or inspect.iscoroutinefunction(self.function):
                    return await work
                late.thread = asyncio.create_task(work)
                return await asyncio.shield(late.thread)
        except asyncio.CancelledError:
            if late.thread:
                late.thread.cancel()
            raise
        finally:
            in_tool.reset(token)


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a function or method a tool, described by its type hints and docstring."""
    if function is None:
        return lambda function: Tool(function, **options)
    return Tool(function, **options)


class Toolset:
    """Tools that go together: those it is given, and a subclass's `@tool` methods."""

    _given: tuple["Tools", ...] = ()

    def __init__(self, *tools: "Tools") -> None:
        self._given = tools

    def __iter__(self) -> Iterator[Tool]:
        return iter(by_name([*method_tools(self), *self._given]).values())

    async def load(self) -> None:
        """Runs once for all calls, before its tools are used. Until then it may list none."""

    async def aclose(self) -> None:
        """Runs when the app closes."""


Tools = Callable[..., Any] | Iterable["Tools"] | None


def tool_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)[:64]


def method_tools(owner: object) -> list[Tool]:
    members = {k: v for cls in reversed(type(owner).__mro__) for k, v in vars(cls).items()}
    return [v.__get__(owner) for k, v in members.items() if isinstance(v, Tool) and k != "tools"]


def toolsets(tools: Tools) -> Iterator[Toolset]:
    if isinstance(tools, Toolset):
        yield tools
        yield from toolsets(tools._given)
    elif isinstance(tools, Iterable) and not isinstance(tools, str | Iterator):
        for entry in tools:
            yield from toolsets(entry)


def by_name(tools: Tools) -> dict[str, Tool]:
    """Flatten one tool, a list or a `Toolset`. A plain function is made a tool."""
    if tools is None:
        return {}
    if callable(tools) and not isinstance(tools, type):
        one = tools if isinstance(tools, Tool) else Tool(tools)
        return {one.name: one}
    if isinstance(tools, str | type | Iterator) or not isinstance(tools, Iterable):
        raise ConfigError(
            f"{tools!r} is not a tool. Give a function, a list or a Toolset instance; "
            "for an agent, give handoff(agent)."
        )
    found: dict[str, Tool] = {}
    for entry in tools:
        for name, one in by_name(entry).items():
            if found.setdefault(name, one).function != one.function:
                raise ConfigError(f"Two tools are named '{name}'. Give one another name=.")
    return found
