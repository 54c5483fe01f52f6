"""What is at each address."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from voiceagents.server import access, twilio_parameters, twilio_webhook
from voiceagents.server.disclosure import Disclosure
from voiceagents.server.metrics import metrics_route
from voiceagents.server.options import Settings
from voiceagents.server.refusals import Refusal, Refused
from voiceagents.server.static import static_routes
from voiceagents.server.switchboard import Switchboard
from voiceagents.server.twilio_stream import TwilioLine
from voiceagents.server.websocket import OUTPUT_RATES, WebSocketLine
from voiceagents.session.app import VoiceApp

SUBPROTOCOL = "voiceagents"

logger = logging.getLogger("voiceagents")


class VoiceServer(Starlette):
    """The ASGI app that `asgi_app` returns."""

    def __init__(self, app: VoiceApp, settings: Settings, processes: int = 1) -> None:
        self._settings = settings
        self.board = Switchboard(app, settings, processes)
        self._disclosures = {whole: Disclosure(settings, whole=whole) for whole in (False, True)}
        routes: list[BaseRoute] = [
            *static_routes(settings),
            Route("/healthz", self._health),
            WebSocketRoute("/ws", self._call),
        ]
        if settings.metrics:
            routes.append(metrics_route(app, settings))
        if settings.twilio_auth_token:
            routes += [
                Route("/twilio", self._ring, methods=["POST"]),
                WebSocketRoute("/twilio/stream", self._phone_call),
                WebSocketRoute("/twilio/stream/{expires:int}", self._phone_call),
            ]
        super().__init__(
            routes=routes,
            lifespan=self.lifespan,
            exception_handlers={Refused: _refuse, ClientDisconnect: _gone},  # type: ignore[dict-item]
        )

    @property
    def calls(self) -> int:
        return len(self.board.lines)

    @asynccontextmanager
    async def lifespan(self, _: object = None, *, prewarm: bool = True) -> AsyncIterator[None]:
        """Loads the models on entry and ends the calls on exit. Give it to the outer app."""
        self.board.reopen()
        await self.board.load(prewarm=prewarm)
        try:
            yield
        finally:
            await self.drain(0)

    async def drain(self, seconds: float | None = None) -> None:
        """Refuse new calls, and return when the live ones are over, ending them at the deadline."""
        await self.board.drain(self._settings.limits.drain_seconds if seconds is None else seconds)

    async def _health(self, request: Request) -> Response:
        status, body = await self.board.health()
        return JSONResponse(body, status)

    async def _call(self, socket: WebSocket) -> None:
        key = access.offered(socket, "resume") if _is_page(socket) else None
        details = await access.admit(socket, self._settings, resuming=bool(key))
        if key:
            await _accept(socket)
            line = self.board.find(key, details.caller)
            line.resume()
            return await line.carry(socket)
        if (rate := socket.query_params.get("output_rate", "16000")) not in OUTPUT_RATES:
            raise Refused(Refusal.BAD_RATE)
        line = WebSocketLine(
            details,
            self._settings.limits,
            self._disclosures[self._settings.reveal or access.is_developer(socket, self._settings)],
            output_rate=int(rate),
            page=_is_page(socket),
        )
        await self.board.hold(line, socket, partial(_accept, socket))

    async def _ring(self, request: Request) -> Response:
        form = await twilio_webhook.signed_form(request, self._settings)
        told = {name: form[name] for name in (*twilio_webhook.PASSED_ON, "CallSid") if name in form}
        try:
            await self.board.promise(twilio_parameters.details_of(told))
        except Refused as refused:
            logger.warning("Refused a phone call: %s", refused)
            return Response(twilio_webhook.BUSY, media_type="text/xml")
        twiml = twilio_webhook.connect(request, self._settings, form)
        return Response(twiml, media_type="text/xml")

    async def _phone_call(self, socket: WebSocket) -> None:
        twilio_webhook.check_stream(socket, self._settings)
        await self.board.hold(TwilioLine(self._settings.limits), socket, socket.accept)


def _is_page(socket: WebSocket) -> bool:
    return SUBPROTOCOL in socket.scope.get("subprotocols", ())


async def _accept(socket: WebSocket) -> None:
    if socket.application_state is WebSocketState.CONNECTING:
        await socket.accept(SUBPROTOCOL if _is_page(socket) else None)


async def _gone(request: Request, error: Exception) -> Response:
    return Response(status_code=400)


async def _refuse(request: HTTPConnection, error: Exception) -> Response | None:
    assert isinstance(error, Refused)
    refusal = error.refusal
    logger.warning("Refused a request: %s", refusal.message)
    response = JSONResponse(refusal.to_dict(), refusal.status)
    if not isinstance(request, WebSocket):
        return response
    with suppress(WebSocketDisconnect, OSError, RuntimeError):
        # A browser hides a failed handshake from its page, so a page is told over the socket.
        if _is_page(request) and refusal not in (Refusal.UNKNOWN_HOST, Refusal.FOREIGN_ORIGIN):
            await _accept(request)
            await request.send_json(refusal.to_dict())
        elif "websocket.http.response" in request.scope.get("extensions", {}):
            await request.send_denial_response(response)
            return None
        await request.close(refusal.close_code, refusal.message)
    return None
