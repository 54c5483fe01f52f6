"""The conversation survives what tools, models and callers really give."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from pydantic import BaseModel

from tests.support.chat import persona, results, system
from voiceagents import (
    Agent,
    AgentSession,
    AgentTask,
    ConfigError,
    Handoff,
    Keypad,
    Limits,
    StopResponse,
    ToolError,
    ToolResultEvent,
    Truncated,
    UserMessageEvent,
    tool,
)
from voiceagents.testing import ScriptedLLM, SimulatedTTS, Simulation, call_tool, on_virtual_time


def sent(llm):
    return json.dumps([request.messages() for request in llm.requests])


def said(call):
    return [text for role, text in call.transcript if role == "assistant"]


class Party(BaseModel):
    adults: int = 2
    note: str | None = "quiet"


async def test_null_means_the_default_unless_the_type_takes_none():
    @tool
    def book(day: str, parties: list[Party | int] = (), size: int = 2, seat="any"):
        return list(parties), size, seat

    given = {"day": "Friday", "size": None, "seat": None}
    assert await book.run(json.dumps(given | {"parties": None})) == ([], 2, "any")
    nested = given | {"parties": [{"adults": None, "note": None}]}
    assert await book.run(json.dumps(nested)) == ([Party(adults=2, note=None)], 2, "any")
    with pytest.raises(ToolError, match="day"):
        await book.run('{"day": null}')


def find() -> dict | None: ...
def save() -> None: ...


@pytest.mark.parametrize(
    ("function", "done"), [(find, False), (tool(save, read_only=True), False), (save, True)]
)
@on_virtual_time
async def test_none_reads_as_done_only_from_a_tool_that_is_not_meant_to_return(function, done):
    agent = Agent(tools=function)
    llm = ScriptedLLM({"": (call_tool(*agent.all_tools()), "Well.")})
    async with Simulation(agent, llm=llm) as call:
        await call.ask("go")
    assert (call.of(ToolResultEvent)[0].output == "Done.") == done


@pytest.mark.parametrize("form", [lambda a: (a, "A story."), lambda a: ("A story.", Handoff(a))])
@on_virtual_time
async def test_an_agent_with_a_result_hands_off_and_passes_the_result_on(form):
    move = tool(lambda: form(Agent(id="teller")), name="move")
    llm = ScriptedLLM({"": (call_tool("move"), "Once.")})
    async with Simulation(Agent(tools=move), llm=llm) as call:
        await call.ask("go")
    assert call.session.history[-1].agent == "teller"
    assert llm.requests[-1].chat[-1].output.startswith("A story.\n")


@pytest.mark.parametrize("from_tool", [True, False])
@on_virtual_time
async def test_a_task_is_cued_to_ask_its_question(from_tool):
    async def collect(ctx):
        return await ctx.run_task(AgentTask[str](instructions="Get the town."))

    def model(request):
        return "Which town?" if "town" in persona(request) else call_tool("collect")

    llm = ScriptedLLM(model)
    agent = Agent(tools=collect) if from_tool else Agent(on_enter=collect, greeting="Hello.")
    async with Simulation(agent, llm=llm) as call:
        await (call.ask("hello") if from_tool else call.until_done())
        last = llm.requests[-1].chat[-1]
        await call.hang_up()
        assert len(call.errors) <= 1  # the task never ended
    assert "ask the caller" in str(last) and "call it again" not in sent(llm)


@pytest.mark.parametrize(
    ("replies", "heard"), [(["👍", "Yes."], "Yes."), (["...", "**"], Agent.apology)]
)
@on_virtual_time
async def test_a_reply_with_nothing_to_say_aloud_is_asked_for_once_more(replies, heard):
    async with Simulation(Agent(), llm=ScriptedLLM(lambda _: replies.pop(0))) as call:
        await call.ask("are you open")
        assert len(call.errors) == (heard == Agent.apology)
    assert said(call)[-1] == heard and call.sounds


@on_virtual_time
async def test_a_reply_that_is_cut_short_is_reported_and_half_a_number_is_not_said():
    async def llm_node(ctx, request):
        yield "Your balance is $1,2"
        yield Truncated()

    async with Simulation(Agent(llm_node=llm_node)) as call:
        await call.ask("my balance")
        assert ["token limit" in error.message for error in call.errors] == [True]
    assert said(call) == ["Your balance is"]


@pytest.mark.parametrize(
    ("first", "rest", "early"),
    [
        ("It has shipped.", " Soon.", True),
        ("It is 3.", "5 miles.", False),
        ("Ask Dr.", " Ng.", False),
    ],
)
@on_virtual_time
async def test_a_finished_sentence_is_said_during_a_stall(first, rest, early):
    llm, tts = ScriptedLLM({"": [first, 1.9, rest]}), SimulatedTTS()
    async with Simulation(Agent(), llm=llm, tts=tts) as call:
        await call.say("where is it")
        await call.pause(1.5)
        assert (first in tts.texts) == early
        await call.until_done()
    assert said(call) == [first + rest]


@pytest.mark.parametrize("ending", ["", "#"])
@on_virtual_time
async def test_expected_digits_may_be_keyed_slowly_and_are_answered_once_complete(ending):
    async with Simulation(Agent(), llm=ScriptedLLM({"": "Thanks."})) as call:
        call.session.expect(digits=4, patience=6)
        for key, pause in zip("1234" + ending, (0.3, 5, 0.3, 0.3, 0.3), strict=False):
            call.send(Keypad(key))
            await call.pause(pause)
        await call.pause(0.3)
        assert call.sounds
        await call.until_done()
        call.send(Keypad("9"))
        await call.pause(2.5)
        await call.until_done()
        await call.say("That is all.")
        await call.pause(1.5)
    assert [event.text for event in call.of(UserMessageEvent)] == ["1234", "9", "That is all."]


@on_virtual_time
async def test_the_model_is_told_the_time_where_the_app_is_and_it_moves_on(monkeypatch):
    class Wall(datetime):
        @classmethod
        def now(cls, tz=None):
            start = datetime(2031, 3, 3, 22, 50, tzinfo=UTC)
            return (start + timedelta(seconds=loop.time() - began)).astimezone(tz)

    began = (loop := asyncio.get_running_loop()).time()
    monkeypatch.setattr("voiceagents.session.clock.datetime", Wall)
    llm = ScriptedLLM({"": "Yes."})
    async with Simulation(Agent(), llm=llm, timezone="Europe/Oslo") as call:
        for wait in (60, 590, 0):
            await call.ask("hello")
            await call.pause(wait)
    first, second, third = map(system, llm.requests)
    assert "Monday 03 March 2031, and the time is about 23:50 (Europe/Oslo)" in first
    assert first == second and "Tuesday 04 March 2031, and the time is about 00:00" in third


@pytest.mark.parametrize("name", ["Oslo", "../etc/passwd", "", 2])
def test_a_time_zone_that_does_not_exist_is_refused(name):
    with pytest.raises(ConfigError, match="Europe/Oslo"):
        AgentSession(timezone=name)


@pytest.mark.parametrize(("size", "calls"), [(33_000, 1), (33_000, 4), (3_000_000, 1)])
@on_virtual_time
async def test_large_results_are_capped_for_the_model_and_push_nothing_out(size, calls):
    llm = ScriptedLLM({"list": ([call_tool("orders")] * calls, "Many."), "": "Fine."})
    orders = tool(lambda: "order 12, " * (size // 10), name="orders", read_only=True)
    async with Simulation(Agent(tools=orders), llm=llm) as call:
        for text in ("I take warfarin", *["list"] * 8, "and so"):
            await call.ask(text)
    last = llm.requests[-1]
    assert "I take warfarin" in last.chat[1].text and len(json.dumps(last.messages())) < 45_000
    assert all(f"{size:,} characters" in result.output for result in results(last.chat))
    assert len(results(call.session.history)[0].output) == size


@pytest.mark.parametrize("notes", ["They take warfarin.", OSError("down"), [1e9]])
@on_virtual_time
async def test_a_long_call_is_summarised_and_no_reply_waits_for_that(notes):
    def model(request):
        if "You take notes" in system(request):
            return notes
        return "Done. " * 10 if results(request.chat[-1:]) else call_tool("look")

    llm, waits = ScriptedLLM(model), []
    agent = Agent(instructions="Stay.", tools=tool(lambda: "x " * 50, name="look"))
    async with Simulation(agent, llm=llm, tts=None, limits=Limits(context_characters=4000)) as call:
        for number in range(90):
            began = call.now
            call.send({0: "I am from Leeds", 9: "I take warfarin"}.get(number, f"and {number}"))
            await call.until_done()
            waits.append(call.now - began)
            await call.pause(9)
    replies = [request for request in llm.requests if persona(request) == "Stay."]
    texts = [" ".join(m["content"] for m in request.messages()[1:]) for request in replies]
    assert "Leeds" in texts[-1] and "warfarin" in texts[-1] and max(map(len, texts)) < 6500
    assert sum(len(b) < len(a) for a, b in pairwise(texts)) <= 8  # each change spoils a cache
    assert all(request.chat == request.chat.paired() for request in replies)
    assert max(waits) < min(waits) + 0.05 and len(call.transcript) == 180
    assert call.session.usage.llm_requests == len(llm.requests)


@on_virtual_time
async def test_what_the_caller_said_outlives_a_summary_that_misses_it():
    def model(request):
        return "I can suggest a dessert." if "You take notes" in system(request) else "Fine. " * 30

    facts = {0: "Hello, this is Dana. " * 7 + "No peanuts.", 2: "We are nine", 14: "Make it eleven"}
    llm, limits = ScriptedLLM(model), Limits(context_characters=4000)
    async with Simulation(Agent(), llm=llm, tts=None, limits=limits) as call:
        for number in range(50):
            call.send(facts.get(number, f"and {number}"))
            await call.until_done()
        notes = (await call.session.preview()).chat[1].text
    assert sum("You take notes" in system(request) for request in llm.requests) > 1
    assert all(fact in notes for fact in facts.values()) and notes.count("a dessert") == 1


@on_virtual_time
async def test_no_summary_goes_round_a_node_that_stands_before_the_llm():
    async def llm_node(ctx, request):
        yield "Noted. " * 30

    llm, limits = ScriptedLLM({}), Limits(context_characters=1000)
    async with Simulation(Agent(llm_node=llm_node), llm=llm, tts=None, limits=limits) as call:
        for number in range(20):
            call.send(f"turn {number}")
            await call.until_done()
        assert "Notes on this call" in (await call.session.preview()).chat[1].text
    assert llm.requests == []


async def redact(ctx, chat, message):
    await asyncio.sleep(2)
    if "break" in message.text:
        raise OSError("down")
    await asyncio.sleep(60 * ("hang" in message.text))
    message.text = message.text.replace("hunter2", "[password]")


@pytest.mark.parametrize("words", ["it is hunter2", "break hunter2", "hang hunter2"])
@on_virtual_time
async def test_no_llm_gets_words_that_the_turn_hook_has_not_got_through(words):
    llm = ScriptedLLM({"": "Okay."})
    async with Simulation(Agent(on_user_turn_completed=redact), llm=llm) as call:
        await call.say(words)
        await call.pause(1)
        call.session.generate_reply()
        await call.until_done()
        await call.ask("next")
        assert len(call.errors) == (not words.startswith("it"))
    assert "hunter2" not in sent(llm) + str(call.transcript) + str(call.of(UserMessageEvent))
    assert ("[password]" if words.startswith("it") else "say it again") in sent(llm)


@pytest.mark.parametrize("words", ["it is hunter2", "break hunter2"])
@pytest.mark.parametrize("hands_off", [False, True])
@on_virtual_time
async def test_a_reply_that_the_turn_hook_starts_waits_for_the_rest_of_the_hook(hands_off, words):
    async def hook(ctx, chat, message):
        other = Agent(on_enter=lambda ctx: ctx.generate_reply())
        ctx.session.handoff(other) if hands_off else ctx.generate_reply()
        await redact(ctx, chat, message)
        raise StopResponse

    llm = ScriptedLLM({"": "Okay."})
    async with Simulation(Agent(on_user_turn_completed=hook), llm=llm) as call:
        await call.ask(words)
        failed = bool(call.errors)
    assert "hunter2" not in sent(llm) and ("withheld" if failed else "[password]") in sent(llm)


@on_virtual_time
async def test_a_reply_that_the_turn_hook_asks_for_has_the_words_as_it_left_them():
    async def hook(ctx, chat, message):
        await redact(ctx, chat, message)
        await ctx.generate_reply("Be brief.")
        raise StopResponse

    llm = ScriptedLLM({"[password]": "Okay."})
    async with Simulation(Agent(on_user_turn_completed=hook), llm=llm) as call:
        await call.ask("it is hunter2")
    assert len(llm.requests) == 1
