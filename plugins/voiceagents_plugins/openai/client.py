"""HTTP to one server. Its libraries are slow to import, so `pool` does that on a thread."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2
from pydantic_core import to_jsonable_python

from voiceagents_plugins.openai.address import Address
from voiceagents_plugins.openai.failures import ServerError, closed, rejection, unreachable
from voiceagents_plugins.openai.http import CONNECT_SECONDS, KEEP_ALIVE_SECONDS, MOST_CONNECTIONS
from voiceagents_plugins.openai.vendors import OPENAI

_HEADERS = {"accept": "application/json", "user-agent": "voiceagents"}


class Response:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.headers: Mapping[str, str] = response.headers
        self._response = response

    @property
    def whole(self) -> bool:
        return self._response.content.is_eof()

    async def read(self) -> bytes:
        return await self._response.content.readany()

    async def release(self) -> None:
        self._response.release()


class Client:
    """Not OpenAI's SDK, which adds two thirds to the processor time of each request.

    It reads the same environment variables. Build it off the event loop.
    """

    def __init__(self, address: Address) -> None:
        self._address = address
        self._url = urlsplit(address.url)
        self._credentials = _credentials(address)
        self._home: object = None
        self._proxy = _proxy(address.url)
        self._tls = httpx2.create_ssl_context()
        self._session: aiohttp.ClientSession | None = None
        self._closed = False
        _form({}, b"")  # pays for lazy imports

    async def send(
        self, path: str, body: Mapping[str, Any] | None, wav: bytes | None = None
    ) -> Response:
        if self._closed:
            raise closed()
        self._session = self._session or self._open()
        data, headers = None, _HEADERS
        if body is not None:
            kind, data = _json(body) if wav is None else _form(body, wav)
            headers = {**headers, "content-type": kind}
        url = self._url._replace(path=self._url.path.rstrip("/") + path).geturl()
        with self.explaining("Cannot reach"):
            response = await self._session.request(
                "POST" if data else "GET", url, data=data, headers=headers, proxy=self._proxy
            )
            if response.status < 300:
                return Response(response)
            async with response:
                said = (await response.read()).decode(errors="replace")
        raise rejection(self._address, response.status, said, response.headers.get("retry-after"))

    def _open(self) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(
            limit=MOST_CONNECTIONS, keepalive_timeout=KEEP_ALIVE_SECONDS, ssl=self._tls
        )
        return aiohttp.ClientSession(
            connector=connector,
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),  # `Server` has deadlines
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[self._sign],
        )

    async def _sign(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """On a redirect to another server, aiohttp would hold back only `Authorization`."""
        origin = request.url.scheme, request.url.host, request.url.port
        self._home = self._home or origin  # the first request cannot be a redirected one
        if origin == self._home:
            request.headers.update(self._credentials)
        return await send(request)

    @contextmanager
    def explaining(self, trouble: str) -> Iterator[None]:
        try:
            yield
        except aiohttp.InvalidURL:  # its text is the URL, with any password
            raise ServerError(
                f"{trouble} {self._address}: its address, its proxy's or one that it redirects to "
                f"is malformed. Check {self._address.where_set}, HTTPS_PROXY and HTTP_PROXY."
            ) from None
        except aiohttp.ClientError as error:
            # Its text would name the address, with any password for it or for a proxy.
            said = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
            raise unreachable(self._address, trouble, said or type(error).__name__) from None

    async def aclose(self) -> None:
        self._closed = True
        if self._session:
            await self._session.close()


def _credentials(address: Address) -> dict[str, str]:
    headers = {}
    if address.ambient and address.vendor is OPENAI:
        headers["openai-organization"] = os.environ.get("OPENAI_ORG_ID", "")
        headers["openai-project"] = os.environ.get("OPENAI_PROJECT_ID", "")
        for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines():
            name, _, value = line.partition(":")
            headers[name.strip().lower()] = value.strip()
        headers.pop("content-type", None)  # each request has its own
    if address.vendor.key_header:
        headers[address.vendor.key_header] = address.key
    else:  # a user and password in the address take the key's place
        keyed = address.key and "@" not in urlsplit(address.url).netloc
        headers["authorization"] = f"Bearer {address.key}" if keyed else ""
    return {name: value for name, value in headers.items() if name and value}


def _proxy(url: str) -> str | None:
    """Looked up once. Left to aiohttp, it would cost each request a hop to a thread."""
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    if any(_exempts(entry, parts.hostname or "") for entry in proxies.get("no", "").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _exempts(entry: str, host: str) -> bool:
    """The forms in `NO_PROXY` that urllib passes over: wildcards, URLs, networks and IPv6."""
    entry = entry.strip().lower()
    with suppress(ValueError):
        if "://" in entry:
            return urlsplit(entry).hostname == host
        return ip_address(host) in ip_network(entry, strict=False)
    return entry.startswith("*") and host.endswith(entry[1:])


def _json(body: Mapping[str, Any]) -> tuple[str, bytes]:
    return "application/json", json.dumps(body, default=to_jsonable_python).encode()


def _form(body: Mapping[str, Any], wav: bytes) -> tuple[str, bytes]:
    """In one piece, where aiohttp's own form would take three writes for each field."""
    fields: dict[str, list[Any]] = {}

    def add(name: str, value: Any) -> None:
        if isinstance(value, Mapping):
            for key, item in value.items():
                add(f"{name}[{key}]" if name else key, item)
        elif isinstance(value, list | tuple):
            for item in value:
                add(f"{name}[]", item)
        elif value is not None:
            fields.setdefault(name, []).append(value)

    add("", body)
    form = httpx2.Request("POST", "", data=fields, files={"file": ("speech.wav", wav, "audio/wav")})
    return form.headers["content-type"], form.read()
