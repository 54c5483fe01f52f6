"""An event loop whose clock jumps to the next timer whenever there is nothing else to do."""

import asyncio
import selectors
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, TypeVar, TypeVarTuple

from voiceagents.models.worker import Worker

P = ParamSpec("P")
T = TypeVar("T")
Ts = TypeVarTuple("Ts")

LONGEST = 48 * 3600  # virtual seconds after which a test is taken to be stuck
THREAD_PATIENCE = 0.5  # real seconds for which the clock stands still for a thread
MODEL_PATIENCE = 600.0  # and for a real model


class _Clock(selectors.DefaultSelector):
    now = 1000.0
    threads = 0
    skipped_a_socket = False

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        # Work in a thread takes no virtual time, unless it blocks for long.
        working = self.threads or Worker.jobs
        patience = MODEL_PATIENCE if Worker.jobs else THREAD_PATIENCE
        ready = super().select(patience) if working and timeout != 0 else []
        if not ready and timeout != 0:
            if (timeout is None and not working) or self.now > LONGEST:
                raise RuntimeError("The test is stuck: it waits for something that cannot happen.")
            self.now += timeout or 0
            self.skipped_a_socket |= len(self.get_map()) > 1  # one is the loop's own
        return ready


class _VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._clock = _Clock()
        super().__init__(self._clock)

    def time(self) -> float:
        return self._clock.now

    def run_in_executor(
        self, executor: Any, func: Callable[[*Ts], T], *args: *Ts
    ) -> asyncio.Future[T]:
        def finished(_: object) -> None:
            self._clock.threads -= 1

        self._clock.threads += 1
        future = super().run_in_executor(executor, func, *args)
        future.add_done_callback(finished)
        return future

    async def shutdown_default_executor(self, *args: Any, **kwargs: Any) -> None:
        self._clock.threads += 1  # asyncio joins its pool on a thread of its own
        await super().shutdown_default_executor(*args, **kwargs)


def is_virtual() -> bool:
    """Whether the running loop's clock is virtual."""
    return isinstance(asyncio.get_running_loop(), _VirtualLoop)


def skipped_a_socket() -> bool:
    """Whether the running loop's clock has jumped while a real connection was open."""
    loop = asyncio.get_running_loop()
    return isinstance(loop, _VirtualLoop) and loop._clock.skipped_a_socket


def on_virtual_time(test: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """Make an async test a plain one in which sleeping is free. Real sockets do not suit it."""

    @wraps(test)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        with asyncio.Runner(loop_factory=_VirtualLoop) as runner:
            return runner.run(test(*args, **kwargs))

    return run
