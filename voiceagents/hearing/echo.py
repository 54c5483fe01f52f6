"""Keeps the agent from hearing itself, and leaves a line with no echo as it is.

Any sound that is heard while the agent's could be coming back is compared with what was played. A
match starts the removal of echo, or moves it to a new delay. Where an echo is likely, the sound is
kept back until that comparison has been made, so that none slips through first. A caller can match
by chance, so nothing is removed for good until later sound has borne out the first match.
"""

from collections import deque

import numpy as np

from voiceagents.audio import LISTENING_RATE, Samples
from voiceagents.hearing.echo_delay import SAME_DELAY, SEARCHED, WINDOW, Match, find_echo
from voiceagents.hearing.echo_removal import FAINTEST, EchoRemover
from voiceagents.hearing.filters import AudioFilter
from voiceagents.hearing.track import BLOCK, Track, block_powers, is_flat, power

# In samples.
MS = LISTENING_RATE // 1000
GLANCE = 8 * BLOCK  # how often a line that has shown no echo is looked at
FIRST_TEST = 60 * MS  # of a sound, before it is compared
NEXT_TEST = 40 * MS
LONGEST_WAIT = 300 * MS  # for which a doubtful sound is kept back
PAUSE = 200 * MS  # ends a sound
TRIAL = 3000 * MS  # of the agent's speech with no echo found, after which a noisy line is trusted
PROBATION = 600 * MS  # of matching sound, before an echo is certain

# Ratios of power.
LOUDEST_ECHO = 4.0  # to the played sound
FAINTEST_ECHO = 3e-5
AUDIBLE = 4.0  # to the line's background

# The likeness that shows an echo, by the milliseconds of sound that there are to go on.
AGES, LIKE = (60, 100, 150, 200), (0.7, 0.55, 0.42, 0.35)
STILL_LIKE = 0.12  # at one known delay
FAINTLY_LIKE = 0.2
UNLIKE = 0.27
VERY_LIKE = 0.55
SAME = 0.8


