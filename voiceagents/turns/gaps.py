"""Every wait of the caller's, answered or not, worked out from a call's events.

It takes events in their JSON form, so that live metrics and old records are judged alike.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from voiceagents.turns.waiting import GAVE_UP

Entry = Mapping[str, Any]
Ending = Literal["answered", "failed", "spoke_again", "hung_up", "no_reply"]

GOES_ON = 1.0  # seconds: speech that begins this soon after a turn's end was part of that turn
BYSTANDERS = ("store", "on_exit", "on_close", "after_call")  # their errors cost no answer


@dataclass(frozen=True)
class Gap:
    start: float
    end: float
    ending: Ending
    """With `failed`, what the caller heard next was an apology."""
    metrics: Entry | None = None
    """The `turn_metrics` event. An answer by `say` has none."""

    @property
    def seconds(self) -> float:
        return round(self.end - self.start, 4)


@dataclass
class _Open:
    since: float
    words: bool = True  # False while the transcript is overdue
    troubled: bool = False
    sounded: float | None = None


class Gaps:
    """`take` returns the gap that an event ends, if it ends one."""

    def __init__(self) -> None:
        self.cut_ins = 0
        """Turns that were ended while the caller had more to say."""
        self._open: _Open | None = None
        self._state = "quiet"
        self._turn = 0.0, 0.0  # when the speech that is going on began, and last paused
        self._ended = 0.0, 0.0  # the same, of the last that is over
        self._last_word: float | None = None  # of the last spoken turn
        self._trouble_at = -1.0

    def take(self, event: Entry) -> Gap | None:
        time, wait = event["time"], self._open
        match event["type"]:
            case "user_state":
                return self._user_is(event["state"], time)
            case "user_message":
                return self._turn_ended(event, time)
            case "turn_metrics":
                self._open = None
                return Gap(time - event["latency_ms"] / 1000, time, "answered", event)
            case "agent_caption" if wait and wait.sounded is None:
                wait.sounded = time
            case "error" if event["source"] not in BYSTANDERS:
                self._went_wrong(event["source"], time)
            case "agent_state" if event["state"] == "listening" and self._state == "quiet":
                # Silence after a failure is still a wait. Any other is the app's own choice.
                if wait and (wait.sounded is not None or not wait.troubled):
                    return self._close(time, "no_reply")
            case "closed":
                began = self._turn[0] if self._state != "quiet" and wait and wait.words else time
                return self._close(min(began, time - event.get("wind_down", 0.0)), "hung_up")
        return None

    def so_far(self, now: float) -> Gap | None:
        """The wait that is going on, for a record that has no end."""
        return self._gap(now, "no_reply")

    def _user_is(self, state: str, time: float) -> Gap | None:
        was, self._state = self._state, state
        if state == "quiet":
            self._ended = self._turn if was == "paused" else (self._turn[0], time)
        else:
            self._turn = time if was == "quiet" else self._turn[0], time
        if state == "speaking" and self._open and not self._open.words:
            return self._close(time, "spoke_again")
        return None

    def _went_wrong(self, source: str, time: float) -> None:
        if source.removeprefix("slow:") == "stt" and self._state != "speaking":
            pause = self._turn[1] if self._state == "paused" else self._ended[1]
            self._open = self._open or _Open(pause, words=False)
        if not source.startswith("slow:"):
            self._trouble_at = time
            if self._open and self._open.sounded is None:
                self._open.troubled = True

    def _turn_ended(self, message: Entry, time: float) -> Gap | None:
        spoken = message["via"] == "speech"
        began, ended = self._ended if spoken else (time, time)
        if spoken and self._last_word is not None:
            self.cut_ins += 0 < began - self._last_word < GOES_ON
        self._last_word = ended if spoken else None
        late_words = self._open and not self._open.words and spoken
        gap = None if late_words else self._close(began, "spoke_again")
        self._open = _Open(ended, troubled=self._trouble_at >= ended)
        return gap

    def _close(self, time: float, ending: Ending) -> Gap | None:
        gap, self._open = self._gap(time, ending), None
        return gap

    def _gap(self, time: float, ending: Ending) -> Gap | None:
        if not (wait := self._open):
            return None
        if wait.sounded is not None:
            return Gap(wait.since, wait.sounded, "failed" if wait.troubled else "answered")
        return Gap(wait.since, time, ending) if time - wait.since >= GAVE_UP else None
