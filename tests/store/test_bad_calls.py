"""A record tells what went wrong in a call, and the list of calls can be searched by it."""

import asyncio
import time
from datetime import UTC, date, datetime, timedelta

import pytest
from prometheus_client import REGISTRY
from sqlalchemy import update

from tests.support.store import newest, sqlite_only
from voiceagents import (
    Agent,
    CallDetails,
    ConfigError,
    Fallback,
    GetDigits,
    Limits,
    Metrics,
    StopResponse,
    TextTransport,
    ToolResult,
    TurnMetricsEvent,
    VoiceApp,
    tool,
)
from voiceagents.cli.dates import between, period
from voiceagents.store import recorder
from voiceagents.store.report import render
from voiceagents.store.schema import calls
from voiceagents.store.timeline import Timeline
from voiceagents.testing import (
    ScriptedLLM,
    SimulatedSTT,
    SimulatedTTS,
    Simulation,
    call_tool,
    on_virtual_time,
)
from voiceagents.transports.base import Away

PATIENT = Limits(stall=60, idle=600)


def recorded(store, agent=None, **options):
    options = {"llm": ScriptedLLM(lambda request: "Yes."), "limits": PATIENT, **options}
    return Simulation(agent or Agent(), observers=[store.recorder(), Metrics], **options)


async def story_of(store):
    record, _ = await newest(store)
    return record, Timeline(record.events, record.seconds)


def gaps(story):
    return [(gap.ending, pytest.approx(gap.seconds, abs=0.3)) for gap in story.gaps]


def waited(ending):
    return REGISTRY.get_sample_value("voiceagents_turn_wait_seconds_sum", {"ending": ending}) or 0


@sqlite_only
@pytest.mark.parametrize("stage", ["llm", "stt"])
@on_virtual_time
async def test_a_wait_that_the_caller_gave_up_is_the_longest_gap(store, stage):
    slow = {"llm": ScriptedLLM({"": "Yes."}, delay=50), "stt": SimulatedSTT(50)}[stage]
    before = waited("hung_up")
    async with recorded(store, on_close=lambda *_: asyncio.sleep(5), **{stage: slow}) as call:
        await call.say("are you open")
        await call.pause(18.7)
        assert call.errors
    record, story = await story_of(store)
    assert gaps(story) == [("hung_up", 18.7)]
    assert (record.unanswered, record.worst_wait) == (1, pytest.approx(18.7, abs=0.3))
    assert waited("hung_up") - before == pytest.approx(record.worst_wait)
    row = story.items.index(story.slowest) + 1
    assert f'Longest gap</dt><dd><a href="#item-{row}">{record.worst_wait:.1f} <' in render(record)


@sqlite_only
@on_virtual_time
async def test_a_wait_outlasts_a_cough_and_ends_when_the_caller_tries_again(store):
    class Slow(ScriptedLLM):
        async def generate(self, request):
            await asyncio.sleep(0 if "hello" in request.chat.last_user_text else 50)
            yield "Yes."

    llm = Slow({})
    async with recorded(store, Agent(delay_apology=""), llm=llm) as call:
        await call.say("are you open")
        await call.pause(2)
        await call.cough()
        await call.pause(4.6)
        await call.ask("hello")
        assert call.errors
    assert gaps((await story_of(store))[1]) == [("spoke_again", 7), ("answered", 0.5)]


@sqlite_only
@on_virtual_time
async def test_an_apology_is_no_answer_and_a_chosen_silence_is_no_fault(store):
    def answer(request):
        raise OSError("down")

    def hook(ctx, chat, message):
        if "note" in message.text:
            raise StopResponse

    async with recorded(store, Agent(on_user_turn_completed=hook), llm=ScriptedLLM(answer)) as call:
        await call.ask("note this")
        await call.pause(8)
        await call.ask("are you open")
        assert call.errors
    record, story = await story_of(store)
    assert [gap.ending for gap in story.gaps] == ["failed"]
    assert (record.errors, record.unanswered) == (1, 1)


@sqlite_only
@pytest.mark.parametrize(("stays", "ending"), [(20, "answered"), (9, "hung_up")])
@on_virtual_time
async def test_silence_after_let_me_look_is_a_wait(store, stays, ending):
    @tool(timeout=60, filler="")
    async def look():
        """Look."""
        await asyncio.sleep(12)

    first = ["Let me look.", call_tool("look")]
    llm = ScriptedLLM(lambda request: "Yes." if isinstance(request.chat[-1], ToolResult) else first)
    async with recorded(store, Agent(tools=look), llm=llm) as call:
        await call.say("are you open")
        await call.pause(stays)
    _, rest = (await story_of(store))[1].gaps
    fell_silent = call.sounds[0][1]
    assert (rest.ending, rest.start) == (ending, pytest.approx(fell_silent, abs=0.1))
    assert rest.seconds > 7


