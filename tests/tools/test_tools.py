import asyncio
import json
import os
import threading
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from tests.support.chat import assert_paired, results
from voiceagents import (
    Agent,
    AgentContext,
    ConfigError,
    Fallback,
    StopResponse,
    ToolCall,
    ToolCallEvent,
    ToolError,
    ToolResultEvent,
    Toolset,
    end_call,
    tool,
)
from voiceagents.testing import ScriptedLLM, SimulatedSTT, Simulation, call_tool, on_virtual_time


class Guest(BaseModel):
    name: str


async def test_the_schema_comes_from_hints_and_docstring_and_validates_arguments():
    @tool
    def book(
        ctx: AgentContext,
        day: date,
        guest: Guest,
        party: Annotated[int, Field(gt=0)] = 2,
        json: Literal["in", "out"] = "in",
    ):
        """Book a table.

        Args:
            day: When to come.
        """
        return ctx, day, guest, party, json

    schema = book.spec.parameters
    assert book.spec.description == "Book a table."
    assert schema["required"] == ["day", "guest"]
    assert schema["properties"]["day"] == {
        "type": "string",
        "format": "date",
        "description": "When to come.",
    }
    assert schema["properties"]["json"]["enum"] == ["in", "out"]
    given = '{"day": "2030-05-01", "guest": {"name": "A"}'
    assert await book.run(given + "}", "ctx") == ("ctx", date(2030, 5, 1), Guest(name="A"), 2, "in")
    with pytest.raises(ToolError, match="party: Input should be greater than 0"):
        await book.run(given + ', "party": 0}')


async def test_a_plain_tool_runs_off_the_event_loop():
    assert (
        await tool(lambda: threading.current_thread(), name="where").run("")
        is not threading.current_thread()
    )


def test_tools_may_be_one_a_list_a_toolset_or_methods():
    def plain(): ...

    class Kit(Toolset):
        @tool
        def inside(self): ...

    class Desk(Agent):
        tools = tool(plain)

        @tool
        def method(self):
            return self

    assert list(Agent(tools=plain).all_tools()) == ["plain"]
    assert list(Agent(tools=[Kit(plain), end_call]).all_tools()) == ["inside", "plain", "end_call"]
    assert list((desk := Desk()).all_tools()) == ["plain", "method"]
    assert desk.all_tools()["method"]() is desk


def takes_anything(*args): ...
def takes_a_lock(lock: threading.Thread): ...


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        (takes_anything, "cannot be passed by name"),
        (takes_a_lock, "'takes_a_lock' cannot be a tool"),
        (lambda: None, "Give name="),
        ([end_call, tool(lambda: 1, name="end_call")], "Two tools are named"),
        (["book"], "not a tool"),
        ([Agent()], "handoff"),
    ],
)
def test_what_cannot_be_a_tool_is_refused_with_the_cure(tools, message):
    with pytest.raises(ConfigError, match=message):
        Agent(tools=tools).all_tools()


@pytest.mark.parametrize(("parallel", "seconds"), [(None, 2), (False, 4)])
@on_virtual_time
async def test_calls_of_one_response_run_together_unless_told_not_to(parallel, seconds):
    async def price(item: str):
        await asyncio.sleep(2)
        return {"item": item}

    calls = [call_tool("price", item="tea"), call_tool("price", item="cake")]
    llm = ScriptedLLM({"": (["Let me see.", *calls], "Five pounds.")})
    async with Simulation(Agent(tools=price, parallel_tool_calls=parallel), llm=llm) as call:
        await call.ask("how much")
    assert call.of(ToolResultEvent)[-1].time - call.of(ToolCallEvent)[0].time == pytest.approx(
        seconds
    )
    assert [r.output for r in results(llm.requests[1].chat)] == [
        '{"item":"tea"}',
        '{"item":"cake"}',
    ]
    assert [m["role"] for m in llm.requests[1].messages()[1:]] == [
        "user",
        "assistant",
        "tool",
        "tool",
    ]


