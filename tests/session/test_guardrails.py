"""Checks on what the caller says and hears."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voiceagents import (
    Agent,
    AgentTask,
    BlockedError,
    FillerEvent,
    Guardrail,
    GuardrailEvent,
    SensitiveNumbers,
    Skill,
    TurnMetricsEvent,
    TurnOptions,
    Verdict,
    guardrail,
    tool,
)
from voiceagents.testing import ScriptedLLM, SimulatedTTS, Simulation, call_tool, on_virtual_time

CARD = "4111 1111 1111 1111"
WORDS = "four one one one, double one double one, eleven eleven, one triple one"
REFUSAL = ("assistant", Agent.refusal)


def forbidding(phrase, seconds=0.1, **options):
    async def forbid(text):
        await asyncio.sleep(seconds)
        return Verdict.block("forbidden") if phrase in text else None

    return guardrail(forbid, **options)


async def broken(ctx, text):
    raise OSError("down")


async def dropped(text):
    raise asyncio.CancelledError  # as when it awaits a request that something else cancelled


async def stuck(text):
    await asyncio.Event().wait()


@pytest.mark.parametrize("typed", [False, True])
@on_virtual_time
async def test_a_fast_input_check_adds_no_delay_and_no_request(typed):
    async def latency(checks):
        llm = ScriptedLLM({"": "Fine."})
        async with Simulation(Agent(input_guardrails=checks), llm=llm) as call:
            call.send("hello") if typed else await call.say("hello")
            await call.until_done()
        return call.of(TurnMetricsEvent)[0].latency_ms, len(llm.requests)

    checks = [forbidding("x", 0.2), forbidding("y", 0.2), SensitiveNumbers()]
    assert await latency(checks) == await latency([])


@on_virtual_time
async def test_a_slow_input_check_holds_the_gate_under_a_filler():
    agent = Agent(input_guardrails=forbidding("x", 2.5))
    async with Simulation(agent, llm=ScriptedLLM({"": "Fine."})) as call:
        await call.ask("hello")
    assert call.of(TurnMetricsEvent)[0].latency_ms > 2500 and call.of(FillerEvent)


@pytest.mark.parametrize("speculate", [True, False])
@on_virtual_time
async def test_blocked_words_run_nothing_and_reach_no_later_request_or_event(speculate):
    ran = []
    llm = ScriptedLLM(lambda r: call_tool("peek") if "bomb" in str(r.chat) else "Fine.")
    agent = Agent(
        input_guardrails=forbidding("bomb", 0.8),
        tools=tool(lambda: ran.append("tool"), name="peek", read_only=True),
        on_user_turn_completed=lambda ctx, chat, message: ran.append(message.text),
        speculate=speculate,
    )
    async with Simulation(agent, llm=llm) as call:
        await call.ask("a bomb")
        await call.ask("hello")
    assert call.transcript[:2] == [("user", "(message withheld)"), REFUSAL]
    assert call.transcript[-1] == ("assistant", "Fine.")
    assert ran == ["hello"] and len(llm.requests) == 1 + speculate
    assert "bomb" not in str(call.events)
    assert call.of(GuardrailEvent) == [GuardrailEvent("forbid", "input", "block", "forbidden")]


@on_virtual_time
async def test_words_that_are_still_being_checked_are_kept_from_other_replies_and_a_hang_up():
    llm = ScriptedLLM({"": "Fine."})
    agent = Agent(input_guardrails=forbidding("bomb", 20, timeout=30, first=True))
    async with Simulation(agent, llm=llm) as call:
        call.send("a bomb")
        await call.pause(0.1)
        await call.session.generate_reply()
    assert "bomb" not in str([llm.requests, call.events, call.transcript])


@on_virtual_time
async def test_a_phrase_split_over_two_unanswered_turns_is_caught():
    agent = Agent(input_guardrails=forbidding("pipe bomb"))
    async with Simulation(agent, llm=ScriptedLLM({"": "Fine."}, delay=2)) as call:
        await call.say("a pipe")
        await call.pause(0.8)
        await call.ask("bomb")
    assert call.transcript[-1] == REFUSAL and "bomb" not in str(call.transcript)


@pytest.mark.parametrize("side", ["input", "output"])
@pytest.mark.parametrize(
    "check", [broken, dropped, stuck, lambda text: True, lambda text: Verdict("deny")]
)
@on_virtual_time
async def test_a_check_that_raises_hangs_or_gives_no_verdict_blocks(side, check):
    agent = Agent(greeting="Hello.", **{f"{side}_guardrails": check})
    async with Simulation(agent, llm=ScriptedLLM(lambda request: "Secret.")) as call:
        await call.until_done()
        await call.ask("hello")
        assert call.errors[0].source.startswith("guardrail:")
    assert [text for role, text in call.transcript if role != "user"] == ["Hello.", Agent.refusal]


@on_virtual_time
async def test_every_redaction_is_applied_and_the_draft_of_the_raw_words_is_dropped():
    def hiding(word):
        return lambda text: Verdict.redact(text.replace(word, "*")) if word in text else None

    llm = ScriptedLLM(lambda request: f"You said {request.chat.last_user_text}.")
    async with Simulation(Agent(input_guardrails=[hiding("Ann"), hiding("Bob")]), llm=llm) as call:
        await call.ask("Ann and Bob")
    assert call.transcript == [("user", "* and *"), ("assistant", "You said * and *.")]
    assert "Ann" not in str(call.events)


@pytest.mark.parametrize("number", [CARD, WORDS])
@on_virtual_time
async def test_a_card_number_reaches_no_model_check_event_or_history(number):
    seen, llm = [], ScriptedLLM({"": "Thanks."})
    agent = Agent(
        input_guardrails=[lambda text: seen.append(text), SensitiveNumbers()],
        greeting="Hello, how can I help?",
    )
    async with Simulation(agent, llm=llm, turn=TurnOptions(interruptions=False)) as call:
        await call.until_speaking()
        await call.ask(f"it is {number} okay")
    assert ("user", "it is [card number] okay") in call.transcript
    assert number[:9] not in str([seen, llm.requests, call.events])
    assert len(llm.requests) == 1


@on_virtual_time
async def test_no_draft_is_made_of_the_groups_before_a_pause():
    llm = ScriptedLLM({"": "Thanks."})
    async with Simulation(Agent(input_guardrails=SensitiveNumbers()), llm=llm) as call:
        for group in CARD.split():
            await call.say(group)
            await call.pause(0.8)
        await call.until_done()
    assert {request.chat.last_user_text for request in llm.requests} == {"[card number]"}


@on_virtual_time
async def test_what_was_said_before_a_guardrail_came_is_not_added_to_later_turns():
    async with Simulation(Agent(), llm=ScriptedLLM({"": "Fine."})) as call:
        await call.ask(f"{CARD} is mine")
        await call.session.handoff(Agent(input_guardrails=SensitiveNumbers()))
        await call.ask("hello")
    assert call.transcript[-2] == ("user", "hello") and not call.of(GuardrailEvent)


@on_virtual_time
async def test_a_guardrail_added_in_mid_call_is_loaded_before_its_first_check():
    class Listed(Guardrail):
        async def load(self):
            self.banned = "bomb"

        async def check(self, ctx, text):
            return Verdict.block() if self.banned in text else None

    skill = Skill("care", input_guardrails=Listed())
    agent = Agent(on_enter=lambda ctx: ctx.agent.add_skill(skill))
    async with Simulation(agent, llm=ScriptedLLM({"": "Fine."})) as call:
        await call.ask("hello")
    assert call.transcript[-1] == ("assistant", "Fine.")


@on_virtual_time
async def test_a_task_is_held_to_its_lenders_guardrails():
    async def on_enter(ctx):
        await ctx.run_task(AgentTask(on_user_turn_completed=lambda c, _, m: c.complete(m.text)))

    agent = Agent(on_enter=on_enter, input_guardrails=SensitiveNumbers())
    async with Simulation(agent, llm=ScriptedLLM({"": "Card?"})) as call:
        await call.until_done()
        await call.ask(CARD)
    assert ("user", "[card number]") in call.transcript


@pytest.mark.parametrize(
    ("verdict", "ending"),
    [
        (Verdict.block(), Agent.refusal),
        (Verdict.block(say="No."), "No."),
        (Verdict.replace("Ask a doctor."), "Ask a doctor."),
    ],
)
@on_virtual_time
async def test_a_phrase_across_two_pieces_stops_the_reply_and_its_tools(verdict, ending):
    ran, tts = [], SimulatedTTS()
    llm = ScriptedLLM({"": [call_tool("act"), "Well, yes. Take two, then three more. Bye."]})
    agent = Agent(
        output_guardrails=lambda text: verdict if "two, then" in text else None,
        tools=tool(lambda: ran.append(1), name="act"),
    )
    async with Simulation(agent, llm=llm, tts=tts) as call:
        await call.ask("dose")
    assert call.transcript[-1] == ("assistant", f"Well, yes. {ending}")
    assert not ran and "Take" not in str([tts.texts, call.events])
    assert "Well," in tts.texts  # a sentence that has passed is still voiced clause by clause


@on_virtual_time
async def test_a_check_sees_what_the_reply_said_before_a_tool_step():
    llm = ScriptedLLM({"": (["It is 4111 1111", call_tool("rest")], " 1111 1111. Bye.")})
    agent = Agent(output_guardrails=SensitiveNumbers(), tools=tool(lambda: None, name="rest"))
    async with Simulation(agent, llm=llm) as call:
        await call.ask("my card")
    assert call.transcript[-1] == ("assistant", "[card number]. Bye.")


@on_virtual_time
async def test_a_check_can_hold_a_piece_back_until_it_knows_the_next():
    check = forbidding("two. Then", unfinished=lambda text: text.endswith("two."))
    async with Simulation(Agent(output_guardrails=check), llm=None) as call:
        await call.session.say("Take two. Then three.")
        await call.session.say("Take two.")
    assert call.transcript == [REFUSAL, ("assistant", "Take two.")]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.integers(0, 8),
    st.sampled_from([" ", ", ", ". ", "-", "\n", "", " and then "]),
    st.sampled_from(
        [CARD.split(), list(CARD.replace(" ", "")), [f" {w}" for w in WORDS.split(",")]]
    ),
)
def test_no_digit_of_a_card_number_is_heard_wherever_the_pieces_fall(lead, gap, groups):
    @on_virtual_time
    async def hear():
        llm = ScriptedLLM({"": f"{'so ' * lead}it is {gap.join(groups).strip()}. Anything else?"})
        async with Simulation(Agent(output_guardrails=SensitiveNumbers()), llm=llm) as call:
            await call.ask("my card")
        return call.transcript[-1][1], len(call.of(GuardrailEvent))

    assert hear() == (f"{'so ' * lead}it is [card number]. Anything else?", 1)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Amex 3782 822463 10005, thanks", "Amex [card number], thanks"),
        ("5555555555554444 12 28 737", "[card number]"),
        ("41111111111111111228#", "[card number]#"),
        ("forty-two forty-two, um, 4242 4242 forty two forty two", "[card number]"),
        ("４１１１１１１１１１１１１１１１", "[card number]"),
        ("It's 078-05-1120.", "It's [social security number]."),
        ("my social is 078051120", "my social is [social security number]"),
        ("to GB82 WEST 1234 5698 7654 32 please", "to [account number] please"),
        ("to de89370400440532013000.", "to [account number]."),
        ("my card number is 4111 1111 1111 1112, yes", "my card number is [card number], yes"),
        ("Visa, 4111 1111", "Visa, [card number]"),
        ("my card ending 4242 failed, call 415 555 0134", None),
        ("order 4111 1111 1111 1112", None),
        ("call 415 555 0134 or +44 20 7946 0958", None),
        ("someone owes $1,234.56 on 2027-01-02, ref 123456789", None),
    ],
)
async def test_sensitive_numbers_are_told_from_ordinary_ones(text, masked):
    verdict = await SensitiveNumbers().check(None, text)
    assert (verdict and verdict.text) == masked


@pytest.mark.parametrize("side", ["input", "output"])
@on_virtual_time
async def test_a_blocked_run_raises(side):
    agent = Agent(**{f"{side}_guardrails": SensitiveNumbers(action="block")})
    with pytest.raises(BlockedError, match=rf"'sensitive_numbers' blocked the {side} \(card\)"):
        await agent.run(CARD, llm=ScriptedLLM({"": f"Sure. It is {CARD}"}))


LINE = "Your order ships on the twelfth day of the month. "


@pytest.mark.parametrize("token_delay", [0, 0.02])
@on_virtual_time
async def test_ten_times_the_reply_is_no_more_than_ten_times_the_reading(token_delay):
    async def characters_read(lines):
        read = []

        async def count(text):
            read.append(len(text))

        llm = ScriptedLLM({"": LINE * lines}, token_delay=token_delay)
        async with Simulation(Agent(output_guardrails=count), llm=llm, tts=None) as call:
            call.send("hi")
            await call.until_done(9999)
        assert call.transcript[1:] == [("assistant", (LINE * lines).strip())]
        assert read[-1] == len(LINE * lines)
        return sum(read)

    assert await characters_read(400) < 10 * await characters_read(40)


@on_virtual_time
async def test_a_long_reply_is_still_judged_whole_before_it_is_heard():
    def both(text):
        return Verdict.block() if "alpha" in text and "omega" in text else None

    llm = ScriptedLLM({"": f"First alpha. {LINE * 100}Then omega. {LINE * 100}"}, token_delay=0)
    async with Simulation(Agent(output_guardrails=both), llm=llm, tts=None) as call:
        call.send("hi")
        await call.until_done(9999)
    said = call.transcript[-1][1]
    assert said.startswith("First alpha.") and said.endswith(Agent.refusal) and "omega" not in said
