"""Threads for users' plain functions, any of which may never return."""

import inspect
import threading
from collections import Counter
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

MOST_STUCK = 128  # uses of one function that still run though nobody waits for them
MOST_RUNNING = 1000  # of one function in all, so that it cannot use up the system's threads
LINGER = 10.0  # seconds for which a thread waits for another job


class _Job(Future[Any]):
    def __init__(self, work: Callable[[], Any], on_cancel: Callable[["_Job"], None]) -> None:
        super().__init__()
        self.work = work
        self.function, self.name = _identify(work)
        self._on_cancel = on_cancel

    def cancel(self) -> bool:
        if not (cancelled := super().cancel()):
            self._on_cancel(self)
        return cancelled


def _identify(work: Any) -> tuple[Hashable, str]:
    """By its code, since each call may have a closure or an object of its own."""
    while isinstance(work, partial):
        in_context = isinstance(getattr(work.func, "__self__", None), Context)
        work = work.args[0] if in_context else work.func
    work = inspect.unwrap(work)
    name = getattr(work, "__qualname__", type(work).__qualname__)
    return (getattr(work, "__code__", None), name), name


class Threads(ThreadPoolExecutor):
    """No job waits for another, and none holds up the end of the process.

    It takes nothing from its base class, which asyncio demands of a default executor.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[SimpleQueue[_Job]] = []
        self._abandoned: set[_Job] = set()
        self._stuck = Counter[Hashable]()
        self._running = Counter[Hashable]()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        job = _Job(partial(fn, *args, **kwargs), self._abandon)
        with self._lock:
            running = self._running[job.function]
            if self._stuck[job.function] >= MOST_STUCK or running >= MOST_RUNNING:
                raise RuntimeError(
                    f"{job.name} was not run, as {running} earlier uses of it have not "
                    "returned. Give whatever it waits for a time-out."
                )
            inbox = self._idle.pop() if self._idle else None
        if inbox is None:
            inbox = SimpleQueue()
            threading.Thread(None, self._serve, "voiceagents", [inbox], daemon=True).start()
        with self._lock:
            self._running[job.function] += 1
        inbox.put(job)
        return job

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Idle threads end by themselves, and stuck ones are not waited for."""

    def _abandon(self, job: _Job) -> None:
        with self._lock:
            if not job.done() and job not in self._abandoned:
                self._abandoned.add(job)
                self._stuck[job.function] += 1

    def _serve(self, inbox: SimpleQueue[_Job]) -> None:
        while True:
            try:
                self._run(inbox.get(timeout=LINGER))
            except Empty:
                with self._lock:
                    if inbox in self._idle:  # or else a job is on its way
                        return self._idle.remove(inbox)
            else:
                with self._lock:
                    self._idle.append(inbox)

    def _run(self, job: _Job) -> None:
        if job.set_running_or_notify_cancel():
            try:
                job.set_result(job.work())
            except StopIteration as error:  # an asyncio future cannot hold one
                job.set_exception(RuntimeError(f"{job.name} raised {error!r}"))
            except BaseException as error:
                job.set_exception(error)
        with self._lock:
            self._running -= Counter([job.function])
            if job in self._abandoned:
                self._abandoned.remove(job)
                self._stuck -= Counter([job.function])