@pytest.mark.parametrize("speaks_at", [1.0, 2.4, 2.99, 3.2])
@on_virtual_time
async def test_barge_in_neither_cancels_nor_repeats_a_running_tool(speaks_at):
    booked = []

    async def book(party: int):
        await asyncio.sleep(3)
        booked.append(party)
        return "booked"

    def model(request):
        outputs = [result.output for result in results(request.chat)]
        return "It is booked." if "booked" in outputs else call_tool("book", party=2)

    llm = ScriptedLLM(model)
    async with Simulation(Agent(tools=book), llm=llm) as call:
        await call.say("book for two")
        await call.until(lambda: call.of(ToolCallEvent))
        await call.pause(speaks_at - 0.6)
        await call.ask("hello")
    assert booked == [2]
    assert call.transcript[-1] == ("assistant", "It is booked.")
    assert sum(text == "It is booked." for _, text in call.transcript) == 1
    first = call.of(ToolCallEvent)[0].call_id
    assert [r.output for r in results(call.session.history) if r.call_id == first] == ["booked"]
    for request in llm.requests:
        assert_paired(request)


@on_virtual_time
async def test_a_result_that_outlives_its_reply_is_still_told_to_the_caller():
    async def book():
        await asyncio.sleep(8)
        return "booked"

    llm = ScriptedLLM({"book": call_tool("book"), "there": ("Yes, one second.", "All booked.")})
    async with Simulation(Agent(tools=book), llm=llm) as call:
        await call.say("book it")
        await call.pause(2)
        await call.ask("are you there")
    assert "running" in results(llm.requests[1].chat)[0].output
    assert call.transcript[-2:] == [("assistant", "Yes, one second."), ("assistant", "All booked.")]


@on_virtual_time
async def test_a_write_does_not_start_while_the_caller_is_taking_it_back():
    cancelled = []
    llm = ScriptedLLM({"cancel": call_tool("cancel"), "don't": "I will keep it."}, delay=0.8)
    async with Simulation(
        Agent(tools=tool(lambda: cancelled.append(1), name="cancel")), llm=llm
    ) as call:
        await call.say("cancel my order")
        await call.pause(0.6)
        await call.ask("no wait actually don't")
    assert cancelled == []
    assert call.of(ToolCallEvent) == []


@pytest.mark.parametrize(
    ("tool_call", "told", "reported"),
    [
        (ToolCall("missing"), "no tool named 'missing'", []),
        (ToolCall("act", '{"how": "po'), "Invalid JSON", []),
        (ToolCall("act", "null"), "Invalid arguments", []),
        (call_tool("act", how=[1]), "how: Input should be a valid string", []),
        (call_tool("act", wow="x"), "wow: Extra inputs", []),
        (call_tool("act", how="refuse"), "We are closed.", []),
        (call_tool("act", how="crash"), "The tool failed", ["tool:act"]),
        (call_tool("act", how="hang"), "Timed out after 40 s", []),
    ],
)
@on_virtual_time
async def test_a_dead_end_gives_the_model_an_error_and_the_caller_an_answer(
    tool_call, told, reported
):
    async def act(how: str = "default"):
        if how == "hang":
            await asyncio.Event().wait()
        raise ToolError("We are closed.") if how == "refuse" else OSError(f"secret {how}")

    llm = ScriptedLLM({"": (tool_call, "That did not work.")})
    async with Simulation(Agent(tools=act), llm=llm) as call:
        await call.ask("do it")
        assert [error.source for error in call.errors] == reported
    (result,) = results(llm.requests[1].chat)
    assert result.is_error and told in result.output and "secret" not in result.output
    replayed = llm.requests[1].messages()[2]["tool_calls"][0]["function"]["arguments"]
    assert isinstance(json.loads(replayed), dict)
    assert call.transcript[-1] == ("assistant", "That did not work.")


@pytest.mark.parametrize("obeys", [True, False])
@on_virtual_time
async def test_the_step_limit_forces_an_answer(obeys):
    llm = ScriptedLLM(lambda r: "I give up." if obeys and not r.tools else call_tool("again"))
    again = tool(lambda: "more", name="again", writes=False)
    agent = Agent(tools=again, max_tool_steps=3, apology="Sorry.")
    async with Simulation(agent, llm=llm) as call:
        await call.ask("go")
        assert len(call.errors) == (not obeys)
    assert len(call.of(ToolCallEvent)) == 3
    assert call.transcript[-1] == ("assistant", "I give up." if obeys else "Sorry.")


@pytest.mark.parametrize(
    "steps", [(call_tool("end_call"), "Goodbye now."), (["Goodbye now.", call_tool("end_call")],)]
)
@on_virtual_time
async def test_the_call_ends_after_the_goodbye_has_played(steps):
    async with Simulation(Agent(tools=end_call), llm=ScriptedLLM({"bye": steps})) as call:
        await call.say("bye")
        await call.pause(5)
    assert call.events[-1].reason == "agent_ended"
    assert call.transcript[1:] == [("assistant", "Goodbye now.")]
    assert call.events[-1].time == pytest.approx(call.sounds[-1][1], abs=0.01)


