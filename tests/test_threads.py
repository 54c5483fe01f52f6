"""A plain function that never returns hurts only its own uses."""

import asyncio
import threading
from contextlib import suppress

import pytest

from tests.support.waiting import eventually
from voiceagents import Agent, guardrail, threads, tool
from voiceagents.store.memory import Memory
from voiceagents.streams import invoke
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time


@pytest.fixture
def release():
    yield (event := threading.Event())
    event.set()


async def give_up_on(function, begun, times):
    for _ in range(times):
        task = asyncio.create_task(invoke(function))
        await invoke(begun.acquire)
        task.cancel()
        await asyncio.wait([task])
    await asyncio.sleep(0)


@pytest.mark.parametrize("limit", ["MOST_STUCK", "MOST_RUNNING"])
async def test_a_stuck_function_is_refused_until_its_uses_return(release, monkeypatch, limit):
    monkeypatch.setattr(threads, limit, 3)
    begun = threading.Semaphore(0)

    def for_one_call():
        def crm():
            begun.release()
            return release.wait()

        return crm

    for _ in range(3):
        await give_up_on(for_one_call(), begun, 1)
    with pytest.raises(RuntimeError, match=r"crm was not run, as 3 earlier uses.*time-out"):
        await invoke(for_one_call())
    assert await invoke(lambda: "another") == "another"
    release.set()

    async def works():
        with suppress(RuntimeError):
            return await invoke(for_one_call())

    await eventually(works)


async def test_uses_that_are_awaited_are_not_stuck_and_do_not_wait_for_each_other(monkeypatch):
    monkeypatch.setattr(threads, "MOST_STUCK", 3)
    together = threading.Barrier(300, timeout=60)
    places = await asyncio.gather(*(invoke(together.wait) for _ in range(300)))
    assert sorted(places) == list(range(300))


async def test_an_exhausted_iterator_in_a_function_is_an_error_and_not_a_hang():
    with pytest.raises(RuntimeError, match="StopIteration"):
        await invoke(next, iter([]))


@tool(read_only=True)
async def look_up():
    await asyncio.sleep(5)
    return "found"


@pytest.mark.parametrize("place", ["filler", "unfinished", "holds_draft"])
@on_virtual_time
async def test_an_apps_function_never_runs_on_the_event_loop(place):
    seen = set()

    def note(subject):
        seen.add(threading.current_thread())

    options = {
        "filler": {"tool_filler": note},
        "unfinished": {"output_guardrails": guardrail(lambda text: None, unfinished=note)},
        "holds_draft": {"input_guardrails": guardrail(lambda text: None, holds_draft=note)},
    }[place]
    llm = ScriptedLLM({"": (call_tool("look_up"), "Done.")})
    async with Simulation(Agent(tools=look_up, **options), llm=llm) as call:
        await call.ask("hello")
    assert call.transcript[-1] == ("assistant", "Done.")
    assert seen and threading.current_thread() not in seen


@on_virtual_time
async def test_a_transform_runs_on_the_event_loop_as_the_manual_promises():
    def shout(text):
        return asyncio.create_task(asyncio.sleep(0, text.upper()))

    agent = Agent(transcript_transforms=[shout])
    async with Simulation(agent, llm=ScriptedLLM({"": "Done."})) as call:
        await call.ask("hello")
    assert call.transcript[-1] == ("assistant", "DONE.")


@on_virtual_time
async def test_the_functions_that_say_whose_memory_it_is_run_in_threads():
    seen = []

    def nobody(ctx):
        seen.append(threading.current_thread())

    memory = Memory(None, tenant=nobody, caller=nobody, trust_caller_id=False)
    async with Simulation(Agent(), llm=ScriptedLLM({"": "Done."}), memory=memory) as call:
        await call.ask("hello")
    assert len(seen) >= 2 and threading.current_thread() not in seen
