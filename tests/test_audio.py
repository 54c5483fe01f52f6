import av
import numpy as np
import pytest
import soundfile

from voiceagents import (
    TTS,
    Agent,
    AgentSession,
    AudioError,
    AudioFrame,
    FileTransport,
    Transport,
    read_audio,
)
from voiceagents.testing import SimulatedSTT, SimulatedVAD, on_virtual_time
from voiceagents.testing.models import sound
from voiceagents.toolkit import Resampler


def tone(rate, channels=1, seconds=1.0):
    wave = 0.3 * np.cos(2 * np.pi * 440 * np.arange(round(seconds * rate)) / rate)
    return AudioFrame.from_float(np.stack([wave] * channels, 1) if channels > 1 else wave, rate)


def assert_is_the_tone(audio, seconds=1.0, within=0.01):
    samples = audio.mono().to_float()
    loud = np.flatnonzero(np.abs(samples) > 0.1)
    assert (loud[-1] - loud[0]) / audio.sample_rate == pytest.approx(seconds, rel=within)
    pitch = np.abs(np.fft.rfft(samples)).argmax() * audio.sample_rate / len(samples)
    assert pitch == pytest.approx(440, rel=0.01)
    assert np.percentile(np.abs(samples[loud]), 95) == pytest.approx(0.3, abs=0.14)


@pytest.mark.parametrize(("source", "target"), [(8000, 16_000), (48_000, 16_000), (22_050, 8000)])
def test_resampling_in_pieces_equals_resampling_the_whole(source, target):
    whole, resampler = tone(source, 2), Resampler(target)
    cuts = np.sort(np.random.default_rng(0).integers(0, source, 200))
    pieces = [resampler.push(AudioFrame(piece, source)) for piece in np.split(whole.samples, cuts)]
    joined = np.concatenate([*pieces, resampler.flush()])
    assert np.array_equal(joined, whole.convert(target).samples)
    assert len(joined) == target


def test_a_frame_of_floats_is_refused_with_the_cure():
    with pytest.raises(TypeError, match="from_float"):
        AudioFrame(np.zeros(10), 16_000)


class Tone(TTS):
    def __init__(self, rate):
        self.rate = rate

    async def synthesize(self, text):
        for piece in np.array_split(tone(self.rate).samples, 7):
            yield AudioFrame(piece, self.rate)


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (48_000, 2), (44_100, 6)])
@on_virtual_time
async def test_any_rate_and_channel_count_goes_in_and_out_with_no_settings(rate, channels):
    heard, sent = [], []

    class Ears(SimulatedSTT):
        async def transcribe(self, audio):
            heard.append(audio)
            return await super().transcribe(audio)

    class Line(Transport):
        sample_rate = rate

        async def receive(self):
            await session.say("One")
            await session.handoff(Agent(tts=Tone(16_000)))
            await session.say("Two")
            yield tone(rate, channels)
            yield AudioFrame(np.zeros((rate, channels), np.int16), rate)

        async def send(self, frame):
            assert frame.samples.reshape(len(frame.samples), -1).shape[1] == channels
            sent.append(frame)

    line = Line()
    line.channels = channels
    session = AgentSession(
        vad=Loudness(), stt=Ears(), llm=None, tts=Tone(22_050), turn_detector=None
    )
    await session.run(Agent(), line)
    assert {frame.sample_rate for frame in sent} == {rate}
    assert_is_the_tone(AudioFrame.join(sent), seconds=2)
    assert_is_the_tone(heard[-1])


class Loudness(SimulatedVAD):
    def scorer(self):
        async def score(window):
            return float(np.abs(window).mean() > 100)

        return score


@on_virtual_time
async def test_a_recording_is_one_turn_however_long_its_pauses():
    parts = (
        sound(0.5, "before"),
        np.zeros(80_000, np.int16),
        sound(0.5, "after"),
        np.zeros(80_000, np.int16),
    )
    session = AgentSession(
        vad=SimulatedVAD(), stt=SimulatedSTT(), llm=None, tts=None, turn_detector=None
    )
    await session.run(
        Agent(), FileTransport([AudioFrame(np.concatenate(parts), 16_000)] * 2, 16_000)
    )
    assert [message.text for message in session.history] == ["before after"] * 2


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels"),
    [
        ("a.wav", "PCM_U8", 11_025, 1),
        ("a.wav", "PCM_24", 96_000, 2),
        ("a.wav", "PCM_32", 16_000, 1),
        ("a.WAV", "FLOAT", 44_100, 2),
        ("a.wav", "DOUBLE", 48_000, 6),
        ("a.wav", "ULAW", 8000, 1),
        ("a.wav", "ALAW", 8000, 2),
        ("a.flac", "PCM_24", 48_000, 2),
        ("a.ogg", "VORBIS", 44_100, 2),
        ("a.ogg", "OPUS", 48_000, 1),
        ("mp3: é.mp3", "MPEG_LAYER_III", 44_100, 2),
        ("a.au", "ULAW", 8000, 1),
        ("a.aiff", "PCM_16", 22_050, 3),
    ],
)
def test_recordings_are_read_as_people_save_them(tmp_path, name, subtype, rate, channels):
    soundfile.write(tmp_path / name, tone(rate, channels).to_float(), rate, subtype)
    assert_is_the_tone(read_audio(tmp_path / name))


def test_m4a_headerless_mu_law_and_a_wrong_extension_are_read(tmp_path):
    with av.open(tmp_path / "a.m4a", "w") as container:
        stream = container.add_stream("aac", rate=44_100, layout="mono")
        frame = av.AudioFrame.from_ndarray(tone(44_100).samples[None], "s16", "mono")
        frame.sample_rate = 44_100
        container.mux(stream.encode(frame) + stream.encode(None))
    soundfile.write(tmp_path / "a.ulaw", tone(8000).samples, 8000, "ULAW", format="RAW")
    soundfile.write(tmp_path / "flac.wav", tone(8000).samples, 8000, format="FLAC")
    for name in ("a.m4a", "a.ulaw", "flac.wav"):
        assert_is_the_tone(read_audio(tmp_path / name))


def test_a_playlist_cannot_pull_in_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("private.wav", tone(8000).samples, 8000)
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(AudioError, match="not audio"):
        read_audio("list.wav")
