"""A streaming voice whose vendor speaks each passage of text in a context of its own."""

import asyncio
import re
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any

from voiceagents.audio import AudioFrame
from voiceagents.characters import has_words
from voiceagents.models.protocols import Word
from voiceagents.streams import Channel, alongside
from voiceagents.toolkit.languages import ConnectedVoice
from voiceagents.toolkit.link import Link
from voiceagents.toolkit.pcm import PCMDecoder
from voiceagents.toolkit.pool import Pool
from voiceagents.toolkit.service import Service, ServiceError
from voiceagents.toolkit.slots import Slots
from voiceagents.toolkit.tape import Tape

_UNSPOKEN = re.compile(r"<[^<>]*>|\[[^][]*\]")
_TAG_START = re.compile(r"<(?=[/a-zA-Z])")


@dataclass(frozen=True)
class Voiced:
    """What one message holds: base64 of 16-bit samples, and words timed in their context."""

    audio: str = ""
    words: Sequence[Word] = ()


class TTSContext(ABC):
    """A vendor's messages for one context."""

    sample_rate = 24_000
    expiry = 1.0
    """The seconds without a message after which a cancelled context is taken to have ended."""

    def __init__(self) -> None:
        self.id = uuid.uuid4().hex

    def begin(self) -> Iterable[Any]:
        return ()

    @abstractmethod
    def say(self, text: str) -> Any: ...

    @abstractmethod
    def end(self) -> Any:
        """No more text will come."""

    @abstractmethod
    def cancel(self) -> Any: ...

    @abstractmethod
    def owns(self, message: Any) -> bool: ...

    @abstractmethod
    def is_last(self, message: Any) -> bool: ...

    @abstractmethod
    def read(self, message: Any, seconds: float) -> Voiced:
        """`seconds` is how much audio came before it. It raises the errors that it reports."""


class SocketTTS(ConnectedVoice, ABC):
    """It divides a reply into passages, and goes on from the same word after a lost connection."""

    longest_gap = 0.6
    """Pieces that come within so many seconds share a context, and so their intonation."""

    def __init__(self, service: Service, *, follows_call: bool) -> None:
        self._pools: list[Pool] = []
        self._slots = Slots()
        self.connect_to(service)
        super().__init__(self._disconnect, follows_call=follows_call)

    @abstractmethod
    def context(self) -> TTSContext: ...

    def for_vendor(self, text: str) -> str:
        """One piece of text as it is sent."""
        return text if self.reads_tags else _TAG_START.sub(" ", text)

    def connect_to(self, service: Service) -> None:
        """A copy for another language calls this if the language is part of the address."""
        self.service, self._pool = service, Pool(service, spare=1)
        self._pools.append(self._pool)

    async def _disconnect(self) -> None:
        for pool in self._pools:
            await pool.aclose()

    async def load(self) -> None:
        async with self._copies.used_by(self):
            await self._pool.check()

    async def stream(self, text: AsyncIterator[str]) -> AsyncGenerator[AudioFrame | Word, None]:
        tapes, seconds = Channel[Tape[str]](), 0.0
        async with self._copies.used_by(self), alongside(lambda: tapes.pour(self._divide(text))):
            async for tape in tapes:
                passage = _Passage(self.service, self._slots, self.context, tape, seconds)
                async with aclosing(self._pool.run(passage.speak)) as items:
                    async for item in items:
                        yield item
                seconds = passage.seconds

    async def _divide(self, text: AsyncIterator[str]) -> AsyncIterator[Tape[str]]:
        tape: Tape[str] | None = None
        timer: asyncio.TimerHandle | None = None
        try:
            async for piece in text:
                if timer:
                    timer.cancel()
                if not tape or tape.ended:
                    yield (tape := Tape[str]())
                tape.add(self.for_vendor(piece))
                timer = asyncio.get_running_loop().call_later(self.longest_gap, tape.end)
        finally:
            if tape:
                tape.end()


class _Passage:
    """Text for one context, or for several if the connection is lost."""

    def __init__(
        self,
        service: Service,
        slots: Slots,
        make_context: Callable[[], TTSContext],
        tape: Tape[str],
        seconds: float,
    ) -> None:
        self.seconds = seconds  # of the reply's audio that has been given out
        self._service = service
        self._slots = slots
        self._make_context = make_context
        self._tape = tape
        self._said = 0  # characters

    async def speak(self, link: Link) -> AsyncGenerator[AudioFrame | Word, None]:
        context, pieces = self._make_context(), self._tape.play(self._said)

        async def send_the_rest() -> None:
            async for piece in pieces:
                link.send(context.say(piece))
            link.send(context.end())

        link.reusable = True  # whoever has it next passes over this context's messages
        async for first in pieces:
            if has_words(first):  # a context may not begin with punctuation alone
                break
        else:
            return
        slot = await self._slots.take()
        try:
            link.inbox.clear()  # an old error may name no context
            for message in (*context.begin(), context.say(first)):
                link.send(message)
            link.expect(self._service.timeout)
            async with alongside(send_the_rest):
                async for item in self._receive(link, context, slot):
                    yield item
        except (GeneratorExit, asyncio.CancelledError):
            if not slot.done():
                # What has begun goes on, and counts against the plan until it ends.
                link.send(context.cancel())
                link.discard_until(partial(_ends, context), context.expiry, slot)
            raise
        except Exception as error:
            slot.cancel()
            link.reusable = isinstance(error, ServiceError)  # or else the context is still open
            if isinstance(error, ServiceError) and error.status == 429:
                link.expect(None)
                await self._slots.refused(self._service.timeout)
            raise

    async def _receive(
        self, link: Link, context: TTSContext, slot: asyncio.Future[None]
    ) -> AsyncGenerator[AudioFrame | Word, None]:
        began, decoder, timed = self.seconds, PCMDecoder(context.sample_rate), deque[Word]()
        while not slot.done():
            if not context.owns(message := await link.receive()):
                continue
            voiced = context.read(message, self.seconds - began)
            if context.is_last(message):
                slot.cancel()
            timed.extend(Word(w.text, began + w.start, began + w.end) for w in voiced.words)
            if len((frame := decoder.push(voiced.audio)).samples):
                if self.seconds == began:
                    self._slots.accepted()
                self.seconds += frame.duration
                yield frame
            # A word counts as said only once all of its sound has been given out.
            while timed and (slot.done() or timed[0].end <= self.seconds):
                self._pass(timed[0].text)
                yield timed.popleft()
        if self.seconds == began:
            raise self._service.reported("the end of a speech that had no sound")

    def _pass(self, word: str) -> None:
        text = "".join(self._tape.pieces)
        found = text.find(word, self._said)
        if found >= 0 and not has_words(_UNSPOKEN.sub("", text[self._said : found])):
            self._said = found + len(word)


def _ends(context: TTSContext, message: Any) -> bool:
    return context.owns(message) and context.is_last(message)
