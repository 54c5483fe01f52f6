"""The protocol at `/ws`: mono PCM16 in binary messages, JSON in text ones."""

import asyncio
import json
import secrets
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from starlette.websockets import WebSocket

from voiceagents.audio import AudioFrame
from voiceagents.events import ErrorEvent, Event
from voiceagents.server.disclosure import Disclosure
from voiceagents.server.line import DEAD, MESSAGE_BURST, Line, parse
from voiceagents.server.options import ServerLimits
from voiceagents.server.outbox import Outbox
from voiceagents.server.refusals import Refusal
from voiceagents.token_bucket import TokenBucket
from voiceagents.transports.base import AppMessage, CallDetails, Hush

INPUT_RATE = 16_000
OUTPUT_RATES = ("8000", "16000", "22050", "24000", "44100", "48000")
MAY_RETURN = (1001, 1005, 1006, DEAD)  # close codes: the page went away, or the network did
PONG = "pong"  # the subprotocol of a caller who answers pings that come as messages
RETOLD = {
    *("user_message", "agent_message", "tool_call", "tool_result"),
    *("handoff", "turn_metrics", "app_message"),
}
MOST_RETOLD = 200
MOST_RECEIPTS = 1000
LONGEST_ID = 64
DEEPEST = 32  # levels of lists and objects in an app message


class WebSocketLine(Line):
    def __init__(
        self,
        details: CallDetails,
        limits: ServerLimits,
        disclosure: Disclosure,
        *,
        output_rate: int,
        page: bool,
    ) -> None:
        super().__init__(limits)
        self.details = details
        self.sample_rate = output_rate
        self.resume_key = secrets.token_hex(16) if page and limits.resume_seconds else None
        self._disclosure = disclosure
        self._half_sample = b""
        self._story = Story(limits.unsent_bytes // 2)
        self._receipts: dict[str, str] = {}
        self._agent_state: str | None = None
        self._giving_up: asyncio.TimerHandle | None = None
        rate = limits.app_messages_per_second
        self._app_messages = TokenBucket(rate, max(1, rate * MESSAGE_BURST))
        if page:
            self._welcome()

    # From the caller.

    def _take(self, data: bytes | str) -> None:
        if isinstance(data, bytes):
            data = self._half_sample + data
            self._half_sample = data[len(data) & ~1 :]
            return self._hear(AudioFrame(np.frombuffer(data, "<i2", len(data) // 2), INPUT_RATE))
        match parse(data):
            case {"type": "text", "text": str(text), **rest}:
                self._answer(rest.get("id"), self._take_text, text)
            case {"type": "app_message", "data": content, **rest}:
                self._answer(rest.get("id"), self._take_app_message, content)
            case {"type": "hush"}:
                self._inputs.put(Hush())
            case {"type": "away", "on": bool(on)}:
                self._away("no sound", on)

    def _answer(self, id: object, take: Callable[[Any], Refusal | None], content: object) -> None:
        """A message with an id is taken once, however often a page that reconnects sends it."""
        if self.ended or not self._attended:  # with no receipt, a page gives the text back
            return
        if not (isinstance(id, str) and len(id) <= LONGEST_ID):
            if refusal := take(content):
                self._write(json.dumps(refusal.to_dict()))
            return
        if id not in self._receipts:
            answer = refusal.to_dict() if (refusal := take(content)) else {"type": "received"}
            self._receipts[id] = json.dumps(answer | {"id": id})
            if len(self._receipts) > MOST_RECEIPTS:
                del self._receipts[next(iter(self._receipts))]
        self._write(self._receipts[id])

    def _take_text(self, text: str) -> Refusal | None:
        if len(text) > self._limits.typed_characters:
            return Refusal.TEXT_TOO_LONG
        if not self._typed.spend():
            return Refusal.TYPING_TOO_FAST
        self._pass_on(text)
        return None

    def _take_app_message(self, data: object) -> Refusal | None:
        if not self._app_messages.spend():
            return Refusal.APP_MESSAGES_TOO_FAST
        if not _is_modest(data, self._limits.app_message_bytes):
            return Refusal.BAD_APP_MESSAGE
        self._pass_on(AppMessage(data))
        return None

    # To the caller.

    def _play(self, frame: AudioFrame) -> None:
        self._write(frame.samples.astype("<i2", copy=False).tobytes())

    async def clear(self) -> None:
        self._write('{"type":"clear"}')

    def notify(self, event: Event) -> None:
        if isinstance(event, ErrorEvent) and event.source.startswith("slow:"):
            self._write('{"type":"waiting"}')
            if not self._disclosure.whole:  # without its source, it would look like a failure
                return
        if self.resume_key and event.type in RETOLD:
            if text := self._disclosure.to_json(event, seq=self._story.told + 1):
                self._story.add(text)
        else:
            text = self._disclosure.to_json(event)
        if text:
            self._write(text)
            if event.type == "agent_state":
                self._agent_state = text

    def _pinger(self, socket: WebSocket) -> Callable[[], None] | None:
        """A page cannot see the protocol's own pings, and a mounted app cannot send them."""
        if PONG in socket.scope.get("subprotocols", ()):
            outbox = self._outbox
            return lambda: outbox.put('{"type":"ping"}')
        return super()._pinger(socket)

    async def _farewell(self) -> None:
        if self._giving_up:
            self._giving_up.cancel()
        if self._refusal:
            self._outbox.put(json.dumps(self._refusal.to_dict()))

    # Losing the socket, and going on with another.

    def _disconnected(self, code: int) -> None:
        if self.resume_key and code in MAY_RETURN and not self.ended:
            self._away("no socket", True)
            self._giving_up = self._loop.call_later(self._limits.resume_seconds, self.end)
        else:
            super()._disconnected(code)

    def resume(self) -> None:
        """Get ready to `carry` a new socket. The old one may not yet know that it is dead."""
        if self._giving_up:
            self._giving_up.cancel()
        self._outbox.put(json.dumps(Refusal.REPLACED.to_dict()))
        self._outbox.close(Refusal.REPLACED)
        self._outbox, self._half_sample = Outbox(), b""
        self._welcome()
        for text in filter(None, [*self._story.texts, self._agent_state]):
            self._outbox.put(text)
        self._away("no socket", True)  # takes back what the old socket was sent and did not play
        for reason in list(self._absences):
            self._away(reason, False)

    def _welcome(self) -> None:
        if self.resume_key:
            seconds = self._limits.resume_seconds
            self._write(json.dumps({"type": "resumable", "key": self.resume_key, "for": seconds}))
        terms = {"message_bytes": self._limits.message_bytes, "nesting": DEEPEST}
        self._write(json.dumps({"type": "welcome", "reveal": self._disclosure.whole, **terms}))


class Story:
    """The latest events that a page needs when it comes back."""

    def __init__(self, most_bytes: int) -> None:
        self.texts: deque[str] = deque()
        self.told = 0
        self._room = most_bytes

    def add(self, text: str) -> None:
        self.texts.append(text)
        self.told += 1
        self._room -= len(text)
        while len(self.texts) > MOST_RETOLD or self._room < 0:
            self._room += len(self.texts.popleft())


def _is_modest(data: object, most_bytes: int) -> bool:
    try:
        text = json.dumps(data, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
    except ValueError:
        return False
    return len(text.encode()) <= most_bytes and not _is_deeper(data, DEEPEST)


def _is_deeper(data: object, levels: int) -> bool:
    if not isinstance(data, dict | list):
        return False
    inner = data.values() if isinstance(data, dict) else data
    return not levels or any(_is_deeper(each, levels - 1) for each in inner)
