import asyncio

import pytest
from pydantic import BaseModel

from tests.support.chat import persona
from voiceagents import (
    Agent,
    AgentContext,
    AgentMessageEvent,
    AgentStateEvent,
    AgentTask,
    ChatMessage,
    FillerEvent,
    HandoffEvent,
    ModelError,
    StopResponse,
    ToolCallEvent,
    ToolResult,
    ToolResultEvent,
    handoff,
    tool,
)
from voiceagents.testing import (
    ScriptedLLM,
    SimulatedSTT,
    SimulatedTTS,
    SimulatedVAD,
    Simulation,
    call_tool,
    on_virtual_time,
)


class Logged(Agent):
    async def on_enter(self, ctx):
        ctx.userdata.append(f"enter {self.id}")

    async def on_exit(self, ctx):
        ctx.userdata.append(f"exit {self.id}")


class SlowToLoad(SimulatedTTS):
    loads = 0

    async def load(self):
        self.loads += 1
        await asyncio.sleep(3)


def moves(call):
    return [(event.from_agent, event.to_agent) for event in call.of(HandoffEvent)]


@pytest.mark.parametrize("barge_in", [False, True])
@pytest.mark.parametrize(("transfer_takes", "note_takes"), [(1, 3), (3, 1)])
@on_virtual_time
async def test_a_handoff_beside_another_tool_keeps_both_results(
    transfer_takes, note_takes, barge_in
):
    voice = SimulatedTTS()
    billing = Logged(
        id="billing", instructions="Settle bills.", tts=voice, tools=tool(lambda: 1, name="pay")
    )

    async def transfer():
        await asyncio.sleep(transfer_takes)
        return billing

    async def save_note():
        await asyncio.sleep(note_takes)

    def model(request):
        if persona(request) == "Settle bills.":
            return "About your bill."
        return (
            "Yes."
            if request.chat.last_user_text == "hello"
            else [call_tool("transfer"), call_tool("save_note")]
        )

    llm = ScriptedLLM(model)
    host = Logged(id="host", instructions="Greet.", tools=[transfer, save_note])
    async with Simulation(host, llm=llm, userdata=list) as call:
        await call.say("my bill")
        await call.pause(1.7)
        await (call.ask("hello") if barge_in else call.until_done())
    assert call.session.userdata == ["enter host", "exit host", "enter billing", "exit billing"]
    last = llm.requests[-1]
    assert [spec.name for spec in last.tools] == ["pay"]
    assert [r.is_error for r in last.chat if isinstance(r, ToolResult)] == [False, False]
    assert last.chat[1].text == "my bill"
    assert voice.texts[-1] == "About your bill."
    assert call.of(AgentMessageEvent)[-1].agent == "billing"


@on_virtual_time
async def test_of_two_handoffs_the_first_called_wins_and_the_other_is_reported():
    tools = [handoff(Agent(id="a")), handoff(Agent(id="b"))]
    llm = ScriptedLLM({"": ([call_tool("transfer_to_b"), call_tool("transfer_to_a")], "Hello.")})
    async with Simulation(Agent(id="host", tools=tools), llm=llm) as call:
        await call.ask("anyone")
    assert moves(call) == [("host", "b")]
    assert [(e.name, e.is_error) for e in call.of(ToolResultEvent)] == [
        ("transfer_to_b", False),
        ("transfer_to_a", True),
    ]


@on_virtual_time
async def test_on_enter_may_hand_off_again_and_only_the_last_agent_answers():
    class Router(Logged):
        id = "router"

        async def on_enter(self, ctx):
            await super().on_enter(ctx)
            await ctx.session.handoff(Logged(id="last"))

    llm = ScriptedLLM({"": (call_tool("transfer_to_router"), "Hello.")})
    async with Simulation(Logged(id="host", tools=handoff(Router)), llm=llm, userdata=list) as call:
        await call.ask("anyone")
    order = ["enter host", "exit host", "enter router", "exit router", "enter last", "exit last"]
    assert call.session.userdata == order
    assert [event.agent for event in call.of(AgentMessageEvent)] == ["last"]


@on_virtual_time
async def test_agents_that_hand_off_in_a_circle_are_stopped():
    class Loop(Agent):
        async def on_enter(self, ctx):
            await ctx.session.handoff(Loop)

    async with Simulation(Loop) as call:
        await call.until_done()
        assert "keep handing off" in call.errors[0].message


def stop(ctx):
    ctx.say("Billing here.")
    raise StopResponse


