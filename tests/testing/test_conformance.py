"""Our models and plain transports pass the suite, faulty ones do not, and a plugin is found."""

import asyncio
import copy
import subprocess
import sys
import zipfile
from contextlib import asynccontextmanager
from dataclasses import replace

import numpy as np
import pytest

from tests.support import openai_server as mock
from tests.support.command import EXAMPLES, environment
from voiceagents import TTS, AudioFrame, Fallback, FileTransport, TextTransport, Transcript, Word
from voiceagents.models.registry import create
from voiceagents.testing import (
    FarEnd,
    ScriptedLLM,
    SimulatedContinuousSTT,
    SimulatedSTT,
    SimulatedTTS,
    call_tool,
    check_llm,
    check_stt,
    check_transport,
    check_tts,
    on_virtual_time,
)
from voiceagents.testing.models import sound, words_in
from voiceagents.toolkit import Channel
from voiceagents_plugins import openai

SIMULATED = AudioFrame(np.concatenate([sound(0.3, "good"), sound(0.3, "morning")]), 16_000)
SCRIPT = {
    "France": "It is Paris.",
    "Japan": "It is Tokyo.",
    "weather": (call_tool("get_weather", city="Oslo"), "It snows."),
}


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: Fallback([model])])
@on_virtual_time
async def test_the_simulated_models_conform_alone_and_behind_a_fallback(wrap):
    await check_stt(wrap(SimulatedSTT()), SIMULATED, "good morning")
    await check_stt(wrap(SimulatedContinuousSTT()), SIMULATED, "good morning")
    await check_llm(wrap(ScriptedLLM(SCRIPT)))
    await check_tts(wrap(SimulatedTTS()))


@pytest.mark.slow
async def test_piper_conforms():
    await check_tts("piper")


@pytest.mark.slow
async def test_whisper_conforms():
    voice = create("tts", "piper_steady")
    await voice.load()
    speech = AudioFrame.join([frame async for frame in voice.synthesize("Good morning to you.")])
    await check_stt("whisper:tiny", speech, "good morning")


