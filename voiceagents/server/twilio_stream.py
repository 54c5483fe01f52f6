"""Twilio's Media Streams protocol: JSON messages that hold 8 kHz mu-law audio."""

import asyncio
import base64
import json
from contextlib import suppress
from typing import Any

from voiceagents.audio import AudioFrame
from voiceagents.errors import ToolError
from voiceagents.server import mulaw, twilio_parameters
from voiceagents.server.line import Line, parse
from voiceagents.server.options import ServerLimits
from voiceagents.streams import wait
from voiceagents.transports.base import Keypad

RATE = 8000
KEYS = frozenset("0123456789*#ABCD")
LAST_MARK = "end"
MARK_WAIT = 3.0  # seconds


class TwilioLine(Line):
    sample_rate = RATE

    def __init__(self, limits: ServerLimits) -> None:
        super().__init__(limits)
        self._stream_sid = ""
        self._started = asyncio.Event()
        self._played_out = asyncio.Event()  # or nobody is left to hear the rest

    def _take(self, data: bytes | str) -> None:
        message = parse(data)
        if not self._started.is_set():
            match message:
                case {"event": "start", "start": {"streamSid": str(), "callSid": str()} as start}:
                    self._start(dict(start))
            return
        match message:
            case {"event": "media", "media": {"track": "outbound"}}:
                pass
            case {"event": "media", "media": {"payload": str(payload)}}:
                with suppress(ValueError):
                    self._hear(AudioFrame(mulaw.decode(base64.b64decode(payload)), RATE))
            case {"event": "dtmf", "dtmf": {"digit": str(key)}} if key in KEYS:
                if key != "#" or self._typed.spend():  # each `#` asks the LLM
                    self._pass_on(Keypad(key))
            case {"event": "mark", "mark": {"name": name}} if name == LAST_MARK:
                self._played_out.set()
            case {"event": "stop"}:
                self._disconnected(1000)

    def _start(self, start: dict[str, Any]) -> None:
        given = start.get("customParameters")
        metadata = twilio_parameters.unpack(given if isinstance(given, dict) else {})
        self._stream_sid = start["streamSid"]
        self.details = twilio_parameters.details_of(metadata | {"CallSid": start["callSid"]})
        self._started.set()

    async def _introduced(self) -> None:
        await self._started.wait()

    def _disconnected(self, code: int) -> None:
        self._played_out.set()
        super()._disconnected(code)

    def _tell(self, event: str, **body: object) -> None:
        self._write(json.dumps({"event": event, "streamSid": self._stream_sid, **body}))

    def _play(self, frame: AudioFrame) -> None:
        self._tell(
            "media", media={"payload": base64.b64encode(mulaw.encode(frame.samples)).decode()}
        )

    async def clear(self) -> None:
        self._tell("clear")

    async def send_keys(self, keys: str) -> None:
        raise ToolError("Keys cannot be pressed on this line.")

    async def _farewell(self) -> None:
        """Closing drops what Twilio has not played. It returns a mark on playing up to it."""
        if self._started.is_set() and not self._played_out.is_set():
            self._tell("mark", mark={"name": LAST_MARK})
            await wait(self._played_out, self._loop.time() + MARK_WAIT)
