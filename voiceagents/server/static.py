"""The files of the call page, and of the client module that it shares with other sites' pages."""

from functools import partial
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from voiceagents.server import access
from voiceagents.server.options import Settings

HERE = Path(__file__).parent
# Not the system's table, in which `.js` may be plain text.
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".ts": "text/plain",
    ".svg": "image/svg+xml",
}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
# Any site may load the module, which holds no secret. Who may call is checked at the socket.
FOLDERS = {"page": HEADERS, "client": HEADERS | {"Access-Control-Allow-Origin": "*"}}


def static_routes(settings: Settings) -> list[Route]:
    async def send(path: Path, request: Request) -> Response:
        access.check_host(request, settings)
        headers = FOLDERS[path.parent.name]
        return FileResponse(path, headers=headers, media_type=MEDIA_TYPES[path.suffix])

    return [
        Route("/", partial(send, HERE / "page" / "index.html")),
        *(
            Route(f"/{folder}/{path.name}", partial(send, path))
            for folder in FOLDERS
            for path in (HERE / folder).iterdir()
            if path.suffix in MEDIA_TYPES
        ),
    ]
