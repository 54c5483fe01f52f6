"""Whole calls on the embedded models and the real clock. The first run downloads the models."""

import asyncio
import math

import numpy as np
import pytest
import soundfile

from tests.support.command import EXAMPLES, events, run
from tests.support.openai_server import OpenAIServer, calls, says
from tests.support.recordings import recordings
from voiceagents import (
    Agent,
    AgentSession,
    AgentStateEvent,
    AudioFrame,
    FileTransport,
    Limits,
    NotUnderstoodEvent,
)
from voiceagents.testing import ScriptedLLM, Simulation, on_virtual_time
from voiceagents_plugins import piper, silero, whisper

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("downloaded")]

EARS, VOICE, CALLER = whisper.STT(), piper.steady(), piper.steady("en_US-john-medium")
PATIENT = Limits(first_sound=math.inf, gap=math.inf)  # these tests are not about speed
STEADY = "--tts", "piper_steady"  # or a word could be misheard by chance
STORY = (
    "Once upon a time there was a small village by the sea. Every morning the boats went out "
    "before sunrise, and every evening they came home. The last word of this story is elephant."
)


@pytest.fixture(scope="module")
def downloaded():
    for model in (EARS, VOICE, CALLER):
        asyncio.run(model.load())


async def synthesised(text):
    return AudioFrame.join([frame async for frame in CALLER.synthesize(text)])


async def agents_side(recording, start=0.0, end=None):
    rate = recording.sample_rate
    part = recording.samples[round(start * rate) : end and round(end * rate), 1]
    return (await EARS.transcribe(AudioFrame(part, rate))).text.lower()


def read_call(path):
    return AudioFrame(*soundfile.read(path, dtype="int16"))


def test_a_spoken_question_is_heard_and_its_answer_can_be_transcribed_back(tmp_path):
    result = run(
        "call",
        "--say",
        "What is the capital of France?",
        *STEADY,
        "--json",
        "--output",
        tmp_path / "call.wav",
    )
    assert "capital of france" in events(result, "user_message")[0]["text"].lower()
    assert "paris" in events(result, "agent_message")[0]["text"].lower()
    assert len(events(result, "turn_metrics")) == 1
    assert "paris" in asyncio.run(agents_side(read_call(tmp_path / "call.wav")))


async def test_real_speech_stops_a_real_voice_and_history_is_what_was_heard():
    class Rude(FileTransport):
        """It takes the word "morning" for the end of the agent's turn."""

        def notify(self, event):
            cue = event.type == "agent_caption" and "morning" in event.text
            super().notify(AgentStateEvent("listening", "") if cue else event)

    line = Rude([await synthesised("Wait, please stop talking.")])
    session = AgentSession(stt=EARS, tts=VOICE, llm=ScriptedLLM({"": "Of course."}), limits=PATIENT)
    await session.run(Agent(greeting=STORY), line)
    cut, said, answer = session.history.messages
    assert cut.interrupted and "morning" in cut.text and "elephant" not in cut.text
    assert "stop talking" in said.text.lower() and answer.text == "Of course."
    committed = next(
        e.time for e in [e async for e in session.events()] if e.type == "user_message"
    )
    heard = await agents_side(line.recording, end=committed)
    assert abs(len(heard.split()) - len(cut.text.split())) <= 2


def pitch(recording, start, end):
    """The median fundamental of the loud 40 ms frames, by autocorrelation."""
    rate = recording.sample_rate
    part = recording.to_float()[round(start * rate) : round(end * rate), 1]
    frames = part[: len(part) // 960 * 960].reshape(-1, 960)
    loud = frames[frames.std(axis=1) > 0.5 * frames.std(axis=1).max()]
    lags = [np.correlate(f, f, "full")[959:][rate // 350 : rate // 70].argmax() for f in loud]
    return rate / (np.median(lags) + rate // 350)


def test_the_restaurant_covers_a_slow_tool_and_hands_off_to_another_voice(tmp_path):
    (app := tmp_path / "app.py").write_text(
        (EXAMPLES / "restaurant.py").read_text().replace("piper:", "piper_steady:")
        + "\nhost.speculate = False  # the server's script is in order\n"
    )
    with OpenAIServer() as server:
        server.chat += [calls("find_table", party=2, time="19:00"), says("Yes, a table is free.")]
        server.chat += [calls("to_billing"), says("What is your question?")]
        turns = "--say", "Do you have a table for two?", "--say", "I have a question about my bill."
        result = run(
            "call",
            app,
            "--llm",
            "openai",
            *turns,
            *STEADY,
            "--json",
            "--output",
            tmp_path / "call.wav",
            env=server.env,
        )
    story = events(result, "tool_call", "filler", "tool_result", "handoff", "closed")
    assert [e["type"] for e in story] == [
        "tool_call",
        "filler",
        "tool_result",
        "tool_call",
        "tool_result",
        "handoff",
        "closed",
    ]
    began, _, found, _, _, handed, end = (event["time"] for event in story)
    recording = read_call(tmp_path / "call.wav")
    assert "moment" in asyncio.run(agents_side(recording, began, found))
    assert "question" in asyncio.run(agents_side(recording, handed))
    assert pitch(recording, 0, handed) > 1.3 * pitch(recording, handed, end)


def test_the_node_example_speaks_with_no_llm():
    result = run(
        "call", EXAMPLES / "custom_nodes.py", "--say", "The weather is lovely today.", "--json"
    )
    (said,) = events(result, "agent_message")
    assert said["text"].startswith("YOU SAID") and "LOVELY" in said["text"]


def test_the_retrieval_example_gives_the_model_the_matching_note():
    with OpenAIServer() as server:
        run(
            "chat",
            EXAMPLES / "retrieval.py",
            "--llm",
            "openai",
            typed="Where can I park?\n",
            env=server.env,
        )
    prompt = str(server.bodies()[0]["messages"])
    assert "town hall" in prompt and "Sundays" not in prompt


def test_an_llm_that_cannot_call_tools_refuses_an_agent_with_tools_at_start():
    llm = "--llm", "local:HuggingFaceTB/SmolLM2-135M-Instruct"
    result = run("chat", EXAMPLES / "restaurant.py", *llm, typed="Book a table.\n")
    assert (result.returncode, result.stdout) == (1, "")
    assert "cannot call tools" in result.stderr


async def played_into_a_call(audio, greeting=""):
    """Real VAD and STT on virtual time, which stands still while a model works."""
    options = {"vad": silero.VAD(), "stt": EARS, "turn_detector": None, "limits": PATIENT}
    async with Simulation(Agent(greeting=greeting), **options) as call:
        await call.pause(0.5)
        await call.play(audio)
        await call.until_done()
    return call


@on_virtual_time
async def test_a_short_word_is_one_turn_or_now_and_then_reported_as_not_understood():
    """The guard against noises drops about one real word in a hundred, which Whisper misheard."""
    calls = [(row["text"], await played_into_a_call(audio)) for row, audio in recordings("short/")]
    lost = [(text, call) for text, call in calls if len(call.transcript) != 1]
    assert len(lost) <= len(calls) // 50
    for text, call in lost:
        assert text not in ("yes", "no", "stop")
        assert not call.transcript and call.of(NotUnderstoodEvent)


@on_virtual_time
async def test_no_noise_is_a_turn_or_ends_a_reply():
    for row, audio in recordings("noise/"):
        assert (await played_into_a_call(audio, STORY)).transcript == [("assistant", STORY)], row[
            "file"
        ]
        assert (await played_into_a_call(audio)).transcript == [], row["file"]
