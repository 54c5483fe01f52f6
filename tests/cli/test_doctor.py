import os

import pytest

from tests.support.command import run
from tests.support.openai_server import OpenAIServer
from tests.support.ports import free_port
from tests.support.vendor_servers import Anthropic, Gemini, Groq

pytestmark = pytest.mark.slow

SETTINGS = ("LIVEKIT_", "TWILIO_", "VOICEAGENTS_", "HF_HUB_OFFLINE")
SECRET = "hush-hush-hush-hush"
START = "from voiceagents import *\nfrom voiceagents_plugins import openai\n"


@pytest.fixture
def doctor(tmp_path):
    """On a machine with no model and no sound, whose hub is a server that notes each request."""

    def findings(app, **variables):
        (tmp_path / "app.py").write_text(START + app)
        env = {name: "" for name in os.environ if name.startswith(SETTINGS)}
        env |= {"HF_HOME": str(tmp_path / "hub"), "HF_ENDPOINT": hub.url}
        env |= {"PULSE_SERVER": f"unix:{tmp_path}/none", "JACK_NO_START_SERVER": "1"}
        result = run("doctor", "app.py", cwd=tmp_path, env=env | variables)
        assert SECRET not in result.stdout + result.stderr and not hub.requests
        lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
        assert result.returncode == any(line.startswith("FAIL") for line in lines), result.stderr
        return lines

    with OpenAIServer() as hub:
        yield findings


def has(lines, start, cure=""):
    return any(line.startswith(start) and cure in line for line in lines)


def test_what_the_app_can_start_without_is_a_note_and_nothing_is_fetched_or_made(doctor, tmp_path):
    down = f"openai.LLM('m', base_url='http://127.0.0.1:{free_port()}/v1')"
    app = f"""
memory = Store("sqlite:///calls.db").memory(tenant="cafe")
app = VoiceApp(Agent(), stt=None, llm=Fallback([{down}, "openai"]), memory=memory)"""
    with OpenAIServer(api_key=SECRET) as server:
        lines = doctor(app, **server.env)
    assert not has(lines, "FAIL"), "\n".join(lines)
    assert has(lines, "note llm openai.LLM", "server is running") and has(lines, "ok llm openai")
    assert has(lines, "note tts piper: Not downloaded", "voiceagents download")
    assert has(lines, "ok keys", "OPENAI_API_KEY") and has(lines, "ok database", "calls.db")
    assert has(lines, "note worker", "LIVEKIT_URL") and any("console" in line for line in lines)
    assert not (tmp_path / "calls.db").exists()


def test_every_fault_is_found_in_one_run_with_its_cure(doctor):
    with OpenAIServer(api_key="the right key") as server:
        lines = doctor(
            "app = VoiceApp(Agent(), llm='openai', stt='wisper', turn_detector=None)",
            **server.env | {"OPENAI_API_KEY": SECRET},
            HF_HUB_OFFLINE="1",
            VOICEAGENTS_TOKEN="short",
            VOICEAGENTS_DATABASE_URL=f"postgresql://me:{SECRET}@127.0.0.1:{free_port()}/calls",
            LIVEKIT_URL=f"ws://127.0.0.1:{free_port()}",
            LIVEKIT_API_KEY="key",
            LIVEKIT_API_SECRET=SECRET,
        )
    for subject, cure in {
        "llm": "OPENAI_API_KEY",
        "stt": "whisper",
        "tts": "voiceagents download",
        "serve": "openssl rand",
        "database": "VOICEAGENTS_DATABASE_URL",
        "worker": "Start the server",
    }.items():
        assert has(lines, f"FAIL {subject}", cure), "\n".join(lines)


def test_each_vendor_in_use_is_asked_and_no_other(doctor):
    app = "app = VoiceApp(Agent(), stt=None, tts=None, llm=Fallback(['anthropic', 'gemini']))"
    with Anthropic() as claude, Gemini() as gemini, Groq() as groq:
        lines = doctor(app, **claude.env | gemini.env | groq.env | {"GEMINI_API_KEY": SECRET})
    assert has(lines, "ok llm anthropic") and has(lines, "note llm gemini", "GEMINI_API_KEY")
    assert has(lines, "ok keys", "GROQ_API_KEY") and claude.posts and not groq.requests


@pytest.mark.parametrize(("llm", "level"), [("", "FAIL"), ("llm=ScriptedLLM({})", "note")])
def test_a_realtime_model_that_is_down_fails_unless_a_cascade_backs_it(doctor, llm, level):
    app = f"""
from voiceagents.testing import *
models = dict(stt=SimulatedSTT(), tts=SimulatedTTS(), vad=SimulatedVAD(), turn_detector=None)
app = VoiceApp(Agent(), realtime="openai:gpt-realtime-2.1", **models, {llm})"""
    down = f"http://127.0.0.1:{free_port()}/v1"
    lines = doctor(app, OPENAI_BASE_URL=down, OPENAI_API_KEY=SECRET)
    assert has(lines, f"{level} realtime openai:gpt-realtime-2.1", "Check the"), "\n".join(lines)
    assert has(lines, "ok app"), "\n".join(lines)


def test_a_realtime_model_that_stands_in_as_the_llm_has_one_line(doctor):
    lines = doctor("""
from voiceagents.testing import *
models = dict(stt=SimulatedSTT(), tts=SimulatedTTS(), vad=SimulatedVAD(), turn_detector=None)
app = VoiceApp(Agent(), realtime=ScriptedRealtime({}), **models)""")
    assert has(lines, "ok realtime") and not has(lines, "ok llm"), "\n".join(lines)


def test_a_broken_app_file_is_one_finding_among_the_rest(doctor):
    lines = doctor("app = missing")
    assert has(lines, "FAIL app app.py, line 3: NameError") and has(lines, "ok serve")
