"""What the vendors' loopback servers share. They run on the test's own event loop.

Heard words are pitches, which survive resampling. A spoken word is a level that names it.
Leaving the block fails if a client broke one of the service's rules.
"""

import asyncio
import itertools
import zlib
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

import numpy as np
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from tests.support.room_tones import BLOCK, RATE, pitches, tone
from voiceagents import AudioFrame

KEY = "a-key-for-the-loopback"
WORD_SAMPLES = 2400  # a tenth of a second at 24 kHz


def speech(text, seconds=0.3):
    """Each word is followed by a little silence."""
    gap = np.zeros(2 * BLOCK, np.int16)
    parts = [part for word in text.split() for part in (tone(word, seconds), gap)]
    return AudioFrame(np.concatenate(parts), RATE)


def words_in(data, rate, start=0.0, end=None):
    """As (word, start, end), in seconds of the whole of `data`."""
    samples = AudioFrame(np.frombuffer(bytes(data), np.int16), rate).convert(RATE).samples
    step = BLOCK / RATE
    blocks = range(round(start / step), round((end or len(samples) / RATE) / step))
    named = ((next(pitches(samples[i * BLOCK : (i + 1) * BLOCK]), None), i) for i in blocks)
    runs = ((word, [i for _, i in run]) for word, run in itertools.groupby(named, lambda n: n[0]))
    return [(word, at[0] * step, (at[-1] + 1) * step) for word, at in runs if word and len(at) > 2]


def text_of(words):
    return " ".join(word for word, _, _ in words)


def level(word):
    return 1000 + zlib.crc32(word.encode()) % 20_000


def sound_of(word):
    return np.full(WORD_SAMPLES, level(word), np.int16).tobytes()


def sounded(items, vocabulary):
    """The words, whole or not, in a TTS's output."""
    names = {level(word): word for word in vocabulary.split()}
    audio = AudioFrame.join([item for item in items if isinstance(item, AudioFrame)])
    return " ".join(names[value] for value, _ in itertools.groupby(audio.samples.tolist()))


def strictly(model, data):
    """Parse with the SDK's type, which by itself lets unknown fields through."""

    def check(value):
        assert not getattr(value, "model_extra", None), f"unknown fields: {value.model_extra}"
        for name in getattr(type(value), "model_fields", ()):
            check(getattr(value, name))

    check(parsed := model.model_validate(data))
    return parsed


class Peer:
    """One connection."""

    def __init__(self, server, socket):
        self.server, self.socket = server, socket
        self.headers = socket.request.headers
        self.query = parse_qs(urlsplit(socket.request.path).query)
        self.received = []
        self.audio = bytearray()

    async def send(self, message):
        if self.server.drops and self.server.drops[0](self, message):
            self.server.drops.pop(0)
            await asyncio.sleep(0.01)  # so that what was sent before arrives
            self.socket.transport.abort()
            await self.socket.wait_closed()
        if self.server.lag:
            await asyncio.sleep(self.server.lag)
        await self.socket.send(message.model_dump_json(by_alias=True, exclude_none=True))


class Loopback:
    scheme, key_header = "Bearer", "Authorization"
    path = ""
    lag = 0.0  # seconds before each message

    def __init__(self):
        self.peers = []
        self.refusals = []  # HTTP statuses for the next handshakes
        self.drops = []  # each cuts the line before the first message for which it holds
        self.mute = set()  # the numbers of connections that answer nothing
        self.violations = []

    async def __aenter__(self):
        self._server = await serve(self._handle, "127.0.0.1", 0, process_request=self._admit)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}{self.path}"
        self.options = {"base_url": self.url, "api_key": KEY}
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await self._server.wait_closed()
        assert not self.violations, self.violations

    @property
    def open(self):
        return len(self._server.connections)

    def cut_all(self):
        for peer in self.peers:
            peer.socket.transport.abort()

    def _admit(self, socket, request):
        given = request.headers.get(self.key_header, "")
        if given != f"{self.scheme} {KEY}".strip():
            return socket.respond(401, f'{{"error": {{"message": "Bad credentials: {given}"}}}}')
        return socket.respond(self.refusals.pop(0), "Not now") if self.refusals else None

    async def _handle(self, socket):
        number = len(self.peers)
        self.peers.append(peer := Peer(self, socket))
        try:
            with suppress(ConnectionClosed):
                await self.greet(peer)
                async for message in socket:
                    if number not in self.mute:
                        await self.take(peer, message)
        except Exception as error:
            self.violations.append(repr(error))

    async def greet(self, peer):
        pass
