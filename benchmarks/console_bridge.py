"""`voiceagents console` behind the yardstick's contract, to time it beside benchmarks/bot.py.

The caller's audio is played into a PulseAudio null sink that is the console's microphone, and the
sink that is its speaker is recorded. There is one console, so calls must come one at a time.
The bridge's own delay is in the yardstick's figures: it is measured, and printed after each call.
"""

import argparse
import asyncio
import os
import pty
import signal
import statistics
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from websockets import ConnectionClosed
from websockets.asyncio.server import serve

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.pulse import RATE, pulse_server
from tests.support.waiting import eventually

LOUD = 500
MODELS = ("--stt", "openai", "--llm", "openai", "--tts", "openai")


class Onsets(list):
    """The times of the first loud sample after each second of quiet."""

    last = 0.0

    def note(self, data, begins):
        loud = np.flatnonzero(np.abs(np.frombuffer(data, np.int16)) > LOUD) / RATE + begins
        if len(loud):
            if loud[0] - self.last > 1:
                self.append(loud[0])
            self.last = loud[-1]


async def record(pulse, sink):
    async with pulse.client("--record", f"--device={sink}.monitor", "--latency-msec=10") as client:
        while data := await client.stdout.read(65536):
            yield data


async def bridge(pulse, keyboard, socket):
    spoken, arrived = Onsets(), Onsets()

    async def play_back():
        async for data in record(pulse, "speaker"):
            if any(data):  # silence would only queue up ahead of the next reply
                await socket.send(data)

    async def watch():
        async for data in record(pulse, "microphone"):
            arrived.note(data, time.monotonic())

    with suppress(ConnectionClosed, ExceptionGroup):
        async with (
            pulse.client("--device=microphone", "--latency-msec=40") as player,
            asyncio.TaskGroup() as group,
        ):
            tasks = group.create_task(play_back()), group.create_task(watch())
            async for data in socket:
                spoken.note(data, time.monotonic() - len(data) / 2 / RATE)
                player.stdin.write(data)
            for task in tasks:
                task.cancel()
    os.write(keyboard, b"i")  # the next caller must not hear the rest of this reply
    if delays := [b - a for a in spoken for b in arrived if 0 < b - a < 0.5]:
        print(
            f"The bridge itself added {statistics.median(delays) * 1000:.0f} ms "
            f"({min(delays) * 1000:.0f} to {max(delays) * 1000:.0f}, {len(delays)} onsets).",
            flush=True,
        )


async def main(pulse, port, options):
    keyboard, terminal = pty.openpty()
    shown = bytearray()
    loop = asyncio.get_running_loop()
    loop.add_reader(keyboard, lambda: shown.extend(os.read(keyboard, 65536)))
    console = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "voiceagents", "console", *MODELS, *options),
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
        env=pulse.env | {"TERM": "xterm"},
    )
    await eventually(lambda: b"listening" in shown or console.returncode is not None)
    if console.returncode is not None:
        sys.exit(shown.decode(errors="replace"))
    async with serve(partial(bridge, pulse, keyboard), "127.0.0.1", port):
        await console.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the console.")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--profile", choices=["hosted"], default="hosted")
    args, options = parser.parse_known_args()
    # The yardstick ends the whole process group; the console's exit then ends this too.
    signal.signal(signal.SIGTERM, lambda *_: None)
    with pulse_server() as pulse:
        asyncio.run(main(pulse, args.port, options))
