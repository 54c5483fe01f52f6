"""Real plugins through the adapter. `make test-plugins` makes their environment and runs these."""

import asyncio
import itertools
from contextlib import AsyncExitStack, aclosing
from importlib.metadata import version

import numpy as np
import pytest
from livekit.plugins import openai
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.livekit_guests import LLMS, RECOGNISERS, VOICES
from tests.support.loopback import sounded, speech
from tests.support.openai_server import OpenAIServer, hears
from tests.support.room_tones import RATE, LoudnessVAD
from tests.support.waiting import eventually
from voiceagents import (
    Agent,
    AudioFrame,
    ChatContext,
    ChatMessage,
    ChatRequest,
    ConfigError,
    ModelError,
    ToolResultEvent,
    Word,
)
from voiceagents.testing import ScriptedLLM, Simulation, check_llm, check_stt, check_tts
from voiceagents_plugins.livekit_agents import LLM, STT, TTS

pytestmark = pytest.mark.slow
TEXT = "Your table is booked for seven tonight."
FRANCE = ChatRequest(ChatContext([ChatMessage("user", "What is the capital of France?")]))


def silence(seconds):
    return AudioFrame(np.zeros(round(seconds * RATE), np.int16), RATE)


async def everything(stream):
    return [item async for item in stream]


def test_the_extra_gives_a_current_release():
    assert tuple(map(int, version("livekit-agents").split(".")[:2])) >= (1, 8)


@pytest.mark.parametrize("name", LLMS)
async def test_an_llm_conforms(name):
    async with LLMS[name]() as (_, plugin):
        await check_llm(LLM(plugin))


@pytest.mark.parametrize("name", VOICES)
async def test_a_voice_conforms(name):
    async with VOICES[name]() as (_, plugin):
        await check_tts(TTS(plugin))


@pytest.mark.parametrize("name", RECOGNISERS)
async def test_a_recogniser_conforms(name):
    async with RECOGNISERS[name]() as (_, plugin):
        await check_stt(STT(plugin), speech("hello story"), "hello story")


@pytest.mark.parametrize(
    ("recogniser", "llm", "voice"), list(zip(RECOGNISERS, [*LLMS] * 2, [*VOICES] * 2, strict=True))
)
async def test_three_plugins_hold_a_call_with_a_tool(recogniser, llm, voice):
    def get_weather(city: str) -> str:
        """The weather in a city."""
        return f"Snow in {city}"

    async with AsyncExitStack() as stack:
        models = {}
        for kind, adapter, serve in (
            ("stt", STT, RECOGNISERS[recogniser]),
            ("llm", LLM, LLMS[llm]),
            ("tts", TTS, VOICES[voice]),
        ):
            _, plugin = await stack.enter_async_context(serve())
            models[kind] = await stack.enter_async_context(aclosing(adapter(plugin)))
        agent = Agent(tools=get_weather, augment=lambda ctx, chat: "Be brief.")
        async with Simulation(agent, vad=LoudnessVAD(), **models) as call:
            await call.play(speech("hello story", 0.2))
            await call.until_done()
            call.send("And the weather?")
            await call.until(lambda: len(call.transcript) == 4)
            await call.until_done()
    assert [text for _, text in call.transcript] == [
        *("hello story", "It snows.", "And the weather?", "It snows.")
    ]
    assert [event.output for event in call.of(ToolResultEvent)] == ["Snow in Oslo"]
    assert f"{llm}:{models['llm'].model}" in {used.model for used in call.session.usage.models}


@pytest.mark.parametrize("name", VOICES)
async def test_a_clause_sounds_at_once_with_its_timings(name):
    async with VOICES[name]() as (_, plugin), aclosing(TTS(plugin)) as tts:
        items = await everything(tts.synthesize_timed("Well then,"))
    assert sounded(
        [i for i in items if isinstance(i, AudioFrame) and i.samples.any()], "Well then,"
    )
    assert [item.text for item in items if isinstance(item, Word)] == ["Well", "then,"]


