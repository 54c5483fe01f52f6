import asyncio
import logging
import os
import signal
import socket
from contextlib import suppress
from itertools import islice

import aiohttp
import psutil

from tests.support.livekit_server import LocalServer
from tests.support.ports import free_port
from tests.support.room_people import Person
from tests.support.room_tones import GREETING, tone_app
from tests.support.waiting import eventually
from voiceagents import Agent, tool
from voiceagents.testing import call_tool
from voiceagents_plugins.livekit import RoomOptions, Worker
from voiceagents_plugins.livekit.dispatcher import LONGEST_RETRY, back_off


def worker_for(stage, app=None, **options):
    """Named after the test's room, and never full because the machine is busy."""
    settings = {"name": stage.room, "server": stage.server, "load": lambda: 0} | options
    return Worker(app or tone_app(), RoomOptions(grace=0), **settings)


async def call(stage, number, metadata=""):
    room = f"{stage.room}-{number}"
    await stage.dispatch(stage.room, room, metadata)
    return await stage.person(room=room)


async def answered(callers, times=1):
    for caller in callers:
        await caller.say("hello")
    for caller in callers:
        await caller.reads("Hi there.", times)


async def test_two_workers_share_ten_rooms_and_one_drains_with_no_call_cut(stage):
    flags = ("--name", stage.room, "--max-calls", "7", "--grace", "0")
    old, new = workers = [await stage.command("worker", *flags) for _ in range(2)]
    for worker in workers:
        await worker.logs("Ready")
    callers = await asyncio.gather(*(call(stage, number) for number in range(10)))
    for caller in callers:
        await caller.reads(GREETING)
    olds, news = ([c for c in callers if f"Joining room '{c.room.name}'" in w.log] for w in workers)
    assert len(olds) + len(news) == 10 and 3 <= len(olds) <= 7

    old.process.terminate()
    await old.logs("Draining")
    await news.pop().leave()
    await olds.pop().leave()
    for worker in workers:
        await worker.logs("hang_up")
    old.process.terminate()  # as a service manager may
    await (latecomer := await call(stage, 10)).reads(GREETING)
    await new.logs(f"Joining room '{latecomer.room.name}'")
    await answered([*olds, *news])

    await asyncio.gather(*(caller.leave() for caller in olds))
    assert await old.status() == 0
    assert old.log.count("Left room") == old.log.count("hang_up") == len(olds) + 1
    assert all(caller.agents for caller in news)


async def test_a_worker_with_no_name_is_sent_to_every_room_until_the_drain_deadline(stage):
    events = []
    worker = worker_for(stage, name="", on_event=lambda call, event: events.append((call, event)))
    running = await stage.start(worker)
    caller = await stage.person()
    await caller.reads(GREETING)
    worker.drain(timeout=0.2)
    await eventually(running.done)
    closed = [(call.caller, event.reason) for call, event in events if event.type == "closed"]
    assert closed == [("caller", "shutdown")] and not running.exception()


async def test_a_full_worker_refuses_offers_that_come_together_and_so_does_a_busy_one(
    stage, caplog, monkeypatch
):
    caplog.set_level("INFO", "voiceagents")
    # A server that has heard of the load makes no offer, which would leave nothing to refuse.
    monkeypatch.setattr(Worker, "_report", lambda worker: None)
    load = [0]
    worker = worker_for(stage, max_calls=2, load=lambda: load[0])
    await stage.start(worker)

    async def offer(*numbers):
        await asyncio.gather(*(stage.dispatch(stage.room, f"{stage.room}-{n}") for n in numbers))

    await offer(0, 1, 2, 3)
    await eventually(lambda: len(worker.calls) == 2)
    await stage.delete_room(worker.calls[0].metadata["room"])  # most likely in mid-join
    await eventually(lambda: len(worker.calls) == 1)
    load[0] = 1
    await offer(4)
    await eventually(lambda: f"Refused room '{stage.room}-4'" in caplog.text)
    assert len(worker.calls) == 1


async def test_a_failing_call_hurts_no_other_and_a_withdrawn_job_ends(stage, caplog, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "a-long-private-value")

    def agent_for(details):
        if details.metadata["job_metadata"] == "bad":
            raise KeyError(f"no such customer for {os.environ['SHOP_API_KEY']}")
        return Agent(on_enter=lambda ctx: ctx.say(GREETING))

    worker = worker_for(stage, tone_app(agent_for))
    await stage.start(worker)
    good = await call(stage, 0)
    await call(stage, 1, "bad")
    await eventually(lambda: "no such customer" in caplog.text and len(worker.calls) == 1)
    assert "private-value" not in caplog.text
    await good.reads(GREETING)
    await answered([good])
    async with stage.server.api() as client:
        for dispatch in await client.agent_dispatch.list_dispatch(good.room.name):
            await client.agent_dispatch.delete_dispatch(dispatch.id, good.room.name)
    await eventually(lambda: not worker.calls and not good.agents)


