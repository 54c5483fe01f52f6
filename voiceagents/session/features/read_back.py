"""Asks the caller to approve a tool call. The words and the verdict are ours, not the model's."""

import asyncio
import math
from dataclasses import dataclass, field
from functools import partial

from voiceagents.events import Via
from voiceagents.session.call import Call
from voiceagents.session.features.screening import Screen
from voiceagents.session.handles import SpeechHandle
from voiceagents.session.history import WITHHELD
from voiceagents.session.reply.speaker import Speaker
from voiceagents.speech.spoken import spoken
from voiceagents.speech.timing import length
from voiceagents.speech.utterance import Utterance
from voiceagents.tools.answers import Meaning, Proposal, meaning_of

READINGS = 3
LONGEST = 1000  # characters, or about a minute
# Seconds after a yes. One is the caller's; the VAD misses a last "s" and is late for an "n".
SECOND_THOUGHTS = 1.4
NO_ANSWER = "The caller was asked to confirm it, and did not answer."
MOVED_ON = "The caller has not agreed to it. Answer what they last said."


@dataclass
class Answer:
    """One turn. Times are on the event loop's clock."""

    words: str  # the caller's own
    speaker: str | None
    via: Via
    began: float
    ended: float
    blocked: bool = False
    kept: asyncio.Future[str] = field(default_factory=asyncio.Future)
    """The words as the guardrails and the turn hook leave them."""


@dataclass
class Question:
    """While a call has one, the caller's turns are its answer and get no reply of their own."""

    posed: bool = False  # all of it has been said
    answers: list[Answer] = field(default_factory=list)
    garbled: bool = False  # speech after an answer could not be transcribed
    follows: Utterance | None = None  # what the caller had last heard
    overtaken_by: SpeechHandle | None = None  # the reply to an earlier turn, whose hook was slow

    def add(self, answer: Answer, last_heard: Utterance | None) -> None:
        self.follows = self.follows if self.answers else last_heard
        self.answers.append(answer)

    @property
    def last_word(self) -> bool:
        """Nothing more is to come until the caller answers, so the agent is listening."""
        return self.posed and not self.answers and (not self.overtaken_by or self.overtaken_by.done)


class ReadBacks:
    def __init__(self, call: Call, speaker: Speaker) -> None:
        self._call = call
        self._speaker = speaker
        self._one_at_a_time = asyncio.Lock()
        self._refusals = 0

    async def confirm(self, proposal: Proposal, asker: str | None) -> str | None:
        """None for a yes; otherwise why not, for the model."""
        call, refusals, details = self._call, self._refusals, proposal.details
        screen = Screen(call, call.role, "output")
        await screen.check(details)
        screen.announce()
        whole = len(details) <= LONGEST and length(spoken(details, None)) == length(details)
        if screen.stop or screen.text != details or not whole:
            return "Its details cannot be read out, so the caller cannot confirm it."
        async with self._one_at_a_time:
            if refusals != self._refusals:  # what they said of another may bear on this one
                return MOVED_ON
            refusal = await self._ask(proposal, asker)
            self._refusals += refusal is not None
            return refusal

    async def _ask(self, proposal: Proposal, asker: str | None) -> str | None:
        call, said = self._call, ""
        for _ in range(READINGS):
            await call.until(lambda: not call.caller_busy)
            question, remarks = Question(), call.remarks
            informed = await self._put(proposal, question, asker)
            if not question.answers:
                return NO_ANSWER
            kept = [await asyncio.shield(answer.kept) for answer in question.answers]
            said = f' They said: "{" ".join(kept)}"' if any(kept) else ""
            meaning = self._meaning(proposal, question, asker)
            if meaning is Meaning.NO or any(answer.blocked for answer in question.answers):
                call.remarks += 1
                return f"The caller did not confirm it.{said}"
            await call.until(lambda: not call.caller_busy)  # a slow hook leaves time for more
            if call.remarks != remarks:
                return MOVED_ON
            heard = not (question.garbled or call.unheard or WITHHELD in kept)
            if meaning is Meaning.YES and informed and heard:
                return None
        call.remarks += 1
        return f"The caller gave no clear yes after hearing the details.{said}"

    async def _put(self, proposal: Proposal, question: Question, asker: str | None) -> bool:
        """True if an answer began after all of the details, with nothing else said between."""
        call, speaker, heard_at = self._call, self._speaker, math.inf
        say = partial(speaker.say, guarded=False)
        reading = speaker.start(partial(say, proposal.details, stopwatch=speaker.take_stopwatch()))
        asking = speaker.start(partial(say, call.role.agent.approval_question))
        call.question = question
        try:
            if not (await reading).interrupted and reading.text:
                heard_at = call.loop.time()
            await asking
            question.posed = True
            call.changed()
            await call.until(lambda: question.answers, call.limits.confirmation)
            await call.until(lambda: question.answers or not call.caller_busy)
            await self._hear_out(proposal, question, asker)
        finally:
            call.question = None
            speaker.stop(reading)
            speaker.stop(asking)
            call.changed()
        ours = question.follows in (*reading.utterances, *asking.utterances)
        return ours and question.answers[0].began >= heard_at

    async def _hear_out(self, proposal: Proposal, question: Question, asker: str | None) -> None:
        """A yes may be taken back, or go on to a "but". What follows it is part of the answer."""
        call, answers, count = self._call, question.answers, 0
        while count < len(answers) and self._meaning(proposal, question, asker) is not Meaning.NO:
            count, left = len(answers), answers[-1].ended + SECOND_THOUGHTS - call.loop.time()
            await call.until(lambda: len(answers) > count, left)  # noqa: B023
            await call.until(lambda: len(answers) > count or not call.caller_busy)  # noqa: B023

    def _meaning(self, proposal: Proposal, question: Question, asker: str | None) -> Meaning:
        agent = self._call.role.agent
        if any(answer.speaker != asker for answer in question.answers):
            return Meaning.NO
        turns = [(answer.words, answer.via == "keypad") for answer in question.answers]
        return meaning_of(turns, proposal, agent.yes_phrases, agent.courtesies)