@pytest.mark.parametrize("name", VOICES)
async def test_many_calls_that_speak_at_once_each_get_their_own_words(name):
    async def spoken(text):
        audio = AudioFrame.join(await everything(tts.synthesize(text)))
        return sounded([AudioFrame(audio.samples[audio.samples > 0], 24_000)], text)

    texts = [f"Caller number{n} is next{n}" for n in range(12)]
    async with VOICES[name]() as (server, plugin), aclosing(TTS(plugin)) as tts:
        server.lag = 0.001
        assert await asyncio.gather(*map(spoken, texts)) == texts


async def test_more_calls_can_listen_than_livekits_own_session_has_connections():
    async with RECOGNISERS["assemblyai"]() as (server, plugin), aclosing(STT(plugin)) as stt:
        calls = [
            asyncio.create_task(everything(stt.open_stream().transcripts())) for _ in range(110)
        ]
        await eventually(lambda: server.open == 110)
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)
        await eventually(lambda: server.open == 0)


@pytest.mark.parametrize("name", RECOGNISERS)
async def test_a_short_word_after_a_pause_is_part_of_the_turn_though_the_line_is_cut(name):
    async with RECOGNISERS[name]() as (server, plugin), aclosing(STT(plugin)) as stt:
        server.drops.append(lambda peer, message: "story" in message.model_dump_json())
        llm = ScriptedLLM({"": "Once."}, delay=0)
        async with Simulation(Agent(), vad=LoudnessVAD(), stt=stt, llm=llm, tts=None) as call:
            await call.play(
                AudioFrame.join([speech("hello story"), silence(0.1), speech("stop", 0.2)])
            )
            await call.until_done()
    assert call.transcript == [("user", "hello story stop"), ("assistant", "Once.")]
    assert not server.drops


async def test_plugins_that_do_not_stream_are_asked_a_stretch_or_a_piece_at_a_time():
    with OpenAIServer() as server:
        server.transcriptions.append(hears("Hola."))
        where = {"base_url": server.url, "api_key": "key"}
        stt = STT(openai.STT(model="whisper-1", use_realtime=False, **where))
        tts = TTS(openai.TTS(model="tts-1", response_format="pcm", **where))
        async with aclosing(stt), aclosing(tts):
            assert (await stt.for_language("es").transcribe(speech("hello"))).text == "Hola."
            assert AudioFrame.join(await everything(tts.synthesize(TEXT))).duration > 0.1
    assert server.bodies("transcriptions")[0]["language"] == "es"


async def test_passing_trouble_is_tried_again_and_a_wrong_key_is_explained():
    async with LLMS["anthropic"]() as (server, plugin), aclosing(LLM(plugin)) as llm:
        server.chat.append(server.error("Overloaded", 529, "overloaded_error"))
        assert "Paris." in await everything(llm.generate(FRANCE))
    async with LLMS["anthropic"]("wrong") as (server, plugin), aclosing(LLM(plugin)) as llm:
        with pytest.raises(ModelError, match=r"anthropic plugin failed.*API key"):
            await everything(llm.generate(FRANCE))
        assert len(server.posts) == 1
    with pytest.raises(ModelError, match="Make a new object"):
        await llm.load()


async def test_the_plugins_own_spans_do_not_carry_words_into_our_traces():
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(provider)
    async with VOICES["cartesia"]() as (_, plugin), aclosing(TTS(plugin)) as tts:
        await everything(tts.synthesize(TEXT))
        assert not spans.get_finished_spans()
        async with plugin.stream() as direct:  # without the adapter, they would
            direct.push_text(TEXT)
            direct.end_input()
            await everything(direct)
    values = itertools.chain(*(span.attributes.values() for span in spans.get_finished_spans()))
    assert TEXT in values


def test_an_object_of_the_wrong_kind_is_refused():
    with pytest.raises(ConfigError, match="not a LiveKit TTS"):
        TTS(openai.LLM(api_key="key", base_url="http://127.0.0.1:9"))
