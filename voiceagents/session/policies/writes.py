"""Lets a tool that writes run once, and only while the caller wants it."""

import asyncio
import logging
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from voiceagents.errors import ToolError
from voiceagents.session.execution import ToolExecution
from voiceagents.session.state import CallState
from voiceagents.tools.time_limit import clock_stopped
from voiceagents.tools.tool import TimedOut, Tool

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
    """A round's tools were chosen knowing this many of the remarks of this call's caller."""

    state: CallState
    remarks: int

    def renew(self, remarks: int) -> None:
        """The caller has agreed since making them."""
        self.remarks = remarks


mandate = ContextVar[Mandate | None]("mandate", default=None)
"""Delegates inherit it, since they cannot hear the caller."""


@dataclass(eq=False)
class _TimedOutWrite:
    """A write whose outcome is not known."""

    name: str
    arguments: dict[str, Any]
    remarks: int
    thread: asyncio.Task[Any] | None


class Writes:
    """Remembers the writes that timed out. A call and all the runs inside it share one."""

    def __init__(self, state: CallState) -> None:
        self._state = state
        self._timed_out: list[_TimedOutWrite] = []

    async def check_wanted(self, asking: CallState) -> None:
        """Wait for what the caller is saying, and raise if it may take the request back."""
        if not (given := mandate.get()):
            return
        state = given.state
        with clock_stopped():
            await state.scope.until(lambda: state.closing or not state.user_busy)
        if state.lost_speech:
            raise ToolError(NOT_HEARD)
        if state.remarks != given.remarks:
            raise ToolError(SPOKE_FIRST if asking is state else HAND_BACK)

    async def once(self, execution: ToolExecution, tool: Tool, arguments: dict[str, Any]) -> object:
        """One whose outcome is unknown is repeated only after the caller has had their say."""
        name = tool.name
        for earlier in self._timed_out:
            if (earlier.name, earlier.arguments) != (name, arguments):
                continue
            if earlier.thread and not earlier.thread.done():
                raise ToolError(OVERDUE)
            if earlier.remarks == self._state.remarks:
                raise ToolError(UNKNOWN)
        execution.begin_write()
        try:
            return await tool.call(arguments, execution.active.ctx)
        except TimedOut as late:
            if self._state.closing and not late.thread:
                self.abandon(name)
            else:
                logger.warning("tool:%s: %s", name, late)
            self._timed_out.append(
                _TimedOutWrite(name, arguments, self._state.remarks, late.thread)
            )
            raise

    def forget(self, thread: asyncio.Task[Any]) -> None:
        """Its result has come after all."""
        self._timed_out = [each for each in self._timed_out if each.thread is not thread]

    def abandon(self, name: str) -> None:
        problem = "It had not finished when the call ended. Check whether it took effect."
        self._state.scope.report(f"tool:{name}", ToolError(problem))

    async def wind_down(self) -> None:
        """Threads outlive the run that started them, up to the end of the call."""
        threads = {each.thread: each.name for each in self._timed_out if each.thread}
        if threads:
            _, running = await asyncio.wait(threads, timeout=LAST_CHANCE)
            for thread in running:
                self.abandon(threads[thread])
                thread.cancel()
