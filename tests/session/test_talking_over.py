"""Words that the caller says over the agent: answers, backchannels and farewells."""

import asyncio
from contextlib import suppress

import pytest

from voiceagents import Agent, AgentTask, ClosedEvent, ToolError, TurnOptions, end_call, tool
from voiceagents.testing import ScriptedLLM, SimulatedSTT, Simulation, call_tool, on_virtual_time

LONG = "This is a rather long answer that goes on for a while. " * 3
SECONDS_A_CHARACTER = 0.06


async def over_the_end(call, text, words, before=0.3):
    await call.until_speaking()
    await call.pause(SECONDS_A_CHARACTER * len(text) - before)
    await call.say(words, 0.2)
    await call.pause(8)


@pytest.mark.parametrize("before", [0.1, 0.5, 1.2])
@pytest.mark.parametrize(
    ("request_", "answer", "language"),
    [
        ("Is that the right address? Tell me if it is.", "mm-hm", None),
        ("I only need your go-ahead to send the parcel.", "yep", None),
        ("Let me know whether the morning suits you.", "sure", None),
        ("Necesito su permiso para seguir con el pedido.", "vale", "es"),
    ],
)
@on_virtual_time
async def test_an_answer_over_the_end_of_a_request_is_a_turn_once_that_is_said(
    request_, answer, language, before
):
    llm = ScriptedLLM({answer: "Done."})
    async with Simulation(Agent(greeting=request_), llm=llm, language=language) as call:
        await over_the_end(call, request_, answer, before)
    assert call.transcript == [("assistant", request_), ("user", answer), ("assistant", "Done.")]


@pytest.mark.parametrize(
    ("text", "words", "before"),
    [
        ("The deposit is forty dollars, and it is due on Friday.", "mm-hm", 0.3),
        ("Why Friday? It is quiet then. The deposit is forty dollars.", "I see", 0.3),
        ("The deposit is forty dollars, and it is due on Friday.", "okay", 2.5),
    ],
)
@on_virtual_time
async def test_a_mere_acknowledgement_stays_one(text, words, before):
    async with Simulation(Agent(greeting=text), llm=ScriptedLLM({})) as call:
        await over_the_end(call, text, words, before)
    assert call.transcript == [("assistant", text)]


@pytest.mark.parametrize("seconds", [0.1, 2, 6])
@on_virtual_time
async def test_an_okay_before_more_is_said_is_no_turn_and_does_not_stop_a_write(seconds):
    booked, first = [], "I will book that table for you right now."

    @tool
    async def book():
        await asyncio.sleep(seconds)
        booked.append(1)
        return "booked"

    llm = ScriptedLLM({"table": ([first, call_tool("book")], "It is booked.")})
    async with Simulation(Agent(tools=book), llm=llm) as call:
        await call.say("a table")
        await over_the_end(call, first, "okay")
        await call.until_done()
    assert (booked, [text for role, text in call.transcript if role == "user"]) == (
        [1],
        ["a table"],
    )


@pytest.mark.parametrize(
    ("words", "settings", "stops"),
    [
        *((each, {}, False) for each in ("mhmm", "Mmhmm.", "mm hmm", "uhhuh", "Ohh, O.K.")),
        *((each, {}, False) for each in ("hmmmm", "Yeahh", "allright", "okaay")),
        *((each, {}, True) for each in ("uh-uh", "mm-mm", "huh", "oh no", "him", "okay stop")),
        ("ajá, vale", {"language": "es"}, False),
        ("ajá, vale", {}, True),
        ("vale pero", {"language": "es"}, True),
        ("vale", {"language": "es", "turn": TurnOptions(backchannels=["ya"])}, True),
        ("嗯嗯，对对对", {"language": "zh"}, False),
        ("不对", {"language": "zh"}, True),
        ("はいはい", {"turn": TurnOptions(backchannels=["はい"])}, False),
        ("हाँ जी", {"language": "hi"}, False),
        ("जो", {"language": "hi"}, True),
    ],
)
@on_virtual_time
async def test_a_backchannel_is_known_however_it_is_spelt(words, settings, stops):
    async with Simulation(Agent(greeting=LONG), **settings) as call:
        await call.pause(2)
        await call.ask(words)
    assert call.session.history[0].interrupted == stops


