"""`store.prompts`: templates whose every version is kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Connection, delete, insert, select

from voiceagents.agents.templates import PromptSource
from voiceagents.store import agent_rows, labels, prompt_rows
from voiceagents.store.database import Database, lock
from voiceagents.store.definition import LARGEST, AgentDefinition, plain_name
from voiceagents.store.errors import ConflictError, NotFoundError, StoreError
from voiceagents.store.labels import Metadata, called
from voiceagents.store.last_known import LastKnown
from voiceagents.store.prompt_rows import FIELDS, Owners, PromptVersion, find
from voiceagents.store.schema import prompts

PATIENCE = 0.1  # seconds for which a reply waits to learn of a newer version


class Prompts:
    """Give it to an app as `prompts=`. `metadata` says whose a prompt is, as it does for agents."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._known = LastKnown[PromptVersion](database, PATIENCE)

    async def save(self, id: str, template: str, metadata: Metadata | None = None) -> PromptVersion:
        """Add a version, unless this owner's newest one already has this text."""
        try:
            plain_name(id)
        except ValueError as error:
            raise StoreError(f"A prompt cannot have the id {id!r:.80}: {error}.") from None
        if not template.strip() or len(template) > LARGEST:
            raise StoreError(f"The prompt '{id}' must have from 1 to {LARGEST:,} characters.")
        if any(value in (None, "") for value in (metadata or {}).values()):
            raise StoreError(
                f"The prompt {called(id, metadata)} could be anyone's. Give each key a value."
            )

        def job(connection: Connection) -> PromptVersion:
            lock(connection, "agents")
            last = _newest(connection, id, metadata)
            if last and last.template == template:
                return last
            version, whose = (last.version + 1, last.metadata) if last else (1, metadata or {})
            new = PromptVersion(id, version, template, datetime.now(UTC), dict(whose))
            keys = {"owner": prompt_rows.owner(whose), "label": prompt_rows.label(whose)}
            connection.execute(insert(prompts), vars(new) | keys)
            for agent in () if last else _users(connection, id, metadata):
                if agent.prompt and agent.prompt.version:
                    raise ConflictError(
                        f"The agent '{agent.name}' ({agent.id}) is pinned to a version of '{id}' "
                        "that this would hide. Unpin it first, or choose another id."
                    )
            return new

        return await self._database.write(job)

    async def get(
        self, id: str, version: int | str | None = None, metadata: Metadata | None = None
    ) -> PromptVersion:
        """The one that an agent with this metadata gets. With no version, the newest."""
        return await self._database.read(lambda db: find(db, id, version, metadata))

    async def template(
        self, id: str, version: int | str | None = None, metadata: Metadata | None = None
    ) -> str:
        """For a reply. If the database is slow or out, it is the text that was last read."""
        key = labels.identity(id, metadata), version
        return (await self._known.read(key, lambda db: find(db, id, version, metadata))).template

    def of(self, metadata: Metadata) -> PromptSource:
        """One tenant's prompts and the shared ones, for `prompts=`."""
        return _Tenants(self, dict(metadata))

    async def list(
        self, id: str | None = None, metadata: Metadata | None = None
    ) -> list[PromptVersion]:
        """Every version of one prompt, or of all, whose metadata includes this."""
        query = select(*FIELDS).order_by(prompts.c.id, prompts.c.owner, prompts.c.version)
        query = query if id is None else query.where(prompts.c.id == id)

        def job(connection: Connection) -> list[PromptVersion]:
            rows = connection.execute(query)
            return [PromptVersion(*row) for row in rows if labels.includes(row.metadata, metadata)]

        return await self._database.read(job)

    async def delete(self, id: str, metadata: Metadata | None = None) -> None:
        """All versions with exactly this metadata. It is refused while a stored agent uses them."""

        def job(connection: Connection) -> None:
            lock(connection, "agents")
            if not _newest(connection, id, metadata):
                raise NotFoundError(
                    f"There is no prompt {called(id, metadata)}. See `voiceagents prompts list`."
                )
            if user := next(_users(connection, id, metadata), None):
                raise ConflictError(
                    f"The agent '{user.name}' ({user.id}) uses the prompt '{id}'. "
                    "Give that agent another first."
                )
            connection.execute(delete(prompts).where(*_exactly(id, metadata)))

        await self._database.write(job)
        await self._database.purge(prompts)


@dataclass(frozen=True)
class _Tenants:
    prompts: Prompts
    metadata: Metadata

    async def template(self, id: str, version: str | None) -> str:
        return await self.prompts.template(id, version, self.metadata)


def _exactly(id: str, metadata: Metadata | None) -> list[ColumnElement[bool]]:
    return [prompts.c.id == id, prompts.c.owner == prompt_rows.owner(metadata)]


def _newest(connection: Connection, id: str, metadata: Metadata | None) -> PromptVersion | None:
    query = select(*FIELDS).where(*_exactly(id, metadata)).order_by(prompts.c.version.desc())
    row = connection.execute(query.limit(1)).first()
    return PromptVersion(*row) if row else None


def _users(connection: Connection, id: str, metadata: Metadata | None) -> Iterator[AgentDefinition]:
    """The agents who get this owner's prompt. It raises if another's fits one of them as well."""
    numbers, _ = labels.search(
        connection, {labels.using_prompt(id), *labels.wanted(metadata)}, None
    )
    whose = prompt_rows.owner(metadata)
    for batch in labels.batches(numbers):
        agents = agent_rows.load(connection, "number", batch).values()
        owners = Owners(connection, id, (agent.metadata for agent in agents))
        yield from (a for a in agents if owners.choose(a.metadata, None)[0] == whose)
