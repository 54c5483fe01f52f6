import asyncio
import io
from contextlib import aclosing

import numpy as np
import pytest
import soundfile

from tests.support.openai_server import Answer, OpenAIServer, Step, hears, returns, tone, wav_of
from voiceagents import AudioFrame, ModelError, Transcript
from voiceagents_plugins import openai
from voiceagents_plugins.openai import pool

SOUND = tone(0.01, 22_050)
SPEECH = AudioFrame(tone(0.5), 24_000)


@pytest.fixture
def server(monkeypatch):
    with OpenAIServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


async def speak(text="Hello.", **options):
    return AudioFrame.join([frame async for frame in openai.TTS(**options).synthesize(text)])


def in_odd_pieces(data):
    return [data[:3], *(data[i : i + 37] for i in range(3, len(data), 37))]


async def test_speech_is_uploaded_as_a_mono_wav_at_its_own_rate(server):
    server.transcriptions.append(hears(" A table. "))
    stereo = AudioFrame(np.stack([SPEECH.samples] * 2, axis=1), 48_000)
    assert await openai.STT().transcribe(stereo) == Transcript("A table.")
    samples, rate = soundfile.read(io.BytesIO(server.requests[0].body["file"]), dtype="int16")
    assert rate == 48_000 and np.array_equal(samples, SPEECH.samples)


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        ("gpt-transcribe", {"languages[]": ["de"], "keywords[]": ["Ada", "Bo"], "prompt": "Hi."}),
        ("whisper-large-v3", {"language": "de", "prompt": "Hi. Ada, Bo"}),
    ],
)
async def test_hints_take_the_form_that_the_model_knows(server, model, fields):
    await openai.STT(model, language="de", prompt="Hi.", keywords=["Ada", "Bo"]).transcribe(SPEECH)
    assert fields.items() <= server.requests[0].body.items()


@pytest.mark.parametrize(
    ("answer", "language"),
    [
        (returns({"text": "Oui.", "languages": [{"code": "fr"}]}), "fr"),
        (returns({"text": "Oui.", "language": "fr"}), "fr"),
        (returns({"text": "Oui.", "languages": []}), None),
        (Answer([b"Oui.\n"], "text/plain"), None),
    ],
)
async def test_each_shape_of_transcript_is_read(server, answer, language):
    server.transcriptions.append(answer)
    assert await openai.STT().transcribe(SPEECH) == Transcript("Oui.", language=language)


async def test_an_answer_with_no_transcript_is_an_error(server):
    server.transcriptions.append(returns({"error": "No model loaded"}))
    with pytest.raises(ModelError, match="no transcript: No model loaded"):
        await openai.STT().transcribe(SPEECH)


async def test_a_retried_upload_is_sent_whole(server):
    server.transcriptions.append(Answer([Step.DROP]))
    assert (await openai.STT().transcribe(SPEECH)).text == "Hello."
    assert server.requests[0].body == server.requests[1].body


async def test_nothing_to_hear_or_say_makes_no_request(server):
    assert (await openai.STT().transcribe(AudioFrame(SOUND, 22_050))).text == ""
    assert (await speak(" ")).duration == 0
    assert not server.requests


async def test_a_compatible_server_needs_no_model_or_voice_named(server):
    assert (await speak()).duration > 0
    await speak(model="kokoro", voice="af", speed=1.2, extra_body={"lang_code": "a"})
    expected = {"model": "kokoro", "voice": "af", "speed": 1.2, "lang_code": "a"}
    assert expected.items() <= server.requests[1].body.items()


async def test_the_first_sound_comes_at_once_and_closing_hangs_up(server):
    server.speech.append(Answer([wav_of(SOUND, 22_050)[:49], Step.STALL], "audio/wav"))
    speech = openai.TTS().synthesize("Hello.")
    assert np.array_equal((await anext(speech)).samples, SOUND[:2])
    await speech.aclose()
    assert await asyncio.to_thread(server.requests[0].abandoned.wait, 5)


