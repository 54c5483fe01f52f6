"""The figures by which bad calls are found, from a call's events in their JSON form."""

from typing import Any

from voiceagents.turns.gaps import Entry, Gaps


class Tally:
    def __init__(self) -> None:
        self._gaps = Gaps()
        self._now = 0.0
        self._began = False
        self._errors = self._interruptions = self._unanswered = 0
        self._worst = 0.0

    def take(self, event: Entry) -> None:
        self._now = max(self._now, event["time"])
        inner = event["event"] if event["type"] == "child" else event
        self._errors += inner["type"] == "error"
        self._interruptions += event["type"] == "agent_message" and event["interrupted"]
        self._began |= event["type"] == "agent_state"
        self._unanswered += event["type"] == "closed" and not self._began
        if gap := self._gaps.take(event):
            self._worst = max(self._worst, gap.seconds)
            self._unanswered += gap.ending != "answered"

    def columns(self, now: float = 0.0) -> dict[str, Any]:
        """A wait that is going on counts up to `now`, in case the record gets no further."""
        waiting = self._gaps.so_far(max(now, self._now))
        return {
            "errors": self._errors,
            "cut_ins": self._gaps.cut_ins,
            "interruptions": self._interruptions,
            "unanswered": self._unanswered,
            "worst_wait": round(max(self._worst, waiting.seconds if waiting else 0.0), 3),
        }
