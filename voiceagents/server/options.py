"""What an operator can set."""

import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from secrets import token_hex
from typing import TYPE_CHECKING, Any, Self, TypedDict
from urllib.parse import urlsplit

from voiceagents.errors import ConfigError
from voiceagents.transports.base import CallDetails

if TYPE_CHECKING:
    from starlette.requests import HTTPConnection

Authorize = Callable[["HTTPConnection"], CallDetails | Awaitable[CallDetails | None] | None]

SHORTEST_TOKEN = 16
MAKE_A_TOKEN = "Set VOICEAGENTS_TOKEN to a random value, such as that of `openssl rand -hex 16`."
SHORTEST_SIGNING_KEY = 32  # what RFC 7518 asks for HS256
MAKE_A_SIGNING_KEY = (
    f"Set VOICEAGENTS_SIGNING_KEY to a random value of {SHORTEST_SIGNING_KEY} characters or more, "
    "such as that of `openssl rand -hex 32`."
)


@dataclass(frozen=True)
class ServerLimits:
    """`calls` is for the process; the rest are for each call."""

    calls: int = 200
    call_seconds: float = 3600.0
    message_bytes: int = 256 * 1024
    messages_per_second: float = 500.0
    audio_speed: float = 2.0
    """Times real time. Thirty seconds may come at once, as they do after a network stall."""
    typed_characters: int = 4000
    typed_per_minute: float = 30.0
    app_message_bytes: int = 64 * 1024
    app_messages_per_second: float = 20.0
    unsent_bytes: int = 1024 * 1024
    """Held for a caller who does not read."""
    setup_seconds: float = 30.0
    """From connecting until the agent is chosen and its models are loaded."""
    silent_seconds: float = 45.0
    """For a caller to send their first audio, text or app message."""
    dead_line_seconds: float = 7.0
    """For which a connection may leave pings unanswered."""
    resume_seconds: float = 15.0
    """For which a call waits for a page that was refreshed or lost its network."""
    drain_seconds: float = 600.0
    """For which live calls go on after SIGTERM."""

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = getattr(self, limit.name)
            optional = limit.name in ("resume_seconds", "drain_seconds")
            if not (isinstance(value, int | float) and (value > 0 or (optional and value == 0))):
                raise ConfigError(
                    f"ServerLimits.{limit.name} is {value!r}. Give a positive number."
                )


class ServerOptions(TypedDict, total=False):
    token: str | None
    """Callers must present it. Default: `VOICEAGENTS_TOKEN`."""
    signing_key: str | None
    """Lets in callers who bring a `call_token` made with it. Default: `VOICEAGENTS_SIGNING_KEY`."""
    authorize: Authorize | None
    """Your own login, in place of the token: the call's details, or None to refuse it."""
    public_url: str | None
    """Where callers find the page, through any proxy and prefix."""
    origins: Sequence[str]
    """Other sites whose pages may call."""
    twilio_auth_token: str | None
    """Turns on phone calls. Default: `TWILIO_AUTH_TOKEN`."""
    twilio_shared_key: str | None
    """For accounts that sign webhooks with a shared key. Default: `TWILIO_SHARED_KEY`."""
    developer_key: str | None
    """Whoever presents it sees whole events. Default: `VOICEAGENTS_DEVELOPER_KEY`."""
    reveal: bool
    """Show every caller error messages, instructions, and tools' arguments and results."""
    metrics: bool
    """Serve Prometheus metrics at `/metrics`. Default: True."""
    admission: bool
    """Refuse calls that could not be answered in time, below `limits.calls`. Default: True."""
    limits: ServerLimits


def _secret(variable: str) -> Any:
    return field(default_factory=lambda: os.getenv(variable), repr=False)


@dataclass(frozen=True)
class Settings:
    """`ServerOptions`, checked and with their defaults."""

    token: str | None = _secret("VOICEAGENTS_TOKEN")
    signing_key: str | None = _secret("VOICEAGENTS_SIGNING_KEY")
    authorize: Authorize | None = None
    public_url: str | None = None
    origins: Sequence[str] = ()
    twilio_auth_token: str | None = _secret("TWILIO_AUTH_TOKEN")
    twilio_shared_key: str | None = _secret("TWILIO_SHARED_KEY")
    developer_key: str | None = _secret("VOICEAGENTS_DEVELOPER_KEY")
    reveal: bool = False
    metrics: bool = True
    admission: bool = True
    limits: ServerLimits = ServerLimits()
    key_is_made_up: bool = False

    def __post_init__(self) -> None:
        if self.token and len(self.token) < SHORTEST_TOKEN:
            raise ConfigError(f"The token has under {SHORTEST_TOKEN} characters. {MAKE_A_TOKEN}")
        if self.signing_key and len(self.signing_key) < SHORTEST_SIGNING_KEY:
            raise ConfigError(f"The signing key is too short. {MAKE_A_SIGNING_KEY}")
        if self.developer_key and len(self.developer_key) < SHORTEST_TOKEN:
            raise ConfigError(
                f"The developer key has under {SHORTEST_TOKEN} characters. Give a longer one."
            )
        if self.token and self.token in (self.signing_key, self.developer_key):
            raise ConfigError(
                "Callers know the token, so it cannot also be the signing key or the developer "
                "key. Give each a value of its own."
            )
        if isinstance(self.origins, str):
            raise ConfigError("origins is one string. Give a list of them.")
        for url in filter(None, [self.public_url, *self.origins]):
            if not origin_of(url):
                raise ConfigError(
                    "The public URL and each origin must look like https://example.com, "
                    "with no wildcard, password or query."
                )

    @property
    def local_only(self) -> bool:
        """Nothing says who else may call, or that a proxy stands in front."""
        return not (self.token or self.signing_key or self.authorize or self.public_url)

    @property
    def guarded(self) -> bool:
        """There is a way to tell who may call, so the server may listen off loopback."""
        return bool(self.token or self.signing_key or self.authorize or self.twilio_auth_token)

    @property
    def secrets(self) -> list[str]:
        values = (getattr(self, each.name) for each in fields(self) if not each.repr)
        return list(filter(None, values))

    def with_developer_key(self) -> Self:
        """A server that only this machine may call makes up a key, to print in its `link`."""
        if self.developer_key or not self.local_only:
            return self
        return replace(self, developer_key=token_hex(16), key_is_made_up=True)

    def link(self, url: str) -> str:
        """What to log as the page's address. A key that was given may also open other servers."""
        return f"{url}/#developer={self.developer_key}" if self.key_is_made_up else url


def origin_of(url: str) -> str | None:
    """As a browser writes it in `Origin`, or None if it is not a plain web address."""
    try:
        parts = urlsplit(url.lower())
        usual = parts.port == {"http": 80, "https": 443}[parts.scheme]
    except (ValueError, KeyError):
        return None
    if not parts.hostname or set("*@?#") & set(url):
        return None
    return f"{parts.scheme}://{parts.netloc.rpartition(':')[0] if usual else parts.netloc}"
