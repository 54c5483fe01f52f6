"""The test kit must fail when it should."""

import asyncio

import pytest

from voiceagents import Agent, AgentContext, AgentTask, tool
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time


@pytest.mark.parametrize("own", [True, False])
@on_virtual_time
async def test_an_unused_step_fails_the_test(own):
    llm = ScriptedLLM({"hello": "Hi.", "bye": "Bye."})
    with pytest.raises(AssertionError, match=r"never used.*bye"):
        async with Simulation(Agent(llm=llm)) if own else Simulation(Agent(), llm=llm) as call:
            await call.ask("hello")


@on_virtual_time
async def test_a_turn_with_no_step_fails_the_test():
    with pytest.raises(AssertionError, match="no step 1 for 'surprise'"):
        async with Simulation(Agent(), llm=ScriptedLLM({})) as call:
            await call.ask("surprise")


def test_a_wait_that_cannot_end_fails_at_once():
    async def stuck():
        await asyncio.Event().wait()

    with pytest.raises(RuntimeError, match="stuck"):
        on_virtual_time(stuck)()


@pytest.mark.parametrize("by_hook", [False, True])
@on_virtual_time
async def test_a_script_goes_on_through_the_end_of_a_task_and_an_approval(by_hook):
    booked = []
    hook = {"on_user_turn_completed": lambda ctx, chat, message: ctx.complete("412")}

    async def take_phone(ctx: AgentContext) -> str:
        return await ctx.run_task(AgentTask[str](**hook if by_hook else {}))

    @tool(needs_approval=True)
    def book(phone: str) -> None:
        booked.append(phone)

    submit = () if by_hook else (call_tool("submit", result="412"),)
    script = {
        "visit": (call_tool("take_phone"), "Your number?"),
        "four": (*submit, call_tool("book", phone="412"), "Booked."),
    }
    async with Simulation(Agent(tools=[take_phone, book]), llm=ScriptedLLM(script)) as call:
        for words in ("a visit", "four one two", "yes"):
            await call.ask(words)
    assert booked == ["412"] and call.transcript[-1] == ("assistant", "Booked.")
