"""A caller's microphone, which is never off."""

import asyncio
from collections.abc import Callable
from itertools import count

import numpy as np

from voiceagents.audio import LISTENING_RATE, AudioFrame, Samples

FRAME = 320  # samples


class Microphone:
    """Sends frames on the clock's own schedule: what is played into it, over a looped noise."""

    def __init__(self, send: Callable[[AudioFrame], None], noise: AudioFrame | None) -> None:
        self._send = send
        self._noise = noise.convert(LISTENING_RATE).samples if noise else np.zeros(1, np.int16)
        self._waiting: Samples = np.empty(0, np.int16)
        self._played = asyncio.Event()

    def open_until(self, call: "asyncio.Task[str]") -> None:
        self._task = asyncio.create_task(self._run())
        self._task.add_done_callback(lambda _: self._played.set())
        call.add_done_callback(lambda _: self._task.cancel())

    async def play(self, samples: Samples) -> None:
        """Returns when the last sample has been sent, or the call has ended."""
        if not self._task.done():
            self._waiting = np.concatenate([self._waiting, samples])
            self._played.clear()
            await self._played.wait()

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        began = loop.time()
        for start in count(0, FRAME):
            await asyncio.sleep(began + (start + FRAME) / LISTENING_RATE - loop.time())
            mixed = self._noise[np.arange(start, start + FRAME) % len(self._noise)].astype(np.int32)
            voice, self._waiting = self._waiting[:FRAME], self._waiting[FRAME:]
            mixed[: len(voice)] += voice
            self._send(AudioFrame(mixed.clip(-32768, 32767).astype(np.int16), LISTENING_RATE))
            if not len(self._waiting):
                self._played.set()
