"""The two PortAudio streams. Their threads only copy samples, so that they are never late."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from voiceagents import AudioError, AudioFrame, Samples
from voiceagents.toolkit import Channel
from voiceagents_plugins.microphone.devices import Device, Kind, abandon_portaudio, portaudio

BLOCKS_A_SECOND = 100
PATIENCE = 3  # seconds without a block, after which a device is taken to be gone
CLOSING = 2.0  # seconds for the devices to close


@dataclass(frozen=True, slots=True)
class Block:
    """What a device has just recorded, or has just been given to play."""

    kind: Kind
    audio: AudioFrame


class Streams:
    """Separate streams, because the two devices need share neither a rate nor a clock."""

    def __init__(self, microphone: Device, speaker: Device, buffer: float) -> None:
        self.blocks = Channel[Block]()
        self._microphone, self._speaker, self._buffer = microphone, speaker, buffer
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._queued: Samples = np.empty(0, np.int16)
        self._opened = ExitStack()
        self._idle_seconds = {speaker: 0, microphone: 0}
        self._watch: asyncio.TimerHandle | None = None

    async def start(self) -> None:
        await asyncio.to_thread(self._open, portaudio().OutputStream, self._speaker, self._play)
        await asyncio.to_thread(self._open, portaudio().InputStream, self._microphone, self._record)
        self._check()

    def queue(self, samples: Samples) -> None:
        with self._lock:
            self._queued = np.concatenate([self._queued, samples])

    def clear(self) -> None:
        with self._lock:
            self._queued = self._queued[:0]

    async def drain(self) -> None:
        """Return when what is queued has left the speaker."""
        while len(self._queued) and not self.blocks.closed:  # noqa: ASYNC110
            await asyncio.sleep(1 / BLOCKS_A_SECOND)
        # A sound server drops what it still holds when a stream stops, and holds more than asked.
        await asyncio.sleep(2 * self._buffer + 0.1)

    async def stop(self) -> None:
        self.blocks.close()
        if self._watch:
            self._watch.cancel()
        # A frozen sound server never lets go, and exit would wait for a pool's thread.
        closing = threading.Thread(target=self._opened.close, daemon=True)
        closing.start()
        await asyncio.to_thread(closing.join, CLOSING)
        if closing.is_alive():
            abandon_portaudio()

    def _open(self, stream_type: Any, device: Device, callback: Callable[..., None]) -> None:
        def finished() -> None:
            self._loop.call_soon_threadsafe(self._lost, device)

        try:
            stream = stream_type(
                device=device.number,
                samplerate=device.sample_rate,
                channels=device.channels,
                dtype="int16",
                blocksize=device.sample_rate // BLOCKS_A_SECOND,
                latency=self._buffer,
                callback=callback,
                finished_callback=finished,
            )
            self._opened.callback(stream.close)
            stream.start()
        except portaudio().PortAudioError as error:
            raise AudioError(
                f"The {device.kind} device '{device.name}' cannot be opened ({error.args[0]}). "
                "Close what else is using it, or choose another."
            ) from error

    def _record(self, data: Samples, count: int, time: object, status: object) -> None:
        self._pass_on(self._microphone, data)

    def _play(self, data: Samples, count: int, time: object, status: object) -> None:
        with self._lock:
            due, self._queued = self._queued[:count], self._queued[count:]
        data[: len(due)] = due[:, None]
        data[len(due) :] = 0
        self._pass_on(self._speaker, data)

    def _pass_on(self, device: Device, data: Samples) -> None:
        self._idle_seconds[device] = 0
        block = Block(device.kind, AudioFrame(data.copy(), device.sample_rate))
        self._loop.call_soon_threadsafe(self.blocks.put, block)

    def _check(self) -> None:
        # Some systems only fall silent when a device is unplugged. Checks are counted, and not
        # time, so that a process which was suspended does not blame its devices.
        for device in self._idle_seconds:
            self._idle_seconds[device] += 1
            if self._idle_seconds[device] > PATIENCE:
                self._lost(device)
        self._watch = self._loop.call_later(1, self._check)

    def _lost(self, device: Device) -> None:
        if not self.blocks.closed:
            self.blocks.close(
                AudioError(
                    f"The {device.kind} device '{device.name}' has stopped, so the call is over. "
                    "Check that it is plugged in and that the sound server is running."
                )
            )
