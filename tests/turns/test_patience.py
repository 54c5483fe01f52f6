"""Callers who dictate, hesitate, fall silent or never stop."""

import asyncio

import numpy as np
import pytest

from voiceagents import (
    VAD,
    Agent,
    AudioFrame,
    ConfigError,
    IdleEvent,
    LimitEvent,
    Limits,
    UserMessageEvent,
)
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time
from voiceagents.turns.cues import count_digits


async def speak(call, parts, gap):
    for part in parts[:-1]:
        await call.say(part)
        await call.pause(gap)
    await call.say(parts[-1])
    ended = call.now
    await call.until_done()
    return call.of(UserMessageEvent)[-1].time - ended


@pytest.mark.parametrize(
    ("parts", "gap"),
    [
        (["my number is five five five", "zero one zero", "zero one nine nine"], 0.9),
        (["it is 555.", "010.", "0199."], 0.9),
        (["4111", "1111", "1111", "1111"], 0.9),
        (["I'd like, um", "a refund"], 3),
        (["I want a coffee with.", "milk"], 3),
        (["let me think", "Tuesday"], 3),
        (["my email is ana dot", "ruiz at", "mail", "dot org"], 3),
        (list("MCALLESTER"), 0.6),
    ],
)
@on_virtual_time
async def test_dictation_and_hesitation_are_one_turn_though_they_sound_finished(parts, gap):
    async with Simulation(Agent(), llm=ScriptedLLM({"": "Noted."})) as call:
        await speak(call, parts, gap)
    assert [event.text for event in call.of(UserMessageEvent)] == [" ".join(parts)]
    assert len(call.sounds) == 1


@pytest.mark.parametrize(
    "text",
    [
        "Yes.",
        "A table for two.",
        "At 7:30.",
        "It is 555-010-0199.",
        "Who with?",
        "That's it, isn't it.",
        "It's John's.",
    ],
)
@on_virtual_time
async def test_a_finished_turn_still_commits_at_once(text):
    async with Simulation(Agent()) as call:
        assert await speak(call, [text], 0) <= 0.401


@pytest.mark.parametrize(
    ("text", "count"),
    [("twenty one", 2), ("double five oh", 3), ("4111 11", 6), ("twenty oh one", 4)],
)
def test_digits_are_counted_however_they_are_said(text, count):
    assert count_digits(text.split()) == count


@on_virtual_time
async def test_an_agent_can_expect_digits_for_one_turn():
    async with Simulation(Agent(on_enter=lambda ctx: ctx.expect(digits=6))) as call:
        assert await speak(call, ["let me see", "four two", "1234"], 2.5) <= 0.401
        await speak(call, ["thanks", "bye"], 2.5)
    assert [text for _, text in call.transcript] == ["let me see four two 1234", "thanks", "bye"]


@on_virtual_time
async def test_fragments_are_merged_if_the_first_went_unanswered():
    async with Simulation(Agent(), llm=ScriptedLLM({"": "Noted."}, delay=1)) as call:
        await speak(call, ["Book a table.", "For two.", "Outside."], 0.7)
    assert call.transcript == [("user", "Book a table. For two. Outside."), ("assistant", "Noted.")]
    assert [event.continues for event in call.of(UserMessageEvent)] == [False, True, True]


@on_virtual_time
async def test_idleness_counts_from_the_end_of_the_answer_and_noise_does_not_reset_it():
    async def slow():
        await asyncio.sleep(30)

    llm = ScriptedLLM({"": (call_tool("slow"), "A long answer. " * 14)})
    async with Simulation(Agent(tools=slow), llm=llm) as call:
        await call.ask("go")
        for _ in range(8):
            await call.pause(3.6)
            await call.cough()
        answered = call.sounds[-1][1]
    idle = call.of(IdleEvent)
    assert [event.count for event in idle] == [1, 2, 3]
    assert [event.time - answered for event in idle] == pytest.approx([10, 20, 30], abs=1)


@on_virtual_time
async def test_an_app_can_prompt_twice_and_hang_up_and_a_turn_restarts_the_count():
    def on_idle(ctx, count):
        ctx.say("Still there?") if count < 3 else ctx.end_call()

    async with Simulation(Agent(on_idle=on_idle)) as call:
        await call.pause(15)
        await call.say("yes")
        await call.pause(60)
    assert [event.count for event in call.of(IdleEvent)] == [1, 1, 2, 3]
    assert call.events[-1].reason == "agent_ended"


@on_virtual_time
async def test_ten_minutes_without_a_break_hit_the_turn_limit_and_lose_no_words():
    words = [f"w{n}" for n in range(605)]
    async with Simulation(Agent()) as call:
        await call.say(" ".join(words), 1.024)
        await call.until_done()
    assert call.of(LimitEvent) == [LimitEvent("turn")] * 2
    assert " ".join(text for _, text in call.transcript).split() == words


@on_virtual_time
async def test_a_call_has_a_longest_length_and_the_app_is_told_once_with_the_transcript():
    told = []
    async with Simulation(Agent(), on_close=lambda *args: told.append(args)) as call:
        await call.ask("hello")
        await call.pause(5 * 3600)
    assert told == [("time_limit", call.session.history)]
    assert (call.of(LimitEvent), call.events[-1].time) == ([LimitEvent("call")], 4 * 3600)


def test_a_limit_must_be_above_zero():
    with pytest.raises(ConfigError, match=r"Limits\.idle"):
        Limits(idle=0)


class LevelVAD(VAD):
    def scorer(self):
        async def score(window):
            return min(1.0, abs(int(window[-1])) / 1000)

        return score


@pytest.mark.parametrize(
    ("levels", "starts"),
    [
        ([0] * 30, 0.4),
        ([0] * 11 + [400] + [0] * 18, 12 * 0.032 + 0.09),
        ([0] * 11 + [400] * 60, 14 * 0.032 + 0.09),
        ([0] * 11 + [400, 400] + [900] * 8, None),
    ],
    ids=["silence", "a stir", "a restless background", "the caller goes on"],
)
@on_virtual_time
async def test_a_reply_does_not_start_while_speech_may_be_resuming(levels, starts):
    llm = ScriptedLLM({"": "Noted."}, delay=0.1)
    async with Simulation(Agent(), llm=llm, vad=LevelVAD()) as call:
        await call.say("book it")
        ended = call.now
        await call.play(AudioFrame(np.repeat(levels, 512).astype(np.int16), 16_000))
        first = call.sounds[0][0] - ended if call.sounds else None
    assert first == pytest.approx(starts, abs=0.002)
