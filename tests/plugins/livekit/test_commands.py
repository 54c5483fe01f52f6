import asyncio
import json
import logging
import subprocess
import sys

import pytest

from tests.support.ports import free_port
from tests.support.room_tones import GREETING, tone_app
from voiceagents import ConfigError
from voiceagents_plugins.livekit import LiveKitError, RoomOptions, Server, join


async def test_the_room_command_prints_events_leaks_no_key_and_leaves_with_the_caller(stage):
    flags = ("--room", stage.room, "--grace", "0", "--json", "--verbose")
    command = await stage.command("room", *flags)
    await command.logs("Ready")
    caller = await stage.person()
    await caller.reads(GREETING)
    await caller.say("hello")
    await caller.reads("Hi there.")
    await caller.leave()
    assert await command.status() == 0
    events = [json.loads(line) async for line in command.process.stdout]
    assert [e["text"] for e in events if e["type"] == "user_message"] == ["hello"]
    assert events[-1]["reason"] == "hang_up"
    for secret in ("eyJ", stage.server.secret, stage.server.env["LIVEKIT_API_KEY"]):
        assert secret not in command.log + str(events)


async def test_a_bad_setting_gives_one_line_with_the_cure(stage):
    room = ("room", "--room", "any")
    commands = {
        "Not set: LIVEKIT_API_KEY. Export": await stage.command(*room, LIVEKIT_API_KEY=""),
        "Check LIVEKIT_API_KEY": await stage.command("worker", LIVEKIT_API_SECRET="mistaken"),
        "Start the server": await stage.command(*room, LIVEKIT_URL=f"ws://127.0.0.1:{free_port()}"),
    }
    for cure, command in commands.items():
        assert await command.status() == 1
        (line,) = command.log.splitlines()
        assert cure in line and "mistaken" not in line


async def test_joining_with_the_wrong_secret_says_so(stage):
    wrong = Server(stage.server.url, stage.server.env["LIVEKIT_API_KEY"], "mistaken" * 5)
    with pytest.raises(LiveKitError, match="refused the keys"):
        await asyncio.wait_for(join(tone_app(), stage.room, server=wrong), 60)


@pytest.mark.parametrize("url", ["hunter2", "ws://", "ws://a:hunter2@127.0.0.1", "ws://[hunter2"])
def test_a_bad_address_is_refused_without_being_repeated(url):
    with pytest.raises(ConfigError, match="ws://HOST") as caught:
        Server(url, "key", "secret")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("options", [{"grace": -1}, {"participant": "one", "everyone": True}])
def test_options_that_cannot_work_are_refused(options):
    with pytest.raises(ConfigError):
        RoomOptions(**options)


def test_a_token_in_the_sdks_log_is_blotted_out(caplog):
    token = Server("ws://127.0.0.1", "key", "secret" * 6).token().to_jwt()
    logging.getLogger("livekit").error("refreshed: %s", token)
    assert caplog.messages == ["refreshed: [hidden]"]


@pytest.mark.slow
def test_the_commands_help_does_not_import_the_sdk():
    modules = ", ".join(f"voiceagents_plugins.livekit.commands.{c}" for c in ("room", "worker"))
    code = f"import sys, {modules}; sys.exit('livekit' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
