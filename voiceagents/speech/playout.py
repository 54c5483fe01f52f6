"""The one path to the caller's ear, and the one clock of what has reached it."""

import asyncio
import math
from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from voiceagents.audio import AudioFrame, Samples
from voiceagents.hearing.reference import Reference
from voiceagents.speech.utterance import Ending, Utterance
from voiceagents.streams import wait
from voiceagents.transports.base import Transport

# In seconds.
LEAD = 0.4  # audio is sent this far ahead, so that a busy loop or network leaves no gap
TICK = 0.12  # how often it is topped up and captions move on
STUCK = 2.0  # a transport that takes this long over a frame has lost it
LAST_WORD = 0.3  # within which an utterance that gives way stops, at its quietest moment
MOMENT = 0.02


class Playout:
    def __init__(
        self,
        transport: Transport,
        on_change: Callable[[], None],
        on_played: Callable[[AudioFrame, float], None],
        on_error: Callable[[Exception], None],
        reference: Reference,
    ) -> None:
        self._transport = transport
        self._on_change = on_change
        self._on_played = on_played
        self._on_error = on_error
        self._reference = reference
        self._now = asyncio.get_running_loop().time
        self._wake = asyncio.Event()
        self._queue: list[Utterance] = []
        self._in_flight = 0  # samples of the first utterance that are sent and not yet played
        self._dry_at = 0.0  # when they will all have been played
        self._must_clear = False
        self._not_before = 0.0
        self._dry: tuple[Utterance, float] | None = None
        self._holds: set[str] = set()
        self._giving_way = WeakKeyDictionary[Utterance, float]()  # and when each stops
        self.asked = False  # the last thing heard was a question

    @property
    def held(self) -> bool:
        protected = self.current and self.current.protected
        return bool(self._holds - {"caller"} if protected else self._holds)

    @property
    def head(self) -> Utterance | None:
        return self._queue[0] if self._queue else None

    @property
    def asking(self) -> bool:
        return len(self._queue) == 1 and self._queue[0].asking

    @property
    def dry_since(self) -> float | None:
        """Since when the first utterance has been free to play and has had nothing to."""
        return self._dry[1] if self._dry and self._dry[0] is self.head and not self.held else None

    @property
    def idle(self) -> bool:
        return not self._queue

    @property
    def current(self) -> Utterance | None:
        """The utterance that has begun to play, held or not."""
        return self._queue[0] if self._queue and self._queue[0].started_at is not None else None

    def add(
        self, utterance: Utterance, before: Utterance | None = None, *, gives_way: bool = False
    ) -> None:
        """One that `gives_way` is cut as soon as the next has sound."""
        if gives_way:
            self._giving_way[utterance] = math.inf
        if before and before in self._queue and not (before is self.head and self._in_flight):
            self._queue.insert(self._queue.index(before), utterance)
        else:
            self._queue.append(utterance)
        utterance.on_change = self._fed
        self._changed()

    def hold(self, reason: str) -> None:
        """Fall silent at once, keeping the place, until every reason has been released."""
        self._holds.add(reason)
        if self.held:
            self._take_back()
            self._dry = None
        self._changed()

    def release(self, reason: str) -> None:
        self._holds.discard(reason)
        self._changed()

    def put_off(self, seconds: float) -> None:
        """Begin nothing for this long. What has begun goes on."""
        self._not_before = self._now() + seconds

    def cut(self, utterance: Utterance) -> None:
        if utterance is self.current:
            self._take_back()
        self._end(utterance, Ending.CUT)

    def _take_back(self) -> None:
        self._read_clock()
        if self._in_flight:
            self._must_clear = True
            self._reference.take_back(self._now())
        self._in_flight = 0

    def _read_clock(self) -> None:
        if (utterance := self.current) and self._in_flight and utterance.sample_rate:
            left = round(max(0.0, self._dry_at - self._now()) * utterance.sample_rate)
            left = min(left, self._in_flight)
            if played := self._in_flight - left:
                frame = AudioFrame(utterance.peek(0, played), utterance.sample_rate)
                self._on_played(frame, min(self._now(), self._dry_at))
                utterance.advance(played)
            self._in_flight = left

    def _end(self, utterance: Utterance, ending: Ending) -> None:
        if utterance is self.current:
            self.asked = utterance.asking
        utterance.end(ending)
        if utterance in self._queue:
            self._queue.remove(utterance)
            self._changed()

    def _fed(self) -> None:
        """A voice may send fifty pieces a second. With enough in flight, the next tick will do."""
        if not self._in_flight or self._dry_at - self._now() < LEAD - TICK:
            self._wake.set()

    def _changed(self) -> None:
        self._wake.set()
        self._on_change()

    async def run(self) -> None:
        while True:
            self._wake.clear()
            early = False
            try:
                async with asyncio.timeout(STUCK):
                    await self.flush()
                    early = not self.current and self._now() < self._not_before
                    if self._queue and not self.held and not early:
                        await self._play(self._queue[0])
            except TimeoutError:
                self._on_error(TimeoutError(f"the transport took no audio for {STUCK:g} s"))
            except Exception as error:  # one lost frame must not mute the call
                self._on_error(error)
            due = min(self._now() + TICK, self._dry_at) if self._in_flight else None
            if due and self.head in self._giving_way:
                due = min(due, self._giving_way[self._queue[0]])
            await wait(self._wake, self._not_before if early else due)

    async def flush(self) -> None:
        """Have the transport drop what was taken back."""
        while self._must_clear:
            self._must_clear = False
            await self._transport.clear()

    async def _play(self, utterance: Utterance) -> None:
        self._read_clock()
        if self._must_give_way(utterance):
            return self.cut(utterance)
        if utterance.started_at is None and utterance.ready_at is not None:
            utterance.started_at = self._now()
            utterance.on_start()
            self._on_change()
        rate = utterance.sample_rate
        flowing = bool(
            utterance.unplayed if rate else utterance.script.heard != utterance.script.text
        )
        if flowing or self.dry_since is None:
            self._dry = None if flowing else (utterance, self._now())
        if not rate:
            utterance.advance(0)
            self._dry = self._dry or (utterance, self._now())
        if utterance.complete and not utterance.unplayed:
            self._end(utterance, Ending.PLAYED)
        elif rate and (room := round(LEAD * rate) - self._in_flight) >= TICK / 2 * rate:
            await self._send(utterance.peek(self._in_flight, room), rate)

    def _must_give_way(self, utterance: Utterance) -> bool:
        if utterance not in self._giving_way:
            return False
        if not any(each.unplayed for each in self._queue[1:2]):
            self._giving_way[utterance] = math.inf
        elif self._giving_way[utterance] == math.inf:
            rate = utterance.sample_rate or 0
            ahead = utterance.peek(0, round(LAST_WORD * rate) if self._in_flight else 0)
            self._giving_way[utterance] = self._now() + _quietest(ahead, rate)
        return self._now() >= self._giving_way[utterance] - 0.001

    async def _send(self, samples: Samples, rate: int) -> None:
        if len(samples):
            begins = self._dry_at if self._in_flight else self._now()
            self._dry_at = begins + len(samples) / rate
            self._in_flight += len(samples)
            self._reference.add(AudioFrame(samples, rate), begins)
            if self._transport.channels > 1:
                samples = np.repeat(samples[:, None], self._transport.channels, axis=1)
            await self._transport.send(AudioFrame(samples, rate))


def _quietest(samples: Samples, rate: int) -> float:
    """Seconds until the quietest moment, which is most likely between two words."""
    size = max(1, round(MOMENT * rate))
    moments = samples[: len(samples) // size * size].reshape(-1, size).astype(np.float32)
    return float(np.abs(moments).sum(axis=1).argmin()) * MOMENT if len(moments) else 0.0
