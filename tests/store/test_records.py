import asyncio
from datetime import UTC, datetime

import numpy as np
import pytest

from tests.support.store import HOSTILE, newest, outage, postgresql_only, sqlite_only, typed_call
from voiceagents import (
    STT,
    Agent,
    AudioFrame,
    ErrorEvent,
    NotFoundError,
    Transcript,
    TurnMetricsEvent,
    Verdict,
    guardrail,
    tool,
)
from voiceagents.store import journal, tracks
from voiceagents.store.timeline import Timeline
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time

STAGES = ("stt_ms", "tools_ms", "llm_ms", "tts_ms", "wait_ms")
SPEECH = ("agent", "filler")


def stretches(audio, channel):
    """When that side made sound: each stretch's start and end."""
    loud = np.pad(audio.frame.samples[:, channel] != 0, 1)
    edges = np.flatnonzero(np.diff(loud)) / audio.frame.sample_rate + audio.begins
    return edges.reshape(-1, 2)


@on_virtual_time
async def test_a_turns_stages_add_up_to_the_gap_in_the_recorded_audio(store):
    @tool
    async def transfer():
        """Hand over, slowly."""
        await asyncio.sleep(1.5)
        return Agent(id="billing")

    async def hook(ctx, chat, message):
        await asyncio.sleep(0.2)

    llm = ScriptedLLM({"hello": "Good day.", "bill": (call_tool("transfer"), "Billing here.")})
    host = Agent(id="host", tools=transfer, on_user_turn_completed=hook, tool_filler="Wait.")
    async with Simulation(host, llm=llm, observers=[store.recorder(audio=True)]) as call:
        await call.ask("hello there")
        await call.ask("my bill")
    record, audio = await newest(store)
    assert record.events == [event.to_dict() for event in call.events]
    assert record.transcript == call.transcript
    assert (record.agent, record.turns, record.reason) == ("host", 2, "hang_up")
    assert len(record.requests) == record.usage["llm_requests"] == call.session.usage.llm_requests
    assert stretches(audio, 1) == pytest.approx(np.array(call.sounds), abs=0.005)
    ends, (first, filler, second) = stretches(audio, 0)[:, 1], stretches(audio, 1)[:, 0]
    turns = [event for event in record.events if event["type"] == "turn_metrics"]
    for turn, end, sound, answer in zip(turns, ends, (first, filler), (first, second), strict=True):
        assert sum(turn[stage] for stage in STAGES) == pytest.approx(1000 * (answer - end), abs=30)
        assert turn["first_sound_ms"] == pytest.approx(1000 * (sound - end), abs=30)


@sqlite_only
@on_virtual_time
async def test_the_audio_holds_only_what_was_heard_and_only_if_asked_for(store):
    for audio in (True, False):
        llm = ScriptedLLM({"go": "A long answer that goes on and on and on.", "stop": "Yes."})
        async with Simulation(Agent(), llm=llm, observers=[store.recorder(audio=audio)]) as call:
            await call.say("go")
            await call.until_speaking()
            await call.pause(0.5)
            await call.ask("stop that")
        record, heard = await newest(store)
        assert record.has_audio == bool(heard) == audio
        if heard:
            assert stretches(heard, 1) == pytest.approx(np.array(call.sounds), abs=0.005)


def test_jitter_a_stall_and_early_speech_leave_the_callers_audio_whole_and_in_place():
    dice, track, runs = np.random.default_rng(1), tracks.Track(tracks.CALLER), []
    spoken = np.arange(1, 32_001, dtype=np.int16).repeat(2)
    arrived = 0.0
    for number, samples in enumerate(spoken.reshape(-1, 320)):
        due = (number + 1) * 0.02 - 0.5  # half a second was said before the call began
        arrived = max(arrived, 2.0 if 1.0 < due < 2.0 else due + dice.uniform(0, 0.04))
        track.add(AudioFrame(samples, 16_000), arrived)
        runs += track.take() if number % 20 == 19 else []
    mix = tracks.Mix([(n, run.channel, run.until, len(run.samples)) for n, run in enumerate(runs)])
    mix.fill(enumerate(run.samples for run in runs))
    audio = mix.audio
    assert audio.begins == pytest.approx(-0.5, abs=0.02)
    assert np.array_equal(audio.frame.samples[:, 0], spoken)


async def test_calls_at_once_keep_their_own_records_whatever_their_text_and_ids(store):
    odd = HOSTILE + "\0\ud800"
    metadata = {"query": {"access_token": "abc", "shop": odd}, "when": object}
    await asyncio.gather(
        typed_call(store, odd, id="same", caller=odd, metadata=metadata),
        *(typed_call(store, f"Call {n}", id="same", caller=str(n)) for n in range(5)),
    )
    [summary], total = await store.calls.list(caller=odd)
    record = await store.calls.get(summary.id[:8])
    assert (total, record.transcript[0]) == (1, ("user", HOSTILE + "\0\ufffd"))
    assert record.metadata["query"] == {"access_token": "[hidden]", "shop": odd}
    for n in range(5):
        [summary], _ = await store.calls.list(caller=str(n))
        assert {text for _, text in (await store.calls.get(summary.id)).transcript} == {f"Call {n}"}
    with pytest.raises(NotFoundError):
        await store.calls.delete(record.id, "%")
    assert await store.calls.delete_where(caller="1", before=datetime(2000, 1, 1, tzinfo=UTC)) == 0
    assert await store.calls.delete_where(caller=odd, before=datetime.now(UTC)) == 1
    assert (await store.calls.list()).total == 5


