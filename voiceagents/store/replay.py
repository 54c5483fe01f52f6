"""A recorded call's turns, decided again.

Each turn starts from the state that the real call was in. What followed a different decision
cannot be known, since the caller would have heard something else.
"""

import copy
import heapq
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Literal, NamedTuple

from voiceagents.store import steps
from voiceagents.store.calls import CallRecord
from voiceagents.turns import signals as s
from voiceagents.turns.machine import TurnMachine
from voiceagents.turns.options import TurnOptions

# These act on audio or playout, around the machine.
OUTSIDE = ("pause", "min_speech", "speech_threshold", "interruptions", "over_protected")
# In seconds.
SAME_AUDIO = 0.05  # between two predictions, within which one can stand for the other
SAME_TIME = 0.005
LATE = 0.1

Guess = float | Literal["again"] | None


@dataclass(frozen=True)
class Decision:
    kind: Literal["commit", "dismiss", "waiting"]
    """`waiting`: still undecided when the record stops telling what the caller would have done."""
    time: float
    wait: float
    """Since the caller's last word."""
    text: str = ""
    cuts_in: bool = False
    """The caller went on after this pause."""


@dataclass(frozen=True)
class ReplayedTurn:
    began: float
    recorded: Decision
    replayed: Decision
    bounds: tuple[Decision, Decision] | None = None
    """The earliest and latest end, if it hangs on a prediction that was never made. `replayed`
    then supposes that the detector would have repeated its verdict on that pause."""


@dataclass(frozen=True)
class Replay:
    turns: list[ReplayedTurn]
    faithful: bool
    """With the call's own options, the machine gave the recorded answer at every step."""
    notes: list[str]


class _Step(NamedTuple):
    now: float
    due: float  # earlier than `now` if a timer fired late
    signal: s.Signal
    commands: Sequence[Mapping[str, Any]]

    def gave(self, *kinds: type) -> Mapping[str, Any] | None:
        names = [kind.__name__ for kind in kinds]
        return next((command for command in self.commands if command["type"] in names), None)


def replay(record: CallRecord, options: TurnOptions | None = None, **changes: Any) -> Replay:
    """With other `options`, or with `changes` to the call's own."""
    own = steps.load_options(record.turn_options)

    def altered(recorded: TurnOptions) -> TurnOptions:
        return replace(options or recorded, **changes)

    other = altered(own)
    signals = [steps.load_signal(entry["signal"]) for entry in record.steps]
    verdicts = [each.probability for each in signals if isinstance(each, s.Predicted)]
    no_detector = verdicts and all(verdict is None for verdict in verdicts)
    guesses: Sequence[Guess] = [None] * 3 if no_detector else ["again", 1.0, 0.0]
    ends = [*(entry["now"] for entry in record.steps[1:]), record.began + record.seconds]
    machine, faithful, lag, turns = TurnMachine(own), True, 0.0, []
    turn: list[_Step] = []
    fork = machine
    for entry, signal, following in zip(record.steps, signals, ends, strict=False):
        if signal is None:
            continue
        now = entry["now"]
        step = _Step(now, min(now, machine.wake_at or now), signal, entry["commands"])
        faithful &= [*map(steps.dump, machine.handle(signal, now))] == step.commands
        if isinstance(signal, s.Configure):
            own, other = signal.options, altered(signal.options)
            step = step._replace(signal=s.Configure(other))
        turn.append(step)
        if step.gave(s.Commit, s.Dismiss):
            lag = max(lag, now - step.due)
            runs = [_decide(copy.deepcopy(fork), turn, max(now, following), g) for g in guesses]
            turns.append(_compare(turn, [] if faithful and other == own else runs, record.began))
        if step.gave(s.Hold):
            turn, fork = [step], copy.deepcopy(machine, {id(own): other})
    notes = _notes(record, own, other, faithful)
    if other != own and any(isinstance(signal, s.Judged) for signal in signals):
        notes.append("Given a longer wait, the recogniser might have changed its verdicts.")
    if lag > LATE:
        notes.append(f"A recorded turn ended {1000 * lag:.0f} ms after its deadline.")
    return Replay(turns, faithful, notes)


