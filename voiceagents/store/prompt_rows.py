"""Reading prompts inside a transaction, and whose prompt an agent gets."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, func, select

from voiceagents.store import labels
from voiceagents.store.errors import ConflictError, NotFoundError
from voiceagents.store.labels import Metadata, called
from voiceagents.store.schema import prompts


@dataclass(frozen=True)
class PromptVersion:
    id: str
    version: int
    template: str
    created_at: datetime
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Whose it is. With none, all tenants share it."""


FIELDS = [prompts.c[name] for name in PromptVersion.__annotations__]


def owner(metadata: Metadata | None) -> str:
    return labels.digest(*sorted(labels.wanted(metadata)))


def label(metadata: Metadata | None) -> str:
    """One that every agent who may use the prompt bears."""
    return min(labels.wanted(metadata), default=labels.EVERYONE)


class Owners:
    """Those who have a prompt with this id, as far as it matters to these users of it."""

    def __init__(self, connection: Connection, id: str, users: Iterable[Metadata | None]) -> None:
        self._id = id
        self._by_label: defaultdict[str, list[tuple[Metadata, int]]] = defaultdict(list)
        c = prompts.c
        query = select(c.label, c.metadata, func.max(c.version)).group_by(c.label, c.metadata)
        for batch in labels.batches({labels.EVERYONE}.union(*map(labels.wanted, users))):
            for row in connection.execute(query.where(c.id == id, c.label.in_(batch))):
                self._by_label[row.label].append((row.metadata, row[2]))

    def choose(self, user: Metadata | None, version: int | str | None) -> tuple[str, int]:
        """The owner who has most of the user's metadata and no other, and the version."""
        borne = {labels.EVERYONE, *labels.wanted(user)}
        near = (found for each in borne for found in self._by_label.get(each, ()))
        fitting = [found for found in near if labels.includes(user or {}, found[0])]
        metadata, newest = max(fitting, key=lambda found: len(found[0]), default=({}, 0))
        for other, _ in fitting:
            if not labels.includes(metadata, other):
                raise ConflictError(
                    f"The prompts {called(self._id, metadata)} and {called(self._id, other)} "
                    f"would both fit {called(self._id, user)}. Give one of them another id."
                )
        number = str(newest if version is None else version)
        if not (number.isdecimal() and len(number) < 10 and 0 < int(number) <= newest):
            which = "" if version is None else f" at version {version!s:.20}"
            raise NotFoundError(
                f"There is no prompt {called(self._id, user)}{which}. "
                "Add it with `voiceagents prompts save`."
            )
        return owner(metadata), int(number)


def find(
    connection: Connection, id: str, version: int | str | None, metadata: Metadata | None
) -> PromptVersion:
    """The one that an agent with this metadata gets. With no version, the newest."""
    whose, number = Owners(connection, id, [metadata]).choose(metadata, version)
    where = prompts.c.id == id, prompts.c.owner == whose, prompts.c.version == number
    return PromptVersion(*connection.execute(select(*FIELDS).where(*where)).one())
