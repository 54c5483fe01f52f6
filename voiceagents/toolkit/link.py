"""One connection, from its opening to its end."""

import asyncio
import contextvars
from collections import deque
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import Any

from websockets.exceptions import ConnectionClosed

from voiceagents.errors import ModelError
from voiceagents.streams import Channel
from voiceagents.toolkit.service import MISREAD, Service, Socket

KEEP_ALIVE = 4.0  # seconds


class Link:
    """It can be used at once: what is sent waits for the connection to open."""

    def __init__(
        self, service: Service, on_failure: Callable[["Link"], None] = lambda _: None
    ) -> None:
        self.inbox: deque[Any] = deque()
        self.error: ModelError | None = None
        self.reusable = False
        """Its user sets this on leaving it in a state that the next can begin from."""
        self.audio_seconds = service.opening_seconds
        """How much a recogniser has been sent, which is its clock."""
        self.discarding: asyncio.Future[None] | None = None
        """Done when the rest of an abandoned request has come."""
        self._is_last: Callable[[Any], bool] = bool
        self._service = service
        self._on_failure = on_failure
        self._loop = asyncio.get_running_loop()
        self.born = self._loop.time()
        self._outbox = Channel[Any]()
        self._opened = asyncio.Event()
        self._news = asyncio.Event()
        self._patience: float | None = None
        self._deadline: asyncio.TimerHandle | None = None
        # It may outlive the call that caused it, so it must not hold that call's context.
        self.task = asyncio.create_task(self._run(), context=contextvars.Context())

    def send(self, message: Any) -> None:
        self._outbox.put(message)

    def deliver(self, message: Any) -> None:
        if self.discarding and not self.discarding.done():
            with suppress(*MISREAD):
                if self._is_last(message):
                    self.discarding.cancel()
            return
        self.inbox.append(message)
        self._news.set()

    async def receive(self) -> Any:
        while not self.inbox:
            if self.error:
                raise self.error
            self._news.clear()
            await self._news.wait()
        return self.inbox.popleft()

    async def opened(self) -> None:
        await self._opened.wait()
        if self.error:
            raise self.error

    def expect(self, patience: float | None) -> None:
        """From now on, fail after so many seconds with no message. None ends that."""
        self._patience = patience
        if self._deadline:
            self._deadline.cancel()
        if patience is not None and not self.error:
            self._deadline = self._loop.call_later(patience, self._stall)

    def discard_until(
        self, is_last: Callable[[Any], bool], quiet: float, done: asyncio.Future[None]
    ) -> None:
        """Pass over messages until the last, or `quiet` seconds with none, and cancel `done`."""
        self.discarding, self._is_last = done, is_last
        self.expect(quiet)
        for _ in range(len(self.inbox)):
            self.deliver(self.inbox.popleft())
        if self.error:
            done.cancel()

    def close(self, error: ModelError | None = None) -> None:
        if not self.error:
            self._end(error or self._service.closed())
            self.task.cancel()

    def _stall(self) -> None:
        if self.discarding:
            self.discarding.cancel()
            return
        self.close(self._service.stalled())
        self._on_failure(self)

    def _end(self, error: ModelError) -> None:
        self.error = error
        self.expect(None)
        if self.discarding:
            self.discarding.cancel()
        self._outbox.close()
        self._opened.set()
        self._news.set()

    async def _run(self) -> None:
        service = self._service
        async with AsyncExitStack() as stack:
            try:
                options = await service.options()
                async with asyncio.timeout(service.timeout):
                    socket = await stack.enter_async_context(service.open(options))
                self._opened.set()
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._write(socket))
                    group.create_task(self._keep_alive())
                    await self._read(socket)
            except Exception as error:
                if not self.error:
                    self._end(service.explain(error))
                    self._on_failure(self)

    async def _read(self, socket: Socket) -> None:
        while True:
            self.deliver(await socket.receive())
            self.expect(self._patience)

    async def _write(self, socket: Socket) -> None:
        # A failure is left to the reader, who first gets the service's reason for closing.
        with suppress(ConnectionClosed):
            async for message in self._outbox:
                await socket.send(message)

    async def _keep_alive(self) -> None:
        while self._service.keep_alive is not None:
            await asyncio.sleep(KEEP_ALIVE)
            self.send(self._service.keep_alive)


async def try_connection(service: Service) -> None:
    """Open one and close it, which tests the address, the key and the model's name."""
    link = Link(service)
    try:
        await link.opened()
    finally:
        link.close()
        await asyncio.wait([link.task])
