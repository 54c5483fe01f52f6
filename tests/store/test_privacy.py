"""Words that should be gone are gone from the store."""

import asyncio
import random
import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from tests.support import soft_speech
from tests.support.filters import Late
from tests.support.store import newest, sqlite_only, typed_call
from voiceagents import (
    Agent,
    AgentDefinition,
    AppMessage,
    AudioFrame,
    SensitiveNumbers,
    TurnOptions,
    Verdict,
    guardrail,
)
from voiceagents.store import database, sqlite_files
from voiceagents.testing import (
    ScriptedLLM,
    SimulatedContinuousSTT,
    SimulatedSTT,
    Simulation,
    on_virtual_time,
)
from voiceagents.testing.models import sound, words_in

pytestmark = sqlite_only


async def callers_words(store):
    _, audio = await newest(store)
    return words_in(AudioFrame(audio.frame.samples[:, 0], 16_000)) if audio else ""


def recorded(store, checks, **options):
    agent, llm = Agent(input_guardrails=checks), ScriptedLLM(lambda request: "Go on, I hear you.")
    return Simulation(agent, llm=llm, observers=[store.recorder(audio=True)], **options)


def on_secret(verdict, seconds=0):
    async def check(text):
        await asyncio.sleep(seconds)
        return verdict if "secret" in text else None

    return guardrail(check, timeout=30)


@pytest.mark.parametrize("verdict", [Verdict.redact("*"), Verdict.block(), "no verdict"])
@on_virtual_time
async def test_only_the_turns_that_pass_are_in_the_audio_at_any_moment(store, verdict):
    async with recorded(store, on_secret(verdict, 1.5)) as call:
        await call.ask("good morning")
        for _ in range(4):  # what a crash would leave
            await call.say("a secret of some length")
            assert await callers_words(store) == "good morning"
        await call.until_done()
        await call.ask("good night")
        assert len(call.errors) == isinstance(verdict, str)
    assert await callers_words(store) == "good morning good night"
    _, audio = await newest(store)
    assert audio.frame.duration == pytest.approx(call.now, abs=0.2)
    assert audio.frame.samples[:, 1].any()


@pytest.mark.parametrize(("delay", "gap"), [(0.2, 0.1), (0.6, 0.3), (1.0, 0.5)])
@on_virtual_time
async def test_soft_words_that_a_stream_reports_late_do_not_pass_with_the_turn_before(
    store, delay, gap
):
    ears = {"stt": SimulatedContinuousSTT(delay), "vad": soft_speech.HardOfHearing()}
    async with recorded(store, on_secret(Verdict.block()), **ears) as call:
        await call.play(soft_speech.audio(1.0, "(hello)", gap, "(secret)", 6.0, "goodbye", 2.0))
    assert (await callers_words(store)).removeprefix("hello ") == "goodbye"


@on_virtual_time
async def test_a_filter_that_delays_the_sound_does_not_move_what_is_blanked(store):
    filters = [lambda: Late(14_000)]
    async with recorded(store, on_secret(Verdict.block()), audio_filters=filters) as call:
        await call.play(soft_speech.audio(1.0, "good morning", 0.6, "secret", 6.0, "goodbye", 3.0))
    assert await callers_words(store) == "good morning goodbye"


@on_virtual_time
async def test_each_group_of_a_card_is_blanked_and_so_is_sound_outside_any_turn(store):
    async with recorded(store, SensitiveNumbers()) as call:
        for words in ("hello", "5105", "1051 0510", "hang on", "5100"):
            await call.ask(words)
            await call.play(AudioFrame(np.pad(sound(0.0005, "blip"), (0, 16_000)), 16_000))
    assert await callers_words(store) == "hello hang on"


@pytest.mark.parametrize("seconds", [0, 20])
@on_virtual_time
async def test_a_hang_up_in_mid_turn_or_before_the_verdict_leaves_no_words(store, seconds):
    async with recorded(store, on_secret(Verdict.redact("*"), seconds)) as call:
        await call.say("the secret is")
        await call.hang_up()
    assert await callers_words(store) == ""


@on_virtual_time
async def test_words_that_no_guardrail_saw_are_blanked(store):
    class Flaky(SimulatedSTT):
        async def transcribe(self, audio):
            if "garbled" in words_in(audio):
                raise OSError("down")
            return await super().transcribe(audio)

    turn = TurnOptions(interruptions=False, over_protected="drop")
    async with recorded(store, on_secret(None), stt=Flaky(), turn=turn) as call:
        await call.say("first")
        await call.until_speaking()
        await call.ask("dropped")
        await call.ask("garbled")
        await call.ask("last")
        assert call.errors
    assert await callers_words(store) == "first last"


def holding(folder, word):
    return [path.name for path in folder.iterdir() if word.encode() in path.read_bytes()]


