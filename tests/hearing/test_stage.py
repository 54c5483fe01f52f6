"""The input stage: users' filters, and the played sound that they are given."""

import numpy as np
import pytest

from tests.support.filters import Late
from voiceagents import Agent, AudioFilter, AudioFrame, ConfigError, VoiceApp
from voiceagents.hearing.reference import Reference
from voiceagents.hearing.stage import InputStage
from voiceagents.testing import ScriptedLLM, Simulation, on_virtual_time

RATE, FRAME = 16_000, 320
RAMP = np.arange(1, 2 * RATE + 1).astype(np.int16)  # each sample says where it is


class Spy(AudioFilter):
    def __init__(self):
        self.heard, self.played = [], []

    def process(self, heard, played):
        assert len(heard) == len(played)
        self.heard.extend(heard)
        self.played.extend(played)
        return heard


class Deaf(AudioFilter):
    def process(self, heard, played):
        return np.zeros_like(heard)


class Broken(AudioFilter):
    def process(self, heard, played):
        raise ValueError("out of order")


class Floats(AudioFilter):
    def process(self, heard, played):
        return heard / 2


class Halved(AudioFilter):
    def process(self, heard, played):
        return heard[::2]


class Doubled(AudioFilter):
    def process(self, heard, played):
        return heard.repeat(2)


@on_virtual_time
async def test_the_listener_gets_what_the_filters_return():
    async with Simulation(Agent(), llm=ScriptedLLM({}), audio_filters=[Deaf]) as call:
        await call.say("Hello there.")
        await call.pause(3)
    assert not call.transcript


@on_virtual_time
@pytest.mark.parametrize("faulty", [Broken, Floats, Halved, Doubled, lambda: 1 / 0, lambda: None])
async def test_a_faulty_filter_is_reported_once_and_the_call_goes_on(faulty):
    llm = ScriptedLLM(lambda _: "Hi.")
    async with Simulation(Agent(), llm=llm, audio_filters=[faulty]) as call:
        await call.play(AudioFrame(np.zeros(3 * RATE, np.int16), RATE))
        await call.ask("Hello there.")
        assert [error.source for error in call.errors] == ["audio_filter"]
    assert call.transcript == [("user", "Hello there."), ("assistant", "Hi.")]


@pytest.mark.parametrize("given", [None, Deaf, "echo", [Deaf()], ["echo"], [dict]])
def test_anything_but_a_list_of_makers_is_refused(given):
    with pytest.raises(ConfigError, match=r"audio_filters .* Give"):
        VoiceApp(Agent(), audio_filters=given)


@on_virtual_time
async def test_sound_that_was_sent_ahead_and_taken_back_is_not_given_as_played():
    spy, agent = Spy(), Agent(greeting="This is a long greeting, which will not be finished.")
    llm = ScriptedLLM(lambda _: "Yes.")
    async with Simulation(agent, llm=llm, audio_filters=[lambda: spy]) as call:
        await call.pause(0.5)
        await call.say("Please wait a moment.")
        [(start, end)] = call.sounds
        assert np.count_nonzero(spy.played) == pytest.approx((end - start) * RATE, abs=FRAME)


def delays(arrivals, makers=()):
    """The ramp is played and comes straight back. Frames that arrive at None are lost."""
    spy, reference = Spy(), Reference(0.0)
    stage = InputStage([*makers, lambda: spy], reference, pytest.fail)
    reference.add(AudioFrame(RAMP, RATE), 0.0)
    for frame, at in zip(RAMP.reshape(-1, FRAME), arrivals, strict=True):
        if at is not None:
            stage.process(AudioFrame(frame, RATE), at)
    heard, played = np.array(spy.heard, int), np.array(spy.played, int)
    return (played - heard)[heard != 0]


ON_TIME = np.arange(1, 101) * 0.02


@pytest.mark.parametrize(
    "arrivals",
    [
        np.maximum.accumulate(ON_TIME + np.random.default_rng(0).exponential(0.015, 100)),
        np.ceil(ON_TIME / 0.2 - 1e-9) * 0.2,
        np.where((ON_TIME > 0.5) & (ON_TIME < 1.3), 1.3, ON_TIME),
    ],
    ids=["jitter", "batches", "a stall"],
)
def test_the_delay_stays_steady_however_frames_arrive(arrivals):
    assert not delays(arrivals).any()


def test_the_delay_comes_back_after_the_line_has_sent_nothing():
    arrivals = [None if 0.5 < at < 1.1 else at + 0.003 for at in ON_TIME]
    assert np.count_nonzero(delays(arrivals)) <= FRAME


def test_a_filter_that_keeps_samples_back_leaves_the_next_in_step():
    assert not delays(ON_TIME, [Late]).any()


def test_filters_get_mono_at_one_rate_whatever_the_line_has():
    spy, reference = Spy(), Reference(0.0)
    stage = InputStage([lambda: spy], reference, pytest.fail)
    reference.add(AudioFrame(np.full(4000, 1000, np.int16), 8000), 0.0)
    for at in ON_TIME[:50]:
        stage.process(AudioFrame(np.ones((960, 2), np.int16), 48_000), at)
    assert len(spy.heard) == pytest.approx(RATE, abs=40)
    assert np.count_nonzero(spy.played) == pytest.approx(RATE / 2, abs=40)


def test_each_talker_keeps_filters_of_their_own():
    spies = []
    stage = InputStage([lambda: spies.append(Spy()) or spies[-1]], Reference(0.0), pytest.fail)
    for at, (name, value) in zip(ON_TIME, [("Ann", 1), ("Bo", 2), ("Ann", 3)], strict=False):
        stage.listen_to(name)
        stage.process(AudioFrame(np.full(FRAME, value, np.int16), RATE), at)
    assert [set(spy.heard) for spy in spies] == [{1, 3}, {2}]
