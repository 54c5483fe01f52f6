import pytest

from tests.support.store import sqlite_only
from voiceagents import Agent, TurnMetricsEvent, TurnOptions, UserMessageEvent, replay
from voiceagents.testing import ScriptedLLM, Simulation, on_virtual_time

pytestmark = sqlite_only

OWN = TurnOptions(min_delay=0.5, max_delay=1.4)


async def record(store, turn=OWN, **options):
    """A plain turn, a turn with a long pause in it, and a cough."""
    llm = ScriptedLLM({"": "Right."}, delay=0.01)
    observers = [store.recorder()]
    async with Simulation(Agent(), llm=llm, turn=turn, observers=observers, **options) as call:
        await call.ask("good morning")
        await call.say("I would like,")
        await call.pause(1.0)
        await call.ask("some tea")
        await call.cough()
        await call.pause(3)
    [summary], _ = await store.calls.list(limit=1)
    return await store.calls.get(summary.id), call


@on_virtual_time
async def test_with_its_own_options_a_call_gives_the_same_decisions(store):
    recorded, call = await record(store)
    result = replay(recorded)
    assert (result.faithful, result.notes) == (True, [])
    assert [turn.replayed for turn in result.turns] == [turn.recorded for turn in result.turns]
    assert [turn.recorded.kind for turn in result.turns] == ["commit", "commit", "dismiss"]
    assert [(t.replayed.text, round(t.replayed.time, 2)) for t in result.turns[:2]] == [
        (message.text, round(message.time, 2)) for message in call.of(UserMessageEvent)
    ]


@on_virtual_time
async def test_other_options_give_what_a_real_call_with_them_does(store):
    other = TurnOptions(min_delay=0.3, max_delay=0.7)
    first, second, _ = replay((await record(store))[0], other).turns
    _, call = await record(store, other)
    waits = [metrics.latency_ms / 1000 for metrics in call.of(TurnMetricsEvent)]
    assert [first.replayed.wait, second.replayed.wait] == pytest.approx(waits[:2], abs=0.01)
    assert (first.replayed.cuts_in, second.replayed.cuts_in) == (False, True)
    assert second.replayed.text == call.of(UserMessageEvent)[1].text == "I would like,"


@on_virtual_time
async def test_what_the_record_cannot_tell_is_not_made_up(store):
    recorded, _ = await record(store)
    unasked = replay(recorded, predict_after=0.4).turns[0]
    soonest, latest = unasked.bounds
    assert (soonest.wait, latest.wait > 0.8) == (pytest.approx(0.5), True)
    assert unasked.replayed == soonest  # the detector was sure when it was asked
    assert replay(recorded, min_delay=30, max_delay=30).turns[0].replayed.kind == "waiting"
    assert "pause" in replay(recorded, pause=0.3).notes[0]


@on_virtual_time
async def test_a_record_from_other_rules_says_so_and_unknown_fields_do_no_harm(store):
    recorded, _ = await record(store)
    recorded.turn_options["since_removed"] = 1
    for step in recorded.steps:
        step["signal"] |= {"since_removed": 1}
        step["signal"].pop("asked", None)
    assert replay(recorded).faithful
    recorded.turn_options["min_delay"] = 0.7
    assert not replay(recorded).faithful


@on_virtual_time
async def test_a_record_from_before_the_turn_model_replays_with_the_delays_that_it_had(store):
    recorded, _ = await record(store)
    del recorded.turn_options["cut_in_cost"]
    recorded.turn_options.update(min_delay=0.6, max_delay=1.15, timer_delay=0.9)
    recorded.turn_options.update(hesitation_delay=1.5, predict_again=0.25)
    for step in recorded.steps:
        step["signal"].pop("prompt", None)
    result = replay(recorded)
    assert [turn.replayed.wait for turn in result.turns] == pytest.approx([0.6] * 3, abs=0.01)
    assert "decides otherwise" in result.notes[0]


@on_virtual_time
async def test_the_command_shows_a_cut_in(store, command):
    await record(store)
    assert (await command("calls replay")).count("same") == 3
    assert "cuts in at 800 ms" in await command("calls replay --preset eager --set max_delay=0.8")


@on_virtual_time
async def test_an_agents_own_options_are_recorded_and_can_be_changed(store):
    agent, llm = Agent(turn=TurnOptions(min_delay=2)), ScriptedLLM({"": "Right."})
    async with Simulation(agent, llm=llm, observers=[store.recorder()]) as call:
        await call.ask("good morning")
    [summary], _ = await store.calls.list(limit=1)
    recorded = await store.calls.get(summary.id)
    assert (replay(recorded).faithful, replay(recorded).notes) == (True, [])
    [turn] = replay(recorded, min_delay=1).turns
    assert (turn.recorded.wait, turn.replayed.wait) == pytest.approx((2, 1), abs=0.01)
