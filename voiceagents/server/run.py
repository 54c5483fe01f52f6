"""The server on a port of its own."""

import logging
import socket
from functools import cache, partial
from typing import Unpack

from voiceagents.errors import ConfigError
from voiceagents.server.options import MAKE_A_TOKEN, ServerOptions, Settings
from voiceagents.session.app import VoiceApp

STALLED_MS = 60_000

logger = logging.getLogger("voiceagents")


async def serve(
    app: VoiceApp, *, host: str = "127.0.0.1", port: int = 8000, **options: Unpack[ServerOptions]
) -> None:
    """Load the models, then take calls. SIGTERM lets live calls finish; cancelling ends them."""
    from voiceagents.server.web_server import run_web_server  # `import voiceagents` stays quick

    settings = _settings_for(host, options)
    with listen(host, port) as listener:
        await run_web_server(app, settings, listener, partial(_announce, listener, settings))


async def serve_in_processes(
    app: VoiceApp, count: int, *, host: str, port: int, **options: Unpack[ServerOptions]
) -> None:
    """`serve` for the command line, which is run again for each of `count` processes."""
    from voiceagents.server.front import Front
    from voiceagents.server.processes import Processes, this_copy
    from voiceagents.server.web_server import run_web_server

    settings, processes = _settings_for(host, options), Processes(count)
    if this_copy() is not None:
        return await run_web_server(app, settings, None, processes=count)
    if not hasattr(socket, "send_fds"):
        raise ConfigError(
            "On this system processes cannot share a port. Start one server for each port, "
            "with a proxy in front of them."
        )
    with listen(host, port) as listener:
        front = Front(processes, cache(partial(_announce, listener, settings)))
        await front.run(listener, {"VOICEAGENTS_DEVELOPER_KEY": settings.developer_key or ""})


def _settings_for(host: str, options: ServerOptions) -> Settings:
    from voiceagents.server.access import is_loopback

    settings, local = Settings(**options), is_loopback(host)
    if not (local or settings.guarded):
        raise ConfigError(f"On '{host}' anyone could call and spend your credit. {MAKE_A_TOKEN}")
    return settings.with_developer_key() if local and "reveal" not in options else settings


def _announce(listener: socket.socket, settings: Settings) -> None:
    host, port = listener.getsockname()[:2]
    host = f"[{host}]" if ":" in host else host
    logger.info("Ready: %s", settings.link(f"http://{host}:{port}"))


def listen(host: str, port: int) -> socket.socket:
    """The port is ours from here on. Callers who come before the models are loaded wait."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise ConfigError(
            f"Cannot listen on {host}:{port} ({error}). Try another --port or --host."
        ) from error
    # Accepted sockets inherit these. asyncio leaves Nagle's algorithm on for a socket made this
    # way, and it would hold a reply's first audio until the event before it was acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # or a peer that never reads keeps its socket for ever
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALLED_MS)
    return listener
