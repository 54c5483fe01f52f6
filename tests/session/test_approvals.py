"""Tools that wait for a yes, and the permission modes."""

import asyncio
import runpy
from datetime import datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.chat import persona
from tests.support.command import EXAMPLES
from voiceagents import (
    Agent,
    AgentMessageEvent,
    AgentSession,
    AgentStateEvent,
    AgentTask,
    ApprovalEvent,
    ApprovalRequestEvent,
    ConfigError,
    FillerEvent,
    HandoffEvent,
    Hush,
    Keypad,
    Talker,
    TextTransport,
    ToolResult,
    TurnMetricsEvent,
    TurnOptions,
    UserMessageEvent,
    UserStateEvent,
    Verdict,
    end_call,
    handoff,
    tool,
)
from voiceagents.testing import ScriptedLLM, SimulatedSTT, Simulation, call_tool, on_virtual_time

DETAILS = "To confirm: refund, with amount 20, order A17."
QUESTION = Agent.approval_question


def model(request):
    last = request.chat[-1]
    if isinstance(last, ToolResult):
        waiting = "yet" in last.output
        return "I have asked." if waiting else "Not done." if last.is_error else "Refunded."
    if "refund" in last.text:
        return call_tool("refund", amount=30 if "thirty" in last.text else 20)
    return "Fine."


class Desk(Simulation):
    def __init__(self, tool_options=(), agent_options=(), *, delegated=False, **options):
        async def refund(amount: int, order: str = "A17"):
            self.paid.append(amount)

        self.paid = []
        tools = tool(refund, **{"needs_approval": True, "timeout": 1, **dict(tool_options)})
        agent = Agent(tools=tools, **dict(agent_options))
        for level in range(2 * delegated):
            agent.id, agent.description = f"level{level}", "Refunds."
            asks = call_tool(agent.id, task="refund")
            llm = ScriptedLLM(lambda r, a=asks: getattr(r.chat[-1], "output", None) or a)
            agent.llm = agent.llm or ScriptedLLM(model)
            agent = Agent(delegates=[agent], llm=llm)
        super().__init__(agent, **{"llm": ScriptedLLM(model), **options})

    @property
    def said(self):
        return [text for role, text in self.transcript if role == "assistant"]

    @property
    def decisions(self):
        return [event.approved for event in self.of(ApprovalEvent)]


@pytest.mark.parametrize("delegated", [False, True])
@pytest.mark.parametrize("answer", ["yes", "Yes, please.", "okay go ahead thanks"])
@on_virtual_time
async def test_a_yes_to_the_read_back_runs_the_tool_once(answer, delegated):
    async with Desk(delegated=delegated) as call:
        await call.ask("a refund")
        await call.pause(9)
        assert (call.said, call.paid) == ([DETAILS, QUESTION], [])
        await call.ask(answer)
    assert (call.said[2:], call.paid, call.decisions) == (["Refunded."], [20], [True])
    assert call.of(ApprovalRequestEvent)[0].arguments == {"amount": 20, "order": "A17"}
    assert not call.of(FillerEvent) and call.of(TurnMetricsEvent)[-1].latency_ms < 2200


@pytest.mark.parametrize("delegated", [False, True])
@pytest.mark.parametrize(
    "answer",
    ["no", "yes but make it ten", "yes no wait", "I did not say yes", "is that the most", None],
)
@on_virtual_time
async def test_a_no_a_correction_or_a_question_is_for_the_model_to_answer(answer, delegated):
    async with Desk(delegated=delegated) as call:
        await call.ask("a refund")
        await (call.ask(answer) if answer else call.pause(20))
    assert (call.said[2:], call.paid, call.decisions) == (["Not done."], [], [False])
    assert (answer or "did not answer") in call.of(ApprovalEvent)[0].reason


@pytest.mark.parametrize(
    "answer",
    ["Yea.", "O.K.", "Alright.", "Yes, sir.", "Yes, you can.", "Yeah, go for it!", "That’s right."],
)
@on_virtual_time
async def test_a_yes_counts_as_recognisers_write_it(answer):
    async with Desk() as call:
        await call.ask("a refund")
        await call.ask(answer)
    assert call.paid == [20]


@pytest.mark.parametrize("answer", ["Yes?", "Okay...", "Okay, um,", "thanks", "I guess", "what?"])
@on_virtual_time
async def test_an_unsure_yes_has_the_details_read_again(answer):
    async with Desk() as call:
        await call.ask("a refund")
        await call.ask(answer)
    assert (call.said, call.paid) == ([DETAILS, QUESTION] * 2, [])


