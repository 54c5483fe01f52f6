"""Gemini Live's settings."""

from collections.abc import Mapping
from typing import Any

import voiceagents
from voiceagents import ConfigError
from voiceagents.toolkit import TIMEOUT, Link, RealtimeConnection, RealtimeSetup, try_connection
from voiceagents_plugins._extras import require
from voiceagents_plugins.gemini_live.connection import Connection
from voiceagents_plugins.gemini_live.service import Live


class Realtime(voiceagents.Realtime):
    """`extra` adds fields of the SDK's `LiveConnectConfig`."""

    provider = "gemini"

    def __init__(
        self,
        model: str = "gemini-3.8-live",
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        voice: str = "Kore",
        extra: Mapping[str, Any] | None = None,
        timeout: float = TIMEOUT,
    ) -> None:
        require("gemini-live", "google.genai")
        if "-2." in model:
            raise ConfigError(
                f"{model} ignores the schemas of tools, and a history that is given as text. "
                "Use gemini-3.8-live."
            )
        self.model = model
        self._thinks = "extended-thinking" in model
        self._service = Live(model, base_url, api_key, timeout)
        self._fixed = {
            "speech_config": {"voice_config": {"prebuilt_voice_config": {"voice_name": voice}}},
            "context_window_compression": {"sliding_window": {}},  # or it ends in 15 minutes
            **({"thinking_config": {"thinking_level": "LOW"}} if self._thinks else {}),
            **(extra or {}),
            "response_modalities": ["AUDIO"],
            "output_audio_transcription": {},
            "realtime_input_config": {"automatic_activity_detection": {"disabled": True}},
            "history_config": {"initial_history_in_client_content": True},
        }

    async def load(self) -> None:
        await self._service.options()  # the SDK's client, which the connections share
        await try_connection(self._service.configured(self._fixed))

    def connect(self, setup: RealtimeSetup) -> RealtimeConnection:
        # From 3.8 a model talks on while a tool runs, unless told to wait. One that thinks cannot.
        waits = {} if self._thinks or "3.1" in self.model else {"behavior": "BLOCKING"}
        functions = [
            {"name": t.name, "description": t.description, "parameters_json_schema": t.parameters}
            | waits
            for t in setup.tools
        ]
        own = {
            "system_instruction": setup.instructions or None,
            "tools": [{"function_declarations": functions}] if functions else None,
            "temperature": setup.temperature,
            "top_p": setup.top_p,
            "top_k": setup.top_k,
            "max_output_tokens": setup.max_tokens,
        }
        config = self._fixed | {name: value for name, value in own.items() if value is not None}
        service = self._service.configured(config)
        return Connection(service, Link(service), thinks=self._thinks, spoken=setup.spoken)
