"""What a front end recorded while the agent was still joining."""

import asyncio
import io
from collections.abc import Iterator, Mapping
from contextlib import suppress

import av
import numpy as np
from livekit import rtc
from livekit.protocol.models import TF_PRECONNECT_BUFFER

from voiceagents import AudioFrame, Samples
from voiceagents.toolkit import LISTENING_RATE, CallEnded, get_logger
from voiceagents_plugins.livekit.presence import Presence

TOPIC = "lk.agent.pre-connect-audio-buffer"
WAIT = 3.0  # seconds for which live audio is held back, so that it follows the recording
LONGEST = 30  # seconds
MOST_BYTES = LONGEST * 48_000 * 2 * 2
NOTHING: Samples = np.empty(0, np.int16)

logger = get_logger("voiceagents.livekit")


class EarlyAudio:
    def __init__(self, presence: Presence) -> None:
        self._presence = presence
        self._recordings: dict[str, Samples] = {}

    async def read(self, reader: rtc.ByteStreamReader, sender: str) -> None:
        attributes = reader.info.attributes or {}
        data = b"".join([chunk async for chunk in reader])
        try:
            samples = await asyncio.to_thread(_decode, data, reader.info.mime_type, attributes)
        except (av.FFmpegError, LookupError, ValueError) as error:
            logger.warning("Early audio could not be read (%s).", type(error).__name__)
            samples = NOTHING
        track, person = attributes.get("trackId", ""), self._presence.heard.get(sender)
        if person and track in person.track_publications:
            self._recordings = {track: samples} | {
                sid: kept
                for sid, kept in self._recordings.items()
                if sid not in person.track_publications
            }
            self._presence.review()

    async def before(self, microphone: rtc.TrackPublication) -> Samples:
        if TF_PRECONNECT_BUFFER in microphone.audio_features:  # type: ignore[comparison-overlap]
            with suppress(CallEnded):
                await self._presence.until(lambda: microphone.sid in self._recordings, WAIT)
        return self._recordings.pop(microphone.sid, NOTHING)


def _decode(data: bytes, mime_type: str, attributes: Mapping[str, str]) -> Samples:
    if any(kind in mime_type for kind in ("opus", "webm", "ogg", "mp4")):  # iOS records MP4
        samples, rate = np.concatenate([NOTHING, *_recorded(data)]), LISTENING_RATE
    else:
        rate, channels = int(attributes["sampleRate"]), int(attributes["channels"])
        if not (8000 <= rate <= 96_000 and channels in (1, 2)):
            raise ValueError("not a microphone's format")
        samples = np.frombuffer(data, "<i2").reshape(-1, channels)
    return AudioFrame(samples[: LONGEST * rate], rate).convert(LISTENING_RATE).samples


def _recorded(data: bytes) -> Iterator[Samples]:
    # The format is named so that a caller's bytes cannot choose among all of FFmpeg's readers.
    kind = "ogg" if data.startswith(b"OggS") else "mp4" if data[4:8] == b"ftyp" else "webm"
    resampler, count = av.AudioResampler("s16", "mono", LISTENING_RATE), 0
    with av.open(io.BytesIO(data), "r", format=kind) as container:
        for decoded in container.decode(audio=0):
            for frame in resampler.resample(decoded):
                count += frame.samples
                yield frame.to_ndarray()[0].astype(np.int16)
            if count >= LONGEST * LISTENING_RATE:
                return