@pytest.mark.parametrize(
    ("on_enter", "said"),
    [
        (lambda ctx: ctx.say("Billing here."), ["Billing here.", "An answer."]),
        (lambda ctx: ctx.generate_reply(), ["An answer."]),
        (stop, ["Billing here."]),
    ],
)
@on_virtual_time
async def test_the_new_agent_answers_once_unless_it_declines(on_enter, said):
    llm = ScriptedLLM(lambda request: call_tool("go") if request.tools else "An answer.")
    async with Simulation(
        Agent(tools=handoff(Agent(on_enter=on_enter), name="go")), llm=llm
    ) as call:
        await call.ask("my bill")
    assert [event.text for event in call.of(AgentMessageEvent)] == said


@on_virtual_time
async def test_a_filter_trims_what_follows_and_seeds_stay_private():
    third = Agent(id="third")
    second = Agent(id="second", chat_context=[ChatMessage("user", "seed two")])
    first = Agent(
        chat_context=[ChatMessage("user", "seed one")],
        tools=handoff(second, history=lambda chat: chat[-1:]),
    )
    llm = ScriptedLLM(
        lambda request: call_tool("transfer_to_second") if request.tools else "Hello."
    )
    async with Simulation(first, llm=llm) as call:
        await call.ask("my secret")
        await call.session.handoff(third)
        await call.ask("next")
    seen = [[item.text for item in request.chat[1:]] for request in llm.requests]
    assert seen == [["seed one", "my secret"], ["seed two"], ["Hello.", "next"]]
    assert call.transcript[0] == ("user", "my secret")


class Billing(Agent):
    id = "billing"
    tts = SlowToLoad()
    greeting = "Billing here."


def to_billing() -> Agent:
    return Billing()


@on_virtual_time
async def test_the_models_of_an_agent_that_a_tool_names_are_loaded_before_the_call():
    llm = ScriptedLLM({"": (call_tool("to_billing"), "Hello.")})
    async with Simulation(Agent(tools=to_billing), llm=llm) as call:
        assert (Billing.tts.loads, Billing.tts.texts[0]) == (1, "Billing here.")
        await call.ask("my bill")
    assert Billing.tts.loads == 1
    assert (
        call.of(HandoffEvent)[0].time
        == call.of(ToolCallEvent)[0].time
        == pytest.approx(call.sounds[0][0], abs=0.001)
    )


@on_virtual_time
async def test_a_late_load_is_covered_by_a_filler_and_its_failure_reaches_the_model():
    class Missing(SlowToLoad):
        async def load(self):
            await super().load()
            raise ModelError("No such voice.")

    llm = ScriptedLLM({"": (call_tool("go"), "I cannot transfer you.")})
    async with Simulation(
        Agent(tools=tool(lambda: Agent(tts=Missing()), name="go")), llm=llm
    ) as call:
        await call.ask("transfer me")
        assert [error.message for error in call.errors] == ["No such voice."]
    assert (moves(call), len(call.of(FillerEvent))) == ([], 1)
    assert call.of(ToolResultEvent)[0].is_error


@on_virtual_time
async def test_the_caller_is_heard_through_a_slow_handoff_that_swaps_the_ears():
    async def slowly(ctx):
        await asyncio.sleep(1)

    new = Agent(
        id="new", instructions="New.", on_enter=slowly, vad=SimulatedVAD(), stt=SimulatedSTT()
    )
    llm = ScriptedLLM({"yes": "Good."})
    async with Simulation(Agent(on_exit=slowly), llm=llm) as call:
        call.session.handoff(new)
        await call.ask("oh yes I do agree")
    assert call.transcript == [("user", "oh yes I do agree"), ("assistant", "Good.")]
    assert persona(llm.requests[-1]) == "New."


class Phone(BaseModel):
    digits: str


class GetPhone(AgentTask[Phone], Logged):
    id = "phone"
    instructions = "Get a number."


@on_virtual_time
async def test_a_task_collects_a_typed_result_and_gives_the_floor_back():
    @tool(timeout=5)
    async def book(ctx: AgentContext):
        ctx.userdata.append(await ctx.run_task(GetPhone()))
        return "booked"

    def model(request):
        said, last = request.chat.last_user_text, request.chat[-1]
        if persona(request) != "Get a number.":
            return (
                "You are booked." if getattr(last, "output", "") == "booked" else call_tool("book")
            )
        if isinstance(last, ToolResult):
            return "Which number?"
        return call_tool("submit", result={"digits": said} if said.isdigit() else 5)

    async with Simulation(
        Logged(id="host", tools=book), llm=ScriptedLLM(model), userdata=list
    ) as call:
        await call.ask("book it")
        await call.pause(60)
        await call.ask("hmm")
        await call.say("5550199")
        ended = call.now
        await call.until_done()
    assert call.session.userdata == [
        "enter host",
        "enter phone",
        "exit phone",
        Phone(digits="5550199"),
        "exit host",
    ]
    assert moves(call) == [("host", "phone"), ("phone", "host")]
    said = [(event.agent, event.text) for event in call.of(AgentMessageEvent)]
    assert said == [
        ("phone", "Which number?"),
        ("phone", "Which number?"),
        ("host", "You are booked."),
    ]
    assert call.of(FillerEvent) == []
    assert sum(e.state == "listening" for e in call.of(AgentStateEvent) if e.time > ended) == 1


