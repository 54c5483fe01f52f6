"""`store.mailbox`: work left for a stored agent, which outlives the process that holds it."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Double, cast, delete, func, insert, select, update

from voiceagents.errors import describe, loggable
from voiceagents.store import agent_rows, labels
from voiceagents.store.agents import as_id
from voiceagents.store.database import Database, lock
from voiceagents.store.definition import AgentDefinition
from voiceagents.store.errors import DatabaseError, NotFoundError, StoreError
from voiceagents.store.labels import Metadata
from voiceagents.store.mail_writes import MailWrites, Write
from voiceagents.store.schema import mail
from voiceagents.streams import alongside
from voiceagents.tools.write_log import write_log

LONGEST = 20_000  # characters
ATTEMPTS = 5
# In seconds.
LEASE = 30.0  # for which a message stays with a holder who has gone quiet
RETRY = 10.0  # after a first failure; it doubles
POLL = 1.0

logger = logging.getLogger("voiceagents")


@dataclass(frozen=True)
class Mail:
    id: uuid.UUID
    """The same on every attempt: give it to services that take an idempotency key."""
    recipient: uuid.UUID
    text: str
    origin: Mapping[str, Any]
    """From a call: the `agent` who left it, the `call` and the `caller`."""
    sent_at: datetime
    state: Literal["waiting", "done", "failed"] = "waiting"
    attempts: int = 0
    result: str | None = None
    """The handler's answer, or its last error."""
    writes: Sequence[Write] = ()
    """What the tools that write have done for it: each one's `tool`, `arguments` and `result`."""


Handler = Callable[[Mail], Awaitable[object]]


class Mailbox:
    def __init__(self, database: Database, lease: float = LEASE) -> None:
        self._database = database
        self._lease = lease

    async def send(
        self,
        text: str,
        *,
        to: str | uuid.UUID,
        sender: AgentDefinition | None = None,
        origin: Mapping[str, Any] | None = None,
        held: bool = False,
    ) -> Mail:
        """To an agent's id; or with a `sender`, to a colleague's name, nickname or role.

        `held` keeps it from workers for one lease, and then for as long as `hold` runs.
        """
        if not 0 < len(text.strip()) <= LONGEST:
            raise StoreError(f"A message must have from 1 to {LONGEST:,} characters.")

        def job(connection: Connection) -> Mail:
            lock(connection, "agents")  # or the recipient could be deleted meanwhile
            recipient = (
                _choose(connection, sender, to)
                if sender and isinstance(to, str)
                else agent_rows.by_id(connection, as_id(to))
            )
            new = Mail(uuid.uuid4(), recipient.id, text, origin or {}, datetime.now(UTC), writes=[])
            free_at = _now(connection) + (self._lease if held else 0)
            connection.execute(insert(mail).values(**vars(new), free_at=free_at))
            return new

        return await self._database.write(job)

    async def hold(self, message: Mail) -> None:
        """Keep a message from workers until this is cancelled, or its process dies."""
        try:
            await self._renew(message)
        finally:
            with suppress(DatabaseError, TimeoutError):  # then the lease runs out
                await asyncio.wait_for(self._change(message, 0), POLL)

    async def work(
        self,
        handle: Handler,
        *,
        metadata: Metadata | None = None,
        until_idle: bool = False,
        stop: asyncio.Event | None = None,
    ) -> None:
        """Handle messages one at a time. Any number of tasks and processes may do so at once.

        `metadata` leaves the mail of agents that lack it to other workers.
        Setting `stop` lets the message in hand be finished, where cancelling leaves it to a retry.
        """
        take, failing = partial(self._take, metadata=metadata), False
        while not (stop and stop.is_set()):
            try:
                message, failing = await self._database.write(take), False
            except DatabaseError as error:
                if until_idle:
                    raise
                if not failing:
                    logger.error("mailbox: %s", error)
                message, failing = None, True
            if message:
                await self._attempt(message, handle)
            elif until_idle:
                return
            else:
                await asyncio.sleep(POLL)

    async def clear(self, agent: uuid.UUID | str) -> int:
        """Delete an agent's finished messages, and return how many there were."""
        removal = delete(mail).where(mail.c.recipient == as_id(agent), mail.c.state != "waiting")
        if count := await self._database.write(lambda db: db.execute(removal).rowcount):
            await self._database.purge(mail)
        return count

    async def list(self, agent: uuid.UUID | str) -> list[Mail]:
        """Oldest first."""
        query = select(*_FIELDS).where(mail.c.recipient == as_id(agent)).order_by(mail.c.sent_at)
        return await self._database.read(lambda db: [Mail(*row) for row in db.execute(query)])

    def _take(self, connection: Connection, metadata: Metadata | None) -> Mail | None:
        due = select(*_FIELDS).where(mail.c.state == "waiting", mail.c.free_at <= _now(connection))
        if metadata:
            ids = connection.scalars(due.with_only_columns(mail.c.recipient).distinct()).all()
            recipients = agent_rows.load(connection, "id", ids).values()
            ours = [agent.id for agent in recipients if labels.includes(agent.metadata, metadata)]
            due = due.where(mail.c.recipient.in_(ours[: labels.MOST_PARAMETERS]))
        oldest = due.order_by(mail.c.free_at).limit(1).with_for_update(skip_locked=True)
        while row := connection.execute(oldest).first():
            message = Mail(*row)
            if message.attempts < ATTEMPTS:
                _change(connection, message, self._lease, attempts=message.attempts + 1)
                return replace(message, attempts=message.attempts + 1)
            _change(connection, message, 0, state="failed", result="Its last worker died.")
        return None

    async def _attempt(self, message: Mail, handle: Handler) -> None:
        async def keep() -> None:
            await self._renew(message)
            ours.reschedule(0)  # another worker has it now

        log = MailWrites(message.writes, lambda new: self._change(message, self._lease, writes=new))
        outcome: dict[str, Any] = {}
        token = write_log.set(log)
        try:
            if not log.doubt:
                async with asyncio.timeout(None) as ours, alongside(keep):
                    result = await handle(message)
                if log.unsaved:  # the handler has answered without that write
                    raise log.unsaved
                outcome = {"state": "done", "result": None if result is None else str(result)}
        except Exception as error:
            logger.error("Message %s: %s", message.id, describe(error), exc_info=loggable(error))
            state = "failed" if message.attempts >= ATTEMPTS else "waiting"
            outcome = {"state": state, "result": describe(error)}
        finally:
            write_log.reset(token)
        if log.doubt:
            logger.error("Message %s has failed: one of its writes needs checking.", message.id)
            outcome = {"state": "failed", "result": log.doubt}
        outcome["writes"] = log.writes
        while True:  # work that is done must not be done again for want of a note
            with suppress(DatabaseError):
                await self._change(message, RETRY * 2 ** (message.attempts - 1), **outcome)
                return
            await asyncio.sleep(POLL)

    async def _renew(self, message: Mail) -> None:
        """Returns if the message is no longer ours."""
        while True:
            await asyncio.sleep(self._lease / 3)
            with suppress(DatabaseError):
                if not await self._change(message, self._lease):
                    return

    def _change(self, message: Mail, seconds: float, **values: Any) -> Awaitable[bool]:
        return self._database.write(lambda db: _change(db, message, seconds, **values))


