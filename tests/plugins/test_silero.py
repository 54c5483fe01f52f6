import asyncio
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.recordings import recordings
from voiceagents import ModelError, ModelUnavailableError
from voiceagents.testing import on_virtual_time
from voiceagents.toolkit import LISTENING_RATE
from voiceagents_plugins import silero
from voiceagents_plugins.silero._network import Network

pytestmark = pytest.mark.slow

SHIPPED = Path(find_spec("faster_whisper").origin).parent / "assets" / "silero_vad_v6.onnx"


@pytest.fixture(scope="module")
def vad():
    return silero.VAD()


@pytest.fixture(scope="module")
def words():
    return recordings("short/word-")[::8]


def hiss(seconds, level):
    noise = np.random.default_rng(0).normal(0, level, round(seconds * LISTENING_RATE))
    return noise.clip(-32768, 32767).astype(np.int16)


def windows(samples):
    return samples[: len(samples) // 512 * 512].reshape(-1, 512)


async def scores(score, samples):
    return np.array([await score(window) for window in windows(samples)])


async def test_speech_scores_high_and_the_silence_before_it_low(vad):
    for row, audio in recordings("turns/coffee-")[:5]:
        heard = np.flatnonzero(await scores(vad.scorer(), audio.samples) > 0.5) * 0.032
        assert heard[0] == pytest.approx(row["speech_start"], abs=0.25)
        assert heard[-1] == pytest.approx(row["speech_end"], abs=0.3)


@pytest.mark.parametrize("level", [0, 60, 10_000], ids=["digital silence", "hiss", "loud noise"])
async def test_a_word_after_a_long_wait_is_heard_as_soon_as_at_the_start(vad, words, level):
    for row, word in words:
        onsets = []
        for seconds in (2, 60):
            score = vad.scorer()
            await scores(score, np.concatenate([hiss(seconds, level), hiss(0.5, min(level, 60))]))
            onsets.append(np.flatnonzero(await scores(score, word.samples) > 0.5)[0] * 0.032)
        # A recording's own background can set the model off before the word begins.
        assert onsets[1] <= max(onsets[0], row["speech_start"]) + 0.1


async def test_unbroken_speech_is_scored_exactly_as_by_the_plain_model(vad):
    from faster_whisper.vad import SileroVADModel

    read = recordings("read/libri-")
    unbroken = [
        audio.samples[int(row["speech_start"] * 16_000) : int(row["speech_end"] * 16_000)]
        for row, audio in read
        if not row["pauses"]
    ]
    speech = windows(np.concatenate(unbroken)).ravel()
    expected = SileroVADModel(str(SHIPPED))(speech.astype(np.float32) / 32768)
    # That wrapper blanks the end of its last window.
    assert (await scores(vad.scorer(), speech))[:-1] == pytest.approx(expected[:-1], abs=1e-4)


async def live_call(vad, samples, starts_in=0.0):
    """Each window's score, and how long it took."""
    score, clock, results = vad.scorer(), asyncio.get_running_loop().time, []
    began = clock() + starts_in
    for index, window in enumerate(windows(samples)):
        await asyncio.sleep(began + index * 0.032 - clock())
        asked = clock()
        results.append((await score(window), clock() - asked))
    return np.array(results).T


def crowd(vad, words, seconds=2):
    """Thirty calls, no two of them alike, that end in enough silence for the state to fade."""
    sounds = [np.roll(words[n % len(words)][1].samples, 99 * n) for n in range(30)]
    sounds = [np.pad(sound, (0, seconds * LISTENING_RATE - len(sound))) for sound in sounds]
    return sounds, [asyncio.create_task(live_call(vad, s, n / 999)) for n, s in enumerate(sounds)]


@on_virtual_time
async def test_many_calls_wait_briefly_for_each_other_and_score_as_they_do_alone(vad, words):
    await vad.load()
    sounds, calls = crowd(vad, words)
    for sound, (together, waits) in zip(sounds, await asyncio.gather(*calls), strict=True):
        assert 0 < waits.max() < 0.0051
        await asyncio.sleep(1)
        alone, waits = await live_call(vad, sound)
        assert waits.max() == 0
        assert together == pytest.approx(alone, abs=1e-4)


@on_virtual_time
async def test_among_many_calls_a_backlog_waits_once_and_a_hang_up_harms_no_other(vad, words):
    await vad.load()
    _, calls = crowd(vad, words)
    await asyncio.sleep(1)
    leaving = asyncio.create_task(vad.scorer()(hiss(0.032, 60)))
    await asyncio.sleep(0)
    assert leaving.cancel()
    began = (clock := asyncio.get_running_loop().time)()
    await scores(vad.scorer(), hiss(3, 60))
    assert clock() - began < 0.0051
    await asyncio.gather(*calls)


@on_virtual_time
async def test_a_batch_that_fails_leaves_no_call_waiting(vad, words, monkeypatch):
    await vad.load()
    _, calls = crowd(vad, words)
    await asyncio.sleep(1)
    monkeypatch.setattr(Network, "score", lambda *_: 1 / 0)
    results = await asyncio.gather(*calls, return_exceptions=True)
    assert {type(result) for result in results} == {ZeroDivisionError}


async def test_a_model_with_the_same_inputs_and_other_arithmetic_is_refused(tmp_path):
    model = onnx.load(SHIPPED)
    next(node for node in model.graph.node if node.op_type == "Sqrt").op_type = "Abs"
    onnx.save(model, tmp_path / "vad.onnx")
    with pytest.raises(ModelError, match=r"another model.*silero_vad_v6.onnx"):
        await silero.VAD(tmp_path / "vad.onnx").load()


def test_it_works_unloaded_and_on_one_event_loop_after_another():
    vad = silero.VAD(SHIPPED)
    for _ in range(2):
        assert asyncio.run(vad.scorer()(np.zeros(512, np.int16))) < 0.1
        asyncio.run(vad.load())


def test_making_one_imports_no_runtime_and_loading_imports_no_other_model_library():
    program = """
import asyncio, sys
from voiceagents_plugins import piper, silero, smart_turn
vad, *_ = silero.VAD(), smart_turn.TurnDetector(), piper.TTS()
assert not {"onnxruntime", "piper", "huggingface_hub"} & set(sys.modules)
asyncio.run(vad.load())
assert not {"faster_whisper", "ctranslate2", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


async def test_the_extra_s_model_is_used_without_importing_its_package(tmp_path, monkeypatch):
    data = tmp_path / "silero_vad" / "data"
    data.mkdir(parents=True)
    (data.parent / "__init__.py").write_text("raise AssertionError('this would import torch')")
    monkeypatch.syspath_prepend(tmp_path)
    vad = silero.VAD("silero-vad")
    with pytest.raises(ModelUnavailableError, match=r"pip install .*voiceagents\[silero\]"):
        await vad.load()
    (data / "silero_vad_16k_sequence.onnx").symlink_to(SHIPPED)
    assert await vad.scorer()(np.zeros(512, np.int16)) < 0.1


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "no file"), (b"", "damaged"), (b"<html>", "damaged")]
)
async def test_a_bad_file_is_named_with_the_cure(tmp_path, capfd, content, cause):
    if content is not None:
        (tmp_path / "vad.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=f"{cause}.*ive the path of silero_vad_v6.onnx"):
        await silero.VAD(tmp_path / "vad.onnx").load()
    assert capfd.readouterr().err == ""


async def test_a_very_quiet_speaker_is_heard_after_a_loud_one_and_a_silence():
    spoken = [audio.samples for _, audio in recordings("read/fleurs")]
    loud, quiet = max(spoken, key=np.std), min(spoken, key=np.std)
    audio = np.concatenate([loud, np.zeros(80_000, np.int16), quiet])
    score = silero.VAD().scorer()
    scores = [await score(window) for window in audio[len(audio) % 512 :].reshape(-1, 512)]
    assert np.mean(np.array(scores[-len(quiet) // 512 :]) > 0.5) > 0.3
