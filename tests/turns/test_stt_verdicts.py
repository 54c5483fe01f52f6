"""A recogniser that hears the pause stands in for the turn detector."""

import asyncio
from dataclasses import dataclass, field

import pytest

from voiceagents import Agent, TurnDetector, TurnOptions, UserMessageEvent
from voiceagents.testing import ScriptedLLM, SimulatedSTT, Simulation, on_virtual_time

TURN = TurnOptions(min_delay=0.4, max_delay=2.0)


@dataclass(eq=False)
class Judging(SimulatedSTT):
    """`judge` goes from the seconds of pause that it has heard to a verdict."""

    judge: object = None
    rehear_seconds = 0.0
    paused: float = 0.0
    stretches: list = field(default_factory=list)

    async def transcribe(self, audio):
        self.paused = 0.0
        self.stretches.append(audio.duration)
        return await super().transcribe(audio)

    def hear_pause(self, audio):
        self.paused += audio.duration
        return self.judge(self.paused)


@dataclass(eq=False)
class Detector(TurnDetector):
    verdict: float
    delay: float = 0.0

    async def predict(self, audio):
        await asyncio.sleep(self.delay)
        return self.verdict


def calling(stt, detector):
    llm = ScriptedLLM({"": "Fine."})
    return Simulation(Agent(), stt=stt, turn_detector=detector, llm=llm, turn=TURN)


@pytest.mark.parametrize(
    ("judge", "detector", "wait"),
    [
        (lambda _: 1.0, Detector(0.0), 0.4),
        (lambda _: 1.0, None, 0.4),
        (lambda _: 0.0, Detector(1.0), 2.0),
        (lambda _: 0.0, Detector(1.0, delay=0.3), 2.0),
        (lambda paused: float(paused > 0.8), Detector(0.0), 1.0),
        (lambda _: None, Detector(1.0), 0.4),
    ],
)
@on_virtual_time
async def test_the_recognisers_latest_verdict_sets_the_deadline(judge, detector, wait):
    async with calling(Judging(judge=judge), detector) as call:
        await call.say("a table for two")
        stopped = call.now
        await call.until_done()
    (turn,) = call.of(UserMessageEvent)
    assert turn.time - stopped == pytest.approx(wait, abs=0.08)


@on_virtual_time
async def test_a_pause_that_it_has_heard_is_not_sent_again_and_the_next_is_judged_afresh():
    async with calling(stt := Judging(judge=lambda _: 0.0), Detector(1.0)) as call:
        for words in ("a table", "for"):
            await call.say(words)
            await call.pause(1.5)
        await call.ask("two")
    assert call.transcript[0] == ("user", "a table for two")
    assert max(stt.stretches[1:]) < 0.6


@on_virtual_time
async def test_a_recogniser_that_fails_to_judge_is_reported_once_and_the_call_goes_on():
    async with calling(Judging(judge=lambda _: 1 / 0), Detector(1.0)) as call:
        await call.ask("a table")
        await call.ask("for two")
        assert [error.source for error in call.errors] == ["turn_detector"]
    assert [text for _, text in call.transcript] == ["a table", "Fine.", "for two", "Fine."]