@on_virtual_time
async def test_time_behind_an_apology_is_not_the_turns_wait():
    async with Simulation(Agent(), llm=ScriptedLLM({"": "Yes."}, delay=3.7)) as call:
        await call.ask("are you open")
        assert call.errors
    (turn,) = call.of(TurnMetricsEvent)
    ready = turn.stt_ms + turn.tools_ms + turn.llm_ms + turn.tts_ms
    assert turn.apology_ms == pytest.approx(turn.latency_ms - ready - turn.wait_ms, abs=1)
    assert turn.wait_ms < 5 < turn.apology_ms


@sqlite_only
@on_virtual_time
async def test_an_interrupted_answer_is_drawn_only_while_it_sounded(store):
    llm = ScriptedLLM({"story": "Once upon a time, " * 20, "stop": "Yes."})
    async with recorded(store, llm=llm, stt=SimulatedSTT(0.9)) as call:
        await call.say("a story")
        await call.until_speaking()
        await call.pause(1)
        await call.cough()
        await call.pause(3)
        await call.ask("please stop right there now")
    record, story = await story_of(store)
    speech = next(item for item in story.items if item.kind == "agent")
    assert len(speech.heard) == 2
    for drawn, heard in zip(speech.heard, call.sounds, strict=False):
        assert drawn == pytest.approx(heard, abs=0.1)
    assert record.interruptions == 1


@sqlite_only
@on_virtual_time
async def test_lost_lines_typed_turns_and_failovers_are_shown(store, command):
    def down(request):
        raise OSError("no route")

    async with recorded(
        store, llm=Fallback([ScriptedLLM(down), ScriptedLLM({"": "Yes."})])
    ) as call:
        call.send(Away(True))
        await call.pause(4)
        call.send(Away(False))
        call.send("are you open")
        await call.until_done()
    for shown in (await command("calls show"), render((await newest(store))[0])):
        for words in ("reconnected after 4.0 s", "Caller (typed)", "was given up", "no route"):
            assert words in shown


@sqlite_only
@on_virtual_time
async def test_a_turn_that_was_ended_in_a_pause_is_a_cut_in(store):
    async with recorded(store) as call:
        await call.say("a table")
        await call.pause(0.8)
        await call.ask("for two people")
        await call.pause(1)
        await call.ask("thanks")
    record, _ = await story_of(store)
    assert (record.turns, record.cut_ins, record.unanswered) == (3, 1, 0)


@on_virtual_time
async def test_yesterdays_bad_calls_are_one_command_away(store, command):
    async def after_call(call):
        assert (await store.calls.get(call.details.id)).reason == call.reason
        call.outcome = call.details.metadata.get("outcome")
        if call.details.caller == "eve":
            raise OSError("no webhook")

    app = VoiceApp(Agent(), after_call=after_call, observers=[store.recorder()])
    for caller, delay, outcome in (("ada", 0, "booked"), ("bob", 3.2, None), ("eve", 0, "lost")):
        app.options["llm"], line = ScriptedLLM({"": "Yes."}, delay=delay), TextTransport(["hi"])
        line.details = CallDetails(caller=caller, metadata={"outcome": outcome})
        await app.run(line)
    app.missed(CallDetails(caller="joe"), "full")
    await app.finish()
    earlier = datetime.combine(date.today(), datetime.min.time()) - timedelta(minutes=1)
    change = update(calls).where(calls.c.caller.in_(["ada", "bob"])).values(started_at=earlier)
    await store._database.write(lambda db: db.execute(change))
    for flags, expected in {
        "--date yesterday --bad": "bob",
        "--date today --bad": "eve joe",
        "--until yesterday": "ada bob",
        "--since today --errors": "eve",
        "--errors 2": "",
        "--unanswered": "joe",
        "--worst-wait 3": "bob",
        "--outcome booked": "ada",
        "--outcome lost": "eve",
        "--outcome ''": "bob joe",
        "--cut-ins": "",
    }.items():
        found = await command(f"calls list --json {flags}")
        assert " ".join(sorted(call["caller"] for call in found["calls"])) == expected, flags
        assert found["total"] == len(expected.split())
    assert "no webhook" in await command("calls show", (await store.calls.list(errors=1))[0][0].id)


