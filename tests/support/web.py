"""A real server on loopback, with models that have no weights, and a caller for it."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import aiohttp
import numpy as np
import uvicorn

from tests.support.ports import free_port
from tests.support.waiting import PATIENCE, eventually
from voiceagents import STT, TTS, VAD, Agent, AudioFrame, Transcript, TurnOptions, VoiceApp, serve
from voiceagents.testing import ScriptedLLM, SimulatedTTS

TOKEN = "a-token-for-tests-0123456789"


def tone(pitch, seconds, rate):
    wave = 0.3 * np.sin(2 * np.pi * pitch * np.arange(round(seconds * rate)) / rate)
    return AudioFrame.from_float(wave, rate)


def pitch_and_duration(frame):
    """Of the loud part."""
    samples = frame.to_float()
    loud = np.flatnonzero(abs(samples) > abs(samples).max() / 3)
    spectrum = abs(np.fft.rfft(samples, 10 * frame.sample_rate))
    return spectrum.argmax() / 10, (loud[-1] - loud[0]) / frame.sample_rate


class LoudnessVAD(VAD):
    def scorer(self):
        async def score(window):
            return float(window.max() > 200)

        return score


@dataclass(eq=False)
class RecordingSTT(STT):
    text: str = "hello"
    heard: list = field(default_factory=list)

    async def transcribe(self, audio):
        self.heard.append(audio)
        return Transcript(self.text)


@dataclass(eq=False)
class ToneTTS(TTS):
    seconds: float = 1.0

    async def synthesize(self, text):
        yield tone(440, self.seconds, 22_050)


def make_app(agent=None, script=None, **options):
    defaults = {
        "vad": LoudnessVAD(),
        "stt": RecordingSTT(),
        "llm": ScriptedLLM(script or {"": "Fine."}, delay=0.01, token_delay=0),
        "tts": SimulatedTTS(delay=0.01, seconds_per_character=0.01),
        "turn_detector": None,
        "turn": TurnOptions(timer_delay=0.15),
    }
    return VoiceApp(agent or Agent(id="host"), **(defaults | options))


class Caller:
    def __init__(self, ws):
        self.ws = ws
        self.events = []
        self.audio = b""
        self.close_reason = None

    async def _read(self):
        message = await self.ws.receive()
        if message.type is aiohttp.WSMsgType.BINARY:
            self.audio += message.data
        elif message.type is aiohttp.WSMsgType.TEXT:
            self.events.append(json.loads(message.data))
            return self.events[-1]
        elif message.type is aiohttp.WSMsgType.CLOSE:
            self.close_reason = message.extra

    async def until(self, kind, **fields):
        """The next message of this `type`, or in Twilio's protocol `event`."""
        async with asyncio.timeout(PATIENCE):
            while not self.ws.closed:
                event = await self._read() or {}
                if (
                    event.get("type", event.get("event")) == kind
                    and fields.items() <= event.items()
                ):
                    return event
        raise AssertionError(f"Closed with {self.ws.close_code} before {kind}: {self.events[-5:]}")

    async def until_closed(self):
        async with asyncio.timeout(PATIENCE):
            while not self.ws.closed:
                await self._read()
        return self.ws.close_code

    def of(self, kind):
        return [event for event in self.events if event.get("type", event.get("event")) == kind]

    async def type(self, text):
        await self.ws.send_json({"type": "text", "text": text})

    async def ask(self, text="Well?"):
        await self.type(text)
        return (await self.until("agent_message"))["text"]


@dataclass
class Site:
    url: str
    http: aiohttp.ClientSession

    async def call(self, path="/ws", **options):
        return Caller(await self.http.ws_connect(self.url + path, **options))

    async def status_of_call(self, path="/ws", **options):
        try:
            await (await self.call(path, **options)).ws.close()
        except aiohttp.WSServerHandshakeError as error:
            return error.status
        return 101

    async def health(self):
        async with self.http.get(self.url + "/healthz") as response:
            return await response.json()

    async def until_calls(self, count):
        async def reached():
            return (await self.health())["calls"] == count

        await eventually(reached)


@asynccontextmanager
async def visiting(url):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        yield Site(url, http)


@asynccontextmanager
async def serving(app=None, port=None, **options):
    port = port or free_port()
    task = asyncio.create_task(serve(app or make_app(), port=port, **options))
    await asyncio.sleep(0)  # it listens before its first await
    try:
        async with visiting(f"http://127.0.0.1:{port}") as site:
            yield site
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


@asynccontextmanager
async def hosting(asgi, prefix=""):
    """Someone else's app on a stock uvicorn."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        web = uvicorn.Server(uvicorn.Config(asgi, log_config=None, timeout_graceful_shutdown=1))
        task = asyncio.create_task(web.serve([listener]))
        try:
            async with visiting(f"http://127.0.0.1:{listener.getsockname()[1]}{prefix}") as site:
                yield site
        finally:
            web.should_exit = True
            await task


class FakeSocket:
    """Plays the ASGI server's part, so that a test chooses the peer's address and pace."""

    def __init__(self, path="/ws", client="127.0.0.1", headers=None, protocols=()):
        headers = {"host": "127.0.0.1:8000"} | (headers or {})
        self.scope = {
            "type": "websocket",
            "scheme": "ws",
            "path": path,
            "query_string": b"",
            "subprotocols": list(protocols),
            "client": (client, 50_000),
            "headers": [(name.lower().encode(), text.encode()) for name, text in headers.items()],
        }
        self.sent = []
        self.reads = True
        self.lag = 0.0  # seconds until a ping is answered; with None it never is
        self._incoming = asyncio.Queue()
        self._incoming.put_nowait({"type": "websocket.connect"})

    def say(self, data):
        kind = "bytes" if isinstance(data, bytes) else "text"
        self._incoming.put_nowait({"type": "websocket.receive", kind: data})

    def hang_up(self):
        self._incoming.put_nowait({"type": "websocket.disconnect", "code": 1000})

    async def _send(self, message):
        if message["type"] == "websocket.send" and not self.reads:
            await asyncio.Event().wait()
        self.sent.append(message)
        if message.get("text") == '{"type":"ping"}' and self.lag is not None:
            asyncio.get_running_loop().call_later(self.lag, self.say, '{"type":"pong"}')

    def of(self, kind):
        events = (json.loads(message["text"]) for message in self.sent if "text" in message)
        return [event for event in events if event["type"] == kind]

    async def run(self, asgi, seconds=PATIENCE):
        async with asyncio.timeout(seconds):
            await asgi(self.scope, self._incoming.get, self._send)
