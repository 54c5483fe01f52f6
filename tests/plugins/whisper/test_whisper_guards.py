"""The parts of the plugin that need no Whisper model."""

import asyncio

import numpy as np
import pytest
from faster_whisper.feature_extractor import FeatureExtractor

from voiceagents import AudioFrame, languages
from voiceagents.testing import on_virtual_time
from voiceagents_plugins.whisper import guards
from voiceagents_plugins.whisper.engine import Decoding, Engine, Stop
from voiceagents_plugins.whisper.features import log_mel
from voiceagents_plugins.whisper.graphs import quantise
from voiceagents_plugins.whisper.hearing import Hearing, hear
from voiceagents_plugins.whisper.live import INTERVAL_STEPS, STEP, Listener, Recording
from voiceagents_plugins.whisper.quick import continuation, thinned


def noise(steps, level):
    return np.random.default_rng(0).normal(0, level, steps * STEP).astype(np.int16)


@pytest.mark.parametrize("bands", [80, 128])
def test_features_equal_those_of_the_padded_clip(bands):
    audio = noise(40, 3000).astype(np.float32) / 32768
    expected = FeatureExtractor(bands)(np.pad(audio, (0, 48_000)))[:, :400]
    np.testing.assert_allclose(log_mel(audio, bands, 400)[0], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("mean", "no_speech", "voiced", "first", "invented"),
    [
        pytest.param(-2.5, 0.4, 0.2, 0.4, False, id="a faint word with no full stop"),
        pytest.param(-1.5, 0.1, 0.6, 0.02, False, id="a rare name said clearly"),
        pytest.param(-0.3, 0.8, 5.0, 0.03, False, id="a sentence with an unclear start"),
        pytest.param(-0.8, 0.3, 0.2, 0.03, True, id="a stock phrase for a sneeze"),
        pytest.param(-1.5, 0.8, 5.0, 0.2, True, id="a guess at a long noise"),
        pytest.param(-1.5, 0.55, 5.0, 0.02, True, id="a guess at a crowd"),
        pytest.param(-1.5, 0.3, 0.0, 0.1, True, id="a cry with no voice in it"),
    ],
)
def test_text_is_dropped_only_if_both_voice_and_word_are_in_doubt(
    mean, no_speech, voiced, first, invented
):
    confidence = guards.Confidence(mean, first, no_speech)
    assert guards.invented("Hey.", confidence, guards.Voiced(voiced, voiced)) == invented


@pytest.mark.parametrize(
    ("score", "first", "invented"),
    [
        pytest.param(0.7, 0.1, True, id="a sneeze"),
        pytest.param(0.7, 0.4, False, id="a mumbled no"),
        pytest.param(0.95, 0.1, False, id="a rare word"),
    ],
)
def test_a_short_sound_is_no_word_if_both_models_doubt_it(monkeypatch, score, first, invented):
    monkeypatch.setattr(guards, "speech_probabilities", lambda _: np.full(14, score))
    voiced = guards.voiced(np.zeros(1))
    assert guards.invented("Hey.", guards.Confidence(-1.0, first, 0.15), voiced) == invented


def dropped(text, first):
    return guards.invented(text, guards.Confidence(-1.0, first, 0.4), guards.Voiced(0.3))


@pytest.mark.parametrize("code", languages.with_files())
def test_a_doubtful_yes_is_dropped_where_another_word_is_kept(code):
    yes = languages.load(code).yes_phrases[0].capitalize()
    assert dropped(f" {yes}!", 0.3) and not dropped(f" {yes}!", 0.5)
    assert not dropped(" Yesterday.", 0.3)


@pytest.mark.parametrize("no", ["No!", "Stop.", "¡No!", "Non.", "Nein.", "Não.", "नहीं", "不要"])
def test_a_doubtful_no_is_kept_where_another_word_is_dropped(no):
    assert not dropped(no, 0.12) and dropped(no, 0.03)
    assert dropped("Nose.", 0.12)


def test_a_loop_is_cut_off_and_the_words_before_it_are_kept():
    assert guards.without_loop("A large latte" + " and a tea" * 9 + " and") == "A large latte"
    assert guards.without_loop("ha " * 30) == ""
    assert guards.without_loop("I lost my debit card. " * 3 + "I lo") == "I lost my debit card."
    assert guards.without_loop("It was 1000 dollars and") == "It was 1000 dollars and"


@pytest.mark.parametrize("sound", [6, 100, 1456])
def test_the_thinned_window_has_all_the_sound_and_stands_for_thirty_seconds(sound):
    positions, log_sizes = thinned(sound, 25, 37)
    assert positions[:sound].tolist() == [*range(sound)]
    assert len(positions) < sound + 80
    assert (positions[-1], round(np.exp(log_sizes).sum())) == (1499, 1500)


@pytest.mark.parametrize("tokens", [[1, 2, 3], [1, 2, 9], [1, 9, 2, 3], [1, 3], [7, 8, 9]])
def test_a_draft_is_taken_up_again_after_a_changed_added_or_dropped_token(tokens):
    assert continuation([1, 2, 3, 4, 5], tokens) == [4, 5]


