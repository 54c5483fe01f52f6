"""Running the manual's code and the examples with simulated models and no network."""

import asyncio
import json
import socket

import pytest

from voiceagents import Fallback, testing
from voiceagents.models.registry import BASES, ModelPool, create
from voiceagents.session.resources import ResourceLoader


def answer(request):
    if not request.output_schema:
        return "Fine."
    fields = request.output_schema["properties"].items()
    return json.dumps({key: "Fine." if of["type"] == "string" else 1 for key, of in fields})


SIMULATED = {
    "vad": testing.SimulatedVAD,
    "stt": testing.SimulatedSTT,
    "tts": testing.SimulatedTTS,
    "turn_detector": testing.SimulatedTurnDetector,
    "realtime": lambda: testing.ScriptedRealtime(answer, delay=0),
    "llm": lambda: testing.ScriptedLLM(answer, delay=0),
}


@pytest.fixture
def offline(monkeypatch, tmp_path):
    async def stand_in(pool, kind, spec):
        """The real model is made, which checks its name and options, but is never loaded."""
        if spec is None or type(spec).__module__.startswith(testing.__name__):
            return spec
        for each in spec.models if isinstance(spec, Fallback) else [spec]:
            assert isinstance(create(kind, each) if isinstance(each, str) else each, BASES[kind])
        return SIMULATED[kind]()

    monkeypatch.setattr(ModelPool, "get", stand_in)
    monkeypatch.setattr(ResourceLoader, "load", lambda *_: asyncio.sleep(0))
    for module, function in ((socket.socket, "connect"), (socket, "getaddrinfo")):
        monkeypatch.setattr(module, function, lambda *_, **__: pytest.fail("It used the network."))
    monkeypatch.setenv("VOICEAGENTS_DATABASE_URL", "sqlite://")
    for vendor in ("OPENAI", "DEEPGRAM", "CARTESIA"):
        monkeypatch.setenv(f"{vendor}_API_KEY", "unused")
    monkeypatch.chdir(tmp_path)
