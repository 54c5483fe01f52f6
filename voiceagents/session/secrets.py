"""The numbers that a caller has given in confidence, and whether they are giving one now."""

import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from voiceagents.audio import AudioFrame
from voiceagents.errors import ToolError
from voiceagents.languages.numbers import NumberReader, reader_for

HIDDEN = "[hidden]"
SHORTEST = 3  # digits, as in a security code
GROUP = 4  # digits of a secret that give something away when a caller says them
MORE_THAN_AN_ENDING = 6  # and when a tool does, as it may well name a card by its last four
JUST_AFTER = 15.0  # seconds
STILL_OWED = 120.0  # seconds in which a caller who left the task may come back with its answer
LAST_SOUND = 0.5  # seconds for which sound is still on its way when a secret task ends


class Secrets:
    """One call's. It is open while a secret task has the call, and then masks what was given."""

    def __init__(self, now: Callable[[], float]) -> None:
        self.is_open = False
        self.closed_at = -math.inf
        self._now = now
        self._known: set[str] = set()
        self._reader: NumberReader | None = None
        self._owed: int | None = None

    @property
    def used(self) -> bool:
        """A secret has been asked for, so any number that the caller says may be part of it."""
        return self._reader is not None

    @contextmanager
    def opened(self, reader: NumberReader) -> Iterator[None]:
        self.is_open, self._reader = True, reader
        try:
            yield
        finally:
            self.is_open, self.closed_at = False, self._now()

    def expect(self, digits: int | None) -> None:
        """So many have been asked for. None says that they have been given."""
        self._owed = digits

    def remember(self, words: str) -> None:
        """Even a try that was misheard, or was cut short, is close to the secret."""
        runs = (self._reader or reader_for()).runs_in(words)
        self._known.update(d for run in runs for d in run.readings if len(d) >= SHORTEST)

    def sound(self, frame: AudioFrame) -> AudioFrame:
        """What observers may have of either side's audio."""
        if self.is_open or self._now() < self.closed_at + LAST_SOUND:
            return AudioFrame(np.zeros_like(frame.samples), frame.sample_rate)
        return frame

    def may_be_in(self, text: str) -> bool:
        """For words that are not final, and may be the first digits of a secret."""
        return self.is_open or self.has_number(text)

    def has_number(self, text: str) -> bool:
        return bool(self._reader and self._reader.has_number(text))

    def screen(self, text: str, began: float, moved_on_at: float | None) -> str:
        """What the call may know of a turn. `moved_on_at` is when the last speech that the caller
        heard to its end began: until there is one, any digit may be the rest of the secret."""
        if self.is_open or began <= self.closed_at:
            return HIDDEN
        moved_on = moved_on_at is not None and moved_on_at >= self.closed_at
        just_after = not moved_on and began < self.closed_at + JUST_AFTER
        if just_after:
            return self._masked(text, lambda digits: True)
        if (owed := self._owed) and began < self.closed_at + STILL_OWED:
            # A long number is still a secret when a digit or two of it are misheard.
            text = self._masked(text, lambda digits: abs(len(digits) - owed) <= owed // 8)
        return self.masked(text)

    def masked(self, text: str, part: int = GROUP) -> str:
        """Without the numbers that hold a secret, or are `part` or more digits of one."""

        def tells(digits: str) -> bool:
            size = MORE_THAN_AN_ENDING
            return any(
                digits == known
                or (len(known) >= GROUP and known in digits)
                or (len(digits) >= part and digits in known)
                or any(known[at : at + size] in digits for at in range(len(known) - size + 1))
                for known in self._known
            )

        return self._masked(text, tells) if self._known else text

    def masked_result(self, text: str) -> str:
        return self.masked(text, MORE_THAN_AN_ENDING)

    def in_place_of(self, error: BaseException) -> Exception | None:
        """An error that tells no secret, if this one or any of its causes does."""
        told = "".join(traceback.format_exception(error)) if self._known else ""
        if self.masked_result(told) == told:
            return None
        if isinstance(error, ToolError):
            return ToolError(self.masked_result(str(error)))
        return RuntimeError(self.masked_result(told))

    def _masked(self, text: str, tells: Callable[[str], bool]) -> str:
        for run in reversed((self._reader or reader_for()).runs_in(text)):
            if any(map(tells, run.readings)):
                text = text[: run.start] + HIDDEN + text[run.end :]
        return text
