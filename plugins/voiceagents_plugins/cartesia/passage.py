"""Text that is spoken in one context, and taken up again at the word where it broke off."""

import asyncio
import re
import uuid
from collections import deque
from collections.abc import AsyncGenerator, Mapping
from typing import Any

from voiceagents import AudioFrame, Word
from voiceagents.toolkit import Link, PCMDecoder, Service, Tape, alongside, has_words

RATE = 24_000

_TAG = re.compile(r"<[^<>]*>|\[laughter\]")


class Passage:
    def __init__(
        self, service: Service, fields: Mapping[str, Any], tape: Tape[str], seconds: float
    ) -> None:
        self.seconds = seconds
        """How much of the reply's audio has been given out."""
        self._service = service
        self._fields = fields
        self._tape = tape
        self._said = 0  # characters

    async def speak(self, link: Link) -> AsyncGenerator[AudioFrame | Word, None]:
        context, pieces = uuid.uuid4().hex, self._tape.play(self._said)

        def send(text: str, more: bool = True) -> None:
            link.send({**self._fields, "context_id": context, "transcript": text, "continue": more})

        async def send_the_rest() -> None:
            async for piece in pieces:
                send(piece)
            send("", more=False)

        link.inbox.clear()  # an error may name no context
        link.reusable = True  # whoever has it next passes over this context's messages
        async for piece in pieces:
            if has_words(piece):  # a context may not begin with punctuation alone
                send(piece)
                break
        else:
            return
        link.expect(self._service.timeout)
        try:
            async with alongside(send_the_rest):
                async for item in self._receive(link, context):
                    yield item
        except (GeneratorExit, asyncio.CancelledError):
            link.send({"context_id": context, "cancel": True})
            raise

    async def _receive(self, link: Link, context: str) -> AsyncGenerator[AudioFrame | Word, None]:
        began, decoder, timed = self.seconds, PCMDecoder(RATE), deque[Word]()
        done = False
        while not done:
            message = await link.receive()
            if message.get("context_id") not in (context, None):
                continue
            done = message.get("done", False)
            if message["type"] == "error":
                said = ", ".join(filter(None, map(message.get, ("title", "message", "error"))))
                raise self._service.reported(said, message.get("status_code"))
            if message["type"] == "chunk" and len((frame := decoder.push(message["data"])).samples):
                self.seconds += frame.duration
                yield frame
            if times := message.get("word_timestamps"):
                each = zip(times["words"], times["start"], times["end"], strict=True)
                timed.extend(Word(text, began + start, began + end) for text, start, end in each)
            # A word counts as said only once all of its sound has been given out.
            while timed and (done or timed[0].end <= self.seconds):
                self._pass(timed[0].text)
                yield timed.popleft()
        if self.seconds == began:
            raise self._service.reported("the end of a speech that had no sound")

    def _pass(self, word: str) -> None:
        text = "".join(self._tape.pieces)
        found = text.find(word, self._said)
        if found >= 0 and not has_words(_TAG.sub("", text[self._said : found])):
            self._said = found + len(word)
