"""Every wait of the caller's, answered or not, worked out from a call's events.

It takes events in their JSON form, so that live metrics and old records are judged alike.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal

from voiceagents.turns.waiting import GAVE_UP

Entry = Mapping[str, Any]
Ending = Literal["answered", "failed", "spoke_again", "hung_up", "no_reply"]

GOES_ON = 1.0  # seconds: speech that begins this soon after a turn's end was part of that turn
STAGES = ("stt", "llm", "tts", "realtime")
BYSTANDERS = ("store", "on_exit", "on_close", "after_call")  # their errors cost no answer


@dataclass(frozen=True)
class Gap:
    start: float
    end: float
    ending: Ending
    """With `failed`, what the caller heard next was an apology."""
    metrics: Entry | None = None
    """The `turn_metrics` event. An answer by `say` has none, nor has the rest of a reply."""

    @property
    def seconds(self) -> float:
        return round(self.end - self.start, 4)


class _For(Enum):
    TRANSCRIPT = auto()
    ANSWER = auto()
    MORE = auto()  # the agent has said "let me look", and fallen silent


@dataclass
class _Wait:
    since: float
    what: _For
    troubled: bool = False
    late: bool = False  # a model or a tool has kept the caller waiting
    sounded: float | None = None
    stalled: bool = False  # that sound was followed by more waiting


class Gaps:
    """`take` returns the gap that an event ends, if it ends one."""

    def __init__(self) -> None:
        self.cut_ins = 0
        """Turns that were ended while the caller had more to say."""
        self._wait: _Wait | None = None
        self._user = "quiet"
        self._agent = "listening"
        self._turn = 0.0, 0.0  # when the speech that is going on began, and last paused
        self._ended = 0.0, 0.0  # the same, of the last that is over
        self._last_word: float | None = None  # of the last turn, if it was spoken
        self._trouble_at = -1.0
        self._fell_silent: float | None = None  # the agent, with work still to do
        self._tools = 0
        self._opening = True  # nobody has spoken yet
        self._task_of: str | None = None  # the agent whose tool has given the call to a task

    def take(self, event: Entry) -> Gap | None:
        time, wait = event["time"], self._wait
        match event["type"]:
            case "user_state":
                return self._user_is(event["state"], time)
            case "user_message":
                return self._turn_ended(event["via"] == "speech", time)
            case "agent_state":
                return self._agent_is(event["state"], time)
            case "turn_metrics":
                self._wait = self._fell_silent = None
                return Gap(time - event["latency_ms"] / 1000, time, "answered", event)
            case "agent_caption" if wait and (wait.sounded is None or wait.stalled):
                wait.sounded, wait.stalled = time, False
                if wait.what is _For.MORE:
                    return self._close(time, "no_reply")
            case "tool_call":
                self._tools += 1
                self._waits_for_more()
                if wait:
                    wait.late = True
            case "tool_result":
                self._tools -= 1
                self._task_of = self._task_of if self._tools else None
            case "handoff" if self._tools:
                back = event["to_agent"] == self._task_of
                self._task_of = None if back else self._task_of or event["from_agent"]
            case "error" if event["source"] not in BYSTANDERS:
                self._went_wrong(event["source"], time)
            case "closed":
                talking = self._user == "speaking" and wait and wait.what is not _For.TRANSCRIPT
                end = self._turn[0] if talking else time - event.get("wind_down", 0.0)
                return self._close(end, "hung_up")
        return None

    def so_far(self, now: float) -> Gap | None:
        """The wait that is going on, for a record that has no end."""
        return self._gap(now if self._user != "speaking" else self._turn[0], "no_reply")

    def _user_is(self, state: str, time: float) -> Gap | None:
        was, self._user, self._fell_silent = self._user, state, None
        self._opening = False
        if state == "quiet":
            self._ended = self._turn if was == "paused" else (self._turn[0], time)
        else:
            self._turn = time if was == "quiet" else self._turn[0], time
        # A turn's wait outlasts a cough, so it ends only if this speech proves to be a turn.
        if state == "speaking" and self._wait and self._wait.what is not _For.ANSWER:
            return self._close(time, "spoke_again")
        return None

    def _agent_is(self, state: str, time: float) -> Gap | None:
        was, self._agent, wait = self._agent, state, self._wait
        paused = (was, state, self._user) == ("speaking", "thinking", "quiet")
        self._opening &= state == "thinking"
        self._fell_silent = time if paused or self._opening else None
        if self._tools:
            self._waits_for_more()
        if state != "listening" or self._user != "quiet" or not wait:
            return None
        if wait.troubled and wait.sounded is None:  # any other silence is the app's own choice
            return None
        if wait.what is _For.MORE:
            self._wait = None
        wait.stalled = False
        return self._close(time, "no_reply")

    def _waits_for_more(self) -> None:
        if self._fell_silent is not None:
            self._wait = self._wait or _Wait(self._fell_silent, _For.MORE)
            self._wait.stalled = self._wait.sounded is not None

    def _went_wrong(self, source: str, time: float) -> None:
        stage = source.removeprefix("slow:")
        if stage == "stt" and self._user != "speaking":
            pause = self._turn[1] if self._user == "paused" else self._ended[1]
            self._wait = self._wait or _Wait(pause, _For.TRANSCRIPT)
        elif stage in STAGES:
            self._waits_for_more()
        if self._wait:
            self._wait.late = True
        if stage == source and not source.startswith("tool:"):  # the model tells of a tool's
            self._trouble_at = time
            if (wait := self._wait) and (wait.sounded is None or wait.stalled):
                wait.troubled = True

    def _turn_ended(self, spoken: bool, time: float) -> Gap | None:
        began, ended = self._ended if spoken else (time, time)
        if spoken and self._last_word is not None:
            self.cut_ins += 0 < began - self._last_word < GOES_ON
        self._last_word = ended if spoken else None
        its_own = spoken and self._wait and self._wait.what is _For.TRANSCRIPT
        # A task keeps quiet on purpose while the caller reads out a number in parts.
        patient = (
            self._task_of and self._wait and not self._wait.late and self._wait.sounded is None
        )
        gap = None if its_own or patient else self._close(began, "spoke_again")
        self._wait = _Wait(ended, _For.ANSWER, troubled=self._trouble_at >= ended)
        return gap

    def _close(self, time: float, ending: Ending) -> Gap | None:
        gap, self._wait = self._gap(time, ending), None
        return gap

    def _gap(self, time: float, ending: Ending) -> Gap | None:
        if not (wait := self._wait):
            return None
        if wait.sounded is not None and not wait.stalled:
            time, ending = wait.sounded, "failed" if wait.troubled else "answered"
            if wait.what is not _For.MORE or wait.troubled:
                return Gap(wait.since, time, ending)
        return Gap(wait.since, time, ending) if time - wait.since >= GAVE_UP else None
