"""Keeps time over a call: stalled speech, an idle caller, and turns or calls that do not end."""

import asyncio
from collections.abc import Callable
from functools import partial

from voiceagents.errors import ModelError
from voiceagents.events import IdleEvent, LimitEvent
from voiceagents.session.call import Call
from voiceagents.session.reply.speaker import Speaker
from voiceagents.session.reply.summary import Summaries
from voiceagents.speech.utterance import Utterance

# In seconds.
LOOK = 0.5  # how often flowing speech is checked
FAIR_CHANCE = 1.5  # a reply gets at least this long after commit


class Watch:
    def __init__(self, call: Call, speaker: Speaker) -> None:
        self._call = call
        self._speaker = speaker
        self._summaries = Summaries(call)
        self._idle_count = 0
        self._turns = 0

    def caller_began(self) -> None:
        since = self._call.playout.dry_since
        self._speaker.wait.spoke_again(0.0 if since is None else self._call.loop.time() - since)

    def turn_ended(self, speech_ended: float) -> None:
        self._idle_count, self._turns = 0, self._turns + 1
        self._speaker.wait.begin(speech_ended)

    async def stalls(self) -> None:
        """Whatever stage or node is stuck, it shows as a playout with nothing to play."""
        call, limits = self._call, self._call.limits
        told: tuple[Utterance, int] | None = None  # where the last excuse was made
        while True:
            await call.until(lambda: call.playout.head)
            utterance, dry, now = call.playout.head, call.playout.dry_since, call.loop.time()
            if utterance is None or dry is None:
                await asyncio.sleep(LOOK)
                continue
            place = utterance, len(utterance.script.heard)
            give_up_at = max(dry, utterance.progress_at) + limits.stall
            due = give_up_at if place == told else min(give_up_at, self._due(utterance, dry))
            if now < due - 0.001:
                await asyncio.sleep(min(LOOK, due - now))
            elif due == give_up_at or self._speaker.is_aside(utterance):
                problem = f"No output for {now - dry:.0f} s. Check the provider, or its load."
                call.report(utterance.waits_for, ModelError(problem))
                self._speaker.give_up(utterance)
            else:
                told = place
                self._speaker.excuse_delay(utterance.waits_for)

    def _due(self, utterance: Utterance, dry: float) -> float:
        limits = self._call.limits
        if utterance.started_at is not None:
            return dry + limits.gap
        return self._speaker.wait.due(limits.first_sound, dry, FAIR_CHANCE)

    async def idleness(self) -> None:
        """It counts from the end of the agent's speech or work. Noise does not reset it."""
        call = self._call

        def active(turns: int) -> bool:
            return call.state != "listening" or self._turns != turns

        while True:
            await call.until(lambda: call.state == "listening")
            self._speaker.untimed, call.rounds = None, 0
            call.unheard &= call.working
            if call.caller == "quiet":
                self._speaker.wait.end()
            self._summaries.keep_within_limit()
            call.clock.catch_up()
            stirred = partial(active, self._turns)
            await call.until(stirred, call.limits.idle)
            await call.until(lambda: call.caller == "quiet" or stirred())  # noqa: B023
            if not stirred() and not call.closing:
                self._idle_count += 1
                call.emit(IdleEvent(self._idle_count))
                if call.role.agent.overrides("on_idle"):
                    call.spawn(
                        partial(call.hook, call.role, "on_idle", self._idle_count), work=True
                    )

    async def turn_length(self, end_turn: Callable[[], None]) -> None:
        call = self._call

        def ended(turns: int) -> bool:
            return call.caller == "quiet" or self._turns != turns

        while True:
            await call.until(lambda: call.caller != "quiet")
            over = partial(ended, self._turns)
            await call.until(over, call.limits.turn)
            if not over():
                call.emit(LimitEvent("turn"))
                end_turn()
                await call.until(over, call.limits.stall)
