"""One answer: a draft is opened, its tools run, and the next draft tells their results."""

import asyncio
import itertools
from collections.abc import Callable
from functools import partial

from voiceagents.agents.handoffs import end_call
from voiceagents.agents.output import RunResult
from voiceagents.session.active import ActiveAgent
from voiceagents.session.execution import ToolExecution
from voiceagents.session.handles import SpeechHandle
from voiceagents.session.history import ToolRound, UserMessage
from voiceagents.session.interfaces import Cleared, InputCheck, Policies
from voiceagents.session.pipeline.apologies import Apologies
from voiceagents.session.pipeline.draft import Draft, Responder
from voiceagents.session.pipeline.latency import Stopwatch
from voiceagents.session.pipeline.outcome import Outcome
from voiceagents.session.pipeline.owed import Debt, Owed
from voiceagents.session.pipeline.snapshot import ChatSnapshot
from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.pipeline.tools import ToolRunner
from voiceagents.session.stack import AgentStack
from voiceagents.session.state import CallState

IN_WORDS = "Answer the caller now, in spoken words."


class ReplyRunner:
    """Runs every reply of a call, whether a turn, the app or a late result asks for it."""

    def __init__(
        self,
        state: CallState,
        stack: AgentStack,
        speech: SpeechQueue,
        apologies: Apologies,
        policies: Policies,
        responder: Callable[[ActiveAgent], Responder],
        on_result: Callable[[RunResult], None],
    ) -> None:
        self.owed = Owed(state, speech)
        self.tools = ToolRunner(
            state, stack, policies, lambda late: self._start_round([late], None)
        )
        self._state = state
        self._stack = stack
        self._speech = speech
        self._apologies = apologies
        self._waits = policies.waits
        self._responder = responder
        self._outcome = partial(Outcome, state, apologies, policies, on_result)
        self._replaceable: list[SpeechHandle] = []

    def snapshot(self, entry: UserMessage | None = None) -> ChatSnapshot:
        return ChatSnapshot.of(self._state, self.tools, entry)

    def draft(
        self, snapshot: ChatSnapshot, step: int = 0, after: str = "", cleared: Cleared | None = None
    ) -> Draft:
        active, apologise = snapshot.active, self._apologies.for_failure
        with_tools = not (step >= active.agent.max_tool_steps or (step and self._state.ending))
        utterance, responder = self._speech.utterance(active), self._responder(active)
        return Draft(snapshot, responder, utterance, with_tools, after, cleared, apologise)

    async def reply(
        self,
        handle: SpeechHandle,
        snapshot: ChatSnapshot,
        stopwatch: Stopwatch | None = None,
        draft: Draft | None = None,
        first_step: int = 0,
    ) -> None:
        """`draft` was begun ahead of the turn's end. It is used if it is still the right one."""
        state, timer, written = self._state, self._speech.timer, ""
        silent, outcome = self.owed.until_spoken(), self._outcome(handle)
        for step in itertools.count(first_step):
            if not (state.active.answers and await outcome.admit(state.active)):
                return
            snapshot, seen = snapshot.caught_up(), self._seen()
            if not (draft and await draft.is_for(snapshot.chat)):
                if draft:
                    draft.abandon()
                draft = self.draft(snapshot.caught_up(), step, written)
            handle.then(draft.abandon)
            timer.time(draft.utterance, stopwatch, draft.began)
            self._speech.play(handle, draft.active, draft.utterance)
            await draft.open()
            said = draft.has_words
            answered = said or not silent()  # a tool may have said all that there was to say
            if not answered and outcome.asks_again(draft):
                snapshot, draft = draft.response.snapshot.guided(IN_WORDS), None
                continue
            if (
                draft.failed
                or draft.response.stopped
                or not (draft.executions and draft.with_tools)
            ):
                return await outcome.conclude(draft, answered)
            if said and all(each.tool is end_call for each in draft.executions):
                await outcome.conclude(draft, said)
                await self._run_tools(draft, seen)
                return
            if stopwatch and not said:  # a task or a claimant may be what answers
                timer.hand_on(stopwatch)
            if not await self._run_tools(draft, seen):
                return
            written = f"{written} {draft.utterance.script.text}".strip()
            snapshot = snapshot.augmented_as(draft.response.snapshot.chat)
            draft, stopwatch = None, timer.take()

    async def refuse(self, handle: SpeechHandle, active: ActiveAgent, check: InputCheck) -> None:
        outcome = self._outcome(handle)
        if active.answers and await outcome.admit(active):
            outcome.fail(check.error)
            await self._speech.say(check.refusal, handle, checked=False)

    # A draft's tools.

    def _seen(self) -> tuple[int, int]:
        """How many of the caller's remarks, and of the rounds that write, a request sees now."""
        return self._state.remarks - bool(self._state.history.held), self.tools.write_rounds

    async def _run_tools(self, draft: Draft, seen: tuple[int, int]) -> bool:
        """True if this reply should go on. If it is interrupted, a later one tells the result."""
        state, (remarks, write_rounds) = self._state, seen
        if not all(each.read_only for each in draft.executions):
            # The caller may be saying "no, don't": wait until their words are known.
            await state.scope.until(lambda: not state.user_busy)
            if state.lost_speech and any(each.writes for each in draft.executions):
                self._apologies.ask_again()
                return False
            if remarks != state.remarks:
                await state.scope.until(lambda: not state.history.held)
                return not self.owed.last_turn_has_reply
            if write_rounds != self.tools.write_rounds:  # another reply may have done this
                return True
        self._speech.timer.stop_waiting()  # a slow tool is not a stalled model
        running = self._start_round(draft.hand_over(), asyncio.current_task())
        await asyncio.wait([running])
        return bool(not running.cancelled() and (debt := running.result()) and debt())

    def _start_round(
        self, executions: list[ToolExecution], reply: asyncio.Task[object] | None
    ) -> asyncio.Task[Debt | None]:
        """A round belongs to the call, so that it outlives an interrupted `reply`."""
        entry, remarks = self.tools.begin(executions), self._state.remarks
        return self._state.work(partial(self._round, entry, executions, remarks, reply))

    async def _round(
        self,
        entry: ToolRound,
        executions: list[ToolExecution],
        remarks: int,
        reply: asyncio.Task[object] | None,
    ) -> Debt | None:
        transfer, first = await self.tools.finish(entry, executions, remarks), executions[0]
        if any(each.twin for each in executions):
            self.owed.history_read()  # one result is told once
        debt = self.owed.until_read()
        if transfer:
            with self._waits.while_waiting(first.active):
                if not await self._stack.switch(transfer.active, transfer.history):
                    return None
        elif any(each.stops_reply for each in executions):
            return None
        if first.active.finished_task and not (transfer or first.resumes):
            return None
        if not reply or reply.done() or reply.cancelling():
            self.follow_up(debt)
        return debt

    # Replies that no turn asked for.

    def generate(self, instructions: str = "", handle: SpeechHandle | None = None) -> SpeechHandle:
        """It goes on counting tool steps, or hooks that ask for replies could loop for ever."""
        state, steps = self._state, self._state.tool_rounds

        async def reply(handle: SpeechHandle) -> None:
            await state.scope.until(lambda: not any(each.in_hook for each in state.history.held))
            snapshot = self.snapshot().guided(instructions)
            await self.reply(handle, snapshot, self._speech.timer.take(), first_step=steps)

        self.owed.history_read()
        return self._speech.start(reply, handle)

    def follow_up(self, debt: Debt) -> None:
        """Reply once nobody is speaking, if by then it is still owed."""
        state = self._state

        async def when_free() -> None:
            await state.scope.until(
                lambda: state.closing or not (state.user_busy or self._speech.busy)
            )
            if debt():
                self.replaceable(self.generate())

        if not state.closing:
            state.work(when_free)

    def replaceable(self, handle: SpeechHandle) -> SpeechHandle:
        """Mark a reply as one that the app did not ask for, which the next turn replaces."""
        self._replaceable.append(handle)
        handle.then(partial(self._replaceable.remove, handle))
        return handle

    def stop_replaceable(self) -> None:
        self._speech.barge_in(self._replaceable)
