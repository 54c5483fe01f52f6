"""The default model, on its real weights."""

import json
import re
from typing import Literal

import pytest

from tests.support.command import EXAMPLES, events, run
from voiceagents import Agent, ChatContext, ChatRequest, ToolCall, ToolSpec, Truncated, end_call
from voiceagents.agents.prompt_builder import PromptBuilder
from voiceagents.agents.prompts import PromptConfig
from voiceagents_plugins import local
from voiceagents_plugins.local.network import Network

pytestmark = pytest.mark.slow


def start_timer(minutes: int) -> None:
    """Start a timer."""


def track_order(order_number: str, speed: Literal["fast", "slow"] = "fast") -> None:
    """Say where an order is."""


@pytest.fixture(scope="module")
def llm():
    return local.LLM()


async def request(llm, said, tools=(start_timer, track_order), facts=()):
    await llm.load()
    (chat := ChatContext()).add("user", said)
    agent = Agent(tools=tools)
    builder = PromptBuilder(agent, llm, ["You help."], [], PromptConfig(), None, None, "", True)
    return await builder.request(chat, agent.all_tools().values(), facts)


async def answer(llm, asked):
    outputs = [output async for output in llm.generate(asked)]
    calls = [(o.name, json.loads(o.arguments)) for o in outputs if isinstance(o, ToolCall)]
    return "".join(output for output in outputs if isinstance(output, str)), calls


@pytest.mark.parametrize(("length", "minutes"), [("half an hour", 30), ("an hour and a half", 90)])
async def test_a_value_that_follows_from_the_callers_words_reaches_the_tool(llm, length, minutes):
    asked = await request(llm, f"Set a timer for {length}.")
    assert await answer(llm, asked) == ("", [("start_timer", {"minutes": minutes})])


async def test_a_deed_that_the_caller_declines_is_answered_in_words(llm):
    said, calls = await answer(llm, await request(llm, "Don't start the timer for 10 minutes."))
    assert said.strip() and not calls


async def test_a_value_that_nobody_gave_is_asked_for(llm):
    said, calls = await answer(llm, await request(llm, "Where is my order?"))
    assert not calls and "order number" in said and "?" in said


async def test_the_tools_are_not_read_again_for_another_callers_memory(llm, monkeypatch):
    await llm.prime(await request(llm, "Hello.", facts=["Likes tea."]))
    counts, real = [], Network.read
    monkeypatch.setattr(
        Network, "read", lambda *given: counts.append(len(given[2])) or real(*given)
    )
    await llm.prime(await request(llm, "Hello.", facts=["Has a dog."]))
    assert 0 < sum(counts) < 70


async def test_it_hangs_up_on_a_farewell_and_not_on_a_request(llm):
    for said, calls in {"Thanks, goodbye.": [("end_call", {})], "My bag is lost.": []}.items():
        assert (await answer(llm, await request(llm, said, [end_call])))[1] == calls


async def test_a_call_fits_its_schema_even_against_the_callers_wish_and_a_cut_one_cannot_run():
    llm = local.LLM(checks=False)
    schema = {"properties": {"colour": {"enum": ["c17", "c42"]}}, "required": ["colour"]}
    (chat := ChatContext()).add("user", "Paint the wall purple.")
    tools = (ToolSpec("paint", "Paint the wall.", schema),)
    ((name, arguments),) = (await answer(llm, ChatRequest(chat, tools)))[1]
    assert name == "paint" and arguments in ({"colour": "c17"}, {"colour": "c42"})
    *_, call, _, last = [
        each async for each in llm.generate(ChatRequest(chat, tools, max_tokens=14))
    ]
    assert last == Truncated()
    with pytest.raises(json.JSONDecodeError):
        json.loads(call.arguments)


async def test_an_answer_fits_its_schema_with_no_word_of_it_in_the_prompt(llm):
    schema = {"properties": {"city": {"type": "string"}}, "required": ["city"]}
    (chat := ChatContext()).add("user", "What is the capital of Italy?")
    said, _ = await answer(llm, ChatRequest(chat, output_schema=schema))
    assert json.loads(said) == {"city": "Rome"}


def test_the_lines_of_the_demo_lead_to_a_look_up_a_booking_and_a_handoff():
    lines = re.findall(r'--say "(.+)"', (EXAMPLES.parent / "Makefile").read_text())
    result = run("chat", EXAMPLES / "restaurant.py", "--json", typed="\n".join(lines) + "\n")
    called = [event["name"] for event in events(result, "tool_call")]
    assert called[:3] == ["find_table", "book_table", "to_billing"]
