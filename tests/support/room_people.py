"""The other people in a room, on the SDK that LiveKit's own clients are built on."""

import asyncio
import time
from dataclasses import dataclass

import numpy as np
from livekit import api, rtc

from tests.support.room_tones import AUDIBLE, RATE, pitches, tone
from tests.support.waiting import PATIENCE, eventually
from voiceagents_plugins.livekit import RoomOptions, RoomTransport


@dataclass
class Caption:
    sender: str
    attributes: dict
    text: str = ""

    @property
    def final(self):
        return self.attributes["lk.transcription_final"] == "true"


class Person:
    def __init__(self, server, room, identity, kind="standard", attributes=None, **grants):
        allowed = api.VideoGrants(room_join=True, room=room, can_update_own_metadata=True, **grants)
        token = server.token().with_identity(identity).with_kind(kind).with_grants(allowed)
        self._address = server.url, token.with_attributes(attributes or {}).to_jwt()
        self._tasks = []
        self.room = rtc.Room()
        self.source = None
        self.frames, self.captions, self.chat, self.states, self.keys = [], [], [], [], []
        self.sound_at = 0.0
        self.room.on("track_subscribed", lambda track: self._spawn(self._listen(track)))
        self.room.on("sip_dtmf_received", lambda key: self.keys.append((key.code, key.digit)))
        self.room.on("participant_attributes_changed", self._note_state)
        self.data, self.old_captions = [], []
        self.room.on("transcription_received", lambda parts: self.old_captions.extend(parts))
        topics = {
            "lk.transcription": self.captions,
            "lk.chat": self.chat,
            "voiceagents.message": self.data,
        }
        for topic, into in topics.items():
            self.room.register_text_stream_handler(
                topic,
                lambda reader, sender, into=into: self._spawn(self._read(reader, sender, into)),
            )

    async def join(self, microphone=True):
        await self.room.connect(*self._address)
        if microphone:
            await self.publish()
        return self

    async def publish(self, source=rtc.TrackSource.SOURCE_MICROPHONE, **options):
        self.source = rtc.AudioSource(RATE, 1, queue_size_ms=20_000)
        self.track = rtc.LocalAudioTrack.create_audio_track("microphone", self.source)
        self.publication = await self.room.local_participant.publish_track(
            self.track, rtc.TrackPublishOptions(source=source, **options)
        )

    async def play(self, samples):
        await self.source.capture_frame(rtc.AudioFrame(samples.tobytes(), RATE, 1, len(samples)))

    async def say(self, word, seconds=0.5):
        await asyncio.wait_for(self.publication.wait_for_subscription(), PATIENCE)
        await self.play(tone(word, seconds))

    async def type(self, text):
        await self.room.local_participant.send_text(text, topic="lk.chat")

    async def press(self, keys):
        for key in keys:
            await self.room.local_participant.publish_dtmf(
                code="0123456789*#".index(key), digit=key
            )

    async def reads(self, text, times=1):
        await eventually(lambda: sum(c.final and c.text == text for c in self.captions) >= times)

    async def hears_silence(self):
        await eventually(lambda: time.monotonic() - self.sound_at > 0.5)

    def heard(self, word="beep"):
        """For how many seconds."""
        return 0.02 * list(pitches(np.concatenate([tone(word, 0), *self.frames]))).count(word)

    @property
    def agents(self):
        present = self.room.remote_participants.values()
        return [p for p in present if p.kind == rtc.ParticipantKind.PARTICIPANT_KIND_AGENT]

    async def leave(self, reason=rtc.DisconnectReason.CLIENT_INITIATED):
        await self.room.disconnect(reason=reason)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self.source:
            await self.source.aclose()

    def _spawn(self, work):
        self._tasks.append(asyncio.create_task(work))

    def _note_state(self, changed):
        if "lk.agent.state" in changed:
            self.states.append(changed["lk.agent.state"])

    async def _listen(self, track):
        stream = rtc.AudioStream(track, sample_rate=RATE, frame_size_ms=40)
        try:
            async for event in stream:
                if (samples := np.array(event.frame.data, np.int16)).std() > AUDIBLE:
                    self.frames.append(samples)
                    self.sound_at = time.monotonic()
        finally:
            await stream.aclose()

    async def _read(self, reader, sender, into):
        into.append(caption := Caption(sender, dict(reader.info.attributes)))
        async for text in reader:
            caption.text += text
        caption.attributes |= reader.info.attributes


class Bot:
    """An app in a room, and what its session reported."""

    def __init__(self, server, room, app, **options):
        self.events = []
        self.transport = RoomTransport(room, RoomOptions(**options), server=server, identity="bot")
        self.task = asyncio.create_task(self._run(app))

    async def _run(self, app):
        async with self.transport:
            return await self.transport.hold_call(app, self.events.append)

    def of(self, kind):
        return [event for event in self.events if event.type == kind]

    def texts(self, kind):
        return [event.text for event in self.of(kind)]

    async def reason(self):
        return await asyncio.wait_for(self.task, PATIENCE)
