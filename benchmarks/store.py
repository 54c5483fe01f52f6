"""Times look-ups among many stored agents, and the search for bad calls among many records.

python -m benchmarks.store [--agents 100000] [--calls 100000] [--database sqlite|postgresql]

Agents are read through the public API. Calls are found by the real command, start-up included.
Give 0 to leave either out. PostgreSQL is started as the tests start it, with its default settings.
"""

import argparse
import asyncio
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, date, datetime, timedelta

from sqlalchemy import insert, select

from tests.support.postgres import Postgres
from tests.support.store import typed_call
from voiceagents import Store
from voiceagents.store.address import VARIABLE
from voiceagents.store.schema import calls

SEARCHES = (
    "--date yesterday --bad",
    "--bad",
    "--outcome booked --errors",
    "--worst-wait 60",
    "--since monday --bad",
)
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


async def fill_with_calls(url, count):
    """Copies of one real record's row over 30 days. Returns how many of yesterday's are bad."""
    dice, now, bad = random.Random(0), datetime.now(UTC), 0
    async with Store(url) as store:
        await typed_call(store, "Hello.")
        real = await store._database.read(lambda db: db.execute(select(calls)).one()._asdict())
        for start in range(0, count, 5000):
            rows = [
                real
                | {
                    "id": f"{dice.getrandbits(128):032x}",
                    "call_id": f"c{number}",
                    "caller": f"+1555{dice.randrange(10**7):07}",
                    "started_at": now - timedelta(30 * (1 - number / count)),
                    "outcome": dice.choice(("booked", "booked", "transferred", None)),
                    "errors": int(dice.random() < 0.02),
                    "cut_ins": int(dice.expovariate(2)),
                    "worst_wait": dice.lognormvariate(0, 0.5),
                }
                for number in range(start, min(count, start + 5000))
            ]
            await store._database.write(lambda db, rows=rows: db.execute(insert(calls), rows))
            bad += sum(
                row["started_at"].astimezone().date() == date.today() - timedelta(1)
                and (row["errors"] > 0 or row["cut_ins"] > 1 or row["worst_wait"] >= 3)
                for row in rows
            )
    return bad


def search_calls(url, count):
    expected = asyncio.run(fill_with_calls(url, count))
    print(f"  {f'calls list, among {count:,}: seconds':<44}{'p50':>7}{'most':>7}{'CPU':>7}  found")
    for flags in SEARCHES:
        command = [sys.executable, "-m", "voiceagents", "calls", "list", "--json", *flags.split()]
        times, cpu = [], -sum(os.times()[2:4])
        for _ in range(5):
            began = time.perf_counter()
            out = subprocess.check_output(command, env=os.environ | {VARIABLE: url})
            times.append(time.perf_counter() - began)
        cpu, total = (cpu + sum(os.times()[2:4])) / len(times), json.loads(out)["total"]
        assert flags != SEARCHES[0] or total == expected
        print(f"  {flags:<44}{statistics.median(times):7.2f}{max(times):7.2f}{cpu:7.2f}  {total}")


def run(url, args):
    if args.agents:
        asyncio.run(measure(url, args.agents, args.runs))
    if args.calls:
        search_calls(url, args.calls)


async def edit(agents, agent):
    return await agents.update((await agents.get(agent.id)).replace(greeting="Hello."))


def find_table():
    """Look for a table."""


def book_table():
    """Book it."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=100_000)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--database", choices=["sqlite", "postgresql"])
    args = parser.parse_args()
    if args.database != "postgresql":
        print("SQLite")
        with tempfile.TemporaryDirectory() as folder:
            run(f"sqlite:///{folder}/store.db", args)
    if args.database != "sqlite":
        print("PostgreSQL")
        with Postgres(durable=True) as server:
            run(server.empty_database(), args)


if __name__ == "__main__":
    main()
