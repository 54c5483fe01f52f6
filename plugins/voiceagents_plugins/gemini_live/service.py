"""The Live API's endpoint, through Google's SDK."""

import copy
import os
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, Self

from websockets.exceptions import ConnectionClosed

from voiceagents import ConfigError, ModelError
from voiceagents.toolkit import Service, Socket, credentials, get_logger

URL = "https://generativelanguage.googleapis.com"
LARGEST_MESSAGE = 16 << 20  # bytes

# It says what went wrong only as it closes. The first of these in its reason decides.
_STATUSES = {
    "api key": 401,
    "permission": 403,
    "quota": 429,
    "exhausted": 429,
    "not found": 404,
    "goaway": 408,
    "aborted": 408,
}
_REFUSALS = (1003, 1007, 1008, 1009)  # WebSocket's codes for a message that will not do


class Live(Service):
    name = "Gemini"

    def __init__(
        self, model: str, base_url: str | None, api_key: str | None, timeout: float
    ) -> None:
        usual = os.environ.get("GOOGLE_GEMINI_BASE_URL", "").strip() or URL
        url, key, cure = credentials("Gemini", usual, base_url, api_key)
        if not url.startswith("https://"):
            raise ConfigError("Google's SDK connects only with TLS. Give an https:// address.")
        if not key and api_key is None and url == usual:
            key = os.environ.get("GOOGLE_API_KEY", "").strip()
        super().__init__(url, key, cure, timeout)
        self._base_url = url.rstrip("/")
        self._model = model
        self._config: Mapping[str, Any] = {}

    def configured(self, config: Mapping[str, Any]) -> Self:
        """A session's settings are fixed as it opens."""
        other = copy.copy(self)
        other._config = config
        return other

    def prepare(self, tls: ssl.SSLContext) -> None:
        from google import genai

        socket = {
            "ssl": tls,
            "logger": get_logger("voiceagents.websockets"),  # which never logs the key
            "compression": None,
            "max_size": LARGEST_MESSAGE,
            "max_queue": None,
            "close_timeout": 1,
        }
        self._client = genai.Client(
            vertexai=False,
            api_key=self.key,
            http_options={
                "base_url": self._base_url,
                "client_args": {"verify": tls},
                "async_client_args": socket,
            },
        )

    @asynccontextmanager
    async def open(self, options: dict[str, Any]) -> AsyncIterator[Socket]:
        """A message to send is the name of one of the SDK's `send_` methods, and its keywords."""
        config: Any = dict(self._config)
        async with self._client.aio.live.connect(model=self._model, config=config) as session:

            async def send(message: tuple[str, dict[str, Any]]) -> None:
                await getattr(session, f"send_{message[0]}")(**message[1])

            async def messages() -> AsyncIterator[Any]:
                while True:  # the SDK's stream ends with each turn
                    async for message in session.receive():
                        yield message

            stream = messages()
            yield Socket(send, lambda: anext(stream))

    def explain(self, error: BaseException) -> ModelError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ConnectionClosed) and error.rcvd:  # while the SDK was sending
            code, said = error.rcvd.code, error.rcvd.reason
        elif type(error).__module__ == "google.genai.errors" and hasattr(error, "details"):
            code, said = getattr(error, "code", None) or 500, error.details
        else:
            return super().explain(error)
        status = next((n for words, n in _STATUSES.items() if words in str(said).lower()), None)
        return self.reported(
            f"{code}, {said or 'no reason'}",
            status or (400 if code in _REFUSALS else 503 if code >= 1000 else code),
        )
