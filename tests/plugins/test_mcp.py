"""MCP toolsets against real server processes. A start takes a second, so the tests are long."""

import asyncio
import json
import re
import sys
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.support.ports import free_port
from tests.support.waiting import eventually
from voiceagents import Agent, ConfigError, TextTransport, ToolError, ToolResultEvent, VoiceApp
from voiceagents.testing import ScriptedLLM, Simulation, call_tool
from voiceagents_plugins import mcp
from voiceagents_plugins.mcp import connection

HEADERS = {"Authorization": "Bearer a-token-for-the-mcp-server"}


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal"


@pytest.fixture
def command(journal):
    return [sys.executable, Path(__file__).parents[1] / "support" / "mcp_server.py", journal]


async def use(toolset, name, **arguments):
    return await next(tool for tool in toolset if tool.name == name).run(json.dumps(arguments))


@asynccontextmanager
async def over_http(command, port):
    async def listening():
        with suppress(OSError):
            (await asyncio.open_connection("127.0.0.1", port))[1].close()
            return True

    process = await asyncio.create_subprocess_exec(*command, str(port))
    try:
        await eventually(listening)
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


@pytest.mark.slow
async def test_a_servers_tools_are_made_fit_for_a_model_and_a_call(command, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-the-child")
    options = {"env": {"GIVEN": "yes"}, "read_only": ["numbers"], "timeout": 0.5}
    toolset = mcp.Toolset(command, shared=True, **options)
    assert not list(toolset)
    async with aclosing(toolset):
        await toolset.load()
        await toolset.load()
        tools = {tool.name: tool for tool in toolset}
        assert len(tools) == 14 and all(re.fullmatch(r"[\w-]{1,64}", name) for name in tools)
        assert await use(toolset, "tables_list", day="é") == 'tables.list {"day": "\\u00e9"}'
        reads = {await use(toolset, name) for name in tools if name.startswith("files_read")}
        assert reads == {"files.read {}", "files_read {}"}
        assert [name for name, tool in tools.items() if tool.read_only] == ["numbers"]
        assert len(tools["huge"].spec.description) < 2100

        assert (await use(toolset, "huge")).endswith("x [492000 more characters were left out]")
        assert await use(toolset, "numbers") == '{"free": 3}'
        assert (await use(toolset, "picture")).splitlines() == [
            "[Left out, as it is not text: image/png]",
            "A note.",
            "[A link to menu: file:///menu]",
        ]
        for name, message in {"refuse": "closed", "broken": "such day$", "slow": "Timed"}.items():
            with pytest.raises(ToolError, match=message):
                await use(toolset, name)

        environment = json.loads(await use(toolset, "environment"))
        assert environment["GIVEN"] == "yes" and "OPENAI_API_KEY" not in environment
    assert not psutil.pid_exists(environment["pid"])


@pytest.mark.slow
async def test_each_call_has_a_process_of_its_own_whose_death_in_a_write_is_reported(
    command, journal
):
    def pids(call):
        results = [getattr(each, "event", each) for each in call.events]
        outputs = [each.output for each in results if isinstance(each, ToolResultEvent)]
        return [json.loads(output)["pid"] for output in outputs if output.startswith("{")]

    async def ask(call, text):
        call.send(text)
        await eventually(lambda: call.transcript[-2:-1] == [("user", text)])

    llm = ScriptedLLM(
        {
            "Book": (call_tool("book", die=True), "I could not confirm that."),
            "Look": (call_tool("environment"), "It is there."),
            "Delegate": (call_tool("clerk", task="Look."), "So it is."),
        },
        delay=0,
    )
    toolset = mcp.Toolset(command)
    clerk = Agent(id="clerk", description="Looks.", tools=[toolset])
    agent = Agent(tools=[toolset], delegates=[clerk])
    async with VoiceApp(agent, llm=llm) as app, Simulation(app) as call, Simulation(app) as other:
        await asyncio.gather(ask(call, "Look."), ask(other, "Look."))
        await ask(other, "Delegate.")
        await other.hang_up()
        (own,), (others, delegates) = pids(call), pids(other)
        assert own != others == delegates
        await eventually(lambda: not psutil.pid_exists(others))
        assert psutil.pid_exists(own)

        call.send("Book it.")
        await call.until(lambda: len(call.of(ToolResultEvent)) == 2)
        await call.until_speaking()
        result = call.of(ToolResultEvent)[-1]
        assert result.is_error and "not known" in result.output
    assert journal.read_text().split() == [*["environment"] * 3, "book"]
    assert not [each for each in psutil.Process().children() if str(journal) in each.cmdline()]


@pytest.mark.slow
async def test_a_read_is_repeated_and_a_death_between_calls_costs_a_write_nothing(command, journal):
    async with aclosing(mcp.Toolset(command, trust_hints=True, shared=True)) as toolset:
        await toolset.load()
        assert await use(toolset, "look", die=True) == 'look {"die": true}'
        pid = json.loads(await use(toolset, "environment"))["pid"]
        psutil.Process(pid).kill()
        await eventually(lambda: not toolset._server.held[None].alive)
        assert await asyncio.gather(use(toolset, "book"), use(toolset, "book")) == ["book {}"] * 2
    assert journal.read_text().split() == ["look", "look", "environment", "book", "book"]


@pytest.mark.slow
async def test_an_http_server_of_either_era_may_die_and_return(command, journal, monkeypatch):
    url = f"http://127.0.0.1:{(port := free_port())}/mcp"
    toolset = partial(mcp.Toolset, url, headers=HEADERS)
    modern, sessions = toolset(prefix="new_", shared=True), toolset(prefix="old_")
    legacy = partial(connection.Client, mode="legacy")
    async with aclosing(modern), aclosing(sessions):
        async with over_http(command, port) as process:
            await modern.load()
            monkeypatch.setattr(connection, "Client", legacy)
            await sessions.load()
            assert await use(sessions, "old_look") == "look {}"
            with pytest.raises(ToolError, match="not known"):
                await use(modern, "new_book", die=True)
            await process.wait()
        with pytest.raises(ToolError, match="nothing was done"):
            await use(modern, "new_book")
        async with over_http(command, port):
            assert await use(modern, "new_book") == await use(sessions, "old_book") == "book {}"
            assert journal.read_text().split() == ["look", "book", "book", "book"]
            await mistakes_stop_the_load(url)
            await writes_wait_for_approval(url, journal)


async def mistakes_stop_the_load(url):
    for message, options in {
        r"no tool 'bok'\. It has: book, look": {"headers": HEADERS, "needs_approval": ["bok"]},
        r"at 127\.0\.0\.1:\d+ cannot be used .* headers=": {},
    }.items():
        async with aclosing(mcp.Toolset(f"{url}?key=private", **options)) as toolset:
            with pytest.raises(ConfigError, match=message) as raised:
                await toolset.load()
            assert "private" not in str(raised.value)


async def writes_wait_for_approval(url, journal):
    toolset = mcp.Toolset(
        url, headers=HEADERS, only=["book", "look"], read_only=["look"], needs_approval=True
    )
    llm = ScriptedLLM({"": ([call_tool("look"), call_tool("book")], "Not booked.")}, delay=0)
    journal.write_text("")
    async with VoiceApp(Agent(tools=[toolset]), llm=llm, approver=lambda *_: False) as app:
        await app.run(TextTransport(["Book it."]))
        assert [tool.name for tool in toolset] == ["book", "look"]
    assert journal.read_text().split() == ["look"]


@pytest.mark.parametrize(
    ("server", "message"),
    [
        (["no-such-program-here"], "run by no-such-program-here cannot be used .*No such file"),
        ([sys.executable, "-c", "pass"], "cannot be used .*Check the command"),
        ([sys.executable, "-c", "import sys; sys.stdin.read()"], "no answer within"),
    ],
)
async def test_a_server_that_does_not_start_is_named(server, message):
    async with aclosing(mcp.Toolset(server, connect_timeout=0.3)) as toolset:
        with pytest.raises(ConfigError, match=message):
            await toolset.load()


def test_settings_that_cannot_work_are_refused_at_once(monkeypatch):
    with pytest.raises(ConfigError, match="command as a list"):
        mcp.Toolset("python server.py")
    with pytest.raises(ConfigError, match="for a command"):
        mcp.Toolset("http://127.0.0.1/mcp", env={"KEY": "x"})
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(ConfigError, match=r"pip install 'voiceagents\[mcp\]'"):
        mcp.Toolset(["server"])
