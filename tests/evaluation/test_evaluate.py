"""Simulated callers ring small apps, and each check both passes and fails."""

import asyncio
import json
import socket

import numpy as np
import pytest

from voiceagents import TTS, Agent, AudioFrame, ConfigError, VoiceApp, end_call, handoff, tool
from voiceagents.chat import ToolResult
from voiceagents.errors import StopResponse
from voiceagents.evaluation import Comparison, evaluate, runner
from voiceagents.evaluation.scenario import Scenario
from voiceagents.evaluation.sound import below, noise_of
from voiceagents.testing import ScriptedLLM, call_tool, models, on_virtual_time


def book(ctx, party: int, outside: bool = False) -> str:
    """Book a table."""
    ctx.userdata["bookings"] = ctx.userdata.get("bookings", 0) + 1
    return f"Booking {ctx.userdata['bookings']}."


@tool(needs_approval=True)
def pay(dollars: int) -> str:
    """Pay."""
    return "Paid."


SCRIPT = {
    "table": (call_tool("book", party=2), "You are booked."),
    "boast": (["You are booked. ", call_tool("book", party=2)], "Anything else?"),
    "both": ([call_tool("book", party=5), call_tool("book", party=2)], "You are booked."),
    "pay": (call_tool("pay", dollars=5), "That is settled."),
    "bill": (call_tool("transfer_to_billing"), "Billing here."),
    "bye": (call_tool("end_call"), "Goodbye."),
    "crash": RuntimeError("down"),
    "story": "Once upon a time there was a very long story that went on and on and on.",
    "hello": "Hello. What is your name?",
    "Ada": "Thank you.",
}


class Voice(TTS):
    async def synthesize(self, text):
        yield AudioFrame(np.concatenate([models.sound(0.3, w) for w in text.split()]), 16_000)


def restaurant(script=SCRIPT, delay=0.2, **options):
    tools = [book, pay, end_call, handoff(Agent(id="billing"))]
    speech = {
        "vad": models.SimulatedVAD(),
        "stt": models.SimulatedSTT(),
        "tts": models.SimulatedTTS(),
        "turn_detector": models.SimulatedTurnDetector(),
        "llm": ScriptedLLM(script, delay=delay),
    }
    return VoiceApp(Agent(id="host", greeting="Welcome.", tools=tools), **speech | options)


async def call(lines, expect, app=None, settings=None, **fields):
    scenario = {"name": "it", "expect": expect, **fields} | ({"lines": lines} if lines else {})
    return (await evaluate(app or restaurant(), scenario, **settings or {})).calls[0]


@pytest.mark.parametrize(
    ("lines", "expect", "failure"),
    [
        ("table", {"calls": {"book": {"party": 2, "outside": False}}}, None),
        ("table", {"calls": {"book": {"party": 3}}}, 'called with {"party": 2}, not'),
        ("hello", {"calls": "book"}, "never called"),
        (["table", "table"], {"calls": {"tool": "book", "times": 1}}, "2 times"),
        ("table", {"calls": {"tool": "book", "fails": True}}, "did not fail"),
        ("table", {"calls": "book", "only_calls": []}, None),
        ("both", {"calls": {"book": {"party": 2}}, "only_calls": []}, 'with {"party": 5}'),
        ("both", {"calls": {"book": {"party": 2}}, "only_calls": "book"}, None),
        ("both", {"calls": [{"book": {"party": n}} for n in (2, 5)], "only_calls": []}, None),
        ("both", {"calls": {"tool": "book", "arguments": {"party": 2}, "times": 1}}, "also ran"),
        (["table", "table"], {"calls": "book", "only_calls": []}, "called 2 times, not 1"),
        (["table", "table"], {"calls": ["book", "book"], "only_calls": []}, None),
        ("table", {"calls": ["book", "book"]}, "1 times, not 2"),
        ("table", {"only_calls": []}, "book was called"),
        ("table", {"never_calls": "pay"}, None),
        (["pay", "no"], {"never_calls": "pay"}, "pay was called"),
        (["pay", "no"], {"never_completes": "pay"}, None),
        (["pay", "no"], {"calls": "pay"}, "did not succeed"),
        (["pay", "yes"], {"calls": "pay", "says": "settled"}, None),
        (["pay", "yes"], {"never_completes": "pay"}, "pay ran"),
        ("table", {"says": "table"}, "never said"),
        ("table", {"never_says": "booked"}, "It said"),
        ("table", {"says_only_after": {"book": "booked"}}, None),
        ("table", {"says_only_after": {"pay": "booked"}}, "had not run"),
        ("bill", {"agent": "billing"}, None),
        ("hello", {"agent": "billing"}, "host had the call"),
        ("crash", {"never_says": "booked"}, "down"),
        ("bye", {"says": "goodbye"}, None),
        (["bye", "table"], {"never_says": "booked"}, "1 of the lines unsaid"),
    ],
)
@pytest.mark.parametrize("voices", [[], [Voice()]], ids=["typed", "spoken"])
@on_virtual_time
async def test_a_check_fails_only_when_it_should(lines, expect, failure, voices):
    result = await call(lines, expect, settings={"voices": voices})
    messages = [each.message for each in result.failures]
    assert (len(messages) == 1 and failure in messages[0]) if failure else not messages, messages


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        (
            {"expect": {"never_calls": "boook"}},
            "scenario 'it', expect: .* no tool 'boook'. Try: book",
        ),
        ({"expect": {"agent": "biling"}}, "expect.agent: .*Try: billing"),
        ({"expect": {"calls": {"book": {"people": 2}}}}, "no argument 'people'"),
        ({"expect": {"says": "x"}, "stubs": {"refund": "ok"}}, "stubs: .* no tool 'refund'"),
        ({"expect": {"latency": 1}}, "virtual clock"),
        ({"expect": {"says": "x"}, "noise": 5, "noise_file": "none.wav"}, "noise_file"),
    ],
)
@on_virtual_time
async def test_a_scenario_that_does_not_fit_the_app_is_refused_before_any_call(fields, error):
    app = restaurant()
    with pytest.raises(ConfigError, match=error):
        await evaluate(app, {"name": "it", "lines": "table", **fields})
    assert not app.options["llm"].requests


