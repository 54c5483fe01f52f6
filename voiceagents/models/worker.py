"""Blocking model work, off the event loop and in order of urgency."""

import asyncio
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar, TypeVar
from weakref import WeakSet

from voiceagents.errors import ModelError
from voiceagents.loops import LoopLocal

T = TypeVar("T")

POLITE_NICENESS = 5


class Urgency(IntEnum):
    LIVE = 0
    SPECULATIVE = 1
    BACKGROUND = 2


# A function, so that a draft's waiting jobs move up the moment it is committed.
urgency: ContextVar[Callable[[], Urgency]] = ContextVar("urgency", default=lambda: Urgency.LIVE)


@contextmanager
def in_background() -> Iterator[None]:
    """The jobs of this block give way to all others, and do not count as a load on the server."""
    token = urgency.set(lambda: Urgency.BACKGROUND)
    try:
        yield
    finally:
        urgency.reset(token)


def _give_way() -> None:
    if sys.platform == "linux":  # elsewhere it would apply to the whole process
        with suppress(OSError):
            os.nice(POLITE_NICENESS)


@dataclass(frozen=True)
class _Job:
    work: Callable[[], Any]
    urgency: Callable[[], Urgency]
    since: float


_in_use = LoopLocal[WeakSet["Worker"]](WeakSet)


class Worker:
    """A bounded queue in front of a model's thread.

    A live turn goes before a speculative one. Cancelling `run` takes a waiting job out of the
    queue, which is how a newer revision replaces an older one; a job that has begun runs on.
    """

    jobs: ClassVar[set[Future[Any]]] = set()
    """Those being awaited in this process. Virtual time stands still for them."""

    def __init__(
        self,
        name: str,
        *,
        threads: int = 1,
        limit: int = 512,
        polite: bool = False,
        turn_seconds: float = 0.0,
    ) -> None:
        """A `polite` thread gives way to the event loop when they share a core.

        `turn_seconds` is about how long it works for one turn of a call, on two cores. A server
        goes by that in admitting calls until it has measured some turns.
        """
        self.name = name
        self.polite = polite
        self.turn_seconds = turn_seconds
        self.busy_seconds = 0.0
        """Spent on all but background jobs, by each thread on average."""
        self._loaded = False  # its first job loads the model, which is no measure of a call
        self._thread_count = threads
        self._limit = limit
        self._threads = ThreadPoolExecutor(threads, name, _give_way if polite else None)
        self._lock = threading.Lock()
        self._waiting: dict[Future[Any], _Job] = {}

    @staticmethod
    def in_use() -> list["Worker"]:
        """Those that have been given any but a background job on this event loop."""
        return list(_in_use.get())

    @property
    def delay(self) -> float:
        """The longest that any but a background job has now been waiting, in seconds."""
        now = time.monotonic()
        with self._lock:
            jobs = [job for job in self._waiting.values() if job.urgency() < Urgency.BACKGROUND]
        return max((now - job.since for job in jobs), default=0.0)

    async def run(self, job: Callable[[], T], *, background: bool = False) -> T:
        """`background` work, such as an interim transcript, yields to everything else."""
        future: Future[T] = Future()
        with self._lock:
            if len(self._waiting) >= self._limit:
                raise ModelError(
                    f"{self.name} has {self._limit} jobs waiting. "
                    "Take fewer calls in this process, or use a smaller model."
                )
            rank = (lambda: Urgency.BACKGROUND) if background else urgency.get()
            self._waiting[future] = queued = _Job(job, rank, time.monotonic())
        if queued.urgency() < Urgency.BACKGROUND:
            _in_use.get().add(self)
        self._threads.submit(self._run_most_urgent)
        self.jobs.add(future)
        try:
            return await asyncio.wrap_future(future)
        finally:
            self.jobs.discard(future)
            with self._lock:
                self._waiting.pop(future, None)

    def _run_most_urgent(self) -> None:
        with self._lock:
            if not self._waiting:
                return
            future = min(self._waiting, key=lambda waiting: self._waiting[waiting].urgency())
            job = self._waiting.pop(future)
        if future.set_running_or_notify_cancel():
            began, counts = time.monotonic(), self._loaded and job.urgency() < Urgency.BACKGROUND
            self._loaded = True
            try:
                future.set_result(job.work())
            except BaseException as error:
                future.set_exception(error)
            with self._lock:
                self.busy_seconds += counts * (time.monotonic() - began) / self._thread_count