@pytest.fixture
def in_oslo(monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Oslo")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def test_a_day_runs_between_local_midnights_even_when_the_clocks_change(in_oslo):
    expected = datetime(2026, 3, 28, 23, tzinfo=UTC), datetime(2026, 3, 29, 22, tzinfo=UTC)
    assert period("2026-03-29", "--date") == period("29 March 2026", "--date") == expected
    assert period("2026-03-29 14:00", "--since")[0] == datetime(2026, 3, 29, 12, tzinfo=UTC)
    assert period("1 day ago", "--date") == period("Yesterday", "--date")
    assert period("23:59", "--until")[1].astimezone().date() == date.today()
    first, last = period("2 hours ago", "--since")
    assert first == last
    assert abs(datetime.now(UTC) - first - timedelta(hours=2)) < timedelta(minutes=1)


@pytest.mark.parametrize(
    "text", ["3/4", "3/4/2026 14:00", "3.4.2026 2pm", "soonish", "", "2026-02-30"]
)
def test_a_doubtful_date_is_refused(text):
    with pytest.raises(ConfigError, match="Write it like"):
        period(text, "--since")


@pytest.mark.parametrize("hour", range(0, 24, 3))
def test_two_times_are_one_stretch_whatever_the_time_is_now(hour):
    start, end = between(f"{hour}:30", f"{(hour + 4) % 24}:30")
    assert timedelta(0) <= datetime.now(UTC) - start <= timedelta(hours=25)
    assert (start.astimezone().hour, end.astimezone().hour) == (hour, (hour + 4) % 24)
    assert timedelta(hours=3) <= end - start <= timedelta(hours=5)  # the clocks may change


@sqlite_only
@on_virtual_time
async def test_a_flood_of_refused_callers_is_counted_and_only_its_start_recorded(
    store, monkeypatch, caplog
):
    def counted():
        return REGISTRY.get_sample_value("voiceagents_calls_total", {"reason": "full"}) or 0

    monkeypatch.setattr(recorder, "MISSED_AT_ONCE", 10)
    monkeypatch.setattr(recorder, "MISSED_A_SECOND", 0)
    told, before = [], counted()

    async def after_call(call):
        told.append(call.reason)
        call.outcome = "noted"

    options = {"llm": ScriptedLLM({"": "Yes."}), "observers": [store.recorder(), Metrics]}
    app = VoiceApp(Agent(), after_call=after_call, **options)
    for _ in range(100):
        app.missed(CallDetails(), "full")
    await app.run(TextTransport(["hi"]))
    await app.finish()
    assert (told.count("full"), counted() - before) == (100, 100)
    kept = (await store.calls.list(outcome="noted")).calls
    assert sorted(call.reason for call in kept) == ["full"] * 10 + ["hang_up"]
    assert len(caplog.records) == 1


@sqlite_only
@on_virtual_time
async def test_a_caller_who_leaves_before_a_late_greeting_got_no_answer(store):
    class Mute(SimulatedTTS):
        async def synthesize(self, text):
            await asyncio.sleep(99)
            yield

    async with recorded(store, Agent(greeting="Hello."), tts=Mute()) as call:
        await call.pause(8)
        assert call.errors[0].source == "slow:tts"
    record, story = await story_of(store)
    assert (gaps(story), record.unanswered) == ([("hung_up", 8)], 1)


@sqlite_only
@pytest.mark.parametrize(("paying", "unanswered"), [(0, 0), (9, 1)])
@on_virtual_time
async def test_a_pause_in_a_tasks_number_is_no_wait_but_a_slow_tool_after_it_is(
    store, paying, unanswered
):
    @tool
    async def pay(ctx):
        """Take the payment."""
        await ctx.run_task(GetDigits(6))
        await asyncio.sleep(paying)
        return "ok"

    llm = ScriptedLLM(
        lambda request: (
            call_tool("pay") if getattr(request.chat[-1], "text", "") == "pay" else "Yes."
        )
    )
    async with recorded(store, Agent(tools=pay), llm=llm) as call:
        await call.ask("pay")
        await call.say("1 2 3")
        await call.pause(2)
        await call.ask("4 5 6")
        await call.say("yes")
        await call.pause(5)
        await call.ask("are you there")
    assert (await story_of(store))[0].unanswered == unanswered