_FIELDS = [mail.c[name] for name in Mail.__annotations__]


def _now(connection: Connection) -> ColumnElement[float] | float:
    """Workers' clocks differ, unless they share an SQLite file."""
    if connection.dialect.name == "sqlite":
        return time.time()
    return cast(func.extract("epoch", func.clock_timestamp()), Double)


def _change(connection: Connection, message: Mail, seconds: float, **values: Any) -> bool:
    """Only for its holder: whoever takes it next counts another attempt."""
    ours = mail.c.id == message.id, mail.c.attempts == message.attempts, mail.c.state == "waiting"
    change = update(mail).where(*ours).values(free_at=_now(connection) + seconds, **values)
    return bool(connection.execute(change).rowcount)


def colleagues(connection: Connection, agent: AgentDefinition) -> list[AgentDefinition]:
    team, _ = agent_rows.page(connection, {labels.team_of(agent)}, None)
    return [member for member in team if member.id != agent.id]


def _choose(connection: Connection, sender: AgentDefinition, to: str) -> AgentDefinition:
    def load(member: AgentDefinition) -> int:
        waiting = mail.c.recipient == member.id, mail.c.state == "waiting"
        return connection.scalar(select(func.count()).where(*waiting)) or 0

    team = colleagues(connection, sender)
    for field in ("name", "nickname", "role"):
        if found := [m for m in team if (getattr(m, field) or "\0").casefold() == to.casefold()]:
            return min(found, key=load)
    names = ", ".join(member.name for member in team) or "nobody else"
    raise NotFoundError(f"No colleague has the name or role {to!r:.80}. The team has {names:.300}.")
