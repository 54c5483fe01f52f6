"""Stand-in streaming speech: the messages of Cartesia's /tts/websocket, for one context."""

import asyncio
import base64
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

BUFFER_DELAY = 3000  # ms: Cartesia's default
CLAUSES = re.compile(r".*[,;:.?!]\s*", re.DOTALL)

Message = dict[str, Any]
# From a text, a sample rate and the time of the request to chunks of sound, each when it is due.
Speak = Callable[[str, int, float], AsyncIterator[bytes]]


class Context:
    """Text is spoken at a comma or stop, or once it has waited `max_buffer_delay_ms`."""

    def __init__(self, first: Message, speak: Speak) -> None:
        self._id = first["context_id"]
        self._rate = first["output_format"]["sample_rate"]
        self._delay = first.get("max_buffer_delay_ms", BUFFER_DELAY) / 1000
        self._timed = first.get("add_timestamps", False)
        self._speak = speak
        self._text = ""
        self._timer: asyncio.TimerHandle | None = None
        self._pieces: asyncio.Queue[tuple[float, str] | None] = asyncio.Queue()

    def take(self, message: Message) -> None:
        self._text += message["transcript"]
        more = message.get("continue", False)
        if not (more and self._delay):
            self._release(len(self._text))
        elif clauses := CLAUSES.match(self._text):
            self._release(clauses.end())
        if not more:
            self._pieces.put_nowait(None)
        elif self._text and not self._timer:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(self._delay, lambda: self._release(len(self._text)))

    def _release(self, count: int) -> None:
        if self._timer:
            self._timer.cancel()
        piece, self._text, self._timer = self._text[:count], self._text[count:], None
        if piece.strip():
            self._pieces.put_nowait((time.monotonic(), piece))

    async def answer(self, send: Callable[[Message], Any]) -> None:
        about, seconds = {"context_id": self._id, "status_code": 206, "done": False}, 0.0
        with suppress(ConnectionError):
            while piece := await self._pieces.get():
                (asked, text), began = piece, seconds
                async for chunk in self._speak(text, self._rate, asked):
                    seconds += len(chunk) / 2 / self._rate
                    data = base64.b64encode(chunk).decode()
                    await send({**about, "type": "chunk", "data": data, "step_time": 0})
                if self._timed and (words := list(re.finditer(r"\w\S*", text))):
                    pace = (seconds - began) / len(text)
                    times = {
                        "words": [word[0] for word in words],
                        "start": [began + pace * word.start() for word in words],
                        "end": [began + pace * word.end() for word in words],
                    }
                    await send({**about, "type": "timestamps", "word_timestamps": times})
            await send({**about, "type": "done", "done": True})
