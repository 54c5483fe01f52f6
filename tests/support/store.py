"""What the store's tests share."""

import functools
import sqlite3
from contextlib import closing, contextmanager

import pytest

from voiceagents import Agent, CallDetails, TextTransport, VoiceApp
from voiceagents.cli import make_parser
from voiceagents.testing import ScriptedLLM

POSTGRESQL = pytest.param("postgresql", marks=pytest.mark.slow)
sqlite_only = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
postgresql_only = pytest.mark.parametrize("url", [POSTGRESQL], indirect=True)

HOSTILE = (
    "'); DROP TABLE voiceagents_agents; -- \" % _ \\ :name $1 ? "
    "</script><img src=x onerror=alert(1)> {{7*7}} {% raw %} {0} é😀"
)

parser = functools.cache(make_parser)


async def newest(store):
    [summary], _ = await store.calls.list(limit=1)
    return await store.calls.get(summary.id), await store.calls.audio(summary.id)


async def typed_call(store, text, **details):
    transport = TextTransport([text])
    transport.details = CallDetails(**details)
    llm = ScriptedLLM(lambda request: request.chat.last_user_text, delay=0, token_delay=0)
    await VoiceApp(Agent(), llm=llm, observers=[store.recorder()]).run(transport)


@contextmanager
def outage(url, request):
    """SQLite hangs, behind another writer. PostgreSQL drops and refuses connections."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as other:
            other.execute("BEGIN IMMEDIATE")
            yield
        return
    server, name = request.getfixturevalue("postgres"), url.rpartition("/")[2]
    server.sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    server.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")
    try:
        yield
    finally:
        server.sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def quick(script):
    return ScriptedLLM(script, delay=0, token_delay=0)


async def prompt_of(app, *lines, **details):
    """Hold a call, and return the system prompt of its last request."""
    transport = TextTransport(lines or ["Hello"])
    transport.details = CallDetails(**details)
    await app.run(transport)
    return app.options["llm"].requests[-1].messages()[0]["content"]
