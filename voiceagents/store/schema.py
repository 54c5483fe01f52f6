"""The tables as they are now. A change here needs a file in `migrations/versions`."""

import json
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    Column,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    Uuid,
)


class Json(TypeDecorator[Any]):
    """As ASCII text, since PostgreSQL's own types refuse some of what callers and models send."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: object) -> str:
        return json.dumps(value, separators=(",", ":"), default=str)

    def process_result_value(self, value: str | None, dialect: object) -> Any:
        return None if value is None else json.loads(value)


class Words(TypeDecorator[str]):
    """Text to search by. NUL and lone surrogates, which a database may refuse, are escaped."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: object) -> str | None:
        return value and value.encode(errors="backslashreplace").decode().replace("\0", r"\x00")


class Moment(TypeDecorator[datetime]):
    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: object) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: object) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


tables = MetaData()

COUNTS = ("errors", "cut_ins", "interruptions", "unanswered")  # of a call


def _table(name: str, *parts: Any) -> Table:
    return Table(f"voiceagents_{name}", tables, *parts)


def _needed(name: str, kind: Any, *parts: Any) -> Column[Any]:
    return Column(name, kind, *parts, nullable=False)


def _key(name: str, kind: Any, *parts: Any) -> Column[Any]:
    return Column(name, kind, *parts, primary_key=True, autoincrement=False)


def _owned_by(table: Table) -> ForeignKey:
    return ForeignKey(table.c.id, ondelete="CASCADE")


agents = _table(
    "agents",
    _key("number", Integer),  # in order of creation: its bit in `labels`
    _needed("id", Uuid),
    _needed("identity", Text),  # a digest of the name and metadata
    _needed("definition", Json),
    UniqueConstraint("id"),
    UniqueConstraint("identity"),
)
labels = _table("labels", _key("label", Text), _key("block", Integer), _needed("bits", LargeBinary))
delegations = _table(
    "delegations",
    _key("child", Uuid, ForeignKey(agents.c.id)),
    _key("parent", Uuid, _owned_by(agents)),
    Index("voiceagents_delegations_parent", "parent"),
)
prompts = _table(
    "prompts",
    _key("id", Words),
    _key("owner", Text),  # a digest of the metadata
    _key("version", Integer),
    _needed("label", Text),  # a digest of one of its keys and values
    _needed("metadata", Json),
    _needed("template", Json),
    _needed("created_at", Moment),
    Index("voiceagents_prompts_label", "id", "label"),
)
facts = _table(
    "facts",
    _key("tenant", Text),  # these two are digests
    _key("caller", Text),
    _key("number", Integer),
    _needed("text", Json),
)
mail = _table(
    "mail",
    _key("id", Uuid),
    _needed("recipient", Uuid, _owned_by(agents)),
    _needed("text", Json),
    _needed("origin", Json),
    _needed("sent_at", Moment),
    _needed("state", Text),
    _needed("attempts", Integer),
    _needed("free_at", Double),  # seconds on the database's clock, until which it is held
    _needed("result", Json),
    _needed("writes", Json),
    Index("voiceagents_mail_recipient", "recipient", "state"),
    Index("voiceagents_mail_due", "state", "free_at"),
)
calls = _table(
    "calls",
    _key("id", Words),
    _needed("call_id", Words),
    Column("caller", Words),
    _needed("started_at", Moment),
    _needed("setup", Json),
    _needed("summary", Json),
    Column("outcome", Words),
    *(Column(name, Integer, nullable=False, server_default="0") for name in COUNTS),
    Column("worst_wait", Double, nullable=False, server_default="0"),
    Index("voiceagents_calls_call_id", "call_id"),
    Index("voiceagents_calls_caller", "caller"),
    # It holds all that a listing filters by, so a search reads no call's long row.
    Index("voiceagents_calls_listing", "started_at", "id", "outcome", *COUNTS, "worst_wait"),
)
call_labels = _table(
    "call_labels",
    _key("label", Text),  # a digest of one key and value of its metadata
    _key("call", Words, _owned_by(calls)),
    Index("voiceagents_call_labels_call", "call"),
)
call_entries = _table(
    "call_entries",
    _key("call", Words, _owned_by(calls)),
    _key("number", Integer),
    _needed("entries", Json),
)
call_audio = _table(
    "call_audio",
    _key("call", Words, _owned_by(calls)),
    _key("number", Integer),
    _needed("channel", Integer),
    _needed("until", Double),  # seconds into the call
    _needed("samples", LargeBinary),
)
