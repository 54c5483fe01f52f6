"""A call's tasks and events, and the one way to wait for something to change."""

import asyncio
import contextvars
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, TypeVar

from voiceagents.errors import describe, loggable
from voiceagents.events import ErrorEvent, Event
from voiceagents.session.gate import current_gate
from voiceagents.session.observer import Observer, Observers
from voiceagents.session.secrets import Secrets
from voiceagents.streams import wait
from voiceagents.tools.tool import in_tool

logger = logging.getLogger("voiceagents")

T = TypeVar("T")
Job = Callable[[], Awaitable[T]]


class CallScope:
    """Runs a call's tasks and sends its events. Nothing that it starts outlives the call."""

    def __init__(self, publish: Callable[[Event], None]) -> None:
        self.loop = asyncio.get_running_loop()
        self.observers = Observers()
        self.secrets = Secrets(self.loop.time)
        self._publish = publish
        self._began = self.loop.time()
        self._thread = threading.current_thread()
        self._group = asyncio.TaskGroup()
        self._context = contextvars.copy_context()
        self._over = False
        # Dicts keep their order, so that a simulated call repeats exactly.
        self._tasks: dict[asyncio.Task[Any], None] = {}
        self._waiters: dict[asyncio.Event, None] = {}
        self.set(current_gate, None)  # it may be started by another call's draft
        self.set(in_tool, False)

    def set(self, variable: contextvars.ContextVar[T], value: T) -> None:
        """For every task from now on."""
        self._context.run(variable.set, value)

    def observe(self, observers: Iterable[Observer]) -> None:
        self.observers.extend(observers)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Events count their time from the start of this block."""
        self._began = self.loop.time()
        self.observers.tell(lambda observer: observer.start(self._began, self.report))
        async with self._group:
            yield

    def spawn(self, job: Job[T], *, inherit: bool = False) -> asyncio.Task[T | None]:
        """What the job raises is reported. `inherit` keeps the spawner's context and gate."""

        async def reported() -> T | None:
            try:
                return await job()
            except Exception as error:
                self.report("session", error)
                return None

        context = None if inherit else self._context.copy()
        task = self._group.create_task(reported(), context=context)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        if self._over:
            task.cancel()
        return task

    def owns(self, task: asyncio.Task[Any]) -> bool:
        return task in self._tasks

    async def cancel_all(self) -> None:
        self._over = True
        for task in self._tasks:
            task.cancel()
        while self._tasks:
            await asyncio.wait(self._tasks)

    def act(
        self, action: Callable[[], object], dropped: Callable[[], object] = lambda: None
    ) -> None:
        """Do something for a user's code: on the loop, and from a draft only if it is committed."""
        gate = current_gate.get()
        if threading.current_thread() is not self._thread:
            self.loop.call_soon_threadsafe(self.act, action, dropped)
        elif self._over:
            dropped()
        elif gate and not gate.is_open:
            waiting = self.spawn(gate.passed)
            waiting.add_done_callback(
                lambda t: dropped() if t.cancelled() or self._over else action()
            )
        else:
            action()

    def emit(self, event: Event) -> None:
        event = replace(event, time=round(self.loop.time() - self._began, 3))
        self.observers.tell(lambda observer: observer.event(event))
        self._publish(event)

    def report(self, source: str, error: Exception) -> None:
        """A draft's errors wait at its gate like everything else."""
        error = self.secrets.in_place_of(error) or error

        def tell() -> None:
            logger.error("%s: %s", source, describe(error), exc_info=loggable(error))
            self.emit(ErrorEvent(source, describe(error)))

        self.act(tell)

    def wake(self) -> None:
        for waiter in self._waiters:
            waiter.set()

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> None:
        """Wait for a condition, which is looked at again whenever the call's state changes."""
        deadline = None if timeout is None else self.loop.time() + timeout
        self._waiters[waiter := asyncio.Event()] = None
        try:
            while not condition() and (deadline is None or self.loop.time() < deadline):
                waiter.clear()
                await wait(waiter, deadline)
        finally:
            del self._waiters[waiter]
