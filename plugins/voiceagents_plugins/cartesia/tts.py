"""Cartesia's settings, messages and connection."""

import json
import re
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, cast

from voiceagents import ConfigError, Word
from voiceagents.toolkit import (
    TIMEOUT,
    Service,
    Socket,
    SocketTTS,
    TTSContext,
    Voiced,
    bare,
    credentials,
)
from voiceagents_plugins._extras import require

URL = "wss://api.cartesia.ai"
VOICE = "e07c00bc-4134-4eae-9ea4-1a55fb45746b"  # the one in the SDK's first example
MODEL = "sonic-3.6"

_DIRECTION = re.compile(r"\[[^\W\d][^][]{1,59}\]")
_LAUGH = re.compile(r"laugh|chuckl|giggl", re.IGNORECASE)
_VOICE_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class TTS(SocketTTS):
    """`model` may be a voice's id instead, so that "cartesia:ID" names a voice.

    With `ssml`, Cartesia obeys tags in the text.
    """

    reads_directions = True
    longest_gap = 0.6  # a context expires 1 s after its audio

    def __init__(
        self,
        model: str = MODEL,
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
        self.model, voice = (MODEL, model) if _VOICE_ID.fullmatch(model) else (model, voice)
        self.language = language
        self.reads_tags = ssml
        service = _Speech(*credentials("Cartesia", URL, base_url, api_key), timeout)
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
            "output_format": {
                "container": "raw",
                "encoding": "pcm_s16le",
                "sample_rate": TTSContext.sample_rate,
            },
        }
        self._fields = {name: value for name, value in fields.items() if value is not None}
        chosen = language or "language" in (extra_body or {})
        super().__init__(service, follows_call=not chosen)

    def _speak_in(self, language: str) -> None:
        super()._speak_in(language)
        self._fields = {**self._fields, "language": bare(language)}

    def context(self) -> TTSContext:
        return _Context(self.service, self._fields)

    def for_vendor(self, text: str) -> str:
        return super().for_vendor(with_known_directions(text))


class _Context(TTSContext):
    def __init__(self, service: Service, fields: Mapping[str, Any]) -> None:
        super().__init__()
        self._service = service
        self._fields = {**fields, "context_id": self.id}

    def say(self, text: str) -> Any:
        return {**self._fields, "transcript": text, "continue": True}

    def end(self) -> Any:
        return {**self._fields, "transcript": "", "continue": False}

    def cancel(self) -> Any:
        return {"context_id": self.id, "cancel": True}

    def owns(self, message: Any) -> bool:
        return message.get("context_id") in (self.id, None)

    def is_last(self, message: Any) -> bool:
        return bool(message.get("done"))

    def read(self, message: Any, seconds: float) -> Voiced:
        if message["type"] == "error":
            said = ", ".join(filter(None, map(message.get, ("title", "message", "error"))))
            raise self._service.reported(said, message.get("status_code"))
        if times := message.get("word_timestamps"):
            each = zip(times["words"], times["start"], times["end"], strict=True)
            return Voiced(words=[Word(*timed) for timed in each])
        return Voiced(message["data"] if message["type"] == "chunk" else "")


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
