"""The agent's state and both sides' captions, in the form that LiveKit's front ends read."""

import asyncio
import json
import uuid
from contextlib import suppress

from livekit import rtc
from livekit.rtc.participant import PublishTranscriptionError

from voiceagents import (
    AgentCaptionEvent,
    AgentMessageEvent,
    AgentStateEvent,
    AppMessageEvent,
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
APP_MESSAGES = "voiceagents.message"
FINAL = "lk.transcription_final"
READS_STREAMS = 3  # the client protocol from which captions need no packets of the old kind

# In seconds.
FLICKER = 0.02  # a state that passes sooner is not shown
ANSWER_WAIT = 0.25  # the SDK can miss the server's answer, and would then wait for seconds

logger = get_logger("voiceagents.livekit")


def _segment() -> str:
    return f"SG_{uuid.uuid4().hex[:12]}"


def _needs_packets(person: rtc.RemoteParticipant) -> bool:
    protocol: int = person._info.client_protocol  # the SDK has no public name for it
    return person.kind == rtc.ParticipantKind.PARTICIPANT_KIND_STANDARD and protocol < READS_STREAMS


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
            except (rtc.StreamError, PublishTranscriptionError) as error:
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
                    await self._writer.write(event.text)
                else:
                    self._writer = await self._open(*self._agent_source, False)
                    await self._writer.write(self._agent_text.lstrip())
                await self._send_packet(*self._agent_source, self._agent_text, False)
            case AgentMessageEvent():
                source, text = self._agent_source, self._agent_text
                self._agent_segment, self._agent_text = _segment(), ""
                await self._close_writer(final=True)
                if text:
                    await self._send_packet(*source, text, True)
            case AppMessageEvent(sender="agent") if self._presence.heard:
                await self._room.local_participant.send_text(
                    json.dumps(event.data),
                    topic=APP_MESSAGES,
                    destination_identities=list(self._presence.heard),
                )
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
            await self._send_packet(person.identity, track, segment, text, final)

    @property
    def _agent_source(self) -> tuple[str, str, str]:
        me = self._room.local_participant
        return me.identity, next(iter(me.track_publications), ""), self._agent_segment

    async def _send_packet(
        self, who: str, track: str, segment: str, text: str, final: bool
    ) -> None:
        """On older clients, `useVoiceAssistant` and `useTrackTranscription` read only these."""
        if track and any(map(_needs_packets, self._room.remote_participants.values())):
            part = rtc.TranscriptionSegment(segment, text.strip(), 0, 0, "", final)
            packet = rtc.Transcription(who, track, [part])
            await self._room.local_participant.publish_transcription(packet)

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
