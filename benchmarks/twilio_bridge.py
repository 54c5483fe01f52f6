"""benchmarks/bot.py's app on a Twilio stream, behind the yardstick's contract.

The bridge turns each call into Twilio's messages of 8 kHz mu-law, and shares the server's process.
"""

import asyncio
import base64
import json
import socket
import sys
from pathlib import Path

import aiohttp
import numpy as np
import uvloop
from aiohttp import web
from bot import app, args, serving

from voiceagents import AudioFrame, serve
from voiceagents.server import mulaw
from voiceagents.toolkit import Resampler

sys.path.append(str(Path(__file__).parents[1]))
from tests.support import carrier

with socket.create_server(("127.0.0.1", 0)) as probe:
    PORT = probe.getsockname()[1]
STREAM = f"127.0.0.1:{PORT}/twilio/stream"


async def play(stream, caller):
    widen = Resampler(16_000)
    async for message in stream:
        match json.loads(message.data):
            case {"event": "media", "media": {"payload": payload}}:
                frame = AudioFrame(mulaw.decode(base64.b64decode(payload)), 8000)
                await caller.send_bytes(widen.push(frame).tobytes())
            case {"event": "clear"}:
                await caller.send_json({"type": "clear"})


async def call(request):
    caller, narrow = web.WebSocketResponse(), Resampler(8000)
    async with (
        aiohttp.ClientSession(headers=carrier.signed(f"wss://{STREAM}")) as http,
        http.ws_connect(f"ws://{STREAM}") as stream,
        asyncio.TaskGroup() as group,
    ):
        await stream.send_json(carrier.start())
        await caller.prepare(request)
        playing = group.create_task(play(stream, caller))
        async for message in caller:
            samples = narrow.push(AudioFrame(np.frombuffer(message.data, np.int16), 16_000))
            await stream.send_json(carrier.media(mulaw.encode(samples)))
        playing.cancel()
    return caller


async def main():
    await app.load()
    (bridge := web.Application()).router.add_get("/ws", call)
    await (runner := web.AppRunner(bridge)).setup()
    await web.TCPSite(runner, "127.0.0.1", args.port).start()
    await serve(app, port=PORT, twilio_auth_token=carrier.AUTH_TOKEN, **serving)


uvloop.run(main())