def _compare(turn: Sequence[_Step], runs: Sequence[Decision], began: float) -> ReplayedTurn:
    last = turn[-1]
    recorded = _decision(last.gave(s.Commit, s.Dismiss), last.now, turn)
    on_time = replace(recorded, time=last.due)
    runs = [recorded if _alike(run, on_time) else run for run in runs] or [recorded] * 3
    real, likely, soonest, latest = (replace(d, time=d.time - began) for d in (recorded, *runs))
    bounds = None if _alike(soonest, latest) else (soonest, latest)
    return ReplayedTurn(turn[0].now - began, real, likely, bounds)


def _alike(one: Decision, other: Decision) -> bool:
    same = (one.kind, one.text, one.cuts_in) == (other.kind, other.text, other.cuts_in)
    return same and math.isclose(one.time, other.time, abs_tol=SAME_TIME)


def _decide(machine: TurnMachine, turn: Sequence[_Step], horizon: float, guess: Guess) -> Decision:
    """`guess` stands in for each prediction that the record lacks."""
    order = count()
    queue: list[tuple[float, int, s.Signal]] = [
        (step.now, next(order), step.signal)
        for step in turn[1:]
        if not isinstance(step.signal, s.Tick | s.Predicted)
    ]
    verdicts = _verdicts(turn)
    last = {verdict.revision: verdict.probability for _, verdict in verdicts.values()}
    now = turn[0].now
    while True:
        wake_at = math.inf if machine.wake_at is None else max(now, machine.wake_at)
        signal: s.Signal
        if queue and queue[0][0] <= wake_at:
            now, _, signal = heapq.heappop(queue)
        else:
            now, signal = wake_at, s.Tick()
        if now > horizon:
            return _decision(None, horizon, turn)
        for command in machine.handle(signal, now):
            if isinstance(command, s.Commit | s.Dismiss):
                return _decision(steps.dump(command), now, turn)
            if isinstance(command, s.Predict):
                near = (v for at, v in verdicts.items() if abs(at - now) <= SAME_AUDIO)
                stand_in = last.get(command.revision, 0.0) if guess == "again" else guess
                when, verdict = next(near, (now, s.Predicted(command.revision, stand_in)))
                heapq.heappush(queue, (max(now, when), next(order), verdict))


def _verdicts(turn: Sequence[_Step]) -> dict[float, tuple[float, s.Predicted]]:
    """By the time at which each was asked for: when it came, and what it was."""
    found: dict[float, tuple[float, s.Predicted]] = {}
    asked = -math.inf
    for step in turn:
        if isinstance(step.signal, s.Predicted):
            found[asked] = step.now, step.signal
        asked = step.due if step.gave(s.Predict) else asked
    return found


def _decision(end: Mapping[str, Any] | None, now: float, turn: Sequence[_Step]) -> Decision:
    pauses = [
        (step.now, getattr(step.signal, "since", step.now))
        for step in turn
        if step.gave(s.Transcribe)
    ]
    wait = now - max((since for at, since in pauses if at <= now), default=now)
    if not end:
        return Decision("waiting", now, wait)
    kind: Literal["commit", "dismiss"] = "commit" if "text" in end else "dismiss"
    return Decision(kind, now, wait, end.get("text", ""), any(at > now for at, _ in pauses))


def _notes(record: CallRecord, own: TurnOptions, other: TurnOptions, faithful: bool) -> list[str]:
    notes = []
    if outside := [name for name in OUTSIDE if getattr(own, name) != getattr(other, name)]:
        notes.append(f"Not replayed, as they act on the audio itself: {', '.join(outside)}.")
    if any(step.get("withheld") for step in record.steps):
        notes.append(
            "The caller's raw words were not recorded, because of an input guardrail. "
            "Rules that read words may have decided otherwise."
        )
    elif not faithful:
        notes.append("This release decides otherwise than the one that recorded the call.")
    return notes
