"""A tool that writes runs once, whole, and only while the caller wants it."""

import asyncio
import math
import threading

import pytest

from tests.support.chat import results
from voiceagents import (
    Agent,
    HandoffEvent,
    Keypad,
    StopResponse,
    ToolCallEvent,
    TurnOptions,
    tool,
)
from voiceagents.testing import ScriptedLLM, SimulatedSTT, Simulation, call_tool, on_virtual_time


def careful(request):
    """It never pays if it can see a payment, or a no."""
    if results(request.chat) or "no" in request.chat.last_user_text.split():
        return "Very well."
    return call_tool("pay", dollars=40)


class Deaf(SimulatedSTT):
    async def transcribe(self, audio):
        if "no" in (heard := await super().transcribe(audio)).text:
            raise OSError("down")
        return heard


class Bank(Simulation):
    def __init__(self, model=careful, seconds=0.0, delay=0.6, agent=(), tool_options=(), **options):
        async def pay(dollars: int, memo: str = ""):
            self.steps.append("debit")
            await asyncio.sleep(seconds)
            self.steps.append("credit")

        self.steps = []
        self.llm = ScriptedLLM(model, delay=delay)
        super().__init__(
            Agent(tools=tool(pay, **dict(tool_options)), **dict(agent)), llm=self.llm, **options
        )


@pytest.mark.parametrize("after", [0.1, 0.25, 0.35, 0.6])
@pytest.mark.parametrize("other", ["account 12", Keypad("#"), Keypad("7")])
@on_virtual_time
async def test_text_or_keys_around_a_spoken_turn_leave_one_reply(other, after):
    async with Bank() as call:
        await call.say("pay my bill")
        await call.pause(after)
        call.send(other)
        await call.pause(15)
    assert call.steps == ["debit", "credit"]
    assert [text for role, text in call.transcript if role == "assistant"] == ["Very well."]


@on_virtual_time
async def test_two_replies_that_the_app_asked_for_do_not_both_pay():
    async with Bank() as call:
        call.session.generate_reply()
        call.session.generate_reply()
        await call.pause(9)
    assert call.steps == ["debit", "credit"]


@on_virtual_time
async def test_a_reply_that_cannot_be_interrupted_still_heeds_a_no():
    def model(request):
        step = careful(request)
        return step if isinstance(step, str) else ["I will see to that now. ", 1.5, step]

    async with Bank(model, turn=TurnOptions(interruptions=False)) as call:
        await call.say("pay my bill")
        await call.until_speaking()
        await call.ask("no stop")
    assert call.steps == []


@on_virtual_time
async def test_the_same_write_twice_in_one_response_runs_once_however_it_is_spelt():
    twice = [call_tool("pay", dollars=40), call_tool("pay", memo="", dollars="40")]
    async with Bank({"": ([*twice, call_tool("pay", dollars=41)], "Paid.")}) as call:
        await call.ask("pay")
    assert [result.is_error for result in results(call.session.history)] == [False, True, False]


@pytest.mark.parametrize("slow", ["llm", "condition", "handler"])
@pytest.mark.parametrize("stt", [SimulatedSTT, Deaf])
@on_virtual_time
async def test_a_no_stops_a_write_that_has_not_started_even_if_it_is_lost(stt, slow):
    options = {
        "llm": {"delay": 1.5},
        "condition": {"tool_options": {"needs_approval": lambda dollars: asyncio.sleep(1, False)}},
        "handler": {
            "tool_options": {"needs_approval": True},
            "approver": lambda request: asyncio.sleep(1, True),
        },
    }[slow]
    async with Bank(stt=stt(), **options) as call:
        await call.say("pay my bill")
        await call.pause(1.2)
        await call.ask("no wait do not")
        assert len(call.errors) == (stt is Deaf)
    assert call.steps == []
    assert (("assistant", Agent.apology) in call.transcript) == (stt is Deaf)


@on_virtual_time
async def test_lost_speech_does_not_block_what_the_app_asks_for_later():
    async with Bank(stt=Deaf()) as call:
        await call.ask("no")
        await call.pause(1)
        await call.session.generate_reply()
        assert len(call.errors) == 1
    assert call.steps == ["debit", "credit"]


