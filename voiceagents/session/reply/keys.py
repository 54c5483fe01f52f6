"""Gathers the caller's key presses into turns."""

import asyncio
import math
from collections.abc import Callable

from voiceagents.session.call import Call
from voiceagents.turns.cues import Expect

PAUSE = 2.0  # seconds after a key at which the keys so far are a turn
MOST = 64


class Keys:
    def __init__(
        self,
        call: Call,
        interrupt: Callable[[], object],
        take: Callable[[str, tuple[float, float]], None],
    ) -> None:
        self.expect: Expect | None = None
        self._call = call
        self._interrupt = interrupt
        self._take = take
        self._keys = ""
        self._span = 0.0, 0.0  # of the first key and the last
        self._due: asyncio.Task[None] | None = None
        self._completed_at = -math.inf

    def press(self, key: str) -> None:
        call, expect = self._call, self.expect
        # Many callers end with # although the entry was already complete, and is being answered.
        completed_at, self._completed_at = self._completed_at, -math.inf
        if key == "#" and call.loop.time() < completed_at + PAUSE:
            return
        self._span = self._span[0] if self._keys else call.loop.time(), call.loop.time()
        self._keys, call.keying = self._keys + key, True
        self._interrupt()
        if self._due:
            self._due.cancel()
        if expect and expect.digits and sum(map(str.isdigit, self._keys)) >= expect.digits:
            self._completed_at = call.loop.time()
            self.enter()
        elif key == "#" or len(self._keys) >= MOST:
            self.enter()
        else:
            pause = max(PAUSE, expect.patience) if expect else PAUSE
            self._due = call.spawn(lambda: self._enter_after(pause), work=True)

    async def _enter_after(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        self.enter()

    def enter(self) -> None:
        keys, self._keys, self._call.keying = self._keys, "", False
        self._take(keys, self._span)
        if self._due:
            self._due.cancel()
