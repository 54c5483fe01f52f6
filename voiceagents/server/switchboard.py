"""The calls of one process: taking them, counting them and draining them."""

import asyncio
import hmac
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from starlette.websockets import WebSocket

from voiceagents.errors import describe
from voiceagents.server.admission import READY, Admission, health_of
from voiceagents.server.line import Line
from voiceagents.server.options import Settings
from voiceagents.server.refusals import Refusal, Refused
from voiceagents.server.websocket import WebSocketLine
from voiceagents.session.app import VoiceApp
from voiceagents.transports.base import CallDetails

PROMISE_SECONDS = 10.0  # for which a place is kept for a phone call that has rung
LAST_WRITES = 20.0  # seconds after a drain's deadline, for tools that are still running
LAST_HOOKS = 20.0  # and after that for `on_close` and the record

logger = logging.getLogger("voiceagents")


@dataclass(frozen=True)
class Status:
    """What a front needs to know in choosing between processes."""

    state: str
    calls: int
    promised: int
    room: int
    resume_keys: list[str]


class Switchboard:
    def __init__(self, app: VoiceApp, settings: Settings, processes: int = 1) -> None:
        self.lines: dict[Line, asyncio.Timeout | None] = {}  # each with the means to cut it off
        self._app = app
        self._limits = settings.limits
        self._measured = settings.admission
        self._admission = Admission(app, lambda: self._taken, processes=processes)
        self._promises = deque[float]()  # when each lapses
        self._loading = asyncio.Lock()
        self._loaded = False
        self._draining = False
        self._ended_at: float | None = None  # when a drain's deadline passed
        self._empty = asyncio.Event()
        self._empty.set()

    def reopen(self) -> None:
        """After a drain, perhaps on another event loop."""
        if not self.lines:
            self._draining, self._ended_at, self._empty = False, None, asyncio.Event()
            self._empty.set()

    async def load(self, *, prewarm: bool = True) -> None:
        async with self._loading:
            if not self._loaded:
                await self._app.load(prewarm=prewarm)
                self._loaded = True
        if self._measured and not self._draining:
            self._admission.start()

    @property
    def _taken(self) -> int:
        while self._promises and self._promises[0] < asyncio.get_running_loop().time():
            self._promises.popleft()
        # A call that is over, and only waits for a tool, keeps nobody out.
        return sum(not line.ended for line in self.lines) + len(self._promises)

    @property
    def _refusal(self) -> Refusal | None:
        if not self._loaded:
            return Refusal.FAILED
        if self._draining:
            return Refusal.DRAINING
        if self._taken >= self._limits.calls:
            return Refusal.FULL
        return Refusal.OVERLOADED if self._taken >= self._capacity else None

    @property
    def _capacity(self) -> int:
        most = self._limits.calls
        return min(most, self._admission.capacity) if self._measured else most

    @property
    def status(self) -> Status:
        refusal = self._refusal
        return Status(
            state=refusal.reason if refusal else READY,
            calls=len(self.lines),
            promised=len(self._promises),
            room=0 if refusal else self._capacity - self._taken,
            resume_keys=[key for line in self.lines if (key := getattr(line, "resume_key", None))],
        )

    async def _try_to_load(self) -> None:
        """A mounted app gets no lifespan, so whoever comes first may have to load the models."""
        try:
            await self.load()
        except Exception as error:
            logger.error("The models could not be loaded: %s", describe(error))

    async def health(self) -> tuple[int, dict[str, object]]:
        await self._try_to_load()
        return health_of(self.status.state, len(self.lines))

    def _check_room(self, details: CallDetails) -> None:
        if refusal := self._refusal:
            self._app.missed(details, refusal.reason)
            raise Refused(refusal)

    async def promise(self, details: CallDetails) -> None:
        """Keep a place for a phone call, which cannot be told "busy" once it has been answered."""
        await self._try_to_load()
        self._check_room(details)
        self._promises.append(asyncio.get_running_loop().time() + PROMISE_SECONDS)

    async def hold(
        self, line: Line, socket: WebSocket, accept: Callable[[], Awaitable[None]]
    ) -> None:
        await self._try_to_load()
        if self._promises and not (isinstance(line, WebSocketLine) or self._draining):
            self._promises.popleft()
        else:
            self._check_room(line.details)
        self.lines[line] = None  # before any other await, or two callers could take the last place
        self._empty.clear()
        try:
            await accept()
            async with asyncio.TaskGroup() as group:
                group.create_task(line.carry(socket))
                await self._run(line)
        finally:
            del self.lines[line]
            if not self.lines:
                self._empty.set()

    async def _run(self, line: Line) -> None:
        try:
            async with asyncio.timeout(None) as self.lines[line]:
                await line.run(self._app)
        except TimeoutError:
            logger.error("Call %s was cut off at shutdown, with work unfinished.", line.details.id)
        finally:
            self.lines[line] = None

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
        self._ended_at = self._ended_at or asyncio.get_running_loop().time()
        last_writes = self._ended_at + LAST_WRITES
        for line, cut_off in self.lines.items():
            line.end(Refusal.SHUTDOWN)
            if cut_off and cut_off.when() is None:
                cut_off.reschedule(last_writes)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(last_writes + LAST_HOOKS):
                await self._empty.wait()
        for line in self.lines:
            logger.error("Call %s is left behind: its code ignores cancellation.", line.details.id)
        self._admission.stop()
        await self._app.finish()
