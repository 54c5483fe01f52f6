"""What a call's language does to the streaming vendors' settings and connections."""

import asyncio
from contextlib import aclosing
from types import SimpleNamespace

import pytest

from tests.support.cartesia_server import CartesiaServer
from tests.support.deepgram_server import FluxServer, NovaServer
from tests.support.loopback import sounded, speech
from tests.support.realtime_server import RealtimeServer
from tests.support.waiting import eventually
from voiceagents import ConfigError
from voiceagents_plugins import cartesia, deepgram, openai_realtime
from voiceagents_plugins.deepgram import nova

pytestmark = pytest.mark.slow

TEXT = "Su mesa queda reservada para las siete."
voices = pytest.mark.parametrize(
    ("kind", "voice"), [(CartesiaServer, cartesia.TTS), (RealtimeServer, openai_realtime.TTS)]
)


async def spoken(tts):
    return sounded([frame async for frame in tts.synthesize(TEXT)], TEXT)


@pytest.mark.parametrize(
    ("model", "language", "sent"),
    [
        ("nova-3", "es-MX", {"language": ["es"]}),
        ("nova-3", "pt_br", {"language": ["pt-BR"]}),
        ("nova-3", "zh-Hant-TW", {"language": ["zh-Hant"]}),
        ("nova-3", "en", {"language": ["en"], "filler_words": ["true"]}),
        ("nova-3", "auto", {"language": ["multi"]}),
        ("flux-general-multi", "de", {"language_hint": ["de"]}),
        ("flux-general-multi", "auto", {}),
        ("flux-general-en", "en-GB", {}),
    ],
)
async def test_deepgram_is_told_the_language_in_a_form_that_it_lists(model, language, sent):
    async with (FluxServer if "flux" in model else NovaServer)() as server:
        stt = deepgram.STT(model, keywords=["Zoë"], **server.options)
        assert (await stt.for_language(language).transcribe(speech("hello"))).text == "hello"
        await stt.load()
        await eventually(lambda: server.open == 0)
    told, original = server.peers[0].query, server.peers[-1].query
    assert {k: v for k, v in told.items() if k.startswith(("language", "filler"))} == sent
    assert told["keyterm"] == ["Zoë"] and not original.keys() & {"language", "language_hint"}


@pytest.mark.parametrize("language", ["es", "auto"])
def test_english_flux_refuses_other_languages(language):
    with pytest.raises(ConfigError, match="flux-general-multi"):
        deepgram.STT("flux-general-en").for_language(language)


@pytest.mark.parametrize(
    ("listed", "tags", "language"),
    [(["fr", "en"], ["en"], "fr"), (None, ["en", None, "es", "es"], "es"), (None, [None], None)],
)
def test_novas_language_is_that_of_most_words(listed, tags, language):
    words = [SimpleNamespace(language=tag) for tag in tags]
    assert nova._language(SimpleNamespace(languages=listed, words=words)) == language


@pytest.mark.parametrize(("language", "sent"), [("pt-BR", ["pt"]), ("auto", None)])
async def test_openai_is_told_the_bare_language(language, sent):
    async with RealtimeServer() as server:
        stt = openai_realtime.STT(**server.options)
        assert (await stt.for_language(language).transcribe(speech("hello"))).text == "hello"
        await stt.load()
    told, *_, original = (
        peer.received[0]["session"]["audio"]["input"]["transcription"]
        for peer in server.peers
        if peer.received
    )
    assert (told.get("languages"), original.get("languages")) == (sent, None)


def test_a_language_given_to_the_model_stands():
    kinds = deepgram.STT, openai_realtime.STT, openai_realtime.TTS, cartesia.TTS
    models = [kind(language="de") for kind in kinds]
    models += [deepgram.STT(extra_query={"language": "de"})]
    models += [cartesia.TTS(extra_body={"language": "de"})]
    assert [model.for_language("es") for model in models] == models


async def test_cartesia_is_told_each_copys_language():
    async with CartesiaServer() as server, aclosing(cartesia.TTS(**server.options)) as tts:
        await spoken(tts.for_language("es-MX"))
        await spoken(tts)
    assert [each.settings.get("language") for each in server.contexts.values()] == ["es", None]


@voices
async def test_closing_a_voice_closes_the_connections_that_its_copies_used(kind, voice):
    async with kind() as server:
        tts = voice(**server.options)
        spanish = tts.for_language("es-MX")
        assert (spanish.language, tts.language) == ("es-MX", None)
        assert tts.for_language("es-MX") is spanish
        await spoken(spanish)
        await tts.aclose()
        await eventually(lambda: server.open == 0)


@voices
async def test_closing_a_copy_leaves_the_connections_to_the_others(kind, voice):
    async with kind() as server:
        tts = voice(**server.options)
        first, second = tts.for_language("es"), tts.for_language("fr")
        await asyncio.gather(first.load(), second.load())
        await first.aclose()
        await spoken(second)
        assert server.open == len(server.peers)
        await second.aclose()
        await eventually(lambda: server.open == 0)


@voices
async def test_a_copy_finishes_its_speech_though_the_original_is_closed(kind, voice):
    async with kind() as server:
        tts = voice(**server.options)
        whole = await spoken(tts)
        server.lag = 0.005
        frames = tts.for_language("es").synthesize(TEXT)
        first = await anext(frames)
        await tts.aclose()
        assert sounded([first, *[frame async for frame in frames]], TEXT) == whole
        await eventually(lambda: server.open == 0)
