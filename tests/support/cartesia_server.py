"""Cartesia's TTS WebSocket, as its SDK types it and its documentation describes it."""

import asyncio
import base64
import json
import re
from dataclasses import dataclass

from cartesia.types import GenerationRequest
from cartesia.types import websocket_response as out
from cartesia.types.websocket_client_event import CancelContextRequest

from tests.support.loopback import Loopback, sound_of, strictly


@dataclass
class Context:
    settings: dict
    text: str = ""
    words: int = 0
    expires: float = float("inf")
    over: bool = False


class CartesiaServer(Loopback):
    expiry = 1.0  # seconds after a context's last audio
    silent = False
    concurrency = 1000  # contexts at once

    def __init__(self):
        super().__init__()
        self.contexts = {}
        self.cancelled = []
        self.refused = 0
        self.errors = []  # statuses for the next contexts

    async def greet(self, peer):
        assert peer.socket.request.path == "/tts/websocket" and peer.headers["cartesia-version"]

    async def take(self, peer, message):
        data, now = json.loads(message), asyncio.get_running_loop().time
        peer.received.append(data)
        if "cancel" in data:  # what has begun goes on
            self.cancelled.append(strictly(CancelContextRequest, data).context_id)
            return
        request = strictly(GenerationRequest, data)
        assert request.output_format.sample_rate == 24_000
        assert request.max_buffer_delay_ms == 0, "it would wait for more text"
        settings = {k: v for k, v in data.items() if k not in ("transcript", "continue")}
        context = self.contexts.setdefault(request.context_id, Context(settings))
        about = {"context_id": request.context_id, "status_code": 206, "done": False}
        if context.over:
            return
        assert context.settings == settings and now() < context.expires
        context.text += request.transcript
        assert any(map(str.isalnum, context.text)), "a context begins with no words"
        # A cancelled context counts until it expires.
        active = sum(not c.over and now() < c.expires for c in self.contexts.values())
        if not context.words and active > self.concurrency:
            self.errors.append(429)
            self.refused += 1
        if self.errors:
            context.over = True
            about |= {"status_code": self.errors.pop(0), "done": True}
            await peer.send(out.Error(type="error", title="Refused", message="Not so", **about))
            return
        for word in () if self.silent else re.sub("<[^>]*>", "", request.transcript).split():
            at, context.words = context.words / 10, context.words + 1
            if request.add_timestamps:
                times = {"words": [word], "start": [at], "end": [at + 0.09]}
                await peer.send(out.Timestamps(type="timestamps", word_timestamps=times, **about))
            for half in (sound_of(word)[:2401], sound_of(word)[2401:]):
                audio = base64.b64encode(half).decode()
                await peer.send(out.Chunk(type="chunk", data=audio, step_time=1, **about))
            context.expires = now() + self.expiry
        if not request.continue_:
            context.over = True
            await peer.send(out.Done(type="done", **about | {"done": True}))
