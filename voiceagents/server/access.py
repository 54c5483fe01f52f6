"""Who may call, and who is the developer: the checks on Host, Origin and the keys."""

import hmac
import ipaddress
from dataclasses import replace
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from voiceagents.server.options import Settings, origin_of
from voiceagents.server.refusals import Refusal, Refused
from voiceagents.server.tokens import read_token
from voiceagents.streams import invoke
from voiceagents.transports.base import CallDetails

PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip", "cf-connecting-ip")


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"


def _host_name(request: HTTPConnection) -> str:
    return urlsplit(origin_of(f"http://{request.headers.get('host', '')}") or "").hostname or ""


def offered(request: HTTPConnection, name: str) -> str | None:
    """The value of a `name.value` subprotocol: the one header that a page can set."""
    pairs = (protocol.partition(".") for protocol in request.scope.get("subprotocols", ()))
    return next((value for key, _, value in pairs if key == name), None)


def check_host(request: HTTPConnection, settings: Settings) -> None:
    """Another site can point its own name at this server, but it cannot own an address."""
    name = _host_name(request)
    if not (name in ("localhost", urlsplit(settings.public_url or "").hostname) or _address(name)):
        raise Refused(Refusal.UNKNOWN_HOST)


def _check_origin(request: HTTPConnection, settings: Settings) -> None:
    if (origin := request.headers.get("origin")) is None:  # browsers always send it
        return
    scheme = "https" if request.scope["scheme"] == "wss" else "http"
    allowed = [settings.public_url or "", *settings.origins]
    # A public host's scheme is the one in the public URL, whatever the proxy speaks to us.
    if _host_name(request) != urlsplit(settings.public_url or "").hostname:
        allowed.append(f"{scheme}://{request.headers['host']}")
    if origin not in map(origin_of, allowed):
        raise Refused(Refusal.FOREIGN_ORIGIN)


def _is_local(request: HTTPConnection) -> bool:
    """A proxy or tunnel on this machine also connects from loopback, so look for its traces."""
    return (
        request.client is not None
        and is_loopback(request.client.host)
        and is_loopback(_host_name(request))
        and not any(name.startswith(PROXY_HEADERS) for name in request.headers)
    )


def _presented(request: HTTPConnection, subprotocol: str, header: str | None) -> bytes:
    """A secret, and never from the URL, which servers and proxies write to their logs."""
    if header is not None:
        return header.encode("latin-1")
    try:
        return bytes.fromhex(offered(request, subprotocol) or "")
    except ValueError:
        return b""


def _token(request: HTTPConnection) -> bytes:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    return _presented(request, "token", bearer if scheme.lower() == "bearer" else None)


def _matches(given: bytes, secret: str | None) -> bool:
    return hmac.compare_digest(given, secret.encode()) if secret else False


def is_developer(request: HTTPConnection, settings: Settings) -> bool:
    """Only the key proves it. A caller who comes through a proxy can look local."""
    given = _presented(request, "developer", request.headers.get("x-developer-key"))
    return _matches(given, settings.developer_key)


async def admit(request: HTTPConnection, settings: Settings, *, resuming: bool) -> CallDetails:
    """One who is `resuming` must also have the call's key, so their token may have expired."""
    check_host(request, settings)
    _check_origin(request, settings)
    details = await _identify(request, settings, resuming)
    return replace(details, metadata={"query": dict(request.query_params), **details.metadata})


async def _identify(request: HTTPConnection, settings: Settings, resuming: bool) -> CallDetails:
    if settings.signing_key and (
        signed := read_token(_token(request), settings.signing_key, may_be_expired=resuming)
    ):
        return signed
    if settings.authorize:
        details = await invoke(settings.authorize, request)
        if not isinstance(details, CallDetails):
            raise Refused(Refusal.NOT_AUTHORIZED)
        return details
    _check_token(request, settings)
    return CallDetails()


def admit_operator(request: HTTPConnection, settings: Settings) -> None:
    """`authorize` and call tokens let in callers, and figures about all calls are not theirs."""
    check_host(request, settings)
    _check_origin(request, settings)
    if not _matches(_token(request), settings.developer_key):
        _check_token(request, settings)


def _check_token(request: HTTPConnection, settings: Settings) -> None:
    if settings.token or settings.signing_key:
        if not _matches(_token(request), settings.token):
            raise Refused(Refusal.BAD_TOKEN)
    elif not (settings.local_only and _is_local(request)):
        raise Refused(Refusal.NOT_LOCAL)
