"""The settings, the connection, and a reply's division into passages."""

import asyncio
import json
import re
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Any, cast

from voiceagents import AudioFrame, ConfigError, Word
from voiceagents.toolkit import (
    TIMEOUT,
    Channel,
    Pool,
    Service,
    Socket,
    Tape,
    alongside,
    credentials,
)
from voiceagents_plugins._extras import require
from voiceagents_plugins._languages import ConnectedVoice, bare
from voiceagents_plugins.cartesia.passage import RATE, Passage

URL = "wss://api.cartesia.ai"
VOICE = "e07c00bc-4134-4eae-9ea4-1a55fb45746b"  # the one in the SDK's first example
LONGEST_GAP = 0.6  # seconds between a passage's pieces: a context expires 1 s after its audio

_TAG = re.compile(r"<(?=[/a-zA-Z])")
_DIRECTION = re.compile(r"\[[^\W\d][^][]{1,59}\]")
_LAUGH = re.compile(r"laugh|chuckl|giggl", re.IGNORECASE)
_VOICE_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class TTS(ConnectedVoice):
    """`model` may be a voice's id instead, so that "cartesia:ID" names a voice.

    With `ssml`, Cartesia obeys tags in the text.
    """

    reads_directions = True

    def __init__(
        self,
        model: str = "sonic-3.5",
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        voice: str = VOICE,
        language: str | None = None,
        speed: float | None = None,
        emotion: str | None = None,
        ssml: bool = False,
        extra_body: Mapping[str, Any] | None = None,
        timeout: float = TIMEOUT,
    ) -> None:
        require("cartesia")
        if speed is not None and not 0.6 <= speed <= 1.5:
            raise ConfigError(f"speed is {speed}. Cartesia takes 0.6 to 1.5.")
        self.model, voice = ("sonic-3.5", model) if _VOICE_ID.fullmatch(model) else (model, voice)
        self.language = language
        self.reads_tags = ssml
        self._service = _Speech(*credentials("Cartesia", URL, base_url, api_key), timeout)
        self._pool = Pool(self._service, spare=1)
        manner = {name: value for name, value in (("speed", speed), ("emotion", emotion)) if value}
        fields = {
            "model_id": self.model,
            "voice": {"mode": "id", "id": voice},
            "language": language and bare(language),
            "generation_config": manner or None,
            "add_timestamps": True,
            "use_normalized_timestamps": False,
            "max_buffer_delay_ms": 0,  # the pieces are clauses already; it would wait up to 3 s
            **(extra_body or {}),
            "output_format": {"container": "raw", "encoding": "pcm_s16le", "sample_rate": RATE},
        }
        self._fields = {name: value for name, value in fields.items() if value is not None}
        chosen = language or "language" in (extra_body or {})
        super().__init__(self._pool.aclose, follows_call=not chosen)

    def _speak_in(self, language: str) -> None:
        super()._speak_in(language)
        self._fields = {**self._fields, "language": bare(language)}

    async def load(self) -> None:
        async with self._copies.used_by(self):
            await self._pool.check()

    async def stream(self, text: AsyncIterator[str]) -> AsyncGenerator[AudioFrame | Word, None]:
        tapes, seconds = Channel[Tape[str]](), 0.0
        async with self._copies.used_by(self), alongside(lambda: tapes.pour(self._divide(text))):
            async for tape in tapes:
                passage = Passage(self._service, self._fields, tape, seconds)
                async with aclosing(self._pool.run(passage.speak)) as items:
                    async for item in items:
                        yield item
                seconds = passage.seconds

    async def _divide(self, text: AsyncIterator[str]) -> AsyncIterator[Tape[str]]:
        """Pieces that come close together share a context, and so their intonation."""
        tape: Tape[str] | None = None
        timer: asyncio.TimerHandle | None = None
        try:
            async for piece in text:
                piece = with_known_directions(piece)
                if timer:
                    timer.cancel()
                if not tape or tape.ended:
                    yield (tape := Tape[str]())
                tape.add(piece if self.reads_tags else _TAG.sub(" ", piece))
                timer = asyncio.get_running_loop().call_later(LONGEST_GAP, tape.end)
        finally:
            if tape:
                tape.end()


def with_known_directions(text: str) -> str:
    """Cartesia documents one direction, and might read another out."""
    return _DIRECTION.sub(lambda match: "[laughter]" if _LAUGH.search(match[0]) else "", text)


class _Speech(Service):
    name = "Cartesia"

    def prepare(self, tls: ssl.SSLContext) -> None:
        from cartesia import AsyncCartesia, DefaultAsyncHttpxClient

        http = DefaultAsyncHttpxClient(verify=tls)
        sdk = AsyncCartesia(api_key=self.key, websocket_base_url=self.url, http_client=http)
        self._sdk = sdk.tts

    @asynccontextmanager
    async def open(self, options: dict[str, Any]) -> AsyncIterator[Socket]:
        connecting = self._sdk.websocket_connect(websocket_connection_options=cast(Any, options))
        async with connecting as connection:

            async def receive() -> Any:
                return json.loads(await connection.recv_bytes())

            yield Socket(connection.send, receive)
