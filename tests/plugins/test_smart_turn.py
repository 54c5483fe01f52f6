import asyncio

import numpy as np
import onnx
import pytest

from tests.support.programs import missing
from tests.support.recordings import recordings
from voiceagents import AudioFrame, ModelError, ModelUnavailableError
from voiceagents_plugins import smart_turn
from voiceagents_plugins.smart_turn._features import log_mel
from voiceagents_plugins.smart_turn._thinning import selection


@pytest.fixture(scope="module")
def detector():
    detector = smart_turn.TurnDetector()
    try:
        asyncio.run(detector.load())
    except ModelUnavailableError as error:
        missing(str(error))
    return detector


@pytest.fixture(scope="module")
def turns():
    return recordings("turns/coffee-")[:12]


def until(audio, seconds):
    return AudioFrame(audio.samples[: round(seconds * audio.sample_rate)], audio.sample_rate)


@pytest.mark.slow
async def test_the_end_of_a_turn_is_likelier_to_be_over_than_a_pause_in_one(detector, turns):
    ends = [until(audio, row["speech_end"] + 0.2) for row, audio in turns]
    pauses = [until(audio, start + 0.2) for row, audio in turns for start, _ in row["pauses"]]
    assert np.median([await detector.predict(audio) for audio in ends]) > 0.5
    assert np.median([await detector.predict(audio) for audio in pauses]) < 0.5


@pytest.mark.parametrize("length", [0, 1, 199, 20_001, 127_700, 127_900, 128_000])
def test_the_features_are_whisper_s_of_audio_padded_in_front(length):
    from faster_whisper.feature_extractor import FeatureExtractor

    samples = np.random.default_rng(0).normal(0.01, 0.1, length).astype(np.float32)
    padded = np.pad(samples, (128_000 - length, 0))
    expected = FeatureExtractor()((padded - padded.mean()) / np.sqrt(padded.var() + 1e-7), 0)
    np.testing.assert_allclose(log_mel(samples), expected, atol=1e-3)


@pytest.mark.slow
async def test_the_thinned_model_agrees_with_the_exact_one(detector, turns):
    exact = smart_turn.TurnDetector(exact=True)
    clips = [until(audio, row["speech_end"] + shift) for row, audio in turns for shift in (-1, 0.2)]
    verdicts = np.array([[await detector.predict(a), await exact.predict(a)] for a in clips])
    assert 0 < np.abs(np.diff(verdicts)).mean() < 0.12


@pytest.mark.parametrize("samples", [0, 1, 31_000, 32_000, 100_001, 128_000])
def test_the_kept_positions_stand_for_all_of_them(samples):
    chosen = selection(samples)
    assert np.exp(chosen["log_size"]).sum() == pytest.approx(400)
    assert len(set(chosen["kept"]) & set(range(400))) == len(chosen["kept"]) <= 175


@pytest.mark.slow
@pytest.mark.usefixtures("detector")
async def test_it_works_where_nothing_can_be_cached(turns, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("VOICEAGENTS_CACHE", str(tmp_path / "file" / "cache"))
    _, audio = turns[0]
    exact = await smart_turn.TurnDetector(exact=True).predict(audio)
    assert await smart_turn.TurnDetector().predict(audio) == exact


@pytest.mark.slow
async def test_only_the_last_eight_seconds_count(detector, turns):
    long = AudioFrame.join([audio for _, audio in turns])
    last = AudioFrame(long.samples[-128_000:], 16_000)
    assert await detector.predict(long) == await detector.predict(last)


@pytest.mark.slow
async def test_stereo_at_another_rate_gets_the_same_verdict(detector, turns):
    row, audio = turns[0]
    audio = until(audio, row["speech_end"] + 0.2)
    stereo = AudioFrame(np.stack([audio.convert(48_000).samples] * 2, axis=1), 48_000)
    assert await detector.predict(stereo) == pytest.approx(await detector.predict(audio), abs=0.1)


@pytest.mark.slow
async def test_calls_that_share_the_model_get_what_they_get_alone(detector, turns):
    clips = [audio for _, audio in turns[:4]]
    alone = [await detector.predict(audio) for audio in clips]
    assert await asyncio.gather(*map(detector.predict, clips)) == alone


@pytest.mark.slow
@pytest.mark.usefixtures("detector")
def test_it_works_unloaded_on_one_event_loop_after_another_even_with_no_sound():
    detector = smart_turn.TurnDetector()
    for length in (0, 16_000):
        assert 0 <= asyncio.run(detector.predict(AudioFrame(np.zeros(length, np.int16), 8000))) <= 1


async def test_a_missing_file_is_unavailable_so_that_a_call_can_do_without(tmp_path):
    with pytest.raises(ModelUnavailableError, match="no file"):
        await smart_turn.TurnDetector(tmp_path / "turn.onnx").load()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["input", "input_features"])
async def test_another_model_is_refused(tmp_path, name):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 15]> '
        f"other (float[1, 80, 3000] {name}) => (float[1, 80, 3000] y) {{ y = Relu({name}) }}"
    )
    onnx.save(model, tmp_path / "other.onnx")
    with pytest.raises(ModelError, match=r"another model.*Give the path of a Smart Turn"):
        await smart_turn.TurnDetector(tmp_path / "other.onnx").load()