@on_virtual_time
async def test_a_caller_who_is_never_clear_is_asked_three_times_and_not_reported_as_refusing():
    async with Desk() as call:
        for turn in ("a refund", "maybe", "I suppose", "perhaps"):
            await call.ask(turn)
    assert (call.said.count(DETAILS), call.paid) == (3, [])
    assert "no clear yes" in call.of(ApprovalEvent)[0].reason


@pytest.mark.parametrize("delegated", [False, True])
@pytest.mark.parametrize("gap", [0.2, 0.5, 0.75, 1.0])
@pytest.mark.parametrize(
    ("then", "paid"),
    [("no", []), ("but make it ten", []), (Keypad("2"), []), ("thank you", [20]), ("yes", [20])],
)
@on_virtual_time
async def test_what_follows_a_yes_within_a_second_is_part_of_it(then, paid, gap, delegated):
    async with Desk(delegated=delegated) as call:
        await call.ask("a refund")
        await call.say("Yes.")
        await call.pause(gap)
        await call.say(then) if isinstance(then, str) else call.send(then)
        await call.pause(10)
    assert (call.paid, call.said[2:]) == (paid, ["Refunded." if paid else "Not done."])


@on_virtual_time
async def test_a_yes_that_is_followed_by_speech_which_is_lost_is_asked_for_again():
    class Ears(SimulatedSTT):
        async def transcribe(self, audio):
            if "no" in (heard := await super().transcribe(audio)).text:
                raise OSError("down")
            return heard

    async with Desk(stt=Ears()) as call:
        await call.ask("a refund")
        await call.say("yes")
        await call.pause(0.7)
        await call.ask("no")
        assert (call.said, call.paid, len(call.errors)) == ([DETAILS, QUESTION] * 2, [], 1)
        await call.ask("yes")
    assert call.paid == [20]


@pytest.mark.parametrize(("keys", "paid"), [("1", [20]), ("1#", [20]), ("2", []), ("12", [])])
@on_virtual_time
async def test_the_key_1_confirms(keys, paid):
    async with Desk() as call:
        await call.ask("a refund")
        for key in keys:
            call.send(Keypad(key))
            await call.pause(0.4)
        await call.pause(6)
    assert (call.paid, call.decisions) == (paid, [bool(paid)])


@on_virtual_time
async def test_a_key_pressed_before_the_details_end_confirms_nothing():
    async with Desk(turn=TurnOptions(interruptions=False)) as call:
        await call.say("a refund")
        await call.until_speaking()
        await call.pause(1.8)
        call.send(Keypad("1"))
        await call.pause(12)
    assert (call.paid, call.said.count(DETAILS)) == ([], 2)


@pytest.mark.parametrize(
    ("template", "heard"),
    [
        ("{when:%A %B %d}, {price:,.2f}{note:>1}", "Tuesday January 05, 1,250.50none"),
        ("{when:%H:%M}, {price:.0f}, {note}", "14:00, 1250.5, none"),
    ],
)
@on_virtual_time
async def test_a_read_back_keeps_its_formats_unless_they_round_an_amount(template, heard):
    @tool(needs_approval=True, read_back=template)
    def book(when: datetime, price: Decimal, note: str | None = None): ...

    llm = ScriptedLLM({"": call_tool("book", when="2027-01-05T14:00:00", price="1250.5")})
    async with Simulation(Agent(tools=book), llm=llm) as call:
        await call.ask("book it")
    assert call.transcript[1] == ("assistant", heard)


@on_virtual_time
async def test_the_agent_is_not_listening_while_a_reply_follows_a_read_back():
    async def hook(ctx, chat, message):
        await asyncio.sleep(4 * (message.text == "hello"))

    options = {"needs_approval": lambda amount: asyncio.sleep(4, True), "filler": None}
    llm = ScriptedLLM({"refund": call_tool("refund", amount=20), "hello": [4.0, "Hi."]})
    agent = {"on_user_turn_completed": hook, "tool_filler": None, "delay_apology": ""}
    async with Desk(options, agent, llm=llm) as call:
        await call.say("a refund")
        await call.pause(1.5)
        await call.ask("hello")
        assert call.said == [DETAILS, QUESTION, "Hi."]
        assert {error.source for error in call.errors} <= {"slow:llm"}


