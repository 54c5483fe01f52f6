"""The checks that need no model. Each yields what went wrong, and nothing if it passes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from voiceagents import events as e
from voiceagents.evaluation.matching import fits, found, show
from voiceagents.evaluation.names import Names
from voiceagents.evaluation.scenario import Checks, ExpectedCall, Latency
from voiceagents.evaluation.timing import TurnTiming
from voiceagents.evaluation.transcript import ToolUse, agents_words, last_agent, tool_uses

CALL = "call"
"""The check that every scenario has: the call ran to its end with no error."""


@dataclass(frozen=True)
class Failure:
    check: str
    message: str


def failures(
    expect: Checks, events: Sequence[e.Event], turns: Sequence[TurnTiming], names: Names
) -> list[Failure]:
    uses, said, agent = tool_uses(events), agents_words(events), last_agent(events)
    tried = {use.name for use in uses}
    done = {use.name for use in uses if use.succeeded}
    problems = {
        CALL: _errors(events),
        "calls": (fault for call in expect.calls for fault in _missing(call, expect, uses, names)),
        "only_calls": _surplus(expect, uses, names),
        "never_calls": (f"{name} was called." for name in expect.never_calls if name in tried),
        "never_completes": (f"{name} ran." for name in expect.never_completes if name in done),
        "says": (f"It never said {show(each)}." for each in expect.says if not found(each, said)),
        "never_says": (f"It said {show(each)}." for each in expect.never_says if found(each, said)),
        "says_only_after": _claims(expect, events, uses),
        "agent": [f"{agent} had the call, not {expect.agent}."] * (agent != expect.agent),
        "latency": _late(expect.latency, turns) if expect.latency else (),
    }
    kinds = [CALL, *expect.kinds]
    return [Failure(k, message) for k in kinds for message in dict.fromkeys(problems.get(k, ()))]


def _errors(events: Sequence[e.Event]) -> Iterator[str]:
    for outer in events:
        event = outer.event if isinstance(outer, e.ChildEvent) else outer
        if isinstance(event, e.ErrorEvent) and not event.source.startswith("slow:"):
            yield f"{event.source}: {event.message}"
    turns = (
        at for at, x in enumerate(events) if isinstance(x, e.UserMessageEvent | e.GuardrailEvent)
    )
    if (first := next(turns, None)) is None:
        yield "The agent heard nothing from the caller."
    elif not any(map(_is_response, events[first:])):
        yield "The agent said and did nothing in answer to the caller."


def _is_response(event: e.Event) -> bool:
    if isinstance(event, e.ClosedEvent):
        return event.reason != "hang_up"
    return isinstance(event, e.AgentCaptionEvent | e.ToolCallEvent | e.HandoffEvent | e.OutputEvent)


def _is(call: ExpectedCall, use: ToolUse, names: Names) -> bool:
    given = use.arguments if isinstance(use.arguments, dict) else {}
    arguments = names.defaults(use.name) | given
    wanted = call.arguments.items()
    return use.name == call.tool and all(fits(value, arguments.get(name)) for name, value in wanted)


def _unlisted(expect: Checks, uses: Sequence[ToolUse], names: Names) -> list[ToolUse]:
    return [use for use in uses if not any(_is(call, use, names) for call in expect.calls)]


def _surplus(expect: Checks, uses: Sequence[ToolUse], names: Names) -> Iterator[str]:
    uses = [use for use in uses if use.name not in (expect.only_calls or ())]
    for use in (unlisted := _unlisted(expect, uses, names)):
        yield f"{use.name} was called with {show(use.arguments)}."
    for name, count in Counter(use.name for use in uses if use not in unlisted).items():
        if count > (most := sum(call.times or 1 for call in expect.calls if call.tool == name)):
            yield f"{name} was called {count} times, not {most}."


def _missing(
    call: ExpectedCall, expect: Checks, uses: Sequence[ToolUse], names: Names
) -> Iterator[str]:
    own = [use for use in uses if use.name == call.tool]
    right = [use for use in own if _is(call, use, names)]
    count = sum(use.result is not None and use.succeeded != call.fails for use in right)
    if not own:
        yield f"{call.tool} was never called."
    elif not right:
        given = " and ".join(show(use.arguments) for use in own)
        yield f"{call.tool} was called with {given}, not {show(call.arguments)}."
    elif not count:
        result = right[-1].result.output if right[-1].result else "It gave no result."
        yield f"{call.tool} was called, but did not {'fail' if call.fails else 'succeed'}: {result}"
    elif call.times not in (None, count) or count < expect.calls.count(call):
        yield f"{call.tool} ran {count} times, not {call.times or expect.calls.count(call)}."
    elif call.times:
        for use in _unlisted(expect, [use for use in own if use.succeeded], names):
            yield f"{call.tool} also ran with {show(use.arguments)}."


def _claims(expect: Checks, events: Sequence[e.Event], uses: Sequence[ToolUse]) -> Iterator[str]:
    for tool, phrases in expect.says_only_after.items():
        done = min((u.finished for u in uses if u.name == tool and u.succeeded), default=None)
        before = events[:done]
        words = [x for x in before if isinstance(x, e.AgentCaptionEvent | e.AgentMessageEvent)]
        said = agents_words(before)
        # A speech that was under way when the result came was written without it.
        if words and isinstance(words[-1], e.AgentCaptionEvent):
            later = (x.text for x in events[len(before) :] if isinstance(x, e.AgentMessageEvent))
            said += f" {next(later, '')}"
        for phrase in phrases:
            if found(phrase, said):
                yield f"It said {show(phrase)} when {tool} had not run."


def _late(limits: Latency, turns: Sequence[TurnTiming]) -> Iterator[str]:
    for number, turn in enumerate(turns, 1):
        for what, limit in (("first_sound", limits.first_sound), ("answer", limits.answer)):
            waited, name = getattr(turn, what), what.replace("_", " ")
            if limit and waited is None:
                yield f"Turn {number} had no {name}."
            elif limit and waited > limit:
                yield f"Turn {number} had its {name} after {waited:.2f} s, over {limit:g} s."
    if limits.gaps is not None and (gaps := sum(turn.gaps for turn in turns)) > limits.gaps:
        yield f"Gaps in the agent's speech: {gaps}, over {limits.gaps}."
