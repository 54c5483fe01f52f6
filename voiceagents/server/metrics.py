"""`/metrics`: on the server, or on a port of its own for a process that has no server."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import uvicorn
from prometheus_client import REGISTRY, CollectorRegistry
from prometheus_client.exposition import choose_encoder
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from voiceagents.errors import ConfigError
from voiceagents.server import access
from voiceagents.server.options import MAKE_A_TOKEN, Settings
from voiceagents.server.quiet_uvicorn import QUIET, QuietUvicorn
from voiceagents.server.refusals import Refused
from voiceagents.server.run import listen
from voiceagents.session.app import VoiceApp
from voiceagents.telemetry.metrics import Metrics


def metrics_route(app: VoiceApp, settings: Settings) -> Route:
    """The app's calls are counted from now on."""
    if Metrics not in (observers := app.options.get("observers", ())):
        app.options["observers"] = [*observers, Metrics]

    def scrape(request: Request) -> Response:  # plain, so that Starlette gives it a thread
        try:
            access.admit_operator(request, settings)
        except Refused as refused:
            return JSONResponse(refused.refusal.to_dict(), refused.refusal.status)
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        registry = REGISTRY
        if os.getenv("PROMETHEUS_MULTIPROC_DIR"):  # any one process answers for them all
            MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
        return Response(encode(registry), media_type=media_type)

    return Route("/metrics", scrape)


@asynccontextmanager
async def serve_metrics(
    app: VoiceApp,
    *,
    host: str = "127.0.0.1",
    port: int,
    health: Callable[[], tuple[int, dict[str, object]]] | None = None,
) -> AsyncIterator[int]:
    """Serve `/metrics` for as long as the block runs, and give the port.

    `health` gives the status and body of `/healthz`, which needs no token.
    """

    async def report_health(request: Request) -> Response:
        assert health
        status, body = health()
        return JSONResponse(body, status)

    settings = Settings()
    if not (health or settings.token or access.is_loopback(host)):
        raise ConfigError(f"On '{host}' anyone could read the metrics. {MAKE_A_TOKEN}")
    with listen(host, port) as listener:
        routes = [metrics_route(app, settings)]
        site = Starlette(routes=[*routes, Route("/healthz", report_health)] if health else routes)
        web = QuietUvicorn(uvicorn.Config(site, ws="none", **QUIET))
        running = asyncio.create_task(web.serve([listener]))
        try:
            yield listener.getsockname()[1]
        finally:
            web.should_exit = True
            await running