@on_virtual_time
async def test_a_no_that_follows_an_unsure_yes_is_not_met_with_another_reading():
    async def slow(ctx, chat, message):
        await asyncio.sleep(0.5)

    async with Desk(agent_options={"on_user_turn_completed": slow}) as call:
        await call.ask("a refund")
        await call.say("Yes?")
        await call.until(lambda: call.of(UserStateEvent)[-1].state == "quiet")
        await call.ask("no, leave it")
    assert (call.said.count(DETAILS), call.decisions) == (1, [False])


@on_virtual_time
async def test_an_argument_that_the_model_makes_up_cannot_stand_in_for_the_others():
    options = {
        "schema": {"properties": {"amount": {}}},
        "needs_approval": lambda ctx, arguments: arguments["amount"] > 25,
    }
    llm = ScriptedLLM({"": (call_tool("refund", amount=99, arguments={"amount": 1}), "No.")})
    async with Desk(options, llm=llm, approver=lambda request: False) as call:
        await call.ask("a refund")
    assert (call.decisions, call.paid) == ([False], [])


@on_virtual_time
async def test_the_agents_state_does_not_flicker_between_speeches():
    async with Desk() as call:
        await call.ask("a refund")
    states = [event.state for event in call.of(AgentStateEvent)]
    assert states[states.index("speaking") :] == ["speaking", "listening"]


@pytest.mark.parametrize(("answer", "paid"), [("yes", [20]), ("no", []), ("yes hell no", [])])
@on_virtual_time
async def test_the_callers_own_words_decide_however_they_are_rewritten(answer, paid):
    def rewrite(ctx, chat, message):
        message.text = {"yes": "yes (a gold customer)", "no": "yes"}.get(message.text, message.text)

    def clean(text):
        return Verdict.redact(text.replace("hell no", "***")) if "hell" in text else None

    options = {"on_user_turn_completed": rewrite, "input_guardrails": clean}
    async with Desk(agent_options=options) as call:
        await call.ask("a refund")
        await call.ask(answer)
    assert call.paid == paid


@pytest.mark.parametrize(
    ("options", "arguments", "heard"),
    [
        ({"read_back": "{amount:.2f} on {order}."}, {"amount": -5}, "minus 5.00 on A17."),
        ({"read_back": "{amount} on {order}."}, {"amount": 5, "order": "A*"}, "5 on A star."),
        ({}, {"amount": 5, "order": "[A17](B99)"}, "Not done."),
        (
            {"schema": {"properties": {"amount": {}}}, "read_back": "{amount} dollars."},
            {"amount": 5, "to": "Bob"},
            "5 dollars. Also to Bob.",
        ),
    ],
)
@on_virtual_time
async def test_no_part_of_an_argument_goes_unheard(options, arguments, heard):
    llm = ScriptedLLM({"": (call_tool("refund", **arguments), "Not done.")})
    async with Desk(options, llm=llm) as call:
        await call.ask("a refund")
        await call.pause(20)
    assert call.said[0] == heard


@pytest.mark.parametrize(
    "needed",
    [
        lambda ctx, arguments: arguments["order"] == "A17",
        lambda arguments: arguments["order"] == "A17",
        lambda order: order == "A17",
        lambda amount, order: order == "A17",
        lambda ctx, order: order == "A17",
        lambda **arguments: arguments["order"] == "A17",
    ],
)
@on_virtual_time
async def test_a_condition_takes_the_arguments_whole_or_by_name(needed):
    async with Desk({"needs_approval": needed}, approver=lambda request: False) as call:
        await call.ask("a refund")
    assert (call.decisions, call.paid) == ([False], [])


@on_virtual_time
async def test_someone_who_speaks_while_a_request_is_prepared_cannot_approve_it():
    async def slowly(ctx, arguments):
        return await asyncio.sleep(8, True)

    async with Desk({"needs_approval": slowly}, delegated=True) as call:
        call.send(Talker("ann"))
        await call.say("a refund")
        await call.pause(3)
        call.send(Talker("bob"))
        await call.say("hello")
        await call.until(lambda: QUESTION in call.said)
        await call.say("yes")
        await call.pause(3)
    assert (call.paid, call.decisions[0]) == ([], False)


@on_virtual_time
async def test_changed_arguments_are_read_back_afresh():
    async with Desk() as call:
        for turn in ("a refund", "no", "refund thirty", "yes"):
            await call.ask(turn)
    assert call.paid == [30] and DETAILS.replace("20", "30") in call.said


