"""Gathers the caller's key presses into turns."""

import asyncio
import math
from collections.abc import Callable

from voiceagents.session.state import CallState
from voiceagents.turns.cues import Expect

PAUSE = 2.0  # seconds after a key at which the keys so far are a turn
MOST = 64


class Keys:
    """The keys pressed so far. `take` gets them, with the times of the first and the last."""

    def __init__(
        self,
        state: CallState,
        interrupt: Callable[[], object],
        take: Callable[[str, tuple[float, float]], None],
    ) -> None:
        self._state = state
        self._interrupt = interrupt
        self._take = take
        self.expected: Expect | None = None
        self._keys = ""
        self._span = 0.0, 0.0
        self._due: asyncio.Task[None] | None = None
        self._completed_at = -math.inf

    def expect(self, expect: Expect | None) -> None:
        self.expected = expect if expect and (expect.digits or expect.patience) else None

    def press(self, key: str) -> None:
        now, expect = self._state.scope.loop.time(), self.expected
        # Many callers end with # although the entry was already complete, and is being answered.
        completed_at, self._completed_at = self._completed_at, -math.inf
        if key == "#" and now < completed_at + PAUSE:
            return
        self._span = self._span[0] if self._keys else now, now
        self._keys += key
        self._interrupt()
        self._state.set_input_open("keys", True)
        if self._due:
            self._due.cancel()
        if expect and expect.digits and sum(map(str.isdigit, self._keys)) >= expect.digits:
            self._completed_at = now
            self.enter()
        elif key == "#" or len(self._keys) >= MOST:
            self.enter()
        else:
            pause = max(PAUSE, expect.patience) if expect else PAUSE
            self._due = self._state.work(lambda: self._enter_after(pause))

    async def _enter_after(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        self.enter()

    def enter(self) -> None:
        keys, self._keys = self._keys, ""
        self._take(keys, self._span)
        self._state.set_input_open("keys", False)
        if self._due:
            self._due.cancel()
