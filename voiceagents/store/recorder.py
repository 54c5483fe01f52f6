"""Gathers one call's record in memory. It runs on the audio path, so it only appends."""

import asyncio
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from itertools import count
from typing import Any

from voiceagents.audio import AudioFrame
from voiceagents.errors import SECRET_NAME, hide_secrets
from voiceagents.events import AgentStateEvent, ClosedEvent, ErrorEvent, Event, UserMessageEvent
from voiceagents.session.observer import LLMRequest, Observer
from voiceagents.session.session import AgentSession
from voiceagents.store import steps, tracks
from voiceagents.store.blanking import Blanker
from voiceagents.store.calls import indexed
from voiceagents.store.database import Database
from voiceagents.store.journal import Journal, Unsaved
from voiceagents.store.tally import Tally
from voiceagents.turns.options import DEFAULT_TURN
from voiceagents.turns.signals import Command, Signal


class Recording:
    """Makes each call's recorder."""

    def __init__(self, database: Database, *, audio: bool) -> None:
        self.audio = audio
        self._database = database
        self._journal: Journal | None = None

    def __call__(self, session: AgentSession) -> Observer:
        if not self._journal or self._journal.loop is not asyncio.get_running_loop():
            self._journal = Journal(self._database)
        return Recorder(self._journal, session, audio=self.audio)


class Recorder(Observer):
    def __init__(self, journal: Journal, session: AgentSession, *, audio: bool) -> None:
        self._journal = journal
        self._session = session
        self._now = asyncio.get_running_loop().time
        self._tracks = [tracks.Track(side) for side in (tracks.CALLER, tracks.AGENT) if audio]
        self._blanker = Blanker() if audio else None
        self._entries: list[tuple[str, object]] = []
        self._numbers = count()
        self._began = 0.0
        self._agent = ""
        self._turns = 0
        self._tally = Tally()
        self._closed: ClosedEvent | None = None
        self._unsaved: Unsaved | None = None

    def start(self, began: float, report: Callable[[str, Exception], None]) -> None:
        assert self._session.transport
        details = self._session.transport.details
        turn = self._session.options.get("turn") or DEFAULT_TURN
        self._began = began
        header = {
            "id": uuid.uuid4().hex,
            "call_id": indexed(details.id),
            "caller": None if details.caller is None else indexed(details.caller),
            "started_at": datetime.now(UTC),
            "setup": {
                "metadata": _without_secrets(details.metadata),
                "turn_options": steps.dump_options(turn),
                "began": began,
            },
        }
        self._unsaved = Unsaved(header, self._hand_over, report)
        self._journal.add(self._unsaved)

    def event(self, event: Event) -> None:
        self._entries.append(("events", event))
        self._tally.take(
            event.to_dict() if event.type == "child" else {"type": event.type, **vars(event)}
        )
        if self._blanker:
            self._blanker.event(event)
        if isinstance(event, AgentStateEvent):
            self._agent = self._agent or event.agent
        self._turns += isinstance(event, UserMessageEvent)
        if isinstance(event, ClosedEvent):
            self._closed = event

    def heard(self, frame: AudioFrame) -> None:
        if self._blanker:
            self._blanker.heard(frame.duration, self._now(), screened=self._session.screens_input)
            # A copy, as a transport may fill the same buffer again.
            frame = AudioFrame(frame.samples.copy(), frame.sample_rate)
            self._tracks[tracks.CALLER].add(frame, self._now() - self._began)

    def kept_back(self, seconds: float) -> None:
        if self._blanker:
            self._blanker.kept_back(seconds)

    def played(self, frame: AudioFrame, until: float) -> None:
        if self._tracks:
            self._tracks[tracks.AGENT].add(frame, until - self._began)

    def decided(self, signal: Signal, now: float, commands: Sequence[Command]) -> None:
        # These words have not yet passed the input guardrails, which may redact them.
        step = steps.dump_step(signal, now, commands, withhold=self._session.screens_input)
        self._entries.append(("steps", step))
        if self._blanker:
            self._blanker.decided(signal, commands)

    def requested(self, request: LLMRequest) -> None:
        times = {name: getattr(request, name) for name in ("began", "first_output", "ended")}
        entry = {
            "agent": request.agent,
            **{name: at and round(at - self._began, 3) for name, at in times.items()},
            **asdict(request.tokens),
            "error": request.error and type(request.error).__name__,
        }
        self._entries.append(("requests", entry))

    async def aclose(self) -> None:
        if self._blanker:
            self._blanker.close()
        if not self._unsaved:  # it never began, and those are the worst calls of all
            self.start(self._now(), lambda source, error: None)
        assert self._unsaved
        await self._journal.finish(self._unsaved)

    async def wrapped_up(self, errors: Sequence[ErrorEvent]) -> None:
        assert self._unsaved and self._closed
        for error in errors:
            self.event(replace(error, time=self._closed.time))
        if errors or self._unsaved.columns.get("outcome") != self._session.outcome:
            await self._journal.finish(self._unsaved)

    def _hand_over(self, unsaved: Unsaved, room: bool) -> None:
        entries, self._entries = self._entries, []
        if entries:
            unsaved.entries.append((next(self._numbers), entries))
        if self._blanker:
            caller, agent = (track.take() for track in self._tracks)
            for run in (*self._blanker.release(caller), *agent):
                if room:
                    unsaved.add_audio(next(self._numbers), run)
                else:
                    unsaved.audio_lost = True
        closed = self._closed
        figures = self._tally.columns(0.0 if closed else self._now() - self._began)
        unsaved.columns = {**figures, "outcome": self._session.outcome}
        unsaved.summary = {
            "agent": self._agent,
            "seconds": closed.time if closed else round(self._now() - self._began, 3),
            "turns": self._turns,
            "reason": closed and closed.reason,
            "usage": self._session.usage.to_dict(),
            "has_audio": unsaved.has_audio,
            "audio_lost": unsaved.audio_lost,
        }


def _without_secrets(value: object, depth: int = 8) -> Any:
    """A URL's query, which may hold a login's token, is part of a call's metadata."""
    if isinstance(value, Mapping) and depth:
        return {
            str(k): "[hidden]" if SECRET_NAME.search(str(k)) else _without_secrets(v, depth - 1)
            for k, v in value.items()
        }
    if isinstance(value, list | tuple) and depth:
        return [_without_secrets(each, depth - 1) for each in value]
    return value if isinstance(value, int | float | None) else hide_secrets(str(value))
