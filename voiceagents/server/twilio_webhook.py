"""Twilio's side of the door: its signature, and the TwiML that answers a call."""

import base64
import hmac
import re
import time
from collections.abc import Iterable, Mapping
from urllib.parse import parse_qsl, urlsplit
from xml.etree.ElementTree import Element, SubElement, tostring

from starlette.requests import HTTPConnection, Request

from voiceagents.server import twilio_parameters
from voiceagents.server.options import Settings
from voiceagents.server.refusals import Refusal, Refused

PASSED_ON = ("From", "To", "Direction", "CallerName", "ForwardedFrom")
DIGESTS = {"HMAC_SHA1": "sha1", "HMAC_SHA256": "sha256"}
LARGEST_FORM = 64 * 1024
STREAM_URL_SECONDS = 120
BUSY = '<Response><Reject reason="busy"/></Response>'
# XML cannot hold most of these even as references, and ElementTree writes them as they are.
_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def _split_path(request: HTTPConnection) -> tuple[str, str]:
    """Into the prefix that the app is mounted under, and the rest."""
    prefix, twilio, rest = request.scope["path"].rpartition("/twilio")
    return prefix, twilio + rest


def _base_url(request: HTTPConnection, settings: Settings) -> str:
    """The app's address as Twilio knows it. Headers will do, since the signature covers it."""
    if settings.public_url:
        return settings.public_url.rstrip("/")
    host = request.headers.get("x-forwarded-host") or request.headers.get("host", "")
    return f"https://{host.partition(',')[0].strip()}{_split_path(request)[0]}"


def _signing(request: HTTPConnection, settings: Settings) -> tuple[bytes, str]:
    """The key and the hash. A request that is signed with a shared key says so, and how."""
    assert settings.twilio_auth_token
    header = request.headers.get("x-twilio-webhooks-signature-settings", "")
    parts = (part.partition("=") for part in header.split(","))
    named = {name.strip(): value.strip() for name, _, value in parts}
    if not (digest := DIGESTS.get((named.get("algorithm") or "HMAC_SHA1").upper())):
        raise Refused(Refusal.BAD_SIGNATURE)
    shared = settings.twilio_shared_key if header else None
    return (shared or settings.twilio_auth_token).encode(), digest


def _check(
    request: HTTPConnection, settings: Settings, url: str, form: Iterable[tuple[str, str]] = ()
) -> None:
    key, digest = _signing(request, settings)
    given = request.headers.get("x-twilio-signature", "")
    fields = "".join(name + value for name, value in sorted(set(form)))
    try:
        parts = urlsplit(url)
    except ValueError:
        raise Refused(Refusal.BAD_SIGNATURE) from None
    # Twilio signs some URLs with the port and some without, and a stream's with a final slash.
    hosts = {parts.netloc, parts.hostname or "", f"{parts.hostname}:443"}
    paths = {parts.path, parts.path + "/"}
    for each in (parts._replace(netloc=h, path=p).geturl() for h in hosts for p in paths):
        expected = base64.b64encode(hmac.digest(key, (each + fields).encode(), digest))
        if hmac.compare_digest(expected, given.encode("latin-1")):
            return
    raise Refused(Refusal.BAD_SIGNATURE)


async def signed_form(request: Request, settings: Settings) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > LARGEST_FORM:
            raise Refused(Refusal.MESSAGE_TOO_BIG)
    form = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
    url = _base_url(request, settings) + _split_path(request)[1]
    _check(request, settings, f"{url}?{request.scope['query_string'].decode('latin-1')}", form)
    return dict(form)


def check_stream(request: HTTPConnection, settings: Settings) -> None:
    url = _base_url(request, settings) + _split_path(request)[1]
    _check(request, settings, "ws" + url.removeprefix("http"))
    if request.path_params.get("expires", float("inf")) < time.time():
        raise Refused(Refusal.CALL_OVER)


def connect(request: Request, settings: Settings, form: Mapping[str, str]) -> str:
    """TwiML that streams the call to us, and hangs up when we close the stream."""
    # A stream's signature covers only its URL. With a time in it, a leaked one is soon useless.
    expires = round(time.time()) + STREAM_URL_SECONDS
    url = f"ws{_base_url(request, settings).removeprefix('http')}/twilio/stream/{expires}"
    response = Element("Response")
    stream = SubElement(SubElement(response, "Connect"), "Stream", url=url)
    details = dict(request.query_params) | {name: form[name] for name in PASSED_ON if name in form}
    for name, value in twilio_parameters.pack(details).items():
        SubElement(stream, "Parameter", name=name, value=value)
    return _NOT_TEXT.sub("\ufffd", tostring(response, encoding="unicode"))