@on_virtual_time
async def test_a_turn_that_the_hook_ignores_does_not_drop_a_promised_write():
    async def hook(ctx, chat, message):
        if "dog" in message.text:
            raise StopResponse

    def model(request):
        step = careful(request)
        return step if isinstance(step, str) else ["I will see to that now. ", 1.5, step]

    options = {"turn": TurnOptions(interruptions=False), "agent": {"on_user_turn_completed": hook}}
    async with Bank(model, **options) as call:
        await call.say("pay my bill")
        await call.until_speaking()
        await call.ask("down dog")
    assert call.steps == ["debit", "credit"]


@on_virtual_time
async def test_a_held_button_holds_a_write():
    async with Bank(delay=1.5) as call:
        await call.say("pay my bill")
        await call.pause(0.8)
        call.session.start_turn()
        await call.pause(2)
        await call.say("no stop")
        call.session.commit_turn()
        await call.until_done()
    assert call.steps == []


@on_virtual_time
async def test_a_cough_only_delays_a_write():
    async with Bank(delay=1.5) as call:
        await call.say("pay my bill")
        await call.pause(1.2)
        await call.cough(1.0)
        assert call.steps == []
        await call.until_done()
    assert call.steps == ["debit", "credit"]


@pytest.mark.parametrize(("words", "paid"), [("no stop", []), (None, [40])])
@on_virtual_time
async def test_a_delegate_does_not_write_after_the_caller_has_spoken(words, paid):
    ran = []
    pay = tool(lambda dollars: ran.append(dollars), name="pay")
    clerk = Agent(id="clerk", description="Pays.", tools=pay, llm=ScriptedLLM(careful, delay=4))
    llm = ScriptedLLM(lambda r: "Noted." if results(r.chat) else call_tool("clerk", task="pay"))
    async with Simulation(Agent(delegates=[clerk]), llm=llm) as call:
        await call.say("pay my bill")
        await call.pause(2)
        await (call.ask(words) if words else call.until_done())
    assert ran == paid


@pytest.mark.parametrize(
    ("seconds", "timeout", "lasts"),
    [(7, 40, 7), (100, 120, 100), (90, 40, 40), (math.inf, None, 605)],
)
@on_virtual_time
async def test_a_write_has_its_own_time_out_after_a_hang_up(seconds, timeout, lasts, caplog):
    left = []
    agent = {"on_exit": lambda ctx: left.append(call.steps[:])}
    async with Bank(seconds=seconds, tool_options={"timeout": timeout}, agent=agent) as call:
        await call.say("pay my bill")
        await call.until(lambda: call.of(ToolCallEvent))
        await call.pause(0.01)
        hung_up = call.now
        await call.hang_up()
        whole = seconds == lasts
        assert [error.source for error in call.errors] == ([] if whole else ["tool:pay"])
    assert left == [["debit", "credit"] if whole else ["debit"]]
    assert ("Check whether it took effect" in caplog.text) != whole
    assert call.now - hung_up == pytest.approx(lasts, abs=0.1)


@pytest.mark.parametrize(("finishes", "delegated"), [(True, False), (True, True), (False, False)])
@on_virtual_time
async def test_a_thread_that_timed_out_is_not_started_again_and_its_end_is_told(
    finishes, delegated
):
    ran, release = [], threading.Event()

    @tool(timeout=0.2, filler=None)
    def pay(dollars: int):
        ran.append(dollars)
        release.wait(30)
        return "receipt 7"

    def model(request):
        outputs = [result.output for result in results(request.chat)]
        return call_tool("pay", dollars=40) if len(outputs) < 2 else outputs[-1][-9:]

    llm = ScriptedLLM(model, token_delay=0)
    agent = Agent(id="clerk", description="Pays.", tools=pay, llm=llm)
    if delegated:
        ask = call_tool("clerk", task="pay")
        agent = Agent(delegates=[agent], tool_filler=None)
        llm = ScriptedLLM(lambda r: r.chat[-1].output[-9:] if results(r.chat) else ask)
    async with Simulation(agent, llm=llm, tts=None) as call:
        call.send("pay")
        await call.until_done()
        if finishes:
            release.set()
            await call.until(lambda: call.transcript[-1] == ("assistant", "receipt 7"))
        await call.hang_up()
        release.set()
        assert [error.source for error in call.errors] == ([] if finishes else ["tool:pay"])
    assert ran == [40] and "still running" in str(call.events)


