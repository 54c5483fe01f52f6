"""The short cuts taken on a CPU, against the long way. Rounding may tip an unclear word."""

import jiwer
import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from tests.support.recordings import recordings
from voiceagents_plugins import whisper
from voiceagents_plugins.whisper.engine import Request, Stop
from voiceagents_plugins.whisper.loading import open_engine

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def engine():
    return open_engine(whisper.model_folder(), "cpu", None, 2)


@pytest.fixture(scope="module")
def plain():
    return open_engine(whisper.model_folder(), "cpu", "float32", 2)


@pytest.fixture(scope="module")
def audio():
    return recordings("turns/bank-0002f7-0")[0][1]


def decode(engine, encoded, draft=(), limit=100, **options):
    return engine.decode(encoded, Request("en", limit, draft, **options), Stop()).tokens


def test_no_draft_changes_the_text_or_carries_it_past_its_limit(engine, audio):
    encoded = engine.encode(audio.to_float(), None, Stop())
    whole = decode(engine, encoded)
    for draft in (whole, whole[:5], whole * 2, whole[::-1], whole[:3] + whole[5:], (7, *whole)):
        assert decode(engine, encoded, draft) == whole
        assert decode(engine, encoded, draft, limit=6) == whole[:6]


def test_thinned_and_continued_encodings_give_the_words_of_the_full_window(engine, plain, audio):
    samples = audio.to_float()
    expected = plain.text(decode(plain, plain.encode(samples, None, Stop())))
    earlier = engine.encode(samples[:-24_000], None, Stop())
    continued = engine.encode(samples, earlier, Stop())
    assert (continued.sound[0][:, :, :100] == earlier.sound[0][:, :, :100]).all()
    for encoded in (engine.encode(samples, None, Stop()), continued):
        assert jiwer.cer(expected, engine.text(decode(engine, encoded))) < 0.1


def test_a_stopped_pass_ends_and_leaves_the_engine_usable(engine, audio):
    encoded = engine.encode(audio.to_float(), None, stop := Stop())
    stop.request()
    with pytest.raises(Fail, match="terminate"):
        engine.decode(encoded, Request("en", 100), stop)
    assert decode(engine, encoded)


def test_both_engines_follow_a_style_and_can_be_kept_from_repeating(engine, plain, audio):
    twice = np.tile(audio.to_float()[: 3 * 16_000], 2)
    for each in (engine, plain):
        encoded = each.encode(twice, None, Stop())
        text = each.text(decode(each, encoded, style="I spoke to Patrisha Browne. She said:"))
        assert each.text(decode(each, encoded)).count("my name is") == 2
        assert "Browne" in text
        assert len(decode(each, encoded, limit=6, style="Um, well, uh, no. I think so.")) == 6
        assert each.text(decode(each, encoded, repeats=False)).count("my name is") == 1


def test_an_end_that_is_not_likely_enough_is_passed_over(engine, audio):
    encoded = engine.encode(audio.to_float(), None, Stop())
    whole = decode(engine, encoded)
    longer = decode(engine, encoded, whole, limit=len(whole) + 2, least_end=1.0)
    assert longer[:-2] == whole
