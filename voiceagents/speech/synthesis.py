"""Pieces of text to audio and word timings, through a batch or a streaming TTS."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator
from functools import partial
from weakref import WeakValueDictionary

from voiceagents.audio import AudioFrame
from voiceagents.errors import ModelError
from voiceagents.languages.codes import written_as
from voiceagents.models.meter import counter, tts_request
from voiceagents.models.protocols import TTS, Word
from voiceagents.speech.spoken import CONTEXT, rewriter, spoken
from voiceagents.speech.spoken.markup import TAG
from voiceagents.speech.timing import WrittenWords, length, spread
from voiceagents.streams import Channel, alongside, closing

CACHE_BYTES = 32 << 20  # about twelve minutes of speech
NO_AUDIO = "The TTS gave no audio. Check that the voice suits the text."

_Key = tuple[int, str | None, str]


def _key(tts: TTS, text: str, language: str | None) -> _Key:
    return id(tts), written_as(tts.language, language), text.strip()


class PhraseCache:
    """Fixed phrases, synthesised ahead of time for each voice. Replies are never stored."""

    def __init__(self, limit: int = CACHE_BYTES) -> None:
        self._limit = limit
        self._size = 0
        # An entry holds its voice, so that the voice's id cannot pass to another object.
        self._entries: OrderedDict[_Key, tuple[TTS, AudioFrame]] = OrderedDict()
        self._languages: set[str] = set()  # those whose data has been read
        self._slots = WeakValueDictionary[int, asyncio.Semaphore]()

    def has(self, tts: TTS, text: str, language: str | None = None) -> bool:
        return _key(tts, text, language) in self._entries

    def get(self, tts: TTS, text: str, language: str | None = None) -> AudioFrame | None:
        key = _key(tts, text, language)
        if key not in self._entries:
            return None
        self._entries.move_to_end(key)
        audio = self._entries[key][1]
        return AudioFrame(audio.samples.copy(), audio.sample_rate)  # a node may edit it in place

    async def prepare(self, tts: TTS, text: str, language: str | None = None) -> None:
        key = _key(tts, text, language)
        if (tag := written_as(tts.language, language)) and tag not in self._languages:
            await asyncio.to_thread(rewriter, tag)
            self._languages.add(tag)
        if key in self._entries or not _sounds(said := _for_voice(tts, language, text)):
            return
        # A vendor's plan may allow two or three requests at once, and live calls need them.
        async with self._slots.setdefault(id(tts), asyncio.Semaphore(tts.concurrency)):
            if key in self._entries:
                return
            frames = tts_request(tts, said, tts.synthesize(said))
            audio = AudioFrame.join([frame async for frame in frames])
        if key not in self._entries and len(audio.samples):
            self._entries[key] = tts, audio
            self._size += audio.samples.nbytes
        while self._size > self._limit:
            self._size -= self._entries.popitem(last=False)[1][1].samples.nbytes


async def speak(
    tts: TTS, text: AsyncIterator[str], cache: PhraseCache, language: str | None = None
) -> AsyncIterator[AudioFrame | Word]:
    """A text with nothing to say makes no request. `language` is the call's."""
    offset, before = 0.0, ""
    async for piece in text:
        if ready := cache.get(tts, piece, language):
            yield ready
            for word in spread(piece, offset, offset := offset + ready.duration):
                yield word
        elif length(said := _for_voice(tts, language, piece, before)):
            rest = _with_spoken_forms(tts, language, (piece, said), text, before + piece)
            if type(tts).stream is TTS.stream:
                source = _in_batches(tts, rest)
            else:
                source = _in_a_stream(tts, rest)
            async with closing(source) as items:
                async for item in items:
                    if isinstance(item, Word):
                        item = Word(item.text, item.start + offset, item.end + offset)
                    yield item
            return
        before = (before + piece)[-CONTEXT:]


def _for_voice(tts: TTS, language: str | None, text: str, before: str = "") -> str:
    tags, directions = tts.reads_tags, tts.reads_directions
    tag = written_as(tts.language, language)
    return spoken(text, tag, before=before, tags=tags, directions=directions)


def _sounds(said: str) -> bool:
    """Tags alone are not worth a request, which might well give no audio."""
    return length(TAG.sub("", said)) > 0


async def _with_spoken_forms(
    tts: TTS, language: str | None, first: tuple[str, str], rest: AsyncIterator[str], before: str
) -> AsyncIterator[tuple[str, str]]:
    yield first
    async for piece in rest:
        yield piece, _for_voice(tts, language, piece, before)
        before = (before + piece)[-CONTEXT:]


async def _in_a_stream(
    tts: TTS, text: AsyncIterator[tuple[str, str]]
) -> AsyncIterator[AudioFrame | Word]:
    written, count = WrittenWords(), counter("tts", tts)

    async def forms() -> AsyncIterator[str]:
        async for piece, said in text:
            written.add(piece, TAG.sub(" ", said))
            if said:
                count(characters=len(said) + 1)
                yield f"{said} "

    async with closing(tts_request(tts, "", tts.stream(forms()))) as items:
        async for item in items:
            for each in written.ended_by(item) if isinstance(item, Word) else (item,):
                yield each


async def _in_batches(
    tts: TTS, text: AsyncIterator[tuple[str, str]]
) -> AsyncIterator[AudioFrame | Word]:
    """One request a piece. Each piece's duration is exact, so estimates do not drift."""
    slots = asyncio.Semaphore(tts.concurrency)
    requests = Channel[tuple[str, str, Channel[AudioFrame | Word]]]()

    async def start_requests() -> AsyncIterator[tuple[str, str, Channel[AudioFrame | Word]]]:
        async for piece, said in text:
            if _sounds(said):
                await slots.acquire()
                audio = Channel[AudioFrame | Word]()
                start(partial(audio.pour, tts_request(tts, said, tts.synthesize_timed(said))))
                yield piece, said, audio

    end = 0.0
    async with alongside(lambda: requests.pour(start_requests())) as start:
        async for piece, said, audio in requests:
            begin, written = end, None
            async for item in audio:
                if isinstance(item, Word):
                    if not written:
                        written = WrittenWords()
                        written.add(piece, TAG.sub(" ", said))
                    for word in written.ended_by(item):
                        yield Word(word.text, word.start + begin, word.end + begin)
                else:
                    end += item.duration
                    yield item
            if end == begin:
                raise ModelError(NO_AUDIO)
            slots.release()
            for word in () if written else spread(piece, begin, end):
                yield word
