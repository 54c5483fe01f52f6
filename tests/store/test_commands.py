import json

import pytest

from tests.support.command import run
from tests.support.store import HOSTILE, parser, sqlite_only
from voiceagents import (
    CallDetails,
    ConfigError,
    ConflictError,
    NotFoundError,
    Store,
    VoiceAgentsError,
)
from voiceagents.cli.extras import stored_app

TOML = '''
[[agents]]
name = "desk"
instructions = """
Dites « bonjour » à Zoë.
Then take the café’s bookings, at €5 a head."""
delegates = ["clerk"]
metadata = { tenant = "acme", floor = 3 }

[[agents]]
name = "clerk"
description = "Files things."
'''


async def test_agents_are_created_listed_edited_and_deleted(command):
    create = "agents create desk --metadata tenant=a --metadata code=007 --instructions"
    assert (await command(create, HOSTILE)).startswith("Created desk")
    assert (await command(create, "Other.", "--if-missing")).startswith("Kept desk")
    with pytest.raises(ConflictError):
        await command(create, "Other.")
    await command("agents create desk --metadata tenant=b")
    listed = await command("agents list --json --metadata code=007")
    assert (listed["total"], [a["instructions"] for a in listed["agents"]]) == (1, [HOSTILE])
    assert "1 of 2" in await command("agents list --limit 1")
    id = listed["agents"][0]["id"]
    await command(f"agents update {id} --top-p 0.5 --tool a --config n=2 --set-metadata code=")
    with pytest.raises(ConflictError, match="at version 2"):
        await command(f"agents update {id} --top-p 0.1 --if-version 1")
    shown = await command("agents show desk --metadata tenant=a --json")
    wanted = {"top_p": 0.5, "tools": ["a"], "config": {"n": 2}, "metadata": {"tenant": "a"}}
    assert shown | wanted | {"instructions": HOSTILE} == shown
    for value in ("1", "true"):
        assert (await command(f"agents update {id} --config n={value}")).startswith("Updated")
    await command("agents delete desk --metadata tenant=a")
    assert "tenant" in await command("agents show desk")


@pytest.mark.parametrize("name", ["all.toml", "all.json"])
async def test_an_export_imports_into_another_database_unchanged(
    command, tmp_path, monkeypatch, name
):
    (tmp_path / "in.toml").write_text(TOML, "utf-8")
    assert await command("agents import in.toml") == "2 created, 0 updated, 0 unchanged.\n"
    await command("agents update desk --greeting", HOSTILE + "\r\n'''\"\"\"")
    await command(f"agents export {name} --metadata floor=3")
    before = await command("agents export --metadata floor=3")
    assert await command(f"agents import {name}") == "0 created, 0 updated, 2 unchanged.\n"
    monkeypatch.setenv("VOICEAGENTS_DATABASE_URL", f"sqlite:///{tmp_path}/other.db")
    await command("agents create clerk")  # it has another id here
    with pytest.raises(NotFoundError):
        await command("agents show desk")
    await command(f"agents import {name}")
    desk, clerk = [await command(f"agents show {each} --json") for each in ("desk", "clerk")]
    assert desk["delegates"] == [clerk["id"]]
    after = await command("agents export --metadata floor=3")
    assert after.partition("delegates")[0] == before.partition("delegates")[0]
    assert desk["greeting"] == HOSTILE + "\r\n'''\"\"\""


@sqlite_only
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
async def test_a_file_from_windows_imports_as_a_clean_one_does(command, tmp_path, encoding):
    (tmp_path / "clean.toml").write_text(TOML, "utf-8")
    (tmp_path / "saved.toml.txt").write_text(TOML, encoding, newline="\r\n")
    await command("agents import clean.toml")
    assert await command("agents import saved.toml.txt") == "0 created, 0 updated, 2 unchanged.\n"


