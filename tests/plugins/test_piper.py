import asyncio
import json
import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from voiceagents import AudioFrame, ConfigError, ModelError
from voiceagents_plugins import piper
from voiceagents_plugins.piper._network import Network
from voiceagents_plugins.piper._text import phrases
from voiceagents_plugins.piper._voice import _locate

pytestmark = pytest.mark.slow

MEDIUM, OTHER, HIGH = "en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"
SENTENCE = "We have a table for four people at seven this evening."


def settings(voice):
    return json.loads(_locate(voice)[1].read_bytes())


def steady(voice, folder, model=None, **changes):
    """The voice as files in `folder`, with no noise, so that a text always sounds the same."""
    path = folder / f"{voice}.onnx"
    if model:
        onnx.save(model, path)
    else:
        path.symlink_to(_locate(voice)[0])
    config = settings(voice) | {"inference": {"noise_scale": 0, "noise_w": 0}} | changes
    path.with_suffix(".onnx.json").write_text(json.dumps(config))
    return path


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return steady(MEDIUM, tmp_path_factory.mktemp("voice"))


@pytest.fixture(scope="module")
def tts(path):
    return piper.TTS(path)


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return piper.TTS(steady(OTHER, tmp_path_factory.mktemp("voice")))


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VOICEAGENTS_CACHE", str(tmp_path / "cache"))


async def say(tts, text):
    return AudioFrame.join([frame async for frame in tts.synthesize(text)])


def silences(audio):
    """The seconds before the first and after the last sample above -40 dBFS."""
    heard = np.flatnonzero(np.abs(audio.to_float()) > 0.01) / audio.sample_rate
    return heard[0], audio.duration - heard[-1]


def assert_slices_match_the_whole(model, voice, phonemes, speaker=None):
    table = settings(voice)["phoneme_id_map"]
    ids = [table[symbol][0] for symbol in "_".join(f"^{phonemes}$")]
    inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": [0.0, 1.0, 0.0]}
    speakers = {} if speaker is None else {"sid": [speaker]}
    [whole] = onnxruntime.InferenceSession(model).run(None, inputs | speakers)
    slices = [sound for sound, _ in Network(model, speaker or 0).slices(ids, inputs["scales"])]
    assert len(slices) > 1
    np.testing.assert_allclose(np.concatenate(slices), whole.ravel(), atol=1 / 32768)


@pytest.mark.parametrize(("voice", "repeats"), [(MEDIUM, 7), (HIGH, 1)])
def test_slices_add_up_to_the_sound_of_whole_decoding(voice, repeats):
    assert_slices_match_the_whole(_locate(voice)[0], voice, "həlˈəʊ ðˈeə, wˈɜːld " * repeats)


@pytest.mark.usefixtures("own_cache")
async def test_each_speaker_of_a_voice_with_several_sounds_as_in_whole_decoding(tmp_path):
    # Such voices add the speaker's embedding inside the flow and after the decoder's first layer.
    model = onnx.load(_locate(MEDIUM)[0])
    graph = model.graph
    # The export left a constant under the name that the speaker's input must have.
    next(weights for weights in graph.initializer if weights.name == "sid").name = "constant"
    for node in graph.node:
        node.input[:] = ["constant" if name == "sid" else name for name in node.input]
    graph.input.append(helper.make_tensor_value_info("sid", onnx.TensorProto.INT64, [1]))
    for weights in graph.initializer[:]:
        if weights.name in ("flow.flows.6.pre.weight", "dec.conv_pre.weight"):
            [(at, layer)] = [(i, n) for i, n in enumerate(graph.node) if weights.name in n.input]
            plain, table, row = (f"{weights.name}/{name}" for name in ("plain", "table", "row"))
            rows = np.random.default_rng(0).normal(0, 0.05, (2, weights.dims[0], 1))
            graph.initializer.append(numpy_helper.from_array(rows.astype(np.float32), table))
            output, layer.output[0] = layer.output[0], plain
            graph.node.insert(at + 1, helper.make_node("Gather", [table, "sid"], [row]))
            graph.node.insert(at + 2, helper.make_node("Add", [plain, row], [output]))
    path = steady(MEDIUM, tmp_path, model, num_speakers=2, speaker_id_map={"ann": 0, "bo": 1})

    assert_slices_match_the_whole(path, MEDIUM, "həlˈəʊ ðˈeə", speaker=1)
    default, named = [await say(piper.TTS(path, speaker=s), "Hello.") for s in (None, "bo")]
    assert not np.array_equal(default.samples, named.samples)
    with pytest.raises(ConfigError, match=r"no speaker 'cy'.*'ann', 'bo'"):
        await piper.TTS(path, speaker="cy").load()


async def test_the_first_slice_is_short_and_later_ones_grow(tts):
    durations = [frame.duration async for frame in tts.synthesize(SENTENCE)]
    assert 0.1 <= durations[0] <= 0.25
    assert durations[0] < durations[1] < durations[2]


@pytest.mark.parametrize("text", ["First of all,", "Hello there.", "Thanks.", "Sure,", "I can"])
async def test_sound_starts_at_once_but_gently(other, text):
    audio = await say(other, text)
    assert silences(audio)[0] < 0.04
    assert np.abs(audio.to_float()[:40]).max() < 0.005


