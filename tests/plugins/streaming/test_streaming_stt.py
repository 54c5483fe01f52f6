"""The streaming recognisers against their loopback servers."""

import asyncio
from contextlib import aclosing
from functools import partial

import numpy as np
import pytest

from tests.support.deepgram_server import FluxServer, NovaServer
from tests.support.loopback import KEY, speech
from tests.support.realtime_server import RealtimeServer
from tests.support.room_tones import RATE, LoudnessVAD
from tests.support.waiting import eventually
from voiceagents import (
    Agent,
    AudioFrame,
    ConfigError,
    Fallback,
    ModelError,
    TurnOptions,
    UserStateEvent,
)
from voiceagents.models.registry import ModelPool
from voiceagents.testing import ScriptedLLM, SimulatedSTT, Simulation, check_stt
from voiceagents.toolkit import Channel, link, pool
from voiceagents_plugins import deepgram, openai_realtime
from voiceagents_plugins.deepgram import nova

VENDORS = {
    "nova": (NovaServer, deepgram.STT),
    "flux": (FluxServer, partial(deepgram.STT, "flux-general-en")),
    "openai": (RealtimeServer, openai_realtime.STT),
}
LONG = "hello story stop ringing beep hello story"
QUIET = AudioFrame(np.zeros(512, np.int16), RATE)
only = partial(pytest.mark.parametrize, "server", indirect=True)


@pytest.fixture(params=VENDORS)
async def server(request):
    kind, model = VENDORS[request.param]
    async with kind() as server:
        server.stt = partial(model, **server.options)
        yield server


@pytest.fixture
async def own(server):
    async with aclosing(server.stt().for_call()) as own:
        yield own


async def said(stt, text):
    return (await stt.transcribe(speech(text))).text


async def test_it_conforms(server):
    await check_stt(server.stt(), speech("hello story"), "hello story")


async def test_a_call_connects_before_its_first_turn_and_keeps_the_connection(server, own):
    await eventually(lambda: server.open == 1)
    assert [await said(own, text) for text in ("hello story", "stop")] == ["hello story", "stop"]
    assert len(server.peers) == 1
    await own.aclose()
    await eventually(lambda: server.open == 0)


async def test_no_connection_serves_two_calls(server):
    stt = server.stt()
    for text in ("hello", "stop"):
        async with aclosing(stt.for_call()) as own:
            assert await said(own, text) == text
    assert len(server.peers) == 2


async def test_words_show_while_the_caller_is_still_speaking(own):
    (audio := Channel()).put(speech("hello story"))
    async with aclosing(own.stream(audio)) as parts:
        first = await anext(part async for part in parts if part.text)
    assert first.text.startswith("hello") and not first.final


@pytest.mark.parametrize("cuts", [[0.4], [1.7], [2.37], [0.9, 0.5]])
async def test_no_word_is_lost_or_doubled_when_the_line_is_cut(server, own, cuts):
    def after(seconds, peer, message):
        rate = 24_000 if isinstance(server, RealtimeServer) else RATE
        return len(peer.audio) >= 2 * seconds * rate or "committed" in message.type

    server.drops += [partial(after, seconds) for seconds in cuts]
    assert await said(own, LONG) == LONG
    assert not server.drops and len(server.peers) == 1 + len(cuts)


async def test_a_connection_lost_between_turns_is_back_before_the_next(server, own):
    await said(own, "hello")
    server.refusals.append(503)
    server.cut_all()
    await eventually(lambda: len(server.peers) == 2)
    assert await said(own, "stop") == "stop" and len(server.peers) == 2


async def test_a_connection_that_has_gone_silent_is_replaced(server):
    server.mute.add(0)
    async with aclosing(server.stt(timeout=0.25).for_call()) as own:
        assert await said(own, "hello") == "hello"


async def test_a_service_that_stays_down_is_an_error_with_a_cure(server):
    server.refusals += [503] * 20
    with pytest.raises(ModelError, match=r"503, Not now\. Try again"):
        await said(server.stt(), "hello")


async def test_a_refused_key_is_neither_quoted_nor_tried_again(server):
    with pytest.raises(ModelError, match=r"401, Bad credentials: \w+ \[key\]\. Pass api_key="):
        await server.stt(api_key="not-the-right-key").load()
    server.refusals += [403, 403]
    async with aclosing(server.stt().for_call()) as own:
        await eventually(lambda: len(server.refusals) == 1 and not own._pool._links)
        assert own._pool._refill is None
    assert server.refusals == [403]


@only(["nova"])
async def test_an_old_connection_is_renewed_before_the_service_would_end_it(server, monkeypatch):
    monkeypatch.setattr(pool, "LONGEST_LIFE", 0.1)
    async with aclosing(server.stt().for_call()) as own:
        await eventually(lambda: len(server.peers) >= 2 and server.peers[0].socket.close_code)
        assert await said(own, "hello") == "hello"


