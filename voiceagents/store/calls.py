"""`store.calls`: reading and deleting call records."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Executable, Row, delete, func, select

from voiceagents.store import labels, tracks
from voiceagents.store.agents import check_page
from voiceagents.store.database import Database
from voiceagents.store.errors import NotFoundError, StoreError
from voiceagents.store.labels import Metadata
from voiceagents.store.schema import call_audio, call_entries, call_labels, calls

Entry = Mapping[str, Any]

SHORTEST_PREFIX = 8  # a shorter id of the app's own could be the start of someone else's record
LONGEST_ID = 200  # characters of a caller's or call's id; an index cannot take any length
DELETED_AT_ONCE = 20  # so that live calls' writes get in between
TABLES = (calls, call_entries, call_audio)  # those that hold words or sound


@dataclass(frozen=True)
class CallSummary:
    id: str
    call_id: str
    """`CallDetails.id`, which an app may have chosen, and so need not be unique."""
    caller: str | None
    started_at: datetime
    agent: str
    seconds: float
    turns: int
    reason: str | None
    """None while the call goes on, or if its process died."""
    usage: Mapping[str, int]
    has_audio: bool
    audio_lost: bool
    """The database was out for so long that some audio was dropped."""


@dataclass(frozen=True)
class CallRecord(CallSummary):
    """Entries are in their JSON form, so that a record outlives the release that made it."""

    metadata: Mapping[str, Any]
    turn_options: Mapping[str, Any]
    began: float
    """The start of the call on the clock that `steps` use."""
    events: list[Entry]
    requests: list[Entry]
    """Each LLM request, discarded drafts included."""
    steps: list[Entry]
    """What the turn machine was told and what it answered."""

    @property
    def transcript(self) -> list[tuple[str, str]]:
        """Role and text, holding of the agent's words only those that were heard."""
        roles = {"user_message": "user", "agent_message": "assistant"}
        return [(roles[e["type"]], e["text"]) for e in self.events if e["type"] in roles]


class CallPage(NamedTuple):
    calls: list[CallSummary]
    total: int


class Calls:
    """An `id` is a record's id, its first characters, or the call's own `CallDetails.id`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def list(
        self,
        *,
        caller: str | None = None,
        metadata: Metadata | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> CallPage:
        """Newest first."""
        check_page(limit, offset)
        where = _matching(caller, metadata, None)

        def job(connection: Connection) -> CallPage:
            newest = select(calls).where(*where).order_by(calls.c.started_at.desc(), calls.c.id)
            rows = connection.execute(newest.limit(limit).offset(offset)).all()
            total = connection.scalar(select(func.count()).select_from(calls).where(*where))
            return CallPage([CallSummary(**_summary(row)) for row in rows], total or 0)

        return await self._database.read(job)

    async def get(self, id: str) -> CallRecord:
        def job(connection: Connection) -> CallRecord:
            row = _find(connection, id)
            parts = select(call_entries.c.entries).where(call_entries.c.call == row.id)
            found: dict[str, Any] = {"events": [], "requests": [], "steps": []}
            for part in connection.scalars(parts.order_by(call_entries.c.number)):
                for kind, entry in part:
                    found[kind].append(entry)
            return CallRecord(**_summary(row), **row.setup, **found)

        return await self._database.read(job)

    async def audio(self, id: str) -> tracks.CallAudio | None:
        """None if it was not recorded."""
        c, read = call_audio.c, self._database.read
        own = c.call == (await read(partial(_find, id=id))).id
        measured = select(c.number, c.channel, c.until, func.length(c.samples)).where(own)
        if not (sizes := await read(partial(_rows, measured.order_by(c.number)))):
            return None
        # In parts, and mixed elsewhere, as live calls are waiting for the database's thread.
        mix = await asyncio.to_thread(tracks.Mix, sizes)
        for numbers in labels.batches(number for number, *_ in sizes):
            part = select(c.number, c.samples).where(own, c.number.in_(numbers))
            await asyncio.to_thread(mix.fill, await read(partial(_rows, part)))
        return mix.audio

    async def delete(self, *ids: str) -> int:
        """All of these or none. A call that is still going on is recorded no further."""

        def job(connection: Connection) -> int:
            found = {_find(connection, id).id for id in ids}
            return connection.execute(delete(calls).where(calls.c.id.in_(found))).rowcount

        if count := await self._database.write(job):
            await self._database.purge(*TABLES)
        return count

    async def delete_where(
        self,
        *,
        caller: str | None = None,
        metadata: Metadata | None = None,
        before: datetime | None = None,
    ) -> int:
        """The calls that meet all the conditions given. Returns how many there were."""
        if not (where := _matching(caller, metadata, before)):
            raise StoreError("That would delete every call. Give a caller, metadata or a time.")
        some = select(calls.c.id).where(*where).limit(DELETED_AT_ONCE)
        removal, total = delete(calls).where(calls.c.id.in_(some)), 0
        while count := await self._database.write(lambda db: db.execute(removal).rowcount):
            total += count
        if total:
            await self._database.purge(*TABLES)
        return total


def indexed(id: object) -> str:
    return str(id)[:LONGEST_ID]


def _matching(
    caller: str | None, metadata: Metadata | None, before: datetime | None
) -> list[ColumnElement[bool]]:
    bearing = (call_labels.c.label == label for label in labels.wanted(metadata))
    return [
        *([calls.c.caller == indexed(caller)] if caller is not None else ()),
        *(calls.c.id.in_(select(call_labels.c.call).where(each)) for each in bearing),
        *([calls.c.started_at < before] if before else ()),
    ]


def _rows(query: Executable, connection: Connection) -> Sequence[Any]:
    return connection.execute(query).all()


def _summary(row: Row[Any]) -> dict[str, Any]:
    columns = {name: getattr(row, name) for name in ("id", "call_id", "caller", "started_at")}
    return {**columns, **row.summary}


def _find(connection: Connection, id: str) -> Row[Any]:
    id = indexed(id)
    ways = [calls.c.id == id, calls.c.call_id == id]
    if len(id) >= SHORTEST_PREFIX and set(id) <= set("0123456789abcdef"):
        ways.append(calls.c.id.between(id.ljust(32, "0"), id.ljust(32, "f")))
    for way in ways:
        found = connection.execute(select(calls).where(way).limit(2)).all()
        if len(found) > 1:
            raise StoreError(f"Several calls match {id!r}. Give an id from `calls list --json`.")
        if found:
            return found[0]
    raise NotFoundError(f"No call has the id {id!r:.80}. See `voiceagents calls list`.")
