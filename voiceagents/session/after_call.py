"""What an app is told once a call is over."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from voiceagents.chat import ChatContext
from voiceagents.events import Usage
from voiceagents.transports.base import CallDetails

Prices = Mapping[str, Any]


@dataclass(frozen=True)
class CallSummary:
    details: CallDetails
    reason: str
    history: ChatContext
    userdata: Any
    usage: Usage
