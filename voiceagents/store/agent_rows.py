"""Reading and writing agents inside a transaction, and the rules that hold between them."""

import graphlib
import uuid
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Column, Connection, bindparam, delete, func, insert, select, update

from voiceagents.store import labels, prompt_rows
from voiceagents.store.definition import AgentDefinition
from voiceagents.store.errors import ConflictError, NotFoundError, StoreError
from voiceagents.store.labels import Metadata, called
from voiceagents.store.schema import agents, delegations, mail

Edit = tuple[AgentDefinition | None, AgentDefinition]
"""What is stored, and what is to be."""


def identity(agent: AgentDefinition) -> str:
    return labels.identity(agent.name, agent.metadata)


def _look_up(connection: Connection, key: Column[Any], value: Column[Any], keys: Any) -> Any:
    queries = (select(key, value).where(key.in_(batch)) for batch in labels.batches(keys))
    return {row[0]: row[1] for query in queries for row in connection.execute(query)}


def load(connection: Connection, column: str, keys: Iterable[Any]) -> dict[Any, AgentDefinition]:
    found = _look_up(connection, agents.c[column], agents.c.definition, keys)
    return {key: AgentDefinition(**fields) for key, fields in found.items()}


def by_id(connection: Connection, id: uuid.UUID) -> AgentDefinition:
    if found := load(connection, "id", [id]):
        return found[id]
    raise NotFoundError(f"No agent has the id {id}. See `voiceagents agents list`.")


def page(
    connection: Connection, required: set[str], limit: int | None, offset: int = 0
) -> tuple[list[AgentDefinition], int]:
    numbers, total = labels.search(connection, required, limit, offset)
    found = load(connection, "number", numbers)
    return [found[number] for number in numbers], total


def exactly(connection: Connection, name: str, metadata: Metadata | None) -> AgentDefinition | None:
    key = labels.identity(name, metadata)
    return load(connection, "identity", [key]).get(key)


def by_name(connection: Connection, name: str, metadata: Metadata | None) -> AgentDefinition:
    if exact := exactly(connection, name, metadata):
        return exact
    found, total = page(connection, labels.wanted(metadata, name), 1)
    if total > 1:
        raise StoreError(
            f"{total} agents are named {called(name, metadata)}. Give more metadata, or an id."
        )
    if not found:
        raise NotFoundError(
            f"No agent is named {called(name, metadata)}. See `voiceagents agents list`."
        )
    return found[0]


def by_name_or_id(connection: Connection, name: str, metadata: Metadata | None) -> AgentDefinition:
    """The filter holds for an id too, since a caller may have chosen the name."""
    try:
        found = load(connection, "id", [uuid.UUID(name)]).values()
    except ValueError:
        return by_name(connection, name, metadata)
    allowed = (a for a in found if labels.includes(a.metadata, metadata))
    return next(allowed, None) or by_name(connection, name, metadata)


def with_delegates(
    connection: Connection, first: Iterable[AgentDefinition]
) -> dict[uuid.UUID, AgentDefinition]:
    """These agents and all that they reach."""
    known = latest = {agent.id: agent for agent in first}
    while latest:
        unseen = {id for agent in latest.values() for id in agent.delegates if id not in known}
        known |= (latest := load(connection, "id", unseen))
    return known


def save(connection: Connection, edits: Sequence[Edit]) -> list[AgentDefinition]:
    """Hold the lock on agents."""
    if not edits:
        return []
    now = datetime.now(UTC)
    saved = [
        new.model_copy(
            update={
                "version": old.version + 1 if old else new.version or 1,
                "created_at": old.created_at if old else now,
                "updated_at": now,
            }
        )
        for old, new in edits
    ]
    _check_names(connection, saved)
    _check_delegates(connection, edits)
    _check_prompts(connection, saved)
    changed = {old.id for old, _ in edits if old}
    numbers = _look_up(connection, agents.c.id, agents.c.number, changed)
    last = connection.scalar(select(func.max(agents.c.number))) or 0
    added = [agent for agent in saved if agent.id not in changed]
    numbers |= {agent.id: number for number, agent in enumerate(added, last + 1)}
    if changed:
        rows = [{"key": agent.id, **_row(agent)} for agent in saved if agent.id in changed]
        connection.execute(update(agents).where(agents.c.id == bindparam("key")), rows)
        for batch in labels.batches(changed):
            connection.execute(delete(delegations).where(delegations.c.parent.in_(batch)))
    for group in labels.batches(added):
        rows = [{"number": numbers[agent.id], "id": agent.id, **_row(agent)} for agent in group]
        connection.execute(insert(agents), rows)
    if links := [{"parent": a.id, "child": child} for a in saved for child in set(a.delegates)]:
        connection.execute(insert(delegations), links)
    labels.relabel(connection, ((numbers[new.id], old, new) for old, new in edits))
    return saved


