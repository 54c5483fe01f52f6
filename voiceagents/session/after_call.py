"""The app's work once a call is over: `on_close`, and then `after_call`."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from voiceagents.chat import ChatContext
from voiceagents.errors import ConfigError, describe, loggable
from voiceagents.events import ErrorEvent, Usage
from voiceagents.session.observer import Observer
from voiceagents.session.secrets import Secrets
from voiceagents.streams import invoke
from voiceagents.tools.time_limit import time_limit
from voiceagents.transports.base import CallDetails

T = TypeVar("T")
Tasks = set[asyncio.Task[Any]]

CLOSING = 10  # seconds for which the line waits for `on_close`, and for each observer
LONGEST_OUTCOME = 200  # characters

logger = logging.getLogger("voiceagents")


@dataclass(slots=True)
class CallSummary:
    """What `after_call` is given. A call that never began has an empty `history`."""

    details: CallDetails
    reason: str
    history: ChatContext
    userdata: Any
    usage: Usage
    outcome: str | None = None
    """The session's. If `after_call` sets it, the call's record keeps the new one."""


def check_outcome(outcome: object) -> str | None:
    if outcome is None:
        return None
    if not (isinstance(outcome, str) and 0 < len(outcome.strip()) <= LONGEST_OUTCOME):
        raise ConfigError(
            f"outcome is {outcome!r:.80}. Give a label of up to {LONGEST_OUTCOME} characters, "
            "such as 'booked', or None."
        )
    return outcome.strip()


class WrapUp:
    """Runs one call's hooks as tasks of their own, which outlive whoever held the call.

    While they run they are in `shared`, by which an app waits for those of all its calls.
    """

    def __init__(self, seconds: float, shared: Tasks) -> None:
        self._seconds = seconds
        self._shared = shared
        self._own: Tasks = set()
        self._late: asyncio.Task[ErrorEvent | None] | None = None  # an `on_close` still at work

    async def close(
        self, on_close: Callable[..., object], call: CallSummary, secrets: Secrets
    ) -> ErrorEvent | None:
        """Wait a little for `on_close`, and give its failure. A slow one goes on behind."""
        given = call.reason, call.history, *[call.details] * _wants_details(on_close)
        work = invoke(on_close, *given)
        self._late = task = self._start(self._try("on_close", call, secrets, work))
        if not (await asyncio.wait([task], timeout=CLOSING))[0]:
            slow = f"It kept the line for {CLOSING} s, and goes on. Do slow work in after_call."
            logger.error("on_close: %s", slow)
            return ErrorEvent("on_close", slow)
        self._late = None
        return task.result()

    def begin(
        self,
        after_call: Callable[[CallSummary], object] | None,
        call: CallSummary,
        secrets: Secrets,
        observers: Sequence[Observer],
        on_outcome: Callable[[str | None], None],
    ) -> None:
        """`observers` are closed first, so that `after_call` finds the call's record."""

        async def ask(hook: Callable[[CallSummary], object]) -> None:
            try:
                await invoke(hook, call)
            finally:  # an outcome that it set before it failed still holds
                on_outcome(check_outcome(call.outcome))

        async def run() -> None:
            await asyncio.wait([closing])
            errors = [await self._late] if self._late else []
            if after_call:
                errors.append(await self._try("after_call", call, secrets, ask(after_call)))
            for observer in observers:
                await _briefly(observer, observer.wrapped_up(list(filter(None, errors))))

        async def close() -> None:
            for observer in observers:
                await _briefly(observer, observer.aclose())

        self._closing = closing = self._start(close())
        if after_call or self._late:
            self._start(run())

    async def observers_closed(self) -> None:
        await asyncio.wait([self._closing])

    async def finished(self) -> None:
        await all_done(self._own)

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        for tasks in (self._own, self._shared):
            tasks.add(task)
            task.add_done_callback(tasks.discard)
        return task

    async def _try(
        self, hook: str, call: CallSummary, secrets: Secrets, work: Awaitable[None]
    ) -> ErrorEvent | None:
        name = f"{hook} of call {call.details.id!r:.80}"
        try:
            async with time_limit(self._seconds):
                await work
        except (Exception, SystemExit) as raised:  # the latter would end every other call
            error = secrets.in_place_of(raised) or raised
            logger.error("%s failed: %s", name, describe(error), exc_info=loggable(error))
            return ErrorEvent(hook, describe(error))
        except asyncio.CancelledError:
            logger.error("%s was cancelled before it had finished.", name)
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return ErrorEvent(hook, "Something that it awaited was cancelled.")
        return None


async def all_done(tasks: Tasks) -> None:
    """Cancelling the wait leaves them running."""
    while running := [task for task in tasks if not task.done()]:
        try:
            await asyncio.wait(running)
        except asyncio.CancelledError:
            logger.warning("Stopped waiting for after_call, which may not get to finish.")
            raise


async def _briefly(observer: Observer, work: Awaitable[None]) -> None:
    try:
        async with asyncio.timeout(CLOSING):
            await work
    except Exception as error:
        logger.error("%s did not close: %s", type(observer).__name__, describe(error))


def _wants_details(on_close: Callable[..., object]) -> bool:
    """Only a third parameter with no default asks for them: one with a default is the app's."""
    try:
        inspect.signature(on_close).bind(None, None)
    except TypeError:
        return True
    except ValueError:  # some built-in functions have no signature
        pass
    return False
