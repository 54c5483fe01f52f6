"""A LiveKit recogniser, streaming or not."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from functools import partial
from typing import Any, Self

from livekit.agents import NOT_GIVEN, stt

import voiceagents
from voiceagents import AudioFrame, Transcript
from voiceagents.toolkit import AUTO, LISTENING_RATE, ContinuousSTT, Copies, STTStream
from voiceagents_plugins.livekit_agents.guest import Guest
from voiceagents_plugins.livekit_agents.stream import Stream, Stretch, their_frame


class STT(voiceagents.STT):
    """A streaming plugin hears the whole call. Any other is sent each stretch of speech.

    Plugins say nothing of a sound with no words, so one counts as a noise after `patience` seconds.
    """

    def __init__(
        self, plugin: stt.STT[Any], *, patience: float = 1.0, timeout: float = 10.0
    ) -> None:
        self._guest = Guest(plugin, stt.STT, timeout)
        self.provider, self.model = self._guest.vendor, plugin.model
        self._patience = patience
        self._language: str | None = None
        self._copies = Copies()
        self._streams = plugin.capabilities.streaming
        if self._streams:
            self.rehear_seconds = ContinuousSTT.rehear_seconds
            self.flush_after = ContinuousSTT.flush_after

    async def load(self) -> None:
        await self._guest.load()

    async def aclose(self) -> None:
        if not self._language:  # a copy leaves the plugin to the original
            await self._guest.aclose()

    def for_language(self, language: str) -> Self:
        return self if language == AUTO else self._copies.get(self, language, STT._listen_for)

    def _listen_for(self, language: str) -> None:
        self._language = language

    def open_stream(self) -> STTStream | None:
        return Stream(self._guest, self._language, self._patience) if self._streams else None

    async def stream(self, audio: AsyncIterator[AudioFrame]) -> AsyncGenerator[Transcript, None]:
        if self._streams:
            parts = Stretch(self._guest, self._language, self._patience).transcribe(audio)
        else:
            whole = AudioFrame.join([frame async for frame in audio]).convert(LISTENING_RATE)
            parts = self._guest.request(partial(self._recognise, whole))
        async with aclosing(parts):
            async for part in parts:
                yield part

    async def _recognise(self, audio: AudioFrame) -> AsyncGenerator[Transcript, None]:
        guest, heard = self._guest, []
        if len(audio.samples):
            asking = guest.plugin.recognize(
                their_frame(audio), language=self._language or NOT_GIVEN, conn_options=guest.options
            )
            heard = (await guest.call(asyncio.create_task, asking)).alternatives
        if heard:
            yield Transcript(heard[0].text.strip(), language=str(heard[0].language) or None)
        else:
            yield Transcript("")