@pytest.mark.parametrize("container", ["WAV", "WAVEX"])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_32", "FLOAT"])
async def test_a_wav_of_any_depth_cut_anywhere_keeps_its_rate_and_sound(server, container, subtype):
    file = io.BytesIO()
    soundfile.write(file, np.stack([SOUND / 32768] * 2, axis=1), 22_050, subtype, format=container)
    server.speech.append(Answer(in_odd_pieces(file.getvalue()), "audio/wav"))
    heard = await speak()
    assert heard.sample_rate == 22_050
    np.testing.assert_allclose(heard.samples, SOUND, atol=1)


WAV = wav_of(SOUND, 22_050)


@pytest.mark.parametrize(
    ("body", "kind", "headers", "copies"),
    [
        (WAV[:40] + b"\xff" * 4 + WAV[44:], "audio/wav", {}, 1),
        (WAV[:40] + bytes(4) + WAV[44:], "audio/pcm", {}, 1),
        (WAV + b"LIST\x03\0\0\0abc\0" + WAV, "application/octet-stream", {}, 2),
        (SOUND.tobytes(), "audio/pcm;rate=22050", {}, 1),
        (SOUND.tobytes(), "audio/pcm", {"X-Sample-Rate": "22050"}, 1),
    ],
    ids=["endless", "sizeless", "two files", "rate in type", "rate in header"],
)
async def test_only_sound_is_played_and_at_the_stated_rate(server, body, kind, headers, copies):
    server.speech.append(Answer(in_odd_pieces(body), kind, headers=headers))
    heard = await speak()
    assert heard.sample_rate == 22_050 and np.array_equal(heard.samples, np.tile(SOUND, copies))


async def test_bare_pcm_with_no_stated_rate_has_the_configured_one(server):
    assert (await speak(response_format="pcm")).sample_rate == 24_000
    assert (await speak(response_format="pcm", sample_rate=8000)).sample_rate == 8000


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (returns({"error": {"message": "No such voice"}}), "No such voice"),
        (Answer([b'{"error": "No such voice"}'], "audio/wav"), "sent text"),
        (Answer([b"\xff\xfb" * 50], "audio/mpeg"), "audio/mpeg"),
        (Answer([b"OggS" + bytes(50)], "application/octet-stream"), "Ogg"),
        (Answer([WAV[:20] + b"\x07" + WAV[21:]], "audio/wav"), "encoding 7"),
        (Answer([WAV[:44]], "audio/wav"), "no sound"),
        (Answer([WAV[:44], Step.DROP], "audio/wav"), "Lost the connection"),
        (Answer([WAV[:44], Step.STALL], "audio/wav"), "gave nothing"),
    ],
)
async def test_anything_but_sound_is_an_error(server, answer, message):
    server.speech.append(answer)
    with pytest.raises(ModelError, match=message):
        await anext(openai.TTS(timeout=0.5).synthesize("Hello."))


@pytest.mark.parametrize(
    ("own", "calls", "sent"), [(None, "pt-BR", "pt"), (None, "auto", None), ("de", "es", "de")]
)
async def test_a_calls_language_is_the_hint_unless_the_recogniser_has_one(server, own, calls, sent):
    server.transcriptions += [hears("Sim."), hears("Yes.")]
    async with aclosing(openai.STT(language=own)) as stt:
        assert (await stt.for_language(calls).transcribe(SPEECH)).language == sent
        await stt.transcribe(SPEECH)
    hints = [request.body.get("languages[]") for request in server.requests]
    assert hints == [sent and [sent], own and [own]]


async def test_a_voices_copies_share_a_client_that_closes_with_the_voice(server):
    tts = openai.TTS()
    spanish, french = tts.for_language("es"), tts.for_language("fr")
    assert (tts.language, spanish.language, french.language) == (None, "es", "fr")
    assert openai.TTS(language="de").for_language("es").language == "de"
    await asyncio.gather(spanish.load(), french.load())
    [shared] = pool._shared.get().values()
    await french.aclose()
    assert [frame async for frame in spanish.synthesize("Hola.")]
    assert list(pool._shared.get().values()) == [shared]
    await tts.aclose()
    assert not pool._shared.get()
