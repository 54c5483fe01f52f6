"""What callers say, type and key, in one queue for the session."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress

from voiceagents import AudioFrame, Event, Talker, UserStateEvent
from voiceagents.toolkit import CallEnded, Input, TokenBucket

MOST_WAITING = 2000  # about a minute of audio
MESSAGES_A_SECOND = 2  # or keys, on average: each can cost a request to the LLM
BURST = 40
HANDOVER = 3.0  # seconds that one person's words may wait for the transcript of another's


class Inbox:
    def __init__(self, *, names_talkers: bool) -> None:
        self._names_talkers = names_talkers
        self._queue = asyncio.Queue[Input | CallEnded]()
        self._talker: str | None = None
        self._allowances = defaultdict[str, TokenBucket](
            lambda: TokenBucket(MESSAGES_A_SECOND, BURST)
        )
        self._between_turns = asyncio.Event()
        self._between_turns.set()

    def notify(self, event: Event) -> None:
        if isinstance(event, UserStateEvent):
            (self._between_turns.set if event.state == "quiet" else self._between_turns.clear)()

    def said(self, identity: str, item: Input) -> bool:
        """False if it was dropped."""
        if self._queue.qsize() >= MOST_WAITING:
            return False
        if not isinstance(item, AudioFrame) and not self._allowances[identity].spend():
            return False
        if self._names_talkers and identity != self._talker:
            self._talker = identity
            self.put(Talker(identity))
        self.put(item)
        return True

    def put(self, item: Input | CallEnded) -> None:
        self._queue.put_nowait(item)

    async def read(self) -> AsyncIterator[Input]:
        while not isinstance(item := await self._queue.get(), CallEnded):
            yield item
            if isinstance(item, Talker):
                # A backlog comes all at once, and little of it is kept while a turn is ending.
                with suppress(TimeoutError):
                    async with asyncio.timeout(HANDOVER):
                        await self._between_turns.wait()
        raise CallEnded(item.reason)
