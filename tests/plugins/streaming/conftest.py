import os

import pytest

from voiceagents.toolkit import pool


@pytest.fixture(autouse=True)
def no_vendor_from_the_shell(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "DEEPGRAM_", "CARTESIA_", "ELEVENLABS_")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(pool, "RETRIES", (0, 0.01, 0.01, 0.01))
