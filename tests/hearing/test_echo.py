"""Echo, with made-up voices: in the canceller alone, then in whole calls."""

import numpy as np
import pytest

from tests.support.echo_line import EchoLine, room
from voiceagents import STT, TTS, VAD, Agent, AudioFrame, EchoCanceller, Transcript, VoiceApp
from voiceagents.hearing.reference import Reference
from voiceagents.hearing.stage import InputStage
from voiceagents.testing import ScriptedLLM, on_virtual_time

RATE = 16_000
NOISE = 5  # the line's
FAINT = 6 * NOISE


def voice(seconds, pitch=190, level=2500, seed=0):
    """Syllables of a buzz whose pitch and timbre wander."""
    random, count = np.random.default_rng(seed), round(seconds * RATE)

    def wander(low, high):
        knots = random.uniform(low, high, round(7 * seconds) + 2)
        return np.interp(np.linspace(0, len(knots) - 1, count), np.arange(len(knots)), knots)

    phase = 2 * np.pi * np.cumsum(pitch * wander(0.8, 1.25)) / RATE
    buzz = sum(np.sin(k * phase) * wander(0, 1) ** 2 / k for k in range(1, 16))
    sound = (buzz + random.normal(0, 0.02, count)) * wander(0.1, 1)
    return sound * level / sound.std()


def tone(seconds):
    times = np.arange(round(seconds * RATE)) / RATE
    buzz = sum(np.cos(2 * np.pi * 140 * k * times) / k for k in range(1, 9))
    return 3000 * buzz * (0.7 + 0.3 * np.cos(8 * np.pi * times))


def later(sound, seconds, total=5):
    return np.pad(sound, (round(seconds * RATE), total * RATE))[: total * RATE]


def line(sound):
    noise = np.random.default_rng(0).normal(0, NOISE, len(sound))
    return np.rint(sound + noise).astype(np.int16)


def cancel(heard, played, size=320):
    """What comes out for each frame."""
    canceller, played = EchoCanceller(), played.astype(np.int16)
    frames = (slice(at, at + size) for at in range(0, len(heard), size))
    return [canceller.process(heard[frame], played[frame]) for frame in frames]


def loud_seconds(pieces):
    blocks = np.concatenate(pieces).reshape(-1, 320)
    return np.count_nonzero(blocks.std(axis=1) > FAINT) * 0.02


AGENT = later(voice(3.2), 0.1)


@pytest.mark.parametrize("size", [37, 160, 512, RATE])
def test_echo_is_removed_and_no_sample_is_lost_whatever_the_frames(size):
    heard = line(later(AGENT, 0.2) / 10)
    cleaned = cancel(heard, AGENT, size)
    assert sum(map(len, cleaned)) == len(heard)
    assert loud_seconds(cleaned) == 0


def test_the_echo_of_a_steady_tone_is_removed():
    played = later(tone(3), 0.1)
    assert loud_seconds(cancel(line(later(played, 0.3) / 10), played)) == 0


@pytest.mark.parametrize("moved_to", [0.05, 0.193, 0.22, 0.5])
def test_a_jump_in_the_delay_lets_through_less_than_starts_a_turn(moved_to):
    echo = later(AGENT, 0.2)
    echo[2 * RATE :] = later(AGENT, moved_to)[2 * RATE :]
    assert loud_seconds(cancel(line(echo / 4), AGENT)) < 0.06


