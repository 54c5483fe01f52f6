"""A plugin's stream of events as transcripts that say how far they reach.

A session may answer once a transcript covers the caller's speech. Plugins drop empty results, so
a pause whose words do not come is answered from here, once they have had time to.
"""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
from livekit import rtc
from livekit.agents import NOT_GIVEN, stt

from voiceagents import AudioFrame, Transcript, Word
from voiceagents.toolkit import LISTENING_RATE, Channel, STTStream, alongside
from voiceagents_plugins.livekit_agents.guest import Guest, on_socket
from voiceagents_plugins.livekit_agents.reach import Reach

Kind = stt.SpeechEventType
TRANSCRIPTS = (Kind.INTERIM_TRANSCRIPT, Kind.FINAL_TRANSCRIPT)

CONNECTING = 1.0  # seconds
JITTER = 0.2  # seconds by which one transcript may take longer than the last
BLOCK = LISTENING_RATE // 10  # samples, a whole number of the messages that plugins send

# It finalises at a flush without saying that it can. To others, a flush may end the input.
ALSO_FLUSH = ("livekit.plugins.deepgram.stt",)


def their_frame(audio: AudioFrame) -> rtc.AudioFrame:
    return rtc.AudioFrame(audio.samples.tobytes(), audio.sample_rate, 1, len(audio.samples))


def _opening(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())[:1]


class Stream(STTStream):
    def __init__(self, guest: Guest[stt.STT[Any]], language: str | None, patience: float) -> None:
        self._guest = guest
        self._language = language
        self._patience = patience
        self._input = Channel[AudioFrame | None]()  # None is a flush
        self._output = Channel[Transcript]()
        self._timer: asyncio.TimerHandle | None = None
        self._interim: Transcript | None = None
        self._given_up: Transcript | None = None  # an interim one whose final form did not come
        self._reach = Reach(patience, timed=bool(guest.plugin.capabilities.aligned_transcript))
        # Seconds into the audio.
        self._fed = self._settled = 0.0
        self._asked: float | None = None

    def push(self, audio: AudioFrame) -> None:
        if len(audio.samples):
            self._reach.hear(audio)
            self._input.put(audio)

    def flush(self) -> None:
        self._asked = self._reach.sent
        self._reach.pause()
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
        guest = self._guest
        try:
            await guest.load()
            with guest.explained():
                opened = guest.call(self._open)
                async with opened as events, alongside(lambda: self._feed(events)):
                    async for event in events:
                        self._take(event)
        except Exception as error:
            self._output.close(error)
        else:
            self._ended()

    def _open(self) -> stt.RecognizeStream:
        guest, sockets = self._guest, list[asyncio.Transport]()

        def connected(socket: asyncio.Transport) -> None:
            # Some reconnect in silence. A new stream is sent what the lost one had heard.
            if any(earlier.is_closing() for earlier in sockets):
                self._output.close()
            sockets.append(socket)

        on_socket.set(connected)
        return guest.plugin.stream(language=self._language or NOT_GIVEN, conn_options=guest.options)

    def _ended(self) -> None:
        self._output.close()

    async def _feed(self, stream: stt.RecognizeStream) -> None:
        async for audio in self._input:
            try:
                if audio is not None:
                    self._fed += audio.duration
                    stream.push_frame(their_frame(audio))
                elif finalise := self._finaliser(stream):
                    self._ask(stream, finalise)
            except RuntimeError:
                return  # it has closed, and its reader learns why

    def _finaliser(self, stream: stt.RecognizeStream) -> Callable[[], None] | None:
        if self._guest.plugin.capabilities.manual_flush or type(stream).__module__ in ALSO_FLUSH:
            return cast(Callable[[], None], stream.flush)
        return getattr(stream, "force_endpoint", None)

    def _ask(self, stream: stt.RecognizeStream, finalise: Callable[[], None]) -> None:
        finalise()

    def _take(self, event: stt.SpeechEvent) -> None:
        if event.type not in TRANSCRIPTS or not event.alternatives:
            return
        heard = event.alternatives[0]
        given_up, self._given_up = self._given_up, None
        if given_up and _opening(heard.text) != _opening(given_up.text):
            self._settle(Transcript(""), 0.0)  # it was withdrawn, so these words do not repeat it
        if event.type is Kind.FINAL_TRANSCRIPT:
            end, self._interim = self._reach.final(heard.end_time if heard.text else 0.0), None
            self._settle(self._read(heard), end)
        else:
            interim = replace(self._read(heard), final=False)
            if self._interim and interim.text == self._interim.text:
                self._given_up = given_up
                return
            self._interim = interim if interim.text else None
            self._output.put(interim)
        self._review()

    def _read(self, heard: stt.SpeechData) -> Transcript:
        words = [
            Word(word.strip(), word.start_time, word.end_time)
            for word in (self._reach.timed and heard.words) or ()
            if isinstance(word.start_time, float) and isinstance(word.end_time, float)
        ]
        return Transcript(heard.text.strip(), language=str(heard.language) or None, words=words)

    def _settle(self, final: Transcript, end: float) -> None:
        self._settled = min(self._reach.sent, max(self._settled, end))
        self._output.put(replace(final, end=self._settled))

    def _review(self) -> None:
        """Answer a flush if the words reach it. If not, wait for the vendor's next event."""
        if (asked := self._asked) is None:
            return
        self._stop_waiting()
        if self._interim:
            wait = 2 * self._patience
        elif short := self._reach.short_of(asked):
            wait = min(self._patience, short + JITTER)  # a vendor keeps pace with the audio
        else:
            return self._settle(Transcript(""), asked)
        self._asked = asked
        self._timer = asyncio.get_running_loop().call_later(wait, self._give_up, asked)

    def _give_up(self, asked: float) -> None:
        self._stop_waiting()
        if self._interim:  # it stays interim, so that its final form is known for a repeat
            self._given_up = self._interim
            self._output.put(replace(self._interim, end=self._reach.sent))
        else:
            self._settle(Transcript(""), asked)

    def _stop_waiting(self) -> None:
        self._asked = None
        if self._timer:
            self._timer.cancel()


class Stretch(Stream):
    """For one stretch of speech, on a new connection.

    A plugin that cannot be asked for its words is sent silence until its vendor ends the speech.
    """

    def __init__(self, guest: Guest[stt.STT[Any]], language: str | None, patience: float) -> None:
        super().__init__(guest, language, patience + CONNECTING)

    def _ask(self, stream: stt.RecognizeStream, finalise: Callable[[], None]) -> None:
        # At the end a plugin sends what it has buffered, and AssemblyAI refuses under 50 ms.
        short = -round(self._fed * LISTENING_RATE) % BLOCK
        stream.push_frame(
            their_frame(AudioFrame(np.zeros(short + BLOCK, np.int16), LISTENING_RATE))
        )
        stream.end_input()

    def _ended(self) -> None:
        if self._asked is not None:
            self._settle(replace(self._interim or Transcript(""), final=True), self._reach.sent)
        super()._ended()
