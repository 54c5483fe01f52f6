"""The results of an evaluation, as text and as JSON."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from voiceagents.evaluation.checks import Failure
from voiceagents.evaluation.timing import TurnTiming
from voiceagents.events import Event

SHOWN = 3  # failing transcripts for each scenario
CHANCE = 0.05


@dataclass(frozen=True)
class CallResult:
    number: int
    voice: str | None
    failures: list[Failure]
    transcript: list[tuple[str, str]]
    """Who or what, and the text. `said` is what a spoken `caller` entry should have been."""
    turns: list[TurnTiming]
    """Empty unless the call had the real clock to itself."""
    events: list[Event] = field(repr=False)

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def went_right(self) -> bool:
        """It passed, or was only too slow."""
        return all(failure.check == "latency" for failure in self.failures)

    def to_dict(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "voice": self.voice,
            "passed": self.passed,
            "failures": list(map(asdict, self.failures)),
            "transcript": [{"who": who, "text": text} for who, text in self.transcript],
            "turns": list(map(asdict, self.turns)),
        }


@dataclass(frozen=True)
class ScenarioResult:
    name: str
    checks: list[str]
    required: float
    calls: list[CallResult]

    @property
    def passes(self) -> int:
        return sum(call.passed for call in self.calls)

    @property
    def pass_rate(self) -> float:
        return self.passes / len(self.calls)

    @property
    def passed(self) -> bool:
        return self.pass_rate >= self.required

    @property
    def latency(self) -> dict[str, float | None]:
        """Medians in seconds, and the count of gaps.

        A wait that never ended is the longest, and so is that for an answer in a call that went
        wrong in another way. Else a model that skipped its tool would seem the quicker for it.
        """
        turns = [
            turn if call.went_right else replace(turn, answer=None)
            for call in self.calls
            for turn in call.turns
        ]
        if not turns:
            return {}
        medians: dict[str, float | None] = {}
        for name in ("first_sound", "answer"):
            waits = (getattr(turn, name) for turn in turns)
            median = statistics.median(math.inf if wait is None else wait for wait in waits)
            medians[f"{name}_p50"] = None if math.isinf(median) else round(median, 3)
        return medians | {"gaps": sum(turn.gaps for turn in turns)}

    def to_dict(self) -> dict[str, Any]:
        summary = {"name": self.name, "passed": self.passed, "pass_rate": self.pass_rate}
        return summary | {"latency": self.latency, "calls": [c.to_dict() for c in self.calls]}


@dataclass(frozen=True, repr=False)
class Report:
    """It is true if it `passed`, and prints as the command does."""

    scenarios: list[ScenarioResult]
    required: float | None = None
    """The share of all calls that must pass. With None, each scenario must reach its own."""

    @property
    def calls(self) -> list[CallResult]:
        return [call for scenario in self.scenarios for call in scenario.calls]

    @property
    def passes(self) -> int:
        return sum(scenario.passes for scenario in self.scenarios)

    @property
    def pass_rate(self) -> float:
        return self.passes / len(self.calls)

    @property
    def passed(self) -> bool:
        if self.required is None:
            return all(scenario.passed for scenario in self.scenarios)
        return self.pass_rate >= self.required

    @property
    def checks(self) -> dict[str, tuple[int, int]]:
        """For each kind of check, the calls that passed it and the calls that had it."""
        tally: dict[str, list[bool]] = {}
        for scenario in self.scenarios:
            for call in scenario.calls:
                failed = {failure.check for failure in call.failures}
                for check in scenario.checks:
                    tally.setdefault(check, []).append(check not in failed)
        return {check: (sum(passes), len(passes)) for check, passes in tally.items()}

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<Report: {_share(self)} of calls passed>"

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def to_dict(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "pass_rate": self.pass_rate,
            "checks": {name: {"passed": n, "of": of} for name, (n, of) in self.checks.items()},
            "scenarios": [scenario.to_dict() for scenario in self.scenarios],
        }

    def lines(self) -> Iterator[str]:
        yield from self.failing_calls()
        yield from _table(
            [("ok" if s.passed else "FAIL", s.name, _share(s), _timing(s)) for s in self.scenarios]
        )
        yield ""
        yield "Checks: " + ", ".join(f"{name} {n}/{of}" for name, (n, of) in self.checks.items())
        needed = "" if self.required is None else f", and {self.required:.0%} must"
        yield f"{'Passed' if self.passed else 'Failed'}: {_share(self)} of calls passed{needed}."

    def failing_calls(self, label: str = "") -> Iterator[str]:
        for scenario in self.scenarios:
            failed = [call for call in scenario.calls if not call.passed]
            for call in failed[:SHOWN]:
                voice = f", {call.voice}" if call.voice else ""
                yield f"--- {label}{scenario.name} (call {call.number}{voice})"
                yield from (f"    {who}: {text}" for who, text in call.transcript)
                yield from (f"  FAILED {each.check}: {each.message}" for each in call.failures)
                yield ""
            if len(failed) > SHOWN:
                yield f"--- {label}{scenario.name}: {len(failed) - SHOWN} more are in the JSON."
                yield ""


@dataclass(frozen=True)
class Comparison:
    """Two reports on the same scenarios."""

    a: Report
    b: Report
    names: tuple[str, str] = ("A", "B")

    @property
    def passed(self) -> bool:
        return self.a.passed and self.b.passed

    @property
    def p_value(self) -> float:
        """How often chance alone would part the totals so far, by Fisher's exact test."""
        ours, theirs, passes = len(self.a.calls), len(self.b.calls), self.a.passes + self.b.passes
        ways = [math.comb(ours, n) * math.comb(theirs, passes - n) for n in range(passes + 1)]
        return sum(count for count in ways if count <= ways[self.a.passes]) / sum(ways)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def to_dict(self) -> dict[str, Any]:
        sides = zip("ab", self.names, (self.a, self.b), strict=True)
        reports = {side: {"name": name} | report.to_dict() for side, name, report in sides}
        return {"passed": self.passed, "p_value": self.p_value} | reports

    def lines(self) -> Iterator[str]:
        yield from self.a.failing_calls("A: ")
        yield from self.b.failing_calls("B: ")
        yield from (f"A is {self.names[0]}", f"B is {self.names[1]}", "")
        rows = [
            (a.name, f"{_share(a)} {_timing(a)}", f"{_share(b)} {_timing(b)}", _change(a, b))
            for a, b in zip(self.a.scenarios, self.b.scenarios, strict=True)
        ]
        total = "All calls", _share(self.a), _share(self.b), _change(self.a, self.b)
        yield from _table([("", "A", "B", ""), *rows, total])
        if self.a.pass_rate != self.b.pass_rate:
            verdict = "is unlikely to be" if self.p_value < CHANCE else "could be"
            yield f"The difference {verdict} chance (p = {self.p_value:.2g})."


def _share(result: Report | ScenarioResult) -> str:
    percent = 100 * result.passes // len(result.calls)
    return f"{result.passes}/{len(result.calls)} ({percent}%)"


def _change(a: Report | ScenarioResult, b: Report | ScenarioResult) -> str:
    if a.pass_rate == b.pass_rate:
        return ""
    return f"B is {'better' if b.pass_rate > a.pass_rate else 'worse'}"


def _timing(scenario: ScenarioResult) -> str:
    if "latency" not in scenario.checks or not (latency := scenario.latency):
        return ""
    sound, answer = latency["first_sound_p50"], latency["answer_p50"]
    text = "p50: no answer" if answer is None else f"p50: answer {answer:.2f} s"
    return text if sound is None else f"{text}, first sound {sound:.2f} s; gaps: {latency['gaps']}"


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
