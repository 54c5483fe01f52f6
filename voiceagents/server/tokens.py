"""Short-lived tokens, with which your backend lets one of its users call."""

import math
import os
import time
from collections.abc import Mapping
from typing import Any

from voiceagents.errors import ConfigError
from voiceagents.server.options import MAKE_A_SIGNING_KEY, SHORTEST_SIGNING_KEY
from voiceagents.server.refusals import Refusal, Refused
from voiceagents.transports.base import CallDetails

ALGORITHM = "HS256"
AUDIENCE = "voiceagents"
LONGEST_LIFE = 24 * 3600  # seconds
CLOCK_SKEW = 60  # seconds by which the backend's clock may be ahead of ours
LARGEST = 3000  # characters; a page sends twice as many, and headers are limited to 8 KiB


def call_token(
    caller: str | None = None,
    *,
    metadata: Mapping[str, Any] | None = None,
    seconds: float = 300,
    signing_key: str | None = None,
) -> str:
    """A token that can start calls for `seconds`, as this `caller` and with this `metadata`.

    Its holder can read both, but cannot change them. The key defaults to `VOICEAGENTS_SIGNING_KEY`.
    """
    import jwt  # keeps `import voiceagents` quick

    key = signing_key or os.getenv("VOICEAGENTS_SIGNING_KEY", "")
    if len(key) < SHORTEST_SIGNING_KEY:
        raise ConfigError(f"The signing key is missing or too short. {MAKE_A_SIGNING_KEY}")
    if not 0 < seconds <= LONGEST_LIFE:
        raise ConfigError(f"A token cannot last {seconds!r} seconds. Give up to {LONGEST_LIFE}.")
    if not isinstance(caller, str | None):
        raise ConfigError(f"caller is a {type(caller).__name__}. Give it as a string.")
    claims = {
        "aud": AUDIENCE,
        "exp": math.ceil(time.time() + seconds),
        "metadata": dict(metadata or {}),
    }
    token = jwt.encode(claims | ({"sub": caller} if caller else {}), key, ALGORITHM)
    if len(token) > LARGEST:
        raise ConfigError(
            f"The token has {len(token)} characters, and {LARGEST} fit in a request. "
            "Put an id in the metadata, and look up the rest in your agent factory."
        )
    return token


def read_token(token: bytes, key: str, *, may_be_expired: bool) -> CallDetails | None:
    """None if it is not a token that was made with this key."""
    import jwt

    try:
        claims = jwt.decode(
            token,
            key,
            [ALGORITHM],
            audience=AUDIENCE,
            leeway=CLOCK_SKEW,  # other libraries add `iat` and `nbf` by their own clock
            options={"require": ["exp"], "verify_exp": False, "verify_iat": False},
        )
    except jwt.InvalidTokenError:
        return None
    expires, metadata = claims["exp"], claims.get("metadata", {})
    if not (isinstance(expires, int | float) and isinstance(metadata, dict)):
        return None
    if expires <= time.time() and not may_be_expired:
        raise Refused(Refusal.TOKEN_EXPIRED)
    if expires > time.time() + LONGEST_LIFE + CLOCK_SKEW:
        raise Refused(Refusal.TOKEN_TOO_LASTING)
    return CallDetails(caller=claims.get("sub"), metadata=metadata)