@pytest.mark.parametrize(
    ("words", "language", "ends"),
    [
        ("Great, thanks so much again, bye-bye now.", None, True),
        ("You too, have a lovely rest of your evening, take care.", None, True),
        ("Thanks for all your help", None, True),
        ("Okay, have a wonderful night", None, True),
        ("do you have the time", None, False),
        ("Vale, muchísimas gracias por su tiempo, hasta luego.", "es", True),
        ("好的，谢谢你，再见", "zh", True),
        ("Thanks, but one more thing.", None, False),
        ("Thank you, no, wait.", None, False),
        ("You have a good one?", None, False),
        ("help", None, False),
        ("Thanks, do you have the time", None, False),
        ("Thank you, I really have to speak to you now.", None, False),
        ("Perfect, thanks, do the same for the weekend.", None, False),
        ("Merci, encore une.", "fr", False),
        ("Danke, noch einen.", "de", False),
        ("Gracias, mañana también.", "es", False),
        ("Thanks. Uh-uh.", None, False),
        ("Gracias, una cosa más.", "es", False),
        ("谢谢，不对", "zh", False),
    ],
)
@on_virtual_time
async def test_a_farewell_lets_the_call_end_and_anything_more_keeps_it(words, language, ends):
    def answer(request):
        first = request.chat.last_user_text == "finished"
        return [LONG, call_tool("end_call")] if first else "Yes?"

    async with Simulation(
        Agent(tools=end_call), llm=ScriptedLLM(answer), language=language
    ) as call:
        await call.say("finished")
        await call.until_speaking()
        await call.pause(1)
        await call.ask(words)
        await call.pause(1)
        assert bool(call.of(ClosedEvent)) == ends


@pytest.mark.parametrize(
    ("language", "words", "waits"),
    [
        ("es", "quiero una mesa y", True),
        ("es", "quiero una mesa", False),
        ("de", "ich brauche einen Termin aber", True),
        ("de", "dann kommen wir um", False),
    ],
)
@on_virtual_time
async def test_the_languages_own_hesitations_keep_a_turn_open(language, words, waits):
    async with Simulation(Agent(), llm=ScriptedLLM({"": "Ok."}), language=language) as call:
        await call.say(words)
        ended = call.now
        await call.until_done()
    assert (call.sounds[0][0] - ended > 3) == waits


@pytest.mark.parametrize(
    ("language", "half", "rest"),
    [
        ("es", "cuarenta y uno", "veinte"),
        ("fr", "quatre-vingt-dix-sept", "douze"),
        ("zh", "幺三", "八零"),
    ],
)
@on_virtual_time
async def test_expected_digits_are_counted_in_the_calls_language(language, half, rest):
    agent = Agent(on_enter=lambda ctx: ctx.expect(digits=4))
    async with Simulation(agent, llm=ScriptedLLM({"": "Ok."}), language=language) as call:
        await call.say(half)
        await call.pause(2)
        await call.say(rest)
        ended = call.now
        await call.until_done()
    assert call.transcript[0] == ("user", f"{half} {rest}")
    assert call.sounds[0][0] - ended < 1


@on_virtual_time
async def test_an_agents_own_turn_options_hold_while_it_has_the_call():
    quick = Agent(id="quick")
    slow = Agent(id="slow", turn=TurnOptions(min_delay=2))
    waits = []
    async with Simulation(quick, llm=ScriptedLLM(lambda _: "Fine.")) as call:
        for agent in (slow, quick, None):
            await call.say("hello there")
            ended = call.now
            await call.until_done()
            waits.append(call.sounds[-1][0] - ended > 2)
            if agent:
                await call.session.handoff(agent)
                await call.until_done()
    assert waits == [False, True, False]


@on_virtual_time
async def test_an_agent_can_refuse_interruptions_and_its_task_does_too():
    async def enter(ctx):
        with suppress(ToolError):  # the caller hangs up first
            await ctx.run_task(AgentTask(greeting=LONG))

    agent = Agent(on_enter=enter, turn=TurnOptions(interruptions=False, over_protected="drop"))
    async with Simulation(agent) as call:
        await call.pause(2)
        await call.ask("stop that")
        assert call.transcript == [("assistant", LONG.strip())]


@on_virtual_time
async def test_a_turn_that_is_open_ends_when_an_agent_with_push_to_talk_takes_the_call():
    other = Agent(id="other", turn=TurnOptions(mode="push_to_talk"))
    async with Simulation(Agent(), llm=ScriptedLLM({"": "Ok."})) as call:
        await call.say("hello there")
        await call.pause(0.2)
        await call.session.handoff(other)
        await call.pause(10)
        assert call.transcript == [("user", "hello there"), ("assistant", "Ok.")]


class Failing(SimulatedSTT):
    async def transcribe(self, audio):
        heard = await super().transcribe(audio)
        if "no" in heard.text.split():
            raise OSError("down")
        return heard


@pytest.mark.parametrize(("then", "runs"), [("", True), ("no", False), ("um", False)])
@on_virtual_time
async def test_an_early_yes_approves_only_if_nothing_follows_it(then, runs):
    booked, question = [], "Do you agree? Say yes or no if you would."

    @tool(needs_approval=True, read_back="A table.")
    async def book():
        booked.append(1)

    llm = ScriptedLLM(lambda _: call_tool("book") if len(llm.requests) == 1 else "Well.")
    agent = Agent(tools=book, approval_question=question)
    async with Simulation(agent, llm=llm, stt=Failing()) as call:
        await call.say("a table")
        await call.until_speaking()
        await call.pause(SECONDS_A_CHARACTER * len(f"A table.{question}") - 1.2)
        await call.say("yeah", 0.2)
        if then:
            await call.pause(0.8)
            await call.say(then, 0.2)
        await call.pause(30)
        assert bool(call.errors) == (then == "no")
    assert bool(booked) == runs
