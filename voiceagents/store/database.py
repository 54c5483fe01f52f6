"""Transactions, run on a thread and event loop of their own.

So building and sending SQL never holds up audio, and one store serves any number of event loops,
virtual ones included.
"""

import asyncio
import logging
import os
import threading
import zlib
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, Future
from contextlib import nullcontext, suppress
from typing import Any, TypeVar

from sqlalchemy import Connection, Table, func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncEngine

from voiceagents.errors import ConfigError, VoiceAgentsError, describe
from voiceagents.store import migrations, sqlite_files
from voiceagents.store.address import STATEMENT, VARIABLE, Address
from voiceagents.store.errors import DatabaseError, StoreError

T = TypeVar("T")
Job = Callable[[Connection], T]

# In seconds.
RETRY = 0.02
READERS = 2.0  # for which a deletion waits for those who still read SQLite's log

logger = logging.getLogger("voiceagents")


def lock(connection: Connection, name: str) -> None:
    """Keep out other writers who name this lock until commit. In SQLite a writer is alone."""
    if connection.dialect.name == "postgresql":
        key = zlib.crc32(f"voiceagents {name}".encode())
        connection.execute(select(func.pg_advisory_xact_lock(key)))


def check_page(limit: int | None, offset: int) -> None:
    if not (0 <= offset < 2**31 and 0 <= (limit or 0) < 2**31):
        raise StoreError("A limit or an offset is out of range. Give 0 or more.")


def insert_or(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An insert with `on_conflict_...` methods."""
    return (sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert)(table)


class _Thread(Executor):
    """Runs coroutines. It is a daemon, so that a database that hangs cannot keep a process up."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._process = os.getpid()
        threading.Thread(target=self._run, name="voiceagents-store", daemon=True).start()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.get_loop().run_forever()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        async def uncancelled() -> Any:  # a transaction cut short may leave its locks behind
            task = asyncio.create_task(fn(*args, **kwargs))
            task.add_done_callback(lambda _: task.cancelled() or task.exception())  # not logged
            return await asyncio.shield(task)

        if os.getpid() != self._process:
            raise ConfigError("The store was open when this process forked. Close it before that.")
        return asyncio.run_coroutine_threadsafe(uncancelled(), self.loop)


class Database:
    """A job is a plain function of a connection. It starts at once, awaited or not."""

    def __init__(self, url: str | None) -> None:
        self.address = Address(url)
        self._thread: _Thread | None = None
        self._engine: AsyncEngine | None = None
        self._starting = threading.Lock()
        self._stale_log = False  # SQLite's holds deleted rows

    def read(self, job: Job[T]) -> asyncio.Future[T]:
        """The job sees the database as it was at one moment."""
        return self._start(self._transaction, job, False)

    def write(self, job: Job[T]) -> asyncio.Future[T]:
        return self._start(self._transaction, job, True)

    async def purge(self, *tables: Table) -> None:
        """Leave nothing of their deleted rows in SQLite's files. PostgreSQL's are out of reach."""
        if self.address.is_sqlite:
            await self._start(self._purge, tables)

    async def aclose(self) -> None:
        if thread := self._thread:
            await self._start(self._dispose)
            self._thread = None
            thread.loop.call_soon_threadsafe(thread.loop.stop)

    def _start(self, work: Callable[..., Coroutine[Any, Any, T]], *args: Any) -> asyncio.Future[T]:
        with self._starting:
            if not self._thread:
                self._thread = _Thread()
                self._opening, self._writing = asyncio.Lock(), asyncio.Lock()
        # In a lambda, since uvloop refuses to hand an executor a coroutine function.
        future: Any = asyncio.get_running_loop().run_in_executor(self._thread, lambda: work(*args))
        return future  # type: ignore[no-any-return]

    async def _transaction(self, job: Job[T], writes: bool) -> T:
        in_job = False

        def run(connection: Connection) -> T:
            nonlocal in_job
            in_job = True
            result = job(connection)
            in_job = False
            return result

        try:
            return await self._run(self._engine or await self._open(), run, writes)
        except Exception as error:
            # Drivers raise errors of their own as they connect. A job's are its own business.
            broke = not in_job or isinstance(error, SQLAlchemyError | OSError)
            if not broke or isinstance(error, VoiceAgentsError):
                raise
            cause = describe(getattr(error, "orig", None) or error).rstrip(".")
            raise DatabaseError(
                f"The database {self.address} failed ({self.address.hide_password(cause)}). "
                f"Check it, and {VARIABLE}."
            ) from None

    async def _run(self, engine: AsyncEngine, job: Job[T], writes: bool) -> T:
        is_sqlite = self.address.is_sqlite
        # SQLite's waiting writers poll, and would take the connections that readers need.
        async with (
            self._writing if is_sqlite and writes else nullcontext(),
            engine.connect() as connection,
        ):
            if is_sqlite:
                await connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
            else:
                level = "READ COMMITTED" if writes else "REPEATABLE READ"
                await connection.execution_options(isolation_level=level)
            result = await connection.run_sync(job)
            await connection.commit()
            if writes and self._stale_log:
                with suppress(SQLAlchemyError):  # the write itself has succeeded
                    self._stale_log = not await connection.run_sync(sqlite_files.empty_log)
            return result

    async def _purge(self, tables: tuple[Table, ...]) -> None:
        engine = self._engine or await self._open()

        async def run(job: Job[T]) -> T:
            async with self._writing, engine.connect() as connection:
                return await connection.run_sync(job)

        try:
            await run(lambda db: sqlite_files.rewrite(db, tables))
            for _ in range(round(READERS / RETRY)):
                if await run(sqlite_files.empty_log):
                    return
                await asyncio.sleep(RETRY)
            cause = "another program is still reading it"
        except SQLAlchemyError as error:
            cause = describe(getattr(error, "orig", None) or error).rstrip(".")
        self._stale_log = True
        logger.warning("Deleted rows are still in the files of %s: %s.", self.address, cause)

    async def _open(self) -> AsyncEngine:
        def upgrade(connection: Connection) -> None:
            lock(connection, "migrations")
            migrations.upgrade(connection)

        async with self._opening:
            if not self._engine:
                engine = self.address.engine()
                try:
                    if self.address.is_sqlite:
                        await _log_ahead(engine)
                    if not await self._run(engine, migrations.is_current, writes=False):
                        await self._run(engine, upgrade, writes=True)
                except Exception:
                    await engine.dispose()
                    raise
                self._engine = engine
            return self._engine

    async def _dispose(self) -> None:
        async with self._opening, self._writing:
            engine, self._engine = self._engine, None
            if engine:
                await engine.dispose()


async def _log_ahead(engine: AsyncEngine) -> None:
    """So that readers never wait. When processes race to switch, SQLite fails the losers."""
    async with asyncio.timeout(STATEMENT):
        while True:
            try:
                async with engine.connect() as connection:
                    await connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                return
            except SQLAlchemyError as error:
                if "database is locked" not in str(error):
                    raise
            await asyncio.sleep(RETRY)
