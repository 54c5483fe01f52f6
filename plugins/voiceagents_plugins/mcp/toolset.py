"""Which of a server's tools a model sees, under what names, and how far they are trusted."""

import asyncio
import copy
import hashlib
import importlib
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import voiceagents
from voiceagents import AgentContext, ClosedEvent, ConfigError, Event, Tool, ToolError
from voiceagents_plugins._extras import require
from voiceagents_plugins.mcp.results import as_text, shortened
from voiceagents_plugins.mcp.target import Target

if TYPE_CHECKING:
    import httpx2
    import mcp.types

    from voiceagents_plugins.mcp.connection import Server

MOST_TOOLS = 128  # OpenAI takes no more in a request
LONGEST_NAME = 64
LONGEST_DESCRIPTION = 2000  # characters

Names = Collection[str]


class Toolset(voiceagents.Toolset):
    """`server` is a URL, or a command as a list. Tools are named here as the server names them.

    Every tool counts as a write, unless it is in `read_only`, or the server says that it only
    reads and `trust_hints` is set. `needs_approval` is True for all writes, some names, or names
    with their `@tool` settings.

    Each call has its own process or session, unless the server keeps no state and is `shared`.
    """

    def __init__(
        self,
        server: str | Sequence[str | os.PathLike[str]],
        *,
        only: Names | None = None,
        prefix: str = "",
        shared: bool = False,
        read_only: Names = (),
        trust_hints: bool = False,
        needs_approval: bool | Names | Mapping[str, bool | Callable[..., Any]] = False,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        headers: Mapping[str, str] | None = None,
        auth: "httpx2.Auth | None" = None,
        timeout: float = 40.0,
        connect_timeout: float = 30.0,
        max_characters: int = 8000,
    ) -> None:
        require("mcp")
        if not (timeout > 0 and connect_timeout > 0 and max_characters > 0):
            raise ConfigError("timeout, connect_timeout and max_characters must be above 0.")
        self._target = Target(server, env, cwd, headers, auth, connect_timeout)
        self._only = None if only is None else _names(only)
        self._prefix = prefix
        self._shared = shared
        self._read_only = _names(read_only)
        self._trust_hints = trust_hints
        self._writes_need_approval = needs_approval is True
        self._approvals: dict[str, Any] = {}
        if isinstance(needs_approval, Mapping):
            self._approvals = dict(needs_approval)
        elif isinstance(needs_approval, Collection):
            self._approvals = dict.fromkeys(_names(needs_approval), True)
        elif not isinstance(needs_approval, bool):
            raise ConfigError("needs_approval is True, tools' names, or a dict from their names.")
        self._timeout = timeout
        self._max_characters = max_characters
        self._server: Server | None = None
        self._tools: list[Tool] = []

    def __iter__(self) -> Iterator[Tool]:
        return iter([*super().__iter__(), *self._tools])

    async def load(self) -> None:
        """The tools are listed once, so a server cannot change them under a running app."""
        module = await asyncio.to_thread(importlib.import_module, f"{__package__}.connection")
        server = self._server = self._server or module.Server(self._target)
        if self._tools:
            await server.connect()
            return
        offered = {tool.name: tool for tool in await server.list_tools()}
        if unknown := {*(self._only or ()), *self._read_only, *self._approvals} - offered.keys():
            raise ConfigError(
                f"{self._target} has no tool '{min(unknown)}'. "
                f"It has: {shortened(', '.join(offered), 400) or 'none'}."
            )
        chosen = [name for name in offered if self._only is None or name in self._only]
        if len(chosen) > MOST_TOOLS:
            raise ConfigError(
                f"{self._target} has {len(chosen)} tools, and models take {MOST_TOOLS} at most. "
                "Name those that the agent needs in only=."
            )
        names = _acceptable([self._prefix + name for name in chosen])
        self._tools = [
            self._wrap(server, offered[own], name) for own, name in zip(chosen, names, strict=True)
        ]

    async def aclose(self) -> None:
        if self._server:
            await self._server.aclose()

    def _wrap(self, server: "Server", tool: "mcp.types.Tool", name: str) -> Tool:
        hinted = self._trust_hints and tool.annotations and tool.annotations.read_only_hint
        reads = tool.name in self._read_only or bool(hinted)
        return _Tool(
            partial(self._call, server, tool.name, reads),
            name=name,
            description=shortened(tool.description or tool.title or "", LONGEST_DESCRIPTION),
            schema=tool.input_schema,
            read_only=reads,
            needs_approval=self._approvals.get(tool.name, self._writes_need_approval and not reads),
            timeout=self._timeout,
        )

    async def _call(
        self,
        server: "Server",
        name: str,
        reads: bool,
        arguments: dict[str, Any],
        ctx: AgentContext | None = None,
    ) -> str:
        with self._owner(server, ctx) as owner:
            result = await server.call(owner, name, arguments, repeatable=reads)
        text = shortened(as_text(result), self._max_characters)
        if result.is_error:
            raise ToolError(text or "The tool failed.")
        return text or "The tool returned nothing."

    @contextmanager
    def _owner(self, server: "Server", ctx: AgentContext | None) -> Iterator[object]:
        """Whose connection to use. A delegate uses its call's, and plain code one of its own."""
        if self._shared:
            yield None
        elif ctx is None:
            try:
                yield (once := object())
            finally:
                server.release(once)
        else:
            while parent := ctx.parent:
                ctx = parent
            session = ctx.session

            def release(event: Event) -> None:
                if isinstance(event, ClosedEvent):
                    server.release(session)

            if session not in server.held:
                session.on_event(release)
            yield session


class _Tool(Tool):
    """A function with a ready schema is not otherwise told of its call."""

    async def call(self, arguments: dict[str, Any], ctx: object) -> Any:
        told = copy.copy(self)
        told.function = partial(self.function, ctx=ctx)
        return await Tool.call(told, arguments, ctx)


def _names(names: Names) -> set[str]:
    return {names} if isinstance(names, str) else set(names)


def _acceptable(names: Sequence[str]) -> list[str]:
    """MCP allows dots and greater lengths than models do. A digest keeps altered names apart."""
    plain = [re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in names]
    uses = Counter(plain)
    return [
        new
        if 0 < len(new) <= LONGEST_NAME and (new == name or uses[new] == 1)
        else f"{new[: LONGEST_NAME - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        for name, new in zip(names, plain, strict=True)
    ]
