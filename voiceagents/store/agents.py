"""`store.agents`."""

import uuid
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from sqlalchemy import Connection

from voiceagents.store import agent_rows as rows
from voiceagents.store import labels, schema
from voiceagents.store.database import Database, Job, check_page, lock
from voiceagents.store.definition import AgentDefinition
from voiceagents.store.errors import ConflictError, NotFoundError
from voiceagents.store.importing import Entry, Imported, find_delegate, import_agents
from voiceagents.store.labels import Metadata

T = TypeVar("T")


class AgentPage(NamedTuple):
    agents: list[AgentDefinition]
    total: int


def as_id(id: uuid.UUID | str) -> uuid.UUID:
    try:
        return uuid.UUID(str(id))
    except ValueError:
        raise NotFoundError(f"{id!r:.80} is not an id. Give a UUID.") from None


class Agents:
    """Each method is one transaction. Use the definitions that they return."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def create(self, definition: AgentDefinition) -> AgentDefinition:
        return await self._write(partial(_create, new=definition.replace(version=0)))

    async def get_or_create(self, definition: AgentDefinition) -> AgentDefinition:
        """The agent with this name and metadata, as it is stored. Safe on every start."""
        new = definition.replace(version=0)
        return await self._write(
            lambda db: rows.exactly(db, new.name, new.metadata) or _create(db, new)
        )

    async def get(self, id: uuid.UUID | str) -> AgentDefinition:
        return await self._database.read(partial(rows.by_id, id=as_id(id)))

    async def get_by_name(self, name: str, metadata: Metadata | None = None) -> AgentDefinition:
        """The one with exactly this metadata, or else the only one whose metadata includes it.

        An id will do for the name.
        """
        return await self._database.read(lambda db: rows.by_name_or_id(db, name, metadata))

    async def list(
        self, metadata: Metadata | None = None, *, limit: int | None = 100, offset: int = 0
    ) -> AgentPage:
        """Those whose metadata includes this, oldest first."""
        check_page(limit, offset)
        wanted = labels.wanted(metadata)
        return AgentPage(
            *await self._database.read(lambda db: rows.page(db, wanted, limit, offset))
        )

    async def update(self, definition: AgentDefinition) -> AgentDefinition:
        """It is refused if the agent has changed since this definition was read."""
        new = definition.replace()

        def job(connection: Connection) -> AgentDefinition:
            old = rows.by_id(connection, new.id)
            if old.version != new.version:
                raise ConflictError(
                    f"The agent '{old.name}' is at version {old.version}, and this edit is of "
                    f"version {new.version}. Read it again and redo the edit."
                )
            return rows.save(connection, [(old, new)])[0]

        return await self._write(job)

    async def delete(self, id: uuid.UUID | str) -> None:
        """It is refused while another agent delegates to this one, or mail waits for it."""
        key = as_id(id)
        await self._write(lambda db: rows.remove(db, rows.by_id(db, key)))
        await self._database.purge(schema.agents, schema.mail)

    async def import_all(self, entries: Sequence[Entry], *, force: bool = False) -> Imported:
        """Create or replace all these agents, or none. `force` allows renames and stale edits."""
        return await self._write(partial(import_agents, entries=entries, force=force))

    async def export_all(self, metadata: Metadata | None = None) -> Sequence[AgentDefinition]:
        """Those whose metadata includes this, and all that they delegate to."""

        def job(connection: Connection) -> Sequence[AgentDefinition]:
            found, _ = rows.page(connection, labels.wanted(metadata), None)
            return [*rows.with_delegates(connection, found).values()]

        return await self._database.read(job)

    async def delegate_ids(
        self, parent: AgentDefinition, names: Sequence[str]
    ) -> Sequence[uuid.UUID]:
        """Each is an id, or the name of an agent with the parent's metadata or with none."""
        return await self._database.read(
            lambda db: [find_delegate(db, {}, parent, name) for name in names]
        )

    async def _write(self, job: Job[T]) -> T:
        def alone(connection: Connection) -> T:
            lock(connection, "agents")  # the rules span rows, and edits are rare
            return job(connection)

        return await self._database.write(alone)


def _create(connection: Connection, new: AgentDefinition) -> AgentDefinition:
    if rows.load(connection, "id", [new.id]):
        raise ConflictError(f"There is already an agent with the id {new.id}. Update that one.")
    return rows.save(connection, [(None, new)])[0]
