"""Writes the records of all live calls together, and keeps what the database could not take."""

import asyncio
import contextvars
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sqlalchemy import Connection, bindparam, select, update

from voiceagents.errors import describe
from voiceagents.events import Event
from voiceagents.store import labels, tracks
from voiceagents.store.database import Database, insert_or
from voiceagents.store.errors import DatabaseError
from voiceagents.store.schema import call_audio, call_entries, call_labels, calls
from voiceagents.streams import wait

# In seconds.
INTERVAL = 0.4  # between writes
SLOW = 3.0  # a write that takes this long is an outage
LAST_WRITE = 2.0  # for which the end of a call waits
KEPT = 600.0  # after its end, for which a call waits for the database to come back

MOST_AUDIO = 64 << 20  # bytes kept during an outage, for all calls: 20 minutes of one

logger = logging.getLogger("voiceagents")


@dataclass(eq=False)
class Unsaved:
    """What the database does not yet have of one call. Parts are numbered, so none lands twice."""

    header: dict[str, Any]
    gather: Callable[["Unsaved", bool], None]
    """Adds what is new. It is told whether there is room for audio."""
    report: Callable[[str, Exception], None]
    summary: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, Any] = field(default_factory=dict)
    entries: list[tuple[int, list[tuple[str, object]]]] = field(default_factory=list)
    audio: list[tuple[int, tracks.Run]] = field(default_factory=list)
    has_audio: bool = False
    audio_lost: bool = False
    begun: bool = False  # its row has been written
    told: bool = False  # of the present outage
    ended_at: float | None = None
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    audio_bytes: int = 0

    def add_audio(self, number: int, run: tracks.Run) -> None:
        self.audio.append((number, run))
        self.audio_bytes += len(run.samples)
        self.has_audio = True

    def copy(self) -> "Unsaved":
        return replace(self, entries=list(self.entries), audio=list(self.audio))

    def saved(self, written: "Unsaved") -> None:
        del self.entries[: len(written.entries)], self.audio[: len(written.audio)]
        self.audio_bytes -= written.audio_bytes
        self.begun, self.told = True, False


class Journal:
    """One for each event loop. Its task runs while any call has something unsaved."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.loop = asyncio.get_running_loop()
        self._calls: set[Unsaved] = set()
        self._hurry = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def add(self, call: Unsaved) -> None:
        self._calls.add(call)
        if not self._task or self._task.done():
            self._task = self.loop.create_task(self._run(), context=contextvars.Context())

    async def finish(self, call: Unsaved) -> None:
        """Write what is left. It may be asked again, when there is more to tell of the call."""
        call.ended_at, call.settled = self.loop.time(), asyncio.Event()
        self.add(call)
        self._hurry.set()
        await wait(call.settled, call.ended_at + LAST_WRITE)

    async def _run(self) -> None:
        try:
            while self._calls:
                due = self.loop.time() + INTERVAL
                self._hurry.clear()
                await self._flush()
                if self._calls:
                    await wait(self._hurry, due)
        finally:
            for call in list(self._calls):
                self._give_up(call)

    async def _flush(self) -> None:
        self._gather()
        batch = {call: call.copy() for call in self._calls}
        writing = self._database.write(partial(_write, batch=list(batch.values())))
        try:
            while not (await asyncio.wait([writing], timeout=SLOW))[0]:
                self._gather()
                self._failed(DatabaseError(f"The database {self._database.address} is slow."))
            writing.result()
        except Exception as error:
            self._failed(error)
            return
        finally:
            writing.cancel()
        for call, written in batch.items():
            call.saved(written)
            if written.ended_at is not None and written.settled is call.settled:
                self._calls.discard(call)
                call.settled.set()

    def _gather(self) -> None:
        room = sum(call.audio_bytes for call in self._calls) < MOST_AUDIO
        for call in self._calls:
            call.gather(call, room)

    def _failed(self, error: Exception) -> None:
        problem = DatabaseError(f"{describe(error)} The call's record will be written when it can.")
        for call in list(self._calls):
            if call.ended_at is None:
                if not call.told:
                    call.report("store", problem)
            elif self.loop.time() > call.ended_at + KEPT:
                self._give_up(call)
            else:
                if not call.told:
                    logger.error("store: %s", problem)
                call.settled.set()
            call.told = True

    def _give_up(self, call: Unsaved) -> None:
        self._calls.discard(call)
        what = "is incomplete" if call.begun else "is lost"
        logger.error("The record of call %s %s: it could not be written.", call.header["id"], what)


def _write(connection: Connection, batch: Sequence[Unsaved]) -> None:
    if new := [{**call.header, "summary": call.summary} for call in batch if not call.begun]:
        connection.execute(insert_or(connection, calls).on_conflict_do_nothing(), new)
    by_id = {call.header["id"]: call for call in batch}
    # A record that was deleted in mid-call stays deleted.
    still_there = select(calls.c.id).where(calls.c.id.in_(by_id)).with_for_update()
    kept = {id: by_id[id] for id in connection.scalars(still_there)}
    summaries = [{"key": id, "summary": call.summary, **call.columns} for id, call in kept.items()]
    marks = [
        {"call": id, "label": label}
        for id, call in kept.items()
        if not call.begun
        for label in labels.wanted(call.header["setup"]["metadata"])
    ]
    entries = [
        {"call": id, "number": number, "entries": [(kind, _plain(item)) for kind, item in items]}
        for id, call in kept.items()
        for number, items in call.entries
    ]
    audio = [
        {"call": id, "number": number, **run._asdict()}
        for id, call in kept.items()
        for number, run in call.audio
    ]
    if summaries:
        connection.execute(update(calls).where(calls.c.id == bindparam("key")), summaries)
    for table, rows in ((call_labels, marks), (call_entries, entries), (call_audio, audio)):
        if rows:
            connection.execute(insert_or(connection, table).on_conflict_do_nothing(), rows)


def _plain(item: object) -> object:
    return item.to_dict() if isinstance(item, Event) else item
