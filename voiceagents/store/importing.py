"""Matching a file's agents with those that are stored."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import Connection

from voiceagents.errors import ConfigError
from voiceagents.store import agent_rows as rows
from voiceagents.store import labels
from voiceagents.store.definition import AgentDefinition
from voiceagents.store.errors import ConflictError, NotFoundError

Entry = Mapping[str, Any] | AgentDefinition


class Imported(NamedTuple):
    created: int
    updated: int
    unchanged: int


def import_agents(connection: Connection, entries: Sequence[Entry], force: bool) -> Imported:
    """An entry replaces the agent with its id, or else the one with its name and metadata."""
    fields = [vars(entry) if isinstance(entry, AgentDefinition) else entry for entry in entries]
    given = [_definition(number, entry) for number, entry in enumerate(fields, 1)]
    keys = [rows.identity(agent) for agent in given]
    by_id = rows.load(connection, "id", (agent.id for agent in given))
    by_key = rows.load(connection, "identity", keys)
    stored = [by_id.get(a.id) or by_key.get(key) for a, key in zip(given, keys, strict=True)]
    ids: dict[object, uuid.UUID] = {}  # from each way of naming an entry
    for agent, key, old in zip(given, keys, stored, strict=True):
        id = (old or agent).id
        if any(each in ids for each in (key, agent.id, id)):
            raise ConflictError(
                f"The agent {labels.called(agent.name, agent.metadata)} is there twice, by its "
                "name or its id. Remove or change one."
            )
        ids |= dict.fromkeys((key, agent.id, id), id)
    edits: list[rows.Edit] = []
    for entry, agent, old in zip(fields, given, stored, strict=True):
        agent.id = ids[agent.id]
        delegates = [find_delegate(connection, ids, agent, d) for d in entry.get("delegates") or ()]
        new = agent.replace(delegates=delegates) if delegates else agent
        if old and old.content() == new.content():
            continue
        if old and not force:
            _check_overwrite(old, new)
        edits.append((old, new))
    rows.save(connection, edits)
    created = sum(old is None for old, _ in edits)
    return Imported(created, len(edits) - created, len(given) - len(edits))


def _check_overwrite(old: AgentDefinition, new: AgentDefinition) -> None:
    if rows.identity(old) != rows.identity(new):  # most likely an export, edited to make a copy
        raise ConflictError(
            f"The file's {labels.called(new.name, new.metadata)} has the id of "
            f"{labels.called(old.name, old.metadata)}. Remove the id to add an agent, "
            "or replace that one with --force."
        )
    if new.version not in (0, old.version):
        raise ConflictError(
            f"The agent '{old.name}' is at version {old.version}, and the file has version "
            f"{new.version}. Export it again, or overwrite it with --force."
        )


def _definition(number: int, entry: Mapping[str, Any]) -> AgentDefinition:
    try:
        if not isinstance(entry, Mapping):
            raise ConfigError('It is not an agent. Give fields, such as a "name".')
        if not isinstance(entry.get("delegates") or [], list):
            raise ConfigError("Its delegates are not a list. Give a list of names or ids.")
        given = {field: value for field, value in entry.items() if value is not None}
        return AgentDefinition(**given | {"delegates": []})
    except ConfigError as error:
        raise ConfigError(f"Entry {number}: {error}") from None


def find_delegate(
    connection: Connection, ids: Mapping[object, uuid.UUID], parent: AgentDefinition, name: object
) -> uuid.UUID:
    """By its id, or by its name among agents with the parent's metadata or with none."""
    with suppress(ValueError):
        id = uuid.UUID(str(name))
        return ids.get(id, id)
    for metadata in (parent.metadata, {}):
        if (key := labels.identity(str(name), metadata)) in ids:
            return ids[key]
        if found := rows.exactly(connection, str(name), metadata):
            return found.id
    raise NotFoundError(
        f"The agent '{parent.name}' delegates to {name!r:.80}, and no agent with its metadata "
        "has that name. Add that agent, or give its id."
    )
