"""Calls have an outcome, and the figures by which bad ones are found.

The figures of earlier calls are worked out from their events.
"""

import json
from collections import defaultdict

from alembic import op
from sqlalchemy import Column, Double, Integer, Text, bindparam, column, select, table, update

from voiceagents.store.tally import Tally

revision = "0003"
down_revision = "0002"

COUNTS = ("errors", "cut_ins", "interruptions", "unanswered")
AT_ONCE = 200  # calls


def upgrade() -> None:
    name = "voiceagents_calls"
    op.add_column(name, Column("outcome", Text))
    for count in COUNTS:
        op.add_column(name, Column(count, Integer, nullable=False, server_default="0"))
    op.add_column(name, Column("worst_wait", Double, nullable=False, server_default="0"))
    calls = table(name, *map(column, ("id", "worst_wait", *COUNTS)))
    parts = table("voiceagents_call_entries", *map(column, ("call", "number", "entries")))
    connection = op.get_bind()
    ids = connection.scalars(select(calls.c.id).order_by(calls.c.id)).all()
    for start in range(0, len(ids), AT_ONCE):
        tallies: defaultdict[str, Tally] = defaultdict(Tally)
        some = select(parts).where(parts.c.call.in_(ids[start : start + AT_ONCE]))
        for call, _, entries in connection.execute(some.order_by(parts.c.call, parts.c.number)):
            for kind, entry in json.loads(entries):
                if kind == "events":
                    tallies[call].take(entry)
        if rows := [{"key": call, **tally.columns()} for call, tally in tallies.items()]:
            connection.execute(update(calls).where(calls.c.id == bindparam("key")), rows)
    op.drop_index("voiceagents_calls_started_at", name)
    op.create_index(
        "voiceagents_calls_listing", name, ["started_at", "id", "outcome", *COUNTS, "worst_wait"]
    )
