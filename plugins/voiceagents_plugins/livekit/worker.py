"""Takes calls from LiveKit's dispatcher, many in one process."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from livekit.protocol import agent

from voiceagents import CallDetails, ConfigError, Event, VoiceApp
from voiceagents.toolkit import Admission, describe, get_logger, health_of, loggable
from voiceagents_plugins.livekit.dispatcher import Dispatcher
from voiceagents_plugins.livekit.options import DRAIN_TIMEOUT, MAX_CALLS, RoomOptions
from voiceagents_plugins.livekit.server import Server
from voiceagents_plugins.livekit.transport import RoomTransport

REPORT_EVERY = 2.5  # seconds
ASSIGNMENT_WAIT = 10.0  # seconds for which an accepted offer keeps its place
LAST_WRITES = 20.0  # seconds after a drain's deadline, for tools that are still running
CALLER_TIMEOUT = 300.0  # seconds
FULL_LOAD = 0.7  # the server offers nothing to workers that all report this much or more

logger = get_logger("voiceagents.livekit")


class Worker:
    """With no `name` it is sent to every new room; with one, only where that name is asked for.

    It is full at `max_calls`, or when it measures that one more call would not be answered in
    time. `load` takes the place of that measure, and is full at 1. `processes` is how many
    workers share the machine.
    """

    def __init__(
        self,
        app: VoiceApp,
        options: RoomOptions | None = None,
        *,
        name: str = "",
        server: Server | None = None,
        max_calls: int = MAX_CALLS,
        drain_timeout: float = DRAIN_TIMEOUT,
        load: Callable[[], float] | None = None,
        processes: int = 1,
        on_event: Callable[[CallDetails, Event], object] | None = None,
    ) -> None:
        if max_calls < 1:
            raise ConfigError(f"max_calls is {max_calls}. Give 1 or more.")
        if not drain_timeout >= 0:
            raise ConfigError(f"drain_timeout is {drain_timeout}. Give 0 or more seconds.")
        self._app = app
        self._options = options or RoomOptions()
        if self._options.caller_timeout is None:  # or rooms that only have viewers would fill it
            self._options = replace(self._options, caller_timeout=CALLER_TIMEOUT)
        self._name = name
        self._server = server or Server()
        self._max_calls = max_calls
        self._drain_timeout = drain_timeout
        self._admission = Admission(app, lambda: self._taken, processes=processes)
        self._load = load or (lambda: self._taken / self._admission.capacity)
        self._last_load = 0.0
        self._on_event = on_event
        self._dispatcher = Dispatcher(self._server, name, self._handle)
        self._group = asyncio.TaskGroup()
        self._accepted: dict[str, float] = {}  # offers not yet assigned, and when each lapses
        self._calls: dict[str, RoomTransport] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._stop_at: float | None = None
        self._changed = asyncio.Event()
        self.registered = self._dispatcher.registered
        """Set while the dispatcher knows this worker."""

    @property
    def calls(self) -> list[CallDetails]:
        return [transport.details for transport in self._calls.values()]

    def health(self) -> tuple[int, dict[str, object]]:
        """A status code and a body, as the server gives at `/healthz`."""
        state = self._refusal or ("ready" if self.registered.is_set() else "connecting")
        return health_of(state, len(self._calls))

    async def run(self) -> None:
        """Load the models and take calls until drained. A lost server is retried for ever."""
        await self._app.load()
        self._admission.start()
        try:
            await self._work()
        finally:
            self._admission.stop()
        await self._app.finish()

    async def _work(self) -> None:
        async with self._group:
            connection = self._group.create_task(self._dispatcher.run())
            while self._stop_at is None or self._calls or self._taken:
                self._changed.clear()
                self._report()
                left = REPORT_EVERY if self._stop_at is None else self._stop_at - time.monotonic()
                if left <= 0:
                    self._accepted.clear()
                    for transport in self._calls.values():
                        transport.end("shutdown")
                if left <= -LAST_WRITES and self._tasks:
                    logger.error("%d calls were cut off with work unfinished.", len(self._tasks))
                    while self._tasks:
                        self._tasks.pop().cancel()
                with suppress(TimeoutError):
                    async with asyncio.timeout(left if 0 < left < REPORT_EVERY else REPORT_EVERY):
                        await self._changed.wait()
            connection.cancel()

    def drain(self, timeout: float | None = None) -> None:
        """Refuse new calls. `run` returns once the rest have ended, or been ended at `timeout`."""
        seconds = self._drain_timeout if timeout is None else timeout
        if self._stop_at is None or time.monotonic() + seconds < self._stop_at:
            self._stop_at = time.monotonic() + seconds
            logger.info("Draining: %d calls have up to %.0f s.", len(self._calls), seconds)
            self._changed.set()

    @property
    def _taken(self) -> int:
        now = time.monotonic()
        self._accepted = {job: at for job, at in self._accepted.items() if at > now}
        # A call that is over, and only waits for a tool, keeps nobody out.
        return sum(not call.ended for call in self._calls.values()) + len(self._accepted)

    @property
    def _fullness(self) -> float:
        if self._stop_at is not None:
            return 1.0
        try:
            self._last_load = self._load()
        except Exception as error:  # it must not cost the calls
            logger.error("The load could not be measured: %s", describe(error))
        return min(1.0, max(self._taken / self._max_calls, self._last_load))

    @property
    def _refusal(self) -> str | None:
        if self._stop_at is not None:
            return "draining"
        if self._fullness < 1:
            return None
        return "full" if self._taken >= self._max_calls else "overloaded"

    def _report(self) -> None:
        fullness = self._fullness
        status = agent.UpdateWorkerStatus(
            status=agent.WS_AVAILABLE if fullness < 1 else agent.WS_FULL,
            load=fullness * FULL_LOAD,
            job_count=len(self._calls),
            draining=self._stop_at is not None,
        )
        self._dispatcher.send(agent.WorkerMessage(update_worker=status))

    def _handle(self, message: agent.ServerMessage) -> None:
        match message.WhichOneof("message"):
            case "register":
                rooms = f"rooms that ask for {self._name!r}" if self._name else "every new room"
                logger.info("Ready: taking %s at %s", rooms, self._server.url)
                if self._calls:
                    running = agent.MigrateJobRequest(job_ids=list(self._calls))
                    self._dispatcher.send(agent.WorkerMessage(migrate_job=running))
            case "availability":
                self._answer(message.availability.job)
            case "assignment":
                self._begin(message.assignment)
            case "termination" if transport := self._calls.get(message.termination.job_id):
                transport.end("terminated")
        self._changed.set()

    def _answer(self, job: agent.Job) -> None:
        if why := self._refusal:
            logger.info("Refused room %r: this worker is %s.", job.room.name, why)
            self._admission.declined(why)
        else:
            self._accepted[job.id] = time.monotonic() + ASSIGNMENT_WAIT
        answer = agent.AvailabilityResponse(
            job_id=job.id, available=not why, participant_identity=f"agent-{job.id}"
        )
        self._dispatcher.send(agent.WorkerMessage(availability=answer))

    def _begin(self, assignment: agent.JobAssignment) -> None:
        job = assignment.job
        self._accepted.pop(job.id, None)
        self._calls[job.id] = transport = RoomTransport(
            job.room.name,
            self._options,
            server=self._server,
            token=assignment.token,
            url=assignment.url,
            metadata={"job": job.id, "job_metadata": job.metadata},
        )
        self._tasks.add(task := self._group.create_task(self._hold(job, transport)))
        task.add_done_callback(self._tasks.discard)

    async def _hold(self, job: agent.Job, transport: RoomTransport) -> None:
        room, reason = job.room.name, "error"
        logger.info("Joining room %r.", room)
        self._update(job, agent.JS_RUNNING)
        try:
            async with transport:
                # Joining a room that has just been deleted makes another of the same name.
                if job.room.sid and await transport.room.sid != job.room.sid:
                    transport.end("room_closed")
                reason = await transport.hold_call(self._app, partial(self._tell, transport))
                # Before leaving, which the server would otherwise record as a failure.
                self._update(job, agent.JS_FAILED if reason == "error" else agent.JS_SUCCESS)
        except (Exception, SystemExit) as error:
            logger.error(
                "The call in room %r failed: %s", room, describe(error), exc_info=loggable(error)
            )
            self._update(job, agent.JS_FAILED, type(error).__name__)
        finally:
            del self._calls[job.id]
            self._changed.set()
        logger.info("Left room %r: %s.", room, reason)

    def _tell(self, transport: RoomTransport, event: Event) -> None:
        if self._on_event:
            self._on_event(transport.details, event)

    def _update(self, job: agent.Job, status: "agent.JobStatus", error: str = "") -> None:
        update = agent.UpdateJobStatus(job_id=job.id, status=status, error=error)
        self._dispatcher.send(agent.WorkerMessage(update_job=update))