async def test_every_kind_of_deletion_leaves_nothing_in_the_files(store, tmp_path):
    await typed_call(store, "word-one", id="first")
    await typed_call(store, "word-two", caller="ada")
    await store.facts.add("word-three", tenant="t", caller="ada")
    await store.facts.add("word-four", tenant="t", caller="bob")
    await store.prompts.save("hi", "word-five " * 2000)
    agent = await store.agents.create(AgentDefinition(name="desk", instructions="word-seven"))
    await store.agents.update(agent.replace(instructions="Edited."))
    await store.mailbox.send("word-six", to=agent.id)
    await store.mailbox.work(lambda message: asyncio.sleep(0), until_idle=True)
    assert holding(tmp_path, "word-seven")
    for word, delete in {
        "word-one": lambda: store.calls.delete("first"),
        "word-two": lambda: store.calls.delete_where(caller="ada"),
        "word-three": lambda: store.facts.forget(tenant="t", caller="ada"),
        "word-four": lambda: store.facts.forget_tenant("t"),
        "word-five": lambda: store.prompts.delete("hi"),
        "word-six": lambda: store.mailbox.clear(agent.id),
        "Edited.": lambda: store.agents.delete(agent.id),
    }.items():
        assert holding(tmp_path, word)
        await delete()
        assert not holding(tmp_path, word)
    assert not holding(tmp_path, "word-seven")


@pytest.mark.parametrize("largest", [0, sqlite_files.LARGEST_WITH_AUDIO])
async def test_copies_that_sqlite_left_as_it_moved_rows_go_too_whatever_the_size_of_the_file(
    store, tmp_path, monkeypatch, largest
):
    def churn(connection):
        dice, live, gone = random.Random(1), [], []
        for number in range(3000):
            live.append(f"<{dice.getrandbits(40):010x}>")
            rows = [
                (dice.choice(live[-8:]), 3 * number + n, "x" * dice.randrange(200))
                for n in range(3)
            ]
            connection.executemany("INSERT INTO voiceagents_call_entries VALUES (?, ?, ?)", rows)
            if number % 2 and number > 300:
                gone.append(live.pop(dice.randrange(len(live))))
                connection.execute("DELETE FROM voiceagents_call_entries WHERE call = ?", gone[-1:])
        return set(gone)

    def left():
        return gone & set(re.findall("<.{10}>", (tmp_path / "store.db").read_text("latin-1")))

    monkeypatch.setattr(sqlite_files, "LARGEST_WITH_AUDIO", largest)
    await typed_call(store, "hello", id="first")
    with closing(sqlite3.connect(tmp_path / "store.db")) as other:
        other.execute("PRAGMA secure_delete = ON")
        gone = churn(other)
        other.commit()
        other.execute("PRAGMA wal_checkpoint")
    assert left()
    await store.calls.delete("first")
    assert not left()


@on_virtual_time
async def test_a_deletion_keeps_the_other_records_whole_and_the_next_one_thorough(store, tmp_path):
    await typed_call(store, "word-one", id="first")
    await typed_call(store, "word-two", id="second")
    async with recorded(store, []) as call:
        await call.ask("good morning")
    before, _ = await newest(store)
    await store.calls.delete("first")
    await store.calls.delete("second")
    assert (await newest(store))[0] == before and await callers_words(store) == "good morning"
    assert not holding(tmp_path, "word-")


async def test_a_reader_that_stays_delays_the_clearing_only_until_the_next_write(
    store, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(database, "READERS", 0.04)
    await store.facts.add("word-one", tenant="t", caller="ada")
    with closing(sqlite3.connect(tmp_path / "store.db")) as reader:
        reader.executescript("BEGIN; SELECT * FROM voiceagents_facts")
        assert await store.facts.forget_tenant("t") == 1
        assert "still in the files" in caplog.text
    await store.facts.add("Another.", tenant="t", caller="ada")
    assert not holding(tmp_path, "word-one")


@pytest.mark.parametrize(
    ("checks", "data", "kept"),
    [
        ([], {"page": "cart", "token": "abc"}, {"page": "cart", "token": "[hidden]"}),
        ([], ["x" * 60_000], "[60,004 characters]"),
        ([SensitiveNumbers()], {"card": "4111 1111 1111 1111"}, "[hidden]"),
    ],
)
@on_virtual_time
async def test_an_app_message_is_recorded_without_what_is_private_or_bulky(
    store, checks, data, kept
):
    def echo(ctx, got):
        assert got == data
        ctx.session.send_message(got)

    agent = Agent(input_guardrails=checks, on_app_message=echo)
    async with Simulation(agent, observers=[store.recorder()]) as call:
        call.send(AppMessage(data))
        await call.until(lambda: sum(event.type == "app_message" for event in call.events) == 2)
    record, _ = await newest(store)
    assert [e["data"] for e in record.events if e["type"] == "app_message"] == [kept, kept]
