"""Speech to speech: a conversation model that hears the caller and answers aloud."""

from collections.abc import Mapping
from typing import Any

import voiceagents
from voiceagents import ConfigError
from voiceagents.toolkit import TIMEOUT, Link, RealtimeConnection, RealtimeSetup, try_connection
from voiceagents_plugins.openai.address import Address
from voiceagents_plugins.openai_realtime import session
from voiceagents_plugins.openai_realtime.connection import Connection
from voiceagents_plugins.openai_realtime.tts import TTS


class Realtime(voiceagents.Realtime):
    """`effort` is how hard a reasoning model thinks. `extra` adds fields to the session."""

    provider = "openai"
    edits = True

    def __init__(
        self,
        model: str = "gpt-realtime-2.1",
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        voice: str = "marin",
        speed: float = 1.0,
        effort: str | None = "low",
        extra: Mapping[str, Any] | None = None,
        timeout: float = TIMEOUT,
    ) -> None:
        if model.startswith("gpt-live"):
            raise ConfigError(
                f"{model} takes its own turns, so a session cannot direct it. Use gpt-realtime-2.1."
            )
        self.model = model
        self.voice: TTS = TTS(
            base_url=base_url, api_key=api_key, voice=voice, speed=speed, timeout=timeout
        )
        self._reasons = model.startswith("gpt-realtime-2") and not model.startswith(
            "gpt-realtime-20"  # a date
        )
        named = {"id": voice} if voice.startswith("voice_") else voice
        settings = {
            "type": "realtime",
            "audio": {
                "input": {"format": session.FORMAT, "turn_detection": None},
                "output": {"format": session.FORMAT, "voice": named, "speed": speed},
            },
            **({"reasoning": {"effort": effort}} if effort and self._reasons else {}),
            **(extra or {}),
        }
        address = Address.resolve(base_url, api_key)
        self._service = session.Realtime(address, {"model": model}, settings, timeout)

    async def load(self) -> None:
        await try_connection(self._service)

    async def aclose(self) -> None:
        await self.voice.aclose()

    def connect(self, setup: RealtimeSetup) -> RealtimeConnection:
        return Connection(self._service, Link(self._service), setup, reasons=self._reasons)
