"""uvicorn as a guest in our process: it leaves signals and logging alone."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import uvicorn

from voiceagents.server.request_deadline import DeadlineProtocol

QUIET: dict[str, Any] = {
    "http": DeadlineProtocol,
    "proxy_headers": False,
    "server_header": False,
    "lifespan": "off",
    "log_config": None,
    "log_level": "warning",
    "access_log": False,
    "timeout_graceful_shutdown": 1,
}


class QuietUvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Its own handlers would cut every call at once."""
        yield

    async def adopt(self, connection: socket.socket) -> None:
        """Serve a connection that another process accepted."""
        protocol = partial(DeadlineProtocol, self.config, self.server_state, self.lifespan.state)
        with suppress(OSError):  # the peer has gone
            await asyncio.get_running_loop().connect_accepted_socket(protocol, connection)
