"""The rules of `session/`, and the seams by which features reach a turn."""

import ast
import asyncio
import re
from pathlib import Path

import numpy as np
import pytest

import voiceagents.session
from voiceagents import Agent, AudioFrame, FillerEvent, ToolResult, tool
from voiceagents.session.call import Call
from voiceagents.session.interfaces import Policies
from voiceagents.session.pipeline.draft import Responder, Response
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time

SESSION = Path(voiceagents.session.__file__).parent


def nodes(kind):
    for path in SESSION.rglob("*.py"):
        found = (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, kind))
        yield from ((f"{path.name}:{node.lineno}", node) for node in found)


def test_no_object_assigns_to_the_fields_of_another():
    stores = [(at, node) for at, node in nodes(ast.Attribute) if isinstance(node.ctx, ast.Store)]
    assert stores and [at for at, node in stores if ast.unparse(node.value) != "self"] == []


def test_each_class_says_what_it_is_for():
    assert [at for at, node in nodes(ast.ClassDef) if not ast.get_docstring(node)] == []


def test_the_pipeline_does_not_speak_of_guardrails_or_approvals():
    text = "".join(path.read_text() for path in (SESSION / "pipeline").glob("*.py"))
    assert "class Draft" in text and not re.findall("(?i)guardrail|approv|read.back", text)


@on_virtual_time
async def test_with_the_policies_that_do_nothing_a_turn_and_its_tools_still_run(monkeypatch):
    monkeypatch.setattr("voiceagents.session.call.Policies", lambda *given: Policies())
    slow = tool(lambda: asyncio.sleep(3, "open"), name="look", needs_approval=True)
    llm = ScriptedLLM({"": (call_tool("look"), "We are open.")})
    async with Simulation(Agent(tools=slow), llm=llm) as call:
        await call.ask("are you open")
    assert call.transcript[1:] == [("assistant", "We are open.")] and not call.of(FillerEvent)


class OneModel(Responder):
    """Gives words and sound together, as a speech-to-speech model does."""

    async def write(self, request, utterance):
        if isinstance(request.snapshot.chat[-1], ToolResult):
            utterance.write("one two three four")
        else:
            await request.call_tool(call_tool("look"), request.snapshot.chat)
        return Response(request.snapshot)

    async def voice(self, utterance):
        async def sound(pieces):
            async for _ in pieces:
                yield AudioFrame(np.full(32_000, 77, np.int16), 16_000)

        await utterance.synthesise(sound)

    async def is_current(self):
        return True


@on_virtual_time
async def test_another_responder_gets_drafts_tools_and_the_playout(monkeypatch):
    monkeypatch.setattr(Call, "responder", lambda call, active: OneModel())
    looked = []
    look = tool(lambda: looked.append(1), name="look")
    async with Simulation(Agent(tools=look), llm=ScriptedLLM({})) as call:
        await call.ask("count")
    assert (looked, call.transcript[1:]) == ([1], [("assistant", "one two three four")])
    assert list(call.audio.samples) == [77] * 32_000


@on_virtual_time
async def test_a_claimed_turn_goes_to_its_claimant_and_gets_no_reply():
    async def listen(state):
        with state.claim_turns() as claim:
            claim.start_waiting()
            await state.scope.until(lambda: claim.turns)
        heard.append(claim.turns[0].words)

    heard = []
    agent = Agent(greeting="Hello.")
    async with Simulation(agent, llm=ScriptedLLM({"second": "Yes."})) as call:
        claiming = asyncio.create_task(listen(call.session._call.state))
        await call.until_done()
        await call.ask("first")
        await call.ask("second")
        await claiming
    assert heard == ["first"]
    assert [text for _, text in call.transcript] == ["Hello.", "first", "second", "Yes."]


@pytest.mark.parametrize("pause", [0.2, 0.25, 0.3, 0.35])
@on_virtual_time
async def test_a_draft_that_was_dropped_with_its_check_is_not_used(pause):
    async def check(text): ...

    agent = Agent(input_guardrails=check)
    async with Simulation(agent, llm=ScriptedLLM({"": "Hello."})) as call:
        await call.say("hello there")
        await call.pause(pause)
        await agent.update_tools([])  # the guardrails are built again, so the check starts again
        await call.until_done()
    assert call.transcript[1:] == [("assistant", "Hello.")]


@on_virtual_time
async def test_instructions_that_are_set_to_what_they_were_keep_the_draft():
    async def hook(ctx, chat, message):
        await ctx.update_instructions("Be brief.")

    def look(): ...

    agent = Agent(instructions="Be brief.", tools=look, on_user_turn_completed=hook, speculate=True)
    async with Simulation(agent, llm=ScriptedLLM({"": "Hello."})) as call:
        await call.ask("hello there")
    assert call.session.usage.llm_requests == 1
