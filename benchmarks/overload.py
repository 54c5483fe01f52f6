"""Offer a server three times the calls that it admits, and compare with a quiet server.

It passes if admitted calls keep p90 within 20% and every refusal comes within 100 ms. With hosted
stand-ins the server gets one core and the callers the others. `local` shares all of them,
and needs the models that the yardstick's README names.
"""

import argparse
import asyncio
import os
import sys
import time
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
import numpy as np
from yardstick.bot_process import start_bot
from yardstick.caller import Call
from yardstick.clips import load_clips
from yardstick.providers import Providers
from yardstick.scoring import score_calls

STAGGER = 8.0  # seconds over which the first turns end
KNOCKING = 20.0  # seconds over which the callers beyond the first refusal come

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="a folder of labelled clips, as for the yardstick")
parser.add_argument("--profile", choices=["hosted", "streaming", "local"], default="hosted")
parser.add_argument("--turns", type=int, default=5, help="in each call")
args = parser.parse_args()

turns = load_clips(args.data, ["turn"], max_seconds=5)
clips = [clip for clip in turns if clip.end > 1.5 and clip.longest_pause < 0.2][: args.turns]


class Callers:
    def __init__(self, http, url, stack):
        self.http, self.url, self.stack = http, url, stack
        self.calls, self.refusals, self.health_checks = [], [], []

    async def dial(self):
        call, began = Call(args.profile), time.monotonic()
        try:
            await self.stack.enter_async_context(call.connect(self.http, self.url))
        except aiohttp.WSServerHandshakeError as error:
            if error.status != 503:
                raise
            self.refusals.append(time.monotonic() - began)
            return None
        self.calls.append(call)
        return call

    async def converse(self, call, delay):
        first = self.calls.index(call) % len(clips)
        script = clips[first:] + clips[:first]
        await call.converse(script, delay + max(clip.end for clip in clips) - script[0].end)

    async def knock(self, delay):
        await asyncio.sleep(delay)
        began = time.monotonic()
        async with self.http.get(self.url.replace("/ws", "/healthz").replace("ws:", "http:")):
            self.health_checks.append(time.monotonic() - began)
        if call := await self.dial():
            await self.converse(call, 0)

    async def talk(self, knocks=0):
        await asyncio.gather(
            *(self.converse(c, STAGGER * i / len(self.calls)) for i, c in enumerate(self.calls)),
            *(self.knock(STAGGER + KNOCKING * i / knocks) for i in range(knocks)),
        )
        return score_calls(self.calls, [], args.profile)


def summarise(label, calls, scores):
    latencies = [score["latency"] for score in scores if score["latency"]]
    p50, p90 = np.percentile(latencies or [np.inf], [50, 90])
    missed, gaps = (sum(bool(score[name]) for score in scores) for name in ("missed", "gaps"))
    print(
        f"{label}: {calls} calls, {len(scores)} turns, p50 {p50:.0f} ms, p90 {p90:.0f} ms, "
        f"{missed} unanswered, {gaps} with gaps",
        flush=True,
    )
    return np.inf if missed else p90


async def main():
    cores = os.sched_getaffinity(0)
    if args.profile != "local":
        os.sched_setaffinity(0, cores - {max(cores)})
        cores = {max(cores)}
    command = [sys.executable, str(Path(__file__).with_name("bot.py")), "--admission"]
    async with (
        Providers(clips).serve() as providers,
        start_bot(command, args.profile, providers, cores) as bot,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http,
    ):
        # With each clip only once, p90 would fall between the slowest two and read low.
        rounds, at_once = (3, 1) if args.profile == "local" else (1, 5)
        scores = []
        for _ in range(rounds):
            async with AsyncExitStack() as stack:
                few = Callers(http, bot.url, stack)
                for _ in range(at_once):
                    await few.dial()
                scores += await few.talk()
        normal = summarise("Quiet", at_once, scores)
        await asyncio.sleep(1)
        async with AsyncExitStack() as stack:
            many = Callers(http, bot.url, stack)
            while await many.dial():
                pass
            capacity, before = len(many.calls), np.array([bot.cpu_seconds(), time.monotonic()])
            scores = await many.talk(knocks=2 * capacity - 1)
            cpu, seconds = [bot.cpu_seconds(), time.monotonic()] - before
            loaded = summarise(f"{3 * capacity} offered", len(many.calls), scores)
    print(
        f"p90 rose by {loaded / normal - 1:.0%}, on {cpu / seconds:.2f} cores. "
        f"The slowest of {len(many.refusals)} refusals took {1000 * max(many.refusals):.0f} ms, "
        f"and of the health checks {1000 * max(many.health_checks):.0f} ms."
    )
    return loaded > 1.2 * normal or max(many.refusals) > 0.1


sys.exit(int(asyncio.run(main())))
