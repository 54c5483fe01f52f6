"""The only module that imports the SDK: connections, each made again when it dies."""

import asyncio
import contextvars
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, cast

import httpx2
from anyio.streams.memory import MemoryObjectReceiveStream
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from voiceagents import ConfigError, ToolError
from voiceagents.toolkit import describe
from voiceagents_plugins.mcp.results import shortened
from voiceagents_plugins.mcp.target import Target

MOST_PAGES = 1000
NOT_DONE = "The tool's server cannot be reached, so nothing was done. Tell the caller."
NOT_KNOWN = (
    "The tool's server was lost while it ran. Whether it took effect is not known. "
    "Tell the caller, and do not call it again unless they ask."
)

logger = logging.getLogger("voiceagents")


class Server:
    """A connection for each owner, and one that has none: the next owner's, or else shared."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self.held: dict[object, _Connection] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def connect(self, owner: object = None) -> "_Connection":
        if owner not in self.held and None in self.held:
            self.held[owner] = self.held.pop(None)
            self._start(None)
        if not (connection := self.held.get(owner)) or not connection.alive:
            self.release(owner)
            connection = self._start(owner)
        await connection.settled.wait()
        if connection.failure:
            raise self._unusable(connection.failure)
        return connection

    def _start(self, owner: object) -> "_Connection":
        connection = self.held[owner] = _Connection(self._target)
        self._tasks.add(connection.task)
        connection.task.add_done_callback(self._tasks.discard)
        return connection

    def release(self, owner: object) -> None:
        if connection := self.held.pop(owner, None):
            connection.end()

    async def list_tools(self) -> list[types.Tool]:
        client, tools, cursor = (await self.connect()).client, [], None
        try:
            async with asyncio.timeout(self._target.connect_timeout):
                for _ in range(MOST_PAGES):
                    page = await client.list_tools(cursor=cursor)
                    tools += page.tools
                    if (cursor := page.next_cursor) is None:  # an empty one is a cursor too
                        return tools
        except Exception as error:
            raise self._unusable(error) from None
        raise ConfigError(f"{self._target} lists tools without end. Fix its paging.")

    async def call(
        self, owner: object, name: str, arguments: dict[str, Any], *, repeatable: bool
    ) -> types.CallToolResult:
        """A write is sent again only if the server has said that it did not take it."""
        for _ in range(2):
            try:
                connection = await self.connect(owner)
            except ConfigError as error:
                logger.error("%s", error)
                break
            try:
                return await connection.client.call_tool(name, arguments)
            except SessionNotFoundError:
                connection.end()
            except ConnectionClosedError as error:
                logger.error("%s was lost during '%s'.", self._target, name)
                if _never_sent(error.__cause__):
                    break
                if not repeatable:
                    raise ToolError(NOT_KNOWN) from None
            except MCPError as error:
                # A gateway's 502 or 504 comes this way too, and the server may have gone on.
                doubt = error.code == types.INTERNAL_ERROR and not repeatable
                note = " Whether it took effect is not known." if doubt else ""
                raise ToolError(f"The server said: {shortened(error.message, 400)}{note}") from None
        raise ToolError(NOT_DONE)

    async def aclose(self) -> None:
        for owner in list(self.held):
            self.release(owner)
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _unusable(self, error: Exception) -> ConfigError:
        late = isinstance(error, TimeoutError)
        cause = "no answer within connect_timeout" if late else describe(error.__cause__ or error)
        if isinstance(url := self._target.server, str):
            cause, cure = cause.replace(url, "its URL"), "Check the URL, and headers= or auth=."
        else:
            cure = "Check the command, what it wrote to standard error, and env=."
        return ConfigError(f"{self._target} cannot be used ({shortened(cause, 200)}). {cure}")


def _never_sent(cause: BaseException | None) -> bool:
    """A GET that cannot connect is a try at resuming the answer to a request that was sent."""
    refused = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
    return refused and cast(httpx2.RequestError, cause).request.method == "POST"


class _Connection:
    """In a task of its own, as the SDK's client must be left by the task that entered it."""

    client: Client

    def __init__(self, target: Target) -> None:
        self.settled = asyncio.Event()
        self.failure: Exception | None = None
        self._target = target
        self._ended = asyncio.Event()
        self._output: MemoryObjectReceiveStream[Any] | None = None
        self.task = asyncio.create_task(self._hold(), context=contextvars.Context())

    @property
    def alive(self) -> bool:
        exited = self._output is not None and not self._output.statistics().open_send_streams
        return not (exited or self._ended.is_set() or self.task.done())

    def end(self) -> None:
        if not (self.settled.is_set() or self._ended.is_set()):
            self.task.cancel()
        self._ended.set()

    async def _hold(self) -> None:
        # The check of results against their schema would call a write that worked a failure.
        self.client = Client(self._transport(), cache=None, validate_tool_results=False)
        try:
            async with asyncio.timeout(self._target.connect_timeout) as limit, self.client:
                limit.reschedule(None)
                self.settled.set()
                await self._ended.wait()
        except Exception as error:
            self.failure = error
        finally:
            if not self.settled.is_set():
                self.failure = self.failure or ConnectionError("it was closed")
            self.settled.set()

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        target = self._target
        if isinstance(url := target.server, str):
            # On a thread, as it reads the certificates. Each tool has its own time limit.
            http = await asyncio.to_thread(
                httpx2.AsyncClient,
                headers=dict(target.headers or {}),
                auth=target.auth,
                timeout=httpx2.Timeout(None, connect=min(5, target.connect_timeout)),
            )
            # One request's network error must not end the others.
            line = streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
            async with http, line as streams:
                yield streams
        else:
            command, *arguments = (os.fspath(part) for part in url)
            cwd, env = os.fspath(target.cwd or "."), dict(target.env or {})
            process = StdioServerParameters(command=command, args=arguments, env=env, cwd=cwd)
            async with stdio_client(process) as streams:
                self._output = cast(MemoryObjectReceiveStream[Any], streams[0])
                yield streams
