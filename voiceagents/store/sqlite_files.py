"""Takes deleted rows out of SQLite's files. Each function runs outside any transaction."""

from collections.abc import Collection

from sqlalchemy import Connection, Table

from voiceagents.store.address import STATEMENT
from voiceagents.store.schema import call_audio

LARGEST_WITH_AUDIO = 64 << 20  # bytes in use: writers wait while tables are rewritten


def rewrite(connection: Connection, tables: Collection[Table]) -> None:
    """`secure_delete` zeroes a row, but not the copy left where it lay before a page was split.

    Emptying a table zeroes all its pages. `VACUUM` would too, but it copies every table.
    """
    run = connection.exec_driver_sql
    pages, free, size = (
        run(f"PRAGMA {name}").scalar_one() for name in ("page_count", "freelist_count", "page_size")
    )
    large = (pages - free) * size > LARGEST_WITH_AUDIO
    run("PRAGMA foreign_keys = OFF")  # or emptying a table would delete the rows that refer to it
    try:
        run("BEGIN IMMEDIATE")
        for table in tables:
            if not (large and table is call_audio):  # a copy is under a page: 0.13 s of sound
                run(f"CREATE TEMP TABLE kept AS SELECT * FROM {table.name}")
                run(f"DELETE FROM {table.name}")
                run(f"INSERT INTO {table.name} SELECT * FROM kept")
                run("DROP TABLE kept")
        connection.commit()
    finally:
        connection.rollback()
        run("PRAGMA foreign_keys = ON")


def empty_log(connection: Connection) -> bool:
    """False if someone is using it. Waiting for them here would keep every writer out."""
    connection.exec_driver_sql("PRAGMA busy_timeout = 0")
    try:
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
    finally:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {STATEMENT * 1000}")
