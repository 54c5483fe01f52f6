"""A draft lets nothing out."""

import asyncio
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voiceagents import (
    Agent,
    AgentContext,
    ChatMessage,
    StopResponse,
    ToolCall,
    ToolResult,
    TurnMetricsEvent,
    TurnOptions,
    handoff,
    tool,
)
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time


@on_virtual_time
async def test_before_commit_only_read_only_tools_run_and_nothing_is_let_out():
    ran = []

    @tool(read_only=True)
    async def find_order(ctx: AgentContext):
        ran.append("find")
        ctx.say("Found it.")
        ctx.session.handoff(Agent())
        ctx.end_call()
        await ctx.update_instructions("Changed.")

    async def augment(ctx, chat):
        if "don't" not in chat.last_user_text:
            raise OSError("down")

    agent = Agent(
        tools=[find_order, tool(lambda: ran.append("cancel"), name="cancel_order")],
        on_user_turn_completed=lambda ctx, chat, message: ran.append(message.text),
        augment=augment,
        speculate=True,
    )
    first = ["Cancelling.", call_tool("find_order"), call_tool("cancel_order")]
    async with Simulation(
        agent, llm=ScriptedLLM({"cancel": first, "actually don't": "Kept."})
    ) as call:
        await call.say("cancel my order,")
        await call.pause(1)
        assert (ran, call.sounds, call.transcript) == (["find"], [], [])
        assert {event.type for event in call.events} == {
            "agent_state",
            "user_state",
            "user_caption",
        }
        await call.ask("actually don't")
    assert ran == ["find", "cancel my order, actually don't"]
    assert call.transcript[1:] == [("assistant", "Kept.")]
    assert not {"handoff", "config_update", "tool_call"} & {event.type for event in call.events}


@on_virtual_time
async def test_retrieval_and_a_read_only_tool_run_during_the_wait():
    @tool(read_only=True)
    async def look():
        await asyncio.sleep(0.5)

    async def augment(ctx, chat):
        await asyncio.sleep(0.5)
        ctx.userdata.append(chat.last_user_text)
        return "We open at nine."

    llm = ScriptedLLM({"": (call_tool("look"), "Nine.")})
    options = {"llm": llm, "userdata": list, "turn": TurnOptions(min_delay=1.5)}
    async with Simulation(Agent(tools=look, augment=augment), **options) as call:
        await call.ask("when")
    assert call.of(TurnMetricsEvent)[0].latency_ms == pytest.approx(1500 + 270, abs=15)
    assert call.session.userdata == ["when"]
    assert all(str(request.chat).count("at nine") == 1 for request in llm.requests)
    assert "at nine" not in str(call.session.history)


@pytest.mark.parametrize(
    ("change", "requests"),
    [
        (lambda ctx, chat, message: None, 1),
        (lambda ctx, chat, message: chat.add("system", "Retrieved."), 2),
        (lambda ctx, chat, message: setattr(message, "text", "edited"), 2),
        (lambda ctx, chat, message: ctx.update_instructions("New."), 2),
        (lambda ctx, chat, message: ctx.update_tools(handoff(Agent())), 2),
        (lambda ctx, chat, message: ctx.userdata.update(mood="Calm."), 2),
        (lambda ctx, chat, message: ctx.session.handoff(Agent()), 2),
    ],
)
@on_virtual_time
async def test_a_draft_is_used_only_if_the_request_is_unchanged(change, requests):
    llm = ScriptedLLM(lambda request: f"Answer {len(llm.requests)}.")
    agent = Agent(
        instructions=lambda ctx: ctx.userdata.get("mood", ""),
        on_user_turn_completed=change,
        speculate=True,
    )
    async with Simulation(agent, llm=llm) as call:
        await call.ask("hello")
    assert call.transcript[1:] == [("assistant", f"Answer {requests}.")]
    assert call.session.usage.discarded_drafts == requests - 1


WORDS = ["chat", "read", "write", "both", "move", "edit", "context", "stop", "retune", "fail"]
TURNS = st.lists(
    st.tuples(st.sampled_from(WORDS), st.sampled_from([0.15, 0.4, 0.9])), min_size=1, max_size=3
)


async def outcome(turns, speculate):
    log = []

    class Desk(Agent):
        async def on_enter(self, ctx):
            log.append(("enter", self.id))

        async def on_exit(self, ctx):
            log.append(("exit", self.id))

        async def on_user_turn_completed(self, ctx, chat, message):
            log.append(("turn", self.id, message.text))
            if "edit" in message.text:
                message.text += " write"
            if "context" in message.text:
                chat.add("system", "Retrieved.")
            if "retune" in message.text:
                await ctx.update_instructions(f"Tuned {len(log)}.")
            if "stop" in message.text:
                raise StopResponse

        @tool(read_only=True)
        async def count(self):
            return sum(entry[0] == "write" for entry in log)

        @tool
        async def write(self, ctx: AgentContext, what: str):
            log.append(("write", what))

        @tool(read_only=True)
        async def move(self):
            return Desk(id=self.id + "+", speculate=speculate)

    def model(request):
        said = request.chat.last_user_text
        word, write = said.split()[-1].strip(","), call_tool("write", what=said)
        steps = {"read": call_tool("count"), "write": write, "move": call_tool("move")}
        steps |= {"both": [write, call_tool("count")], "fail": OSError("down")}
        answered = any(isinstance(item, ToolResult) for item in request.chat[-1:])
        digest = zlib.crc32(str([getattr(item, "text", "") for item in request.chat[1:]]).encode())
        return steps[word] if word in steps and not answered else f"Reply {digest}."

    async with Simulation(Desk(speculate=speculate), llm=ScriptedLLM(model)) as call:
        for *fragments, (last, _) in turns:
            for word, pause in fragments:
                await call.say(f"{word},")
                await call.pause(pause)
            await call.ask(last)
        errors = call.errors
    without_ids = [
        item
        if isinstance(item, ChatMessage)
        else (item.name, item.arguments if isinstance(item, ToolCall) else item.output)
        for item in call.session.history
    ]
    return without_ids, log, errors


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(TURNS, min_size=1, max_size=4))
def test_history_hooks_and_writes_are_the_same_with_and_without_speculation(turns):
    run = on_virtual_time(outcome)
    assert run(turns, speculate=True) == run(turns, speculate=False)
