"""A Realtime session, set up and ready."""

import base64
import json
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

from websockets.exceptions import ConnectionClosed

from voiceagents.toolkit import Service, ServiceError, Socket
from voiceagents_plugins.openai.address import Address

RATE = 24_000
FORMAT = {"type": "audio/pcm", "rate": RATE}

# Errors inside a session have no status, only a code or a type.
_STATUSES = {
    "invalid_api_key": 401,
    "insufficient_quota": 402,
    "session_expired": 408,
    "rate_limit_exceeded": 429,
    "server_error": 500,
}


class Realtime(Service):
    name = "OpenAI"

    def __init__(
        self, address: Address, query: Mapping[str, str], session: Mapping[str, Any], timeout: float
    ) -> None:
        super().__init__(address.url, address.key, address.key_cure, timeout)
        self._address = address
        self._query = query
        self._session = session

    def check(self) -> None:
        self._address.check()

    def prepare(self, tls: ssl.SSLContext) -> None:
        import openai

        sdk = openai.AsyncOpenAI(
            base_url=self._address.url,
            api_key=self.key or "unused",
            http_client=openai.DefaultAsyncHttpxClient(verify=tls),
        )
        self._sdk = sdk.realtime
        # The SDK adds an organisation, a project and custom headers from the environment.
        private = () if self._address.ambient else sdk.default_headers.keys() - {"User-Agent"}
        self._headers: dict[str, Any] = dict.fromkeys(private, openai.omit)
        self._headers["Authorization"] = f"Bearer {self.key}" if self.key else openai.omit

    @asynccontextmanager
    async def open(self, options: dict[str, Any]) -> AsyncIterator[Socket]:
        async with self._sdk.connect(
            extra_query=self._query,
            extra_headers=self._headers,
            websocket_connection_options=cast(Any, options),
        ) as connection:
            # As plain JSON: the typed methods walk the union of all events for each message.

            async def send(event: Mapping[str, Any] | bytes) -> None:
                if isinstance(event, bytes):
                    audio = base64.b64encode(event).decode()
                    event = {"type": "input_audio_buffer.append", "audio": audio}
                await connection.send_raw(json.dumps(event))

            async def receive() -> Any:
                return json.loads(await connection.recv_bytes())

            with suppress(ConnectionClosed):  # the reason is still to be read
                await send({"type": "session.update", "session": self._session})
            while (event := await receive())["type"] != "session.updated":
                if event["type"] == "error":
                    raise failure(self, event["error"])
            yield Socket(send, receive)


def failure(service: Service, error: Mapping[str, Any]) -> ServiceError:
    status = _STATUSES.get(error.get("code") or "") or _STATUSES.get(error.get("type") or "")
    return service.reported(error.get("message") or error.get("code") or error.get("type"), status)
