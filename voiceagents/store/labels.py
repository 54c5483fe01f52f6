"""Finding agents by name, team, prompt and metadata.

Each label has a bitmap of the agents that bear it, cut into rows. SQL alone has to visit every
match to join two filters, count a total or skip to a page, which takes tens of milliseconds at
100,000 agents. Here each of those reads a hundred rows a label.

Digests are stored, so a change to how any is made needs a migration that makes them all again.
"""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from sqlalchemy import Connection, bindparam, delete, select

from voiceagents.store.database import insert_or
from voiceagents.store.schema import labels

if TYPE_CHECKING:
    from voiceagents.store.definition import AgentDefinition

T = TypeVar("T")
Metadata = Mapping[str, object]

BLOCK = 1024  # agents to a row
MOST_PARAMETERS = 500  # in one `IN`


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, MOST_PARAMETERS)):
        yield batch


def as_text(value: object) -> str:
    """Values match by their text, so that `3` in a file and `floor=3` in a command are one."""
    if isinstance(value, dict | list | bool | None):
        return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def called(name: str, metadata: Metadata | None) -> str:
    pairs = ", ".join(f"{key}={as_text(value)}" for key, value in (metadata or {}).items())
    return f"{name!r:.80} with {pairs:.200}" if pairs else f"{name!r:.80}"


def digest(*parts: object) -> str:
    """A key of a fixed size for any text."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _pairs(metadata: Metadata | None) -> list[tuple[str, str]]:
    return sorted((key, as_text(value)) for key, value in (metadata or {}).items())


def identity(name: str, metadata: Metadata | None) -> str:
    return digest("identity", name, _pairs(metadata))


def team_of(agent: AgentDefinition) -> str:
    """Tenants may choose the same name for a team."""
    return digest("team", agent.team, _pairs(agent.metadata))


def using_prompt(id: str) -> str:
    return digest("prompt", id)


def wanted(metadata: Metadata | None, name: str | None = None) -> set[str]:
    found = {digest("metadata", *pair) for pair in _pairs(metadata)}
    return found if name is None else {*found, digest("name", name)}


def includes(metadata: Metadata, part: Metadata | None) -> bool:
    return wanted(part) <= wanted(metadata)


EVERYONE = digest()


def _of(agent: AgentDefinition | None) -> set[str]:
    if not agent:
        return set()
    return {
        EVERYONE,
        *wanted(agent.metadata, agent.name),
        *([team_of(agent)] if agent.team else ()),
        *([using_prompt(agent.prompt.id)] if agent.prompt else ()),
    }


def relabel(
    connection: Connection,
    changes: Iterable[tuple[int, AgentDefinition | None, AgentDefinition | None]],
) -> None:
    """From each agent's number, what it was and what it is. Hold the lock on agents."""
    blocks: defaultdict[int, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
    for number, old, new in changes:
        for label in _of(old) ^ _of(new):
            blocks[number // BLOCK][label] ^= 1 << number % BLOCK
    kept, emptied = [], []
    for block, flips in blocks.items():
        for batch in batches(flips):
            rows = select(labels).where(labels.c.label.in_(batch), labels.c.block == block)
            for row in connection.execute(rows):
                flips[row.label] ^= int.from_bytes(row.bits)
        for label, bits in flips.items():
            if bits:
                kept.append({"label": label, "block": block, "bits": bits.to_bytes(BLOCK // 8)})
            else:
                emptied.append({"name": label, "at": block})
    if kept:
        put = insert_or(connection, labels)
        replacing = {"bits": put.excluded.bits}
        connection.execute(
            put.on_conflict_do_update(index_elements=["label", "block"], set_=replacing), kept
        )
    if emptied:
        where = labels.c.label == bindparam("name"), labels.c.block == bindparam("at")
        connection.execute(delete(labels).where(*where), emptied)


def search(
    connection: Connection, required: set[str], limit: int | None, offset: int = 0
) -> tuple[Sequence[int], int]:
    """A page of the numbers of the agents that bear all these labels, and how many there are."""
    required = required or {EVERYONE}
    found: defaultdict[int, list[int]] = defaultdict(list)
    rows = select(labels.c.block, labels.c.bits).where(labels.c.label.in_(required))
    for block, packed in connection.execute(rows):
        found[block].append(int.from_bytes(packed))
    page: list[int] = []
    total = 0
    for block in sorted(found):
        bits = -1 if len(found[block]) == len(required) else 0
        for bitmap in found[block]:
            bits &= bitmap
        before, total = total, total + bits.bit_count()
        if total > offset and (limit is None or len(page) < limit):
            page += islice(_ones(bits, block * BLOCK), max(0, offset - before), None)
    return page[:limit], total


def _ones(bits: int, first: int) -> Iterator[int]:
    while bits:
        yield first + (bits & -bits).bit_length() - 1
        bits &= bits - 1
