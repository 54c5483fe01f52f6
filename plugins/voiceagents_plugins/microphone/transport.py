"""The transport: sound devices on one side, a session on the other."""

import asyncio
import logging
from collections.abc import AsyncIterator
from typing import Self

import numpy as np

from voiceagents import AudioFrame, ConfigError, Hush, Transport
from voiceagents.toolkit import LISTENING_RATE, Input
from voiceagents_plugins.microphone.devices import Device, choose
from voiceagents_plugins.microphone.echo import Canceller, HalfDuplex
from voiceagents_plugins.microphone.pairing import Pairing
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
        """The recent peak of what the agent hears, from 0 to 1."""
        self._buffer = buffer
        self._cleaner = _cleaner(echo_cancellation)
        self._entered: Streams | None = None
        self._hushed = self._hung_up = False

    @property
    def half_duplex(self) -> bool:
        """There is no echo cancellation, so the agent does not listen while it speaks."""
        return isinstance(self._cleaner, HalfDuplex)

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
        pairing = Pairing(self._buffer)
        async for block in self._streams.blocks:
            if self._hung_up:
                return
            if self._hushed:
                self._hushed = False
                yield Hush()
            for pair in pairing.push(block):
                # On the event loop: a block costs less than the hop to a thread and back. It runs
                # while muted too, so that the canceller keeps track of the echo.
                cleaned = self._cleaner.clean(pair)
                frame = AudioFrame(
                    np.zeros_like(cleaned) if self.muted else cleaned, LISTENING_RATE
                )
                self.level = max(float(np.abs(frame.to_float()).max()), self.level * LEVEL_DECAY)
                yield frame
                await asyncio.sleep(0)  # a backlog must not hold the loop

    async def send(self, frame: AudioFrame) -> None:
        self._streams.queue(frame.convert(self.speaker.sample_rate).samples)

    async def clear(self) -> None:
        self._streams.clear()


def _cleaner(echo_cancellation: bool) -> Canceller | HalfDuplex:
    cause = "is off"
    if echo_cancellation:
        try:
            return Canceller()
        except ImportError as error:
            cause = f"needs `pip install livekit` ({str(error).splitlines()[0]})"
    logger.warning(
        "Echo cancellation %s, so the call is half duplex: the agent cannot hear you while it "
        "speaks.",
        cause,
    )
    return HalfDuplex()
