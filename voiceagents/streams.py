"""Small pieces that join async streams and plain functions."""

import asyncio
import contextvars
import inspect
import math
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Generic, Self, TypeVar

from voiceagents.threads import Threads

T = TypeVar("T")
Job = Callable[[], Coroutine[Any, Any, None]]

_user_threads = Threads()


class Channel(Generic[T]):
    """A queue for one reader, who iterates until it is closed."""

    def __init__(self) -> None:
        self._items: deque[T] = deque()
        # Not an `Event`, which costs twice as much, and every frame of audio passes through here.
        self._waiters: list[asyncio.Future[None]] = []
        self._error: Exception | None = None
        self.closed = False

    def put(self, item: T) -> None:
        if not self.closed:
            self._items.append(item)
            self._wake()

    def close(self, error: Exception | None = None) -> None:
        """The reader gets what is queued, then `error` if there is one."""
        self.closed, self._error = True, self._error or error
        self._wake()

    def _wake(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)

    async def pour(self, source: AsyncIterator[T]) -> None:
        """Put all of `source` and close. If it fails, the reader gets the error."""
        try:
            async with closing(source):
                async for item in source:
                    self.put(item)
        except Exception as error:
            self.close(error)
        finally:
            self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while not self._items:
            if self.closed:
                raise self._error or StopAsyncIteration
            waiter: asyncio.Future[None] = asyncio.Future()
            self._waiters.append(waiter)
            try:
                await waiter
            finally:
                self._waiters.remove(waiter)
        return self._items.popleft()


@asynccontextmanager
async def closing(stream: AsyncIterator[T]) -> AsyncIterator[AsyncIterator[T]]:
    """`contextlib.aclosing` for streams that need not be generators."""
    try:
        yield stream
    finally:
        if close := getattr(stream, "aclose", None):
            await close()


@asynccontextmanager
async def alongside(*jobs: Job) -> AsyncIterator[Callable[[Job], None]]:
    """Tasks that end with the block, and a function to start more. They must not raise.

    For generators, where a `TaskGroup` that spans a yield would cancel whoever is reading.
    """
    tasks: set[asyncio.Task[None]] = set()

    def start(job: Job) -> None:
        tasks.add(task := asyncio.create_task(job()))
        task.add_done_callback(tasks.discard)

    for job in jobs:
        start(job)
    try:
        yield start
    finally:
        await reap(tasks)


async def reap(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Cancel tasks and see them end, even if the waiter is itself cancelled meanwhile."""
    cancelled = None
    for task in tasks:
        task.cancel()
    while pending := [task for task in tasks if not task.done()]:
        try:
            await asyncio.wait(pending)
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled


async def wait(event: asyncio.Event, until: float | None) -> None:
    """Wait for the event to be set; at loop time `until` it is set regardless."""
    timer = (
        None
        if until in (None, math.inf)
        else asyncio.get_running_loop().call_at(until or 0, event.set)
    )
    try:
        await event.wait()
    finally:
        if timer:
            timer.cancel()


async def resolved(value: T | Awaitable[T]) -> T:
    return await value if inspect.isawaitable(value) else value


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function. A plain one may block, so it runs in a thread."""
    job = partial(function, *args, **kwargs)
    if any(map(inspect.iscoroutinefunction, (function, type(function).__call__))):
        return await job()
    context = contextvars.copy_context()
    result = await asyncio.get_running_loop().run_in_executor(_user_threads, context.run, job)
    return await result if inspect.iscoroutine(result) else result


async def consult(function: Callable[..., Any], ctx: object, subject: object) -> Any:
    """Invoke a user's function of `(subject)` or of `(ctx, subject)`."""
    parameters = inspect.signature(function).parameters.values()
    with_ctx = sum(each.default is each.empty for each in parameters) > 1
    return await invoke(function, *[ctx] * with_ctx, subject)