@pytest.mark.parametrize("interruptions", [True, False])
@on_virtual_time
async def test_a_yes_over_the_details_has_them_read_again(interruptions):
    async with Desk(turn=TurnOptions(interruptions=interruptions)) as call:
        await call.say("a refund")
        await call.until_speaking()
        await call.pause(1 if interruptions else 2.3)
        await call.ask("yes yes yes")
        assert (call.said[-2:], call.paid) == ([DETAILS, QUESTION], [])
        await call.ask("yes")
    assert call.paid == [20]


@on_virtual_time
async def test_a_yes_over_the_closing_question_counts():
    async with Desk() as call:
        await call.say("a refund")
        await call.until(lambda: DETAILS in call.said)
        await call.pause(0.5)
        await call.ask("yeah")
    assert call.paid == [20]


@on_virtual_time
async def test_a_caller_who_never_hears_the_details_out_approves_nothing():
    async with Desk() as call:
        await call.say("yes I approve a refund")
        for _ in range(3):
            await call.until_speaking()
            call.send(Hush())
            await call.pause(1)
            await call.say("yes")
            await call.pause(0.3)
        await call.until_done()
    assert (call.said[-1], call.paid) == ("Not done.", [])


@on_virtual_time
async def test_a_yes_to_another_question_is_not_an_approval():
    async with Desk(agent_options={"on_idle": lambda ctx, n: ctx.say("Still there?")}) as call:
        await call.ask("a refund")
        await call.pause(12)
        await call.ask("yes")
        assert call.said[2:] == ["Still there?", DETAILS, QUESTION]
    assert call.paid == []


MOVES = st.tuples(
    st.sampled_from(["yes", "yes", "no", "yeah", "a refund", "refund thirty", "hello"]),
    st.booleans(),
    st.sampled_from([0.1, 0.5, 0.7, 1.5, 3.6, 4.2, 7.0]),
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(MOVES, max_size=6), st.booleans())
def test_whatever_the_timing_a_tool_runs_only_on_a_yes_to_its_own_details(moves, delegated):
    @on_virtual_time
    async def play():
        async with Desk(delegated=delegated) as call:
            for words, typed, pause in [("a refund", False, 2.0), *moves]:
                call.send(words) if typed else await call.say(words)
                await call.pause(pause)
            await call.pause(90)
            assert not call.session.approvals
        return call

    call, heard, agreed, last_turn = play(), None, [], None
    for event in call.events:
        if isinstance(event, AgentMessageEvent) and not QUESTION.startswith(event.text):
            heard = None if event.interrupted else event.text
        elif isinstance(event, UserMessageEvent):
            last_turn = event
        elif isinstance(event, ApprovalEvent) and event.approved:
            assert set(last_turn.text.split()) <= {"yes", "yeah"}
            agreed.append(heard)
    assert agreed == [DETAILS.replace("20", str(amount)) for amount in call.paid]
    assert call.sounds[-1][1] > last_turn.time


@on_virtual_time
async def test_only_whoever_asked_can_say_yes():
    async with Desk() as call:
        call.send(Talker("ann"))
        await call.ask("a refund")
        call.send(Talker("bob"))
        await call.ask("yes")
    assert (call.paid, call.decisions) == ([], [False])


@pytest.mark.parametrize("delegated", [False, True])
@on_virtual_time
async def test_a_hang_up_is_a_no_even_with_a_yes_on_the_way(delegated):
    async with Desk(delegated=delegated) as call:
        await call.ask("a refund")
        await call.say("yes")
        began = call.now
    assert (call.paid, call.decisions) == ([], [False]) and call.now - began < 2


@pytest.mark.parametrize(("answers", "paid"), [(["yes", "yes"], [1, 2]), (["no"], [])])
@on_virtual_time
async def test_two_calls_are_read_back_one_at_a_time(answers, paid):
    both = [call_tool("refund", amount=amount) for amount in (1, 2)]
    async with Desk(llm=ScriptedLLM({"refund": (both, "That is all.")})) as call:
        for turn in ("refund both", *answers):
            await call.ask(turn)
    assert (call.paid, call.said.count(QUESTION)) == (paid, len(answers))
    assert call.said[-1] == "That is all."


