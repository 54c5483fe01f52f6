"""Covers a wait with fillers."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from voiceagents.session.active import ActiveAgent
from voiceagents.session.execution import ToolExecution
from voiceagents.session.handles import SpeechHandle
from voiceagents.session.interfaces import WaitPolicy
from voiceagents.session.options import filler_for
from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.policies.approvals import Approvals
from voiceagents.session.state import CallState
from voiceagents.tools.fillers import SPACING, Filler


class Fillers(WaitPolicy):
    """Says a few words into each silence that has gone on for too long."""

    def __init__(self, state: CallState, speech: SpeechQueue, approvals: Approvals) -> None:
        self._state = state
        self._speech = speech
        self._approvals = approvals

    @contextmanager
    def while_waiting(
        self, active: ActiveAgent, executions: Sequence[ToolExecution] = ()
    ) -> Iterator[None]:
        filling = self._state.scope.spawn(partial(self._fill, active, executions))
        try:
            yield
        finally:
            filling.cancel()

    def _of(self, active: ActiveAgent, executions: Sequence[ToolExecution]) -> list[Filler]:
        """The fillers of the work that is still running."""
        if not self._state.has_caller:
            return []
        if not executions:
            return [filler_for(active.agent, active.words)] * active.answers
        waited = (each for each in executions if not (each.stored.is_set() or each.transfer))
        return [filler_for(active.agent, active.words, each.tool) for each in waited]

    async def _fill(self, active: ActiveAgent, executions: Sequence[ToolExecution]) -> None:
        state, now = self._state, self._state.scope.loop.time
        began, said = now(), 0
        speech: SpeechHandle | None = None
        try:
            while True:
                await state.scope.until(
                    lambda: state.silent_since is not None and state.active.depth <= active.depth
                )
                if self._approvals.pending:  # a person may take longer than any tool
                    said = min(said, len(SPACING))
                fillers = self._of(active, executions)
                due = [(s, f) for f in fillers if (s := f.silence_before(said)) is not None]
                if not due:
                    return
                silence, filler = min(due, key=lambda pair: pair[0])
                left = max(began, state.silent_since or began) + silence - now()
                if left > 0.001:
                    await asyncio.sleep(left)
                    continue
                text = await filler.text(said, active.ctx)
                said, began = said + 1, now()
                if text and state.silent_since is not None:
                    saying = partial(self._speech.say, text, filler=True, checked=not filler.fixed)
                    speech = self._speech.start(saying, filler=True)
                    await speech
        except Exception as error:
            state.scope.report("tool_filler", error)
        finally:
            # One that has begun may finish, but none may begin after the result.
            if speech and all(u.started_at is None for u in speech.utterances):
                self._speech.stop(speech)
