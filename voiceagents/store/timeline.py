"""A call's events as a story: speeches, tools and notes, each with its times."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from voiceagents.turns.gaps import Entry, Gap, Gaps
from voiceagents.turns.waiting import GAVE_UP

STAGES = {
    "stt": "STT",
    "tools": "Tools",
    "llm": "LLM",
    "tts": "TTS",
    "wait": "Wait",
    "apology": "Apology",
}
ENDINGS = {
    "failed": "The caller waited {} and got an apology.",
    "spoke_again": "The caller waited {} with no answer, and tried again.",
    "hung_up": "The caller had waited {} with no answer when the call ended.",
    "no_reply": "The caller waited {} and got no answer.",
    "answered": "The caller waited {} for the agent to speak.",
}
VIAS = {"text": "typed", "keypad": "keys"}
LONGEST_WORD = 0.8  # seconds that a speech can have sounded after its last caption
UNTOLD = {
    *("user_state", "user_caption", "agent_state", "agent_caption"),
    *("turn_metrics", "config_update"),
}


@dataclass(eq=False)
class Item:
    kind: str  # user, agent, filler, tool, wait, away, note or error
    who: str
    text: str
    start: float
    end: float
    result: str | None = None
    failed: bool = False
    """Of a speech: it was cut off."""
    delegated: bool = False
    gap: Gap | None = None
    via: str = ""
    """Of a turn that was not spoken."""
    heard: list[tuple[float, float]] = field(default_factory=list)
    """When a speech sounded. It is silent while it is held for the caller."""

    @property
    def latency(self) -> Entry | None:
        return self.gap.metrics if self.gap else None

    @property
    def label(self) -> str:
        return f"{self.who} ({self.via})" if self.via else self.who


class Timeline:
    def __init__(self, events: Iterable[Entry], seconds: float = 0.0) -> None:
        """`seconds` is the call's length, by which a record with no end shows its last wait."""
        self.gaps: list[Gap] = []
        self._gaps = Gaps()
        self._sounds: list[tuple[float, float]] = []  # since the last speech was told of
        self._speaking: float | None = None
        self._last_caption = 0.0
        self._away: Item | None = None
        self.items: list[Item] = []
        self._tools: dict[str, Item] = {}
        self._spoken = 0.0, 0.0  # the caller's latest turn
        self._in_turn = False
        self._sounding = 0.0  # since when the agent's present speech has been playing
        self._captioned: float | None = None  # the same, once its words have begun
        self._filler: Item | None = None
        self._latency: Gap | None = None
        for event in events:
            if event["type"] == "child":
                self._add_child(event["event"], event["time"])
            else:
                self._note_gap(self._gaps.take(event))
                self._follow(event, event["time"])
                self._add(event, event["time"])
        self._note_gap(self._gaps.so_far(seconds))
        if self._away:
            self._away.end = max(seconds, self._away.start)
        self._untold()
        self.items.sort(key=lambda item: item.start)

    @property
    def slowest(self) -> Item | None:
        timed = (item for item in self.items if item.gap)
        return max(timed, key=lambda item: item.gap.seconds if item.gap else 0, default=None)

    def _note_gap(self, gap: Gap | None) -> None:
        if not gap:
            return
        self.gaps.append(gap)
        self._untold()
        if gap.metrics:
            self._latency = gap
        elif gap.ending != "answered" or gap.seconds >= GAVE_UP:
            self._tell_gap(gap)

    def _untold(self) -> None:
        """An answer that was cut before its first word has no speech to carry its gap."""
        if self._latency and not self._captioned:
            self._tell_gap(self._latency)
            self._latency = None

    def _tell_gap(self, gap: Gap) -> None:
        text, failed = ENDINGS[gap.ending].format(f"{gap.seconds:.1f} s"), gap.ending != "answered"
        who = "no answer" if failed else "silence"
        self.items.append(Item("wait", who, text, gap.start, gap.end, failed=failed, gap=gap))

    def _follow(self, event: Entry, time: float) -> None:
        """Events that only tell when others began and ended."""
        match event:
            case {"type": "user_state", "state": state}:
                began = self._spoken[0] if self._in_turn else time
                self._spoken = began, self._spoken[1] if state == "quiet" else time
                self._in_turn = state != "quiet"
            case {"type": "agent_state" | "turn_metrics"}:
                self._sounding = time
                if self._filler and event.get("state") != "speaking":
                    self._filler.end, self._filler = time, None
                if "state" in event:
                    if self._speaking is not None:
                        self._sounds.append((self._speaking, time))
                    self._speaking = time if event["state"] == "speaking" else None
            case {"type": "agent_caption"}:
                self._last_caption = time
                if self._captioned is None:
                    self._captioned = self._sounding

    def _heard(self, began: float, ended: float) -> list[tuple[float, float]]:
        sounds, self._sounds = self._sounds, []
        if self._speaking is not None:
            sounds.append((self._speaking, ended))
        within = ((max(start, began), min(end, ended)) for start, end in sounds)
        return [(start, end) for start, end in within if end > start] or [(began, began)]

    def _add(self, event: Entry, time: float, delegated: bool = False) -> None:
        def add(kind: str, who: str, text: str, start: float = time, end: float = time) -> Item:
            self.items.append(item := Item(kind, who, text, start, end, delegated=delegated))
            return item

        match event:
            case {"type": "user_message"}:
                spoken = self._spoken if event["via"] == "speech" else (time, time)
                turn = add("user", event["speaker"] or "Caller", event["text"], *spoken)
                turn.via = VIAS.get(event["via"], "")
            case {"type": "agent_message"} if delegated:
                add("agent", event["agent"], event["text"])
            case {"type": "agent_message"}:
                began = self._sounding if self._captioned is None else self._captioned
                speech = add("agent", event["agent"], event["text"], began)
                speech.failed = event["interrupted"]
                stopped = min(time, self._last_caption + LONGEST_WORD) if speech.failed else time
                speech.heard = self._heard(began, stopped)
                speech.end = speech.heard[-1][1]
                # An answer that is queued behind a greeting starts before the greeting is told of.
                if self._latency and self._latency.end <= began:
                    speech.gap, self._latency = self._latency, None
                self._sounding, self._captioned = time, None
            case {"type": "filler"}:
                self._filler = add("filler", event["agent"], event["text"])
            case {"type": "tool_call"}:
                self._tools[event["call_id"]] = add("tool", event["name"], event["arguments"])
            case {"type": "tool_result"}:
                if tool := self._tools.pop(event["call_id"], None):
                    tool.end, tool.result, tool.failed = time, event["output"], event["is_error"]
            case {"type": "error"}:
                add("error", event["source"], event["message"])
            case {"type": "handoff"}:
                add("note", "handoff", f"{event['from_agent']} → {event['to_agent']}")
            case {"type": "approval_request"}:
                asked = f"{event['tool']} {json.dumps(event['arguments'], ensure_ascii=False)}"
                add("note", "approval", f"{asked} waits for the {event['approver']}")
            case {"type": "approval"}:
                verdict = "approved." if event["approved"] else f"refused. {event['reason']}"
                add("note", "approval", f"{event['tool']} was {verdict}")
                self._begin_tool(event["tool"], time)
            case {"type": "failover"}:
                given_up = f"{event['stage'].upper()} {event['model']} was given up."
                add("note", "failover", f"{given_up} {event['reason']}")
            case {"type": "connection", "state": "lost"}:
                self._away = add("away", "connection", "The line was lost, and did not come back.")
            case {"type": "connection"}:
                if away := self._away:
                    away.end, self._away = time, None
                    away.text = (
                        f"The line was lost, and reconnected after {time - away.start:.1f} s."
                    )
            case {"type": "closed"}:
                add("note", "ended", event["reason"].replace("_", " "))
            case {"type": kind} if kind not in UNTOLD:
                add("note", kind.replace("_", " "), _fields(event))

    def _begin_tool(self, name: str, time: float) -> None:
        """It ran only from its approval, which does not say which of several calls it is for."""
        waiting = [tool for tool in self._tools.values() if tool.who == name]
        if len(waiting) == 1:
            tool = waiting[0]
            tool.start = tool.end = time
            self.items.remove(tool)
            self.items.append(tool)

    def _add_child(self, event: Entry, time: float) -> None:
        if event["type"] not in ("user_message", "closed"):  # its tool's row tells of these
            self._add(event, time, delegated=True)


def usage_in_words(usage: Entry) -> Iterator[tuple[str, str]]:
    """The totals, and then each model. Older records have only the totals."""

    def counts(entry: Entry, *, zeros: bool) -> str:
        numbers = {k: n for k, n in entry.items() if isinstance(n, int | float) and k != "cost"}
        return ", ".join(
            f"{name.replace('_', ' ')}: {round(count, 1):,}"
            for name, count in numbers.items()
            if count or zeros
        )

    yield "usage", counts(usage, zeros=True)
    for used in usage.get("models", ()):
        told = f"{counts(used, zeros=False)}, cost: {dollars(used['cost'])}"
        yield f"{used['kind'].upper()} {used['model']}", told


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.4f}" if cost else "$0"


def _fields(event: Entry) -> str:
    shown = {k: v for k, v in event.items() if k not in ("type", "time") and v is not None}
    return ", ".join(
        f"{k}: {v if isinstance(v, str) else json.dumps(v, ensure_ascii=False)}"
        for k, v in shown.items()
    )
