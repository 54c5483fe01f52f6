"""Notices a reply that has stalled."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from voiceagents.errors import ModelError
from voiceagents.session.pipeline.apologies import Apologies
from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.state import CallState
from voiceagents.speech.utterance import Utterance

LOOK = 0.5  # seconds between checks of flowing speech


@dataclass
class _Stall:
    """An utterance that has had nothing to play `since` it reached this `place`."""

    utterance: Utterance
    place: object
    since: float
    excused: bool = False
    warming_up: bool = False  # its model was allowed extra time

    def look(self, now: float) -> None:
        self.warming_up |= self.utterance.progress_at > now

    def excuse(self, apologies: Apologies) -> None:
        self.excused = True
        apologies.for_delay(self.utterance.waits_for)


class Watchdog:
    """Whatever stage or node is stuck, it shows as a playout with nothing to play."""

    def __init__(self, state: CallState, speech: SpeechQueue, apologies: Apologies) -> None:
        self._state = state
        self._speech = speech
        self._apologies = apologies

    async def run(self) -> None:
        scope, playout = self._state.scope, self._state.playout
        stall: _Stall | None = None
        while True:
            await scope.until(lambda: playout.head)
            head, dry, now = playout.head, playout.dry_since, scope.loop.time()
            aside = head is not None and self._speech.is_aside(head)
            if stall and stall.place != self._place(stall.utterance):
                stall = None
            if head and dry is not None and not aside and not (stall and stall.utterance is head):
                stall = _Stall(head, self._place(head), dry)
            deadlines: list[tuple[float, Callable[[], None]]] = []
            # Its time runs on through an apology or a filler, which are no output of its own.
            if stall and not playout.held and (aside or dry is not None):
                stall.look(now)
                due = max(stall.since, stall.utterance.progress_at) + self._state.limits.stall
                silent = now - stall.since if stall.warming_up else self._state.limits.stall
                deadlines.append((due, partial(self._give_up, stall.utterance, silent)))
            if head and dry is not None:
                if aside:
                    deadlines.append(
                        (self._due(head, dry), partial(self._give_up, head, now - dry))
                    )
                elif stall and not stall.excused:
                    deadlines.append((self._due(head, dry), partial(stall.excuse, self._apologies)))
            due, act = min(deadlines, key=lambda each: each[0], default=(math.inf, lambda: None))
            if now < due - 0.001:
                await asyncio.sleep(min(LOOK, due - now))
            else:
                act()

    def _place(self, utterance: Utterance) -> object:
        """It changes when the utterance moves on or ends, or the agent says something else."""
        heard = len(utterance.script.heard)
        return heard, utterance.played, utterance.ending, self._speech.last_heard

    def _due(self, utterance: Utterance, dry: float) -> float:
        limits = self._state.limits
        if utterance.started_at is not None:
            # Text with no voice may come in lumps, as its checks let it by.
            return limits.gap + (dry if utterance.sample_rate else max(dry, utterance.progress_at))
        return self._speech.timer.overdue_at(limits.first_sound, dry)

    def _give_up(self, utterance: Utterance, seconds: float) -> None:
        problem = f"No output for {round(seconds, 1):g} s. Check the provider, or its load."
        self._state.scope.report(utterance.waits_for, ModelError(problem))
        self._speech.stop_all(holding=utterance)
        self._state.playout.cut(utterance)
        if not self._speech.is_aside(utterance):
            self._apologies.for_failure()
