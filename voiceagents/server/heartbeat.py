"""Finds out whether anybody is still at the other end of a socket."""

import asyncio
from collections.abc import Callable

TICK = 0.2  # seconds

# In ticks. They are counted and not timed, so that a pause of our own is not blamed on the line.
PING_EVERY = 10
PATIENCE = 3  # for an answer while the agent speaks, on top of what the last answer took
MOST_LAG = 5
IN_HAND = 1  # of speech that a caller has been sent ahead of time, at the least


class Heartbeat:
    """Any message from the caller is a sign of life, and a line that gives none is pinged.

    While the agent speaks, a line is `stalled` within about a second, because whatever is played
    from then on would count as heard. `stalled` is told how many seconds have already been played
    in vain. The line is `dead` only after `dead_seconds`.
    """

    def __init__(
        self,
        dead_seconds: float,
        *,
        ping: Callable[[], None],
        stalled: Callable[[bool, float], None],
        dead: Callable[[], None],
    ) -> None:
        self._most_quiet = dead_seconds / TICK
        self._ping, self._on_stalled, self._on_dead = ping, stalled, dead
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_later(TICK, self._tick)
        self._now = self._alive_at = self._pinged_at = self._lag = 0
        self._spoke_at = -PING_EVERY
        self._asked_at: int | None = None  # the first ping since the last sign of life
        self._stalled = False

    def alive(self) -> None:
        self._alive_at = self._now
        if self._asked_at is not None:
            self._lag, self._asked_at = min(self._now - self._asked_at, MOST_LAG), None
        if self._stalled:
            self._stalled = False
            self._on_stalled(False, 0)

    def speaking(self) -> None:
        self._spoke_at = self._now

    def stop(self) -> None:
        self._timer.cancel()

    def _tick(self) -> None:
        now = self._now = self._now + 1
        quiet, speaking = now - self._alive_at, now - self._spoke_at <= 2
        if self._asked_at is None:
            if quiet > (1 if speaking else min(PING_EVERY, self._most_quiet / 2)):
                self._ask()
        elif now - self._asked_at >= PATIENCE + self._lag:
            if quiet >= self._most_quiet:
                return self._on_dead()
            if speaking and not self._stalled:
                self._stalled = True
                # A caller who is always this late only reads slowly, and has lost nothing.
                self._on_stalled(True, (quiet - IN_HAND) * TICK if self._lag < MOST_LAG else 0)
        if now - self._pinged_at >= PING_EVERY:  # this is how a page knows that we are still here
            self._ask()
        self._timer = self._loop.call_later(TICK, self._tick)

    def _ask(self) -> None:
        self._pinged_at = self._now
        if self._asked_at is None:
            self._asked_at = self._now
        self._ping()
