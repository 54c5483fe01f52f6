import asyncio
import gc
import re
import socket
import sqlite3
import stat
import subprocess
import sys
import traceback
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from tests.support.postgres import PASSWORD
from tests.support.store import postgresql_only, sqlite_only
from voiceagents import AgentDefinition, ConfigError, DatabaseError, Store, replay
from voiceagents.store import migrations, schema
from voiceagents.store.report import render

IN_POSTGRESQL = {
    " CHAR(32)": " UUID",
    " DATETIME ": " TIMESTAMP ",
    " DOUBLE ": " DOUBLE PRECISION ",
    " BLOB ": " BYTEA ",
    ",X'": ",'\\x",
}


def differences(connection):
    options = {"version_table": migrations.VERSION_TABLE}
    return compare_metadata(MigrationContext.configure(connection, opts=options), schema.tables)


async def test_the_migrations_make_the_tables_that_the_code_expects(store):
    assert await store._database.read(differences) == []


def restore(dump, url, request):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as old:
            old.executescript(dump)
        return
    for sqlites, own in IN_POSTGRESQL.items():
        dump = dump.replace(sqlites, own)
    request.getfixturevalue("postgres").sql(dump, url)


@pytest.mark.parametrize("format", sorted(p.stem for p in migrations.FOLDER.glob("versions/*.py")))
async def test_a_database_of_each_format_opens_whole(url, request, format):
    """Never make a file again: it stands for the databases that users have."""
    dump = Path(__file__).with_name(f"format-{format}.sql").read_text("utf-8")
    assert set(re.findall(r"CREATE TABLE (\w+)", dump)) == set(re.findall(r'INTO "(\w+)', dump))
    restore(dump, url, request)
    async with Store() as store:
        assert await store._database.read(differences) == []
        (clerk, desk), total = await store.agents.list({"tenant": "acme", "floor": 3})
        assert (total, desk.version, desk.delegates, desk.top_p) == (2, 2, [clerk.id], 0.9)
        assert (
            await store.agents.get_or_create(desk.replace(id=AgentDefinition(name="x").id)) == desk
        )
        live = await store.agent_for("desk").get("desk", {"tenant": "acme"})
        assert "Bienvenue à Acme." in live.instructions
        shared = [p for p in await store.prompts.list("welcome") if not p.metadata]
        assert [(p.version, p.created_at.year) for p in shared] == [(1, 2027), (2, 2027)]
        assert (await store.prompts.save("welcome", "Hello.")).version == 3
        [waiting] = await store.mailbox.list(clerk.id)
        rivals = await store.prompts.template("welcome", None, {"tenant": "rival"})
        later = ("Rival's own.", ["Filed."]) if format > "0001" else ("Hello.", [])
        assert (rivals, [write["result"] for write in waiting.writes]) == later
        assert await store.facts.list(tenant="acme", caller="ada") == ["Likes tea."]
        await store.mailbox.send("This too.", to="clerk", sender=desk)
        await store.mailbox.work(answer, until_idle=True)
        assert [m.result for m in await store.mailbox.list(clerk.id)] == [
            "Did: File it.",
            "Did: This too.",
        ]
        [summary], _ = await store.calls.list(metadata={"tenant": "acme"})
        assert (summary.worst_wait, summary.errors) == (pytest.approx(0.434), 0)
        assert summary.outcome == ("booked" if format > "0002" else None)
        found = [(await store.calls.list(worst_wait=least)).total for least in (0.4, 0.5)]
        assert found == [1, 0]
        call, audio = await store.calls.get(summary.id), await store.calls.audio(summary.id)
    assert call.transcript == [("user", "Hi"), ("assistant", "Yes.")]
    assert audio.frame.samples.any(axis=0).all()
    assert [turn.recorded.text for turn in replay(call).turns] == ["Hi"]
    assert "Yes." in render(call, audio)


async def answer(message):
    return f"Did: {message.text}"


async def test_a_database_from_a_newer_release_is_refused(store):
    newer = text(f"UPDATE {migrations.VERSION_TABLE} SET version_num = '9999'")
    await store._database.write(lambda connection: connection.execute(newer))
    with pytest.raises(DatabaseError, match="format 9999, from a newer release"):
        await Store().__aenter__()


