"""Running uvicorn, and stopping it only when the calls are over."""

import asyncio
import gc
import logging
import socket

import uvicorn

from voiceagents.server.flood_guard import guarded_protocol
from voiceagents.server.options import Settings
from voiceagents.server.quiet_uvicorn import QUIET, QuietUvicorn
from voiceagents.server.routes import VoiceServer
from voiceagents.session.app import VoiceApp
from voiceagents.signals import on_signals

logger = logging.getLogger("voiceagents")


async def run_web_server(app: VoiceApp, listener: socket.socket, settings: Settings) -> None:
    server = VoiceServer(app, settings)
    config = uvicorn.Config(
        server,
        ws=guarded_protocol(settings.limits),
        ws_max_size=settings.limits.message_bytes,
        ws_per_message_deflate=False,  # audio does not shrink, and it costs CPU and memory
        **QUIET,
    )
    web, stopping = QuietUvicorn(config), asyncio.Event()
    async with server.lifespan(prewarm=False):
        gc.freeze()  # or each full collection walks the libraries' objects, and stalls every call
        running = asyncio.create_task(web.serve([listener]))
        running.add_done_callback(lambda _: stopping.set())
        try:
            with on_signals(lambda _: stopping.set(), "SIGTERM"):
                await app.load()  # early callers need not wait for the fixed phrases
                host, port = listener.getsockname()[:2]
                logger.info("Ready: http://%s:%d", f"[{host}]" if ":" in host else host, port)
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
