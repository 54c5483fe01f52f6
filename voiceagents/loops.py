"""What lasts as long as an event loop. A program may run several, in turn or on threads."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_waiting: set[asyncio.Task[None]] = set()  # a loop holds its tasks only weakly


class LoopLocal(Generic[T]):
    """One value for each event loop, made when that loop first asks for it."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[asyncio.AbstractEventLoop, T] = {}

    def get(self) -> T:
        if (loop := asyncio.get_running_loop()) not in self._values:
            for other in list(self._values):
                if other.is_closed():
                    self._values.pop(other, None)
            self._values[loop] = self._make()
        return self._values[loop]


def at_loop_end(close: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
    """Await `close()` as `asyncio.run` ends, or sooner if the returned task is cancelled."""

    # A task, as those are ended before async generators are, and `close` may have one to finish.
    async def wait() -> None:
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            await close()
            raise

    _waiting.add(task := asyncio.create_task(wait(), context=contextvars.Context()))
    task.add_done_callback(_waiting.discard)
    return task
