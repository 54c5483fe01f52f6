"""What a command prints: events on standard output, and one-line messages on standard error."""

import logging
import os
import re
import sys
import traceback
from typing import TextIO

from voiceagents import events as e
from voiceagents.logs import escape_record, logger

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]+")
STAGES = ("stt", "llm", "tts", "realtime", "session", "transport")


def plain(text: str) -> str:
    """A caller's or model's text must not drive the terminal."""
    return _CONTROL.sub(" ", text)


def discard(out: TextIO) -> None:
    """Its reader has gone, as in `voiceagents chat | head -1`."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), out.fileno())


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        label = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        frames = traceback.extract_tb(record.exc_info[2]) if record.exc_info else []
        place = "".join(f" ({f.filename}, line {f.lineno})" for f in frames[-1:])
        return label + plain(record.getMessage()) + place


def log_to_terminal(*, verbose: bool) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.addFilter(escape_record)  # for what a plugin logs under a name below ours
    if not verbose:
        handler.setFormatter(_OneLine())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    if logging.lastResort:  # where asyncio, uvicorn and the app's own loggers end up
        logging.lastResort.addFilter(escape_record)


class Printer:
    def __init__(self, out: TextIO, *, as_json: bool) -> None:
        self._out = out
        self._as_json = as_json
        self._latency = ""
        self.failed = False  # a model failed during the call

    def show(self, event: e.Event) -> None:
        self.failed |= isinstance(event, e.ErrorEvent) and event.source in STAGES
        if not (line := event.to_json() if self._as_json else plain(self._line(event))):
            return
        try:
            print(line, file=self._out, flush=True)
        except BrokenPipeError:
            discard(self._out)

    def _line(self, event: e.Event) -> str:
        match event:
            case e.UserMessageEvent():
                self._latency = ""
                return f"{event.speaker or 'you'}: {event.text}"
            case e.TurnMetricsEvent():
                self._latency = f"  [{event.latency_ms:.0f} ms]"
            case e.AgentMessageEvent():
                latency, self._latency = self._latency, ""
                return f"{event.agent}: {event.text}{' (cut off)' * event.interrupted}{latency}"
            case e.FillerEvent():
                return f"  (filler) {event.text}"
            case e.ToolCallEvent():
                return f"  (tool) {event.name} {event.arguments}"
            case e.ToolResultEvent():
                return f"  ({'failed' if event.is_error else 'result'}) {event.output}"
            case e.GuardrailEvent():
                return f"  (guardrail) {event.name}: {event.action} {event.side}"
            case e.ApprovalRequestEvent() if event.approver != "caller":
                return f"  (approval) {event.tool} waits for the {event.approver}"
            case e.ChildEvent(event=e.ToolCallEvent() | e.ToolResultEvent() as inner):
                return f"  [{event.agent}]{self._line(inner)}"
            case e.HandoffEvent():
                return f"  (handoff) {event.from_agent} -> {event.to_agent}"
            case e.FailoverEvent():
                return f"  (failover) {event.stage} {event.model}"
            case e.NotUnderstoodEvent():
                return "  (heard a sound, but no words)"
        return ""
