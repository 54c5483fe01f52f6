"""A LiveKit server's address and keys, which must stay out of every message."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from livekit.api import AccessToken, ListRoomsRequest, LiveKitAPI, ServerError

from voiceagents import ConfigError, VoiceAgentsError
from voiceagents.toolkit import get_logger, hide_secrets, tls_context

API_TIMEOUT = 10.0  # seconds, as in the SDK

_SCHEMES = {"ws": "ws", "wss": "wss", "http": "ws", "https": "wss"}


class LiveKitError(VoiceAgentsError):
    """The server cannot be reached, or refused a request."""


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = hide_secrets(record.getMessage()), None
    return True


# The SDK's native code logs whole signalling messages, and some of them carry tokens.
get_logger("livekit").addFilter(_redact_record)


class Server:
    """What is left out comes from `LIVEKIT_URL`, `LIVEKIT_API_KEY` and `LIVEKIT_API_SECRET`."""

    def __init__(
        self, url: str | None = None, api_key: str | None = None, api_secret: str | None = None
    ) -> None:
        given = {"LIVEKIT_URL": url, "LIVEKIT_API_KEY": api_key, "LIVEKIT_API_SECRET": api_secret}
        found = {name: (value or os.environ.get(name, "")).strip() for name, value in given.items()}
        if missing := [name for name, value in found.items() if not value]:
            raise ConfigError(
                f"Not set: {', '.join(missing)}. Export your LiveKit project's values; for "
                "`livekit-server --dev`, the URL is ws://127.0.0.1:7880 and it prints its keys."
            )
        url, self._key, self._secret = found.values()
        self.url = _socket_url(url)

    def __repr__(self) -> str:
        return f"Server({self.url!r})"

    async def http(self, timeout: float | None = None) -> aiohttp.ClientSession:
        """With the system's certificates, and through HTTPS_PROXY unless NO_PROXY says not."""
        limit, parts = aiohttp.ClientTimeout(total=timeout), urlsplit(self.url)
        if parts.scheme != "wss":
            return aiohttp.ClientSession(timeout=limit)
        direct = await asyncio.to_thread(proxy_bypass, parts.netloc)
        connector = aiohttp.TCPConnector(ssl=await asyncio.to_thread(tls_context))
        proxy = None if direct else getproxies().get("https")
        return aiohttp.ClientSession(connector=connector, proxy=proxy, timeout=limit)

    @asynccontextmanager
    async def api(self) -> AsyncIterator[LiveKitAPI]:
        """A client of the server's own API, for `async with`."""
        async with await self.http(API_TIMEOUT) as http:
            yield LiveKitAPI(self.url, self._key, self._secret, session=http)

    def token(self) -> AccessToken:
        """A token with no grants yet."""
        return AccessToken(self._key, self._secret)

    async def check(self) -> None:
        """Raise `LiveKitError` unless the server answers and accepts the keys."""
        with self.explained():
            async with self.api() as client:
                await client.room.list_rooms(ListRoomsRequest(names=["voiceagents"]))

    @contextmanager
    def explained(self) -> Iterator[None]:
        """The original error is dropped, because it holds the request's headers."""
        try:
            yield
        except (ServerError, aiohttp.ClientResponseError) as error:
            if error.status in (401, 403):
                raise LiveKitError(
                    f"LiveKit at {self.url} refused the keys. Check LIVEKIT_API_KEY, "
                    "LIVEKIT_API_SECRET and this machine's clock."
                ) from None
            raise LiveKitError(
                f"{self.url} answered with HTTP {error.status}. "
                "Check that LIVEKIT_URL names a running LiveKit server."
            ) from None
        except (aiohttp.ClientError, OSError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise LiveKitError(
                f"Cannot reach LiveKit at {self.url} ({cause}). "
                "Start the server, or check LIVEKIT_URL."
            ) from None


def _socket_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        plain = parts.hostname and parts.port != 0 and not (parts.query or "@" in parts.netloc)
    except ValueError:
        plain = False
    if not plain or parts.scheme not in _SCHEMES:
        # The value is not repeated: it may be a secret that was put in the wrong variable.
        raise ConfigError("LIVEKIT_URL is not a plain address. Give ws://HOST:PORT or wss://HOST.")
    return f"{_SCHEMES[parts.scheme]}://{parts.netloc}{parts.path.rstrip('/')}"
