"""Stops floods that an ASGI app cannot see: pings, fragments, and what follows a close."""

import asyncio
from functools import cached_property

from voiceagents.server.direct import DirectProtocol
from voiceagents.server.line import MESSAGE_BURST, MESSAGE_UNIT
from voiceagents.server.options import ServerLimits
from voiceagents.server.refusals import Refusal
from voiceagents.token_bucket import TokenBucket

SLICE = 16 * 1024  # bytes parsed between checks; one read can hold 40,000 empty frames
HEADROOM = 2  # times the call's own limit, whose refusal is clearer and should come first


def guarded_protocol(limits: ServerLimits) -> type[asyncio.Protocol]:
    per_second = HEADROOM * limits.messages_per_second

    class Guarded(DirectProtocol):
        @cached_property
        def _allowance(self) -> TokenBucket:
            return TokenBucket(per_second, per_second * MESSAGE_BURST)

        def data_received(self, data: bytes) -> None:
            for start in range(0, len(data), SLICE):
                piece = data[start : start + SLICE]
                if not self.transport.is_closing() and self._afford(len(piece) / MESSAGE_UNIT):
                    super().data_received(piece)

        def handle_events(self) -> None:
            if self._afford(len(self.conn.events)):
                super().handle_events()

        def _afford(self, messages: float) -> bool:
            if self._allowance.spend(messages):
                return True
            refusal = Refusal.TOO_MANY_MESSAGES
            self.conn.fail(refusal.close_code, refusal.message)
            self.transport.write(b"".join(self.conn.data_to_send()))
            self.transport.abort()
            return False

    return Guarded
