"""How long the caller waited, from the end of their own last word."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from voiceagents import events as e

GAP = 0.05  # seconds: a shorter break in the sound is not heard as one

Span = tuple[float, float]


@dataclass(frozen=True)
class TurnTiming:
    """In seconds. None is a wait that never ended."""

    first_sound: float | None
    """Of any kind, so a filler counts."""
    answer: float | None
    """A filler, an apology for a delay or words before a tool's result are no answer."""
    gaps: int
    """How often the sound ran dry in mid-speech."""


def timings(
    turns: Sequence[Span], events: Sequence[e.Event], sounds: Sequence[Span]
) -> list[TurnTiming]:
    """`turns` are when the caller spoke, and `sounds` when the agent did."""
    found = []
    for (_, ended), (until, _) in pairwise([*turns, (math.inf, math.inf)]):
        inside = [event for event in events if ended <= event.time <= until]
        heard = [span for span in sounds if ended <= span[0] < until]
        speeches = _speeches(inside)
        gaps = sum(
            resumed - broke > GAP
            and any(first < broke and resumed < last for first, last in speeches)
            for (_, broke), (resumed, _) in pairwise(heard)
        )
        answer = _answered(inside, speeches, heard)
        found.append(
            TurnTiming(
                round(heard[0][0] - ended, 3) if heard else None,
                None if answer is None else round(answer - ended, 3),
                gaps,
            )
        )
    return found


def _speeches(events: Sequence[e.Event]) -> list[Span]:
    """From each one's first caption to its end."""
    spans, first = [], None
    for event in events:
        if isinstance(event, e.AgentCaptionEvent) and first is None:
            first = event.time
        elif isinstance(event, e.AgentMessageEvent) and first is not None:
            spans.append((first, event.time))
            first = None
    return spans


def _answered(events: Sequence[e.Event], speeches: list[Span], heard: list[Span]) -> float | None:
    def times(kind: type[e.Event]) -> list[float]:
        return [each.time for each in events if isinstance(each, kind)]

    if times(e.NotUnderstoodEvent) and not times(e.UserMessageEvent):
        return None
    began, results = next(iter(times(e.TurnMetricsEvent)), None), times(e.ToolResultEvent)
    if began is not None and not (results or times(e.ToolCallEvent)):
        return began
    # The session may have timed "Let me look", which can sound even after a quick tool's result,
    # and it does not time a `say`. Either way the last speech is the answer.
    if len(times(e.ApprovalRequestEvent)) > len(times(e.ApprovalEvent)):
        speeches = speeches[:-1] or speeches  # the question that follows a read-back
    if not speeches or speeches[-1][0] < max(results, default=0):
        return began if _hung_up(events) else None
    caption = speeches[-1][0]
    after = max([0, *times(e.FillerEvent), *results, *(last for _, last in speeches[:-1])])
    starts = [*(start for start, _ in heard), *times(e.TurnMetricsEvent)]
    return max((start for start in starts if after < start <= caption), default=caption)


def _hung_up(events: Sequence[e.Event]) -> bool:
    return any(isinstance(each, e.ClosedEvent) for each in events)