@sqlite_only
async def test_a_failure_that_nobody_waits_for_any_more_prints_no_traceback(store, caplog):
    def slow_failure(connection):
        connection.exec_driver_sql(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 100000) "
            "SELECT count(*) FROM n"
        )
        raise OSError("No disk.")

    writing = store._database.write(slow_failure)
    await store.open()
    writing.cancel()
    await store._database.write(lambda _: None)
    gc.collect()
    assert not caplog.text


async def test_the_default_is_a_file_that_only_its_owner_can_read(tmp_path, monkeypatch):
    monkeypatch.delenv("VOICEAGENTS_DATABASE_URL", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    async with Store() as store:
        await store.agents.create(AgentDefinition(name="desk"))
        folder = tmp_path / "voiceagents"
        assert store.address == str(folder / "store.db")
        assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_store_in_memory_keeps_what_it_is_given_on_uvloop_too():
    async def use():
        async with Store("sqlite://") as store:
            made = await store.agents.create(AgentDefinition(name="desk"))
            assert await store.agents.get(made.id) == made

    with asyncio.Runner(loop_factory=pytest.importorskip("uvloop").new_event_loop) as runner:
        runner.run(use())


@pytest.mark.parametrize("name", ["notes.txt", "no/such/folder.db", "."])
async def test_a_path_that_is_no_database_is_named_and_left_alone(tmp_path, name):
    (tmp_path / "notes.txt").write_text(notes := "Some notes. " * 50)
    with pytest.raises(DatabaseError, match=f"The database {tmp_path}"):
        await Store(f"sqlite:///{tmp_path}/{name}").__aenter__()
    assert (tmp_path / "notes.txt").read_text() == notes


@pytest.mark.parametrize(
    "address",
    [
        "mysql://me:hunter2@127.0.0.1:{port}/x",
        "postgresql://me:hunter2@127.0.0.1:{port}/x",
        "postgres://me:x@hunter2@127.0.0.1:{port}/x",
        "postgresql://me:hunter2/#?@127.0.0.1:{port}/x",
        "postgresql://me:hunter2",
        "postgresql://127.0.0.1:{port}/x?password=hunter2",
        "password=hunter2",
    ],
)
async def test_no_error_shows_the_password(address):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises((ConfigError, DatabaseError)) as caught:
            await Store(address.format(port=unheard.getsockname()[1])).__aenter__()
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert "VOICEAGENTS_DATABASE_URL" in str(caught.value)


@postgresql_only
async def test_postgresql_takes_libpqs_options_and_says_when_a_password_is_wrong(url):
    async with Store(url.replace("postgresql:", "postgres:") + "?sslmode=disable") as store:
        assert PASSWORD not in repr(store)
    with pytest.raises(DatabaseError, match="authentication failed"):
        await Store(url.replace(PASSWORD, "not-this")).__aenter__()


@pytest.mark.slow
def test_the_package_and_its_help_import_no_database_or_telemetry_library():
    program = "import sys, voiceagents.cli as c; c.make_parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "voiceagents.cli.commands.calls" in loaded
    assert not {"sqlalchemy", "alembic", "prometheus_client", "opentelemetry"} & set(loaded)


async def test_a_long_old_record_is_counted_whole_and_a_damaged_one_is_passed_over(
    url, request, caplog
):
    dump = Path(__file__).with_name("format-0002.sql").read_text("utf-8")
    error = '[["events",{"type":"error","time":1,"source":"llm","message":"No."}]]'
    parts = [("0" * 32, 0, '[["events",{"ty'), *(("1" * 32, n, error) for n in range(2500))]
    copies = "".join(
        "INSERT INTO voiceagents_calls (id, call_id, started_at, setup, summary) "
        f"SELECT '{digit * 32}', '', started_at, setup, summary FROM voiceagents_calls LIMIT 1;"
        for digit in "01"
    )
    more = (
        f"INSERT INTO voiceagents_call_entries (call, number, entries) VALUES {str(parts)[1:-1]};"
    )
    restore(dump + copies + more, url, request)
    async with Store() as store, Store() as other:
        found = (await store.calls.list()).calls
        assert (await other.calls.list(worst_wait=0.4)).total == 1
    assert sorted(call.errors for call in found) == [0, 0, 2500]
    assert f"{'0' * 32} is damaged" in caplog.text


@pytest.mark.slow
def test_a_module_is_an_attribute_of_the_package_without_an_import_of_its_own():
    program = "import voiceagents; print(voiceagents.errors.ConfigError is voiceagents.ConfigError)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "True"