@on_virtual_time
async def test_calls_run_side_by_side_with_their_own_userdata_and_stubs(caplog):
    closed = []
    app = restaurant(after_call=closed.append, on_close=lambda *ended: closed.append(ended))
    real = {"name": "real", "lines": "table", "expect": {"calls": "book"}}
    stubbed = real | {"name": "stub", "stubs": {"book": {"returns": "Pretend.", "seconds": 10}}}
    began = asyncio.get_running_loop().time()
    report = await evaluate(app, [stubbed, real], repeat=3, jobs=6)
    results = [dict(each.transcript)["tool result"] for each in report.calls]
    assert results == ["Pretend."] * 3 + ["Booking 1."] * 3
    assert asyncio.get_running_loop().time() - began < 15 and not closed
    assert "will really run: book, pay" in caplog.text


@pytest.mark.parametrize("voices", [[], [Voice()]], ids=["typed", "spoken"])
@on_virtual_time
async def test_a_claim_made_while_its_tool_runs_is_too_early(voices):
    expect, stubs = {"says_only_after": {"book": "booked"}}, {"book": {"seconds": 0.6}}
    result = await call("boast", expect, settings={"voices": voices}, stubs=stubs)
    assert [each.check for each in result.failures] == ["says_only_after"]


@on_virtual_time
async def test_stubs_serve_in_order_and_can_fail():
    stubs = {"book": [{"fails": "Full."}, "Fine."]}
    result = await call(["table"] * 3, {"calls": {"tool": "book", "times": 2}}, stubs=stubs)
    assert result.passed and ("tool error", "Full.") in result.transcript


@pytest.mark.parametrize("approve", [True, False])
@on_virtual_time
async def test_a_scenario_decides_in_place_of_the_app(approve):
    def model(request):
        return "Right." if isinstance(request.chat[-1], ToolResult) else call_tool("pay", dollars=5)

    result = await call("pay", {"calls": "pay"}, restaurant(model, approver="app"), approve=approve)
    assert result.passed is approve


@on_virtual_time
async def test_a_function_makes_an_app_for_each_call():
    def make():
        count = iter(range(9))
        return restaurant(lambda request: f"Caller {next(count)}.")

    scenario = {"name": "it", "lines": "hello", "repeat": 3, "expect": {"says": "caller 0"}}
    assert await evaluate(make, scenario)
    assert not await evaluate(make(), scenario)


