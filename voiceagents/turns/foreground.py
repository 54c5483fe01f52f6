"""Tells the caller from voices and murmur behind them, by level. A VAD calls them all speech.

A sound is background if it does not stand out from what has been going on behind the caller, or
if it is far below the caller while the agent talks. Any other voice is heard, however faint.
"""

import math
from collections import deque
from collections.abc import Callable, Collection
from heapq import nlargest
from itertools import takewhile
from statistics import median

from voiceagents.turns.background import HOLD, MEMORY, Background, Block, estimate

# In decibels. Full scale is 90. The level of a voice or a background is that of its usual peaks.
OVER_TALK = 10.0  # to stand out from other people talking, whose peaks vary widely
TO_BEGIN = 2.0  # more, to begin a turn than to go on with one
NEAR = 8.0  # below the caller: this is heard whatever the background
APART = 11.0  # between two voices, to tell that they are two
OVER_FLOOR = 24.0  # a clear voice so far above the floor is no part of a murmur
FAR = 17.0  # below the caller: this does not interrupt
FAR_ON_THE_WHOLE = 18.0  # the same, for a voice and not a moment of it
ASIDE = 27.0  # below the caller: as soft as they go in a turn, or just after it
SHOUT = 74.0  # nobody is expected to keep up more than this
SAG = 5.0  # below the bar, for the weak end of a phrase

# In seconds.
BLOCK = 0.25  # about a syllable
HANGOVER = 0.2
PHRASE_END = 0.5
JUST_AFTER = 1.5
CALM = 1.5  # with no clear voice: what begins after this was not going on all along
RECENTLY = 2.0  # a voice that has been silent for longer has stopped

# In blocks.
RUN = 4  # far below the caller, before a part of their turn counts as background
LONG_RUN = 12  # the same, for a caller who has been alone. A VAD doubts soft words after loud ones
SUSTAINED = 3  # longer than a cough
LONGEST_TURN = 80

SMOOTHING = 3  # windows
TURNS = 3  # whose levels are remembered
SURE = 0.7  # of the way from the speech threshold to 1. Murmur seldom scores so high
TRACE = 0.7  # of the speech threshold


