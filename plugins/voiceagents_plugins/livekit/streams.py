"""Takes the data streams of one topic from callers, within limits."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, TypeVar

from livekit import rtc

from voiceagents.toolkit import CallEnded
from voiceagents_plugins.livekit.presence import Presence
from voiceagents_plugins.livekit.tasks import Tasks

Reader = TypeVar("Reader", rtc.TextStreamReader, rtc.ByteStreamReader)

MOST_OPEN = 16  # streams of one sender
READ_TIMEOUT = 10.0
ARRIVAL = 2.0  # seconds by which a sender's data may overtake the news that they have joined


class Intake(Generic[Reader]):
    """A stream handler. A sender's streams are read in order, and hold up nobody else's."""

    def __init__(
        self,
        room: rtc.Room,
        presence: Presence,
        tasks: Tasks,
        read: Callable[[Reader, str], Awaitable[None]],
    ) -> None:
        self._room = room
        self._presence = presence
        self._tasks = tasks
        self._read: Callable[[Reader, str], Awaitable[None]] = read
        self._open = Counter[str]()
        self._turns: dict[str, asyncio.Lock] = {}

    def __call__(self, reader: Reader, sender: str) -> None:
        if self._open[sender] >= MOST_OPEN:
            return reader.close()
        self._open[sender] += 1
        task = self._tasks.spawn(self._take(reader, sender))
        task.add_done_callback(lambda _: self._done(reader, sender))

    async def _take(self, reader: Reader, sender: str) -> None:
        async with self._turns.setdefault(sender, asyncio.Lock()):
            with suppress(CallEnded, TimeoutError, rtc.StreamError):
                await self._presence.until(
                    lambda: sender in self._room.remote_participants, ARRIVAL
                )
                if sender in self._presence.heard:
                    async with asyncio.timeout(READ_TIMEOUT):
                        await self._read(reader, sender)

    def _done(self, reader: Reader, sender: str) -> None:
        reader.close()
        self._open[sender] -= 1
        if not self._open[sender]:
            del self._open[sender]
            self._turns.pop(sender, None)
