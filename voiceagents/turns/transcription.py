"""Recognition stretch by stretch: a request to STT for the speech between two pauses."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from voiceagents.audio import AudioFrame
from voiceagents.models.protocols import Transcript
from voiceagents.streams import Channel, closing
from voiceagents.turns.rehearing import loses_words

# All in seconds.
PRE_ROLL = 0.6  # given to STT from before the detected onset
LONGEST_GAP = 2.0  # of a pause, given to STT when the caller goes on
FALSE_START = 3.5  # the most that is given from before the onset, if it may have held words
ONSET = 0.1  # of a pause, for an STT that has heard it
SOFT_START = 0.3  # for which the caller may have been speaking before they stand out
LONGEST_PASS = 28.0  # bounds memory, and fits the window of batch recognisers

Recognise = Callable[[AsyncIterator[AudioFrame]], AsyncIterator[Transcript | str]]
Spawn = Callable[[Callable[[], Awaitable[None]]], asyncio.Task[None]]


def mute_background(windows: deque[AudioFrame], background_for: float) -> None:
    """Called for each new window. It silences the one that can no longer be a soft start."""
    if background_for > SOFT_START:
        back = math.ceil(SOFT_START / windows[-1].duration)
        if back <= len(windows):
            old = windows[-back]
            windows[-back] = AudioFrame(np.zeros_like(old.samples), old.sample_rate)


class _Known(NamedTuple):
    """What an earlier pass found in the first frames of this one."""

    words: str = ""
    frames: int = 0
    seconds: float = 0.0
    gap: float = 0.0  # seconds of pause after them


@dataclass(eq=False)
class _Pass:
    """One stream to the recogniser."""

    audio: list[AudioFrame] = field(default_factory=list)
    seconds: float = 0.0
    feed: Channel[AudioFrame] = field(default_factory=Channel)
    finals: list[str] = field(default_factory=list)
    interim: str = ""
    language: str | None = None
    error: Exception | None = None
    known: _Known = field(default_factory=_Known)


class Transcription:
    def __init__(self, recognise: Recognise, spawn: Spawn, caption: Callable[[str], None]) -> None:
        self._recognise = recognise
        self._spawn = spawn
        self._caption = caption
        self._earlier = ""
        self._passes: dict[_Pass, asyncio.Task[None]] = {}
        self._open: _Pass | None = None
        self._unsent: deque[AudioFrame] = deque()
        self._clock = 0.0  # seconds of audio between stretches
        self._doubts: deque[float] = deque()  # when unsent sounds may have been speech

    @property
    def text(self) -> str:
        parts = (part.strip() for one in self._passes for part in (*one.finals, one.interim))
        return " ".join(filter(None, (self._earlier, *parts)))

    @property
    def language(self) -> str | None:
        """That of the pass with the most words."""
        told = (one for one in self._passes if one.language)
        most = max(told, key=lambda one: len("".join(one.finals) + one.interim), default=None)
        return most.language if most else None

    @property
    def error(self) -> Exception | None:
        return next((one.error for one in self._passes if one.error), None)

    @property
    def open_seconds(self) -> float:
        return sum(one.seconds for one, task in self._passes.items() if not task.done())

    def hear(self, window: AudioFrame, background_for: float, *, doubtful: bool) -> None:
        """Between stretches, it keeps what the next one should begin with."""
        if self._open:
            self._push(window)
            return
        self._unsent.append(window)
        mute_background(self._unsent, background_for)
        self._clock += window.duration
        if doubtful:
            self._doubts.append(self._clock)
        while self._doubts and self._clock - self._doubts[0] > FALSE_START - PRE_ROLL:
            self._doubts.popleft()
        since_doubt = self._clock - self._doubts[0] if self._doubts else 0.0
        self._keep(max(LONGEST_GAP if self._passes else 0.0, PRE_ROLL + since_doubt))

    def skip_pause(self) -> None:
        self._keep(ONSET)

    def _keep(self, seconds: float) -> None:
        while self._unsent and len(self._unsent) * self._unsent[0].duration > seconds:
            self._unsent.popleft()

    def remains(self) -> tuple[str, list[AudioFrame]]:
        """Between turns, the audio that may hold the start of the next."""
        audio, self._unsent = list(self._unsent), deque()
        return "", audio

    def take_over(self, words: str, audio: list[AudioFrame]) -> None:
        """Go on from a stream, with its settled words and the audio after them."""
        self._earlier, self._unsent = words, deque(audio)

    def listen(self, rehear_seconds: float) -> None:
        """Open a pass. A short one before it is replaced, and its audio heard again."""
        if self._open:
            return
        audio, self._unsent, self._doubts = list(self._unsent), deque(), deque()
        self._open = new = _Pass()
        if last := next(reversed(self._passes), None):
            if last.seconds <= rehear_seconds:
                whole = not (self._passes.pop(last).cancel() or last.error)
                gap = sum(frame.duration for frame in audio)
                found = _Known(" ".join(last.finals), len(last.audio), last.seconds, gap)
                new.known = found if whole else last.known
                audio = last.audio + audio
            last.audio = []
        self._passes[new] = self._spawn(lambda: self._run(new))
        for frame in audio:
            self._push(frame)

    def keep_last(self, seconds: float) -> None:
        """Begin the turn again, with only the end of the open stretch."""
        if self._open:
            self._unsent = deque(self._open.audio)
            self._keep(seconds)
            self.end_turn()
            self.listen(rehear_seconds=0)

    def _push(self, frame: AudioFrame) -> None:
        last = next(reversed(self._passes))
        last.audio.append(frame)
        last.seconds += frame.duration
        last.feed.put(frame)
        if last.seconds >= LONGEST_PASS:
            self.flush()
            self.listen(rehear_seconds=0)

    def flush(self) -> None:
        if self._open:
            self._open.feed.close()
        self._open = None

    async def finished(self) -> None:
        if self._passes:
            await asyncio.wait(self._passes.values())

    def end_turn(self) -> None:
        for task in self._passes.values():
            task.cancel()
        self._earlier, self._passes, self._open = "", {}, None

    async def _run(self, one: _Pass) -> None:
        audio, known = one.audio, one.known
        try:
            await self._read(one, one.feed)
            again, speech = " ".join([*one.finals, one.interim]), one.seconds - known.seconds
            if loses_words(known.words, again, gap=known.gap, speech=speech - known.gap):
                one.finals, one.interim, rest = [known.words], "", Channel[AudioFrame]()
                for frame in audio[known.frames :]:
                    rest.put(frame)
                rest.close()
                await self._read(one, rest)
        except Exception as error:
            one.error = error

    async def _read(self, one: _Pass, audio: AsyncIterator[AudioFrame]) -> None:
        async with closing(self._recognise(audio)) as transcripts:
            async for item in transcripts:
                part = Transcript(item) if isinstance(item, str) else item
                one.interim = "" if part.final else part.text
                if part.text and part.language:
                    one.language = part.language
                if part.final:
                    one.finals.append(part.text)
                self._caption(self.text)
