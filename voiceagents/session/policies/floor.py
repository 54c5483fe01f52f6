"""What a task with a script talks through: it asks, and the caller's turns come straight to it."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from voiceagents.agents.context import AgentContext
from voiceagents.agents.task import AgentTask
from voiceagents.audio import AudioFrame
from voiceagents.errors import ModelError
from voiceagents.events import Via
from voiceagents.languages.numbers import reader_for
from voiceagents.models.protocols import Word
from voiceagents.session.active import ActiveAgent
from voiceagents.session.claim import TurnClaim
from voiceagents.session.handles import SpeechHandle
from voiceagents.session.interfaces import Guard
from voiceagents.session.pipeline.latency import Stopwatch
from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.secrets import HIDDEN
from voiceagents.session.state import CallState
from voiceagents.speech.timing import spread
from voiceagents.streams import closing
from voiceagents.tools.tool import Tool

T = TypeVar("T")


@dataclass(frozen=True)
class Answer:
    """One turn of the caller's."""

    words: str
    kept: str
    """What guardrails and secrecy have left of the words. Only this may be passed on."""
    via: Via
    speaker: str | None
    ended: float
    informed: bool
    """It began after the whole of the last read-back, and nothing else was said in between."""
    refused: bool


class ScriptedTask(AgentTask[T]):
    """A task whose `conduct` holds the conversation, so that no LLM is asked anything."""

    scripted = True
    secret = False

    def own_tools(self) -> dict[str, Tool]:
        return {}

    def on_idle(self, ctx: AgentContext, count: int) -> None:
        """The script deals with silence, in place of the parent's hook."""

    async def conduct(self, ctx: AgentContext, floor: "Floor") -> T:
        """Give the result, or raise `TaskAbandoned`."""
        raise NotImplementedError


class Floor:
    """One scripted task's side of the conversation."""

    def __init__(
        self,
        state: CallState,
        speech: SpeechQueue,
        guard: Guard,
        active: ActiveAgent,
        claim: TurnClaim,
    ) -> None:
        self.active = active
        self.secrets = state.secrets
        self.limits = state.limits
        self._state = state
        self._speech = speech
        self._guard = guard
        self._claim = claim
        self._ours: list[SpeechHandle] = []
        self._heard_at = math.inf
        self.was_prompted = False
        """The latest answer came after a question of ours."""

    @property
    def speaks(self) -> bool:
        return bool(self._state.transport.sample_rate and self.active.has_voice)

    @property
    def lost_speech(self) -> bool:
        """Something that the caller said after their last turn gave no words."""
        return self._claim.garbled or self._state.lost_speech

    async def shown(self, text: str) -> str | None:
        """A read-back as the output guardrails leave it. None if it may not be said."""
        check = self._guard.check_speech(self.active)
        await check.check_whole(text)
        return None if check.stopped else check.text

    async def ask(self, question: str, read_back: tuple[str, str] | None = None) -> None:
        """`read_back` comes first: a text for captions and history, and what the voice says.

        Nothing is said to a caller who has already spoken again.
        """
        state, speech = self._state, self._speech
        self._heard_at, self._ours = math.inf, []
        await state.scope.until(lambda: not state.user_busy)
        if self._claim.turns:
            return
        self._claim.begin_question()
        stopwatch = speech.timer.take()
        if read_back:
            self._ours.append(speech.start(partial(self._read, *read_back, stopwatch)))
        saying = partial(speech.say, question, checked=False)
        self._ours.append(speech.start(partial(saying, stopwatch=None if read_back else stopwatch)))
        if read_back and not (reading := await self._ours[0]).interrupted and reading.text:
            self._heard_at = state.scope.loop.time()
        await self._ours[-1]

    async def _read(
        self, shown: str, aloud: str, stopwatch: Stopwatch | None, handle: SpeechHandle
    ) -> None:
        speech, active = self._speech, self.active

        async def once(text: str) -> AsyncIterator[str]:
            yield text

        async def voice(_: AsyncIterator[str]) -> AsyncIterator[AudioFrame | Word]:
            seconds = 0.0
            async with closing(active.agent.aligned_tts_node(active.ctx, once(aloud))) as items:
                async for item in items:
                    if isinstance(item, AudioFrame):
                        seconds += item.duration
                        yield item
            for word in spread(utterance.script.text, 0, seconds):
                yield word

        utterance = speech.utterance(active)
        speech.timer.time(utterance, stopwatch, self._state.scope.loop.time())
        speech.play(handle, active, utterance)
        await speech.write(active, utterance, once(shown), checked=False)
        try:
            await utterance.synthesise(voice)
        except Exception as error:
            if HIDDEN in shown:  # a vendor's error may quote the text
                error = ModelError(f"The voice failed on a read-back ({type(error).__name__}).")
            self._state.scope.report("tts", error)

    async def listen(self, seconds: float) -> Answer | None:
        """The caller's next turn, unless they stay silent for so long."""
        self._claim.start_waiting()
        try:
            return await self._next(seconds)
        finally:
            self._claim.think()

    async def more(self, after: Answer, seconds: float) -> Answer | None:
        """The same, counted from the end of a turn that the agent has yet to answer."""
        answer = await self._next(after.ended + seconds - self._state.scope.loop.time())
        self._speech.timer.stop_waiting()  # patience is not a slow model
        return answer

    async def _next(self, seconds: float) -> Answer | None:
        state, claim = self._state, self._claim
        await state.scope.until(lambda: claim.turns, None if seconds == math.inf else seconds)
        await state.scope.until(lambda: claim.turns or not state.user_busy)
        if not claim.turns:
            return None
        kept = await asyncio.shield(claim.turns[0].kept)
        turn = claim.take()
        self.was_prompted = ours = any(turn.follows in each.utterances for each in self._ours)
        informed = ours and turn.began >= self._heard_at
        return Answer(turn.words, kept, turn.via, turn.speaker, turn.ended, informed, turn.refused)

    def in_confidence(self) -> AbstractContextManager[None]:
        """For a read-back whose text is hidden, so that its sound is not recorded either."""
        reader = reader_for(self.active.words)
        return nullcontext() if self.secrets.is_open else self.secrets.opened(reader)

    def fall_silent(self) -> None:
        for each in self._ours:
            self._speech.stop(each)
