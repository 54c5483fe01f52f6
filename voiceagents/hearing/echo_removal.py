"""Takes an echo of known delay out of what is heard.

Subtraction always leaves some, and a recogniser can read words in very little. So the result is
silence, except where there is more sound than the echo's remains can explain.
"""

import numpy as np

from voiceagents.hearing.echo_path import SPAN, EchoPath
from voiceagents.hearing.track import BLOCK, Floats, Track, power

AHEAD = 96  # samples by which sound may come before the echo's strongest part
BAND = 8  # bins: 250 Hz
BANDS = BLOCK // BAND
# A caller is looked for in each apart, or the echo of a vowel would hide their "s".
HALVES = np.repeat(np.eye(2), BANDS // 2, axis=1)
OVERLAP = 15  # blocks for which a caller who was heard is taken to go on

# Ratios of power.
DECAY = 0.75  # of a room's sound in a block
SPREAD = 0.02  # of the played sound, which a loudspeaker's distortion may put in any band
MARGIN = 5.0  # over the expected remains, for a sound to be the caller's
SHARE = 0.25  # of all that is heard, likewise
LEAST_LEFT = 0.003  # of the echo, however good subtraction has lately been
HARMFUL = 1.3  # after subtraction to before
RISE = 1.5  # by which a caller begins; a room only dies away
MEMORY = 0.97  # of the averages, in a block
# Left of the echo in each band when its delay slips by two samples, as two clocks drift apart.
SLIPPED = np.minimum(1, (2 * np.pi * (np.arange(BANDS) + 0.5) / BANDS) ** 2)

FAINTEST = 15.0**2  # the power of a sound that matters: -67 dBFS
TAPER = np.sin(np.pi * (np.arange(2 * BLOCK) + 0.5) / (2 * BLOCK)).astype(np.float32)


class EchoRemover:
    """Reads two tracks and writes two more, which lag by one to two blocks."""

    def __init__(self, heard: Track, played: Track) -> None:
        self._heard, self._played = heard, played
        self._path = EchoPath()
        self.rest = Track()
        """After subtraction, or as it was heard where that did not help."""
        self.cleaned = Track()
        self.delay = 0
        self.gain = 0.0
        self.caller_at = -np.inf
        """The end of the last block that held more than echo."""
        self.failed_at = -np.inf
        """The end of the last block that subtraction made louder, as when the echo has moved."""
        self._harm = 0.0
        self._open_for = 0
        self._least_left = 1.0  # subtraction is trusted by degrees
        self._tail = np.zeros(BLOCK, np.float32)
        self._ringing = np.zeros(BANDS)
        self._noise = np.full(BANDS, np.inf)
        self._recent = np.zeros(BANDS)
        self._sums = np.zeros((3, BANDS))  # over the echo alone: heard, left and played

    def lock(self, delay: int, gain: float, since: int) -> None:
        """All that was heard from `since` is echo with this delay. It is gone over again."""
        self.delay, self.gain = delay, gain
        self.skip_to(since)
        self._path.restart(self._source(since, (SPAN + 1) * BLOCK), gain)
        self._sums *= 0.1
        self._least_left = 1.0
        self.run(only_echo=True)
        self.caller_at = self.failed_at = -np.inf
        self._harm = 0.0

    def skip_to(self, at: int) -> None:
        for track, end in ((self.rest, at), (self.cleaned, at - BLOCK)):
            track.move_to(end)
        self._open_for, self._tail = 0, np.zeros_like(self._tail)

    def run(self, *, only_echo: bool = False) -> None:
        while (end := self.rest.end + BLOCK) <= self._heard.end:
            heard, played = self._heard.between(end - 2 * BLOCK, end), self._source(end, 2 * BLOCK)
            rest = self._path.subtract(heard[BLOCK:], played)
            before, after = power(heard[BLOCK:]), power(rest)
            self.rest.add(rest if after < before else heard[BLOCK:])
            self._harm += 0.3 * (after - HARMFUL * before - self._harm)
            if self._harm > FAINTEST:
                self.failed_at = end
            spectra = np.fft.rfft(np.stack([heard, self.rest.last(2 * BLOCK), played]) * TAPER)
            # Scaled so that the bands add up to the power of the samples.
            bands = (np.abs(spectra[:, 1:]) ** 2).reshape(3, BANDS, BAND).sum(axis=2) / BLOCK**2
            kept = self._caller_share(bands, only_echo)
            sound = np.zeros_like(TAPER)
            if kept is not None:
                sound += np.fft.irfft(spectra[1] * np.append(0, np.repeat(kept, BAND))) * TAPER
            self.cleaned.add(self._tail + sound[:BLOCK])
            self._tail = sound[BLOCK:]

    def _source(self, end: int, count: int) -> Floats:
        end -= max(0, self.delay - AHEAD)
        return self._played.between(end - count, end)

    def _caller_share(self, bands: Floats, only_echo: bool) -> Floats | None:
        """How much of each band to keep, or None if the caller is silent."""
        heard, left, played = bands
        self._ringing = DECAY * self._ringing + played + SPREAD * played.mean()
        dying = 0 if self._open_for else RISE * self._recent
        self._recent += 0.3 * (left - self._recent)
        self._noise = np.minimum(1.01 * self._noise + 1e-3, self._recent)
        # A band in which little has been played yet is taken to be like the others.
        sums = self._sums + 0.02 * self._sums.mean(axis=1, keepdims=True) + 1e-9
        echo = self._ringing * np.maximum(sums[1], self._least_left * sums[0]) / sums[2]
        feared = np.maximum(echo, SLIPPED * self._ringing * sums[0] / sums[2])
        excess = np.maximum(left - np.maximum(MARGIN * (feared + self._noise), dying), 0)
        enough = np.maximum(np.maximum(SHARE * HALVES @ heard, HALVES @ echo), FAINTEST)
        if not only_echo and (HALVES @ excess > enough).any():
            self._open_for, self.caller_at = min(OVERLAP, self._open_for + 4), self.rest.end
        if self._open_for:
            self._open_for -= 1
            share: Floats = np.maximum(1 - 2 * echo / (left + 1e-9), 0)
            return share
        if played.sum() > 100 * FAINTEST and heard.any():
            self._sums = MEMORY * self._sums + [heard, left, self._ringing]
            self._least_left = max(LEAST_LEFT, MEMORY * self._least_left)
        return None
