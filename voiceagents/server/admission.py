"""How many calls this process can answer in time, from what its calls have been costing."""

import asyncio
import contextvars
import math
from collections import deque
from collections.abc import Callable
from statistics import median

from voiceagents.events import (
    AgentCaptionEvent,
    ClosedEvent,
    Event,
    UserMessageEvent,
    UserStateEvent,
)
from voiceagents.models.worker import Worker
from voiceagents.server.machine import Machine
from voiceagents.session.app import VoiceApp
from voiceagents.session.observer import Observer

READY = "ready"

# In seconds.
TICK = 0.25
RECENT = 5.0  # over which use of the processor is averaged
LULL = 30.0  # for which calls must be cheaper before that is believed
FORGET = 600.0  # over which a cost that is not seen again goes back to its first guess
LATE = 0.1  # for which the event loop, or a job for an embedded model, may usually wait
TURN_EVERY = 10.0  # in a conversation
QUIET_AFTER = 30.0  # without a word from the caller
QUICKEST_ANSWER = 0.6  # what an answer takes besides the embedded models' work

CALL_COST = 0.0093  # cores for one call, on a machine whose `slowness` is 1
TEXT_CALL_COST = 0.002  # for one with no sound
BUSIEST = 0.75  # of the processor: the rest is for turns that end together
QUEUEING = 0.125  # how much longer the average answer may take for waiting on embedded models
QUIET_SHARE = 0.25  # of a talking call's claim on embedded models, for a quiet one
FAIR_SHARE = 0.25  # of busy cores, which the scheduler gives us however much others want
MODEL_CORES = 2  # that a `Worker`'s `turn_seconds` assume
CROWD = 95  # calls that show their true cost within a second; half as many take four times as long
TURNS_REMEMBERED = 10
GUESS_TURNS = 2  # that a guess is worth, until real ones take its place


def health_of(state: str, calls: int) -> tuple[int, dict[str, object]]:
    """The status code and the body for `/healthz`."""
    return 200 if state == READY else 503, {"status": state, "calls": calls}


def _towards(old: float, new: float, weight: float) -> float:
    return old + (new - old) * -math.expm1(-weight)


class _ProcessorCost:
    """What calls take of the event loop's core, or of all the process's cores.

    It counts in cores of a machine whose `slowness` is 1.
    """

    def __init__(self, guess: float = CALL_COST) -> None:
        self._guess = self._cost = guess
        self._used = 0.0
        self._calls = 0.0  # averaged like `_used`, so a call counts only as far as it has shown

    def add(self, seconds: float, used: float, calls: int, unproven: int) -> None:
        self._used = _towards(self._used, used if calls else 0.0, seconds / RECENT)
        self._calls = _towards(self._calls, calls, seconds / RECENT)
        self._cost = _towards(self._cost, self._guess, seconds / FORGET)
        # A few calls cost far more each than many do, and new ones less than they will.
        if (proven := min(self._calls, calls - unproven)) >= 1:
            seen = self._used / self._calls
            quickest = RECENT if seen > self._cost else LULL
            weight = seconds * min((proven / CROWD) ** 2, 1 / quickest)
            self._cost = _towards(self._cost, seen, weight)

    def capacity(self, cores: float) -> float:
        """At least 2, since one call says too little about what fills the processor."""
        most = BUSIEST * cores
        return max(2, min(most / self._cost, self._calls + (most - self._used) / self._cost))


class _ModelCost:
    """What a turn takes of the embedded models, each of which does one job at a time.

    It goes by turns and not by seconds, or callers who have yet to speak would look cheap.
    """

    def __init__(self) -> None:
        self._busy: dict[Worker, float] = {}
        self._seconds = 0.0  # of work, for `_turns`
        self._turns = 0.0
        self._doubt = 1.0  # how much the guess still counts

    def add(self, seconds: float, turns: int, speed: float, *, talking: bool) -> None:
        before = self._busy
        self._busy = {each: each.busy_seconds for each in Worker.in_use() if not each.polite}
        spent = sum(busy - before.get(each, busy) for each, busy in self._busy.items())
        kept = math.exp(-seconds / FORGET - turns / TURNS_REMEMBERED)
        self._seconds = kept * self._seconds + spent * speed * talking
        self._turns = kept * self._turns + turns
        self._doubt = _towards(self._doubt, 1, seconds / FORGET) / math.exp(
            turns / TURNS_REMEMBERED
        )

    def capacity(self, speed: float, slowness: float) -> float:
        # By name, since a call uses only one of a plugin's voices.
        guesses = {each.name: each.turn_seconds for each in self._busy}
        guess, weight = slowness * sum(guesses.values()), GUESS_TURNS * self._doubt
        work = (self._seconds + weight * guess) / (self._turns + weight) / speed
        if work < 0.001:
            return math.inf
        # A queue that is busy for a share b of the time adds work * b / (1 - b) / 2 on average.
        odds = 2 * QUEUEING * (QUICKEST_ANSWER + work) / work
        unhurried = 1 + odds / (1 + odds) * TURN_EVERY / work  # nobody waits for themselves
        # Two callers seldom meet, so a second is let in whenever the models have time for both.
        return max(unhurried, min(2, BUSIEST * TURN_EVERY / work))


