"""The language of each turn, with a stand-in for the model that is told what it hears."""

import numpy as np
import pytest

from voiceagents import AudioFrame, ConfigError
from voiceagents_plugins import whisper
from voiceagents_plugins.whisper import guards
from voiceagents_plugins.whisper import stt as stt_module
from voiceagents_plugins.whisper.engine import Decoding, Engine

RATE = 16_000
ENGLISH, SPANISH = (3, {"en": 0.95}), (3, {"es": 0.95})


class Told(Engine):
    """Its transcript is the code of the language that it was asked to write."""

    def __init__(self):
        self.languages = ["en", "es", "pt", "ja", "zh", "no"]
        self.probabilities, self.opened, self.mute = None, 0, False

    def encode(self, audio, earlier, stop):
        return None

    def detect_language(self, encoded, stop):
        return dict.fromkeys(self.languages, 0.005) | self.probabilities

    def decode(self, encoded, request, stop):
        text = "..." if self.mute else request.language
        return Decoding(tuple(text.encode()), guards.Confidence(-0.3, 0.9, 0.1))

    def text(self, tokens):
        return bytes(tokens).decode()


@pytest.fixture(autouse=True)
def engine(monkeypatch):
    engine = Told()

    def open_engine(*_):
        engine.opened += 1
        return engine

    monkeypatch.setattr(stt_module, "_open", open_engine)
    monkeypatch.setattr(guards, "voiced", lambda audio: guards.Voiced(len(audio) / RATE))
    return engine


def sound(seconds, turn=0):
    return AudioFrame(np.full(round(seconds * RATE), turn + 1, np.int16), RATE)


async def heard(engine, call, seconds, probabilities, turn):
    engine.probabilities = probabilities
    transcript = await call.transcribe(sound(seconds, turn))
    assert transcript.text in (transcript.language, "")
    return transcript.language


@pytest.mark.parametrize(
    ("turns", "languages"),
    [
        pytest.param([ENGLISH, SPANISH, ENGLISH], "en es en", id="there and back"),
        pytest.param([SPANISH, (0.4, {"en": 0.99})], "es es", id="okay"),
        pytest.param([ENGLISH, (1, {"ja": 0.8})], "en en", id="a doubtful phrase"),
        pytest.param([ENGLISH, (4, {"zh": 0.7, "en": 0.15})], "en en", id="an accent"),
        pytest.param([SPANISH, (4, {"zh": 0.7, "en": 0.15})], "es en", id="to accented English"),
        pytest.param([(4, {"zh": 0.7, "en": 0.15})], "en", id="an accent from the start"),
        pytest.param([(0.4, {"es": 0.6}), (0.4, {"en": 0.3})], "es es", id="hola"),
        pytest.param([(0.4, {"ja": 0.6}), (0.5, {"es": 0.6})], "ja es", id="a wrong first word"),
        pytest.param([ENGLISH, (4, {"es": 0.45, "pt": 0.4})], "en es", id="related languages"),
        pytest.param(
            [SPANISH, (0.9, {"en": 0.98}), (0.3, {"en": 0.5})], "es en es", id="a borrowed phrase"
        ),
    ],
)
async def test_a_call_follows_the_speaker_but_not_a_word_or_an_accent(engine, turns, languages):
    call = whisper.STT(language=None).for_call()
    got = [await heard(engine, call, *turn, number) for number, turn in enumerate(turns)]
    assert got == languages.split()


async def test_a_wrong_guess_at_the_beginning_of_a_turn_does_not_stick(engine):
    call = whisper.STT().for_language("auto").for_call()
    await heard(engine, call, *SPANISH, turn=0)
    assert await heard(engine, call, 1.4, {"ja": 0.95}, turn=1) == "ja"
    assert await heard(engine, call, 2.2, {"es": 0.6, "ja": 0.3}, turn=1) == "es"
    assert await heard(engine, call, 0.4, {"en": 0.5}, turn=2) == "es"


async def test_neither_a_noise_nor_another_call_moves_the_language(engine):
    stt = whisper.STT(language="auto")
    call = stt.for_call()
    await heard(engine, call, *SPANISH, turn=0)
    assert await heard(engine, stt.for_call(), 0.4, {"en": 0.5}, turn=1) == "en"
    engine.mute = True
    assert await heard(engine, call, *ENGLISH, turn=2) == "es"
    engine.mute = False
    assert await heard(engine, call, 0.4, {"en": 0.5}, turn=3) == "es"


async def test_copies_for_languages_share_one_model_and_detect_nothing(engine):
    stt = whisper.STT()
    copies = [stt.for_language(code) for code in ("pt-BR", "nb", "en-GB")]
    copies += [copies[0].for_language("es"), stt]
    got = [await heard(engine, copy.for_call(), 2, None, 0) for copy in copies]
    assert (got, engine.opened) == (["pt", "no", "en", "es", "en"], 1)


@pytest.mark.parametrize("own", ["en", "pt", None])
def test_a_language_given_to_the_recogniser_stands(own):
    stt = whisper.STT(language=own)
    assert stt.for_language("es") is stt.for_language("auto") is stt


@pytest.mark.parametrize("language", ["es", "auto"])
async def test_an_english_model_refuses_a_call_in_other_languages(engine, language):
    engine.languages = ["en"]
    stt = whisper.STT("base.en")
    with pytest.raises(ConfigError, match=r"only English.* without '\.en'"):
        await stt.for_language(language).load()
    for usable in (stt, whisper.STT("base.en", language=None)):
        assert await heard(engine, usable, 2, None, 0) == "en"


async def test_an_unknown_language_is_refused_though_the_model_is_loaded():
    await (stt := whisper.STT()).load()
    with pytest.raises(ConfigError, match="no language 'xx'"):
        await stt.for_language("xx").transcribe(sound(1))
