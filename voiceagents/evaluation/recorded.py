"""A recorded call as a scenario."""

from typing import TYPE_CHECKING, Any

import yaml

from voiceagents import events as e
from voiceagents.agents.handoffs import end_call
from voiceagents.characters import has_words
from voiceagents.errors import ConfigError
from voiceagents.evaluation.matching import operator_of
from voiceagents.evaluation.transcript import ToolUse, last_agent, tool_uses
from voiceagents.session.secrets import HIDDEN

if TYPE_CHECKING:
    from voiceagents.store.calls import CallRecord

HEADING = (
    "# Made from a recorded call. It expects what happened then, so correct what went wrong.\n"
    "# Each stub gives a tool's recorded result. Delete it to run the real tool.\n"
)
SECRETS = f"# Secrets were not recorded. Put words or made-up digits in place of each {HIDDEN}.\n"
READ = {
    kind.type: kind
    for kind in (e.AgentStateEvent, e.HandoffEvent, e.ToolCallEvent, e.ToolResultEvent)
}


def scenario_from(record: "CallRecord") -> str:
    """The text of a scenario file. It leaves out the caller's id, and so their memory."""
    lines = [
        {"keys": event["text"]} if _is_keyed(event) else event["text"]
        for event in _turns(record)
        if has_words(event["text"]) or _is_keyed(event)
    ]
    if not lines:
        raise ConfigError(f"The caller says nothing in call {record.id[:12]}. Choose another.")
    entries = (each["event"] if _is_delegates_tool(each) else each for each in record.events)
    events = [_event(each) for each in entries if each["type"] in READ]
    uses = tool_uses(events)
    failed = dict.fromkeys(use.name for use in uses if not use.succeeded)
    expect: dict[str, Any] = {"only_calls": list(failed)}
    if calls := [_expected(use) for use in uses if use.succeeded]:
        expect = {"calls": calls} | expect
    expect["agent"] = last_agent(events) or record.agent
    stubs: dict[str, list[dict[str, str]]] = {}
    for use in uses:
        if use.result and use.succeeded and not _steers(use, events):
            stubs.setdefault(use.name, []).append({"returns": use.result.output})
    scenario = {"name": f"call {record.id[:8]}", "metadata": dict(record.metadata), "lines": lines}
    scenario |= {"stubs": stubs, "expect": expect}
    document = {"scenarios": [{name: value for name, value in scenario.items() if value}]}
    heading = HEADING + SECRETS * any(HIDDEN in str(line) for line in lines)
    return heading + yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=100)


def _turns(record: "CallRecord") -> list[dict[str, Any]]:
    turns: list[dict[str, Any]] = []
    for event in record.events:
        if event["type"] == e.UserMessageEvent.type:
            start = f"{turns.pop()['text']} " if turns and event.get("continues") else ""
            turns.append({**event, "text": start + event["text"]})
    return turns


def _is_keyed(turn: dict[str, Any]) -> bool:
    return (
        turn.get("via") == "keypad"
        and bool(turn["text"])
        and not turn["text"].strip("0123456789*#")
    )


def _is_delegates_tool(entry: Any) -> bool:
    return bool(entry["type"] == e.ChildEvent.type and entry["event"]["type"].startswith("tool_"))


def _event(entry: Any) -> e.Event:
    kind = READ[entry["type"]]
    return kind(**{k: v for k, v in entry.items() if k != "type" and k in kind.__match_args__})


def _expected(use: ToolUse) -> dict[str, Any]:
    given = use.arguments if isinstance(use.arguments, dict) else {}
    arguments = {k: {"equals": v} if operator_of(v) else v for k, v in given.items()}
    return {"tool": use.name} | ({"arguments": arguments} if arguments else {})


def _steers(use: ToolUse, events: list[e.Event]) -> bool:
    """It ended the call, handed it off or ran a task, none of which a stub would do."""
    assert use.result
    calls = [at for at, each in enumerate(events) if isinstance(each, e.ToolCallEvent)]
    began = next(at for at in calls if getattr(events[at], "call_id", "") == use.result.call_id)
    during = any(isinstance(each, e.HandoffEvent) for each in events[began : use.finished])
    after = (each for each in events[use.finished + 1 :] if not isinstance(each, e.AgentStateEvent))
    return use.name == end_call.name or during or isinstance(next(after, None), e.HandoffEvent)
