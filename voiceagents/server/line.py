"""A call on a WebSocket, whatever its messages look like: its limits, and how it ends."""

import asyncio
import logging
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

import pydantic_core
from starlette.types import Message
from starlette.websockets import WebSocket

from voiceagents.audio import AudioFrame
from voiceagents.characters import well_formed_json
from voiceagents.errors import CallEnded, describe, loggable
from voiceagents.server.heartbeat import Heartbeat
from voiceagents.server.options import ServerLimits
from voiceagents.server.outbox import Outbox
from voiceagents.server.refusals import Refusal, Refused
from voiceagents.session.app import VoiceApp
from voiceagents.streams import Channel
from voiceagents.token_bucket import TokenBucket
from voiceagents.transports.base import Away, Input, Transport

AUDIO_BURST = 30.0  # seconds of audio
MESSAGE_BURST = 5.0  # seconds' worth of messages
MESSAGE_UNIT = 1024  # a message counts once more for each so many bytes
TYPED_BURST = 10  # messages
MOST_UNHEARD = 2 * AUDIO_BURST  # seconds of audio kept for a session that has fallen behind
ABNORMAL = 1006
DEAD = Refusal.DEAD_LINE.close_code
DIRECT = "voiceagents.direct"  # the ASGI extension of `DirectProtocol`

logger = logging.getLogger("voiceagents")


def parse(data: bytes | str) -> object:
    """None for what is not JSON. Unlike `json`, it rejects deep nests and mends half characters."""
    try:
        return pydantic_core.from_json(well_formed_json(data) if isinstance(data, str) else data)
    except (ValueError, TypeError):
        return None


def _direct(socket: WebSocket) -> dict[str, Callable[..., None]]:
    return (socket.scope.get("extensions") or {}).get(DIRECT, {})  # type: ignore[no-any-return]


