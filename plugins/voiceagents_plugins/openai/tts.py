"""Streamed speech."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Mapping
from typing import Any, Literal

from voiceagents import AudioFrame, ConfigError, ModelError
from voiceagents.toolkit import ConnectedVoice, error_summary, has_words
from voiceagents_plugins.openai.address import Address
from voiceagents_plugins.openai.server import Answer, Server
from voiceagents_plugins.openai.wav import Decoder, Format

_COMPATIBLE_ALIAS = "tts-1"  # what compatible servers call their own default model
# Each piece of audio costs about the same to pass on, whatever its length. So once the voice is
# this far ahead of real time, the pieces are left to gather in the socket.
_WELL_AHEAD_SECONDS, _GATHER_SECONDS = 0.4, 0.15
_PLAYABLE = re.compile(r"^$|wav|pcm|l16|raw|octet-stream")


class TTS(ConnectedVoice):
    """`sample_rate` is used only for bare PCM from a server that does not state its rate.

    With `language`, prices, times and codes are spelt out before they are sent. `reads_tags` and
    `reads_directions` are for a server that acts on the likes of `<laugh>` and `[laughs]`.
    """

    concurrency = 2

    def __init__(
        self,
        model: str | None = None,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        voice: str = "alloy",
        language: str | None = None,
        reads_tags: bool = False,
        reads_directions: bool = False,
        speed: float | None = None,
        instructions: str | None = None,
        response_format: Literal["wav", "pcm"] = "wav",
        sample_rate: int = 24_000,
        extra_body: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        cold_timeout: float | None = None,
    ) -> None:
        if response_format not in ("wav", "pcm") or sample_rate < 1:
            raise ConfigError('response_format must be "wav" or "pcm", and sample_rate above 0.')
        address = Address.resolve(base_url, api_key)
        self.model = model or _COMPATIBLE_ALIAS
        self.language = language
        self.reads_tags = reads_tags
        self.reads_directions = reads_directions
        self._needs_model = not model and address.is_openai
        self._server = Server(self.model, address, timeout, cold_timeout)
        self.provider = address.provider
        self._sample_rate = sample_rate
        fields = {
            "model": self.model,
            "voice": voice,
            "response_format": response_format,
            "speed": speed,
            "instructions": instructions,
            **(extra_body or {}),
        }
        self._fields = {name: value for name, value in fields.items() if value is not None}
        super().__init__(self._server.aclose, follows_call=not language)

    async def load(self) -> None:
        self._check_model()
        async with self._copies.used_by(self):
            # A reply has the LLM's stream, this sentence and the next one under way together.
            await self._server.load(connections=3)

    async def synthesize(self, text: str) -> AsyncGenerator[AudioFrame, None]:
        self._check_model()
        if not text.strip():
            return
        fields = {**self._fields, "input": text}
        async with self._copies.used_by(self), self._server.post("/audio/speech", fields) as answer:
            kind = answer.headers.get("content-type", "").lower().partition(";")[0]
            if not _PLAYABLE.search(kind):
                if not kind.startswith("audio/"):
                    body = (await answer.read()).decode(errors="replace")
                    kind += f" ({error_summary(self._server.address.redact(body))})"
                raise self._unplayable(kind)
            silent, lasts_until = True, 0.0
            try:
                decoder = Decoder(self._stated_format(answer))
                while data := await answer.read():
                    for frame in decoder.push(data):
                        silent = False
                        answer.progress()
                        lasts_until = max(lasts_until, time.monotonic()) + frame.duration
                        yield frame
                    if lasts_until - time.monotonic() > _WELL_AHEAD_SECONDS and not answer.whole:
                        await asyncio.sleep(_GATHER_SECONDS)
            except ValueError as error:
                raise self._unplayable(str(error)) from None
        if silent and has_words(text):
            raise self._unplayable("no sound")

    def _stated_format(self, answer: Answer) -> Format:
        stated = dict(re.findall(r"(rate|channels)=(\d+)", answer.headers.get("content-type", "")))
        rate = stated.get("rate") or answer.headers.get("x-sample-rate") or self._sample_rate
        return Format(int(rate), int(stated.get("channels", 1)))

    def _check_model(self) -> None:
        if self._needs_model:
            raise ModelError(
                "OpenAI's speech endpoint has no default model, as all of them shut down on "
                '2027-01-06. Use "openai_realtime" for its voices, or set OPENAI_BASE_URL to a '
                "compatible speech server."
            )

    def _unplayable(self, what: str) -> ModelError:
        return ModelError(
            f"{self._server.address} sent {what} instead of WAV or PCM audio. "
            "Check the model, the voice and response_format=."
        )