class Consent(AgentTask[bool]):
    greeting = "May I record this call?"

    async def on_user_turn_completed(self, ctx, chat, message):
        ctx.complete(message.text == "yes")


@pytest.mark.parametrize("speaks", [True, False])
@on_virtual_time
async def test_a_task_run_from_on_enter_never_ends_in_silence(speaks):
    async def on_enter(ctx):
        ctx.userdata["consent"] = await ctx.run_task(Consent())
        if speaks:
            ctx.say("Thank you.")

    llm = ScriptedLLM(lambda request: "How can I help?")
    async with Simulation(Agent(on_enter=on_enter), llm=llm) as call:
        await call.until_done()
        await call.ask("yes")
    assert call.session.userdata == {"consent": True}
    assert call.transcript[2:] == [("assistant", "Thank you." if speaks else "How can I help?")]


@on_virtual_time
async def test_a_hang_up_during_a_task_ends_the_tool_and_runs_each_exit_once():
    async def book(ctx: AgentContext):
        await ctx.run_task(GetPhone(greeting="Your number?"))

    llm = ScriptedLLM({"": call_tool("book")})
    async with Simulation(Logged(id="host", tools=book), llm=llm, userdata=list) as call:
        await call.ask("book it")
        hung_up = call.now
    assert call.session.userdata == ["enter host", "enter phone", "exit phone", "exit host"]
    assert call.of(ToolResultEvent)[0].is_error
    assert call.now == hung_up


@pytest.mark.parametrize("hook", ["on_exit", "on_enter"])
@on_virtual_time
async def test_a_hook_that_hangs_in_a_handoff_is_covered_and_the_turn_answered(hook):
    stuck = {hook: lambda ctx: asyncio.sleep(1000)}
    old, new = ({}, stuck) if hook == "on_enter" else (stuck, {})
    llm = ScriptedLLM({"": (call_tool("go"), "Hello.")})
    async with Simulation(Agent(tools=handoff(Agent(**new), name="go"), **old), llm=llm) as call:
        await call.say("transfer me")
        await call.pause(35)
        assert [error.source for error in call.errors] == ["on_exit"] * (hook == "on_exit")
    assert len(call.of(FillerEvent)) == 4
    assert call.transcript[-1] == ("assistant", "Hello.")


@on_virtual_time
async def test_an_agent_that_is_leaving_takes_no_turn_and_handoffs_keep_their_order():
    llm = ScriptedLLM({"": "Hello."})
    async with Simulation(Agent(id="old", on_exit=lambda ctx: asyncio.sleep(8)), llm=llm) as call:
        call.session.handoff(Agent(id="first", tts=SlowToLoad()))
        call.session.handoff(Agent(id="second"))
        await call.pause(4)
        await call.ask("anyone there")
    assert moves(call) == [("old", "first"), ("first", "second")]
    assert [event.agent for event in call.of(AgentMessageEvent)] == ["second"]


@on_virtual_time
async def test_a_tool_that_runs_across_a_filtered_handoff_still_gives_its_result():
    async def book():
        await asyncio.sleep(5)
        return "booked"

    llm = ScriptedLLM(lambda r: call_tool("book") if r.tools else r.chat[-1].output)
    async with Simulation(Agent(tools=book), llm=llm) as call:
        await call.say("book it")
        await call.pause(1)
        call.session.handoff(Agent(), history=lambda chat: chat[-2:])
        await call.until_done()
    assert call.transcript[-1] == ("assistant", "booked")


@on_virtual_time
async def test_a_task_made_on_the_spot_shares_its_lenders_models():
    async def ask(ctx: AgentContext):
        return await ctx.run_task(AgentTask[int](instructions="Get an age."))

    def model(request):
        if isinstance(request.chat[-1], ToolResult) and request.chat[-1].output == "40":
            return "Thanks."
        if request.tools[0].name == "ask":
            return call_tool("ask")
        return (
            call_tool("submit", result="40") if request.chat.last_user_text == "forty" else "Age?"
        )

    voice, toolless = SimulatedTTS(), ScriptedLLM({})
    toolless.supports_tools = False
    async with Simulation(
        Agent(tools=ask, llm=ScriptedLLM(model), tts=voice), llm=toolless
    ) as call:
        await call.ask("hello")
        await call.ask("forty")
    assert voice.texts[-2:] == ["Age?", "Thanks."]