async def test_calls_are_listed_and_deleted_for_one_tenant_whose_callers_ids_others_share(
    store, command
):
    caller = "a long id " * 30
    for tenant in ("a", "a", 7):
        await typed_call(store, "Hi", caller=caller, metadata={"tenant": tenant, "line": "main"})
    listed = await command("calls list --json --metadata tenant=7 --metadata line=main")
    assert (listed["total"], len(listed["calls"])) == (1, 1)
    assert await command("calls delete --metadata tenant=a --caller", caller) == "Deleted 2.\n"
    assert [call.id for call in (await store.calls.list()).calls] == [listed["calls"][0]["id"]]


@sqlite_only
async def test_a_short_id_of_the_apps_own_is_not_taken_for_the_start_of_another_record(store):
    await typed_call(store, "Hi")
    record, _ = await newest(store)
    with pytest.raises(NotFoundError):
        await store.calls.delete(record.id[:5])


@on_virtual_time
async def test_the_record_is_never_a_second_behind_and_stays_deleted(store):
    recorder = store.recorder(audio=True)
    async with Simulation(Agent(), llm=ScriptedLLM({"": "Hm."}), observers=[recorder]) as call:
        for _ in range(4):
            await call.say("one two three")
            record, audio = await newest(store)
            assert (record.reason, audio.frame.duration > call.now - 1) == (None, True)
        assert await store.calls.delete(record.id) == 1
        await call.until_done()
    assert await store.calls.list() == ([], 0)
    count = "SELECT count(*) FROM voiceagents_call_audio"
    assert await store._database.read(lambda db: db.exec_driver_sql(count).scalar()) == 0


@on_virtual_time
async def test_an_outage_is_reported_once_and_neither_slows_the_call_nor_loses_it(
    store, url, request, monkeypatch
):
    recorder = store.recorder(audio=True)
    async with Simulation(Agent(), llm=ScriptedLLM({"": "Yes."}), observers=[recorder]) as call:
        await call.ask("before")
        with outage(url, request), monkeypatch.context() as patch:
            patch.setattr("voiceagents.testing.virtual_time.THREAD_PATIENCE", 0.002)
            for _ in range(4):
                await call.ask("during")
        await call.ask("after")
        assert [error.source for error in call.errors] == ["store"]
    assert len({round(turn.latency_ms) for turn in call.of(TurnMetricsEvent)}) == 1
    record, audio = await newest(store)
    assert record.events == [event.to_dict() for event in call.events]
    assert (len(stretches(audio, 0)), len(stretches(audio, 1))) == (6, 6)


@postgresql_only
@on_virtual_time
async def test_a_call_that_ends_in_a_long_outage_is_written_later_with_bounded_audio(
    store, url, request, monkeypatch
):
    monkeypatch.setattr(journal, "MOST_AUDIO", 10_000)
    recorder = store.recorder(audio=True)
    with outage(url, request):
        async with Simulation(Agent(), llm=ScriptedLLM({"": "Yes."}), observers=[recorder]) as call:
            await call.ask("are you there")
            assert call.errors == call.of(ErrorEvent) != []
    await asyncio.sleep(1)
    record, audio = await newest(store)
    assert (record.transcript, record.reason) == (call.transcript, "hang_up")
    assert record.audio_lost
    assert audio.frame.duration < 1


@sqlite_only
@on_virtual_time
async def test_words_that_a_guardrail_redacts_are_nowhere_in_the_record(store):
    @guardrail
    def no_pins(ctx, text):
        return Verdict.redact(text.replace("4929", "****"), "a PIN")

    agent = Agent(input_guardrails=[no_pins])
    async with Simulation(
        agent, llm=ScriptedLLM({"": "Ok."}), observers=[store.recorder()]
    ) as call:
        await call.ask("it is x4929x")
    record, _ = await newest(store)
    assert record.transcript[0] == ("user", "it is x****x")
    assert record.steps
    assert "x4929x" not in repr(record)


@sqlite_only
@on_virtual_time
async def test_the_story_gives_each_speech_its_own_times_and_latency(store):
    @tool
    async def transfer():
        """Hand over, slowly."""
        await asyncio.sleep(2)
        return Agent(id="billing", greeting="Billing here.")

    llm = ScriptedLLM({"bill": (call_tool("transfer"), "Go on.")})
    host = Agent(greeting="Hello.", tools=transfer, tool_filler="Wait.")
    async with Simulation(host, llm=llm, observers=[store.recorder()]) as call:
        await call.until_done()
        await call.ask("my bill")
    hello, filler, billing, answer = [
        item for item in Timeline((await newest(store))[0].events).items if item.kind in SPEECH
    ]
    spans = [(hello.start, hello.end), (filler.start, filler.end), (billing.start, answer.end)]
    assert np.array(spans) == pytest.approx(np.array(call.sounds), abs=0.01)
    assert (billing.latency, answer.latency["time"]) == (None, pytest.approx(answer.start))


@on_virtual_time
async def test_half_a_surrogate_pair_from_a_recogniser_reaches_no_record(store):
    class Halves(STT):
        async def transcribe(self, audio):
            return Transcript("Hello \ud83d there.", language="e\udc00")

    llm = ScriptedLLM({"": "Hi."})
    async with Simulation(Agent(), stt=Halves(), llm=llm, observers=[store.recorder()]) as call:
        await call.ask("Hello there.")
    record, _ = await newest(store)
    assert record.transcript[0] == ("user", "Hello \ufffd there.")
    assert r"\ud" not in ascii(record)
