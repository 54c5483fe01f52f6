"""Lets a tool that writes run once, and only while the caller wants it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from voiceagents.errors import ToolError
from voiceagents.session.call import Call
from voiceagents.tools.time_limit import clock_stopped
from voiceagents.tools.tool import TimedOut

logger = logging.getLogger("voiceagents")

SPOKE_FIRST = (
    "Not run: the caller spoke before it could start. "
    "Call it again only if they still want it after what they said."
)
HAND_BACK = "Not run: the caller has said something new. Stop, and report that this is not done."
NOT_HEARD = "Not run: the caller said something that could not be made out. Ask them again."
OVERDUE = "Not run again: it timed out and is still running. Its result will follow."
UNKNOWN = "Not run again: it timed out, and may have taken effect. Tell the caller so."
LAST_CHANCE = 2.0  # seconds that a thread which has timed out is given when the call ends


@dataclass(eq=False)
class Mandate:
    """A round's tools were chosen knowing this many of the caller's remarks in `call`."""

    call: Call
    remarks: int


mandate = ContextVar[Mandate | None]("mandate", default=None)
"""Delegates inherit it, since they cannot hear the caller."""


@dataclass(eq=False)
class _TimedOutWrite:
    name: str
    arguments: dict[str, Any]
    remarks: int
    thread: asyncio.Task[Any] | None


class Writes:
    """A call and all the runs inside it share one."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._timed_out: list[_TimedOutWrite] = []

    async def check_wanted(self, asking: Call) -> None:
        """Wait for what the caller is saying, and raise if it may take the request back."""
        if not (given := mandate.get()):
            return
        call = given.call
        with clock_stopped():
            await call.until(lambda: call.closing or not call.caller_busy)
        if call.unheard:
            raise ToolError(NOT_HEARD)
        if call.remarks != given.remarks:
            raise ToolError(SPOKE_FIRST if asking is call else HAND_BACK)

    async def once(
        self, name: str, arguments: dict[str, Any], write: Callable[[], Awaitable[object]]
    ) -> object:
        """One whose outcome is unknown is repeated only after the caller has had their say."""
        for earlier in self._timed_out:
            if (earlier.name, earlier.arguments) != (name, arguments):
                continue
            if earlier.thread and not earlier.thread.done():
                raise ToolError(OVERDUE)
            if earlier.remarks == self._call.remarks:
                raise ToolError(UNKNOWN)
        try:
            return await write()
        except TimedOut as late:
            if self._call.closing and not late.thread:
                self.abandon(name)
            else:
                logger.warning("tool:%s: %s", name, late)
            self._timed_out.append(_TimedOutWrite(name, arguments, self._call.remarks, late.thread))
            raise

    def forget(self, thread: asyncio.Task[Any]) -> None:
        """Its result has come after all."""
        self._timed_out = [each for each in self._timed_out if each.thread is not thread]

    def abandon(self, name: str) -> None:
        problem = "It had not finished when the call ended. Check whether it took effect."
        self._call.report(f"tool:{name}", ToolError(problem))

    async def wind_down(self, call: Call) -> None:
        """Threads outlive the run that started them, up to the end of the call."""
        threads = {each.thread: each.name for each in self._timed_out if each.thread}
        if call is self._call and threads:
            _, running = await asyncio.wait(threads, timeout=LAST_CHANCE)
            for thread in running:
                self.abandon(threads[thread])
                thread.cancel()