class Line(Transport):
    """`run` holds the call while `carry` connects it to a socket, or to one after another."""

    def __init__(self, limits: ServerLimits) -> None:
        self._limits = limits
        self._loop = asyncio.get_running_loop()
        self._inputs = Channel[Input]()
        self._outbox = Outbox()
        self._refusal: Refusal | None = None
        self._setup: asyncio.Timeout | None = None
        self._heartbeat: Heartbeat | None = None
        self._absences: set[str] = set()
        self._has_spoken = False
        self._attended = True  # a session reads the inputs, or is yet to
        self._unheard = 0.0
        self._messages = TokenBucket(
            limits.messages_per_second, limits.messages_per_second * MESSAGE_BURST
        )
        self._audio = TokenBucket(limits.audio_speed, AUDIO_BURST)
        self._typed = TokenBucket(limits.typed_per_minute / 60, TYPED_BURST)

    # What differs between protocols.

    @abstractmethod
    def _take(self, data: bytes | str) -> None:
        """Act on one message. What makes no sense is ignored."""

    @abstractmethod
    def _play(self, frame: AudioFrame) -> None:
        """Write the agent's audio."""

    def _pinger(self, socket: WebSocket) -> Callable[[], None] | None:
        """How to ask for a sign of life. With None, a dead line is the ASGI server's to notice."""
        return _direct(socket).get("ping")

    def _disconnected(self, code: int) -> None:
        self.end(Refusal.DEAD_LINE if code == DEAD else None)

    async def _introduced(self) -> None:
        """Return when `details` are known."""

    async def _farewell(self) -> None:
        """The session is over, and the socket closes next."""

    # The session's side.

    async def run(self, app: VoiceApp) -> None:
        time_limit = self._loop.call_later(self._limits.call_seconds, self.end, Refusal.TIME_LIMIT)
        try:
            if self.ended:
                app.missed(self.details, self._reason())
            else:
                await self._converse(app)
            self.end()
            await self._farewell()
        finally:
            time_limit.cancel()
            self._outbox.close(self._refusal)

    async def _converse(self, app: VoiceApp) -> None:
        setup, began = asyncio.timeout(self._limits.setup_seconds), False

        def reason() -> str:
            return self._reason(Refusal.SLOW_SETUP.reason if setup.expired() else "cancelled")

        try:
            try:
                async with setup as self._setup:
                    await self._introduced()
                    began = True
                    await app.hold(self, cancelled_as=reason)
            finally:
                self._setup = None
                if not began:
                    app.missed(self.details, reason())
        except Exception as error:
            if not setup.expired():
                logger.error("A call failed: %s", describe(error), exc_info=loggable(error))
            self.end(Refusal.SLOW_SETUP if setup.expired() else Refusal.FAILED)

    def _reason(self, otherwise: str = "") -> str:
        return self._refusal.reason if self._refusal else "hang_up" if self.ended else otherwise

    async def open(self) -> None:
        if self._setup and not self._setup.expired():
            self._setup.reschedule(None)
            self._setup = None

    async def receive(self) -> AsyncIterator[Input]:
        silence = self._loop.call_later(self._limits.silent_seconds, self._end_if_silent)
        try:
            async for item in self._inputs:
                if self._refusal:
                    raise CallEnded(self._refusal.reason)
                if isinstance(item, AudioFrame):
                    self._unheard -= item.duration
                yield item
        finally:
            silence.cancel()
            self._attended = False

    def _end_if_silent(self) -> None:
        if not self._has_spoken:
            self.end(Refusal.SILENT)

    async def send(self, frame: AudioFrame) -> None:
        if self._heartbeat:
            self._heartbeat.speaking()
        self._play(frame)

    @property
    def ended(self) -> bool:
        return self._inputs.closed

    def end(self, refusal: Refusal | None = None) -> None:
        """Without a refusal, it is a hang-up."""
        if self.ended:
            return
        self._refusal = refusal
        self._inputs.close(CallEnded(refusal.reason) if refusal else None)
        if refusal and refusal is not Refusal.SHUTDOWN:
            logger.warning("Ended a call: %s", refusal.message)
        if self._setup and not self._setup.expired():  # no session is reading the inputs yet
            self._setup.reschedule(self._loop.time())

    # The socket's side.

    async def carry(self, socket: WebSocket) -> None:
        outbox = self._outbox
        async with asyncio.TaskGroup() as group:
            reading = group.create_task(self._read(socket, outbox))
            await outbox.deliver(socket)
            if not self.ended:  # a write can fail before the read that says how the socket closed
                await asyncio.wait([reading], timeout=1.0)
            reading.cancel()

    async def _read(self, socket: WebSocket, outbox: Outbox) -> None:
        def take(message: Message) -> None:
            data = message.get("bytes") or message.get("text") or b""
            if len(data) > self._limits.message_bytes:
                raise Refused(Refusal.MESSAGE_TOO_BIG)
            if not self._messages.spend(1 + len(data) // MESSAGE_UNIT):
                raise Refused(Refusal.TOO_MANY_MESSAGES)
            if outbox is self._outbox:
                alive()
                self._take(data)

        code, direct = ABNORMAL, _direct(socket)
        try:
            async with self._watching(socket, outbox) as alive:
                direct.update(take=take, pong=alive)
                while (message := await socket.receive())["type"] == "websocket.receive":
                    take(message)
            code = message.get("code", ABNORMAL)
            outbox.close()
            if code == Refusal.MESSAGE_TOO_BIG.close_code:  # the ASGI server's own limit
                raise Refused(Refusal.MESSAGE_TOO_BIG)
        except Refused as refused:
            self.end(refused.refusal)
        except TimeoutError:
            code = DEAD
            outbox.close(Refusal.DEAD_LINE)
        finally:
            direct.clear()
            if outbox is self._outbox:
                self._disconnected(code)

    @asynccontextmanager
    async def _watching(
        self, socket: WebSocket, outbox: Outbox
    ) -> AsyncIterator[Callable[[], None]]:
        """Gives what to call at each sign of life, and times out when the line is dead."""

        def stalled(on: bool, unheard: float) -> None:
            if outbox is self._outbox:
                self._away("stalled", on, unheard)

        if not (ping := self._pinger(socket)):
            yield lambda: None
            return
        async with asyncio.timeout(None) as deadline:
            dead = partial(deadline.reschedule, 0)
            heartbeat = self._heartbeat = Heartbeat(
                self._limits.dead_line_seconds, ping=ping, stalled=stalled, dead=dead
            )
            try:
                yield heartbeat.alive
            finally:
                heartbeat.stop()

    def _hear(self, frame: AudioFrame) -> None:
        if not self._audio.spend(seconds := frame.duration):
            raise Refused(Refusal.AUDIO_TOO_FAST)
        if seconds and self._unheard < MOST_UNHEARD:
            self._unheard += seconds
            self._pass_on(frame)

    def _pass_on(self, item: Input) -> None:
        """Something that the caller said, typed or pressed."""
        self._has_spoken = True
        self._inputs.put(item)

    def _away(self, reason: str, on: bool, unheard: float = 0.0) -> None:
        """The agent's speech waits while there is any reason to think that it goes unheard."""
        before = bool(self._absences)
        (self._absences.add if on else self._absences.discard)(reason)
        if bool(self._absences) != before:
            self._inputs.put(Away(on, unheard))

    def _write(self, item: bytes | str) -> None:
        if self._outbox.unsent > self._limits.unsent_bytes:
            self.end(Refusal.SLOW_READER)
        else:
            self._outbox.put(item)
