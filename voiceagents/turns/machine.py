"""Turn-taking as a pure state machine. No await, clock or I/O may live here."""

from dataclasses import dataclass, replace
from statistics import fmean

from voiceagents.events import UserState
from voiceagents.transports.base import KeepTurn
from voiceagents.turns import signals as s
from voiceagents.turns.cues import Expect, adjust, has_words, made_of
from voiceagents.turns.options import TurnOptions

MOST_PREDICTIONS = 3  # in one pause
LEAST_GAIN = 0.15  # seconds
VERDICT_WAIT = 0.05  # seconds
FULL_STOPS = ".?!。？！"


@dataclass(frozen=True, slots=True)
class _Pause:
    """What is known of the current revision. All of it is void once the caller goes on."""

    since: float
    delay: float
    ask_at: float | None = None
    verdicts: tuple[float, ...] = ()
    transcribed: float | None = None
    drafted: bool = False
    forced: bool = False
    followed: bool = False  # speech came after a forced end, and is the next turn


@dataclass(frozen=True, slots=True)
class _Turn:
    began: s.Speech
    words: str = ""  # the last transcript that was neither empty nor a backchannel
    drafts: int = 0


class TurnMachine:
    def __init__(self, options: TurnOptions) -> None:
        self._options = options
        self._revision = 0
        self._turn: _Turn | None = None
        self._pause: _Pause | None = None
        self._kept = False
        self._expect: Expect | None = None

    @property
    def state(self) -> UserState:
        return "paused" if self._pause else "speaking" if self._turn else "quiet"

    @property
    def wake_at(self) -> float | None:
        """When to send `Tick`, if nothing else has happened by then."""
        if not (pause := self._pause):
            return None
        times = pause.ask_at, self._draft_at(pause), self._end_at(pause)
        return min((time for time in times if time is not None), default=None)

    def handle(self, signal: s.Signal, now: float) -> list[s.Command]:
        return [*self._react(signal, now), *self._advance(now)]

    def _react(self, signal: s.Signal, now: float) -> list[s.Command]:
        turn, pause = self._turn, self._pause
        match signal:
            case s.Speech() if not turn:
                self._turn = _Turn(signal)
                return [s.Hold(), s.Listen()]
            case s.Speech() if pause and pause.forced:
                self._pause = replace(pause, followed=True)
            case s.Speech() if pause:
                self._pause = None
                return [s.DropDraft(), s.Listen()] if pause.drafted else [s.Listen()]
            case s.Pause() if turn and not pause:
                ask_at = signal.since + self._options.predict_after
                return self._begin_pause(_Pause(signal.since, self._options.max_delay, ask_at))
            case s.EndNow() if pause:
                self._pause = replace(pause, forced=True, ask_at=None)
            case s.EndNow() if turn:
                return self._begin_pause(_Pause(now, 0.0, forced=True))
            case s.Predicted(self._revision, probability) if pause:
                self._pause = self._weigh(pause, probability, now)
            case s.Judged(probability) if pause:
                delay = self._options.delay(probability)
                self._pause = replace(pause, verdicts=(probability,), delay=delay, ask_at=None)
            case s.Heard(self._revision, text) if turn and pause:
                stale = [s.DropDraft()] if pause.drafted else []
                pause = replace(pause, transcribed=now, drafted=False)
                return [*stale, *self._hear(turn, pause, text)]
            case KeepTurn():
                self._kept = signal.on
            case Expect():
                self._expect = signal
        return []

    def _begin_pause(self, pause: _Pause) -> list[s.Command]:
        self._revision += 1
        self._pause = pause
        return [s.Transcribe(self._revision)]

    def _hear(self, turn: _Turn, pause: _Pause, text: str | None) -> list[s.Command]:
        if text is None:
            turn = replace(turn, words="")
        elif has_words(text) and (pause.forced or not self._in_passing(turn, text)):
            turn = replace(turn, words=text.strip())
        self._turn, self._pause = turn, pause
        return [s.Interrupt()] if turn.words else []

    def _in_passing(self, turn: _Turn, text: str) -> bool:
        options, began = self._options, turn.began
        phrases = [*options.backchannels, *(options.farewells if began.parting else ())]
        return (began.mid_reply or began.parting) and made_of(text, phrases)

    def _advance(self, now: float) -> list[s.Command]:
        turn, pause = self._turn, self._pause
        if not turn or not pause:
            return []
        if _due(self._draft_at(pause), now):
            self._turn = replace(turn, drafts=turn.drafts + 1)
            self._pause = replace(pause, drafted=True)
            return [s.StartDraft(turn.words), *self._advance(now)]
        if _due(self._end_at(pause), now) and pause.transcribed is not None:
            self._turn = self._pause = None
            self._expect = None if turn.words else self._expect
            end = (
                s.Commit(turn.words, pause.since, pause.transcribed) if turn.words else s.Dismiss()
            )
            return [end, *(self._react(s.Speech(), now) if pause.followed else ())]
        if _due(pause.ask_at, now):
            self._pause = replace(pause, ask_at=None)
            return [s.Predict(self._revision)]
        return []

    def _weigh(self, pause: _Pause, probability: float | None, now: float) -> _Pause:
        verdicts = pause.verdicts if probability is None else (*pause.verdicts, probability)
        delay = self._options.delay(fmean(verdicts) if verdicts else None)
        # A verdict that cannot bring the deadline forward by much is not worth its processor time.
        ask_at = now + self._options.predict_again
        soonest = max(ask_at - pause.since, self._options.min_delay)
        doubts = probability is not None and delay > soonest + LEAST_GAIN
        again = doubts and len(verdicts) < MOST_PREDICTIONS
        return replace(pause, verdicts=verdicts, delay=delay, ask_at=ask_at if again else None)

    def _draft_at(self, pause: _Pause) -> float | None:
        turn = self._turn
        if pause.transcribed is None or pause.drafted:
            return None
        if not (turn and turn.words and turn.drafts < self._options.max_drafts):
            return None
        end_at = self._end_at(pause)
        if end_at is None or pause.forced:
            return pause.transcribed
        if pause.verdicts:
            return end_at - max(self._options.draft_lead, self._options.min_delay)
        # A quick STT is ahead of the detector, and most pauses are over before it is asked.
        likely = not turn.drafts and turn.words.endswith(tuple(FULL_STOPS))
        return pause.since + (0.0 if likely else self._options.predict_after + VERDICT_WAIT)

    def _end_at(self, pause: _Pause) -> float | None:
        if pause.transcribed is None:
            return None
        if pause.forced:
            return pause.since
        if self._kept:
            return None
        if not (self._turn and self._turn.words):
            return pause.since + self._options.min_delay
        if self._options.mode != "auto":
            return None
        words, asked = self._turn.words, self._turn.began.asked
        return pause.since + adjust(pause.delay, words, self._options, self._expect, asked=asked)


def _due(time: float | None, now: float) -> bool:
    return time is not None and now >= time
