"""Every example holds a call, and those that no feature's own tests run show what they teach."""

import runpy
from itertools import pairwise

import pytest

from tests.support.command import EXAMPLES
from voiceagents import AgentDefinition, CallDetails, Store, TextTransport, ToolResult
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time


def example(name):
    return runpy.run_path(str(EXAMPLES / name))["app"]


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
async def test_every_example_answers_a_caller(name, offline, monkeypatch, tmp_path):
    monkeypatch.setenv("SITE_PASSWORD", "unused")
    monkeypatch.setenv("VOICEAGENTS_DATABASE_URL", f"sqlite:///{tmp_path}/store.db")
    async with Store() as store:
        await store.agents.create(AgentDefinition(name="desk", metadata={"tenant": "bakery"}))
    transport, events = TextTransport(["When do you open?"]), []
    transport.details = CallDetails(caller="ada", metadata={"tenant": "bakery"})
    async with example(name) as app:
        await app.run(transport, events.append)
    assert not [event for event in events if event.type == "error"]
    said = [event for event in events if event.type in ("user_message", "agent_message")]
    assert ("user_message", "agent_message") in pairwise(event.type for event in said)
    assert said[-1].text


@on_virtual_time
async def test_the_dictation_example_waits_through_pauses_and_asks_again_for_a_short_number():
    def model(request):
        return "Noted." if isinstance(request.chat[-1], ToolResult) else call_tool("call_back")

    async with Simulation(example("dictation.py"), llm=ScriptedLLM(model)) as call:
        for words in ("call me", "Jo Li", "yes", "555 01"):
            await call.ask(words)
        for group in ("415", "555"):
            await call.say(group)
            await call.pause(2)
        await call.ask("0100")
        await call.ask("yes")
    assert call.session.userdata == {"phone": "+14155550100"}


class Phone(TextTransport):
    details = CallDetails(by_phone=True)
    transferred_to = None

    async def transfer(self, to):
        self.transferred_to = to


@on_virtual_time
async def test_the_room_example_puts_through_only_a_phone():
    app = example("room_bot.py")
    app.options["llm"] = llm = ScriptedLLM({"human": (call_tool("put_through"), "Bye."), "": "Hi."})
    await app.run(phone := Phone(["a human, please"]))
    assert phone.transferred_to == "+15555550100"
    await app.run(TextTransport(["hello"]))
    assert [tool.name for tool in llm.requests[-1].tools] == ["end_call"]