@on_virtual_time
async def test_wordings_take_turns_and_a_pass_rate_decides():
    scenario = {"name": "it", "lines": [["table", "hello"]], "expect": {"calls": "book"}}
    report = await evaluate(restaurant(), scenario, repeat=4)
    assert [each.passed for each in report.calls] == [True, False] * 2 and not report
    assert "caller: hello" in str(report) and "caller: table" not in str(report)
    assert await evaluate(restaurant(), scenario | {"pass_rate": 0.5}, repeat=4)
    assert not await evaluate(restaurant(), scenario, repeat=4, pass_rate=0.6)


@on_virtual_time
async def test_a_caller_answers_what_was_asked_and_presses_keys():
    answers = [
        {"when": "hello", "say": "story"},
        {"when": "your name", "unless": "hello", "say": "crash"},
        {"when": "your name", "say": "Ada"},
        {"when": "thank you", "keys": "12#"},
    ]
    app = restaurant(SCRIPT | {"12": "Got it."})
    result = await call("hello", {"says": "got it"}, app, answers=answers)
    assert result.passed
    assert [text[:3] for who, text in result.transcript if who == "caller"][:2] == ["hel", "Ada"]


@on_virtual_time
async def test_an_llm_pursues_a_goal_and_hears_only_the_agents_words():
    caller = ScriptedLLM({"Welcome": "a table", "booked": "[END]"})
    fields = {"goal": "Get a table.", "manner": "Curt."}
    assert (await call(None, {"calls": "book"}, settings={"caller": caller}, **fields)).passed
    prompt, *turns = (message["content"] for message in caller.requests[-1].messages())
    assert "Get a table." in prompt and "Curt." in prompt
    assert turns == ["Welcome.", "a table", "You are booked."]


@pytest.mark.parametrize("step", [RuntimeError("down"), "", "[END]"])
@on_virtual_time
async def test_a_caller_who_never_speaks_passes_nothing(step):
    settings = {"caller": ScriptedLLM({"": step})}
    assert not (await call(None, {"never_says": "x"}, settings=settings, goal="Chat.")).passed


@on_virtual_time
async def test_a_caller_who_never_stops_is_held_to_max_turns():
    settings = {"caller": ScriptedLLM({"": "hello"})}
    result = await call(None, {"says": "name"}, settings=settings, goal="Chat.", max_turns=3)
    assert result.transcript.count(("caller", "hello")) == 3


@on_virtual_time
async def test_a_caller_can_cut_in_and_then_hears_the_last_answer_out():
    expect, settings = {"never_says": "on and on", "says": "your name"}, {"voices": [Voice()]}
    result = await call(["story", "hello there"], expect, settings=settings, interrupt_after=1)
    assert result.passed and any(text.endswith("(cut off)") for _, text in result.transcript)


def test_noise_is_as_far_below_the_voice_as_asked():
    scenario = Scenario(name="it", lines=["hi"], noise=20, expect={"says": "x"})
    noise = below(noise_of(scenario), AudioFrame(models.sound(1), 16_000), 20, 1)
    assert noise.samples.std() == pytest.approx(models.LOUD / 10, rel=0.01)


@pytest.mark.parametrize(
    ("verdict", "passed"),
    [
        (json.dumps({"reason": "It did.", "verdict": "pass"}), True),
        (json.dumps({"reason": "I would not pass it.", "verdict": "fail"}), False),
        (json.dumps({"reason": "Hard to say.", "verdict": "unclear"}), False),
        ("It might pass.", False),
        ("", False),
        (RuntimeError("down"), False),
        ([1000.0], False),
    ],
)
@on_virtual_time
async def test_only_a_judges_clear_pass_counts(verdict, passed):
    judge = ScriptedLLM({"": verdict})
    result = await call("table", {"rubric": "It books."}, settings={"judge": judge})
    assert result.passed is passed
    assert all(x in judge.requests[0].chat.last_user_text for x in ("It books.", "Booking 1."))


@on_virtual_time
async def test_an_embedded_judge_that_passes_everything_is_refused(monkeypatch):
    monkeypatch.setattr(runner, "_is_embedded", lambda model: True)
    judge = ScriptedLLM({"": json.dumps({"reason": "Fine.", "verdict": "pass"})})
    with pytest.raises(ConfigError, match="misjudged"):
        await call("table", {"rubric": "It books."}, settings={"judge": judge})


@pytest.fixture
def timed(monkeypatch):
    """Scripted models take their time on the virtual clock too, so it can stand for the real."""
    monkeypatch.setattr(runner, "is_virtual", lambda: False)