class _Caller(Observer):
    def __init__(self, callers: set["_Caller"], on_turn: Callable[[], None]) -> None:
        self._callers = callers
        self._on_turn = on_turn
        self._now = asyncio.get_running_loop().time
        self._heard_at = self._now()
        self._unanswered = False
        self.spoke = False

    @property
    def quiet(self) -> bool:
        return self._now() - self._heard_at > QUIET_AFTER

    def start(self, began: float, report: Callable[[str, Exception], None]) -> None:
        self._callers.add(self)

    def event(self, event: Event) -> None:
        # A turn is counted once its work has been, or for a moment it would look cheap.
        if self._unanswered and isinstance(
            event, AgentCaptionEvent | UserMessageEvent | ClosedEvent
        ):
            self._unanswered = False
            self._on_turn()
        match event:
            case UserStateEvent(state="speaking"):
                self._heard_at, self.spoke = self._now(), True
            case UserMessageEvent():
                self._heard_at, self.spoke, self._unanswered = self._now(), True, True
            case ClosedEvent():
                self._callers.discard(self)


class Admission:
    """Measures a process's `capacity` between `start` and `stop`.

    `calls` gives the number that have been let in, whether or not they have begun. `processes`
    is how many processes like this one share the machine.
    """

    def __init__(self, app: VoiceApp, calls: Callable[[], int], *, processes: int = 1) -> None:
        self._app = app
        self._calls = calls
        self._machine = machine = Machine()
        self._most_cores = self._cores = machine.cores / processes
        self._loop_cost = _ProcessorCost()
        self._process_cost = _ProcessorCost()
        self._model_cost = _ModelCost()
        self._delays = deque([0.0] * 9, maxlen=9)  # their median ignores a single stall
        self._callers: set[_Caller] = set()
        self._turns = 0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def capacity(self) -> int:
        """The most calls that can be answered in time, as things stand. It is at least 1."""
        quiet, slowness = sum(caller.quiet for caller in self._callers), self._machine.slowness
        limits = [
            self._loop_cost.capacity(min(self._available, 1.0) / slowness),
            self._process_cost.capacity(self._available / slowness),
            self._model_cost.capacity(self._speed, slowness) + quiet * (1 - QUIET_SHARE),
            self._calls() if median(self._delays) > LATE else math.inf,
        ]
        return max(1, int(min(limits)))

    def start(self) -> None:
        """Call it on the event loop that takes the calls, once the models are loaded."""
        if self._timer:
            return
        self._app.options["observers"] = [*self._app.options.get("observers", ()), self._observe]
        guess = TEXT_CALL_COST if self._app.shared.pool.text_only else CALL_COST
        self._loop_cost, self._process_cost = _ProcessorCost(guess), _ProcessorCost(guess)
        self._cores = self._machine.read().available
        self._tick(asyncio.get_running_loop().time() - TICK)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
            observers = self._app.options.get("observers", ())
            self._app.options["observers"] = [each for each in observers if each != self._observe]

    def declined(self, reason: str) -> None:
        """Count an offer that was left to another process, and so is no missed call."""
        from voiceagents.telemetry.metrics import DECLINED  # Prometheus is slow to import

        DECLINED.labels(reason).inc()

    @property
    def _available(self) -> float:
        fair = FAIR_SHARE * min(self._machine.cores, MODEL_CORES)
        return min(max(self._cores, fair), self._most_cores)

    @property
    def _speed(self) -> float:
        return min(self._available / MODEL_CORES, 1.0)

    def _observe(self, session: object) -> Observer:
        return _Caller(self._callers, self._count_turn)

    def _count_turn(self) -> None:
        self._turns += 1

    def _tick(self, last: float) -> None:
        loop, calls, usage = asyncio.get_running_loop(), self._calls(), self._machine.read()
        late, turns, self._turns = loop.time() - last - TICK, self._turns, 0
        seconds = TICK + min(late, TICK)  # a stall is one reading, however long it was
        self._timer = loop.call_later(TICK, self._tick, loop.time(), context=contextvars.Context())
        self._cores = _towards(self._cores, usage.available, seconds / RECENT)
        unproven = calls - sum(caller.spoke or caller.quiet for caller in self._callers)
        self._loop_cost.add(seconds, usage.loop / self._machine.slowness, calls, unproven)
        self._process_cost.add(seconds, usage.process / self._machine.slowness, calls, unproven)
        talking = any(caller.spoke and not caller.quiet for caller in self._callers)
        self._model_cost.add(seconds, turns, self._speed, talking=talking or turns > 0)
        self._delays.append(max([late, *(each.delay for each in Worker.in_use())]))
