"""The agent's state and both sides' captions, in the form that LiveKit's front ends read."""

import asyncio
import uuid
from contextlib import suppress

from livekit import rtc

from voiceagents import (
    AgentCaptionEvent,
    AgentMessageEvent,
    AgentStateEvent,
    Away,
    ClosedEvent,
    Event,
    UserCaptionEvent,
    UserMessageEvent,
)
from voiceagents.toolkit import Channel, get_logger
from voiceagents_plugins.livekit.microphones import microphone_of
from voiceagents_plugins.livekit.presence import Presence

STATE = "lk.agent.state"
CAPTIONS = "lk.transcription"
FINAL = "lk.transcription_final"

# In seconds.
FLICKER = 0.02  # a state that passes sooner is not shown
ANSWER_WAIT = 0.25  # the SDK can miss the server's answer, and would then wait for seconds

logger = get_logger("voiceagents.livekit")


def _segment() -> str:
    return f"SG_{uuid.uuid4().hex[:12]}"


class FrontEnd:
    def __init__(self, room: rtc.Room, presence: Presence) -> None:
        self._room = room
        self._presence = presence
        self._state = "initializing"
        self._state_changed = asyncio.Event()
        self._captions = Channel[Event | Away]()
        self._caller_segment: str | None = None
        self._agent_segment = _segment()
        self._agent_text = ""
        self._writer: rtc.TextStreamWriter | None = None

    def notify(self, event: Event | Away) -> None:
        if isinstance(event, AgentStateEvent):
            self.set_state(event.state)
        elif isinstance(event, ClosedEvent):
            self._captions.close()
        else:
            self._captions.put(event)

    def set_state(self, state: str) -> None:
        self._state = state
        self._state_changed.set()

    async def show_state(self) -> None:
        """Apart from the captions, because each change waits for the server's answer."""
        while True:
            self._state_changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(ANSWER_WAIT):
                    await self._room.local_participant.set_attributes({STATE: self._state})
            await self._state_changed.wait()
            await asyncio.sleep(FLICKER)

    async def show_captions(self) -> None:
        """Until the session has closed."""
        async for event in self._captions:
            try:
                await self._show(event)
            except rtc.StreamError as error:
                self._writer = None
                logger.debug("A caption was lost: %s", error)

    async def _show(self, event: Event | Away) -> None:
        match event:
            case UserCaptionEvent():
                await self._caller_said(event.text, event.speaker, final=not event.text)
            case UserMessageEvent(via="speech"):  # a front end shows what was typed by itself
                await self._caller_said(event.text, event.speaker, final=True)
            case AgentCaptionEvent():
                self._agent_text += event.text
                if self._writer:
                    return await self._writer.write(event.text)
                me = self._room.local_participant
                track = next(iter(me.track_publications), "")
                self._writer = await self._open(me.identity, track, self._agent_segment, False)
                await self._writer.write(self._agent_text.lstrip())
            case AgentMessageEvent():
                self._agent_segment, self._agent_text = _segment(), ""
                await self._close_writer(final=True)
            case Away():
                # A fresh page cannot join a stream, so the segment is sent again from its start.
                await self._close_writer(final=False)

    async def _caller_said(self, text: str, speaker: str | None, *, final: bool) -> None:
        segment = self._caller_segment or _segment()
        self._caller_segment = None if final else segment
        people = (p for p in self._presence.callers if speaker in (None, p.identity))
        if person := next(people, None):
            track = microphone.sid if (microphone := microphone_of(person)) else ""
            writer = await self._open(person.identity, track, segment, final)
            await writer.write(text)
            await writer.aclose()

    async def _open(self, who: str, track: str, segment: str, final: bool) -> rtc.TextStreamWriter:
        attributes = {
            "lk.segment_id": segment,
            "lk.transcribed_track_id": track,
            FINAL: str(final).lower(),
        }
        return await self._room.local_participant.stream_text(
            topic=CAPTIONS, attributes=attributes, sender_identity=who
        )

    async def _close_writer(self, *, final: bool) -> None:
        writer, self._writer = self._writer, None
        if writer:
            await writer.aclose(attributes={FINAL: str(final).lower()})
