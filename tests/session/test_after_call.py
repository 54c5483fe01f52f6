"""`after_call` and `on_close`: once for every call, however it ends."""

import asyncio
import sys

import pytest

from voiceagents import (
    Agent,
    AgentSession,
    CallDetails,
    ConfigError,
    Guardrail,
    Limits,
    ModelError,
    TextTransport,
    VoiceApp,
    tool,
)
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time


def now():
    return asyncio.get_running_loop().time()


def app_with(agent=None, seconds=120, **options):
    told = []

    async def after_call(call):
        await asyncio.sleep(seconds)
        told.append(call)

    defaults = {"llm": ScriptedLLM({"hi": "Hello."}), "userdata": {"n": 1}}
    return VoiceApp(agent or Agent(), **{"after_call": after_call, **defaults, **options}), told


def line(*texts, wait=0):
    async def typed():
        for text in texts:
            yield text
        await asyncio.sleep(wait)

    transport = TextTransport(typed())
    transport.details = CallDetails("c1", "ada")
    return transport


@on_virtual_time
async def test_run_waits_minutes_for_after_call_which_knows_the_call():
    app, told = app_with()
    await app.run(line("hi"))
    (call,) = told
    assert (call.details.caller, call.reason, call.userdata) == ("ada", "hang_up", {"n": 1})
    assert [item.text for item in call.history] == ["hi", "Hello."]
    assert call.usage.llm_requests == 1


@on_virtual_time
async def test_hold_frees_the_line_and_closing_the_app_waits():
    app, told = app_with()
    async with app:
        began = now()
        await app.hold(line("hi"))
        assert now() - began < 5
        assert told == []
    assert len(told) == 1


class Unloadable(ScriptedLLM):
    async def load(self):
        raise ModelError("No weights.")


def broken(*_):
    raise KeyError("tenant")


@pytest.mark.parametrize(
    "options",
    [{"agent": broken}, {"llm": Unloadable({})}, {"userdata": broken}, {"observers": [broken]}],
)
@on_virtual_time
async def test_a_call_that_cannot_begin_is_told_once(options):
    app, told = app_with(**options)
    with pytest.raises((KeyError, ModelError)):
        await app.run(line("hi"))
    assert [(c.details.id, c.reason, list(c.history)) for c in told] == [("c1", "error", [])]


async def slow_agent(details):
    await asyncio.sleep(30)
    return Agent()


@pytest.mark.parametrize("at", [5, 40])
@pytest.mark.parametrize("times", [1, 2])
@on_virtual_time
async def test_a_cancelled_call_is_told_once_in_set_up_or_later(at, times):
    app, told = app_with(slow_agent)
    call = asyncio.create_task(app.run(line("hi", wait=1000)))
    await asyncio.sleep(at)
    for _ in range(times):
        call.cancel()
        await asyncio.sleep(0)
    await asyncio.wait([call])
    assert told or times > 1
    await app.finish()
    assert call.cancelled()
    assert [each.reason for each in told] == ["cancelled"]


@on_virtual_time
async def test_a_server_names_the_reason_for_those_who_left_or_were_refused():
    app, told = app_with(slow_agent)
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(1):
            await app.hold(line(), cancelled_as=lambda: "hang_up")
    app.missed(CallDetails(caller="bob"), "full")
    await app.finish()
    assert {(c.details.caller, c.reason) for c in told} == {("ada", "hang_up"), ("bob", "full")}
    assert told[0].userdata == told[1].userdata == {"n": 1}
    assert told[0].userdata is not told[1].userdata


async def exits(call):
    sys.exit(3)


async def awaits_the_cancelled(call):
    (future := asyncio.Future()).cancel()
    await future


async def sets_nonsense(call):
    call.outcome = {"booked": True}


@pytest.mark.parametrize(
    ("hook", "logged"),
    [
        (broken, "KeyError"),
        (exits, "SystemExit"),
        (awaits_the_cancelled, "cancelled"),
        (sets_nonsense, "Give a label"),
        (lambda call: asyncio.sleep(61), "over 60 s"),
    ],
)
@on_virtual_time
async def test_a_failure_is_logged_with_the_calls_id(hook, logged, caplog):
    app, _ = app_with(after_call=hook, limits=Limits(after_call=60))
    await app.run(line("hi"))
    (record,) = [each for each in caplog.records if each.levelname == "ERROR"]
    assert "after_call of call 'c1'" in record.message
    assert logged in record.message


@on_virtual_time
async def test_words_that_a_guardrail_had_not_passed_are_not_given():
    class Slow(Guardrail):
        async def check(self, ctx, text):
            await asyncio.sleep(4.5)

    told = []
    async with Simulation(Agent(input_guardrails=[Slow()]), after_call=told.append) as call:
        call.send("my card is 4111")
        await call.pause(0.1)
    assert [item.text for item in told[0].history] == ["(message withheld)"]


@on_virtual_time
async def test_a_slow_on_close_frees_the_line_and_still_finishes_before_after_call():
    order = []

    async def on_close(reason, history, details):
        await asyncio.sleep(45)
        order.append(details.id)

    app, _ = app_with(on_close=on_close, after_call=lambda call: order.append("after"))
    began = now()
    await app.hold(line("hi"))
    assert now() - began < 15
    await app.finish()
    assert order == ["c1", "after"]


@on_virtual_time
async def test_an_on_close_keeps_its_own_third_parameter():
    told = []
    app, _ = app_with(on_close=lambda reason, history, to=told: to.append(reason))
    await app.run(line("hi"))
    assert told == ["hang_up"]


@on_virtual_time
async def test_the_outcome_is_set_in_the_call_or_after_it():
    @tool
    async def book(ctx):
        """Book it."""
        ctx.session.outcome = "booked"
        return "ok"

    async def after_call(call):
        call.outcome += " and mailed"

    llm = ScriptedLLM({"hi": [call_tool("book"), "Done."]})
    app, _ = app_with(Agent(tools=[book]), llm=llm, after_call=after_call)
    assert (await app.run(line("hi"))).outcome == "booked and mailed"
    with pytest.raises(ConfigError, match="Give a label"):
        AgentSession().outcome = ""


@on_virtual_time
async def test_an_on_exit_that_is_stopped_says_so(caplog):
    app, told = app_with(Agent(on_exit=lambda ctx: asyncio.sleep(20)))
    events = []
    await app.run(line("hi"), events.append)
    assert [event.source for event in events if event.type == "error"] == ["on_exit"]
    assert "on_exit" in caplog.text
    assert len(told) == 1


@on_virtual_time
async def test_a_run_inside_after_call_is_no_call_of_its_own():
    async def after_call(call):
        call.outcome = (await Agent().run("hi", session=app.session())).text

    app, _ = app_with(after_call=after_call, llm=ScriptedLLM(lambda request: "Fine."))
    assert (await app.run(line("hi"))).outcome == "Fine."
    async with asyncio.timeout(0):
        await app.finish()


@on_virtual_time
async def test_a_drain_ends_although_callers_go_on_being_refused():
    app, told = app_with(seconds=3)

    async def refuse():
        for _ in range(100):
            app.missed(CallDetails(), "draining")
            await asyncio.sleep(1)

    refusing = asyncio.create_task(refuse())
    await app.hold(line("hi"))
    began = now()
    await app.finish()
    assert now() - began < 4
    assert "hang_up" in [call.reason for call in told]
    await refusing
    await app.aclose()
    assert len(told) == 101
