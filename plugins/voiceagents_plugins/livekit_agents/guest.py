"""What a plugin expects of the job that it runs in, and how its failures become ours."""

import asyncio
import contextvars
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, Generic, ParamSpec, TypeVar

import aiohttp
from livekit.agents import APIConnectOptions, APIError
from livekit.agents.utils import http_context
from opentelemetry import context, trace

from voiceagents import ConfigError, ModelError
from voiceagents.toolkit import describe, error_summary

P = ParamSpec("P")
T = TypeVar("T")
Plugin = TypeVar("Plugin")

RETRIES = (0.0, 0.3)  # seconds before each
# Their spans hold callers' words and know nothing of our guardrails, so they get this parent.
UNSAMPLED = trace.NonRecordingSpan(trace.SpanContext(1, 1, is_remote=False))

on_socket = contextvars.ContextVar[Callable[[asyncio.Transport], None] | None](
    "on_socket", default=None
)
"""It is told of each WebSocket that the plugin's tasks open."""


async def _note_socket(_: object, __: object, ended: aiohttp.TraceRequestEndParams) -> None:
    tell, connection = on_socket.get(), ended.response.connection
    if tell and ended.response.status == 101 and connection and connection.transport:
        tell(connection.transport)


class Guest(Generic[Plugin]):
    """One plugin's object, for the life of one event loop."""

    def __init__(self, plugin: Plugin, base: type, timeout: float) -> None:
        if not isinstance(plugin, base):
            raise ConfigError(
                f"{plugin!r} is not a LiveKit {base.__name__}. "
                f"Give an object such as livekit.plugins.VENDOR.{base.__name__}(...)."
            )
        if not timeout > 0:
            raise ConfigError("timeout is in seconds, and must be above 0.")
        self.plugin = plugin
        # Their own retries would say a text again from its start.
        self.options = APIConnectOptions(max_retry=0, timeout=timeout)
        module = type(plugin).__module__
        self.vendor = module.removeprefix("livekit.plugins.").partition(".")[0]
        self._context = contextvars.Context()
        self._job: asyncio.Task[None] | None = None
        self._ready = asyncio.Event()

    async def load(self) -> None:
        if not self._job:
            self._job = asyncio.create_task(self._host(), context=contextvars.Context())
            self._job.add_done_callback(lambda _: self._ready.set())
        await self._ready.wait()
        if self._job.done():
            with self.explained():
                if not self._job.cancelled():
                    self._job.result()
            raise ModelError(
                f"LiveKit's {self.vendor} plugin was closed, or its event loop has ended, and it "
                "cannot start again. Make a new object of it."
            )

    async def _host(self) -> None:
        plugin: Any = self.plugin
        context.attach(trace.set_span_in_context(UNSAMPLED))
        async with http_context.open() as http:
            # Their limits suit one call in a process. Past them, a socket would wait for ever.
            connector: Any = http.connector
            connector._limit = connector._limit_per_host = 0
            http.trace_configs.append(watch := aiohttp.TraceConfig())
            watch.on_request_end.append(_note_socket)
            watch.freeze()
            self._context = contextvars.copy_context()
            self._ready.set()
            try:
                plugin.prewarm()
                await asyncio.Event().wait()
            finally:
                await plugin.aclose()

    async def aclose(self) -> None:
        if self._job and self._job.cancel():
            await asyncio.wait([self._job])

    def call(self, method: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """The tasks that it starts find the HTTP session, and hold nothing of our call."""
        return self._context.copy().run(method, *args, **kwargs)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except ModelError:
            raise
        except Exception as error:
            refused = getattr(error, "status_code", None) in (401, 403)
            cure = "Check its API key." if refused else "Check its settings and the network."
            said = error_summary(describe(error))
            raise ModelError(f"LiveKit's {self.vendor} plugin failed ({said}). {cure}") from None

    async def request(self, make: Callable[[], AsyncGenerator[T, None]]) -> AsyncGenerator[T, None]:
        """After passing trouble it is made again, unless it has given something already."""
        await self.load()
        waits = iter(RETRIES)
        with self.explained():
            while True:
                try:
                    async with aclosing(make()) as items:
                        async for item in items:
                            waits = iter(())
                            yield item
                    return
                except APIError as error:
                    if not error.retryable or (wait := next(waits, None)) is None:
                        raise
                await asyncio.sleep(wait)
