"""Programs that the tests run in processes of their own: `python processes.py NAME`."""

import asyncio
import itertools
import multiprocessing
import os
import sys

import alembic.command  # noqa: F401 (imported once, before the forks)

from voiceagents import Agent, AgentDefinition, Store
from voiceagents.store.database import Database
from voiceagents.store.mailbox import Mailbox
from voiceagents.testing import ScriptedLLM, Simulation


def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\n").encode())


def race():
    """Eight processes meet a database that has no tables, at the same moment."""
    forks = multiprocessing.get_context("fork")
    line = forks.Barrier(8)

    async def enter(number):
        store = Store()
        line.wait()
        mine = AgentDefinition(name="desk", instructions=f"Number {number}.", metadata={"t": 1})
        say((await store.agents.get_or_create(mine)).id)

    racers = [forks.Process(target=lambda n=n: asyncio.run(enter(n))) for n in range(8)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    sys.exit(any(racer.exitcode for racer in racers))


async def write():
    """Makes pairs of agents, in a recorded call, and tells of each thing once it is committed."""
    store = Store()
    await store.open()
    observers = [store.recorder(audio=True)]
    async with Simulation(Agent(), llm=ScriptedLLM({}), observers=observers) as call:

        async def talk():
            while True:
                await call.cough(0.1)
                say("time", call.now)

        async with asyncio.TaskGroup() as group:
            group.create_task(talk())
            for number in itertools.count():
                pair = [{"name": name, "metadata": {"pair": number}} for name in "ab"]
                await store.agents.import_all(pair)
                say("pair", number)


async def hold():
    async def for_ever(message):
        say("holding", message.id)
        await asyncio.Event().wait()

    await Mailbox(Database(None), lease=3600).work(for_ever)


if __name__ == "__main__":
    asyncio.run(started) if (started := globals()[sys.argv[1]]()) else None