@only(["nova", "flux"])
async def test_only_nova_is_sent_keep_alives(server, monkeypatch):
    monkeypatch.setattr(link, "KEEP_ALIVE", 0.01)
    async with aclosing(server.stt().for_call()) as own:
        await eventually(lambda: server.open == 1)
        await asyncio.sleep(0.05)  # the greeting
        assert await said(own, "hello") == "hello"
    assert ("KeepAlive" in server.peers[0].received) == isinstance(server, NovaServer)


@only(["nova"])
@pytest.mark.parametrize(
    ("endpointing", "interim_every", "closes"), [(0.02, 9, False), (9, 0.1, False), (9, 9, True)]
)
async def test_words_come_though_finalize_is_never_answered(
    server, own, monkeypatch, endpointing, interim_every, closes
):
    """By an endpoint or an interim result. Only with neither is the stream closed for them."""
    monkeypatch.setattr(nova, "FINALIZE_WAIT", 0.01)
    monkeypatch.setattr(nova, "CLOSE_WAIT", 0.01 if closes else 5)
    server.least_flushed, server.endpointing, server.interim_every = 9, endpointing, interim_every
    audio = AudioFrame.join([speech("hello story"), *[QUIET] * 5])
    assert (await own.transcribe(audio)).text == "hello story"
    assert ("CloseStream" in server.peers[0].received) == closes
    assert await said(own, "stop") == "stop"


@only(["nova"])
async def test_a_late_answer_to_finalize_does_not_end_the_next_stretch(server, own):
    server.echoes_finalize = True
    assert [await said(own, text) for text in ("hello", "stop")] == ["hello", "stop"]


@only(["nova"])
async def test_what_nova_has_settled_is_not_sent_again(server, own):
    server.drops.append(lambda peer, message: message.start > 1.5)
    await said(own, LONG)
    assert len(server.peers[1].audio) < len(server.peers[0].audio) / 2


@only(["nova"])
async def test_settings_reach_deepgram_as_they_were_written(server):
    extra = {"smart_format": False, "mip_opt_out": True}
    await server.stt(language="de", keywords=["A&B", "Zoë"], extra_query=extra).load()
    wanted = {"language": ["de"], "keyterm": ["A&B", "Zoë"], "smart_format": ["false"]}
    assert wanted.items() <= server.peers[0].query.items()


@only(["nova"])
@pytest.mark.parametrize(
    ("language", "sent"), [(None, ["true"]), ("en-GB", ["true"]), ("de", None)]
)
async def test_nova_is_asked_to_keep_english_hesitations(server, language, sent):
    await server.stt(language=language).load()
    assert server.peers[0].query.get("filler_words") == sent


@only(["flux"])
async def test_a_pinned_version_of_multilingual_flux_takes_a_language(server):
    await deepgram.STT("flux-general-multi-v1.5", language="de", **server.options).load()
    assert server.peers[0].query["language_hint"] == ["de"]


@only(["flux"])
async def test_a_fallback_connects_its_first_choice_early(server):
    shared = await ModelPool().get("stt", Fallback([server.stt(), SimulatedSTT()]))
    async with aclosing(shared.for_call()) as own:
        await eventually(lambda: len(server.peers) == 2)  # the first was the load's
        assert await said(own, "hello bye") == "hello bye" and len(server.peers) == 2


@only(["flux"])
async def test_flux_says_why_it_hung_up(server, own):
    server.error = "UNPARSABLE_CLIENT_MESSAGE"
    with pytest.raises(ModelError, match="UNPARSABLE_CLIENT_MESSAGE, No"):
        await said(own, "hello")


@only(["openai"])
@pytest.mark.parametrize("code", ["server_error", "rate_limit_exceeded"])
async def test_a_transcription_that_fails_in_passing_is_tried_again(server, own, code):
    server.errors.append(code)
    assert await said(own, "hello") == "hello"


@only(["openai"])
async def test_a_sound_that_openai_cannot_make_out_has_no_words_and_is_no_error(server, own):
    server.errors.append("audio_unintelligible")
    assert (await own.transcribe(QUIET)).text == ""
    assert await said(own, "hello") == "hello" and len(server.peers) == 1


@only(["openai"])
async def test_a_setting_that_openai_refuses_fails_the_load(server):
    with pytest.raises(ModelError, match=r"invalid_value\. Check the model's name"):
        await server.stt("no-such-model").load()


@only(["openai"])
async def test_the_environments_organisation_goes_only_to_its_own_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-private")
    await server.stt(language="de", keywords=["Zoë"]).load()
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    await server.stt().load()
    sent = [peer.headers.get("OpenAI-Organization") for peer in server.peers]
    assert sent == [None, "org-private"]


