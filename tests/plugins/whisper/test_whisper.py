"""What the plugin hears, with real models and real recordings."""

import asyncio
import re

import jiwer
import numpy as np
import pytest

from tests.support.recordings import recordings
from voiceagents import AudioFrame, ConfigError
from voiceagents.testing import on_virtual_time
from voiceagents_plugins import whisper

pytestmark = pytest.mark.slow

RATE = 16_000
CARD = "hi my name is patricia brown i lost my debit card can you send me a new one"


@pytest.fixture(scope="module")
def stt():
    return whisper.STT("tiny")


@pytest.fixture(scope="module")
def base():
    """For streams: what tiny makes of a telephone call depends on where the passes fall."""
    stt = whisper.STT()
    asyncio.run(stt.load())
    return stt


@pytest.fixture(scope="module")
def card():
    return recordings("turns/bank-0002f7-0")[0][1]


def plain(text):
    return " ".join(re.findall(r"[\w']+", text.lower()))


def errors(said, transcript):
    return jiwer.wer(plain(said), plain(transcript.text))


async def spoken(audio, *, pause=0.032):
    """On virtual time, the passes fall in the same places however busy the machine is."""
    for at in range(0, len(audio.samples), 512):
        await asyncio.sleep(pause)
        yield AudioFrame(audio.samples[at : at + 512], audio.sample_rate)


async def test_the_default_model_hears_stereo_at_any_rate_with_no_load(card):
    mono = card.convert(44_100).samples
    transcript = await whisper.STT().transcribe(AudioFrame(np.stack([mono, mono], 1), 44_100))
    assert (plain(transcript.text), transcript.final, transcript.language) == (CARD, True, "en")


@pytest.mark.parametrize("sound", ["empty", "one sample", "silence", "hiss", "hum", "clicks"])
@on_virtual_time
async def test_sound_without_speech_has_no_text(stt, sound):
    time = np.arange(3 * RATE)
    samples = {
        "empty": time[:0],
        "one sample": time[:1],
        "silence": time * 0,
        "hiss": np.random.default_rng(0).normal(0, 2000, len(time)),
        "hum": 5000 * np.sin(2 * np.pi * 120 * time / RATE),
        "clicks": 30_000 * (time % 7000 < 8),
    }[sound]
    audio = AudioFrame(samples.astype(np.int16), RATE)
    assert (await stt.transcribe(audio)).text == ""
    assert [(t.text, t.final) async for t in stt.stream(spoken(audio, pause=0))] == [("", True)]


async def test_a_one_word_answer_is_heard_once(stt):
    for row, audio in recordings("short/word-yes") + recordings("short/an4-yes"):
        assert len(plain((await stt.transcribe(audio)).text).split()) == 1, row["file"]


async def test_a_real_thank_you_survives(stt):
    thanks = [audio for row, audio in recordings("turns/bank") if "thank" in row["text"]]
    assert "thank" in plain((await stt.transcribe(thanks[0])).text)


async def test_a_long_recording_loses_no_words_at_its_joins(stt):
    clips = recordings("read/libri")[:14]
    whole = AudioFrame.join([audio for _, audio in clips])
    assert whole.duration > 56
    said = " ".join(row["text"] for row, _ in clips)
    compared = jiwer.process_words(plain(said), plain((await stt.transcribe(whole)).text))
    assert compared.deletions <= 0.04 * len(said.split())
    assert compared.wer < 0.25


@on_virtual_time
async def test_a_stream_gives_interims_and_then_one_final(base, card):
    *interims, final = [transcript async for transcript in base.stream(spoken(card))]
    assert interims
    assert not any(interim.final for interim in interims)
    assert final.final
    assert errors(CARD, final) < 0.15


async def test_interims_can_be_turned_off(card):
    [final] = [t async for t in whisper.STT("tiny", interims=False).stream(spoken(card, pause=0))]
    assert errors(CARD, final) < 0.15


@on_virtual_time
async def test_a_turn_heard_again_is_whole_and_does_not_leak_into_the_next(base, card):
    call = base.for_call()
    first = call.stream(spoken(card))
    async for interim in first:
        if "lost" in interim.text:
            break
    await first.aclose()
    *_, again = [transcript async for transcript in call.stream(spoken(card, pause=0))]
    assert errors(CARD, again) < 0.15

    [(row, audio)] = recordings("turns/bank-0002f7-3")
    *_, following = [transcript async for transcript in call.stream(spoken(audio, pause=0))]
    assert errors(row["text"], following) < 0.3


def test_one_object_serves_calls_at_once_and_event_loops_in_turn(stt):
    clips = [audio for _, audio in recordings("turns/bank")[:4]]

    async def together():
        return await asyncio.gather(*(stt.for_call().transcribe(audio) for audio in clips))

    assert asyncio.run(together()) == [asyncio.run(stt.transcribe(audio)) for audio in clips]


async def test_another_language_can_be_named():
    [(row, audio)] = recordings("read/fleurs-de-002")
    transcript = await whisper.STT("tiny", language="de-DE").transcribe(audio)
    assert transcript.language == "de"
    assert errors(row["text"], transcript) < 0.5


async def test_a_call_follows_each_turns_language_and_a_word_keeps_the_last(card):
    stt = whisper.STT("tiny", language=None)
    call = stt.for_call()
    word = recordings("short/an4-yes")[0][1]
    await call.transcribe(word)  # too short to settle anything
    assert (await call.transcribe(recordings("read/fleurs-de-002")[0][1])).language == "de"
    assert (await call.transcribe(word)).language == "de"
    assert (await call.transcribe(card)).language == "en"
    spanish = await call.transcribe(recordings("read/fleurs-es-003")[0][1])
    assert (spanish.language, "tierra" in spanish.text.lower()) == ("es", True)


async def test_an_unknown_language_is_refused_with_the_known_ones():
    with pytest.raises(ConfigError, match=r"no language 'german'.* de, "):
        await whisper.STT("tiny", language="German").load()


def test_an_unknown_device_is_refused():
    with pytest.raises(ConfigError, match="'cuda'"):
        whisper.STT(device="gpu")
