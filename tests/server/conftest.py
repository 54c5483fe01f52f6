import numpy as np
import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.support.browser import chromium, find_chromium
from tests.support.programs import missing
from tests.support.waiting import PATIENCE
from tests.support.web import tone
from voiceagents import AudioFrame, write_wav


@pytest.fixture(autouse=True)
def no_secrets_from_the_shell(monkeypatch):
    for name in ("TOKEN", "SIGNING_KEY", "DEVELOPER_KEY"):
        monkeypatch.delenv(f"VOICEAGENTS_{name}", raising=False)
    for name in ("AUTH_TOKEN", "SHARED_KEY"):
        monkeypatch.delenv(f"TWILIO_{name}", raising=False)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser(tmp_path_factory):
    """One Chromium for a file's tests. Its microphone gives one tone, and then silence."""
    if not find_chromium():
        missing("no Chromium: install Debian's chromium package")
    path = tmp_path_factory.mktemp("microphone") / "tone.wav"
    silence = AudioFrame(np.zeros(24_000, np.int16), 48_000)
    write_wav(path, AudioFrame.join([silence, tone(700, 0.6, 48_000), silence]))
    expect.set_options(timeout=1000 * PATIENCE)
    async with chromium(
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={path}%noloop",
        "--host-resolver-rules=MAP voice.test 127.0.0.1",
        "--no-proxy-server",
    ) as running:
        yield running
