"""Calls have an outcome, and the figures by which bad ones are found.

The figures of earlier calls are worked out from their events.
"""

import json
import logging
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from alembic import op
from sqlalchemy import (
    Column,
    Connection,
    Double,
    Integer,
    Row,
    Text,
    bindparam,
    column,
    select,
    table,
    tuple_,
    update,
)

from voiceagents.store.tally import Tally

revision = "0003"
down_revision = "0002"

COUNTS = ("errors", "cut_ins", "interruptions", "unanswered")
FIGURES = (*COUNTS, "worst_wait")
AT_ONCE = 2000  # rows

logger = logging.getLogger("voiceagents")


def upgrade() -> None:
    name = "voiceagents_calls"
    op.add_column(name, Column("outcome", Text))
    for count in COUNTS:
        op.add_column(name, Column(count, Integer, nullable=False, server_default="0"))
    op.add_column(name, Column("worst_wait", Double, nullable=False, server_default="0"))
    calls = table(name, *map(column, ("id", *FIGURES)))
    change, connection = update(calls).where(calls.c.id == bindparam("key")), op.get_bind()
    rows = (_figures(*call) for call in groupby(_parts(connection), itemgetter(0)))
    while some := list(islice(rows, AT_ONCE)):
        connection.execute(change, some)
    op.drop_index("voiceagents_calls_started_at", name)
    op.create_index(
        "voiceagents_calls_listing", name, ["started_at", "id", "outcome", *COUNTS, "worst_wait"]
    )


def _parts(connection: Connection) -> Iterator[Row[Any]]:
    """A page at a time, however long a call was."""
    parts = table("voiceagents_call_entries", *map(column, ("call", "number", "entries")))
    place = parts.c.call, parts.c.number
    with_events = select(parts).where(parts.c.entries.contains('["events",'))
    query = first = with_events.order_by(*place).limit(AT_ONCE)
    while page := connection.execute(query).all():
        yield from page
        query = first.where(tuple_(*place) > (page[-1].call, page[-1].number))


def _figures(call: str, parts: Iterable[Row[Any]]) -> dict[str, Any]:
    """One damaged record must not keep the whole store shut."""
    tally = Tally()
    try:
        for part in parts:
            for kind, entry in json.loads(part.entries):
                if kind == "events":
                    tally.take(entry)
    except (LookupError, TypeError, ValueError):
        logger.warning("The record of call %s is damaged, so filters may miss it.", call)
    figures = tally.columns()
    return {"key": call} | {name: figures[name] for name in FIGURES}