async def test_a_worker_outlives_its_server_and_registers_with_the_next(stage, caplog):
    caplog.set_level(logging.DEBUG)
    with LocalServer() as server:
        worker = worker_for(stage, name="", server=server)
        await stage.start(worker)
        server.stop()
        await eventually(lambda: "Cannot reach" in caplog.text)
        await asyncio.to_thread(server.start)
        await eventually(worker.registered.is_set)
        caller = await Person(server, "again", "caller").join()
        try:
            await caller.reads(GREETING)
        finally:
            await caller.leave()
        await eventually(lambda: not worker.calls)
    assert "eyJ" not in caplog.text and server.secret not in caplog.text


async def test_an_app_that_hangs_cannot_hold_up_a_drain(stage, monkeypatch):
    asked = asyncio.Event()

    async def agent_for(_):
        asked.set()
        await asyncio.Event().wait()

    monkeypatch.setattr("voiceagents_plugins.livekit.transport.WIND_DOWN", 0.1)
    running = await stage.start(worker := worker_for(stage, tone_app(agent_for)))
    await call(stage, 0)
    await eventually(asked.is_set)
    worker.drain(timeout=0)
    await eventually(running.done)
    assert not running.exception()


async def test_a_drain_lets_a_running_write_finish(stage, monkeypatch):
    steps = []

    async def pay():
        steps.append("debit")
        await asyncio.sleep(2)
        steps.append("credit")

    monkeypatch.setattr("voiceagents_plugins.livekit.transport.WIND_DOWN", 0.5)
    app = tone_app(Agent(tools=pay), {"": call_tool("pay")})
    running = await stage.start(worker := worker_for(stage, app))
    await (await call(stage, 0)).say("hello")
    await eventually(lambda: steps)
    worker.drain(timeout=0)
    await eventually(running.done)
    assert steps == ["debit", "credit"]


async def test_a_write_that_hangs_holds_neither_a_place_nor_the_drain(stage, monkeypatch):
    began = asyncio.Event()

    async def pay():
        began.set()
        await asyncio.Event().wait()

    monkeypatch.setattr("voiceagents_plugins.livekit.worker.LAST_WRITES", 0)
    app = tone_app(Agent(tools=tool(pay, timeout=None)), {"": call_tool("pay")})
    running = await stage.start(worker := worker_for(stage, app, max_calls=1))
    await (caller := await call(stage, 0)).say("hello")
    await eventually(began.is_set)
    assert worker.health() == (503, {"status": "full", "calls": 1})
    await caller.leave()
    await eventually(lambda: worker.health() == (200, {"status": "ready", "calls": 1}))
    worker.drain(timeout=0)
    await eventually(running.done)
    assert not running.exception()


def test_retries_grow_to_a_limit_and_differ_between_workers():
    delays = list(islice(back_off(), 12))
    assert delays[:5] == sorted(delays[:5]) and delays[0] < 1
    assert LONGEST_RETRY / 2 <= delays[-1] <= LONGEST_RETRY
    assert delays != list(islice(back_off(), 12))


def two_free_ports():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", (port := free_port()) + 1)):
            return port


async def test_processes_each_take_calls_are_replaced_and_drain_together(stage):
    flags = ("--name", stage.room, "--processes", "2", "--max-calls", "1", "--grace", "0")
    port = two_free_ports()
    command = await stage.command("worker", *flags, f"--metrics-port={port}", VOICEAGENTS_TOKEN="")
    await command.logs("Ready", 2)
    os.kill(psutil.Process(command.process.pid).children()[0].pid, signal.SIGKILL)
    await command.logs("Ready", 3)
    callers = [await call(stage, number) for number in range(2)]
    for caller in callers:
        await caller.reads(GREETING)
    async with aiohttp.ClientSession() as http:
        for own in (port, port + 1):
            async with http.get(f"http://127.0.0.1:{own}/metrics") as response:
                assert "voiceagents_calls_live 1.0" in await response.text()
            async with http.get(f"http://127.0.0.1:{own}/healthz") as response:
                assert response.status == 503
                assert await response.json() == {"status": "full", "calls": 1}
    command.process.terminate()
    await command.logs("Draining", 2)
    await answered(callers)
    for caller in callers:
        await caller.leave()
    assert await command.status() == 0
