"""Takes deleted rows out of SQLite's files. Each function runs outside any transaction."""

from sqlalchemy import Connection

from voiceagents.store.address import STATEMENT

LARGEST_REBUILT = 64 << 20  # bytes in use: writers wait while a file is rebuilt


def rebuild(connection: Connection) -> None:
    """`secure_delete` zeroes a row, but not the copy left where it lay before a page was split."""
    pages, free, size = (
        connection.exec_driver_sql(f"PRAGMA {name}").scalar_one()
        for name in ("page_count", "freelist_count", "page_size")
    )
    if (pages - free) * size <= LARGEST_REBUILT:
        connection.exec_driver_sql("VACUUM")


def empty_log(connection: Connection) -> bool:
    """False if someone is using it. Waiting for them here would keep every writer out."""
    connection.exec_driver_sql("PRAGMA busy_timeout = 0")
    try:
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
    finally:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {STATEMENT * 1000}")
