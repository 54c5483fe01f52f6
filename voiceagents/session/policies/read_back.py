"""Asks the caller to approve a tool call. The words and the verdict are ours, not the model's."""

import asyncio
import math
from functools import partial

from voiceagents.session.claim import TurnClaim
from voiceagents.session.history import WITHHELD
from voiceagents.session.interfaces import Guard
from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.state import CallState
from voiceagents.speech.spoken import spoken
from voiceagents.speech.timing import length
from voiceagents.tools.answers import Meaning, Proposal, meaning_of

READINGS = 3
LONGEST = 1000  # characters, or about a minute
# Seconds after a yes. One is the caller's; the VAD misses a last "s" and is late for an "n".
SECOND_THOUGHTS = 1.4
NO_ANSWER = "The caller was asked to confirm it, and did not answer."
MOVED_ON = "The caller has not agreed to it. Answer what they last said."


class ReadBacks:
    """Reads tool calls out, one at a time, and claims the caller's answer."""

    def __init__(self, state: CallState, speech: SpeechQueue, guard: Guard) -> None:
        self._state = state
        self._speech = speech
        self._guard = guard
        self._one_at_a_time = asyncio.Lock()
        self._refusals = 0

    async def confirm(self, proposal: Proposal, asker: str | None) -> str | None:
        """None for a yes; otherwise why not, for the model."""
        refusals, details = self._refusals, proposal.details
        check = self._guard.check_speech(self._state.active)
        await check.check_whole(details)
        whole = len(details) <= LONGEST and length(spoken(details, None)) == length(details)
        if check.stopped or check.text != details or not whole:
            return "Its details cannot be read out, so the caller cannot confirm it."
        async with self._one_at_a_time:
            if refusals != self._refusals:  # what they said of another may bear on this one
                return MOVED_ON
            refusal = await self._ask(proposal, asker)
            self._refusals += refusal is not None
            return refusal

    async def _ask(self, proposal: Proposal, asker: str | None) -> str | None:
        state, until, said = self._state, self._state.scope.until, ""
        for _ in range(READINGS):
            await until(lambda: not (state.user_busy or state.claim))  # a task may have the floor
            remarks = state.remarks
            claim, informed = await self._put(proposal, asker)
            if not claim.turns:
                return NO_ANSWER
            kept = [await asyncio.shield(turn.kept) for turn in claim.turns]
            said = f' They said: "{" ".join(kept)}"' if any(kept) else ""
            meaning = self._meaning(proposal, claim, asker)
            if meaning is Meaning.NO or any(turn.refused for turn in claim.turns):
                state.count_remark()
                return f"The caller did not confirm it.{said}"
            await until(lambda: not state.user_busy)  # a slow hook leaves time for more
            if state.remarks != remarks:
                return MOVED_ON
            heard = not (claim.garbled or state.lost_speech or WITHHELD in kept)
            if meaning is Meaning.YES and informed and heard:
                return None
        state.count_remark()
        return f"The caller gave no clear yes after hearing the details.{said}"

    async def _put(self, proposal: Proposal, asker: str | None) -> tuple[TurnClaim, bool]:
        """Also whether an answer began after all of the details, with nothing else said between."""
        state, speech, heard_at = self._state, self._speech, math.inf
        say = partial(speech.say, checked=False)
        reading = speech.start(partial(say, proposal.details, stopwatch=speech.timer.take()))
        asking = speech.start(partial(say, state.active.phrase("approval_question")))
        try:
            with state.claim_turns() as claim:
                if not (await reading).interrupted and reading.text:
                    heard_at = state.scope.loop.time()
                await asking
                claim.start_waiting()
                await state.scope.until(lambda: claim.turns, state.limits.confirmation)
                await state.scope.until(lambda: claim.turns or not state.user_busy)
                await self._hear_out(proposal, claim, asker)
        finally:
            speech.stop(reading)
            speech.stop(asking)
        ours = (*reading.utterances, *asking.utterances)
        return claim, any(t.follows in ours and t.began >= heard_at for t in claim.turns[:1])

    async def _hear_out(self, proposal: Proposal, claim: TurnClaim, asker: str | None) -> None:
        """A yes may be taken back, or go on to a "but". What follows it is part of the answer."""
        state, scope, turns, count = self._state, self._state.scope, claim.turns, 0
        while count < len(turns) and self._meaning(proposal, claim, asker) is not Meaning.NO:
            count, left = len(turns), turns[-1].ended + SECOND_THOUGHTS - scope.loop.time()
            await scope.until(lambda: len(turns) > count, left)  # noqa: B023
            await scope.until(lambda: len(turns) > count or not state.user_busy)  # noqa: B023

    def _meaning(self, proposal: Proposal, claim: TurnClaim, asker: str | None) -> Meaning:
        active = self._state.active
        if any(turn.speaker != asker for turn in claim.turns):
            return Meaning.NO
        turns = [(turn.words, turn.via == "keypad") for turn in claim.turns]
        yes_phrases, courtesies = active.phrase("yes_phrases"), active.phrase("courtesies")
        return meaning_of(turns, proposal, yes_phrases, courtesies, active.words)
