"""Running uvicorn, and stopping it only when the calls are over."""

import asyncio
import gc
import logging
import socket
from collections.abc import Callable
from functools import partial

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from voiceagents.server.flood_guard import guarded_protocol
from voiceagents.server.front import take_from_front
from voiceagents.server.options import Settings
from voiceagents.server.processes import started
from voiceagents.server.quiet_uvicorn import QUIET, QuietUvicorn
from voiceagents.server.routes import VoiceServer
from voiceagents.session.app import VoiceApp
from voiceagents.signals import on_signals
from voiceagents.streams import alongside

logger = logging.getLogger("voiceagents")


async def run_web_server(
    app: VoiceApp,
    settings: Settings,
    listener: socket.socket | None,
    on_ready: Callable[[], None] = lambda: None,
    processes: int = 1,
) -> None:
    """With no `listener`, this is one of several `processes`, and their front sends it work."""
    server = VoiceServer(app, settings, processes)
    config = uvicorn.Config(
        server if listener else partial(_one_request, server),
        interface="asgi3",
        ws=guarded_protocol(settings.limits),
        ws_max_size=settings.limits.message_bytes,
        ws_per_message_deflate=False,  # audio does not shrink, and it costs CPU and memory
        **QUIET,
    )
    web, stopping = QuietUvicorn(config), asyncio.Event()
    async with server.lifespan(prewarm=False), alongside() as start:
        gc.freeze()  # or each full collection walks the libraries' objects, and stalls every call
        running = asyncio.create_task(web.serve([listener] if listener else []))
        running.add_done_callback(lambda _: stopping.set())
        if not listener:
            start(partial(take_from_front, server.board, web.adopt))
        try:
            with on_signals(lambda _: stopping.set(), "SIGTERM"):
                await app.load()  # early callers need not wait for the fixed phrases
                on_ready()
                with started():
                    await stopping.wait()
                    logger.info("Taking no new calls, and waiting for %d to end.", server.calls)
                    await server.drain()
        finally:
            # Not a TaskGroup: when we are cancelled, uvicorn must live to deliver the goodbyes.
            try:
                await server.drain(0)
            finally:
                gc.unfreeze()
                web.should_exit = True
                await running


async def _one_request(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """A proxy would reuse the connection, and its next request would go round the front."""

    async def closing(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message.get("headers", ()), (b"connection", b"close")]
        await send(message)

    await app(scope, receive, closing if scope["type"] == "http" else send)