@pytest.mark.parametrize("slip", [1, 1.5])
def test_clocks_that_drift_apart_between_two_replies_let_no_echo_through(slip):
    hiss = np.random.default_rng(1).normal(0, 1500, len(AGENT)) * (np.abs(AGENT) > 0)
    reply = np.where(np.arange(len(AGENT)) // 2000 % 4 == 3, np.diff(hiss, prepend=0), AGENT)
    echo = later(reply, 0.2) / 4
    turns = np.exp(-2j * np.pi * np.fft.rfftfreq(len(echo)) * slip)
    heard = line(np.concatenate([echo, np.fft.irfft(np.fft.rfft(echo) * turns)]))
    assert loud_seconds(cancel(heard, np.tile(reply, 2))) == 0


def test_an_echo_that_begins_in_mid_call_is_soon_removed():
    echo = later(AGENT, 0.2) / 10
    echo[: 2 * RATE] = 0
    assert loud_seconds(cancel(line(echo), AGENT)) < 0.3


@pytest.mark.parametrize("played", [AGENT, later(tone(3), 0.1)], ids=["voice", "tone"])
def test_a_line_with_no_echo_is_passed_on_as_it_is_and_at_once(played):
    heard = line(later(voice(2, pitch=140, seed=1), 1.3))
    cleaned = cancel(heard, played)
    assert {len(piece) for piece in cleaned} == {320}
    assert np.array_equal(np.concatenate(cleaned), heard)


def test_a_caller_over_the_first_word_is_kept_back_briefly_and_not_changed():
    heard = line(later(voice(2, pitch=120, seed=1), 0.3))
    cleaned = cancel(heard, AGENT)
    assert max(map(len, cleaned)) <= 0.12 * RATE
    assert np.array_equal(np.concatenate(cleaned), heard)


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_word_that_matches_the_agent_by_chance_is_not_lost(goes_on):
    word = later(AGENT[round(0.1 * RATE) : round(0.2 * RATE)], 0.4)
    heard = line(word / 2 + goes_on * later(voice(1, pitch=120, seed=1), 0.5))
    assert np.array_equal(np.concatenate(cancel(heard, AGENT)), heard)


def test_a_transport_may_fill_the_same_buffer_again():
    heard = line(later(AGENT, 0.2) / 10 * (np.arange(len(AGENT)) > 2 * RATE))
    canceller, buffer, cleaned = EchoCanceller(), np.zeros(320, np.int16), []
    for buffer[:], played in zip(heard.reshape(-1, 320), AGENT.reshape(-1, 320), strict=True):
        cleaned.append(canceller.process(buffer, played.astype(np.int16)).copy())
    assert np.array_equal(np.concatenate(cleaned), np.concatenate(cancel(heard, AGENT)))


def test_a_line_that_has_sent_nothing_yet_is_not_taken_to_have_no_echo():
    reference = Reference(0.0)
    stage = InputStage([EchoCanceller], reference, pytest.fail)
    reference.add(AudioFrame(AGENT.astype(np.int16), RATE), 0.0)
    heard = line(later(AGENT, 0.2) / 10).reshape(-1, 320)
    heard[90:95] = 0  # the microphone opens
    frames = [stage.process(AudioFrame(heard[n], RATE), (n + 1) * 0.02) for n in range(90, 250)]
    assert loud_seconds([frame.samples for frame in frames]) == 0


def test_a_caller_who_is_no_louder_than_the_echo_comes_through_it():
    caller = later(voice(1, pitch=120, level=800, seed=1), 2)
    cleaned = np.concatenate(cancel(line(later(AGENT, 0.2) / 3 + caller), AGENT))
    assert np.corrcoef(cleaned, caller)[0, 1] > 0.9


class Speaker(TTS):
    sample_rate = RATE

    async def synthesize(self, text):
        yield AudioFrame(voice(2.5).astype(np.int16), RATE)


class AnySound(VAD):
    def scorer(self):
        async def score(window):
            return float(window.std() > FAINT)

        return score


class AnyWords(STT):
    async def transcribe(self, audio):
        return Transcript("Wait, I have a question.")


async def hold_call(line, **options):
    """Returns the caller's turns, and whether the greeting was cut."""
    models = {"vad": AnySound(), "stt": AnyWords(), "tts": Speaker(), "turn_detector": None}
    app = VoiceApp(
        Agent(greeting="Welcome."), llm=ScriptedLLM(lambda _: "Yes."), **models | options
    )
    events = []
    await app.run(line, events.append)
    assert not [event for event in events if event.type == "error"]
    whole = [e.text for e in events if e.type == "agent_message" and not e.interrupted]
    return sum(event.type == "user_message" for event in events), "Welcome." not in whole


@on_virtual_time
@pytest.mark.parametrize("rate", [8000, 24_000])
@pytest.mark.parametrize(("db", "delay"), [(-10, 0.02), (-10, 0.6), (-25, 0.2), (-40, 0.4)])
async def test_the_agent_does_not_hear_its_own_greeting(rate, db, delay):
    line = EchoLine(4.5, db, delay, rate, room=room(rate), jitter=0.03)
    assert await hold_call(line) == (0, False)
    assert np.diff(line.sounding).max() < 0.03  # it never so much as paused


@on_virtual_time
async def test_with_no_filters_it_does():
    turns, cut = await hold_call(EchoLine(4.5, -25, 0.2), audio_filters=[])
    assert turns and cut


@on_virtual_time
@pytest.mark.parametrize("delay", [0.05, 0.5])
async def test_a_caller_who_talks_over_the_echo_stops_the_agent(delay):
    caller = 1.5, AudioFrame(voice(1, pitch=120, level=1500, seed=1).astype(np.int16), RATE)
    line = EchoLine(6, -12, delay, 8000, room=room(8000), caller=caller)
    assert await hold_call(line) == (1, True)
    assert not [at for at in line.sounding if 1.75 < at < 2.5]
