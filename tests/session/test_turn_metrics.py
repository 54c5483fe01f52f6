"""Each answered turn has one latency figure, and its stages say where the time went."""

import asyncio

import pytest

from voiceagents import Agent, AgentContext, AgentTask, StopResponse, TurnMetricsEvent, tool
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time


@on_virtual_time
async def test_turns_that_a_task_or_a_read_back_answers_are_timed():
    async def take_phone(ctx: AgentContext) -> str:
        return await ctx.run_task(AgentTask[str]())

    @tool(needs_approval=True)
    def book(phone: str) -> None: ...

    script = {
        "visit": (call_tool("take_phone"), "Your number?"),
        "four": (call_tool("submit", result="4"), call_tool("book", phone="4"), "Booked."),
    }
    async with Simulation(Agent(tools=[take_phone, book]), llm=ScriptedLLM(script)) as call:
        gaps = []
        for words in ("a visit", "four", "yes"):
            await call.say(words)
            ended = call.now
            await call.until_done()
            gaps.append(1000 * (min(at for at, _ in call.sounds if at > ended) - ended))
    assert [turn.latency_ms for turn in call.of(TurnMetricsEvent)] == pytest.approx(gaps, abs=40)


@on_virtual_time
async def test_the_wait_for_a_doubtful_turn_is_not_put_down_to_its_tool():
    async def book() -> None:
        await asyncio.sleep(0.3)

    llm = ScriptedLLM({"visit": (call_tool("book"), "Booked.")})
    async with Simulation(Agent(tools=book), llm=llm) as call:
        await call.ask("a visit,")
    (turn,) = call.of(TurnMetricsEvent)
    assert turn.tools_ms == pytest.approx(300, abs=10) and turn.wait_ms > 800


@on_virtual_time
async def test_a_later_remark_is_not_timed_as_the_answer_to_a_turn_that_got_none():
    def note() -> None:
        raise StopResponse

    llm = ScriptedLLM({"note": (call_tool("note"), "Still there?")})
    async with Simulation(Agent(tools=note), llm=llm) as call:
        await call.ask("note this")
        await call.pause(5)
        await call.session.generate_reply()
    assert call.transcript[-1] == ("assistant", "Still there?") and not call.of(TurnMetricsEvent)
