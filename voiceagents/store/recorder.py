"""Gathers one call's record in memory. It runs on the audio path, so it only appends."""

import asyncio
import json
import logging
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from itertools import count
from typing import Any

from voiceagents.audio import AudioFrame
from voiceagents.errors import SECRET_NAME, hide_secrets
from voiceagents.events import (
    AgentStateEvent,
    AppMessageEvent,
    ClosedEvent,
    ErrorEvent,
    Event,
    UserMessageEvent,
)
from voiceagents.session.observer import LLMRequest, Observer
from voiceagents.session.session import AgentSession
from voiceagents.store import steps, tracks
from voiceagents.store.blanking import Blanker
from voiceagents.store.calls import indexed
from voiceagents.store.database import Database
from voiceagents.store.journal import Journal, Unsaved
from voiceagents.store.tally import Tally
from voiceagents.token_bucket import TokenBucket
from voiceagents.turns.options import DEFAULT_TURN
from voiceagents.turns.signals import Command, Signal

LONGEST_MESSAGE = 1000  # characters of an app message that a record keeps
MISSED_AT_ONCE = 1000  # calls that never began, which cost a flood's sender nothing
MISSED_A_SECOND = 0.2

logger = logging.getLogger("voiceagents")


class Recording:
    """Makes each call's recorder."""

    def __init__(self, database: Database, *, audio: bool) -> None:
        self.audio = audio
        self._database = database
        self._journal: Journal | None = None
        self._missed = TokenBucket(MISSED_A_SECOND, MISSED_AT_ONCE)
        self._warnings = TokenBucket(1 / 60, 1)

    def __call__(self, session: AgentSession) -> Observer:
        if not self._journal or self._journal.loop is not asyncio.get_running_loop():
            self._journal = Journal(self._database)
        return Recorder(self._journal, session, self._keeps_missed, audio=self.audio)

    def _keeps_missed(self) -> bool:
        if not (kept := self._missed.spend()) and self._warnings.spend():
            logger.warning("So many calls are refused or never begin that only some are recorded.")
        return kept


class Recorder(Observer):
    def __init__(
        self,
        journal: Journal,
        session: AgentSession,
        keeps_missed: Callable[[], bool],
        *,
        audio: bool,
    ) -> None:
        self._journal = journal
        self._keeps_missed = keeps_missed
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
        if isinstance(event, AppMessageEvent):
            event = replace(event, data=self._to_keep(event.data))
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

    def _to_keep(self, data: object) -> object:
        """A page's data has passed no guardrail, and may be a card's number or a login's token."""
        if self._session.screens_input:
            return "[hidden]"
        size = len(json.dumps(data, ensure_ascii=False, separators=(",", ":"), default=str))
        return _without_secrets(data) if size <= LONGEST_MESSAGE else f"[{size:,} characters]"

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
        if not self._unsaved and self._keeps_missed():  # it never began
            self.start(self._now(), lambda source, error: None)
        if self._unsaved:
            await self._journal.finish(self._unsaved)

    async def wrapped_up(self, errors: Sequence[ErrorEvent]) -> None:
        if not (self._unsaved and self._closed):
            return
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
    if isinstance(value, Mapping | list | tuple):
        return "[hidden]"  # too deep to look through
    return value if isinstance(value, int | float | None) else hide_secrets(str(value))
