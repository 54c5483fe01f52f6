"""The worker has a process to itself, because the callers' SDK has threads of its own.

`VOICEAGENTS_TEST_CALLS=200` makes it the long version.
"""

import asyncio
import ctypes
import gc
import json
import os
import sys
import threading

import psutil

from tests.support.room_tones import GREETING, tone_app
from tests.support.waiting import PATIENCE
from voiceagents import Agent
from voiceagents_plugins.livekit import RoomOptions, Worker

CALLS = int(os.environ.get("VOICEAGENTS_TEST_CALLS", "8"))
WARM_UP = max(4, CALLS // 10)
LINGER = 15 if CALLS > 50 else 0  # seconds: the SDK keeps a room left in mid-join for about ten
ENDINGS = ("caller", "agent", "error", "server")


async def work(name):
    """Answers each line of standard input with what the process holds once it is idle."""

    async def on_enter(ctx):
        ctx.say(GREETING)
        if ctx.call.metadata["job_metadata"] == "agent":
            ctx.end_call()

    def agent_for(details):
        if details.metadata["job_metadata"] == "error":
            raise RuntimeError("on purpose")
        return Agent(on_enter=on_enter)

    worker = Worker(tone_app(agent_for), RoomOptions(grace=0), name=name, load=lambda: 0)
    running, me = asyncio.create_task(worker.run()), psutil.Process()
    await worker.registered.wait()
    while await asyncio.to_thread(sys.stdin.readline):
        gc.collect()
        if sys.platform == "linux":  # or memory that is free but unreturned would count
            ctypes.CDLL(None).malloc_trim(0)
        held = {
            "calls": len(worker.calls),
            "tasks": len(asyncio.all_tasks()),
            # Python's own are in bounded pools, which grow to the most calls that began at once.
            "threads": me.num_threads() - threading.active_count(),
            "pooled": threading.active_count(),
            "descriptors": me.num_fds(),
            "mb": me.memory_info().rss / 1e6,
        }
        print(json.dumps(held), flush=True)
    worker.drain(0)
    await running


async def test_calls_that_end_in_every_way_leave_nothing_behind(stage):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "tests.plugins.livekit.test_leaks", stage.room),
        env=os.environ | stage.server.env,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )

    async def held_once(settled):
        for _ in range(PATIENCE * 4):
            process.stdin.write(b"\n")
            if settled(held := json.loads(await process.stdout.readline())):
                break
            await asyncio.sleep(0.25)
        return held

    async def call(number, ending):
        room = f"{stage.room}-{number}"
        caller = await stage.person(room=room)
        left = asyncio.Event()
        caller.room.on("participant_disconnected", lambda: left.set())
        caller.room.on("disconnected", lambda: left.set())  # the agent hung up
        await stage.dispatch(stage.room, room, ending)
        if ending in ("caller", "server"):
            await caller.reads(GREETING)
        else:
            await asyncio.wait_for(left.wait(), PATIENCE)
        if ending == "server":
            await stage.delete_room(room)
        await caller.leave()

    async def calls(first, count):
        for start in range(first, first + count, len(ENDINGS)):
            await asyncio.gather(*(call(start + i, ending) for i, ending in enumerate(ENDINGS)))
            stage.people.clear()

    def grown(held):
        # The allocator's slack hides a small leak in a short run, but not a stranded room.
        slack = {"tasks": 0, "threads": 0, "descriptors": 0, "mb": max(10, 0.1 * CALLS)}
        return [kind for kind in slack if held[kind] > before[kind] + slack[kind]]

    try:
        await held_once(lambda held: True)
        await calls(0, WARM_UP)
        await asyncio.sleep(LINGER)
        before = await held_once(lambda held: not held["calls"])
        await calls(WARM_UP, CALLS)
        await asyncio.sleep(LINGER)
        after = await held_once(lambda held: not held["calls"] and not grown(held))
    finally:
        process.kill()
        await process.wait()
    print(before, after)
    assert not after["calls"] and not grown(after)


if __name__ == "__main__":
    asyncio.run(work(sys.argv[1]))
