"""Turn-taking as a pure state machine. No await, clock or I/O may live here."""

from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean

from voiceagents.characters import has_words
from voiceagents.events import UserState
from voiceagents.transports.base import KeepTurn
from voiceagents.turns import deadline
from voiceagents.turns import signals as s
from voiceagents.turns.cues import Expect, lately_asked, made_of, refusals_as_no
from voiceagents.turns.in_passing import is_backchannel, is_farewell
from voiceagents.turns.options import TurnOptions
from voiceagents.turns.pause_model import Evidence

MOST_PREDICTIONS = 3  # in one pause
LEAST_GAIN = 0.15  # seconds
WORTH_A_DRAFT = 0.15  # the chance that the turn is over, by its words alone
RUN_ON = 2.0  # seconds within which words make the backchannel before them part of their turn


@dataclass(frozen=True, slots=True)
class _Pause:
    """What is known of the current revision. All of it is void once the caller goes on."""

    since: float
    ask_at: float | None = None
    verdicts: tuple[float, ...] = ()
    detector: bool = True  # until it turns out that there is none
    transcribed: float | None = None
    evidence: Evidence = field(default_factory=Evidence)
    wait: float = 0.0
    drafted: bool = False
    forced: bool = False
    followed: bool = False  # speech came after a forced end, and is the next turn


@dataclass(frozen=True, slots=True)
class _Turn:
    began: s.Speech
    began_at: float
    opening: str = ""  # a backchannel just before it
    longest_pause: float = 0.0
    words: str = ""  # the last transcript that was neither empty nor a backchannel
    earlier: str = ""  # those words, as they were when the caller last went on
    drafts: int = 0