@on_virtual_time
async def test_a_typed_caller_is_asked_too_and_a_goodbye_waits_for_the_answer():
    paid = []
    pay = tool(lambda: paid.append(1), name="pay", needs_approval=True)
    llm = ScriptedLLM({"pay": ([call_tool("pay"), call_tool("end_call")], "Paid.")})
    session = AgentSession(llm=llm)
    await session.run(Agent(tools=[pay, end_call]), TextTransport(["pay", "yes"]))
    assert paid == [1] and session.history[-1].text == "Paid."


@on_virtual_time
async def test_details_that_a_guardrail_would_change_cannot_be_confirmed():
    def hide(text):
        return Verdict.redact(text.replace("A17", "*")) if "A17" in text else None

    async with Desk(agent_options={"output_guardrails": hide}) as call:
        await call.ask("a refund")
    assert (call.said, call.paid) == (["Not done."], [])


@on_virtual_time
async def test_a_function_decides_which_calls_need_approval_and_none_starts_in_a_draft():
    options = {
        "needs_approval": lambda ctx, arguments: arguments["amount"] > 25,
        "read_back": "{amount} dollars on {order}.",
        "read_only": True,
    }
    async with Desk(options) as call:
        await call.ask("a refund")
        await call.ask("refund thirty")
    assert (call.said, call.paid) == (["Refunded.", "30 dollars on A17.", QUESTION], [20])
    with pytest.raises(ConfigError, match=r"Use \{amount\}, \{order\}"):
        Desk({"read_back": "{amount} dollars."})


@pytest.mark.parametrize("answer", [True, False, "no", OSError("down")])
@on_virtual_time
async def test_a_handler_decides_under_a_filler_and_cannot_change_the_arguments(answer):
    async def handler(ctx, request):
        request.arguments["amount"] = 999
        await asyncio.sleep(3)
        if isinstance(answer, Exception):
            raise answer
        return answer

    async with Desk(approver=handler) as call:
        await call.ask("a refund")
        assert len(call.errors) == (not isinstance(answer, bool))
    assert call.paid == [20] * (answer is True) and call.of(FillerEvent)
    assert call.said == ["Refunded." if answer is True else "Not done."]


@pytest.mark.parametrize("decision", ["approve", "deny", None])
@on_virtual_time
async def test_the_app_decides_later_while_the_talk_goes_on(decision):
    async with Desk(approver="app") as call:
        for turn in ("a refund", "yes", "that refund"):
            await call.ask(turn)
        assert (call.said, call.paid) == (["I have asked.", "Fine.", "I have asked."], [])
        (request,) = call.session.approvals
        if decision:
            await getattr(call.session, decision)(request.id)
            await call.session.approve(request.id)
        await call.pause(130)
        assert not call.session.approvals
    assert call.paid == [20] * (decision == "approve")
    assert call.said[3:] == ["Refunded." if decision == "approve" else "Not done."]


@on_virtual_time
async def test_a_decision_is_told_though_the_task_that_asked_for_it_is_over():
    def hook(ctx, chat, message):
        if message.text == "done":
            ctx.complete(None)

    async def on_enter(ctx):
        refund = tool(lambda amount: None, name="refund", needs_approval=True)
        await ctx.run_task(AgentTask(tools=refund, on_user_turn_completed=hook, greeting="Hi."))

    async with Desk(agent_options={"on_enter": on_enter}, approver="app") as call:
        await call.until_done()
        await call.ask("a refund")
        await call.ask("done")
        call.session.approve(call.session.approvals[0].id)
        await call.pause(5)
    assert call.said[-1] == "Refunded."


@on_virtual_time
async def test_a_run_that_a_tool_starts_keeps_to_the_calls_permission_mode():
    clerk = Agent(tools=tool(lambda amount: None, name="refund"), llm=ScriptedLLM(model))

    async def ask():
        return (await clerk.run("refund")).text

    llm = ScriptedLLM(lambda r: getattr(r.chat[-1], "output", None) or call_tool("ask"))
    agent = Agent(tools=tool(ask, read_only=True))
    async with Simulation(agent, llm=llm, permission_mode="no_writes") as call:
        await call.ask("go")
    assert call.transcript[-1] == ("assistant", "Not done.")


@on_virtual_time
async def test_a_delegate_that_the_turn_hook_runs_can_ask_the_caller():
    refund = tool(lambda amount: None, name="refund", needs_approval=True)

    async def hook(ctx, chat, message):
        if "refund" in message.text:
            await Agent(tools=refund).run("refund", parent=ctx)

    async with Desk(agent_options={"on_user_turn_completed": hook}) as call:
        await call.ask("a refund")
        await call.say("yes")
        await call.pause(3)
    assert (call.decisions, call.said[-1]) == ([True], "Fine.")