def test_quantised_weights_cannot_overflow_sixteen_bits_in_pairs():
    weight = np.random.default_rng(0).normal(size=(200, 64)).astype(np.float32)
    steps, scales = quantise(weight)
    assert 255 * abs(steps.reshape(-1, 2).sum(axis=1)).max() < 2**15
    np.testing.assert_allclose(steps * scales[:, None], weight, atol=0.03)


def test_a_soft_last_sound_counts_as_speech_and_the_background_does_not():
    recording = Recording()
    for steps, level in ((10, 20), (20, 5000), (3, 20)):
        recording.add(noise(steps, level))
    assert recording.sound_ends == 30
    recording.add(noise(2, 200))
    assert recording.sound_ends == 35


LATE = "A large tea." + " Hi!" * 99


class Scripted(Engine):
    """Writes a character for a token: one text when given a style, and another without."""

    def __init__(self, styled, plain, unrepeated="", sureness=-0.3):
        self.languages = ["en"]
        self._texts, self._sureness = (styled, plain, unrepeated), sureness

    def encode(self, audio, earlier, stop):
        return None

    def detect_language(self, encoded, stop):
        raise AssertionError("It knows one language.")

    def decode(self, encoded, request, stop):
        text = self._texts[0 if request.style else 1 if request.repeats else 2]
        mean = self._sureness if request.style else -0.3
        return Decoding(tuple(text.encode()[: request.limit]), guards.Confidence(mean, 0.9, 0.1))

    def text(self, tokens):
        return bytes(tokens).decode()


@pytest.mark.parametrize(
    ("engine", "voiced", "text"),
    [
        pytest.param(Scripted("Uh, no thanks.", "I know thanks."), 0.9, "Uh, no thanks.", id="uh"),
        pytest.param(Scripted("No.", "Nine."), 0.4, "Nine.", id="one word has no style"),
        pytest.param(Scripted("I think so.", "Ha!", "", -2), 2, "Ha!", id="an echo of the style"),
        pytest.param(Scripted("Um, well, uh, no.", ""), 2, "", id="a sure echo of it"),
        pytest.param(Scripted("I think so.", ""), 2, "", id="a sure echo of its end"),
        pytest.param(Scripted("Um, well, uh, no. Tea.", "Tea."), 2, "Tea.", id="an echo first"),
        pytest.param(Scripted("I think so.", "I think so"), 2, "I think so", id="really said"),
        pytest.param(Scripted("Uh, no.", "I know."), 0.9, "Uh, no.", id="too short for an echo"),
        pytest.param(Scripted("um, " * 99, "A tea."), 2, "A tea.", id="a loop in the style"),
        pytest.param(Scripted("a " * 99, "a " * 99, "a a long day"), 2, "a a long day", id="loops"),
        pytest.param(
            Scripted(LATE, LATE, "A large tea. Hi. Ho"), 2, "A large tea.", id="at the end"
        ),
        pytest.param(Scripted(LATE, LATE, "abcdefg" * 9), 3, "A large tea.", id="a ramble"),
        pytest.param(Scripted("ha " * 99, "ha " * 99, "ha ho"), 0.5, "", id="a laugh"),
    ],
)
def test_a_doubtful_text_or_a_loop_is_decoded_another_way(monkeypatch, engine, voiced, text):
    monkeypatch.setattr(guards, "voiced", lambda _: guards.Voiced(voiced, voiced))
    assert hear(engine, noise(100, 3000), "en", None, Stop()).text == text


@on_virtual_time
async def test_many_speakers_together_cause_no_more_early_passes_than_one():
    async def passes(speakers):
        made = []

        async def run(each):
            made.append(each)
            return Hearing(each.samples)

        async def words_and_gaps():
            for step in range(600):
                await asyncio.sleep(0.032)
                yield AudioFrame(noise(1, 20 if step % 60 < 6 else 5000), 16_000)

        async for _ in Listener(run, lambda: speakers).interims(words_and_gaps()):
            pass
        return len(made)

    assert 0 < 5 * await passes(5) <= await passes(1)


@pytest.mark.parametrize(("level", "first_pass"), [(5000, 100 + INTERVAL_STEPS), (4000, 101)])
@on_virtual_time
async def test_audio_that_is_heard_again_needs_no_new_pass_for_a_while(level, first_pass):
    made, last = [], Hearing(noise(100, 5000), "so far")

    async def run(each):
        made.append(each.steps)
        return Hearing(each.samples)

    async def resumed():
        yield AudioFrame(noise(100, level), 16_000)
        for _ in range(40):
            await asyncio.sleep(0.032)
            yield AudioFrame(noise(1, 5000), 16_000)

    texts = [each.text async for each in Listener(run, lambda: 1).interims(resumed(), last)]
    assert (made[0], "so far" in texts) == (first_pass, level == 5000)
