"""Echo that a sound server cannot be made to give on demand, on simulated time."""

import numpy as np
import pytest

from tests.support.recordings import recordings
from voiceagents import AudioFrame
from voiceagents_plugins import silero
from voiceagents_plugins.microphone.echo import WEBRTC_DELAY, Canceller
from voiceagents_plugins.microphone.echo_path import BLOCK
from voiceagents_plugins.microphone.pairing import Pair, Pairing
from voiceagents_plugins.microphone.streams import Block

RATE = 16_000


@pytest.fixture(scope="module")
def voices():
    """Six seconds each, at the level of the embedded voice, which is never the same twice."""
    clips = [audio.samples[: 6 * RATE] for _, audio in recordings("read/") if audio.duration > 6]
    return [(clip * (3000 / clip.std())).clip(-32_000, 32_000) for clip in clips[:3]]


def in_a_room(sound, milliseconds):
    """At -12 dB, from a speaker that distorts, with a quarter second of reverberation."""
    random = np.random.default_rng(0)
    room = random.normal(0, 0.04, 4000) * np.exp(-np.arange(4000) / 700)
    room[0] = 1
    echo = np.convolve(np.tanh(sound / 15_000) * 15_000, room / np.linalg.norm(room) / 4)
    late = np.concatenate([np.zeros(milliseconds * RATE // 1000), echo])[: len(sound)]
    return late + random.normal(0, 10, len(sound))


def cancel(heard, played, slip_at=None):
    canceller = Canceller()
    heard, played = heard.astype(np.int16), played.astype(np.int16)
    return np.concatenate(
        [
            canceller.clean(Pair(heard[at : at + BLOCK], played[at : at + BLOCK], at == slip_at))
            for at in range(0, len(played) - BLOCK, BLOCK)
        ]
    )


async def seconds_of_speech(samples):
    vad = silero.VAD()
    score = vad.scorer()
    windows = samples[: len(samples) // vad.window * vad.window].reshape(-1, vad.window)
    return sum([await score(w.astype(np.int16)) > 0.5 for w in windows]) * vad.window / RATE


@pytest.mark.slow
async def test_echo_is_not_taken_for_speech_from_the_first_word(voices):
    for voice, milliseconds in zip(voices, (40, 150, 250), strict=True):
        heard = in_a_room(voice, milliseconds)
        assert await seconds_of_speech(heard) > 1
        assert await seconds_of_speech(cancel(heard, voice)) == 0


async def leak_after_gap(voice, at, reported):
    heard = np.concatenate([np.zeros(1920), voice[:at], np.zeros(300), voice[at:]]) / 4
    return await seconds_of_speech(cancel(heard, voice, at if reported else None))


@pytest.mark.slow
@pytest.mark.parametrize("at", [9600, 48_000])
async def test_a_gap_in_the_playback_does_not_let_the_echo_through(voices, at):
    assert [await leak_after_gap(voice, at, reported=True) for voice in voices] == [0, 0, 0]


@pytest.mark.slow
async def test_a_gap_that_the_device_does_not_report_is_noticed(voices):
    assert await leak_after_gap(voices[2], 64_000, reported=False) < 0.06  # begins no turn


def test_a_caller_who_talks_over_the_echo_is_not_suppressed_with_it(voices):
    agent, caller = voices[0], voices[1] / 2
    caller[: 4 * RATE] = 0
    cleaned = cancel(np.concatenate([np.zeros(1920), agent[:-1920]]) / 4 + caller, agent)[
        WEBRTC_DELAY:
    ]
    assert np.corrcoef(cleaned[4 * RATE :], caller[4 * RATE : len(cleaned)])[0, 1] > 0.6


def test_a_caller_as_loud_as_the_agent_is_heard_over_its_first_second(voices):
    agent, caller = voices[0][: 2 * RATE], voices[1][RATE : 2 * RATE]
    heard = in_a_room(agent, 120)
    heard[:RATE] += caller
    assert cancel(heard, agent)[:RATE].std() > caller.std() / 3


def test_steady_noise_is_turned_down():
    noise = np.random.default_rng(0).normal(0, 500, 3 * RATE)
    assert cancel(noise, noise * 0)[-RATE:].std() < 250


def pairs_after(kinds):
    """Each block holds its own number, and a capital letter stands for one after a gap."""
    pairing = Pairing(buffer=0.04)
    return [
        pair
        for number, letter in enumerate(kinds, 1)
        for pair in pairing.push(
            Block(
                "input" if letter in "iI" else "output",
                AudioFrame(np.full(BLOCK, number, np.int16), RATE),
                letter.isupper(),
            )
        )
    ]


def test_blocks_that_come_in_uneven_bursts_stay_in_step():
    pairs = pairs_after("oi" + "ooiioiiooi" * 40)
    assert not any(pair.slipped for pair in pairs[1:])


@pytest.mark.parametrize("trouble", ["o" * 30, "i" * 30, "Oi"])
def test_blocks_lost_on_either_side_are_reported_and_made_up_for(trouble):
    pairs = pairs_after("oi" * 60 + trouble + "oi" * 120)
    assert any(pair.slipped for pair in pairs[60:])
    assert not any(pair.slipped for pair in pairs[-50:])
    assert 0 < pairs[-1].heard[0] - pairs[-1].played[0] <= 11
