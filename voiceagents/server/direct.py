"""Hands each WebSocket message to its call as it is read, which ASGI alone cannot.

For every message uvicorn would stop reading the socket, wake a task through a queue, and start
reading again. A call sends fifty messages a second.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame
from websockets.http11 import Request
from websockets.protocol import State

from voiceagents.server.line import DIRECT


class _Bypassed(asyncio.Queue[Any]):
    def __init__(self) -> None:
        super().__init__()
        self.extension: dict[str, Callable[..., None]] = {}

    @property
    def take(self) -> Callable[[Any], None] | None:
        """None while the call is not reading, or has earlier messages to read first."""
        return self.extension.get("take") if self.empty() else None

    def put_nowait(self, item: Any) -> None:
        if item["type"] == "websocket.receive" and (take := self.take):
            try:
                take(item)
            except Exception as error:  # it belongs to the call's task, not to the socket
                super().put_nowait(error)
        else:
            super().put_nowait(item)


class DirectProtocol(WebSocketsSansIOProtocol):
    """An app opts in by setting `"take"`, in the scope's `DIRECT` extension, to a function.

    What that function raises comes out of the app's next `receive`. The extension also has a
    `"ping"` to call, and the function that the app sets as `"pong"` is told of each answer.
    """

    queue: _Bypassed

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.queue = _Bypassed()

    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        if hasattr(self, "scope"):  # a refused handshake has none
            self.scope["extensions"][DIRECT] = self.queue.extension  # type: ignore[assignment]
            self.queue.extension["ping"] = self._ping

    def _ping(self) -> None:
        if self.conn.state is State.OPEN and not self.transport.is_closing():
            self.conn.send_ping(b"")
            self.transport.write(b"".join(self.conn.data_to_send()))

    def handle_pong(self, event: Frame) -> None:
        super().handle_pong(event)
        if pong := self.queue.extension.get("pong"):
            pong()

    async def receive(self) -> Any:
        message: Any = await super().receive()
        if isinstance(message, Exception):
            raise message
        return message

    def send_receive_event_to_app(self) -> None:
        if self.read_paused or not self.queue.take:
            return super().send_receive_event_to_app()
        self.read_paused = True  # so that uvicorn does not pause: nothing will be left waiting
        super().send_receive_event_to_app()
        self.read_paused = False
