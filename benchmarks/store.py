"""Times look-ups and listings among many stored agents, through the public API.

python -m benchmarks.store [--agents 100000] [--database sqlite|postgresql]

PostgreSQL is started as the tests start it, with its default settings.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time

from tests.support.postgres import Postgres
from voiceagents import Store

NAMES = ("desk", "billing", "sales", "support")
INSTRUCTIONS = "You answer the phone for a small business. Keep each reply to one sentence. " * 6


def entry(number):
    """Four agents a tenant. Half are in each region, and two in three on each plan."""
    tenant = number // len(NAMES)
    return {
        "name": NAMES[number % len(NAMES)],
        "instructions": INSTRUCTIONS,
        "tools": ["find_table", "book_table"],
        "metadata": {"tenant": f"t{tenant}", "region": tenant % 2, "paid": tenant % 3 > 0},
    }


async def measure(url, count, runs):
    dice = random.Random(0)
    async with Store(url) as store:
        agents, began = store.agents, time.perf_counter()
        await agents.import_all([entry(number) for number in range(count)])
        print(f"  import of {count:,}: {time.perf_counter() - began:.1f} s")
        pages = [await agents.list(limit=1, offset=dice.randrange(count)) for _ in range(runs)]
        some = [page.agents[0] for page in pages]
        source = store.agent_for("desk", lambda call: call, tools=[find_table, book_table])

        def tenant(agent):
            return {"tenant": agent.metadata["tenant"]}

        def deep(share, metadata=None):
            return lambda _: agents.list(metadata, offset=max(0, int(count * share) - 200))

        print(f"  {'ms':<44}{'p50':>7}{'p99':>7}")
        for label, job in {
            "by id": lambda a: agents.get(a.id),
            "by name and tenant": lambda a: agents.get_by_name(a.name, tenant(a)),
            "a live agent for a call": lambda a: source(tenant(a)),
            "one tenant's agents, with total": lambda a: agents.list(tenant(a)),
            "first 100 of all, with total": deep(0),
            "last 100 of all, with total": deep(1),
            "last 100 of a half, with total": deep(1 / 2, {"region": 1}),
            "last 100 of two broad filters, with total": deep(1 / 3, {"region": 1, "paid": True}),
            "update": lambda a: edit(agents, a),
        }.items():
            times = []
            for agent in some:
                began = time.perf_counter()
                result = await job(agent)
                times.append(1000 * (time.perf_counter() - began))
                assert getattr(result, "agents", result)
            worst = statistics.quantiles(times, n=100, method="inclusive")[-1]
            print(f"  {label:<44}{statistics.median(times):7.1f}{worst:7.1f}")


async def edit(agents, agent):
    return await agents.update((await agents.get(agent.id)).replace(greeting="Hello."))


def find_table():
    """Look for a table."""


def book_table():
    """Book it."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--database", choices=["sqlite", "postgresql"])
    args = parser.parse_args()
    if args.database != "postgresql":
        print("SQLite")
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(measure(f"sqlite:///{folder}/store.db", args.agents, args.runs))
    if args.database != "sqlite":
        print("PostgreSQL")
        with Postgres(durable=True) as server:
            asyncio.run(measure(server.empty_database(), args.agents, args.runs))


if __name__ == "__main__":
    main()
