"""A vendor's WebSocket endpoint, and what can go wrong with it."""

import asyncio
import logging
import os
import ssl
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from websockets.exceptions import InvalidStatus

from voiceagents.errors import ConfigError, ModelError, describe
from voiceagents.logs import get_logger
from voiceagents.toolkit.quoting import error_summary, without_key
from voiceagents.toolkit.tls import tls_context

TIMEOUT = 5.0  # seconds
LARGEST_MESSAGE = 16 << 20  # bytes
MISREAD = (LookupError, TypeError, ValueError, AttributeError)  # from a message of another shape

_wire_log = get_logger("voiceagents.websockets")
_wire_log.setLevel(logging.INFO)  # at DEBUG, `websockets` logs the key


class ServiceError(ModelError):
    """If it is `passing`, another try may work."""

    def __init__(self, message: str, *, passing: bool, status: int | None = None) -> None:
        super().__init__(message)
        self.passing = passing
        self.status = status


class Stall(ServiceError):
    """No message came in time."""


class Socket(NamedTuple):
    """An open connection, whose messages are in whatever form the plugin chooses."""

    send: Callable[[Any], Awaitable[None]]
    receive: Callable[[], Awaitable[Any]]


class Service(ABC):
    """How to connect to a vendor, and how to word its failures."""

    name: str
    keep_alive: Any = None
    """A message for a service that WebSocket pings do not keep open."""
    opening_seconds = 0.0
    """How much audio `open` sends."""

    def __init__(self, url: str, key: str, key_cure: str, timeout: float) -> None:
        if not timeout > 0:
            raise ConfigError("timeout is in seconds, and must be above 0.")
        self.url = url.rstrip("/").replace("http", "ws", url.startswith("http"))
        self.key = key
        self.key_cure = key_cure
        self.timeout = timeout
        self._options: dict[str, Any] = {}
        self._preparing = threading.Lock()

    def prepare(self, tls: ssl.SSLContext) -> None:
        """Import the SDK and make its client. It runs on a thread."""

    @abstractmethod
    def open(self, options: dict[str, Any]) -> AbstractAsyncContextManager[Socket]:
        """A connection that is ready for use. `options` are for `websockets`."""

    def check(self) -> None:
        if not self.key or not (self.key.isascii() and self.key.isprintable()):
            raise ModelError(f"{self.name} needs an API key. {self.key_cure}")

    async def options(self) -> dict[str, Any]:
        if not self._options:
            self.check()
            await asyncio.to_thread(self._prepare_once)
        return dict(self._options)

    def _prepare_once(self) -> None:
        with self._preparing:  # several connections begin together
            if self._options:
                return
            self.prepare(tls := tls_context())
            self._options = {
                "logger": _wire_log,
                "compression": None,
                "max_size": LARGEST_MESSAGE,
                "close_timeout": 1,
                "max_queue": None,  # or unread audio would hold up the closing handshake
                **({"ssl": tls} if self.url.startswith("wss") else {}),
            }

    def reported(self, said: object, status: int | None = None) -> ServiceError:
        """An error in the service's own words. `status` is HTTP's, or the nearest to it."""
        if status in (401, 403):
            cure = self.key_cure
        elif status in (402, 429):
            cure = "Check the account's credit and its limit of concurrent requests."
        elif status and status >= 500:
            cure = "Try again, or put another provider behind it with Fallback."
        else:
            cure = "Check the model's name and the settings."
        passing = status is not None and (status in (408, 429) or status >= 500)
        message = f"{self.name} reported: {self._quote(said)}. {cure}"
        return ServiceError(message, passing=passing, status=status)

    def unreadable(self, error: Exception) -> ServiceError:
        return self.reported(f"a message that is not its API's, {error!r}")

    def stalled(self) -> Stall:
        cure = "Check the network, or raise timeout=."
        return Stall(f"{self.name} did not answer in {self.timeout:g} s. {cure}", passing=True)

    def closed(self) -> ModelError:
        return ModelError(f"The {self.name} model was closed in use. Close it after its calls.")

    def explain(self, error: BaseException) -> ModelError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ModelError):
            return error
        if isinstance(error, TimeoutError):
            return self.stalled()
        if isinstance(error, InvalidStatus):
            status, body = error.response.status_code, bytes(error.response.body or b"")
            # Deepgram may give its reason in a header alone.
            said = body.decode(errors="replace") or error.response.headers.get("dg-error", "")
            return self.reported(f"{status}, {self._quote(said)}", status)
        return ServiceError(
            f"The connection to {self.name} failed ({self._quote(describe(error))}). "
            "Check the network, and base_url=.",
            passing=True,
        )

    def _quote(self, said: object) -> str:
        return error_summary(without_key(str(said), self.key))


def credentials(
    vendor: str, usual: str, base_url: str | None, api_key: str | None
) -> tuple[str, str, str]:
    """The address, the key and the cure for a bad one.

    The environment's key goes only to the vendor's domain and to the environment's address.
    """
    prefix = vendor.upper()
    ambient = os.environ.get(f"{prefix}_BASE_URL", "").strip()
    url = (base_url or ambient or usual).strip()
    parts = urlsplit(url)
    if parts.scheme not in ("ws", "wss", "http", "https") or not parts.hostname:
        raise ConfigError(f"{vendor}'s address is not a URL. Give one like {usual}.")
    if url == ambient or (parts.scheme in ("wss", "https") and _is_vendors(parts.hostname, usual)):
        key = os.environ.get(f"{prefix}_API_KEY", "") if api_key is None else api_key
        return url, key.strip(), f"Set {prefix}_API_KEY to a valid key, or pass api_key=."
    cure = f"Pass api_key=; {prefix}_API_KEY goes only to {vendor} and to {prefix}_BASE_URL."
    return url, (api_key or "").strip(), cure


def _is_vendors(host: str, usual: str) -> bool:
    """The usual host, or where that is api.DOMAIN, any under the domain, such as a region's."""
    own = urlsplit(usual).hostname or ""
    first, _, domain = own.partition(".")
    return host == own or (first == "api" and "." in domain and host.endswith(f".{domain}"))