class TurnMachine:
    def __init__(self, options: TurnOptions) -> None:
        self._options = options
        self._revision = 0
        self._turn: _Turn | None = None
        self._pause: _Pause | None = None
        self._kept = False
        self._expect: Expect | None = None
        self._dismissed: _Pause | None = None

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
        commands = self._react(signal, now)
        if isinstance(signal, s.Heard | s.Predicted | s.Judged | s.Configure | Expect):
            self._weigh()
        return [*commands, *self._advance(now)]

    def _react(self, signal: s.Signal, now: float) -> list[s.Command]:
        turn, pause = self._turn, self._pause
        match signal:
            case s.Speech() if not turn:
                self._turn = _Turn(signal, now, self._opening(signal, now))
                return [s.Hold(), s.Listen()]
            case s.Speech() if pause and pause.forced:
                self._pause = replace(pause, followed=True)
            case s.Speech() if turn and pause:
                longest = max(turn.longest_pause, now - pause.since)
                self._turn = replace(turn, longest_pause=longest, earlier=turn.words)
                self._pause = None
                return [s.DropDraft(), s.Listen()] if pause.drafted else [s.Listen()]
            case s.Pause() if turn and not pause:
                ask_at = signal.since + self._options.predict_after
                return self._begin_pause(_Pause(signal.since, ask_at))
            case s.EndNow() if pause:
                self._pause = replace(pause, forced=True, ask_at=None)
            case s.EndNow() if turn:
                return self._begin_pause(_Pause(now, forced=True))
            case s.Predicted(self._revision, probability) if pause:
                self._pause = self._predicted(pause, probability, now)
            case s.Judged(probability) if pause:
                self._pause = replace(pause, verdicts=(probability,), ask_at=None)
            case s.Heard(self._revision, text) if turn and pause:
                stale = [s.DropDraft()] if pause.drafted else []
                pause = replace(pause, transcribed=now, drafted=False)
                return [*stale, *self._hear(turn, pause, text)]
            case s.Configure(options):
                self._options = options
            case KeepTurn():
                self._kept = signal.on
            case Expect():
                self._expect = signal if signal.digits or signal.patience else None
        return []

    def _begin_pause(self, pause: _Pause) -> list[s.Command]:
        self._revision += 1
        self._pause = pause
        return [s.Transcribe(self._revision)]

    def _opening(self, speech: s.Speech, now: float) -> str:
        last = self._dismissed
        runs_on = last and speech.mid_reply and now - last.since <= RUN_ON
        return last.evidence.text if last and runs_on else ""

    def _hear(self, turn: _Turn, pause: _Pause, text: str | None) -> list[s.Command]:
        heard = text.strip() if text and has_words(text) else ""
        if text is None:
            turn = replace(turn, words="")
        elif heard and (pause.forced or not self._in_passing(turn, heard)):
            turn = replace(turn, words=f"{turn.opening} {heard}".strip())
        said = refusals_as_no(turn.words)
        evidence = Evidence(
            said or heard,
            deadline.read(said, turn.began),
            turn_seconds=pause.since - turn.began_at,
            longest_pause=turn.longest_pause,
            wordless=turn.words == turn.earlier if turn.words else not heard,
        )
        self._turn, self._pause = turn, replace(pause, evidence=evidence)
        return [s.Interrupt()] if turn.words else []

    def _in_passing(self, turn: _Turn, text: str) -> bool:
        began, phrases = turn.began, partial(self._options.phrases, language=turn.began.language)
        if began.parting and is_farewell(text, phrases("farewells"), phrases("backchannels")):
            return True
        return (began.mid_reply or began.parting) and is_backchannel(text, phrases("backchannels"))

    def _end(self, turn: _Turn, pause: _Pause, transcribed: float) -> list[s.Command]:
        if turn.words:
            return [s.Commit(turn.words, pause.since, transcribed)]
        began, text = turn.began, pause.evidence.text
        if text and began.closing and not began.parting:
            answers = self._options.phrases("answers", began.language)
            if lately_asked(began.prompt) or made_of(text, answers):
                return [s.Dismiss(), s.Defer(text, pause.since, transcribed)]
        return [s.Dismiss()]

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
            self._dismissed = None if turn.words else pause
            end = self._end(turn, pause, pause.transcribed)
            return [
                *end,
                *(
                    self._react(s.Speech(language=turn.began.language), now)
                    if pause.followed
                    else ()
                ),
            ]
        if _due(pause.ask_at, now):
            self._pause = replace(pause, ask_at=None)
            return [s.Predict(self._revision)] if self._worth_asking(turn, pause) else []
        return []

    def _predicted(self, pause: _Pause, probability: float | None, now: float) -> _Pause:
        if probability is None:
            return replace(pause, detector=False)
        verdicts, again = (*pause.verdicts, probability), self._options.predict_again
        ask_at = None if again is None or len(verdicts) >= MOST_PREDICTIONS else now + again
        return replace(pause, verdicts=verdicts, ask_at=ask_at)

    def _worth_asking(self, turn: _Turn, pause: _Pause) -> bool:
        """A verdict that cannot move the deadline is not worth its processor time."""
        if pause.transcribed is None or self._options.timer_delay is not None:
            return True  # only by asking does it learn that there is no detector
        soonest = self._wait(turn, pause, 1.0)
        if pause.verdicts and pause.ask_at is not None:
            return pause.wait > max(soonest, pause.ask_at - pause.since) + LEAST_GAIN
        return soonest != self._wait(turn, pause, 0.0)

    def _weigh(self) -> None:
        turn, pause = self._turn, self._pause
        if turn and pause and pause.transcribed is not None:
            verdict = fmean(pause.verdicts) if pause.verdicts else None
            self._pause = replace(pause, wait=self._wait(turn, pause, verdict))

    def _wait(self, turn: _Turn, pause: _Pause, verdict: float | None) -> float:
        evidence, options = replace(pause.evidence, verdict=verdict), self._options
        if not turn.words:
            return deadline.after_no_words(evidence, options, turn.began)
        return deadline.after_words(
            evidence, options, turn.began, self._expect, detector=pause.detector
        )

    def _draft_at(self, pause: _Pause) -> float | None:
        turn = self._turn
        if pause.transcribed is None or pause.drafted:
            return None
        if not (turn and turn.words and turn.drafts < self._options.max_drafts):
            return None
        end_at = self._end_at(pause)
        if end_at is None or pause.forced:
            return pause.transcribed
        lead = max(self._options.draft_lead, self._options.min_delay)
        # The words come ahead of the verdict, and a draft that waited for it would be late.
        awaited = pause.detector and not pause.verdicts and pause.wait < self._options.max_delay
        if awaited and deadline.PAUSE_MODEL.chance_over(pause.evidence) >= WORTH_A_DRAFT:
            return pause.transcribed
        return end_at - lead

    def _end_at(self, pause: _Pause) -> float | None:
        if pause.transcribed is None:
            return None
        if pause.forced:
            return pause.since
        if self._kept:
            return None
        if self._turn and self._turn.words and self._options.mode != "auto":
            return None
        return pause.since + pause.wait


def _due(time: float | None, now: float) -> bool:
    return time is not None and now >= time
