"""The server's two kinds of line pass the conformance suite."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager
from functools import partial

import aiohttp
import numpy as np
import pytest

from tests.support import carrier
from tests.support.phone import dial, reference_decode, reference_encode
from tests.support.web import serving
from voiceagents import AudioFrame
from voiceagents.testing import FarEnd, check_transport

pytestmark = pytest.mark.slow


class Browser(FarEnd):
    rate = 16_000

    def __init__(self, ws):
        self.ws = ws
        self.audio = bytearray()
        self.now = asyncio.get_running_loop().time
        self.ends = 0.0  # when all of the audio will have been played

    @classmethod
    async def connect(cls, site):
        return cls((await site.call()).ws)

    async def read(self):
        async for message in self.ws:
            if message.type is aiohttp.WSMsgType.BINARY:
                self.play(message.data)
            else:
                await self.take(json.loads(message.data))

    async def take(self, message):
        if message["type"] == "clear":
            self.clear()

    def play(self, data):
        self.audio += data
        self.ends = max(self.ends, self.now()) + len(data) / 2 / self.rate

    def clear(self):
        del self.audio[len(self.audio) - 2 * int(max(0, self.ends - self.now()) * self.rate) :]
        self.ends = 0.0

    def heard(self):
        return AudioFrame(np.frombuffer(bytes(self.audio), np.int16), self.rate)

    async def say(self, audio):
        await self.send(np.pad(audio.convert(self.rate).samples, (0, self.rate // 4)))

    async def send(self, samples):
        await self.ws.send_bytes(samples.tobytes())

    async def hang_up(self):
        await self.ws.close()


class Phone(Browser):
    rate = 8000

    @classmethod
    async def connect(cls, site):
        return cls((await dial(site)).ws)

    async def take(self, message):
        if message["event"] == "media":
            self.play(reference_decode(base64.b64decode(message["media"]["payload"])).tobytes())
        elif message["event"] == "clear":
            self.clear()
        elif message["event"] == "mark":
            await self.ws.send_json(carrier.message("mark", **message["mark"]))

    async def send(self, samples):
        await self.ws.send_json(carrier.media(reference_encode(samples)))

    async def hang_up(self):
        await self.ws.send_json(carrier.stop())


@asynccontextmanager
async def calling(kind, app):
    options = {"twilio_auth_token": carrier.AUTH_TOKEN} if kind is Phone else {}
    async with serving(app, **options) as site, asyncio.TaskGroup() as group:
        caller = await kind.connect(site)
        group.create_task(caller.read())
        yield caller


@pytest.mark.parametrize("kind", [Browser, Phone])
async def test_it_conforms(kind):
    await check_transport(partial(calling, kind))
