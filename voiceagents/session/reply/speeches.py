"""Takes text through an agent's nodes to the playout, and keeps a handle on each speech."""

import asyncio
import inspect
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any

from voiceagents.events import AgentCaptionEvent, AgentMessageEvent, FillerEvent
from voiceagents.session.call import Call
from voiceagents.session.features.screening import Screen
from voiceagents.session.handles import SpeechHandle
from voiceagents.session.history import Earlier, Said
from voiceagents.session.reply.gate import current_gate
from voiceagents.session.reply.stopwatch import Stopwatch
from voiceagents.session.role import Role
from voiceagents.speech.chunker import Chunker
from voiceagents.speech.utterance import Ending, Utterance
from voiceagents.streams import closing, resolved
from voiceagents.turns.waiting import Wait

Speaking = Callable[[SpeechHandle], Awaitable[None]]


class Speeches:
    def __init__(self, call: Call, *, interruptions: bool) -> None:
        self._call = call
        self._interruptions = interruptions
        self._asides: weakref.WeakSet[Utterance] = weakref.WeakSet()
        self.wait = Wait()  # the caller's, for any sound
        self._speeches: dict[SpeechHandle, tuple[asyncio.Task[None], int]] = {}
        self._showing: dict[Utterance, asyncio.Task[None]] = {}
        self.last_heard: Utterance | None = None  # the latest to begin, fillers aside
        self.begun = 0  # speeches so far, fillers aside
        self.sounds: list[Callable[[], None]] = []  # each is called once, at the next sound
        self.untimed: Stopwatch | None = None  # of a turn that another speech may answer

    @property
    def busy(self) -> bool:
        """A speech or reply of whoever has the floor is under way."""
        return any(depth >= self._call.role.depth for _, depth in self._speeches.values())

    def start(
        self, speaking: Speaking, handle: SpeechHandle | None = None, *, aside: bool = False
    ) -> SpeechHandle:
        """Run a speech as a task that an interruption cancels."""
        call, speech, gate = self._call, handle or SpeechHandle(self.stop), current_gate.get()

        def finished(task: asyncio.Task[None]) -> None:
            speech.cancelled |= task.cancelled()
            self._speeches.pop(speech, None)
            speech.finish()
            call.changed()

        async def run() -> None:
            current_gate.set(gate)
            try:
                await speaking(speech)
                await self._ended(speech)
            finally:
                self._cut(speech)
                await self._ended(speech)

        if call.closing or speech.cancelled:
            speech.abandon()
        else:
            self.begun += not aside
            task = call.spawn(run, work=True)
            task.add_done_callback(finished)
            self._speeches[speech] = task, call.role.depth
        return speech

    def stop(self, speech: SpeechHandle) -> None:
        if not speech.done and not speech.cancelled:
            speech.cancelled = True
            self._cut(speech)
            if speech in self._speeches:
                self._speeches[speech][0].cancel()

    def stop_all(self) -> None:
        for speech in list(self._speeches):
            self.stop(speech)

    def barge_in(self, among: Iterable[SpeechHandle] | None = None) -> bool:
        """Stop all that is not protected. True if that cut a reply before its first sound."""
        unheard = False
        for speech in list(self._speeches if among is None else among):
            playing = self._call.playout.current
            if not (
                speech.protected or (playing and playing.protected and playing in speech.utterances)
            ):
                unheard |= not speech.cancelled and not speech.text
                self.stop(speech)
        return unheard

    def _cut(self, speech: SpeechHandle) -> None:
        for utterance in speech.utterances:
            self._call.playout.cut(utterance)

    async def _ended(self, speech: SpeechHandle) -> None:
        if tasks := [self._showing[u] for u in speech.utterances if u in self._showing]:
            await asyncio.wait(tasks)

    async def cut_speech_reported(self) -> None:
        """So that events come in the order of the conversation. A slow node is not waited for."""
        if tasks := [task for utterance, task in self._showing.items() if utterance.ending]:
            await asyncio.wait(tasks, timeout=0.02)

    def utterance(self, role: Role) -> Utterance:
        return Utterance(self._call.transport.sample_rate if role.has_voice else None)

    def take_stopwatch(self) -> Stopwatch | None:
        stopwatch, self.untimed = self.untimed, None
        return stopwatch

    def time(self, answer: Utterance, stopwatch: Stopwatch | None, requested: float) -> None:
        call = self._call
        if stopwatch:
            answer.on_start = lambda: call.emit(stopwatch.read(requested, answer, call.loop.time()))

    async def write(
        self,
        role: Role,
        utterance: Utterance,
        pieces: AsyncIterator[str],
        after: str = "",
        *,
        guarded: bool = True,
    ) -> Screen | None:
        """Returns the guardrails' findings, if they stopped the text."""
        screen = Screen(self._call, role, "output", earlier=Earlier(after, after))
        guarded = guarded and bool(role.guardrails("output"))
        transforms: Sequence[Any] = role.agent.transcript_transforms
        try:
            async with closing(pieces):
                for transform in transforms:
                    streams = inspect.isasyncgenfunction(transform)
                    pieces = transform(pieces) if streams else _each(transform, pieces)
                async for piece in screen.speech(pieces) if guarded else pieces:
                    utterance.write(piece)
        finally:
            utterance.end_text()
        return screen if screen.stop else None

    async def synthesise(self, role: Role, utterance: Utterance) -> None:
        try:
            await utterance.synthesise(partial(role.agent.aligned_tts_node, role.ctx))
        except Exception as error:
            self._call.report("tts", error)

    def play(
        self,
        speech: SpeechHandle,
        role: Role,
        utterance: Utterance,
        *,
        filler: bool = False,
        before: Utterance | None = None,
    ) -> None:
        call, own_start = self._call, utterance.on_start

        def started() -> None:
            self.wait.end()
            while self.sounds:
                self.sounds.pop()()
            if filler:
                call.emit(FillerEvent(utterance.script.text, role.agent.id))
            else:
                self.last_heard = utterance
            own_start()

        utterance.on_start = started
        utterance.protected = speech.protected or not (self._interruptions or filler)
        speech.utterances.append(utterance)
        if filler:
            self._asides.add(utterance)
        # What is said from inside a draft that has no words yet goes first, so it can be awaited.
        gate = current_gate.get()
        waiting = gate.utterance if gate and gate.utterance.text_at is None else before
        if not filler:
            call.history.add(Said(utterance, role.agent.id), before=waiting)
        call.playout.add(utterance, before=waiting)
        task = call.spawn(partial(self._show, role, utterance, filler), work=True)
        self._showing[utterance] = task
        task.add_done_callback(lambda _: self._showing.pop(utterance))

    async def _show(self, role: Role, utterance: Utterance, filler: bool) -> None:
        """Captions and the final message. It lasts as long as the utterance does."""
        call, shown = self._call, ""
        try:
            if not filler:
                async for text in role.agent.transcription_node(role.ctx, utterance.captions):
                    shown += text
                    call.emit(AgentCaptionEvent(text, role.agent.id))
        except Exception as error:
            call.report("transcription_node", error)
        async for _ in utterance.captions:
            pass
        if shown.strip():
            call.emit(
                AgentMessageEvent(shown.strip(), role.agent.id, utterance.ending is Ending.CUT)
            )

    async def say(
        self,
        text: str,
        speech: SpeechHandle,
        *,
        filler: bool = False,
        guarded: bool = True,
        stopwatch: Stopwatch | None = None,
    ) -> None:
        """Fixed phrases are not `guarded`, so that a broken check cannot silence them."""
        role = self._call.role
        tts, chunker = role.ctx.models.tts, Chunker()
        ready_made = tts and role.ctx.phrases.has(tts, text)

        async def pieces() -> AsyncIterator[str]:
            for piece in [text] if ready_made else [*chunker.push(text), *chunker.flush()]:
                yield piece

        utterance = self.utterance(role)
        self.time(utterance, stopwatch, self._call.loop.time())
        self.play(speech, role, utterance, filler=filler)
        try:
            await self.write(role, utterance, pieces(), guarded=guarded)
        except Exception as error:
            utterance.failed = True
            self._call.report("transcript_transforms", error)
        await self.synthesise(role, utterance)


async def _each(transform: Callable[[str], Any], pieces: AsyncIterator[str]) -> AsyncIterator[str]:
    """The space before a piece is kept from the function, which might strip it."""
    async for piece in pieces:
        words = piece.lstrip()
        yield piece[: len(piece) - len(words)] + await resolved(transform(words))
