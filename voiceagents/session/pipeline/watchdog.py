"""Notices a reply that has stalled."""

import asyncio

from voiceagents.errors import ModelError
from voiceagents.session.pipeline.apologies import Apologies
from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.state import CallState
from voiceagents.speech.utterance import Utterance

LOOK = 0.5  # seconds between checks of flowing speech


class Watchdog:
    """Whatever stage or node is stuck, it shows as a playout with nothing to play."""

    def __init__(self, state: CallState, speech: SpeechQueue, apologies: Apologies) -> None:
        self._state = state
        self._speech = speech
        self._apologies = apologies

    async def run(self) -> None:
        scope, playout, limits = self._state.scope, self._state.playout, self._state.limits
        told: tuple[Utterance, int] | None = None  # where the last apology for a delay was made
        while True:
            await scope.until(lambda: playout.head)
            utterance, dry, now = playout.head, playout.dry_since, scope.loop.time()
            if utterance is None or dry is None:
                await asyncio.sleep(LOOK)
                continue
            place = utterance, len(utterance.script.heard)
            give_up_at = max(dry, utterance.progress_at) + limits.stall
            due = give_up_at if place == told else min(give_up_at, self._due(utterance, dry))
            if now < due - 0.001:
                await asyncio.sleep(min(LOOK, due - now))
            elif due == give_up_at or self._speech.is_aside(utterance):
                self._give_up(utterance, now - dry)
            else:
                told = place
                self._apologies.for_delay(utterance.waits_for)

    def _due(self, utterance: Utterance, dry: float) -> float:
        limits = self._state.limits
        if utterance.started_at is not None:
            return dry + limits.gap
        return self._speech.timer.overdue_at(limits.first_sound, dry)

    def _give_up(self, utterance: Utterance, seconds: float) -> None:
        problem = f"No output for {seconds:.0f} s. Check the provider, or its load."
        self._state.scope.report(utterance.waits_for, ModelError(problem))
        self._speech.stop_all(holding=utterance)
        self._state.playout.cut(utterance)
        if not self._speech.is_aside(utterance):
            self._apologies.for_failure()
