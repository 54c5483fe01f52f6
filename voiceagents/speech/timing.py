"""Which words have been heard at a given point in a speech's audio."""

import asyncio
import re
from bisect import bisect
from collections import deque
from collections.abc import AsyncIterator, Iterator
from difflib import SequenceMatcher

from voiceagents.audio import AudioFrame
from voiceagents.characters import UNSPACED
from voiceagents.models.protocols import Word
from voiceagents.streams import Channel, alongside, closing

LETTERS_PER_SECOND = 13.0  # ordinary speech; used only where there are no timings yet
DIGIT_LETTERS = 4  # a digit takes about as long to say

_WORD = re.compile(rf"\s*(?:[{UNSPACED}]|[^\s{UNSPACED}]+)|\s+")


def length(text: str) -> int:
    """How long `text` takes to say, in letters."""
    return sum(DIGIT_LETTERS if c.isdigit() else c.isalpha() for c in text)


def _words(text: str) -> list[str]:
    return [word.strip() for word in _WORD.findall(text) if word.strip()]


def spread(text: str, start: float, end: float) -> list[Word]:
    """Estimated timings for text that is known to fill this span."""
    words = _words(text)
    pace = (end - start) / max(1, sum(length(word) + 1 for word in words))
    timed = []
    for word in words:
        timed.append(Word(word, start, start := start + pace * (length(word) + 1)))
    return timed


class WrittenWords:
    """Turns a voice's timings for the words that it was sent into timings for the written ones.

    "$1,204.07" is said in eleven words, which would otherwise pass for the words after it too.
    """

    def __init__(self) -> None:
        self._waiting: deque[tuple[str, float]] = deque()  # each with the letters sent by its end
        self._sent = 0
        self._timed = 0
        self._start: float | None = None

    def add(self, written: str, said: str) -> None:
        ours, theirs = _words(written), _words(said)
        for _, a, b, c, d in SequenceMatcher(None, ours, theirs).get_opcodes():
            letters, whole = length("".join(theirs[c:d])), length("".join(ours[a:b]))
            passed = 0
            for word in ours[a:b]:
                passed += length(word)
                self._waiting.append((word, self._sent + letters * passed / max(1, whole)))
            self._sent += letters

    def ended_by(self, word: Word) -> Iterator[Word]:
        self._timed += length(word.text)
        self._start = word.start if self._start is None else self._start
        ended = []
        while self._waiting and self._waiting[0][1] <= self._timed:
            ended.append(self._waiting.popleft()[0])
        if ended:
            yield Word(" ".join(ended), self._start, word.end)
            self._start = None


class Aligner:
    """Adds timings to a `tts_node`'s audio: those that it reports, or else an estimate."""

    def __init__(self) -> None:
        self._text = ""
        self._items = Channel[AudioFrame | Word]()
        self._timed = False

    def report(self, word: Word) -> None:
        self._timed = True
        self._items.put(word)

    async def note(self, text: AsyncIterator[str]) -> AsyncIterator[str]:
        async for piece in text:
            self._text += piece
            yield piece

    async def align(self, audio: AsyncIterator[AudioFrame]) -> AsyncIterator[AudioFrame | Word]:
        """The audio is read in a task, so that timings do not wait for the frame after them."""
        taken = asyncio.Semaphore(0)

        async def frames() -> AsyncIterator[AudioFrame | Word]:
            seconds = 0.0
            async with closing(audio):
                async for frame in audio:
                    if not isinstance(frame, AudioFrame):
                        raise TypeError(f"tts_node must yield AudioFrame, not {type(frame)}")
                    seconds += frame.duration
                    yield frame
                    await taken.acquire()
            for word in () if self._timed else spread(self._text, 0, seconds):
                yield word

        async with alongside(lambda: self._items.pour(frames())):
            async for item in self._items:
                yield item
                if isinstance(item, AudioFrame):
                    taken.release()


class Script:
    """A speech's written text, split into what has been heard and what has not.

    Timings are matched to it by length, not by spelling, as a TTS may be sent other words.
    """

    def __init__(self) -> None:
        self.text = ""
        self.heard = ""
        self._unheard: deque[str] = deque()
        self._timings: deque[Word] = deque()
        self._timed_until = 0.0
        self._credit = 0  # letters that timings have passed, less those of the heard text
        self._marks = [(0.0, 0)]  # seconds, and how much of the text had been heard by then

    def write(self, text: str) -> None:
        self.text += text
        self._unheard += _WORD.findall(text)

    def time(self, word: Word) -> None:
        self._timings.append(word)

    def advance(self, seconds: float) -> str:
        """The words first heard by this point: those that are at least half played.

        After a step back, `heard` shrinks and grows again, and no word is returned twice.
        """
        while self._timings and self._timings[0].start + self._timings[0].end <= 2 * seconds:
            word = self._timings.popleft()
            self._credit += length(word.text)
            self._timed_until = word.end
        untimed = 0 if self._timings else max(0, seconds - self._timed_until) * LETTERS_PER_SECOND
        new = ""
        while self._unheard and length(self._unheard[0]) / 2 <= self._credit + untimed:
            self._credit -= length(self._unheard[0])
            new += self._unheard.popleft()
        if new:
            self._marks.append((seconds, self._marks[-1][1] + len(new)))
        passed = bisect(self._marks, seconds, key=lambda mark: mark[0])
        self.heard = self.text[: self._marks[passed - 1][1]]
        return new

    def finish(self) -> str:
        """Everything written so far has been heard."""
        new, self.heard = "".join(self._unheard), self.text
        self._unheard.clear()
        if new:
            self._marks = [(0.0, len(self.text))]
        return new