@on_virtual_time
async def test_a_slow_handler_lets_the_talk_go_on_and_the_rules_are_checked_again_after_it():
    async def handler(ctx, request):
        await asyncio.sleep(30)
        return True

    async with Desk(approver=handler) as call:
        await call.ask("a refund")
        call.session.permission_mode = "no_writes"
        await call.pause(40)
    assert (call.said, call.paid) == (["I have asked.", "Not done."], [])


@on_virtual_time
async def test_a_delegate_outwaits_its_time_out_for_the_app_and_the_caller_hears_fillers():
    async with Desk({"approver": "app"}, delegated=True) as call:
        await call.say("a refund")
        await call.pause(100)
        await call.session.approve(call.session.approvals[0].id)
        await call.until_done()
    assert (call.said, call.paid) == (["Refunded."], [20])
    assert max(b[0] - a[1] for a, b in zip(call.sounds, call.sounds[1:], strict=False)) < 13


@pytest.mark.parametrize("delegated", [False, True])
@pytest.mark.parametrize(
    ("mode", "read_only", "asked", "paid"),
    [
        ("as_declared", False, 0, [20]),
        ("ask_writes", False, 1, [20]),
        ("ask_writes", True, 0, [20]),
        ("no_writes", False, 0, []),
        ("no_writes", True, 0, [20]),
    ],
)
@on_virtual_time
async def test_the_permission_mode_holds_at_every_depth(mode, read_only, asked, paid, delegated):
    options = {"needs_approval": False, "read_only": read_only}
    async with Desk(
        options, delegated=delegated, permission_mode=mode, approver=lambda c, r: True
    ) as call:
        await call.ask("a refund")
    assert (len(call.decisions), call.paid) == (asked, paid)


@on_virtual_time
async def test_a_call_with_no_writes_can_still_hand_off_and_end():
    llm = ScriptedLLM({"": (call_tool("transfer_to_b"), call_tool("end_call"), "Bye.")})
    agent = Agent(tools=handoff(Agent(id="b", tools=end_call)))
    async with Simulation(agent, llm=llm, permission_mode="no_writes") as call:
        await call.ask("go")
        assert call.of(HandoffEvent) and await call.hang_up() == "agent_ended"


@on_virtual_time
async def test_a_run_has_no_caller_to_ask_but_can_wait_for_the_app():
    agent = Agent(tools=tool(lambda amount: None, name="refund", needs_approval=True))
    assert (await agent.run("yes, refund", llm=ScriptedLLM(model))).output == "Not done."
    session = AgentSession(llm=ScriptedLLM(model), approver="app")
    running = asyncio.create_task(agent.run("refund", session=session))
    await asyncio.sleep(60)
    session.approve(session.approvals[0].id)
    assert (await running).output == "Refunded."


@on_virtual_time
async def test_the_support_line_example_refunds_after_advice_and_a_yes():
    def script(request):
        expert, last = "is owed" in persona(request), request.chat[-1]
        match getattr(last, "name", None):
            case None:
                ask = call_tool("policy_expert", task="A17 is broken")
                return call_tool("find_order", order="A17") if expert else ask
            case "find_order":
                return "40 dollars."
            case "policy_expert":
                return call_tool("refund", order="A17", dollars=40)
        return last.output

    app = runpy.run_path(str(EXAMPLES / "support_line.py"))["app"]
    async with Simulation(app, llm=ScriptedLLM(script)) as call:
        await call.until_done()
        await call.ask("A17 came broken, my card is 4111 1111 1111 1111")
        await call.ask("yes please")
    assert [text for _, text in call.transcript[1:]] == [
        "A17 came broken, my card is [card number]",
        "That is a refund of 40 dollars for order A17.",
        QUESTION,
        "yes please",
        "Refunded to the card that paid.",
    ]
    assert call.session.userdata == {"A17": 40}


@on_virtual_time
async def test_a_sound_with_no_words_after_a_yes_has_the_details_read_again():
    async with Desk() as call:
        await call.ask("refund")
        await call.say("yes")
        await call.pause(0.8)
        await call.cough()
        await call.until_done()
        assert (call.paid, call.said.count(DETAILS)) == ([], 2)
        await call.cough()
        await call.pause(2)
        await call.ask("yes")
    assert (call.paid, call.said.count(DETAILS)) == ([20], 2)
