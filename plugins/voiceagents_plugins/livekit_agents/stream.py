"""A plugin's stream of events as transcripts that say how far they reach.

A session may answer once a transcript covers the caller's speech. Plugins tell only when their
words ended, if that, and drop empty results, so the reach is worked out here.
"""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Any

import numpy as np
from livekit import rtc
from livekit.agents import NOT_GIVEN, stt

from voiceagents import AudioFrame, Transcript, Word
from voiceagents.toolkit import LISTENING_RATE, Channel, STTStream, alongside
from voiceagents_plugins.livekit_agents.guest import Guest

Kind = stt.SpeechEventType

# In seconds. Each is too short for a further word to hide in.
AFTER_ENDPOINT = 0.2  # past its last word, which a vendor has heard when it calls the speech over
BEFORE_FLUSH = 0.55  # within which a last word answers a flush. The flush's own pause is part of it
JUST_NOW = 0.25  # a final transcript with no times that came so lately is of the speech that paused

CONNECTING = 1.0  # seconds
BLOCK = LISTENING_RATE // 10  # samples, a whole number of the messages that plugins send

# It finalises at a flush without saying that it can. To others, a flush may end the input.
ALSO_FLUSH = ("livekit.plugins.deepgram.stt",)


def their_frame(audio: AudioFrame) -> rtc.AudioFrame:
    return rtc.AudioFrame(audio.samples.tobytes(), audio.sample_rate, 1, len(audio.samples))


class Stream(STTStream):
    def __init__(self, guest: Guest[stt.STT[Any]], language: str | None, patience: float) -> None:
        self._guest = guest
        self._language = language
        self._patience = patience
        self._input = Channel[AudioFrame | None]()  # None is a flush
        self._output = Channel[Transcript]()
        self._timer: asyncio.TimerHandle | None = None
        self._interim: Transcript | None = None
        # Seconds into the audio.
        self._sent = self._fed = self._settled = 0.0
        self._asked: float | None = None
        self._said_until: float | None = None  # the end of the last final transcript's words

    def push(self, audio: AudioFrame) -> None:
        if len(audio.samples):
            self._sent += audio.duration
            self._input.put(audio)

    def flush(self) -> None:
        self._asked = self._sent
        self._input.put(None)
        self._review()

    def end_turn(self) -> None:
        self._stop_waiting()

    async def aclose(self) -> None:
        self._stop_waiting()
        self._output.close()

    async def transcripts(self) -> AsyncGenerator[Transcript, None]:
        async with alongside(self._run):
            async for transcript in self._output:
                yield transcript

    async def _run(self) -> None:
        guest, language = self._guest, self._language or NOT_GIVEN
        try:
            await guest.load()
            with guest.explained():
                opened = guest.call(
                    guest.plugin.stream, language=language, conn_options=guest.options
                )
                async with opened as events, alongside(lambda: self._feed(events)):
                    async for event in events:
                        self._take(event)
        except Exception as error:
            self._output.close(error)
        else:
            self._ended()

    def _ended(self) -> None:
        self._output.close()

    async def _feed(self, stream: stt.RecognizeStream) -> None:
        async for audio in self._input:
            try:
                if audio is None:
                    self._ask(stream)
                else:
                    self._fed += audio.duration
                    stream.push_frame(their_frame(audio))
            except RuntimeError:
                return  # it has closed, and its reader learns why

    def _ask(self, stream: stt.RecognizeStream) -> None:
        if force := getattr(stream, "force_endpoint", None):
            force()
        elif self._guest.plugin.capabilities.manual_flush or type(stream).__module__ in ALSO_FLUSH:
            stream.flush()

    def _take(self, event: stt.SpeechEvent) -> None:
        timed = self._guest.plugin.capabilities.aligned_transcript
        if event.type is Kind.END_OF_SPEECH and timed and self._said_until and not self._interim:
            self._settle(Transcript(""), self._said_until + AFTER_ENDPOINT)
        elif event.type is Kind.INTERIM_TRANSCRIPT and event.alternatives:
            interim = replace(_read(event.alternatives[0]), final=False)
            if self._interim and interim.text == self._interim.text:
                return
            self._interim = interim if interim.text else None
            self._output.put(interim)
        elif event.type is Kind.FINAL_TRANSCRIPT and event.alternatives:
            heard, self._interim = event.alternatives[0], None
            end = heard.end_time if timed and heard.text else 0.0
            self._said_until = end or self._sent + JUST_NOW - BEFORE_FLUSH
            self._settle(_read(heard), end)
        else:
            return
        self._review()

    def _settle(self, final: Transcript, end: float) -> None:
        self._settled = min(self._sent, max(self._settled, end))
        self._output.put(replace(final, end=self._settled))

    def _review(self) -> None:
        """Answer a flush if the words reach it. If not, wait for the vendor's next event."""
        if (asked := self._asked) is None:
            return
        self._stop_waiting()
        reached = self._said_until is not None and self._said_until >= asked - BEFORE_FLUSH
        if reached and not self._interim:
            return self._settle(Transcript(""), asked)
        self._asked = asked
        wait = self._patience * (2 if self._interim else 1)
        self._timer = asyncio.get_running_loop().call_later(wait, self._give_up, asked)

    def _give_up(self, asked: float) -> None:
        self._stop_waiting()
        if self._interim:  # it stays interim, so that its final form is known for a repeat
            self._output.put(replace(self._interim, end=self._sent))
        else:
            self._settle(Transcript(""), asked)

    def _stop_waiting(self) -> None:
        self._asked = None
        if self._timer:
            self._timer.cancel()


class Stretch(Stream):
    """For one stretch of speech. Its connection is new, so it waits for the stream's own end."""

    def __init__(self, guest: Guest[stt.STT[Any]], language: str | None, patience: float) -> None:
        super().__init__(guest, language, patience + CONNECTING)

    def _ask(self, stream: stt.RecognizeStream) -> None:
        # At the end a plugin sends what it has buffered, and AssemblyAI refuses under 50 ms.
        short = -round(self._fed * LISTENING_RATE) % BLOCK
        stream.push_frame(
            their_frame(AudioFrame(np.zeros(short + BLOCK, np.int16), LISTENING_RATE))
        )
        stream.end_input()

    def _ended(self) -> None:
        if self._asked is not None:
            self._settle(replace(self._interim or Transcript(""), final=True), self._sent)
        super()._ended()


def _read(heard: stt.SpeechData) -> Transcript:
    words = [
        Word(word.strip(), word.start_time, word.end_time)
        for word in heard.words or ()
        if isinstance(word.start_time, float) and isinstance(word.end_time, float)
    ]
    return Transcript(heard.text.strip(), language=str(heard.language) or None, words=words)
