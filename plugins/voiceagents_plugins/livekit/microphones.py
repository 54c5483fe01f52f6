"""Subscribes to the callers' microphones, and to nothing else in the room."""

import asyncio
import time
from contextlib import aclosing

import numpy as np
from livekit import rtc

from voiceagents import AudioFrame
from voiceagents.toolkit import LISTENING_RATE
from voiceagents_plugins.livekit.early import EarlyAudio
from voiceagents_plugins.livekit.inbox import Inbox
from voiceagents_plugins.livekit.presence import Presence
from voiceagents_plugins.livekit.talkers import Talkers
from voiceagents_plugins.livekit.tasks import Tasks

# One frame is one window of the VAD, which then never waits for the rest of a frame.
FRAME_MS = 32
FRAME = LISTENING_RATE * FRAME_MS // 1000


def microphone_of(person: rtc.RemoteParticipant) -> rtc.RemoteTrackPublication | None:
    """The newest. Some clients give no source, but a shared screen's sound always has one."""
    sources = (rtc.TrackSource.SOURCE_MICROPHONE, rtc.TrackSource.SOURCE_UNKNOWN)
    newest_first = list(person.track_publications.values())[::-1]
    audio = [each for each in newest_first if each.kind == rtc.TrackKind.KIND_AUDIO]
    return next((each for source in sources for each in audio if each.source == source), None)


class Microphones:
    def __init__(
        self, presence: Presence, inbox: Inbox, early: EarlyAudio, tasks: Tasks, *, everyone: bool
    ) -> None:
        self._presence = presence
        self._inbox = inbox
        self._early = early
        self._tasks = tasks
        self._talkers = Talkers() if everyone else None
        self._asked: set[rtc.RemoteTrackPublication] = set()
        self._listening: dict[rtc.Track, asyncio.Task[None]] = {}
        presence.watchers.append(self._review)

    def _review(self) -> None:
        presence = self._presence
        if presence.ended or not presence.online:
            return
        # A ringing phone is subscribed to but not heard, so the first word after it is not lost.
        wanted = {
            mic: person.identity for person in presence.callers if (mic := microphone_of(person))
        }
        for microphone in wanted.keys() - self._asked:
            microphone.set_subscribed(True)
        self._asked = set(wanted)
        heard = presence.heard
        live = {mic.track: (mic, who) for mic, who in wanted.items() if mic.track and who in heard}
        for gone in self._listening.keys() - live.keys():
            self._listening.pop(gone).cancel()
        for track, (microphone, who) in live.items():
            if track not in self._listening:
                self._listening[track] = self._tasks.spawn(self._listen(track, microphone, who))

    async def _listen(self, track: rtc.Track, publication: rtc.TrackPublication, who: str) -> None:
        stream = rtc.AudioStream(track, sample_rate=LISTENING_RATE, frame_size_ms=FRAME_MS)
        try:
            async with aclosing(stream):
                early = await self._early.before(publication)
                for start in range(len(early) % FRAME, len(early), FRAME):
                    self._hear(who, AudioFrame(early[start : start + FRAME], LISTENING_RATE))
                async for event in stream:
                    samples = np.frombuffer(event.frame.data, np.int16)
                    self._hear(who, AudioFrame(samples, LISTENING_RATE))
        finally:
            if self._talkers:
                self._talkers.forget(who)

    def _hear(self, who: str, frame: AudioFrame) -> None:
        talkers, now = self._talkers, time.monotonic()
        for talker, chosen in talkers.push(who, frame, now) if talkers else [(who, frame)]:
            self._inbox.said(talker, chosen)