@on_virtual_time
async def test_a_write_that_was_cancelled_is_repeated_only_once_the_caller_has_spoken():
    pay = call_tool("pay", dollars=40)
    async with Bank({"pay": (pay, pay, "I am not sure."), "again": (pay, "No.")}, 99) as call:
        await call.ask("pay")
        assert call.steps == ["debit"]
        await call.ask("try again")
    assert call.steps == ["debit", "debit"]


class Unprintable:
    def __str__(self):
        raise RuntimeError


circle = []
circle.append(circle)


@pytest.mark.parametrize(
    ("value", "told"),
    [({"id": "A7", "pdf": b"\xff\xfe"}, '"id":"A7"'), (circle, "[["), (Unprintable(), "Done.")],
    ids=["bytes", "circular", "unprintable"],
)
@on_virtual_time
async def test_a_result_that_is_not_json_is_still_a_success(value, told):
    llm = ScriptedLLM({"": (call_tool("book"), "Booked.")})
    async with Simulation(Agent(tools=tool(lambda: value, name="book")), llm=llm) as call:
        await call.ask("book")
    (result,) = results(call.session.history)
    assert told in result.output and not result.is_error


@pytest.mark.parametrize(
    ("after", "heard"),
    [
        (["", "Paid."], "Paid."),
        (["", ""], Agent.result_apology),
        ([OSError("down")], Agent.result_apology),
        ([[math.inf]], Agent.result_apology),
    ],
)
@on_virtual_time
async def test_the_caller_is_not_asked_to_repeat_what_has_been_done(after, heard):
    steps = [call_tool("pay", dollars=40), *after, OSError("down")]
    async with Bank(lambda request: steps.pop(0), agent={"speculate": False}) as call:
        await call.ask("pay")
        assert call.transcript[-1] == ("assistant", heard)
        await call.ask("and the weather")
        assert call.transcript[-1] == ("assistant", Agent.apology) and call.errors


@on_virtual_time
async def test_a_delegate_that_fails_after_a_write_says_what_it_did():
    def model(request):
        return OSError("down") if results(request.chat) else call_tool("pay", dollars=40)

    pay = tool(lambda dollars: "receipt 7", name="pay")
    clerk = Agent(id="clerk", description="Pays.", tools=pay, llm=ScriptedLLM(model))
    llm = ScriptedLLM({"": (call_tool("clerk", task="pay"), "Paid.")})
    async with Simulation(Agent(delegates=[clerk]), llm=llm) as call:
        await call.ask("pay")
        assert call.errors
    told = llm.requests[-1].chat[-1].output
    assert "receipt 7" in told and "did not work" not in told


@pytest.mark.parametrize("how", ["returned", "asked of the session"])
@on_virtual_time
async def test_agents_that_speak_on_entering_cannot_pass_the_caller_round_for_ever(how):
    async def move(ctx):
        if how == "returned":
            return Agent(**options)
        ctx.session.handoff(Agent(**options))

    async def enter(ctx):  # a plain function's thread would race the loop, and vary the count
        ctx.generate_reply()

    options = {"tools": move, "on_enter": enter, "max_tool_steps": 3}

    def model(request):
        fresh = request.chat.last_user_text and request.tools
        return call_tool("move") if fresh else "Here."

    async with Simulation(Agent(**options), llm=ScriptedLLM(model)) as call:
        await call.until_done()
        await call.ask("help")
        first = len(call.of(HandoffEvent))
        await call.ask("help again")
    assert 2 <= first <= 8 and len(call.of(HandoffEvent)) == 2 * first
    assert call.transcript[-1] == ("assistant", "Here.")


@on_virtual_time
async def test_keys_pressed_before_speech_that_was_lost_do_not_stand_for_it():
    async with Bank(delay=1.5, stt=Deaf()) as call:
        await call.say("pay my bill")
        await call.pause(0.6)
        call.send(Keypad("7"))
        await call.say("no")
        await call.pause(15)
        assert [error.source for error in call.errors] == ["stt"]
    assert call.steps == []
