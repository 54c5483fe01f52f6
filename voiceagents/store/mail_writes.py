"""The writes made for a message, so that no later attempt makes one again."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypedDict

from voiceagents.chat import ChatItem, ToolCall, ToolResult
from voiceagents.store.errors import DatabaseError, StoreError


class Write(TypedDict):
    tool: str
    arguments: str
    extra: dict[str, Any]
    result: str | None
    """None while it runs, and for good if nobody saw it end."""


class MailWrites:
    """One attempt's `WriteLog`. `save` is false if the message has gone to another worker."""

    def __init__(
        self, earlier: Sequence[Write], save: Callable[[list[Write]], Awaitable[bool]]
    ) -> None:
        self.writes = list(earlier)
        self.unsaved: Exception | None = None  # why a write could not be started
        self._earlier = earlier
        self._unclaimed = list(earlier)  # those that this attempt has not asked for again
        self._save = save
        self._saving = asyncio.Lock()
        self._refused: list[Write] = []

    @property
    def doubt(self) -> str | None:
        """Why a person has to look at the message."""
        if unknown := [write for write in self.writes if write["result"] is None]:
            return f"It is not known whether {_shown(unknown)} took effect. Check it."
        if self._refused:
            return (
                f"{_shown(self._refused)} was not run, as it may repeat an earlier attempt's "
                f"{_shown(self._earlier)}. Check whether it is still needed."
            )
        return None

    async def starting(self, call: ToolCall) -> ToolResult | None:
        new = _as_write(call)
        if same := [write for write in self._earlier if _same(write, new)]:
            self._unclaimed = [write for write in self._unclaimed if write not in same]
            return ToolResult(call.id, call.name, same[-1]["result"] or "")
        # Other arguments may be other work, or the same work in other words. Only a model that
        # asks for both has shown that it takes them for two things.
        if like := [write for write in self._unclaimed if write["tool"] == call.name]:
            self._refused = [*(write for write in self._refused if not _same(write, new)), new]
            advice = (
                f"Not run, as it may repeat what is already done: {_shown(like, None)}. If it is "
                "the same work, leave it. If it is further work, first make those calls again with "
                "exactly those arguments, which is safe and does nothing, and then make this one."
            )
            return ToolResult(call.id, call.name, advice, is_error=True)
        self.writes.append(new)
        try:
            if not await self._saved():
                raise StoreError("Another worker has taken over this message.")
        except Exception as error:
            self._forget(new)
            self.unsaved = error
            raise
        self._refused = [write for write in self._refused if not _same(write, new)]
        return None

    async def finished(self, call: ToolCall, result: ToolResult) -> None:
        ended = _as_write(call)
        self._forget(ended)
        if not result.is_error:
            ended["result"] = result.output
            self.writes.append(ended)
        with suppress(DatabaseError):  # the attempt's outcome is saved with its writes
            await self._saved()

    def _forget(self, begun: Write) -> None:
        self.writes = [w for w in self.writes if w["result"] is not None or not _same(w, begun)]

    async def _saved(self) -> bool:
        async with self._saving:
            return await self._save(list(self.writes))


def as_history(writes: Iterable[Write]) -> list[ChatItem]:
    items: list[ChatItem] = []
    for write in writes:
        call = ToolCall(write["tool"], write["arguments"], extra=write["extra"])
        items += call, ToolResult(call.id, call.name, write["result"] or "")
    return items


def _as_write(call: ToolCall) -> Write:
    return Write(tool=call.name, arguments=call.arguments, extra=dict(call.extra), result=None)


def _same(one: Write, other: Write) -> bool:
    return one["tool"] == other["tool"] and _values(one["arguments"]) == _values(other["arguments"])


def _values(arguments: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(arguments or "{}")
    return arguments


def _shown(writes: Iterable[Write], longest: int | None = 200) -> str:
    return ", ".join(f"{write['tool']}({write['arguments'][:longest]})" for write in writes)
