"""ElevenLabs' settings, and the address that they make."""

import asyncio
import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

from voiceagents import ConfigError
from voiceagents.toolkit import (
    TIMEOUT,
    Link,
    ServiceError,
    SocketTTS,
    TTSContext,
    bare,
    credentials,
)
from voiceagents_plugins.elevenlabs.contexts import Dialogue, Speech
from voiceagents_plugins.elevenlabs.service import ElevenLabs

URL = "wss://api.elevenlabs.io"
MODEL = "eleven_flash_v2_5"
VOICE = "hpp4J3VqNfWAUOO0d1Us"  # a stock voice, which every account has
LONGEST_IDLE = 180  # seconds, the most that it allows
TRIAL = 1.0  # seconds for which loading waits for a refusal

_VOICE_ID = re.compile(r"[A-Za-z0-9]{20}")
_DIALOGUE_MODEL = re.compile(r"eleven_v\d")
_TAKES_NO_LANGUAGE = re.compile(r"_v[12]$")  # it refuses `language_code` for these


class TTS(SocketTTS):
    """`model` may be a voice's id instead, so that "elevenlabs:ID" names a voice.

    `voice_settings` and `extra_query` have ElevenLabs' own names. With `ssml` it obeys tags.
    """

    longest_gap = 2.0

    def __init__(
        self,
        model: str = MODEL,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        voice: str = VOICE,
        language: str | None = None,
        speed: float | None = None,
        voice_settings: Mapping[str, Any] | None = None,
        ssml: bool = False,
        extra_query: Mapping[str, str] | None = None,
        timeout: float = TIMEOUT,
    ) -> None:
        self.model, self._voice = (MODEL, model) if _VOICE_ID.fullmatch(model) else (model, voice)
        self._dialogue = bool(_DIALOGUE_MODEL.match(self.model))
        if self._dialogue and (ssml or speed is not None):
            raise ConfigError(f"{self.model} takes neither speed nor ssml. Use {MODEL} for them.")
        if speed is not None and not 0.7 <= speed <= 1.2:
            raise ConfigError(f"speed is {speed}. ElevenLabs takes 0.7 to 1.2.")
        self.language = language
        self.reads_tags, self.reads_directions = ssml, self._dialogue
        self.longest_gap = min(self.longest_gap, timeout / 2)
        manner = {**(voice_settings or {}), **({} if speed is None else {"speed": speed})}
        self._opening = {"voice_settings": manner} if manner else {}
        self._extra_query = dict(extra_query or {})
        self._settings = (*credentials("ElevenLabs", URL, base_url, api_key), timeout)
        self._tried = False
        chosen = language or "language_code" in self._extra_query
        super().__init__(self._service(), follows_call=not chosen)

    def _speak_in(self, language: str) -> None:
        super()._speak_in(language)
        self.connect_to(self._service())

    async def load(self) -> None:
        await super().load()
        if not self._tried:
            try:
                async for _ in self._pool.run(self._say_nothing):
                    pass
            except ServiceError as error:
                if not error.passing:
                    raise
            self._tried = True

    async def _say_nothing(self, link: Link) -> AsyncGenerator[None, None]:
        """A wrong key or voice gets through the handshake. An empty context shows it, for free."""
        context = self.context()
        for message in (*context.begin(), context.end()):
            link.send(message)
        with suppress(TimeoutError):
            async with asyncio.timeout(TRIAL):
                while not (context.owns(reply := await link.receive()) and context.is_last(reply)):
                    pass
        link.reusable = True
        yield

    def context(self) -> TTSContext:
        return Dialogue(self._opening, self._voice) if self._dialogue else Speech(self._opening)

    def _service(self) -> ElevenLabs:
        query = {"model_id": self.model, "sync_alignment": "true"}
        if self.language and not _TAKES_NO_LANGUAGE.search(self.model):
            query["language_code"] = bare(self.language)
        if self._dialogue:
            path = "text-to-dialogue"
        else:
            path = f"text-to-speech/{quote(self._voice, safe='')}"
            query["auto_mode"] = "true"
            query["enable_ssml_parsing"] = str(self.reads_tags).lower()
            query["inactivity_timeout"] = str(LONGEST_IDLE)
        query |= {**self._extra_query, "output_format": f"pcm_{TTSContext.sample_rate}"}
        return ElevenLabs(f"/v1/{path}/multi-stream-input?{urlencode(query)}", *self._settings)
