"""A LiveKit voice."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import Any

import numpy as np
from livekit.agents import tts
from livekit.agents.types import USERDATA_TIMED_TRANSCRIPT

import voiceagents
from voiceagents import AudioFrame, ConfigError, Word
from voiceagents.toolkit import has_words
from voiceagents_plugins.livekit_agents.guest import Guest

AT_ONCE = 1000
# This plugin puts every speech on one socket, which is closed at a sixth, abandoned ones counted.
AT_ONCE_BY_VENDOR = {"elevenlabs": 3}


class TTS(voiceagents.TTS):
    """Each clause is a request of its own, as a plugin may hold text until its sentence ends.

    With `language`, prices, times and codes are spelt out. `at_once` limits requests in progress.
    """

    concurrency = 2

    def __init__(
        self,
        plugin: tts.TTS[Any],
        *,
        language: str | None = None,
        at_once: int | None = None,
        timeout: float = 10.0,
    ) -> None:
        self._guest = Guest(plugin, tts.TTS, timeout)
        self.provider, self.model = self._guest.vendor, plugin.model
        self.language = language
        if at_once is not None and at_once < 1:
            raise ConfigError(f"at_once is {at_once}. Give 1 or more.")
        self._slots = asyncio.Semaphore(at_once or AT_ONCE_BY_VENDOR.get(self.provider, AT_ONCE))

    async def load(self) -> None:
        await self._guest.load()

    async def aclose(self) -> None:
        await self._guest.aclose()

    async def synthesize(self, text: str) -> AsyncGenerator[AudioFrame, None]:
        async with aclosing(self.synthesize_timed(text)) as items:
            async for item in items:
                if isinstance(item, AudioFrame):
                    yield item

    def synthesize_timed(self, text: str) -> AsyncGenerator[AudioFrame | Word, None]:
        return self._guest.request(partial(self._speak, text))

    async def _speak(self, text: str) -> AsyncGenerator[AudioFrame | Word, None]:
        if not has_words(text):
            return
        latest = 0.0
        async with self._slots, self._open(text) as stream:
            async for audio in stream:
                frame = audio.frame
                samples = np.array(frame.data, np.int16)
                if frame.num_channels > 1:
                    samples = samples.reshape(-1, frame.num_channels)
                yield AudioFrame(samples, frame.sample_rate)
                for word in frame.userdata.get(USERDATA_TIMED_TRANSCRIPT) or ():
                    if word.strip() and isinstance(word.end_time, int | float):
                        start = max(latest, word.start_time or 0.0)
                        latest = max(start, word.end_time)
                        yield Word(word.strip(), start, latest)

    def _open(self, text: str) -> tts.SynthesizeStream | tts.ChunkedStream:
        guest = self._guest
        if not guest.plugin.capabilities.streaming:
            return guest.call(guest.plugin.synthesize, text, conn_options=guest.options)
        stream = guest.call(guest.plugin.stream, conn_options=guest.options)
        guest.call(stream.push_text, text)
        stream.end_input()
        return stream
