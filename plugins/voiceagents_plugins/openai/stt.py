"""File transcription."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

import voiceagents
from voiceagents import AudioFrame, Transcript
from voiceagents.toolkit import AUTO, ConnectedCopies, bare
from voiceagents_plugins.openai.address import Address
from voiceagents_plugins.openai.failures import unreadable
from voiceagents_plugins.openai.server import Server
from voiceagents_plugins.openai.wav import encode

_SHORTEST_SECONDS = 0.1  # OpenAI rejects less, and no word fits in it


class STT(voiceagents.STT):
    """`language` is an ISO 639-1 code. `keywords` are names and terms to listen for."""

    def __init__(
        self,
        model: str = "gpt-transcribe",
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        language: str | None = None,
        prompt: str | None = None,
        keywords: Sequence[str] = (),
        extra_body: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        cold_timeout: float | None = None,
    ) -> None:
        self.model = model
        self._server = Server(model, Address.resolve(base_url, api_key), timeout, cold_timeout)
        self.provider = self._server.address.provider
        self._prompt = prompt
        self._terms = [keywords] if isinstance(keywords, str) else list(keywords)
        self._extra_body = dict(extra_body or {})
        self._follows_call = not (language or self._extra_body.keys() & {"language", "languages"})
        self._copies = ConnectedCopies(self, self._server.aclose)
        self._listen_for(language)

    def for_language(self, language: str) -> Self:
        return (
            self._copies.get(self, bare(language), STT._listen_for) if self._follows_call else self
        )

    def _listen_for(self, language: str | None) -> None:
        self._language = language = None if language == AUTO else language
        prompt, terms = self._prompt, self._terms
        fields: dict[str, Any] = {"model": self.model, "response_format": "json"}
        if "gpt-transcribe" in self.model:
            fields |= {"languages": language and [language], "keywords": terms, "prompt": prompt}
        else:
            hint = " ".join(filter(None, [prompt, ", ".join(terms)]))
            fields |= {"language": language, "prompt": hint}
        fields = {name: value for name, value in fields.items() if value} | self._extra_body
        self._fields = {name: value for name, value in fields.items() if value is not None}

    async def load(self) -> None:
        async with self._copies.used_by(self):
            await self._server.load()

    async def aclose(self) -> None:
        await self._copies.release(self)

    async def transcribe(self, audio: AudioFrame) -> Transcript:
        if audio.duration < _SHORTEST_SECONDS:
            return Transcript("", language=self._language)
        wav = encode(audio.mono())
        async with (
            self._copies.used_by(self),
            self._server.post("/audio/transcriptions", self._fields, wav) as answer,
        ):
            body = await answer.text()
        if answer.headers.get("content-type", "").startswith("text/plain") and body[:1] != "{":
            return Transcript(body.strip(), language=self._language)
        try:
            result = json.loads(body)
            text = result["text"].strip()
            heard = result["languages"][0]["code"] if result.get("languages") else None
        except (ValueError, TypeError, AttributeError, LookupError):
            raise unreadable(self._server.address, body, "transcript", "transcription") from None
        return Transcript(text, language=heard or result.get("language") or self._language)
