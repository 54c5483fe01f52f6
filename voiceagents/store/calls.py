"""`store.calls`: reading and deleting call records."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Executable, Row, delete, func, or_, select, update

from voiceagents.store import labels
from voiceagents.store.database import Database, check_page
from voiceagents.store.errors import NotFoundError, StoreError
from voiceagents.store.labels import Metadata
from voiceagents.store.schema import COUNTS, call_audio, call_entries, call_labels, calls

if TYPE_CHECKING:
    from voiceagents.store.tracks import CallAudio

Entry = Mapping[str, Any]

SHORTEST_PREFIX = 8  # a shorter id of the app's own could be the start of someone else's record
LONGEST_ID = 200  # characters of a caller's or call's id; an index cannot take any length
DELETED_AT_ONCE = 20  # so that live calls' writes get in between
BAD = {"errors": 1, "unanswered": 1, "cut_ins": 2, "worst_wait": 3.0}  # any one is enough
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
    usage: Mapping[str, Any]
    has_audio: bool
    audio_lost: bool
    """The database was out for so long that some audio was dropped."""
    outcome: str | None
    errors: int
    cut_ins: int
    interruptions: int
    """Speeches of the agent's that were cut off."""
    unanswered: int
    worst_wait: float
    """In seconds, answered or not."""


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

    @property
    def address(self) -> str:
        return str(self._database.address)

    async def list(
        self,
        *,
        caller: str | None = None,
        metadata: Metadata | None = None,
        since: datetime | None = None,
        before: datetime | None = None,
        outcome: str | None = None,
        errors: int = 0,
        cut_ins: int = 0,
        interruptions: int = 0,
        unanswered: int = 0,
        worst_wait: float = 0,
        bad: bool = False,
        limit: int = 100,
        offset: int = 0,
    ) -> CallPage:
        """Those that meet all the conditions, newest first. Each figure is the least that counts.

        An `outcome` of "" finds the calls that have none. `bad` finds those with an error, a wait
        that got no answer, a wait of 3 s or two cut-ins.
        """
        check_page(limit, offset)
        least = dict(zip(COUNTS, (errors, cut_ins, interruptions, unanswered), strict=True))
        where = _matching(caller, metadata, before) + _at_least(least | {"worst_wait": worst_wait})
        if since:
            where.append(calls.c.started_at >= since)
        if outcome is not None:
            where.append(calls.c.outcome == (outcome.strip() or None))
        if bad:
            where.append(or_(*_at_least(BAD)))

        def job(connection: Connection) -> CallPage:
            order = calls.c.started_at.desc(), calls.c.id.desc()
            page = select(calls.c.id).where(*where).order_by(*order).limit(limit).offset(offset)
            rows = connection.execute(select(calls).where(calls.c.id.in_(page)).order_by(*order))
            found = [CallSummary(**_summary(row)) for row in rows]
            total = connection.scalar(select(func.count()).select_from(calls).where(*where))
            return CallPage(found, total or 0)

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

    async def audio(self, id: str) -> "CallAudio | None":
        """None if it was not recorded."""
        from voiceagents.store.tracks import Mix  # a listing should not wait for numpy

        c, read = call_audio.c, self._database.read
        own = c.call == (await read(partial(_find, id=id))).id
        measured = select(c.number, c.channel, c.until, func.length(c.samples)).where(own)
        if not (sizes := await read(partial(_rows, measured.order_by(c.number)))):
            return None
        # In parts, and mixed elsewhere, as live calls are waiting for the database's thread.
        mix = await asyncio.to_thread(Mix, sizes)
        for numbers in labels.batches(number for number, *_ in sizes):
            part = select(c.number, c.samples).where(own, c.number.in_(numbers))
            await asyncio.to_thread(mix.fill, await read(partial(_rows, part)))
        return mix.audio

    async def set_outcome(self, id: str, outcome: str | None) -> None:
        """For what is learnt once the call and its `after_call` are over."""
        from voiceagents.session.after_call import check_outcome

        change = update(calls).values(outcome=check_outcome(outcome))
        await self._database.write(
            lambda db: db.execute(change.where(calls.c.id == _find(db, id).id))
        )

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


def _at_least(figures: Mapping[str, float]) -> list[ColumnElement[bool]]:
    for name, figure in figures.items():
        if not 0 <= figure < 2**31:
            raise StoreError(f"{name} is {figure}. Give the least that counts, as 0 or more.")
    return [calls.c[name] >= figure for name, figure in figures.items() if figure]


def _rows(query: Executable, connection: Connection) -> Sequence[Any]:
    return connection.execute(query).all()


def _summary(row: Row[Any]) -> dict[str, Any]:
    columns = {k: v for k, v in row._asdict().items() if k not in ("setup", "summary")}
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