@on_virtual_time
async def test_a_caller_who_speaks_over_the_goodbye_is_not_hung_up_on():
    llm = ScriptedLLM({"bye": (call_tool("end_call"), "Goodbye, and thank you."), "wait": "Yes?"})
    async with Simulation(Agent(tools=end_call), llm=llm) as call:
        await call.say("bye")
        await call.until_speaking()
        await call.ask("wait")
        await call.pause(5)
    assert call.events[-1].reason == "hang_up"


@on_virtual_time
async def test_a_plain_tool_can_speak_and_close_from_its_thread():
    def transfer(ctx: AgentContext):
        ctx.say("Putting you through.")
        ctx.end_call()

    llm = ScriptedLLM({"": (call_tool("transfer"), "")})
    async with Simulation(Agent(tools=transfer), llm=llm) as call:
        await call.ask("a person please")
    assert call.transcript[-1] == ("assistant", "Putting you through.")
    assert call.events[-1].reason == "agent_ended"


@on_virtual_time
async def test_an_agent_with_tools_fails_at_start_on_a_model_without_them():
    llm = ScriptedLLM({})
    llm.supports_tools = False
    with pytest.raises(ConfigError, match=r"cannot call tools.*--llm"):
        async with Simulation(Agent(tools=end_call), llm=llm):
            pass
    async with Simulation(agent := Agent(), llm=llm):
        with pytest.raises(ConfigError, match="cannot call tools"):
            await agent.update_tools(end_call)


@pytest.mark.parametrize("stops", [True, False])
@on_virtual_time
async def test_a_tool_that_has_said_it_all_is_not_followed_by_an_apology(stops):
    async def book(ctx: AgentContext):
        ctx.say("Booked.")
        if stops:
            raise StopResponse

    llm, spare = (
        ScriptedLLM(lambda r: "" if results(r.chat) else call_tool("book")),
        ScriptedLLM({}),
    )
    async with Simulation(Agent(tools=book), llm=Fallback([llm, spare])) as call:
        await call.ask("book it")
    assert call.transcript[1:] == [("assistant", "Booked.")]
    assert (len(llm.requests), spare.requests) == (2 - stops, [])
    assert not call.of(ToolResultEvent)[0].is_error


@on_virtual_time
async def test_the_callers_own_goodbye_does_not_keep_the_line_open():
    llm = ScriptedLLM({"all": (call_tool("end_call"), "Goodbye, and thank you.")})
    async with Simulation(Agent(tools=end_call), llm=llm) as call:
        await call.say("that is all")
        await call.until_speaking()
        await call.ask("okay thanks, bye")
    assert call.events[-1].reason == "agent_ended"


@on_virtual_time
async def test_half_a_turn_is_not_acted_on_when_the_rest_cannot_be_transcribed():
    class Ears(SimulatedSTT):
        async def transcribe(self, audio):
            if "don't" in (heard := await super().transcribe(audio)).text:
                raise OSError("down")
            return heard

    agent = Agent(tools=tool(lambda: None, name="cancel"), apology="Sorry.")
    async with Simulation(agent, llm=ScriptedLLM({"": call_tool("cancel")}), stt=Ears()) as call:
        await call.say("cancel my order")
        await call.pause(0.3)
        await call.ask("actually don't")
        assert [error.source for error in call.errors] == ["stt"]
    assert (call.of(ToolCallEvent), call.transcript) == ([], [("assistant", "Sorry.")])


@on_virtual_time
async def test_a_key_that_an_exception_quotes_reaches_no_log_or_event(monkeypatch, caplog):
    async def fetch():
        raise OSError(f"refused: ?key={os.environ['SHOP_API_KEY']}")

    monkeypatch.setenv("SHOP_API_KEY", "a-long-private-value")
    llm = ScriptedLLM({"": (call_tool("fetch"), "That failed.")})
    async with Simulation(Agent(tools=fetch), llm=llm) as call:
        await call.ask("fetch it")
        assert call.errors[0].message == "OSError: refused: ?key=[hidden]"
    assert "refused" in caplog.text and "private-value" not in caplog.text