async def test_an_import_with_any_fault_changes_nothing(command, tmp_path):
    await command("agents create old --instructions Before.")
    await command("agents update old --greeting Hello.")
    before = await command("agents list --json")
    for last, message in [
        ({"name": "b", "temperature": "hot"}, "Entry 3: The agent 'b' has a bad temperature"),
        ({"name": "b", "delegates": ["nobody"]}, "delegates to 'nobody'"),
        ({"name": "b", "description": "B.", "delegates": ["b"]}, "circle"),
        ({"name": "new"}, "there twice"),
        ("text", "not an agent"),
    ]:
        entries = [{"name": "old", "instructions": "After."}, {"name": "new"}, last]
        (tmp_path / "in.json").write_text(json.dumps(entries))
        with pytest.raises(VoiceAgentsError, match=message):
            await command("agents import in.json")
    (tmp_path / "in.json").write_text('[{"name": "new"}, {"name": "old", "version": 1}]')
    with pytest.raises(ConflictError, match="the file has version 1"):
        await command("agents import in.json")
    assert await command("agents list --json") == before
    assert await command("agents import in.json --force") == "1 created, 1 updated, 0 unchanged.\n"


@sqlite_only
async def test_a_file_that_is_not_agents_is_refused_with_the_reason(command, tmp_path):
    for name, text, message in [
        ("a.json", '{"name": "a", "name": "b"}', "'name' is given twice"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.toml", "[[agents]]\nname = desk", "line 2"),
        ("a.toml", "[[agent]]\nname = 'desk'", "no list of agents"),
        ("a.toml", "llm = 'openai'\n[[agents]]\nname = 'desk'", "'llm' outside its agents"),
        ("a.toml", "", "no list of agents"),
    ]:
        (tmp_path / name).write_text(text)
        with pytest.raises(ConfigError, match=message):
            await command(f"agents import {name}")
    with pytest.raises(ConfigError, match="the database itself"):
        await command("agents export store.db")


@sqlite_only
async def test_prompts_and_memory_are_managed_from_the_command_line(command):
    await command("prompts save hello --text One")
    assert await command("prompts save hello --text Two") == "hello is at version 2.\n"
    assert await command("prompts show hello --version 1") == "One\n"
    agent = await command("agents create desk --prompt hello@1 --variable a=b --json")
    assert agent["prompt"] == {"id": "hello", "version": 1, "variables": {"a": "b"}}
    with pytest.raises(ConflictError, match="uses the prompt"):
        await command("prompts delete hello")
    await command("agents update desk --instructions Plain.")
    await command("prompts delete hello")
    await command("memory add --tenant t --caller ada", "Likes \x1b[2Jtea.")
    assert await command("memory list --tenant t --caller ada") == "Likes  [2Jtea.\n"
    assert await command("memory forget --tenant t --everyone") == "Deleted 1.\n"


@sqlite_only
async def test_the_agent_flag_keeps_to_the_agent_that_it_found_first(command):
    await command("agents create desk --metadata tenant=a --instructions First.")
    app = await stored_app(parser().parse_args(["chat", "--agent", "desk"]))
    await command("agents create desk --metadata tenant=b")
    assert (await app.agent_for(CallDetails())).instructions == "First."


APP = """
from voiceagents import Agent, VoiceApp
from voiceagents.testing import ScriptedLLM
app = VoiceApp(Agent(id="host"), llm=ScriptedLLM({"": "Fine."}, delay=0))
"""


@pytest.mark.slow
@sqlite_only
async def test_record_on_any_command_and_then_report_just_work(command, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    done = run("chat", "app.py", "--record", "--caller", "ada", typed="Hello\n")
    assert done.returncode == 0, done.stderr
    assert "ada" in await command("calls list")
    assert "Caller (typed): Hello" in await command("calls show")
    assert "Fine." in (tmp_path / (await command("calls report")).strip()).read_text()
    with pytest.raises(ConfigError, match="Say which calls"):
        await command("calls delete")
    assert await command("calls delete --older-than 1") == "Deleted 0.\n"
    assert await command("calls delete --caller ada") == "Deleted 1.\n"
    async with Store() as store:
        assert await store.calls.list() == ([], 0)
