"""A caller on a loudspeaker, for calls on virtual time."""

import asyncio

import numpy as np

from voiceagents import AudioFrame, Transport
from voiceagents.server import mulaw

TICK = 0.02  # seconds


def room(rate, direct_db=6.0, reverberation=0.3, seed=0):
    """A response of unit power, whose direct sound is so far above all its reflections."""
    times = np.arange(rate // 2) / rate
    response = np.random.default_rng(seed).normal(size=len(times))
    response *= 10 ** (-3 * times / reverberation) * (times > 0.0025)
    response *= 10 ** (-direct_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return response / np.linalg.norm(response)


class EchoLine(Transport):
    """Plays on its own clock, and hears that `db` louder and `delay` seconds later.

    At 8 kHz it is a telephone, with mu-law. With a `room`, the loudspeaker distorts as well.
    `caller` is a time and a sound. `jump` is a time and the delay from then on.
    """

    def __init__(
        self, seconds, db, delay, rate=16_000, *, room=None, caller=None, jump=None, jitter=0.0
    ):
        self.sample_rate = rate
        self.sounding = []  # the start of each tick in which the agent was heard
        self._seconds, self._gain, self._delay = seconds, 10 ** (db / 20), delay
        self._room, self._jump, self._jitter = room, jump, jitter
        self._queued = np.empty(0)
        self._random = np.random.default_rng(0)
        self._near = self._random.normal(0, 5, round(seconds * rate))
        if caller:
            at, sound = round(caller[0] * rate), caller[1].convert(rate).samples
            self._near[at : at + len(sound)] += sound[: len(self._near) - at]

    async def send(self, frame):
        self._queued = np.concatenate([self._queued, self._coded(frame.samples)])

    async def clear(self):
        self._queued = np.empty(0)

    def _coded(self, samples):
        samples = np.rint(samples).clip(-32768, 32767).astype(np.int16)
        return mulaw.decode(mulaw.encode(samples)) if self.sample_rate == 8000 else samples

    async def receive(self):
        arrived = asyncio.Queue()
        clock = asyncio.create_task(self._run(arrived.put_nowait))
        try:
            while item := await arrived.get():
                await asyncio.sleep(max(0, item[0] - asyncio.get_running_loop().time()))
                yield item[1]
        finally:
            clock.cancel()

    async def _run(self, deliver):
        rate, loop = self.sample_rate, asyncio.get_running_loop()
        size, began = round(TICK * rate), loop.time()
        air = np.zeros(len(self._near) + 2 * rate)  # from a second before the call
        for at in range(0, len(self._near) - size + 1, size):
            sound, self._queued = self._queued[:size], self._queued[size:]
            if len(sound):
                self.sounding.append(at / rate)
                if self._room is not None:
                    sound = np.convolve(np.tanh(sound / 15_000) * 15_000, self._room)
                air[rate + at :][: len(sound)] += sound
            await asyncio.sleep(began + (at + size) / rate - loop.time())
            delay = self._jump[1] if self._jump and at / rate >= self._jump[0] else self._delay
            echo = air[rate + at - round(delay * rate) :][:size] * self._gain
            frame = AudioFrame(self._coded(echo + self._near[at : at + size]), rate)
            deliver((loop.time() + self._random.uniform(0, self._jitter), frame))
        deliver(None)
