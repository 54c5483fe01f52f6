"""Which server to ask, and which key it may see."""

import os
import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from voiceagents import ModelError
from voiceagents.toolkit import without_key
from voiceagents_plugins.openai.vendors import OPENAI, Vendor


@dataclass(frozen=True, slots=True)
class Address:
    url: str = field(repr=False)
    key: str = field(repr=False)
    ambient: bool
    """The vendor's credentials in the environment were meant for this server."""
    vendor: Vendor = field(default=OPENAI, repr=False)

    @classmethod
    def resolve(cls, base_url: str | None, api_key: str | None, vendor: Vendor = OPENAI) -> Self:
        usual = os.environ.get(vendor.url_variable, "").strip() or vendor.url or base_url or ""
        url = _completed(base_url or usual, vendor)
        ambient = _origin(url) == _origin(_completed(usual, vendor))
        if api_key is None:
            keys = (os.environ.get(name, "").strip() for name in vendor.key_variables)
            api_key = next(filter(None, keys), "") if ambient else ""
        return cls(url, api_key.strip(), ambient, vendor)

    @property
    def is_openai(self) -> bool:
        origin = _origin(self.url)
        return origin is not None and f".{origin[1]}".endswith(".api.openai.com")

    @property
    def is_vendors(self) -> bool:
        """The server is taken to be the vendor's, and not just any that has the same API."""
        return self.vendor is not OPENAI or self.is_openai

    @property
    def is_hosted(self) -> bool:
        return self.is_vendors and not self.vendor.port

    @property
    def provider(self) -> str:
        """Who bills: the vendor, or else the server's host."""
        origin = _origin(self.url)
        return self.vendor.name if self.is_vendors or not origin else origin[1]

    @property
    def slow_to_connect(self) -> bool:
        """TLS takes round trips that a caller would notice."""
        return self.url.lower().startswith("https:")

    @property
    def key_cure(self) -> str:
        vendor = self.vendor
        keys = " or else ".join(vendor.key_variables)
        if self.ambient:
            return f"Set {keys} to a valid key, or pass api_key=."
        home = f", or else to {vendor.title}" if vendor.url else ""
        return f"Pass api_key=; {keys} goes only to {vendor.url_variable}{home}."

    @property
    def where_set(self) -> str:
        return f"{self.vendor.url_variable} or base_url="

    def check(self) -> None:
        vendor = self.vendor
        if _origin(self.url) is None:
            example = "http://localhost:11434/v1" if vendor is OPENAI else vendor.url
            raise ModelError(
                f"The server's address is not an http or https URL. Set {self.where_set} "
                f"to one like {example or 'https://NAME.openai.azure.com'}."
            )
        if self.is_hosted and not self.key:
            other = " For another server, set OPENAI_BASE_URL." if vendor is OPENAI else ""
            raise ModelError(f"{vendor.title} needs an API key. {self.key_cure}{other}")
        if not (self.key.isascii() and self.key.isprintable()):
            raise ModelError(f"The API key has characters that no key has. {self.key_cure}")

    def redact(self, text: str) -> str:
        return without_key(text, self.key)

    def __str__(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _completed(url: str, vendor: Vendor) -> str:
    """The API's address, from any of the forms that the vendor's tools and pages give."""
    url = url.strip().rstrip("/")
    if vendor.port and "://" not in url:
        host, slash, path = url.partition("/")
        host = re.sub(r"^(0\.0\.0\.0|\[::\]|(?=:\d+$))", "127.0.0.1", host)  # any interface
        port = "" if re.search(r":\d+$", host) else f":{vendor.port}"
        url = f"http://{host}{port}{slash}{path}"
    if not (vendor.root and _origin(url)):
        return url
    parts = urlsplit(url)
    if parts.path.endswith("/v1"):
        return url
    # Azure's portal shows the whole address of one request, with a version that this API lacks.
    prefix, found, _ = f"{parts.path}/".partition(f"/{vendor.root.split('/')[1]}/")
    path = prefix.rstrip("/") + vendor.root
    return parts._replace(path=path, query="" if found else parts.query).geturl()


def _origin(url: str) -> tuple[str, str, int] | None:
    try:
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return None
    if parts.scheme not in ("http", "https") or not parts.hostname or not url.isprintable():
        return None
    return parts.scheme, parts.hostname, port
