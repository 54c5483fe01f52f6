import asyncio
from itertools import pairwise

import pytest

from voiceagents import Agent, FillerEvent, ToolCallEvent, ToolResultEvent, TurnMetricsEvent, tool
from voiceagents.speech.synthesis import PhraseCache
from voiceagents.testing import ScriptedLLM, SimulatedTTS, Simulation, call_tool, on_virtual_time

PHRASES = ["One moment.", "Still looking.", "Nearly there."]


async def look(seconds: float):
    await asyncio.sleep(seconds)


def looking(*seconds, agent=None, **options):
    llm = ScriptedLLM({"find": ([call_tool("look", seconds=s) for s in seconds], "Found it.")})
    agent = {"tools": look, "tool_filler": PHRASES, "tool_filler_delay": 0.7} | (agent or {})
    return Simulation(Agent(**agent), llm=llm, **options), llm


def fillers(call):
    return [event.text for event in call.of(FillerEvent)]


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        ([0.2], []),
        ([0.9], PHRASES[:1]),
        ([12], PHRASES[:2]),
        ([39], [*PHRASES, PHRASES[0]]),
        ([1, 2, 3], PHRASES[:1]),
    ],
)
@on_virtual_time
async def test_fillers_are_spaced_varied_capped_and_shared(seconds, expected):
    call, llm = looking(*seconds)
    async with call:
        await call.ask("find it")
    assert fillers(call) == expected
    assert all(b.time - a.time > 4 for a, b in pairwise(call.of(FillerEvent)))
    assert call.transcript == [("user", "find it"), ("assistant", "Found it.")]
    assert "moment" not in str(llm.requests[1].messages())


@on_virtual_time
async def test_a_ready_made_filler_starts_on_time_and_finishes_before_the_answer():
    call, _ = looking(0.9, tts=SimulatedTTS(delay=0.3))
    async with call:
        await call.ask("find it")
    began = call.of(ToolCallEvent)[0].time
    assert call.sounds[0][0] - began == pytest.approx(0.7, abs=0.002)
    assert call.of(ToolResultEvent)[0].time - began == pytest.approx(0.9)
    assert sum(end - start for start, end in call.sounds) == pytest.approx(
        0.06 * len("One moment.Found it.")
    )
    (metrics,) = call.of(TurnMetricsEvent)
    assert metrics.latency_ms > metrics.first_sound_ms + 600


@on_virtual_time
async def test_a_filler_that_is_not_ready_by_the_result_is_never_said():
    call, _ = looking(
        0.9, agent={"tool_filler": lambda ctx: "Hold on."}, tts=SimulatedTTS(delay=0.3)
    )
    async with call:
        await call.ask("find it")
    assert fillers(call) == []
    assert len(call.sounds) == 1


@on_virtual_time
async def test_no_filler_starts_over_the_caller():
    call, _ = looking(5)
    async with call:
        await call.say("find it")
        await call.until(lambda: call.of(ToolCallEvent))
        await call.pause(0.5)
        await call.cough(2)
        ended = call.now
        await call.until_done()
    assert call.sounds[0][0] > ended + 0.7
    assert fillers(call) == PHRASES[:1]


@on_virtual_time
async def test_the_delay_counts_from_the_end_of_the_agents_own_words():
    llm = ScriptedLLM({"": (["Let me look that up.", call_tool("look", seconds=4)], "Found it.")})
    async with Simulation(Agent(tools=look, tool_filler_delay=0.7), llm=llm) as call:
        await call.ask("find it")
    assert call.sounds[1][0] - call.sounds[0][1] == pytest.approx(0.7, abs=0.002)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"filler": "Checking."}, ["Checking."]), ({"filler": None}, []), ({"filler_delay": 3}, [])],
)
@on_virtual_time
async def test_a_tool_overrides_the_agents_filler(options, expected):
    call, _ = looking(2, agent={"tools": tool(look, **options)})
    async with call:
        await call.ask("find it")
    assert fillers(call) == expected


@on_virtual_time
async def test_a_slow_turn_hook_is_covered_too():
    agent = Agent(
        on_user_turn_completed=lambda *_: asyncio.sleep(3), tool_filler=lambda ctx: ctx.userdata
    )
    async with Simulation(agent, llm=ScriptedLLM({"": "Here."}), userdata="Hold on.") as call:
        await call.ask("hello")
    assert fillers(call) == ["Hold on."]


@on_virtual_time
async def test_a_greeting_is_ready_before_the_call():
    tts = SimulatedTTS(delay=2)
    async with Simulation(Agent(greeting="Hello. How can I help?"), tts=tts) as call:
        await call.until_done()
    assert call.sounds[0][0] == 0
    assert tts.texts == ["Hello. How can I help?"]


@on_virtual_time
async def test_the_phrase_cache_is_bounded_and_keeps_voices_apart():
    voice, other, cache = SimulatedTTS(), SimulatedTTS(), PhraseCache(limit=20_000)
    for text in ("first", "again", "third"):
        await cache.prepare(voice, text)
    assert [cache.has(voice, text) for text in ("first", "again", "third")] == [False, True, True]
    assert not cache.has(other, "third")
