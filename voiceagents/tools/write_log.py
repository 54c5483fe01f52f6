"""A record of writes that outlives a session, for work that may be tried again."""

from contextvars import ContextVar
from typing import Protocol

from voiceagents.chat import ToolCall, ToolResult


class WriteLog(Protocol):
    async def starting(self, call: ToolCall) -> ToolResult | None:
        """A result stands in for running the tool. If this raises, the tool does not run."""

    async def finished(self, call: ToolCall, result: ToolResult) -> None:
        """It is not called for a write whose outcome is unknown."""


write_log: ContextVar[WriteLog | None] = ContextVar("write_log", default=None)
"""Sessions that start while it is set, and their delegates, tell it of each tool that writes."""