class EchoCanceller(AudioFilter):
    """Removes the agent's own voice, where it comes back up to 0.8 s late."""

    def __init__(self) -> None:
        self._heard, self._played = Track(), Track()
        self._unread: list[tuple[Samples, Samples]] = []
        self._unread_count = 0
        self._before: deque[Samples] = deque(maxlen=16)  # heard while no echo was possible
        self._silent_for = SEARCHED  # the agent
        self._trial = TRIAL  # what is left of it; with none, the line is trusted
        self._trial_from = 0
        self._remover: EchoRemover | None = None
        self._probation = 0
        self._matched_at: int | None = None  # the first time, until later sound bears that out
        self._given = 0  # the end of what has been returned
        self._keeping = False
        self._began = self._sounded = -PAUSE  # the latest sound
        self._test_at = self._check_at = 0
        self._match = Match(0, 0.0, 0.0)

    def process(self, heard: Samples, played: Samples) -> Samples:
        count, speaks = len(heard), np.count_nonzero(played)
        if self._silent_for >= SEARCHED:
            if not speaks:
                self._before.append(heard[-WINDOW:].copy())  # a transport may fill it again
                return heard
            self._wake()
        if count > GLANCE:
            if not heard.any():  # the line sent nothing, which says nothing of its echo
                self._trial_from = self._heard.end + count + SEARCHED
            pieces = (slice(at, at + GLANCE) for at in range(0, count, GLANCE))
            return np.concatenate([self.process(heard[at], played[at]) for at in pieces])
        self._silent_for = 0 if speaks else self._silent_for + count
        if self._trial or self._remover:
            self._heard.add(heard)
            self._played.add(played)
            if self._remover:
                self._watch_remains(self._remover)
            else:
                self._watch_warily(count)
            return self._give()
        self._unread.append((heard.copy(), played))
        self._unread_count += count
        if self._unread_count >= GLANCE or self._silent_for >= SEARCHED:
            self._glance()
        return heard

    def _wake(self) -> None:
        if self._before:
            before = np.concatenate(self._before)[-WINDOW:]
            self._before.clear()
            self._heard.add(before)
            self._played.add(np.zeros_like(before))
        self._given, self._silent_for = self._heard.end, 0
        self._sounded = self._given - SEARCHED
        if self._remover:
            self._remover.skip_to(self._given)

    def _give(self) -> Samples:
        track = self._remover.cleaned if self._remover else self._heard
        over = self._silent_for >= SEARCHED
        waits = self._keeping or self._matched_at is not None
        end = self._given if waits and not over else max(self._given, track.end)
        sound = track.between(self._given, end)
        if over:
            sound = np.concatenate([sound, self._heard.between(end, end := self._heard.end)])
            self._keeping, self._matched_at = False, None
        self._given = end
        return np.rint(sound).clip(-32768, 32767).astype(np.int16)

    # Three ways to watch a line: once it is trusted, until then, and when it has an echo.

    def _glance(self) -> None:
        heard, played = zip(*self._unread, strict=True)
        self._heard.add(np.concatenate(heard))
        self._played.add(np.concatenate(played))
        self._unread, self._unread_count, self._given = [], 0, self._heard.end
        level = power(self._heard.last(GLANCE))
        if level < FAINTEST or self._silent_for > SEARCHED // 2 or level < self._threshold():
            return
        self._note_sound(GLANCE, pause=SEARCHED)
        if self._given >= self._test_at:
            match, steady = self._compare(self._heard)
            if match.likeness > (LIKE[-2] if steady else SAME):
                self._lock(match)
            elif match.likeness < LIKE[-1] and (age := self._given - self._began) > WINDOW:
                self._test_at += min(2 * age, SEARCHED)  # a caller needs ever fewer tests

    def _watch_warily(self, count: int) -> None:
        played, threshold = block_powers(self._played.last(SEARCHED)), self._threshold()
        new = self._heard.last(-(-count // BLOCK) * BLOCK)
        level = float(block_powers(new).max())
        if level > threshold:
            self._note_sound(count)
        self._judge(self._heard, possible=level < LOUDEST_ECHO * played.max() and not is_flat(new))
        if self._remover or self._keeping or self._heard.end < self._trial_from:
            return
        if played[-1] > 100 * FAINTEST:
            self._trial = max(0, self._trial - count)
        # By now any echo of the oldest sound would have come.
        if (oldest := played[:8].max()) > 1e4 * FAINTEST:
            loudest = block_powers(self._heard.last(SEARCHED)).max()
            if loudest < max(threshold, FAINTEST_ECHO * oldest):
                self._trial = 0

    def _watch_remains(self, remover: EchoRemover) -> None:
        since = remover.rest.end
        remover.run()
        if remover.caller_at > since:
            self._note_sound(self._heard.end - since + BLOCK)
        loudest = 4 * remover.gain * block_powers(self._played.last(SEARCHED)).max()
        self._judge(remover.rest, possible=power(self._heard.last(2 * BLOCK)) < loudest)
        if self._matched_at is not None:
            self._confirm(remover, self._matched_at)
        elif self._heard.end >= self._check_at and not self._keeping:
            self._check(remover)

    def _confirm(self, remover: EchoRemover, matched_at: int) -> None:
        """An echo goes on at its delay. If this has not, what was kept back is given as it came."""
        now = self._heard.end
        if now < matched_at + WINDOW:
            return
        heard, played = self._heard.last(WINDOW), self._played.last(SEARCHED)
        expected = remover.gain * power(played[-WINDOW - remover.delay :][:WINDOW])
        due = expected > max(self._threshold(), power(heard) / 4)
        if find_echo(heard, played, remover.delay).likeness > STILL_LIKE:
            self._matched_at = None
        elif (match := find_echo(heard, played)).likeness > VERY_LIKE:
            self._matched_at = None
            self._lock(match)
        elif due or remover.caller_at > matched_at:
            self._unlock()
        elif now >= matched_at + 2 * WINDOW:
            self._matched_at = None

    def _check(self, remover: EchoRemover) -> None:
        """Where subtraction does little, the delay may have shifted or the match been chance."""
        self._check_at = self._heard.end + WINDOW // 2
        end = remover.rest.end
        heard = power(self._heard.between(end - WINDOW, end))
        if heard < self._threshold():
            return
        helps = power(remover.rest.last(WINDOW)) < 0.4 * heard
        if not helps and (self._probation > 0 or remover.caller_at < end - WINDOW):
            match = find_echo(self._heard.last(WINDOW), self._played.last(SEARCHED))
            helps = match.likeness > UNLIKE and abs(match.delay - remover.delay) <= SAME_DELAY
            if not helps and match.likeness > VERY_LIKE:
                self._lock(match)
            elif not helps and self._probation > 0:
                self._unlock()
        if helps:
            self._probation -= WINDOW // 2

    # What they share.

    def _threshold(self) -> float:
        """The power above which there is a sound, and not just the line's background."""
        known = min(SEARCHED, max(1, self._heard.end // BLOCK) * BLOCK)
        return max(FAINTEST, AUDIBLE * float(block_powers(self._heard.last(known)).min()))

    def _note_sound(self, count: int, pause: int = PAUSE) -> None:
        now = self._heard.end
        if now - self._sounded >= pause:
            self._began = now - count
            self._test_at = self._began + FIRST_TEST
            self._match = Match(0, 0.0, 0.0)
        self._sounded = now

    def _judge(self, track: Track, *, possible: bool) -> None:
        """Keep back a sound that may be echo, until a test has shown what it is."""
        now = self._heard.end
        if self._sounded == now:
            self._keeping = possible
        elif not self._keeping:
            return
        if now < self._test_at:
            return
        age = now - self._began
        match, steady = self._compare(track)
        needed = float(np.interp(age / MS, AGES, LIKE))
        suspect = match.likeness > (FAINTLY_LIKE if steady else UNLIKE)
        if remover := self._remover:
            suspect |= remover.failed_at > now - PAUSE
            if abs(match.delay - remover.delay) <= SAME_DELAY:  # some of it is always left
                needed, suspect = max(needed, VERY_LIKE), True
        if match.likeness > needed and steady:
            self._lock(match)
        elif not suspect or now - self._given > LONGEST_WAIT:
            self._keeping = False
            self._test_at += NEXT_TEST if age > LONGEST_WAIT else 0

    def _compare(self, track: Track) -> tuple[Match, bool]:
        """The best match, and whether the test before found the same delay."""
        played = self._played.between(track.end - SEARCHED, track.end)
        before, self._match = self._match, find_echo(track.last(WINDOW), played)
        self._test_at = self._heard.end + NEXT_TEST
        moved = abs(before.delay - self._match.delay)
        return self._match, before.likeness > 0 and moved <= SAME_DELAY

    def _lock(self, match: Match) -> None:
        now = self._heard.end
        since = now - WINDOW if self._sounded <= now - PAUSE else max(self._began, now - WINDOW)
        if not self._remover:
            self._remover, self._probation = EchoRemover(self._heard, self._played), PROBATION
            self._matched_at = now
        self._remover.lock(match.delay, match.gain, min(since - BLOCK, self._given))
        self._keeping, self._sounded, self._check_at = False, now - PAUSE, now + WINDOW // 2

    def _unlock(self) -> None:
        self._remover, self._matched_at, self._keeping, self._trial = None, None, False, TRIAL
