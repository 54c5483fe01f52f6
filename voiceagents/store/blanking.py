"""Keeps from a record the caller's audio that input guardrails have not passed.

Places are seconds of the caller's audio and not of the clock, as frames may come in bursts.
"""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from voiceagents.events import (
    Event,
    GuardrailEvent,
    OverlapEvent,
    ToolCallEvent,
    ToolResultEvent,
    UserMessageEvent,
)
from voiceagents.store.tracks import RATE, Run
from voiceagents.turns import signals as s
from voiceagents.turns.transcription import PRE_ROLL

TAIL = 0.08  # seconds of a pause that are kept with the speech before it


@dataclass
class _Turn:
    start: float
    end: float  # its last pause: later words, which a stream may have heard, are not its own
    screened: bool
    words: str = ""
    suspect: bool = False


class Blanker:
    """Audio waits in memory until its turn is in history unchanged. Any other becomes silence."""

    def __init__(self) -> None:
        self._heard = 0.0
        self._given = 0.0  # to the listener, as audio filters may keep some back
        self._scored = 0.0  # what came before the frame that the listener now has
        self._heard_at = 0.0  # on the clock
        self._screened = False
        self._closed = False
        self._tools = 0  # that are running
        self._last_end = 0.0
        self._open: _Turn | None = None
        self._committed: deque[_Turn] = deque()
        self._passed: list[tuple[float, float]] = []
        self._held: deque[Run] = deque()
        self._released = 0  # samples

    def heard(self, seconds: float, now: float, *, screened: bool) -> None:
        self._heard_at = now
        before, self._scored = self._heard, self._given
        self._given = self._heard = before + seconds
        if screened and not self._screened:  # what the caller has begun to say is screened too
            since = self._open.start if self._open else self._next_start
            self._passed = [
                (start, min(end, since)) for start, end in self._passed if start < since
            ]
        if self._open:
            screened = self._open.screened = self._open.screened or screened
        self._screened = screened
        if not screened:
            joins = self._passed and self._passed[-1][1] == before
            self._passed.append((self._passed.pop()[0] if joins else before, self._heard))

    def kept_back(self, seconds: float) -> None:
        self._given = self._heard - seconds

    def decided(self, signal: s.Signal, commands: Sequence[s.Command]) -> None:
        for command in commands:
            match command:
                case s.Hold():
                    self._open = _Turn(self._next_start, self._scored, self._screened)
                case s.Transcribe() if self._open:
                    # Words that the VAD missed are known only some time after their pause.
                    ago = self._heard_at - signal.since if isinstance(signal, s.Pause) else 0.0
                    self._last_end = self._open.end = min(self._scored, self._given - ago + TAIL)
                case s.Commit() if self._open:
                    self._open.words = command.text
                    self._committed.append(self._open)
                    self._open = None
                case s.Dismiss():
                    self._open = None

    def event(self, event: Event) -> None:
        match event:
            case GuardrailEvent(side="input"):  # it does not say which turn it is about
                for turn in filter(None, (*self._committed, self._open)):
                    turn.suspect = True
            case ToolCallEvent() | ToolResultEvent():
                self._tools += 1 if isinstance(event, ToolCallEvent) else -1
            case OverlapEvent(kept=False) if self._committed:
                self._committed.pop()
            case UserMessageEvent(via="speech") if self._committed:
                turn = self._committed.popleft()
                if not turn.suspect and turn.words in event.text:
                    self._passed.append((turn.start, turn.end))

    def close(self) -> None:
        self._closed = True

    def release(self, runs: Iterable[Run]) -> list[Run]:
        """Take the caller's newest runs, and give those whose fate is known."""
        self._held += runs
        ready, undecided = [], self._undecided_from()
        while self._held and self._released + len(self._held[0].samples) // 2 <= undecided * RATE:
            ready.append(self._blanked(self._held.popleft()))
        return ready

    @property
    def _next_start(self) -> float:
        return max(self._last_end, self._scored - PRE_ROLL)

    def _undecided_from(self) -> float:
        if self._closed:
            return math.inf
        wary = self._screened or self._tools > 0  # a tool may be about to ask for a secret
        turns = (t.start for t in (*self._committed, self._open) if t and (t.screened or wary))
        return min([*turns, self._next_start if wary else math.inf])

    def _blanked(self, run: Run) -> Run:
        first, samples = self._released, bytearray(len(run.samples))
        self._released += len(samples) // 2
        for span in self._passed:
            start, end = (2 * max(0, round(at * RATE) - first) for at in span)
            samples[start:end] = run.samples[start:end]
        self._passed = [span for span in self._passed if span[1] * RATE > self._released]
        return run._replace(samples=bytes(samples))
