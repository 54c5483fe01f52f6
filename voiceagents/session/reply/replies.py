"""From a caller's turn to an answer: the draft and the tool steps."""

import asyncio
import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from voiceagents.agents.handoffs import end_call
from voiceagents.chat import ChatContext, ChatMessage, ChatRequest
from voiceagents.events import Via
from voiceagents.session.call import Call
from voiceagents.session.cast import Cast
from voiceagents.session.features.fillers import covering_hook
from voiceagents.session.features.screening import Screen
from voiceagents.session.features.tool_rounds import ToolRounds
from voiceagents.session.features.tool_run import Run
from voiceagents.session.handles import SpeechHandle
from voiceagents.session.history import Earlier, Fixed, Round
from voiceagents.session.reply.draft import Draft
from voiceagents.session.reply.head_start import HeadStart
from voiceagents.session.reply.outcome import Outcome
from voiceagents.session.reply.speaker import Speaker
from voiceagents.session.reply.stopwatch import Stopwatch
from voiceagents.session.reply.turn import Turn
from voiceagents.session.reply.view import View
from voiceagents.session.role import Phase, Role

IN_WORDS = "Answer the caller now, in spoken words."


class Replies:
    def __init__(self, call: Call, cast: Cast, speaker: Speaker, tools: ToolRounds) -> None:
        self._call = call
        self._cast = cast
        self._speaker = speaker
        self._tools = tools
        self._ahead: HeadStart | None = None
        self._last_turn: Turn | None = None
        self._arrivals = asyncio.Lock()  # keeps turns in order
        self._looks = 0  # how often a reply has begun from the current history
        self._answering: list[SpeechHandle] = []  # replies that the app did not ask for
        tools.resume = lambda run: self._start_round([run], [], None)

    def speculate(self, message: ChatMessage) -> None:
        self.discard()
        call, role = self._call, self._call.role
        ready = role.phase is Phase.ACTIVE and not (call.closing or call.question)
        if ready and role.answers and role.speculates:
            guarded = role.guardrails("input")
            earlier = call.history.earlier(message.speaker) if guarded else Earlier()
            self._ahead = HeadStart(self._view(), self._speaker, message, earlier, drafts=True)

    def discard(self) -> None:
        ahead, self._ahead = self._ahead, None
        if ahead:
            ahead.abandon()

    def answer(
        self,
        message: ChatMessage,
        via: Via,
        span: tuple[float, float],
        stopwatch: Stopwatch,
        continues: bool = False,
    ) -> None:
        """The turn is committed. Its checks and hook run even if the reply is interrupted.

        `span` is when the caller began and ended it.
        """
        call = self._call
        self._speaker.barge_in(self._answering)  # one may have begun while this turn was open
        if not self._ahead and call.attended and call.role.guardrails("input"):
            self.speculate(message)  # for a typed turn too, the draft runs beside the checks
        turn = Turn(call, self._speaker, message, via, span, self._ahead)
        self._ahead, self._last_turn = None, turn
        self._speaker.untimed = stopwatch if turn.question else None

        def first_sound() -> None:
            stopwatch.first_sound = call.loop.time()

        async def reply(speech: SpeechHandle) -> None:
            await asyncio.wait([hooked])
            if turn.view and call.question:
                call.question.overtaken_by = speech
            if turn.view and turn.blocked:
                await self._refuse(speech, turn.view.role, turn.blocked)
            elif turn.view:
                await self._reply(
                    speech, turn.view, stopwatch, turn.ahead.draft if turn.ahead else None
                )

        self._speaker.sounds[:] = [first_sound]
        hooked = call.spawn(partial(turn.take, continues, self._arrivals, self._look), work=True)
        self._own(self._speaker.start(reply)).then(turn.drop_draft)

    def _own(self, speech: SpeechHandle) -> SpeechHandle:
        self._answering.append(speech)
        speech.then(partial(self._answering.remove, speech))
        return speech

    def _look(self, entry: Fixed) -> View:
        self._looks += 1
        return self._view(entry)

    def generate(self, instructions: str = "", speech: SpeechHandle | None = None) -> SpeechHandle:
        """It goes on counting tool steps, or hooks that ask for replies could loop for ever."""
        call = self._call

        async def reply(speech: SpeechHandle) -> None:
            await call.until(lambda: not any(entry.in_hook for entry in call.history.held))
            view = self._view()
            if instructions:
                view.chat.add("system", instructions)
            await self._reply(speech, view, self._speaker.take_stopwatch(), steps=steps)

        self._looks, steps = self._looks + 1, self._call.rounds
        return self._speaker.start(reply, speech)

    def reply_when(self, owed: Callable[[], bool]) -> None:
        """Reply once the floor is free, if by then it is still owed."""
        call = self._call

        async def follow_up() -> None:
            await call.until(lambda: call.closing or not (call.caller_busy or self._speaker.busy))
            if owed():
                self._own(self.generate())

        if not call.closing:
            call.spawn(follow_up, work=True)

    def _view(self, message: Fixed | None = None) -> View:
        return View.of(self._call, self._tools, message)

    async def preview(self, text: str) -> ChatRequest:
        view = self._view()
        if text:
            view.chat.add("user", text)
        return (await view.request(await view.role.recipe(), view.role.tools.values()))[1]

    async def _refuse(self, speech: SpeechHandle, role: Role, screen: Screen) -> None:
        outcome = Outcome(self._call, self._speaker, speech)
        if role.answers and await outcome.admit(role):
            outcome.error = screen.blocked
            await self._speaker.say(screen.refusal, speech, guarded=False)

    async def _reply(
        self,
        speech: SpeechHandle,
        view: View,
        stopwatch: Stopwatch | None = None,
        draft: Draft | None = None,
        steps: int = 0,
    ) -> None:
        begun, outcome = self._speaker.begun, Outcome(self._call, self._speaker, speech)
        written = ""
        for step in itertools.count(steps):
            role = self._call.role
            if not (role.answers and await outcome.admit(role)):
                return
            view, known = view.caught_up(), self._known()
            if not (draft and await draft.answers(view.chat)):
                if draft:
                    draft.abandon()
                draft = Draft(view.caught_up(), self._speaker, step, after=written)
            speech.then(draft.abandon)
            said = await self._speak(speech, draft, stopwatch)
            answered = said or self._speaker.begun > begun  # a tool may have said it all
            if not answered and outcome.asks_again(draft):
                view = replace(draft.view, chat=ChatContext(draft.view.chat))
                view.chat.add("system", IN_WORDS)
                draft = None
                continue
            if draft.failed or draft.stopped or not (draft.runs and draft.with_tools):
                return await outcome.conclude(draft, answered)
            if said and all(run.tool is end_call for run in draft.runs):
                await outcome.conclude(draft, said)
                await self._run_tools(draft, known)
                return
            if stopwatch and not said:  # a task or a read-back may be what answers
                self._speaker.untimed = stopwatch
            if not await self._run_tools(draft, known):
                return
            written = f"{written} {draft.utterance.script.text}".strip()
            view = replace(view, chat=draft.view.chat, augmented=True)
            draft, stopwatch = None, self._speaker.take_stopwatch()

    async def _speak(self, speech: SpeechHandle, draft: Draft, stopwatch: Stopwatch | None) -> bool:
        """Open the gate, and wait for the end of the text. True if it has words."""
        utterance = draft.utterance
        self._speaker.time(utterance, stopwatch, draft.began)
        self._speaker.play(speech, draft.role, utterance)
        draft.gate.decide(opened=True)
        await asyncio.wait([draft.thinking])
        return draft.has_words

    def _known(self) -> tuple[int, int]:
        """How many of the caller's remarks, and of the rounds that write, a request sees now."""
        return self._call.remarks - bool(self._call.history.held), self._tools.write_rounds

    async def _run_tools(self, draft: Draft, known: tuple[int, int]) -> bool:
        """True if this reply should go on. If it is interrupted, a later one tells the result."""
        call = self._call
        if not all(run.read_only for run in draft.runs):
            # The caller may be saying "no, don't": wait until their words are known.
            await call.until(lambda: not call.caller_busy)
            if call.unheard and any(run.writes for run in draft.runs):
                self._speaker.ask_again()
                return False
            if known[0] != call.remarks:
                # A later turn has its own reply, unless its hook wants none.
                await call.until(lambda: not call.history.held)
                return not (self._last_turn and self._last_turn.view)
            if known[1] != self._tools.write_rounds:  # another reply may have done this already
                return True
        runs, draft.runs = draft.runs, []
        self._speaker.wait.end()  # the wait for a tool is the fillers' to cover
        owed: list[Callable[[], bool]] = []
        await asyncio.wait([self._start_round(runs, owed, asyncio.current_task())])
        return any(still() for still in owed)

    def _start_round(
        self, runs: list[Run], owed: list[Callable[[], bool]], reply: asyncio.Task[None] | None
    ) -> asyncio.Task[None]:
        entry = self._tools.begin(runs)
        return self._call.spawn(
            partial(self._round, entry, runs, self._call.remarks, owed, reply), work=True
        )

    async def _round(
        self,
        entry: Round,
        runs: list[Run],
        remarks: int,
        owed: list[Callable[[], bool]],
        reply: asyncio.Task[None] | None,
    ) -> None:
        transfer = await self._tools.finish(entry, runs, remarks)
        self._looks += any(run.twin for run in runs)  # one result is told once
        looks = self._looks
        role = runs[0].role
        if transfer:
            with covering_hook(self._call, self._speaker, role):
                if not await self._cast.switch(transfer[0], transfer[1].history):
                    return
        elif any(run.stops_reply for run in runs):
            return
        if transfer or runs[0].approval or not role.finished_task:
            owed.append(lambda: self._looks == looks)
            if not reply or reply.done() or reply.cancelling():
                self.reply_when(owed[0])
