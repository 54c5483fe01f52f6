"""The command, as a process of its own."""

import asyncio
import json
import os
import pty
import signal
import sys
import termios
from contextlib import asynccontextmanager
from subprocess import DEVNULL, PIPE

import pytest

from tests.support.pulse import pulse_server
from tests.support.waiting import eventually

APP = r"""
from voiceagents import Agent, VoiceApp
from voiceagents.testing import ScriptedLLM, SimulatedTTS

def on_enter(ctx):
    print("The app prints.")
    ctx.say("Hello \x1b]0;owned\x07\x9b2J there. " + "I go on. " * 200)

app = VoiceApp(Agent(on_enter=on_enter), stt=None, llm=ScriptedLLM({}), tts=SimulatedTTS())
"""
IMPATIENT = """
from voiceagents_plugins.microphone import streams
streams.PATIENCE, streams.CLOSING = 1, 0.3
"""
NO_SUCH_MODEL = ("--llm", "absent")  # loading it would give an error of its own


@pytest.fixture
def app(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    return str(tmp_path / "app.py")


@asynccontextmanager
async def console(env, *arguments, terminal=None):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "voiceagents", "console", *arguments),
        env=env | {"TERM": "xterm"},
        stdin=terminal or DEVNULL,
        stdout=terminal or PIPE,
        stderr=terminal or PIPE,
    )
    try:
        async with asyncio.timeout(90):
            yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def finished(env, *arguments):
    async with console(env, *arguments) as process:
        out, errors = await process.communicate()
    return process.returncode, out.decode(), errors.decode()


class Terminal:
    def __init__(self):
        self.keyboard, self.device = pty.openpty()
        self.shown = bytearray()

    def __enter__(self):
        self._mode = termios.tcgetattr(self.device)
        asyncio.get_running_loop().add_reader(self.keyboard, self._read)
        return self

    def __exit__(self, *_):
        asyncio.get_running_loop().remove_reader(self.keyboard)
        os.close(self.keyboard)
        os.close(self.device)

    def _read(self):
        self.shown.extend(os.read(self.keyboard, 65536))

    @property
    def as_it_was(self):
        return termios.tcgetattr(self.device) == self._mode and os.get_blocking(self.device)

    async def shows(self, text):
        await eventually(lambda: text.encode() in self.shown)

    async def press(self, key, then_shows):
        self.shown.clear()
        os.write(self.keyboard, key.encode())
        await self.shows(then_shows)


async def test_devices_are_listed_with_no_model_loaded(pulse):
    code, out, _ = await finished(pulse.env, "--list-devices", "--json", *NO_SUCH_MODEL)
    devices = [json.loads(line) for line in out.splitlines()]
    assert code == 0
    assert {(d["kind"], d["name"]) for d in devices if d["default"]} == {
        ("input", "default"),
        ("output", "default"),
    }
    assert "usb_headset" in {device["name"] for device in devices}


async def test_with_no_device_it_says_what_to_install_before_loading_a_model(pulse, tmp_path):
    env = pulse.env | {"PULSE_SERVER": f"unix:{tmp_path}/no-server"}
    code, _, errors = await finished(env, *NO_SUCH_MODEL)
    (line,) = errors.splitlines()
    assert code == 1 and "No microphone" in line and "apt install libasound2-plugins" in line


async def test_with_no_sound_library_it_says_what_to_install_before_loading_a_model(
    pulse, tmp_path
):
    (tmp_path / "app.py").write_text(
        APP + "import ctypes.util\nctypes.util.find_library = lambda name: None\n"
    )
    code, _, errors = await finished(pulse.env, str(tmp_path / "app.py"), *NO_SUCH_MODEL)
    (line,) = errors.splitlines()
    assert code == 1 and "apt install libportaudio2" in line


async def test_keys_mute_interrupt_and_quit_and_the_agents_text_cannot_drive_the_terminal(
    pulse, app
):
    with Terminal() as terminal:
        async with console(pulse.env, app, terminal=terminal.device) as process:
            await terminal.shows("there.")
            assert b"speaking" in terminal.shown and not terminal.as_it_was
            assert b"\x1b]" not in terminal.shown and "\x9b".encode() not in terminal.shown
            await terminal.press("m", then_shows="MUTED")
            await terminal.press("m", then_shows="····")
            await terminal.press("i", then_shows="(cut off)")
            assert b"\x1b]" not in terminal.shown
            await terminal.press("q", then_shows="")
            assert await process.wait() == 0
        assert terminal.as_it_was


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGHUP, 0)])
async def test_a_signal_leaves_the_terminal_as_it_was(pulse, app, number, code):
    with Terminal() as terminal:
        async with console(pulse.env, app, terminal=terminal.device) as process:
            await terminal.shows("speaking")
            process.send_signal(number)
            assert await process.wait() == code
        assert terminal.as_it_was
        await eventually(lambda: b"\x1b[J" in terminal.shown.rpartition(b"q quit")[2])


async def test_with_no_terminal_json_is_all_that_is_printed_until_it_is_told_to_stop(pulse, app):
    async with console(pulse.env, app, "--json", "--no-echo-cancellation") as process:
        while json.loads(await process.stdout.readline())["type"] != "agent_caption":
            pass
        process.terminate()
        out, errors = await process.communicate()
    assert [json.loads(line)["type"] for line in out.splitlines()][-1] == "closed"
    assert b"The app prints." in errors and b"half duplex" in errors and b"\x1b" not in errors
    assert process.returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_sound_server_that_dies_or_freezes_ends_the_command_with_one_clear_line(
    tmp_path, fate
):
    (app := tmp_path / "app.py").write_text(APP + IMPATIENT)
    with pulse_server() as pulse:
        async with console(pulse.env, app, "--json") as process:
            while json.loads(await process.stdout.readline())["type"] != "agent_caption":
                pass
            pulse.process.send_signal(fate)
            _, errors = await process.communicate()
    (line,) = errors.decode().partition("The app prints.\n")[2].splitlines()
    assert process.returncode == 1 and "device 'default' has stopped" in line