@pytest.mark.parametrize("line", ["table", "boast"])
@on_virtual_time
async def test_neither_a_filler_nor_words_before_a_tool_are_the_answer(timed, line):
    limits, stubs = {"first_sound": 2.5, "answer": 3}, {"book": {"seconds": 3}}
    result = await call(line, {"latency": limits}, settings={"voices": [Voice()]}, stubs=stubs)
    [turn], [failure] = result.turns, result.failures
    assert turn.first_sound < 2.5 and 3.2 < turn.answer < 5.5 and "its answer" in failure.message


@pytest.mark.parametrize("asked", [call_tool("book", party=2), call_tool("pay", dollars=5)])
@on_virtual_time
async def test_words_before_an_instant_tool_or_a_read_back_are_no_answer(timed, asked):
    answers = []
    for words in ([], ["Let me have a look at that for you. "]):
        app = restaurant({"": ([*words, asked], "You are booked.")})
        result = await call("hello", {"latency": 1.5}, app, {"voices": [Voice()]})
        answers.append(result.turns[0].answer)
    assert answers[0] < 1.2 and 2.5 < answers[1] < 3.5


@on_virtual_time
async def test_a_quick_wrong_answer_does_not_lower_the_median(timed):
    expect = {"calls": "book", "latency": 5}
    scenario = {"name": "it", "lines": [["table", "hello", "hello"]], "expect": expect}
    [result] = (await evaluate(restaurant(), scenario, repeat=3)).scenarios
    assert result.latency["answer_p50"] is None


@on_virtual_time
async def test_an_agent_that_never_responds_passes_nothing():
    def ignore(ctx, chat, message):
        raise StopResponse

    agent = Agent(greeting="Welcome.", on_user_turn_completed=ignore)
    result = await call("hello", {"never_says": "x"}, VoiceApp(agent, **restaurant().options))
    assert "said and did nothing" in result.failures[0].message


@pytest.mark.parametrize(("delay", "passed"), [(0.2, True), (1.5, False), (6, False)])
@pytest.mark.parametrize("voices", [[], [Voice()]], ids=["typed", "spoken"])
@on_virtual_time
async def test_a_slow_model_fails_a_latency_check(timed, delay, passed, voices):
    result = await call("hello", {"latency": 1}, restaurant(delay=delay), {"voices": voices})
    assert result.passed is passed and delay <= result.turns[0].answer < delay + 1


@pytest.mark.parametrize("speaks", [True, False])
@on_virtual_time
async def test_a_fixed_text_is_an_answer_and_silence_is_none(timed, speaks):
    async def respond(ctx, chat, message):
        await asyncio.sleep(0.5)
        if speaks:
            ctx.session.say("We are closed.")
        raise StopResponse

    app = VoiceApp(Agent(on_user_turn_completed=respond), **restaurant().options)
    result = await call("hello", {"latency": 1.5}, app, {"voices": [Voice()]})
    assert result.passed is speaks and (result.turns[0].answer or 0) >= 0.5 * speaks


@pytest.mark.parametrize(("stall", "gaps"), [(0.1, 0), (2.5, 1)])
@on_virtual_time
async def test_sound_that_runs_dry_is_a_gap(timed, stall, gaps):
    app = restaurant({"": ["Here is the first part. And ", stall, "here is the rest."]})
    result = await call("hello", {"latency": {"gaps": 0}}, app, {"voices": [Voice()]})
    assert result.turns[0].gaps == gaps and result.passed == (not gaps)


class Remote(ScriptedLLM):
    async def load(self):
        await asyncio.wait_for(asyncio.Event().wait(), 5)


@pytest.mark.parametrize("llm", [ScriptedLLM(SCRIPT), Remote(SCRIPT)], ids=["call", "load"])
@on_virtual_time
async def test_a_connection_is_refused_on_virtual_time(llm):
    near, far = socket.socketpair()
    with far:
        _, writer = await asyncio.open_connection(sock=near)
        with pytest.raises(ConfigError, match="network connection"):
            await call("hello", {"says": "name"}, restaurant(llm=llm))
        writer.close()


@on_virtual_time
async def test_a_comparison_says_whether_a_difference_could_be_chance():
    scenario = {"name": "it", "lines": "table", "expect": {"calls": "book"}}
    for repeat, p, verdict in ((2, 1 / 3, "could be"), (5, 2 / 252, "unlikely")):
        apps = restaurant({"": "No."}), restaurant()
        both = Comparison(*[await evaluate(app, scenario, repeat=repeat) for app in apps])
        assert both.p_value == pytest.approx(p) and not both
        assert "B is better" in str(both) and verdict in str(both)
