"""`store.facts`: what is remembered of each tenant's callers."""

import uuid

from sqlalchemy import ColumnElement, Connection, delete, insert, select

from voiceagents.errors import ConfigError
from voiceagents.store.database import Database, lock
from voiceagents.store.errors import StoreError
from voiceagents.store.labels import as_text, digest
from voiceagents.store.schema import facts

LONGEST = 500  # characters
MOST = 100  # for a caller, since all of them go into every prompt


class Facts:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, text: str, *, tenant: object, caller: object) -> list[str]:
        """Returns all the caller's facts. One that is already there is not added again."""
        fact, owner = one_line(text), _owner(tenant, caller)
        if not 0 < len(fact) <= LONGEST:
            raise StoreError(f"A fact must have from 1 to {LONGEST} characters. Shorten it.")

        def job(connection: Connection) -> list[str]:
            lock(connection, f"facts {owner}")
            known = _read(connection, owner)
            if fact in known.values():
                return list(known.values())
            if len(known) >= MOST:
                raise StoreError(f"A caller can have {MOST} facts. Forget one first.")
            number = max(known, default=0) + 1
            connection.execute(insert(facts), {**owner, "number": number, "text": fact})
            return [*known.values(), fact]

        return await self._database.write(job)

    async def forget(self, text: str | None = None, *, tenant: object, caller: object) -> int:
        """One fact, or with no text all of the caller's. Returns how many went."""
        where = _where(_owner(tenant, caller))
        return await self._delete(
            where + ([] if text is None else [facts.c.text == one_line(text)])
        )

    async def forget_tenant(self, tenant: object) -> int:
        return await self._delete(_where(_key("tenant", tenant)))

    async def _delete(self, where: list[ColumnElement[bool]]) -> int:
        removal = delete(facts).where(*where)
        if count := await self._database.write(lambda db: db.execute(removal).rowcount):
            await self._database.purge(facts)
        return count

    async def list(self, *, tenant: object, caller: object) -> list[str]:
        """Oldest first."""
        owner = _owner(tenant, caller)
        return [*(await self._database.read(lambda db: _read(db, owner))).values()]


def one_line(text: str) -> str:
    """So that a fact cannot pose as another part of the prompt."""
    return " ".join(text.split())


def is_known(value: object) -> bool:
    """Many callers could share any other value: a truth, or an object's place in memory."""
    if value is None or value is False:
        return False
    if value is True or not isinstance(value, str | int | uuid.UUID):
        raise ConfigError(
            f"A tenant or caller is a {type(value).__name__}. Give its id as text, a whole number "
            "or a UUID."
        )
    return bool(as_text(value).strip())


def _key(name: str, value: object) -> dict[str, str]:
    if not is_known(value):
        raise StoreError(f"The {name} is {value!r}, and could be anyone. Give an id.")
    return {name: digest(name, as_text(value))}


def _owner(tenant: object, caller: object) -> dict[str, str]:
    return _key("tenant", tenant) | _key("caller", caller)


def _where(owner: dict[str, str]) -> list[ColumnElement[bool]]:
    return [facts.c[name] == key for name, key in owner.items()]


def _read(connection: Connection, owner: dict[str, str]) -> dict[int, str]:
    query = select(facts.c.number, facts.c.text).where(*_where(owner)).order_by(facts.c.number)
    return {row.number: row.text for row in connection.execute(query)}
