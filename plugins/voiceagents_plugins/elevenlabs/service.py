"""The connection and its errors. ElevenLabs' SDK has no asynchronous client for these sockets."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from websockets.asyncio.client import connect

from voiceagents.toolkit import Service, ServiceError, Socket

# Errors carry a WebSocket close code, so the nearest HTTP status is found by a part of the name.
STATUSES = {
    **dict.fromkeys(("api_key", "authentication", "permission", "unusual_activity"), 401),
    **dict.fromkeys(("quota", "payment", "credits"), 402),
    **dict.fromkeys(("concurrent", "rate_limit", "max_active"), 429),
    "timeout": 408,
    **dict.fromkeys(("busy", "internal"), 503),
}
SERVER_FAULT = 1011


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception | str:
        return exc  # the key's header would follow it to any host


class ElevenLabs(Service):
    name = "ElevenLabs"

    def __init__(self, path: str, *settings: Any) -> None:
        super().__init__(*settings)
        self._path = path

    def failure(self, message: Any) -> ServiceError:
        name = str(message["error"])
        status = next((status for part, status in STATUSES.items() if part in name), None)
        if message.get("code") == SERVER_FAULT:
            status = status or 500
        return self.reported(f"{name}, {message.get('message', 'no message')}", status)

    @asynccontextmanager
    async def open(self, options: dict[str, Any]) -> AsyncIterator[Socket]:
        headers = {"xi-api-key": self.key}
        async with _Connect(self.url + self._path, additional_headers=headers, **options) as socket:

            async def send(message: Any) -> None:
                await socket.send(json.dumps(message))

            async def receive() -> Any:
                message = json.loads(await socket.recv())
                if message.get("error"):  # the socket is closed after it
                    raise self.failure(message)
                return message

            yield Socket(send, receive)
