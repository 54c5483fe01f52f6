"""A call's details on their way from our webhook, through Twilio, to our stream."""

import json
from collections.abc import Mapping
from itertools import count, takewhile

from voiceagents.server.line import parse
from voiceagents.transports.base import CallDetails

PIECE = 450  # a <Parameter>'s name and value must together be under 500 characters
PACKED = "voiceagents.packed."


def details_of(metadata: Mapping[str, str]) -> CallDetails:
    outbound = metadata.get("Direction", "").startswith("outbound")
    caller = metadata.get("To" if outbound else "From")
    return CallDetails(caller=caller, metadata=metadata, by_phone=True)


def pack(details: Mapping[str, str]) -> dict[str, str]:
    """Those that are too long for one parameter go as JSON, in pieces."""
    long = {name: value for name, value in details.items() if len((name + value).encode()) > PIECE}
    text = json.dumps(long) if long else ""
    pieces = (text[start : start + PIECE] for start in range(0, len(text), PIECE))
    short = {name: value for name, value in details.items() if name not in long}
    return short | {f"{PACKED}{number}": piece for number, piece in enumerate(pieces)}


def unpack(parameters: Mapping[str, object]) -> dict[str, str]:
    given = dict(parameters)
    names = takewhile(parameters.__contains__, (f"{PACKED}{number}" for number in count()))
    long = parse("".join(str(given.pop(name)) for name in names))
    details = (long if isinstance(long, dict) else {}) | given
    return {name: str(value) for name, value in details.items()}
