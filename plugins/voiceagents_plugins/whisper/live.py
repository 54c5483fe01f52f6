"""When to run the model on audio that is still arriving, so that little is left for the end."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import dataclass, field

import numpy as np

from voiceagents import AudioFrame, Samples
from voiceagents.toolkit import LISTENING_RATE, Resampler
from voiceagents_plugins.whisper.hearing import Hearing

STEP = 512  # the samples in each measure of loudness: 32 ms
LULL_STEPS = 1  # the VAD takes two or three to hear a pause, and the difference is time gained
LONGEST_MISS_STEPS = 12  # if the input goes on for longer, the faint sound may be a voice after all
INTERVAL_STEPS = 25
FIRST_STEPS = 16
LAST_STEPS = 29 * LISTENING_RATE // STEP  # beyond this, the audio does not fit Whisper's window


class Recording:
    """The audio so far, and where in it the voice was last heard."""

    def __init__(self) -> None:
        self.samples: Samples = np.empty(0, np.int16)
        self._decibels: list[float] = []

    def add(self, samples: Samples) -> None:
        self.samples = np.concatenate([self.samples, samples])
        steps = self.samples[self.steps * STEP : len(self.samples) // STEP * STEP]
        self._decibels += (10 * np.log10(steps.reshape(-1, STEP).var(axis=1) + 1)).tolist()

    @property
    def steps(self) -> int:
        return len(self._decibels)

    @property
    def sound_ends(self) -> int:
        """The step after which all is too faint to be a word, or lost in the background."""
        if not self._decibels:
            return 0
        ranked = sorted(self._decibels)
        background, voice = ranked[self.steps // 20], ranked[-1 - self.steps // 20]
        faint = min(max(voice - 35, background + 6), voice - 15)
        return next(end for end in range(self.steps, 0, -1) if self._decibels[end - 1] > faint)


@dataclass(slots=True)
class Pass:
    """One run of the model over the audio so far. The model's thread sets `started`."""

    samples: Samples
    at_lull: bool = False
    started: bool = False
    result: asyncio.Task[Hearing] = field(init=False)

    @property
    def steps(self) -> int:
        return len(self.samples) // STEP


class Listener:
    """Starts a pass at intervals and at each lull. If only silence follows, that one is final.

    `speakers` counts the streams that share the model. The more there are, the longer the
    intervals, so that all of them together cost what one does and leave room for final passes.
    """

    def __init__(
        self, run: Callable[[Pass], Coroutine[None, None, Hearing]], speakers: Callable[[], int]
    ) -> None:
        self._run = run
        self._speakers = speakers
        self._recording = Recording()
        self._latest: Pass | None = None
        self._heard_steps = 0  # by the last pass that ran to its end

    @property
    def samples(self) -> Samples:
        return self._recording.samples

    async def interims(
        self, audio: AsyncIterator[AudioFrame], last: Hearing | None = None
    ) -> AsyncIterator[Hearing]:
        """Ends as soon as `audio` does. `last` is the previous pass, whose audio may come again."""
        resampler = Resampler(LISTENING_RATE)
        clock = asyncio.get_running_loop().time
        told: Pass | None = None
        asked = clock()
        async for frame in audio:
            # Frames that were waiting are the past: a pass over half of them would be wasted.
            live = clock() - asked > frame.duration / 8
            self._recording.add(resampler.push(frame))
            if last and len(self.samples) >= len(last.samples):
                if last.begins(self.samples):
                    self._heard_steps = len(last.samples) // STEP
                    yield last
                last = None
            if (latest := self._latest) and latest is not told and latest.result.done():
                told, self._heard_steps = latest, latest.steps
                yield latest.result.result()
            elif latest and latest.at_lull and not self._covers_all(latest):
                self.stop()  # the lull was only a gap between sounds
            if live and self._due():
                self.stop()
                self._latest = Pass(self.samples, self._at_lull())
                self._latest.result = asyncio.create_task(self._run(self._latest))
            asked = clock()
        self._recording.add(resampler.flush())

    async def head_start(self) -> Hearing | None:
        """The result of a pass that missed nothing but silence, if there is one."""
        latest = self._latest
        # One that is still queued would wait behind other calls, as background work does.
        if latest and latest.started and self._covers_all(latest):
            return await latest.result
        self.stop()
        return None

    def stop(self) -> None:
        if self._latest:
            self._latest.result.cancel()
        self._latest = None

    def _covers_all(self, run: Pass) -> bool:
        missed = self._recording.steps - run.steps
        return missed <= LONGEST_MISS_STEPS and run.steps >= self._recording.sound_ends + LULL_STEPS

    def _at_lull(self) -> bool:
        return self._recording.steps >= self._recording.sound_ends + LULL_STEPS

    def _due(self) -> bool:
        steps, latest = self._recording.steps, self._latest
        if not FIRST_STEPS <= steps <= LAST_STEPS or (latest and self._covers_all(latest)):
            return False
        speakers = self._speakers()
        if speakers == 1 and self._at_lull():  # many come to nothing, and would hold up others
            return True
        waited = steps - self._heard_steps
        return (not latest or latest.result.done()) and waited >= speakers * INTERVAL_STEPS