@only(["nova"])
async def test_the_environments_key_goes_only_to_deepgram_or_its_address(server, monkeypatch):
    monkeypatch.setenv("DEEPGRAM_API_KEY", KEY)
    with pytest.raises(ModelError, match="DEEPGRAM_API_KEY goes only to Deepgram"):
        await deepgram.STT(base_url=server.url).load()
    monkeypatch.setenv("DEEPGRAM_BASE_URL", server.url)
    async with aclosing(ModelPool()) as models:
        assert await said(await models.get("stt", "deepgram:nova-3"), "hello") == "hello"


def test_settings_that_cannot_work_are_refused_at_once():
    with pytest.raises(ConfigError, match="only English"):
        deepgram.STT("flux-general-en", language="de")
    with pytest.raises(ConfigError, match="not a URL"):
        deepgram.STT(base_url="localhost")


async def test_a_call_is_answered_though_its_connection_is_cut_in_mid_turn(server):
    server.drops.append(lambda peer, message: "story" in message.model_dump_json())
    llm = ScriptedLLM({"hello story": "Once."}, delay=0)
    async with Simulation(Agent(), vad=LoudnessVAD(), stt=server.stt(), llm=llm, tts=None) as call:
        await call.play(speech("hello story", 0.15))
        await call.until_done()
    assert call.transcript == [("user", "hello story"), ("assistant", "Once.")]
    assert not server.drops
    await eventually(lambda: server.open == 0)


def transcriber(server):
    return Simulation(Agent(), stt=server.stt(), vad=LoudnessVAD(), turn_detector=None, llm=None)


@only(["nova", "flux"])
async def test_deepgram_hears_the_line_as_it_was_and_is_not_flushed_at_short_gaps(server):
    audio = AudioFrame.join(
        [*[QUIET] * 30, *[speech("hello", 0.2), *[QUIET] * 3] * 3, *[QUIET] * 20]
    )
    async with transcriber(server) as call:
        call.send(audio)
        await call.until(lambda: call.transcript, timeout=20)
    heard = server.peers[-1].audio[2 * round(0.1 * RATE) * isinstance(server, NovaServer) :]
    assert heard.startswith(audio.samples.tobytes())
    assert call.transcript == [("user", "hello hello hello")]
    assert server.peers[-1].received.count("Finalize") <= 1


@only(["flux"])
@pytest.mark.parametrize("timings", [True, False])
async def test_a_turn_that_the_session_ends_first_is_ended_for_flux_too(server, timings):
    server.timings, texts = timings, ["hello story", "stop"]
    async with transcriber(server) as call:
        for count, text in enumerate(texts, 1):
            call.send(speech(text))
            await call.until(lambda count=count: len(call.of(UserStateEvent)) > 3 * (count - 1))
            call.session.commit_turn()
            await call.until(lambda count=count: len(call.transcript) == count, timeout=20)
        await eventually(lambda: server.peers[-1].received == ["ForceEndTurn"] * 2)
    assert [text for _, text in call.transcript] == texts


@only(["openai"])
async def test_openai_results_that_overtake_each_other_are_put_in_order(server, own):
    server.swaps, stream = True, own.open_stream()
    async with aclosing(stream), aclosing(stream.transcripts()) as parts:
        for word in ("hello", "stop"):
            stream.push(speech(word))
            stream.flush()
        finals = (part async for part in parts if part.final)
        first, second = await anext(finals), await anext(finals)
    assert (first.text, second.text) == ("hello", "stop")
    assert (first.end, second.end) == pytest.approx((0.34, 0.68))


async def test_quick_pauses_before_their_transcripts_lose_and_double_no_word(server):
    server.lag, words = 0.005, "hello story stop beep"
    options = {"vad": LoudnessVAD(), "turn_detector": None, "llm": None}
    async with Simulation(Agent(), stt=server.stt(), **options) as call:
        call.session.expect(patience=600)
        for word in words.split():
            call.send(AudioFrame.join([speech(word), *[QUIET] * 4]))
        await call.until(lambda: [e.state for e in call.of(UserStateEvent)].count("paused") == 4)
        call.session.commit_turn()
        await call.until(lambda: call.transcript, timeout=20)
    assert call.transcript == [("user", words)]


@only(["flux"])
async def test_flux_holds_a_turn_open_through_a_pause_and_then_ends_it(server):
    turn = TurnOptions(min_delay=0.3, max_delay=600, timer_delay=600)  # only Flux can end it
    options = {"vad": LoudnessVAD(), "turn_detector": None, "turn": turn}
    llm = ScriptedLLM({"": "Goodbye."}, delay=0)
    async with Simulation(Agent(), stt=server.stt(), llm=llm, **options) as call:
        await call.play(speech("hello", 0.15))
        await call.pause(0.5)
        await call.play(speech("bye", 0.15))
        await call.until(lambda: call.transcript, timeout=20)
        await call.until_speaking()
    assert call.transcript[0] == ("user", "hello bye")
