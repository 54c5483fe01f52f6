"""The calls of one process: taking them, counting them and draining them."""

import asyncio
import hmac
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.websockets import WebSocket

from voiceagents.errors import describe
from voiceagents.server.line import Line
from voiceagents.server.options import ServerLimits
from voiceagents.server.refusals import Refusal, Refused
from voiceagents.server.websocket import WebSocketLine
from voiceagents.session.app import VoiceApp

logger = logging.getLogger("voiceagents")


class Switchboard:
    def __init__(self, app: VoiceApp, limits: ServerLimits) -> None:
        self.lines: set[Line] = set()
        self._app = app
        self._limits = limits
        self._loading = asyncio.Lock()
        self._loaded = False
        self._draining = False
        self._empty = asyncio.Event()
        self._empty.set()

    def reopen(self) -> None:
        """After a drain, perhaps on another event loop."""
        if not self.lines:
            self._draining, self._empty = False, asyncio.Event()
            self._empty.set()

    async def load(self, *, prewarm: bool = True) -> None:
        async with self._loading:
            if not self._loaded:
                await self._app.load(prewarm=prewarm)
                self._loaded = True

    async def check_ready(self) -> None:
        """A mounted app gets no lifespan, so whoever comes first may have to load the models."""
        try:
            await self.load()
        except Exception as error:
            logger.error("The models could not be loaded: %s", describe(error))
            raise Refused(Refusal.FAILED) from error
        if self._draining:
            raise Refused(Refusal.DRAINING)

    async def check_room(self) -> None:
        await self.check_ready()
        if len(self.lines) >= self._limits.calls:
            raise Refused(Refusal.FULL)

    async def hold(
        self, line: Line, socket: WebSocket, accept: Callable[[], Awaitable[None]]
    ) -> None:
        await self.check_room()
        self.lines.add(line)  # before any other await, or two callers could take the last place
        self._empty.clear()
        try:
            await accept()
            async with asyncio.TaskGroup() as group:
                group.create_task(line.carry(socket))
                await line.run(self._app)
        finally:
            self.lines.remove(line)
            if not self.lines:
                self._empty.set()

    def find(self, resume_key: str, caller: str | None) -> WebSocketLine:
        given = resume_key.encode(errors="replace")
        for line in self.lines:
            if (
                isinstance(line, WebSocketLine)
                and line.resume_key
                and hmac.compare_digest(line.resume_key.encode(), given)
                and line.details.caller == caller
                and not line.ended
            ):
                return line
        raise Refused(Refusal.CALL_OVER)

    async def drain(self, seconds: float) -> None:
        self._draining = True
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._empty.wait()
        for line in self.lines:
            line.end(Refusal.SHUTDOWN)
        await self._empty.wait()
