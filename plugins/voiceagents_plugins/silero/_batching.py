"""Each call's state in the model, and the choice between scoring at once and with other calls."""

import asyncio
import math

import numpy as np

from voiceagents import Samples
from voiceagents_plugins._silero import CONTEXT, SAMPLES, WIDTH
from voiceagents_plugins.silero._network import Network

# In a batch a window costs a quarter as much. That is worth a wait only when many calls are heard.
GATHER_SECONDS = 0.005
BUSY_CALLS = 12
COUNTING_SECONDS = 0.25

# While nobody speaks, the model's cell state grows without bound, and after 20 s of it short words
# go unheard. So once a silence has lasted half a second, the state fades over about three seconds.
# Resetting it instead makes the model take other sounds for speech more often.
QUIET_BELOW = 0.3
QUIET_WINDOWS = 16
FADE = 0.99


class Stream:
    """What the model remembers of one call."""

    def __init__(self, batcher: "Batcher") -> None:
        self._batcher = batcher
        self.samples: Samples = np.zeros(SAMPLES, np.int16)
        self.state = np.zeros(2 * WIDTH, np.float32)
        self.quiet_windows = 0
        self.scored_at = -math.inf

    def score(self, window: Samples) -> asyncio.Future[float]:
        self.samples[:CONTEXT] = self.samples[-CONTEXT:]
        self.samples[CONTEXT:] = window
        return self._batcher.score(self)


Batch = list[tuple[Stream, asyncio.Future[float]]]


class Batcher:
    """Scores the windows of one event loop's calls."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._waiting: Batch = []
        self._heard: set[int] = set()
        self._counted_at = -math.inf
        self._busy = False
        self._due: asyncio.Handle | None = None

    def stream(self) -> Stream:
        return Stream(self)

    def score(self, stream: Stream) -> asyncio.Future[float]:
        loop = asyncio.get_running_loop()
        now, result = loop.time(), loop.create_future()
        if now >= self._counted_at + COUNTING_SECONDS:
            recent = now < self._counted_at + 2 * COUNTING_SECONDS
            self._busy = recent and len(self._heard) >= BUSY_CALLS
            self._counted_at, self._heard = now, set()
        self._heard.add(id(stream))
        if not self._busy and not self._waiting:
            self._run([(stream, result)], now)
            return result
        if not self._waiting:
            self._due = loop.call_later(GATHER_SECONDS, self._run_gathered, self._waiting, loop)
        self._waiting.append((stream, result))
        # A call with a backlog asks again at once, and must not wait that long for each window.
        if self._due and now < stream.scored_at + GATHER_SECONDS:
            self._due.cancel()
            self._due = loop.call_soon(self._run_gathered, self._waiting, loop)
        return result

    def _run_gathered(self, batch: Batch, loop: asyncio.AbstractEventLoop) -> None:
        try:
            self._run(batch, loop.time())
        except Exception as error:
            for _, result in batch:
                if not result.done():
                    result.set_exception(error)
        batch.clear()

    def _run(self, batch: Batch, now: float) -> None:
        scores, states = self._network.score(
            np.concatenate([stream.samples for stream, _ in batch]),
            np.array([stream.state for stream, _ in batch]),
            [FADE if stream.quiet_windows > QUIET_WINDOWS else 1.0 for stream, _ in batch],
        )
        for (stream, result), speech, state in zip(batch, scores.tolist(), states, strict=True):
            stream.state, stream.scored_at = state, now
            stream.quiet_windows = stream.quiet_windows + 1 if speech < QUIET_BELOW else 0
            if not result.cancelled():
                result.set_result(speech)
