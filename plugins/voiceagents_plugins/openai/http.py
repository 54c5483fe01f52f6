"""What `Server` needs of an HTTP library."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

CONNECT_SECONDS = 3.0
KEEP_ALIVE_SECONDS = 120.0
MOST_CONNECTIONS = 1000


class Response(Protocol):
    headers: Mapping[str, str]

    @property
    def whole(self) -> bool:
        """All of the body has arrived, though some may be unread."""

    async def read(self) -> bytes:
        """The next bytes to arrive; none at the end."""

    async def release(self) -> None:
        """This closes the connection if the body is unfinished."""


class Client(Protocol):
    async def send(
        self, path: str, body: Mapping[str, Any] | None, wav: bytes | None = None
    ) -> Response:
        """A GET, a JSON POST or an upload. The answer's body is left unread."""

    def explaining(self, trouble: str) -> AbstractContextManager[None]:
        """Turns the library's errors into ours, without their causes, which can hold headers."""

    async def aclose(self) -> None: ...
