"""One stretch of the agent's speech, from its first text to its last sample played."""

import asyncio
from collections.abc import AsyncIterator, Callable
from enum import Enum, auto

import numpy as np

from voiceagents.audio import AudioFrame, Resampler, Samples
from voiceagents.errors import ModelError
from voiceagents.models.protocols import Word
from voiceagents.speech.chunker import CLOSERS
from voiceagents.speech.spoken import says_anything
from voiceagents.speech.synthesis import NO_AUDIO
from voiceagents.speech.timing import Script
from voiceagents.streams import Channel, closing
from voiceagents.turns.cues import QUESTION_MARKS

# In seconds.
AHEAD = 4.0  # with this much audio unplayed no more text goes to TTS, as it may never be heard
MOST_AHEAD = 120.0  # and with this much no more audio is taken
LAST_WORDS = 1.5  # speech over this much of the end may be an answer, and not a backchannel
MOST_REWIND = 2  # this much of what was played can be played again

Voice = Callable[[AsyncIterator[str]], AsyncIterator[AudioFrame | Word]]


class Ending(Enum):
    PLAYED = auto()
    CUT = auto()


class Utterance:
    """With no `sample_rate` it has no sound, and its text is heard as soon as it is written."""

    def __init__(self, sample_rate: int | None) -> None:
        self.sample_rate = sample_rate
        self.script = Script()
        self.captions = Channel[str]()
        self.ending: Ending | None = None
        self.complete = False  # nothing more will be added
        self.failed = False  # the audio stops short of the text
        self.protected = False  # once it has begun, the caller's speech does not hold it
        self.progress_at = 0.0  # when a model last gave it anything
        self._unvoiced = False
        self.played = 0  # samples
        self.text_at: float | None = None
        self.ready_at: float | None = None
        self.started_at: float | None = None
        self.on_change: Callable[[], None] = lambda: None
        self.on_start: Callable[[], None] = lambda: None
        self._pieces = Channel[str]()
        self._unplayed = bytearray()
        self._behind = bytearray()
        self._moved = asyncio.Event()

    @property
    def unplayed(self) -> int:
        """In samples."""
        return len(self._unplayed) // 2

    @property
    def closing(self) -> bool:
        """It is on its last words."""
        return self.complete and self._seconds_left < LAST_WORDS

    @property
    def asking(self) -> bool:
        """They are a question."""
        return self.closing and self.script.text.rstrip(f" \n{CLOSERS}").endswith(QUESTION_MARKS)

    @property
    def waits_for(self) -> str:
        """The stage that owes it something, when it has nothing to play."""
        return "tts" if self._unvoiced or self._pieces.closed else "llm"

    def prepare(self, on_start: Callable[[], None], *, protected: bool) -> None:
        self.on_start, self.protected = on_start, protected

    def fail(self) -> None:
        self.failed = True

    def progress(self, allowance: float = 0.0) -> None:
        self.progress_at = asyncio.get_running_loop().time() + allowance

    @property
    def _seconds_left(self) -> float:
        return self.unplayed / (self.sample_rate or 1)

    def write(self, piece: str) -> None:
        self.text_at = self.text_at or asyncio.get_running_loop().time()
        self.script.write(piece)
        self.progress()
        if self.sample_rate:
            self._unvoiced = True
            self._pieces.put(piece)
        else:
            self._ready()

    def end_text(self) -> None:
        self._pieces.close()

    async def synthesise(self, voice: Voice) -> None:
        """Runs until the text has ended and all of its audio has been made."""
        try:
            if self.sample_rate:
                await self._collect(voice(self._paced()), Resampler(self.sample_rate))
                silent = self.ready_at is None and not self.ending  # a cut drops its samples
                if silent and says_anything(self.script.text):
                    raise ModelError(NO_AUDIO)
            else:
                async for _ in self._pieces:
                    pass
        except BaseException:
            self.failed = True
            raise
        finally:
            self.complete = True
            self.on_change()

    async def _collect(self, items: AsyncIterator[AudioFrame | Word], resampler: Resampler) -> None:
        async with closing(items):
            async for item in items:
                if isinstance(item, Word):
                    self.script.time(item)
                else:
                    self._add(resampler.push(item))
                    await self._room(MOST_AHEAD)
        self._add(resampler.flush())

    async def _paced(self) -> AsyncIterator[str]:
        async for piece in self._pieces:
            await self._room(AHEAD)
            yield piece

    async def _room(self, seconds: float) -> None:
        while self._seconds_left > seconds:
            self._moved.clear()
            await self._moved.wait()

    def _add(self, samples: Samples) -> None:
        if len(samples) and not self.ending:
            self._unplayed += samples.tobytes()
            self._ready()

    def _ready(self) -> None:
        self._unvoiced = False
        self.progress()
        self.ready_at = self.ready_at or asyncio.get_running_loop().time()
        self.on_change()

    def peek(self, skip: int, count: int) -> Samples:
        return np.frombuffer(self._unplayed[2 * skip : 2 * (skip + count)], np.int16)

    def advance(self, samples: int) -> None:
        """This many more samples have been played."""
        if not self.sample_rate:
            self._caption(self.script.finish())
        elif samples:
            self._behind += self._unplayed[: 2 * samples]
            del self._behind[: -2 * MOST_REWIND * self.sample_rate]
            del self._unplayed[: 2 * samples]
            self.played += samples
            self._moved.set()
            self._caption(self.script.advance(self.played / self.sample_rate))

    def rewind(self, seconds: float) -> None:
        """The last `seconds` that were played did not reach the caller."""
        if (rate := self.sample_rate) and (lost := 2 * round(seconds * rate)):
            again = self._behind[-lost:]
            del self._behind[-lost:]
            self._unplayed[:0] = again
            self.played -= len(again) // 2
            self.script.advance(self.played / rate)

    def end(self, ending: Ending) -> None:
        if self.ending:
            return
        self.ending = Ending.CUT if self.failed else ending
        if self.ending is Ending.PLAYED:
            self._caption(self.script.finish())
        self._unplayed.clear()
        self._behind.clear()
        self.on_start = lambda: None
        self._moved.set()
        self._pieces.close()
        self.captions.close()

    def _caption(self, text: str) -> None:
        if text:
            self.captions.put(text)