class Foreground:
    """`on_mistake` is told when only the last so many seconds of the turn are the caller's."""

    def __init__(
        self,
        speech_threshold: float,
        agent_talks: Callable[[], bool],
        on_mistake: Callable[[float], None],
    ) -> None:
        self.use(speech_threshold)
        self._agent_talks = agent_talks
        self._on_mistake = on_mistake
        self._clock = self._block_began = 0.0
        self._clear_at = -CALM / 2  # the line may have been calm before the call, too
        self._stood_out_at = self._passed_at = self._ignored_at = -math.inf
        self._spoke_at = self._ended_at = self._faint_at = -math.inf
        self._powers: deque[float] = deque(maxlen=SMOOTHING)
        self._block = Block()
        self._line: deque[Block] = deque(maxlen=MEMORY + RUN)
        self._background = Background()
        self._levels: deque[float] = deque(maxlen=TURNS)
        self._turn: deque[Block] | None = None
        self._turn_level: float | None = None
        self._low: list[Block] = []  # the end of the turn, while it is far below the rest
        self._interrupts = self._has_been_calm = False
        self.background_for = 0.0
        """The seconds up to now that hold only other voices, which no model should hear."""

    def use(self, speech_threshold: float) -> None:
        self._trace = TRACE * speech_threshold
        self._sure = speech_threshold + SURE * (1 - speech_threshold)

    @property
    def overheard(self) -> bool:
        """The open turn began at a peak of a voice that has proved too faint to interrupt."""
        if not (self._interrupts and self._levels and self._turn_level and self._turn):
            return False
        if len(self._turn) < RUN or self._turn_level >= self._softest - FAR_ON_THE_WHOLE:
            return False
        # One word of the caller's is too short to move the turn's level.
        return max(*self._turn, self._block).peak < self._softest - APART

    @property
    def _softest(self) -> float:
        return min(*self._levels, SHOUT)

    @property
    def _loudest(self) -> float:
        """0 until the caller has spoken."""
        return max((*self._levels, self._turn_level or 0.0))

    @property
    def _alone(self) -> bool:
        return self._has_been_calm and not self._background.now.talks

    @property
    def _just_after(self) -> bool:
        return self._clock - self._ended_at < JUST_AFTER

    def admits(self, power: float, score: float, seconds: float) -> bool:
        """Whether a window of this mean square and VAD score may be the caller."""
        self._clock += seconds
        self._powers.append(power)
        level = 10 * math.log10(sum(self._powers) / len(self._powers) + 1)
        self._background.measure(level, seconds)
        clear, passes = score >= self._sure, self._passes(level, score)
        if passes and score >= self._trace:
            self._spoke_at = self._clock
        elif score >= self._trace:
            self._ignored_at = self._clock
        others = self._background.now.talks or self._clock - self._ignored_at < RECENTLY
        self.background_for = self.background_for + seconds if others and not passes else 0.0
        peak, was_clear, admitted = self._block
        if level > peak or clear > was_clear or passes > admitted:
            self._block = Block(max(peak, level), was_clear or clear, admitted or passes)
        if self._clock - self._block_began >= BLOCK:
            self._end_block()
        return passes

    def skip(self, seconds: float) -> None:
        """Some lines send nothing while they are silent."""
        self._clock += seconds
        self._powers.clear()
        for _ in range(min(int(seconds / BLOCK), MEMORY + HOLD)):
            self._block = Block()
            self._end_block()

    def begin_turn(self) -> None:
        self._turn, self._turn_level, self._low = deque(maxlen=LONGEST_TURN), None, []
        self._interrupts = not self._just_after and self._agent_talks()

    def end_turn(self, *, had_words: bool) -> None:
        if had_words and self._turn:
            level, background = self._turn_level or _level(self._turn), self._background.now
            if not (self._levels and background.talks and level < background.level + OVER_TALK):
                self._levels.append(level)
            self._ended_at = self._spoke_at
        self._turn = self._turn_level = None

    def forget(self) -> None:
        """Another person may speak next."""
        self._levels.clear()
        self._line.clear()
        self._background.begin_again()
        self._ignored_at = self._faint_at = -math.inf
        self.background_for = 0.0
        if self._turn is not None:
            self.begin_turn()

    def _passes(self, level: float, score: float) -> bool:
        outside_turn = self._turn is None or self.overheard
        if self._levels and outside_turn and self._too_faint(level, score):
            return False
        background, now, bar = self._background.now, self._clock, self._bar()
        clear = score >= self._sure and not background.talks
        if level >= bar or (clear and level > self._over_murmur):
            self._stood_out_at = self._passed_at = now
        elif level >= max(bar - SAG, background.bar) and now - self._stood_out_at <= PHRASE_END:
            self._passed_at = now
        return now - self._passed_at <= (HANGOVER if self._turn is not None else 0.0)

    @property
    def _over_murmur(self) -> float:
        return min(self._loudest - APART, self._background.floor + OVER_FLOOR)

    def _bar(self) -> float:
        """The level at which any sound stands out."""
        background = self._background.now
        if not (loudest := self._loudest):
            return background.bar
        more = TO_BEGIN if self._turn is None and not self._just_after else 0.0
        bar = background.level + OVER_TALK + more if background.talks else background.bar
        return min(bar, loudest - NEAR + more)

    def _too_faint(self, level: float, score: float) -> bool:
        # A voice that began over the agent does not become the caller's when the agent stops.
        goes_on = self._clock - self._faint_at < RECENTLY
        if score < self._trace and not goes_on:
            return False
        if level >= self._softest - (ASIDE if self._just_after else FAR):
            return False
        if score < self._trace:
            return True
        faint = goes_on or self._agent_talks()
        if faint and level >= self._background.now.bar:
            self._faint_at = self._clock
        return faint

    def _end_block(self) -> None:
        block, self._block, self._block_began = self._block, Block(), self._clock
        if block.clear:
            self._clear_at = self._clock
        self._has_been_calm |= self._clock - self._clear_at >= CALM
        self._line.append(block)
        if self._turn is not None and (block.admitted or (block.clear and self._alone)):
            self._follow(self._turn, block)
        else:
            self._background.add(block)
        stopped = self._background.now.talks and self._clock - self._clear_at >= RECENTLY
        if stopped and not self._agent_talks():  # it may have been the caller, who will try again
            self._background.begin_again([*self._line][-round(CALM / BLOCK) :])

    def _follow(self, turn: deque[Block], block: Block) -> None:
        """A part of a turn is background only if it is plainly not the voice of the rest."""
        turn.append(block)
        if not any(each.clear for each in turn):
            return
        self._turn_level = level = _level(turn)
        if self.overheard:
            self._background.add(block)
            return
        if block.peak > level - self._range(block):
            self._low = []
        else:
            self._low.append(block)
            run = LONG_RUN if self._alone else RUN
            if len(self._low) >= run:
                self._background.add(*(self._low if len(self._low) == run else [block]))
        if not self._background.now.talks and block.peak > level - NEAR:
            self._look_back(level)

    def _range(self, block: Block) -> float:
        """How far below the rest of the turn this may be, and still be the same voice."""
        background = self._background.now
        if block.clear and self._alone and block.peak > background.bar:
            return ASIDE
        return FAR if block.clear and block.peak > background.level + OVER_TALK else APART

    def _look_back(self, level: float) -> None:
        """The caller may have begun over a voice that was taken for theirs.

        It is not so if they have only raised their own, out of a calm line or above earlier turns.
        """
        before = list(takewhile(lambda block: block.peak < level - NEAR, self._line))
        since = len(self._line) - len(before)
        if len(before) < 2 or since < 2:
            return
        found = estimate(before)
        lasting = len(before) >= RUN or min(before).peak > found.level - APART
        caller = min(level, max(self._levels, default=0.0)) if self._has_been_calm else level
        if lasting and found.talks and found.level < caller - APART:
            self._background.begin_again(before)
            if not self._has_been_calm:
                self._on_mistake((since + 1) * BLOCK)


def _level(turn: Collection[Block]) -> float:
    """That of its loudest voice. A cough is too short to count, or not clear enough."""
    clear = nlargest(2, (block.peak for block in turn if block.clear))
    loudest = nlargest(min(SUSTAINED, len(turn) // 2 + 1), (block.peak for block in turn))
    top = max(clear[-1:] + loudest[-1:])
    return median(block.peak for block in turn if block.peak > top - NEAR)
