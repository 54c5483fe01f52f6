"""Lines up what the agent played with what is heard.

It goes by sample counts, which hold an echo's delay steady as arrival times do not. The clock only
places the start of each stretch of speech, and shows when the line has left something out.
"""

import math

import numpy as np

from voiceagents.audio import LISTENING_RATE, AudioFrame, Resampler, Samples

# In seconds.
KEPT = 4.0  # of played sound, for frames that are held up on their way
EARLY = 0.08  # the most by which the count may run ahead of the clock
LATE = 0.015  # and behind it for long, or sound would come after its own echo
WATCHED = 0.4  # for which frames must all be late before the missing ones count as lost
GAP = 0.12  # frames this late that keep their pace are no burst, so there is no need to watch

NOTHING: Samples = np.empty(0, np.int16)


class Reference:
    """The agent's sound, queued until the caller's sound of the same time comes in."""

    def __init__(self, now: float) -> None:
        self._resampler = Resampler(LISTENING_RATE)
        self._queue = NOTHING
        self._at = now  # when the head of the queue was played
        self._until = -math.inf  # when its end will have been
        self._lag = 0.0  # of the last frame
        self._least_lag = math.inf  # since a frame was last on time
        self._late_since = math.inf

    def add(self, frame: AudioFrame, begins: float) -> None:
        self._skip(begins - KEPT - self._at)
        joins = begins == self._until
        pause = 0 if joins else max(0, _count(begins - self._at) - len(self._queue))
        parts = [self._queue, np.zeros(pause, np.int16), self._resampler.push(frame)]
        self._queue, self._until = np.concatenate(parts), begins + frame.duration

    def take_back(self, now: float) -> None:
        """What had not been played by now never will be."""
        self._queue = self._queue[: max(0, _count(now - self._at))]
        self._until = -math.inf

    def missed(self, count: int, now: float) -> Samples:
        """What was played while the line sent nothing, if it did so before this frame."""
        seconds = count / LISTENING_RATE
        before, self._lag = self._lag, now - self._at - seconds
        if self._lag < LATE:
            self._least_lag = self._late_since = math.inf
            return NOTHING
        self._least_lag = min(self._least_lag, self._lag)
        self._late_since = min(self._late_since, now)
        paced = before > GAP and self._lag > before - seconds / 2
        if not paced and now - self._late_since < WATCHED:
            return NOTHING
        lost = min(before, self._lag) if paced else self._least_lag
        # Lines leave out whole frames, so rounding brings back the very delay that there was.
        whole = round(lost / seconds) * seconds
        lost = whole if abs(whole - lost) < LATE else lost
        self._lag, self._least_lag, self._late_since = 0.0, math.inf, math.inf
        self._skip(lost - KEPT)
        return self._pop(_count(min(lost, KEPT)))

    def take(self, count: int, now: float) -> Samples:
        """What was played during a frame of this length, which has just come in."""
        if not len(self._queue):
            self._at = min(self._at + count / LISTENING_RATE, now)
            return np.zeros(count, np.int16)
        due = _count(now - self._at)
        if count - due > EARLY * LISTENING_RATE:  # a backlog, from before this sound was played
            due = max(due, 0)
            return np.concatenate([np.zeros(count - due, np.int16), self._pop(due)])
        return self._pop(count)

    def _skip(self, seconds: float) -> None:
        if seconds > 0:
            self._queue, self._at = self._queue[_count(seconds) :], self._at + seconds

    def _pop(self, count: int) -> Samples:
        samples, self._queue = self._queue[:count], self._queue[count:]
        self._at += count / LISTENING_RATE
        if len(samples) < count:
            return np.concatenate([samples, np.zeros(count - len(samples), np.int16)])
        return samples


def _count(seconds: float) -> int:
    return round(seconds * LISTENING_RATE)