@pytest.mark.parametrize(
    ("text", "pause"), [("We have a", 0.04), ("Of course,", 0.2), ('She said "yes."', 0.35)]
)
async def test_the_pause_after_a_piece_follows_its_punctuation(tts, other, text, pause):
    for voice in (tts, other):
        assert silences(await say(voice, text))[1] == pytest.approx(pause, abs=0.01)


async def test_voices_are_about_as_loud_as_each_other_and_never_clip(tts, other):
    for voice in (tts, other):
        sound = (await say(voice, SENTENCE)).to_float()
        assert -26 < 20 * np.log10(sound.std()) < -17
        assert np.abs(sound).max() < 0.995


async def test_speed_shortens_the_speech(tts, path):
    fast, usual = [await say(voice, SENTENCE) for voice in (piper.TTS(path, speed=1.5), tts)]
    assert fast.duration < 0.85 * usual.duration


@pytest.mark.parametrize(
    "text", ["", " \n", "...", "?!", "😀", "👍🏽 ❤️", "\0\x01", "[[]]", "\ud800"]
)
async def test_text_with_nothing_to_say_gives_no_sound(tts, text):
    assert [frame async for frame in tts.synthesize(text)] == []


@pytest.mark.parametrize("text", ["Go [[home]]", "Go\0home", "\x01Go ho\u00adme", "Go 🏠 home"])
async def test_markup_control_characters_and_emoji_leave_only_the_words(tts, text):
    assert np.array_equal((await say(tts, text)).samples, (await say(tts, "Go home")).samples)


@pytest.mark.parametrize("text", ["word " * 2000, "x" * 5000, "One, two. " * 700])
def test_very_long_text_is_spoken_in_bounded_parts_with_nothing_lost(text):
    parts = ["".join(part) for part, _ in phrases(text, lambda passage: [list(passage)])]
    assert max(map(len, parts)) <= 400
    assert "".join(parts).replace(" ", "") == text.replace(" ", "")


async def test_cancelling_stops_the_work(tts, monkeypatch):
    await tts.load()
    decode, decoded, started = Network._sound, [], asyncio.Event()
    monkeypatch.setattr(Network, "_sound", lambda *args: decoded.append(1) or decode(*args))

    async def speak():
        async for _ in tts.synthesize("and on " * 50_000):
            started.set()

    task = asyncio.create_task(speak())
    await started.wait()
    task.cancel()
    await asyncio.wait([task])
    await tts.load()  # queues behind whatever is left
    assert len(decoded) <= 2


async def test_calls_that_share_voices_sound_as_they_do_alone(tts, other):
    calls = [(voice, text) for voice in (tts, other) for text in ("One.", "Two,", "Red", "Blue?")]
    alone = [await say(*call) for call in calls]
    together = await asyncio.gather(*(say(*call) for call in calls))
    assert all(np.array_equal(a.samples, b.samples) for a, b in zip(alone, together, strict=True))


async def test_trailing_dots_do_not_reach_the_next_call(tts):
    before = await say(tts, "Hello")
    await say(tts, "Well..")
    assert np.array_equal((await say(tts, "Hello")).samples, before.samples)


def test_a_voice_on_disk_speaks_offline_unloaded_and_on_one_event_loop_after_another(path):
    program = """
import asyncio, sys
from voiceagents_plugins import piper
tts = piper.TTS(sys.argv[1])
async def speak():
    assert [frame async for frame in tts.synthesize("Hello.")]
asyncio.run(speak()), asyncio.run(tts.load()), asyncio.run(speak())
assert "torch" not in sys.modules
"""
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    subprocess.run([sys.executable, "-c", program, path], check=True, env=offline)


@pytest.mark.usefixtures("own_cache")
@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        (".onnx", None, "neither a file nor the name.*like en_US"),
        (".onnx", b"<html>not found</html>", "damaged.*Download it again"),
        (".onnx", b"", "not a voice as Piper exports them"),
        (".onnx.json", None, "Put the voice's .onnx.json beside"),
        (".onnx.json", b"{}", "not a Piper voice's settings"),
        (".onnx.json", b"\xff", "not a Piper voice's settings"),
    ],
)
async def test_a_bad_file_is_named_with_the_cure(tmp_path, suffix, content, message):
    path = steady(MEDIUM, tmp_path)
    path.with_suffix(suffix).unlink()
    if content is not None:
        path.with_suffix(suffix).write_bytes(content)
    with pytest.raises(ModelError, match=message):
        await piper.TTS(path).load()


async def test_settings_that_do_not_fit_the_voice_fail_at_load(tmp_path):
    with pytest.raises(ModelError, match=r"cannot speak.*this voice's own"):
        await piper.TTS(steady(MEDIUM, tmp_path, espeak={"voice": "no-such-language"})).load()


async def test_options_that_cannot_work_are_refused(path):
    with pytest.raises(ConfigError, match=r"from 0\.25 to 4"):
        piper.TTS(speed=0)
    with pytest.raises(ConfigError, match="only one speaker"):
        await piper.TTS(path, speaker=3).load()
