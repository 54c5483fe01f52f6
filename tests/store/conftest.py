import asyncio
import contextlib
import io
import json
import shlex

import pytest

from tests.support.postgres import Postgres, find_programs
from tests.support.programs import missing
from tests.support.store import POSTGRESQL, parser
from voiceagents import Store
from voiceagents.cli import _run
from voiceagents.cli.output import Printer


@pytest.fixture(scope="session")
def postgres():
    if not find_programs():
        missing("no PostgreSQL: install the postgresql package")
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", POSTGRESQL])
def url(request, tmp_path, monkeypatch):
    if request.param == "sqlite":
        made = f"sqlite:///{tmp_path}/store.db"
    else:
        made = request.getfixturevalue("postgres").empty_database()
    monkeypatch.setenv("VOICEAGENTS_DATABASE_URL", made)
    return made


@pytest.fixture
def store(url):
    """It is opened on one event loop and used on another, as it may be in a program."""
    opened = Store(url)
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(opened.open())
        yield opened
        runner.run(opened.aclose())


@pytest.fixture
def command(url, tmp_path, monkeypatch):
    """Runs a command line in this process, which saves a second each. Its errors are raised."""
    monkeypatch.chdir(tmp_path)

    async def run(line, *more):
        args = parser().parse_args([*shlex.split(line), *map(str, more)])
        out = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
        with contextlib.redirect_stdout(out):
            await _run(args, Printer(out, as_json=args.json))
        text = out.buffer.getvalue().decode()
        return json.loads(text) if args.json else text

    return run
