"""The transport: sound devices on one side, a session on the other."""

import asyncio
import logging
from collections.abc import AsyncIterator
from typing import Self

import numpy as np

from voiceagents import AudioFilter, AudioFrame, ConfigError, EchoCanceller, Hush, Transport
from voiceagents.toolkit import LISTENING_RATE, Input, Resampler
from voiceagents_plugins.microphone.cleaning import HalfDuplex, NoiseSuppressor
from voiceagents_plugins.microphone.devices import Device, choose
from voiceagents_plugins.microphone.streams import Streams

BUFFER = 0.04  # seconds
LEVEL_DECAY = 0.9  # for each block, so that a meter which is read now and then misses no peak

logger = logging.getLogger("voiceagents")


class MicrophoneTransport(Transport):
    """One call, inside `async with`: leaving it plays the last sound and frees the devices.

    Devices are chosen at once, so a missing one is reported before any model loads. `buffer` is
    the seconds of sound that each holds: more adds delay, and less crackles on a busy machine.
    """

    def __init__(
        self,
        microphone: Device | int | str | None = None,
        speaker: Device | int | str | None = None,
        *,
        echo_cancellation: bool = True,
        buffer: float = BUFFER,
    ) -> None:
        if not 0.01 <= buffer <= 0.2:
            raise ConfigError(f"The sound buffer is {buffer} s. Give 0.01 to 0.2.")
        self.microphone = choose("input", microphone)
        self.speaker = choose("output", speaker)
        self.sample_rate = self.speaker.sample_rate
        self.muted = False
        """While it is set, the agent hears silence."""
        self.level = 0.0
        """The recent peak of what the microphone passes on, from 0 to 1."""
        self._buffer = buffer
        self.audio_filters = _filters(echo_cancellation)
        self._half_duplex = None if echo_cancellation else HalfDuplex()
        self._entered: Streams | None = None
        self._hushed = self._hung_up = False

    @property
    def half_duplex(self) -> bool:
        """There is no echo cancellation, so the agent does not listen while it speaks."""
        return self._half_duplex is not None

    def interrupt(self) -> None:
        """Stop the agent's speech, as talking over it does."""
        self._hushed = True

    def hang_up(self) -> None:
        self._hung_up = True

    async def __aenter__(self) -> Self:
        self._entered = Streams(self.microphone, self.speaker, self._buffer)
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        streams, self._entered = self._streams, None
        try:
            if not (error_type or self._hung_up):
                await streams.drain()
        finally:
            await streams.stop()

    @property
    def _streams(self) -> Streams:
        if not self._entered:
            raise ConfigError("Hold the call inside `async with MicrophoneTransport() as t:`.")
        return self._entered

    async def open(self) -> None:
        await self._streams.start()

    async def receive(self) -> AsyncIterator[Input]:
        resampler = Resampler(LISTENING_RATE)
        async for block in self._streams.blocks:
            if self._hung_up:
                return
            if self._hushed:
                self._hushed = False
                yield Hush()
            if block.kind == "output":
                if self._half_duplex:
                    self._half_duplex.note(block.audio)
                continue
            samples = resampler.push(block.audio)
            if self.muted or (self._half_duplex and self._half_duplex.deaf):
                samples = np.zeros_like(samples)
            frame = AudioFrame(samples, LISTENING_RATE)
            peak = float(np.abs(frame.to_float()).max(initial=0))
            self.level = max(peak, self.level * LEVEL_DECAY)
            yield frame
            await asyncio.sleep(0)  # a backlog must not hold the loop

    async def send(self, frame: AudioFrame) -> None:
        self._streams.queue(frame.convert(self.speaker.sample_rate).samples)

    async def clear(self) -> None:
        self._streams.clear()


def _filters(echo_cancellation: bool) -> list[type[AudioFilter]]:
    if not echo_cancellation:
        logger.warning(
            "Echo cancellation is off, so the call is half duplex: the agent cannot hear you "
            "while it speaks."
        )
        return []
    try:
        NoiseSuppressor()
    except ImportError as error:
        cause = str(error).splitlines()[0]
        logger.warning("Noise suppression needs `pip install livekit` (%s).", cause)
        return [EchoCanceller]
    return [EchoCanceller, NoiseSuppressor]
