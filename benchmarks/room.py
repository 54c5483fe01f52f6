"""A worker on a real LiveKit server, behind the yardstick's WebSocket contract.

Each WebSocket call joins a room of its own as the caller. The yardstick's CPU and memory figures
would count the server and this bridge, so the worker's own are printed as it goes.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import time
import uuid
from contextlib import aclosing, suppress
from pathlib import Path

import numpy as np
import psutil
from aiohttp import WSMsgType, web
from livekit import api, rtc

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.livekit_server import LocalServer
from voiceagents_plugins.livekit.commands import quieten_sdk

RATE = 16_000
STEP = RATE // 100  # a source with no queue takes 10 ms at a time
LATE = 0.05  # seconds
SILENT = 100  # silence is not passed on, or one late frame would delay all that follow it


class Meter:
    """CPU time and proportional set size of the worker and its children."""

    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)
        self.calls = self._most = 0

    def _read(self) -> tuple[float, float]:
        cpu = megabytes = 0.0
        for process in (self._process, *self._process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                cpu += sum(process.cpu_times()[:4])
                megabytes += process.memory_full_info().pss / 1e6
        return cpu, megabytes

    async def run(self) -> None:
        """Reports every 20 s of several calls. The warm-up call is the baseline."""
        calls, since, cpu_then, one_mb = 0, 0.0, 0.0, 0.0
        while True:
            await asyncio.sleep(1)
            cpu, megabytes = await asyncio.to_thread(self._read)
            self._most = max(self._most, self.calls)
            if self._most == self.calls == 1:
                one_mb = megabytes
            if self.calls == calls and time.monotonic() - since < 20:
                continue
            if calls > 1 and self.calls == calls:
                each = 1000 * (cpu - cpu_then) / (time.monotonic() - since) / calls
                grown = (megabytes - one_mb) / (calls - 1)
                print(
                    f"worker alone, {calls} calls: {each:.0f} CPU ms per call-s, "
                    f"{megabytes:.0f} MB in all, {grown:.0f} MB for each call after the first",
                    flush=True,
                )
            calls, since, cpu_then = self.calls, time.monotonic(), cpu


async def call(request: web.Request) -> web.WebSocketResponse:
    room, socket, tracks = rtc.Room(), web.WebSocketResponse(), asyncio.Queue[rtc.Track]()
    room.on("track_subscribed", lambda track: tracks.put_nowait(track))
    grants = api.VideoGrants(room_join=True, room=uuid.uuid4().hex)
    await room.connect(
        server.url, server.token().with_identity("caller").with_grants(grants).to_jwt()
    )
    source = rtc.AudioSource(RATE, 1, queue_size_ms=0)
    try:
        microphone = await room.local_participant.publish_track(
            rtc.LocalAudioTrack.create_audio_track("microphone", source),
            rtc.TrackPublishOptions(source=rtc.TrackSource.SOURCE_MICROPHONE),
        )
        # The yardstick's clock starts with the handshake, so the agent must be there first.
        async with asyncio.timeout(20):
            voice = await tracks.get()
            await microphone.wait_for_subscription()
        await socket.prepare(request)
        meter.calls += 1
        async with asyncio.TaskGroup() as group:
            listening = group.create_task(listen(voice, socket))
            await speak(socket, source)
            listening.cancel()
        meter.calls -= 1
    finally:
        await room.disconnect()
        await source.aclose()
    return socket


async def speak(socket: web.WebSocketResponse, source: rtc.AudioSource) -> None:
    began, delays = time.monotonic(), []
    async for message in socket:
        if message.type is WSMsgType.BINARY:
            for start in range(0, len(message.data), 2 * STEP):
                data = message.data[start : start + 2 * STEP]
                await source.capture_frame(rtc.AudioFrame(data, RATE, 1, STEP))
                delays.append(time.monotonic() - began - len(delays) * STEP / RATE)
    if delays and (late := np.percentile(delays, 99) - min(delays)) > LATE:
        print(f"note: the bridge itself ran {1000 * late:.0f} ms late (p99)", flush=True)


async def listen(voice: rtc.Track, socket: web.WebSocketResponse) -> None:
    with suppress(ConnectionError):
        async with aclosing(rtc.AudioStream(voice, sample_rate=RATE)) as stream:
            async for event in stream:
                if np.frombuffer(event.frame.data, np.int16).max() > SILENT:
                    await socket.send_bytes(bytes(event.frame.data))


async def bridge(worker: subprocess.Popen[str], port: int) -> None:
    def relay_until(*marks: str) -> None:
        for line in worker.stdout or ():
            if line.startswith("error") or "Traceback" in line:
                print(line, end="", file=sys.stderr)
            if any(mark in line for mark in marks):
                return
        sys.exit("The worker has exited.")

    await asyncio.to_thread(relay_until, "Ready", "registered worker")
    app = web.Application()
    app.router.add_get("/ws", call)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    await asyncio.gather(meter.run(), asyncio.to_thread(relay_until))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--profile", choices=["hosted"], default="hosted")
parser.add_argument("--peer", metavar="PYTHON", help="run LiveKit Agents with this interpreter")
parser.add_argument("--setting", choices=["default", "tuned"], default="default", help="the peer's")
args = parser.parse_args()

here = Path(__file__).parent
if args.peer:
    command = [args.peer, str(here / "room_peer.py"), "start"]
else:
    command = [
        sys.executable,
        "-m",
        "voiceagents",
        "worker",
        str(here / "room_app.py"),
        "--grace=0",
    ]
quieten_sdk(verbose=False)
with LocalServer() as server:
    env = os.environ | server.env | {"PEER_SETTING": args.setting, "PYTHONUNBUFFERED": "1"}
    worker = subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    meter = Meter(worker.pid)
    try:
        asyncio.run(bridge(worker, args.port))
    finally:
        worker.kill()
