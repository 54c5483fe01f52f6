"""The settings, and the connection that they ask for."""

import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Self
from urllib.parse import urlencode

from websockets.asyncio.client import connect

from voiceagents import ConfigError
from voiceagents.toolkit import (
    AUTO,
    LISTENING_RATE,
    TIMEOUT,
    Copies,
    Service,
    Socket,
    SocketSTT,
    credentials,
    subtags,
)
from voiceagents_plugins._extras import require
from voiceagents_plugins.deepgram.flux import Flux
from voiceagents_plugins.deepgram.nova import Nova

URL = "wss://api.deepgram.com"
OPENING = 0.1  # seconds of silence: `KeepAlive` holds open only a stream that has had audio
EAGER = 0.4  # the confidence that Flux reports at once, without waiting for its next update
# Nova refuses a region that it does not list for the language.
REGIONAL = (
    *("en-US", "en-AU", "en-GB", "en-IN", "en-NZ", "es-419", "fr-CA", "de-CH", "nl-BE"),
    *("pt-BR", "pt-PT", "zh-CN", "zh-TW", "zh-HK", "zh-Hans", "zh-Hant"),
)


class STT(SocketSTT):
    """`keywords` are names and terms to listen for. `extra_query` takes Deepgram's own options."""

    def __init__(
        self,
        model: str = "nova-3",
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        language: str | None = None,
        keywords: Sequence[str] = (),
        extra_query: Mapping[str, Any] | None = None,
        timeout: float = TIMEOUT,
    ) -> None:
        require("deepgram")
        self.model = model
        self._keywords = keywords
        self._extra_query = dict(extra_query or {})
        self._access = (*credentials("Deepgram", URL, base_url, api_key), timeout)
        self._follows_call = not (
            language or self._extra_query.keys() & {"language", "language_hint"}
        )
        self._copies = Copies()
        self._listen_for(language)

    def for_language(self, language: str) -> Self:
        if not self._follows_call:
            return self
        code, *rest = subtags(language)
        listed = (tag for part in rest for tag in REGIONAL if tag.lower() == f"{code}-{part}")
        return self._copies.get(self, next(listed, code), STT._listen_for)

    def _listen_for(self, language: str | None) -> None:
        model = self.model
        flux = model.startswith("flux")
        terms = "keyterm" if flux or model.startswith("nova-3") else "keywords"
        query: dict[str, Any] = {"model": model, terms: self._keywords}
        if not flux:
            language = "multi" if language == AUTO else language
            query |= {"language": language, "interim_results": True, "smart_format": True}
            # Without it Nova drops "um" and "uh", which show that the caller has not finished.
            query["filler_words"] = True if (language or "en").startswith("en") else None
        elif "-multi" in model:
            query["language_hint"] = None if language == AUTO else language
        elif language and not language.startswith("en"):
            raise ConfigError(f"{model} knows only English. Use flux-general-multi or nova-3.")
        if flux:
            query["eager_eot_threshold"] = EAGER
        query |= {**self._extra_query, "encoding": "linear16", "sample_rate": LISTENING_RATE}
        service = _Listen(*self._access)
        service.ask(flux, query)
        super().__init__(service, Flux if flux else Nova)


class _Listen(Service):
    name = "Deepgram"

    def ask(self, flux: bool, query: Mapping[str, Any]) -> None:
        fields = {
            name: str(value).lower() if isinstance(value, bool) else value
            for name, value in query.items()
            if value is not None
        }
        self._flux = flux
        self.opening_seconds = 0.0 if flux else OPENING
        self._path = f"/v{2 if flux else 1}/listen?{urlencode(fields, doseq=True)}"
        self.keep_alive = None if flux else "keep_alive"  # Flux hangs up on it, and wants pings

    def prepare(self, tls: ssl.SSLContext) -> None:
        from deepgram.listen.v1.socket_client import AsyncV1SocketClient
        from deepgram.listen.v2.socket_client import AsyncV2SocketClient

        self._client: Any = AsyncV2SocketClient if self._flux else AsyncV1SocketClient

    @asynccontextmanager
    async def open(self, options: dict[str, Any]) -> AsyncIterator[Socket]:
        # The SDK's own `connect` reads the certificates on the event loop for each call, and
        # drops Deepgram's reason for a refusal.
        headers = {"Authorization": f"Token {self.key}"}
        async with connect(self.url + self._path, additional_headers=headers, **options) as socket:
            client = self._client(websocket=socket)

            async def send(message: bytes | str) -> None:
                """Audio, or the name of a control message."""
                if isinstance(message, bytes):
                    await client.send_media(message)
                else:
                    await getattr(client, f"send_{message}")()

            if not self._flux:
                await send(bytes(2 * round(OPENING * LISTENING_RATE)))
            yield Socket(send, client.recv)
