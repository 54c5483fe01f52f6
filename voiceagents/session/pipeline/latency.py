"""How long the caller waits for an answer."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from weakref import WeakKeyDictionary

from voiceagents.events import TurnMetricsEvent
from voiceagents.session.scope import CallScope
from voiceagents.speech.utterance import Utterance
from voiceagents.turns.waiting import Wait

FAIR_CHANCE = 1.5  # seconds: a reply gets at least this long before it counts as late


@dataclass
class Stopwatch:
    """One turn's latency, by stage. All are times on the event loop's clock."""

    speech_ended: float
    transcribed: float
    committed: float
    first_sound: float | None = None

    def sounded(self, now: float) -> None:
        self.first_sound = self.first_sound or now

    def read(
        self, requested: float, answer: Utterance, now: float, apology: Utterance | None
    ) -> TurnMetricsEvent:
        marks = [self.speech_ended, self.transcribed, requested, answer.text_at, answer.ready_at]
        ordered = accumulate([*(mark or 0.0 for mark in marks), now], max)
        elapsed = [self._ms(mark) for mark in ordered]
        stt, tools, llm, tts, wait = (end - start for start, end in pairwise(elapsed))
        # Hooks, handoffs and tools that write cannot begin until the turn has been waited out.
        held = min(tools, max(0.0, self._ms(self.committed) - stt))
        sorry = 0.0
        if apology and apology.started_at and apology.sample_rate:
            ends = apology.started_at + apology.played / apology.sample_rate
            begins = max(self._ms(apology.started_at), elapsed[-2])
            sorry = max(0.0, min(self._ms(ends), elapsed[-1]) - begins)
        waited = wait + held - sorry
        stages = (round(stage, 1) for stage in (stt, tools - held, llm, tts, waited, sorry))
        return TurnMetricsEvent(elapsed[-1], self._ms(self.first_sound or now), *stages)

    def _ms(self, time: float) -> float:
        return round(1000 * (time - self.speech_ended), 1)


class TurnTimer:
    """Follows the latest turn to the utterance that answers it, and emits its metrics."""

    def __init__(self, scope: CallScope) -> None:
        self._scope = scope
        self._wait = Wait()  # for any sound
        self._apology: Utterance | None = None
        self._latest: Stopwatch | None = None
        self._spare: Stopwatch | None = None  # of a turn that another speech may answer
        self._answers: WeakKeyDictionary[Utterance, tuple[Stopwatch, float]] = WeakKeyDictionary()

    def turn_ended(self, stopwatch: Stopwatch, *, claimed: bool) -> None:
        self._wait.begin(stopwatch.speech_ended)
        self._latest, self._spare = stopwatch, stopwatch if claimed else None

    def hand_on(self, stopwatch: Stopwatch) -> None:
        self._spare = stopwatch

    def take(self) -> Stopwatch | None:
        stopwatch, self._spare = self._spare, None
        return stopwatch

    def time(self, answer: Utterance, stopwatch: Stopwatch | None, requested: float) -> None:
        if stopwatch:
            self._answers[answer] = stopwatch, requested

    def apologising(self, utterance: Utterance) -> None:
        self._apology = utterance

    def sounded(self, utterance: Utterance) -> None:
        now = self._scope.loop.time()
        self._wait.end()
        if self._latest:
            self._latest.sounded(now)
        if timed := self._answers.pop(utterance, None):
            self._scope.emit(timed[0].read(timed[1], utterance, now, self._apology))

    def user_began(self, silent_since: float | None) -> None:
        now = self._scope.loop.time()
        self._wait.spoke_again(0.0 if silent_since is None else now - silent_since)

    def stop_waiting(self) -> None:
        self._wait.end()

    def overdue_at(self, patience: float, requested: float) -> float:
        return self._wait.due(patience, requested, FAIR_CHANCE)
