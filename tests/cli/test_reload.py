import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.support.command import COMMAND, environment, run

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals"),
]

APP = """
import asyncio, sys
from voiceagents import Agent, VoiceApp
from words import WORD
print("loaded", WORD, type(asyncio.get_running_loop()).__module__, file=sys.stderr)
app = VoiceApp(Agent(), stt=None, llm=None, tts=None)
"""


@contextmanager
def serving(folder):
    (folder / "app.py").write_text(APP)
    (folder / "words.py").write_text("WORD = 'one'")
    with subprocess.Popen(
        [*COMMAND, "serve", folder / "app.py", "--port", "0", "--reload"],
        stderr=subprocess.PIPE,
        text=True,
        env=environment(),
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def log_until(process, words):
    log = ""
    while words not in log:
        line = process.stderr.readline()
        assert line, log
        log += line
    return log


def test_a_broken_edit_waits_for_the_next_and_sigterm_leaves_no_child(tmp_path):
    words = tmp_path / "words.py"
    with serving(tmp_path) as process:
        assert "loaded one uvloop" in log_until(process, "Ready")
        first = words.stat()
        words.write_text("WORD = 'two'")  # as if in the same second, which bytecode cannot tell
        os.utime(words, ns=(first.st_atime_ns, first.st_mtime_ns))
        assert "loaded two" in log_until(process, "Ready")
        words.write_text("WORD = (")
        assert "SyntaxError" in log_until(process, "Waiting for an edit")
        words.write_text("WORD = 'three'")
        assert "loaded three" in log_until(process, "Ready")
        (child,) = psutil.Process(process.pid).children()
        process.terminate()
        assert process.wait(30) == 0 and not child.is_running()


def test_ctrl_c_in_a_terminal_ends_both_quietly(tmp_path):
    with serving(tmp_path) as process:
        log_until(process, "Ready")
        (child,) = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(30) == 130 and not child.is_running()
        assert not process.stderr.read().strip()


def test_with_no_app_file_it_says_so():
    result = run("serve", "--reload")
    assert result.returncode == 1 and "Give an APP" in result.stderr
