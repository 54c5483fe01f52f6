"""Takes text through an agent's nodes to the playout, and keeps a handle on each speech."""

import asyncio
import inspect
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any

from voiceagents.events import AgentCaptionEvent, AgentMessageEvent, FillerEvent
from voiceagents.session.active import ActiveAgent
from voiceagents.session.gate import current_gate
from voiceagents.session.handles import SpeechHandle
from voiceagents.session.history import AgentMessage
from voiceagents.session.interfaces import Guard, OutputCheck
from voiceagents.session.pipeline.latency import Stopwatch, TurnTimer
from voiceagents.session.state import CallState
from voiceagents.speech.chunker import Chunker
from voiceagents.speech.synthesis import speak
from voiceagents.speech.utterance import Ending, Utterance
from voiceagents.streams import closing, resolved

Speaking = Callable[[SpeechHandle], Awaitable[None]]


class SpeechQueue:
    """All that the agent says. A speech is a reply or a `say`, and has one or more utterances."""

    def __init__(self, state: CallState, guard: Guard) -> None:
        self.timer = TurnTimer(state.scope)
        self.last_heard: Utterance | None = None  # the latest to begin, fillers aside
        self.begun = 0  # speeches so far, fillers aside
        self._state = state
        self._guard = guard
        self._speeches: dict[SpeechHandle, tuple[asyncio.Task[None], int]] = {}
        self._showing: dict[Utterance, asyncio.Task[None]] = {}
        self._asides: weakref.WeakSet[Utterance] = weakref.WeakSet()

    # Speeches.

    def start(
        self, speaking: Speaking, handle: SpeechHandle | None = None, *, filler: bool = False
    ) -> SpeechHandle:
        """Run a speech as a task that an interruption cancels."""
        state, speech, gate = self._state, handle or SpeechHandle(self.stop), current_gate.get()

        def finished(task: asyncio.Task[None]) -> None:
            self._speeches.pop(speech, None)
            (speech.abandon if task.cancelled() else speech.finish)()
            state.changed()

        async def run() -> None:
            current_gate.set(gate)
            try:
                await speaking(speech)
                await self._ended(speech)
            finally:
                self._cut(speech)
                await self._ended(speech)

        if state.closing or speech.cancelled:
            speech.abandon()
        else:
            self.begun += not filler
            task = state.work(run)
            task.add_done_callback(finished)
            self._speeches[speech] = task, state.active.depth
        return speech

    def stop(self, speech: SpeechHandle) -> None:
        if not speech.done and not speech.cancelled:
            speech.mark_cancelled()
            self._cut(speech)
            if speech in self._speeches:
                self._speeches[speech][0].cancel()

    def stop_all(self, holding: Utterance | None = None) -> None:
        for speech in list(self._speeches):
            if not holding or holding in speech.utterances:
                self.stop(speech)

    def barge_in(self, among: Iterable[SpeechHandle] | None = None) -> bool:
        """Stop all that is not protected. True if that cut a reply before its first sound."""
        unheard = False
        for speech in list(self._speeches if among is None else among):
            playing = self._state.playout.current
            if not (
                speech.protected or (playing and playing.protected and playing in speech.utterances)
            ):
                unheard |= not speech.cancelled and not speech.text
                self.stop(speech)
        return unheard

    @property
    def busy(self) -> bool:
        """A speech of the agent that has the call is under way."""
        return any(depth >= self._state.active.depth for _, depth in self._speeches.values())

    def _cut(self, speech: SpeechHandle) -> None:
        for utterance in speech.utterances:
            self._state.playout.cut(utterance)

    async def _ended(self, speech: SpeechHandle) -> None:
        if tasks := [self._showing[u] for u in speech.utterances if u in self._showing]:
            await asyncio.wait(tasks)

    async def cut_speech_reported(self) -> None:
        """So that events come in the order of the conversation. A slow node is not waited for."""
        if tasks := [task for utterance, task in self._showing.items() if utterance.ending]:
            await asyncio.wait(tasks, timeout=0.02)

    # Utterances.

    def utterance(self, active: ActiveAgent) -> Utterance:
        return Utterance(self._state.transport.sample_rate if active.has_voice else None)

    async def write(
        self,
        active: ActiveAgent,
        utterance: Utterance,
        pieces: AsyncIterator[str],
        after: str = "",
        *,
        checked: bool = True,
    ) -> OutputCheck | None:
        """Returns the check, if it stopped the text."""
        check = self._guard.check_speech(active, after) if checked else OutputCheck()
        transforms: Sequence[Any] = active.agent.transcript_transforms
        try:
            async with closing(pieces):
                for transform in transforms:
                    streams = inspect.isasyncgenfunction(transform)
                    pieces = transform(pieces) if streams else _each(transform, pieces)
                async for piece in check.filter(pieces):
                    utterance.write(piece)
        finally:
            utterance.end_text()
        return check if check.stopped else None

    async def synthesise(self, active: ActiveAgent, utterance: Utterance) -> None:
        try:
            await utterance.synthesise(partial(active.agent.aligned_tts_node, active.ctx))
        except Exception as error:
            self._state.scope.report("tts", error)

    def play(
        self,
        speech: SpeechHandle,
        active: ActiveAgent,
        utterance: Utterance,
        *,
        filler: bool = False,
        before: Utterance | None = None,
        gives_way: bool = False,
    ) -> None:
        """Queue an utterance for the caller's ear, and put it in history."""
        state = self._state

        def started() -> None:
            self.timer.sounded(utterance)
            if filler:
                state.scope.emit(FillerEvent(utterance.script.text, active.agent.id))
            else:
                self.last_heard = utterance

        utterance.prepare(
            started, protected=speech.protected or not (state.turn_options.interruptions or filler)
        )
        speech.add(utterance)
        # What is said from inside a draft that has no words yet goes first, so it can be awaited.
        gate = current_gate.get()
        waiting = gate.utterance if gate and gate.utterance.text_at is None else before
        if not filler:
            state.history.add(AgentMessage(utterance, active.agent.id), before=waiting)
        state.playout.add(utterance, before=waiting, gives_way=gives_way)
        task = state.work(partial(self._show, active, utterance, filler))
        self._showing[utterance] = task
        task.add_done_callback(lambda _: self._showing.pop(utterance))

    async def _show(self, active: ActiveAgent, utterance: Utterance, filler: bool) -> None:
        """Captions and the final message. It lasts as long as the utterance does."""
        scope, id, shown = self._state.scope, active.agent.id, ""
        try:
            if not filler:
                async for text in active.agent.transcription_node(active.ctx, utterance.captions):
                    shown += text
                    scope.emit(AgentCaptionEvent(text, id))
        except Exception as error:
            scope.report("transcription_node", error)
        async for _ in utterance.captions:
            pass
        if shown.strip():
            scope.emit(AgentMessageEvent(shown.strip(), id, utterance.ending is Ending.CUT))

    async def say(
        self,
        text: str,
        speech: SpeechHandle,
        *,
        filler: bool = False,
        checked: bool = True,
        direct: bool = False,
        before: Utterance | None = None,
        stopwatch: Stopwatch | None = None,
    ) -> None:
        """Say a fixed text. The agent's own phrases are not `checked`, so that a broken check
        cannot silence them. `direct` goes round its nodes too, where the fault may lie."""
        active = self._state.active
        tts, phrases, chunker = active.ctx.models.tts, active.ctx.phrases, Chunker()
        language = active.ctx.language
        ready_made = tts and phrases.has(tts, text, language)

        async def pieces() -> AsyncIterator[str]:
            for piece in [text] if ready_made else [*chunker.push(text), *chunker.flush()]:
                yield piece

        utterance = self.utterance(active)
        if filler or direct:
            self._asides.add(utterance)
        self.timer.time(utterance, stopwatch, self._state.scope.loop.time())
        excuse = filler and direct  # for a delay, so it must not add to it
        if excuse:
            self.timer.apologising(utterance)
        self.play(speech, active, utterance, filler=filler, before=before, gives_way=excuse)
        if direct:
            utterance.write(text)
            utterance.end_text()
        else:
            try:
                await self.write(active, utterance, pieces(), checked=checked)
            except Exception as error:
                utterance.fail()
                self._state.scope.report("transcript_transforms", error)
        if direct and tts and ready_made:
            await utterance.synthesise(lambda said: speak(tts, said, phrases, language))
        else:
            await self.synthesise(active, utterance)

    def is_aside(self, utterance: Utterance) -> bool:
        """A filler or an apology: if it stalls too, there is nothing more to say."""
        return utterance in self._asides


async def _each(transform: Callable[[str], Any], pieces: AsyncIterator[str]) -> AsyncIterator[str]:
    """The space before a piece is kept from the function, which might strip it."""
    async for piece in pieces:
        words = piece.lstrip()
        yield piece[: len(piece) - len(words)] + await resolved(transform(words))