@pytest.mark.slow
async def test_the_local_llm_conforms():
    await check_llm("local:HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.mark.slow
async def test_the_openai_models_conform(monkeypatch):
    def chat(body, check=mock._chat):
        check(body)
        last = body["messages"][-1]["content"]
        if "weather" in last:
            return mock.calls("get_weather", city="Oslo")
        return mock.says(next((SCRIPT[key] for key in SCRIPT if key in last), "It snows."))

    def transcription(body, check=mock._transcription):
        check(body)
        return mock.hears(words_in(AudioFrame(np.frombuffer(body["file"][44:], np.int16), 16_000)))

    monkeypatch.setattr(mock, "_chat", chat)
    monkeypatch.setattr(mock, "_transcription", transcription)
    with mock.OpenAIServer() as server:
        await check_stt(openai.STT(base_url=server.url), SIMULATED, "good morning")
        await check_llm(openai.LLM(base_url=server.url))
        await check_tts(openai.TTS(base_url=server.url))


class Script(FarEnd):
    """The scripted transports take their turns, and hang up, by themselves."""

    def __init__(self, kind):
        self.lines = Channel()
        self.transport = kind(self.lines if kind is TextTransport else [self.speech])

    async def say(self, audio):
        pass

    async def type(self, text):
        self.lines.put(text)

    def heard(self):
        both = self.transport.recording
        return AudioFrame(both.samples[:, 1], both.sample_rate)

    async def hang_up(self):
        self.lines.close()


def dialling(kind):
    @asynccontextmanager
    async def dial(app):
        caller = Script(kind)
        async with asyncio.TaskGroup() as group:
            group.create_task(app.run(caller.transport))
            yield caller

    return dial


@pytest.mark.parametrize("kind", [FileTransport, TextTransport])
@on_virtual_time
async def test_the_scripted_transports_conform(kind):
    await check_transport(dialling(kind))


class KeepsItsBuffer(SimulatedSTT):
    heard = ()

    async def stream(self, audio):
        async for frame in audio:
            self.heard = (*self.heard, frame)
        heard, self.heard = self.heard, ()
        yield Transcript(words_in(AudioFrame.join(heard)))


class KeepsWhatWasAbandoned(SimulatedSTT):
    def for_call(self):
        own = copy.copy(self)
        own.left = []
        return own

    async def stream(self, audio):
        heard = [*getattr(self, "left", ())]
        try:
            async for frame in audio:
                heard.append(frame)
        except asyncio.CancelledError:
            self.left = heard
            raise
        yield Transcript(words_in(AudioFrame.join(heard)))


class Rewritten(SimulatedContinuousSTT):
    def __init__(self, **changes):
        super().__init__()
        self.changes = changes

    def open_stream(self):
        stream = super().open_stream()
        right = stream.transcripts()
        stream.transcripts = lambda: (replace(part, **self.changes) async for part in right)
        return stream


class MixesCalls(ScriptedLLM):
    unsaid = ()

    async def generate(self, request):
        self.unsaid += (request,)
        for each in self.unsaid:
            async for output in super().generate(each):
                yield output
        self.unsaid = ()


class NeverFinal(SimulatedSTT):
    async def transcribe(self, audio):
        return Transcript(words_in(audio), final=False)


class LateWords(SimulatedTTS):
    async def stream(self, text):
        async for piece in text:
            yield await anext(self.synthesize(piece))
            yield Word(piece, 500, 900)


class WaitsForAll(SimulatedTTS):
    async def stream(self, text):
        yield await anext(self.synthesize("".join([piece async for piece in text])))


class Mute(TTS):
    async def synthesize(self, text):
        yield AudioFrame(np.zeros(100, np.int16), 16_000)


class NeverClears(FileTransport):
    async def clear(self):
        pass


class WrongRate(FileTransport):
    async def send(self, frame):
        await super().send(frame.convert(16_000))


@pytest.mark.parametrize(
    ("check", "report"),
    [
        (lambda: check_stt(KeepsItsBuffer(), SIMULATED, "good morning"), "calls at once stay"),
        (lambda: check_stt(KeepsWhatWasAbandoned(), SIMULATED, "good"), "an abandoned stretch"),
        (lambda: check_llm(MixesCalls(SCRIPT)), "(?s)calls at once stay.*an abandoned request"),
        (lambda: check_stt(NeverFinal(), SIMULATED, "good"), "last transcript was not final"),
        (lambda: check_stt(Rewritten(end=None), SIMULATED, "good"), "final transcript has no end"),
        (lambda: check_stt(Rewritten(end=99), SIMULATED, "good"), "each turn its own words: after"),
        (lambda: check_tts(LateWords()), "it timed"),
        (lambda: check_tts(WaitsForAll()), "before its text ends .*: it did not finish in time"),
        (lambda: check_tts(Mute()), "it gave no sound"),
        (lambda: check_llm(ScriptedLLM(SCRIPT | {"weather": "<call>"})), r"it called \[\]"),
        (lambda: check_llm(ScriptedLLM({"": "Paris."})), "for Japan it gave"),
        (lambda: check_transport(dialling(NeverClears)), r"clear\(\) dropped nothing"),
        (lambda: check_transport(dialling(WrongRate), timeout=5), "most of 'Welcome.'"),
    ],
)
@on_virtual_time
async def test_a_fault_is_named_in_the_report(check, report):
    with pytest.raises(AssertionError, match=report):
        await check()


@pytest.mark.slow
def test_a_plugin_that_is_installed_separately_is_found_by_name(tmp_path):
    plugin, site = EXAMPLES / "plugin", tmp_path / "site"
    assert sum(len(file.read_text().splitlines()) for file in plugin.glob("*.*")) < 60
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=plugin, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    check = (
        "import asyncio, sys, voiceagents.testing as t; asyncio.run(t.check_tts('beeps:660')); "
        "assert 'pytest' not in sys.modules"
    )
    env = environment(PYTHONPATH=str(site))
    subprocess.run([sys.executable, "-c", check], env=env, cwd=tmp_path, check=True)
