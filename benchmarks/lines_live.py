"""Any bot on a disturbed line: python benchmarks/lines_live.py CLIPS [CLIPS ...] -- COMMAND

It calls a bot that keeps the yardstick's contract, in its `local` profile and in real time, over
the lines of lines.py. The caller speaks once and then only listens, so the bot has no reason to
stop or to ask its LLM again.
"""

import argparse
import asyncio
import json
import os
import sys
import time
from pathlib import Path

import aiohttp
import numpy as np
from lines import CALLER_DB, DISTURBANCES, LEAD, Corpus, Line, gain, show
from yardstick.bot_process import start_bot
from yardstick.clips import RATE
from yardstick.providers import Providers

from voiceagents import AudioFrame

LISTEN = 6.0  # seconds from the reply's first sound
STOP = 0.3  # seconds: a `clear` this soon after the last sound stopped the reply


async def call(http, url, providers, clip, background, echo):
    result = {"unanswered": True, "stopped": False, "false turn": False}

    async def script(line):
        await asyncio.sleep(LEAD)
        await line.say(clip)
        if await line.answer() is not None:
            result["unanswered"], result["stopped"], began = False, False, time.monotonic()
            await asyncio.sleep(LISTEN)
            result["false turn"] = providers.prompts[-1].time > began

    async def listen(socket):
        async for message in socket:
            if message.type is aiohttp.WSMsgType.BINARY:
                await line.send(AudioFrame(np.frombuffer(message.data, np.int16), RATE))
            elif json.loads(message.data).get("type") == "clear":
                result["stopped"] |= bool(line.sounds) and line.sounds[-1][1] > line.now - STOP
                await line.clear()

    line = Line(RATE, background, echo, script)
    async with http.ws_connect(url) as socket:
        listening = asyncio.create_task(listen(socket))
        async for frame in line.receive():
            await socket.send_bytes(frame.samples.tobytes())
        listening.cancel()
    return result


async def measure(args, command):
    corpus, providers = Corpus(args.clips, "held-out"), Providers([])
    async with (
        providers.serve() as base,
        start_bot(command, "local", base, os.sched_getaffinity(0)) as bot,
        aiohttp.ClientSession() as http,
    ):
        for row, name in enumerate(args.only):
            calls, echo = [], gain(-args.below) if name == "echo" else 0
            for number in range(args.calls):
                sound = corpus.background(name, RATE, number) * gain(CALLER_DB - args.below)
                clip = corpus.turns[(row * args.calls + number) % len(corpus.turns)]
                calls.append(await call(http, bot.url, providers, clip, sound, echo))
            counts = {key: sum(each[key] for each in calls) for key in calls[0]}
            show(name, {"calls": len(calls)} | counts, heading=not row)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("clips", type=Path, nargs="+", help="folders with a manifest.jsonl")
    add("--only", nargs="+", choices=DISTURBANCES, default=["clean", "cafe", "voice", "echo"])
    add("--below", type=float, default=20, help="dB below the caller")
    add("--calls", type=int, default=6, help="on each line")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    args, command = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    if not command:
        parser.error("Put the command that starts the bot after --.")
    asyncio.run(measure(args, command))


if __name__ == "__main__":
    main()