def remove(connection: Connection, agent: AgentDefinition) -> None:
    """Hold the lock on agents."""
    if parents := _parents(connection, [agent.id]):
        parent = by_id(connection, min(parents))
        raise ConflictError(
            f"The agent '{parent.name}' ({parent.id}) delegates to '{agent.name}'. "
            "Take it out of that agent's delegates first."
        )
    waiting = select(mail.c.id).where(mail.c.recipient == agent.id, mail.c.state == "waiting")
    if connection.scalar(waiting.limit(1)):
        raise ConflictError(
            f"The agent '{agent.name}' has mail waiting. Run `voiceagents work` first."
        )
    gone = delete(agents).where(agents.c.id == agent.id).returning(agents.c.number)
    labels.relabel(connection, [(connection.execute(gone).scalar_one(), agent, None)])


def _row(agent: AgentDefinition) -> dict[str, Any]:
    fields = agent.model_dump(mode="json", exclude_defaults=True)
    return {"identity": identity(agent), "definition": fields}


def _check_names(connection: Connection, saved: Sequence[AgentDefinition]) -> None:
    keys = [identity(agent) for agent in saved]
    owners = _look_up(connection, agents.c.identity, agents.c.id, keys)
    for key, agent in zip(keys, saved, strict=True):
        if owners.setdefault(key, agent.id) != agent.id:
            raise ConflictError(
                f"There is already an agent named {called(agent.name, agent.metadata)}. "
                "Update that one, or choose another name or other metadata."
            )


def _check_prompts(connection: Connection, saved: Sequence[AgentDefinition]) -> None:
    uses: dict[str, list[tuple[Metadata, int | None]]] = {}
    for agent in saved:
        if agent.prompt:
            uses.setdefault(agent.prompt.id, []).append((agent.metadata, agent.prompt.version))
    for id, users in uses.items():
        owners = prompt_rows.Owners(connection, id, (metadata for metadata, _ in users))
        for user in users:
            owners.choose(*user)


def _check_delegates(connection: Connection, edits: Sequence[Edit]) -> None:
    """A shared delegate may have thousands of parents, so they are read only if it could matter."""
    doubtful = (
        new.id
        for old, new in edits
        if old and (identity(old) != identity(new) or not new.description.strip())
    )
    parents = load(connection, "id", _parents(connection, doubtful))
    known = with_delegates(connection, (parents | {new.id: new for _, new in edits}).values())
    for agent in known.values():
        for id in agent.delegates:
            if id not in known:
                raise NotFoundError(
                    f"The agent '{agent.name}' delegates to {id}, which is no agent's id. "
                    "Create that agent first."
                )
            _check_link(agent, known[id])
    try:
        graphlib.TopologicalSorter({a.id: a.delegates for a in known.values()}).prepare()
    except graphlib.CycleError as error:
        circle = " -> ".join(known[id].name for id in reversed(error.args[1]))
        raise ConflictError(f"Delegates go in a circle: {circle:.300}. Remove one link.") from None


def _check_link(parent: AgentDefinition, child: AgentDefinition) -> None:
    if not child.description.strip():
        raise StoreError(
            f"The agent '{parent.name}' delegates to '{child.name}', which would have no "
            "description. Give it one, so that the model knows when to ask it."
        )
    in_common = {key: value for key, value in child.metadata.items() if key in parent.metadata}
    if not labels.includes(parent.metadata, in_common):
        raise ConflictError(
            f"The agent {called(parent.name, parent.metadata)} would delegate to "
            f"{called(child.name, child.metadata)}, which may be another tenant's. "
            "Give them the same values, or move the keys that differ to config."
        )


def _parents(connection: Connection, children: Iterable[uuid.UUID]) -> set[uuid.UUID]:
    links = (delegations.c.child.in_(batch) for batch in labels.batches(children))
    return {
        id for link in links for id in connection.scalars(select(delegations.c.parent).where(link))
    }
