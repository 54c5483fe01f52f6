"""Which server to ask, and which key it may see."""

import os
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from voiceagents import ModelError
from voiceagents.toolkit import without_key

OPENAI_URL = "https://api.openai.com/v1"


@dataclass(frozen=True, slots=True)
class Address:
    url: str = field(repr=False)
    key: str = field(repr=False)
    ambient: bool
    """The environment's OPENAI_* credentials were meant for this server."""

    @classmethod
    def resolve(cls, base_url: str | None, api_key: str | None) -> Self:
        usual = os.environ.get("OPENAI_BASE_URL", "").strip() or OPENAI_URL
        url = (base_url or usual).strip().rstrip("/")
        ambient = _origin(url) == _origin(usual)
        if api_key is None:
            api_key = os.environ.get("OPENAI_API_KEY", "") if ambient else ""
        return cls(url, api_key.strip(), ambient)

    @property
    def is_openai(self) -> bool:
        origin = _origin(self.url)
        return origin is not None and f".{origin[1]}".endswith(".api.openai.com")

    @property
    def slow_to_connect(self) -> bool:
        """TLS takes round trips that a caller would notice."""
        return self.url.lower().startswith("https:")

    @property
    def key_cure(self) -> str:
        if self.ambient:
            return "Set OPENAI_API_KEY to a valid key, or pass api_key=."
        return "Pass api_key=; OPENAI_API_KEY goes only to OPENAI_BASE_URL, or else to OpenAI."

    def check(self) -> None:
        if _origin(self.url) is None:
            raise ModelError(
                "The server's address is not an http or https URL. "
                "Set OPENAI_BASE_URL or base_url= to one like http://localhost:11434/v1."
            )
        if self.is_openai and not self.key:
            raise ModelError(
                f"OpenAI needs an API key. {self.key_cure} For another server, set OPENAI_BASE_URL."
            )
        if not (self.key.isascii() and self.key.isprintable()):
            raise ModelError(f"The API key has characters that no key has. {self.key_cure}")

    def redact(self, text: str) -> str:
        return without_key(text, self.key)

    def __str__(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _origin(url: str) -> tuple[str, str, int] | None:
    try:
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return None
    if parts.scheme not in ("http", "https") or not parts.hostname or not url.isprintable():
        return None
    return parts.scheme, parts.hostname, port
