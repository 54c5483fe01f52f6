"""Connections that are open before they are needed. Each serves one request at a time."""

import asyncio
import contextvars
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import TypeVar

from voiceagents.toolkit.link import Link
from voiceagents.toolkit.service import MISREAD, Service, ServiceError, Stall

T = TypeVar("T")

# All in seconds.
RETRIES = (0.0, 0.2, 0.5, 1.0)  # the waits before a request is tried again
LONGEST_IDLE = 240.0  # Cartesia closes a connection after five idle minutes
LONGEST_LIFE = 3000.0  # OpenAI ends a session after an hour
LONGEST_BACKOFF = 30.0

logger = logging.getLogger("voiceagents")


class Pool:
    """Keeps one connection at the least, and `spare` beyond those that are in use."""

    def __init__(self, service: Service, spare: int = 0) -> None:
        self._service = service
        self._spare = spare
        self._loop: asyncio.AbstractEventLoop | None = None
        self._links: set[Link] = set()  # until their tasks end
        self._idle: dict[Link, asyncio.TimerHandle] = {}
        self._refill: asyncio.TimerHandle | None = None
        self._backoff = 0.0

    def open(self) -> None:
        """Begin to connect."""
        if self._loop is not (loop := asyncio.get_running_loop()):
            # The connections of an earlier loop ended with it.
            self._loop, self._links, self._idle = loop, set(), {}
        while len(self._idle) < self._spare or all(link.error for link in self._links):
            self._rest(self._connect())

    async def check(self) -> None:
        """Wait for a connection, which tests the address and the key."""

        async def connect(link: Link) -> AsyncGenerator[None, None]:
            await link.opened()
            link.reusable = True
            yield

        async for _ in self.run(connect):
            pass

    async def run(
        self, request: Callable[[Link], AsyncGenerator[T, None]]
    ) -> AsyncGenerator[T, None]:
        """After passing trouble, `request` is called again with another connection."""
        waits, stalls = iter(RETRIES), 0
        while True:
            link = self.take()
            try:
                async with aclosing(request(link)) as items:
                    async for item in items:
                        yield item
                self._backoff = 0.0
                return
            except ServiceError as trouble:
                stalls += isinstance(trouble, Stall)
                if not trouble.passing or stalls > 1 or (wait := next(waits, None)) is None:
                    raise
                logger.info("Trying again: %s", trouble)
            except MISREAD as error:
                raise self._service.unreadable(error) from None
            finally:
                self.give_back(link)
            await asyncio.sleep(wait)
            if not self._loop:
                raise self._service.closed()

    async def aclose(self) -> None:
        here = self._loop is asyncio.get_running_loop()
        links, self._links, self._loop = self._links if here else set(), set(), None
        for timer in filter(None, [self._refill, *self._idle.values()]):
            timer.cancel()
        self._idle = {}
        for link in links:
            link.close()
        if links:
            await asyncio.wait([link.task for link in links])

    def _connect(self) -> Link:
        self._links.add(link := Link(self._service, self._failed))
        link.task.add_done_callback(lambda _: self._links.discard(link))
        return link

    def take(self) -> Link:
        self.open()
        link = next(reversed(self._idle), None) or self._connect()  # the oldest are left to expire
        self._wake(link)
        link.reusable = False
        self.open()
        return link

    def give_back(self, link: Link) -> None:
        if link.discarding and not link.discarding.done():
            again = contextvars.Context()
            return link.discarding.add_done_callback(lambda _: self.give_back(link), context=again)
        link.discarding = None
        link.expect(None)
        if link.reusable and not link.error:
            self._rest(link)
        else:
            self._drop(link)

    def _rest(self, link: Link) -> None:
        def retire() -> None:
            self._backoff = 0.0
            self._drop(link)

        left = link.born + LONGEST_LIFE - asyncio.get_running_loop().time()
        self._idle[link] = _later(min(LONGEST_IDLE, left), retire)

    def _wake(self, link: Link) -> None:
        if timer := self._idle.pop(link, None):
            timer.cancel()

    def _failed(self, link: Link) -> None:
        if link in self._idle:
            self._drop(link)

    def _drop(self, link: Link) -> None:
        error = link.error
        self._wake(link)
        link.close()
        # A key that was refused is tried again only when someone needs it.
        if self._loop and (not error or (isinstance(error, ServiceError) and error.passing)):
            if self._refill:
                self._refill.cancel()
            self._refill = _later(self._backoff, self.open)
            if error:
                self._backoff = min(2 * self._backoff + 0.25, LONGEST_BACKOFF)


def _later(seconds: float, action: Callable[[], None]) -> asyncio.TimerHandle:
    return asyncio.get_running_loop().call_later(seconds, action, context=contextvars.Context())
