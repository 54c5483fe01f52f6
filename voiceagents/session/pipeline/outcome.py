"""How a reply ended, and the hooks around it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pydantic_core

from voiceagents.agents.output import OutputFormat, RunResult
from voiceagents.chat import ToolResult
from voiceagents.errors import ModelError, StopResponse
from voiceagents.events import OutputEvent
from voiceagents.session.active import ActiveAgent
from voiceagents.session.handles import SpeechHandle
from voiceagents.session.interfaces import Policies
from voiceagents.session.pipeline.apologies import Apologies
from voiceagents.session.pipeline.draft import Draft
from voiceagents.session.state import CallState


class Outcome:
    """Runs `on_before_run` and `on_after_run` around one reply, and makes its `RunResult`."""

    def __init__(
        self,
        state: CallState,
        apologies: Apologies,
        policies: Policies,
        on_result: Callable[[RunResult], None],
        handle: SpeechHandle,
    ) -> None:
        self._state = state
        self._apologies = apologies
        self._policies = policies
        self._on_result = on_result
        self._handle = handle
        self._agents: list[ActiveAgent] = []
        self._text = ""
        self._output: Any = None
        self._error: Exception | None = None
        self._result: RunResult | None = None
        self._asked_again = False
        handle.then(self._settle)

    async def admit(self, active: ActiveAgent) -> bool:
        """Each agent that takes part gets both hooks, once. False if it may not answer."""
        state = self._state
        if active in self._agents:
            return True
        self._agents.append(active)
        if active.agent.overrides("on_after_run"):
            state.work(partial(self._after, active))
        try:
            if active.agent.overrides("on_before_run"):
                with self._policies.waits.while_waiting(active):
                    await active.run_hook("on_before_run", limit=state.limits.hook)
        except StopResponse:
            return False
        except Exception as error:  # it may have been checking that the caller is allowed
            self.fail(error)
            state.scope.report("on_before_run", error)
            self._apologies.for_failure()
            return False
        return True

    def fail(self, error: Exception | None) -> None:
        self._error = error

    def asks_again(self, draft: Draft) -> bool:
        """Once, for a draft with no words that was to tell a result, or that wrote an emoji."""
        chat = draft.response.snapshot.chat
        owed = draft.utterance.script.text.strip() or (chat and isinstance(chat[-1], ToolResult))
        if self._asked_again or draft.failed or draft.response.stopped or self._on_purpose(draft):
            return False
        self._asked_again = bool(owed) and not draft.executions
        return self._asked_again

    def _on_purpose(self, draft: Draft) -> bool:
        empty = not (draft.executions or draft.utterance.script.text.strip())
        return (empty and draft.active.agent.overrides("llm_node")) or self._state.ending

    async def conclude(self, draft: Draft, said: bool) -> None:
        """Take the answer from the last draft. One that failed must not end in silence."""
        response, on_purpose = draft.response, self._on_purpose(draft)
        self._text = draft.utterance.script.text.strip()
        self._error = response.stopped.error if response.stopped else response.error
        try:
            if response.cut_short and not said:
                self._error = response.cut_short
            elif not (said or draft.failed or on_purpose):
                raise ModelError("The LLM's reply held no words.")
            if not (draft.failed or self._error):
                form = draft.active.agent.output_format
                self._output = await self._parsed(draft, form) if form else self._text
        except ModelError as error:
            self._error = error
            self._state.scope.report("llm" if not said else "output_type", error)
        if draft.failed or not (said or on_purpose):
            self._apologies.for_failure()

    async def _parsed(self, draft: Draft, form: OutputFormat) -> Any:
        state, text, response = self._state, self._text, draft.response
        if state.has_caller and draft.executions and draft.with_tools:  # a goodbye
            return None
        if response.json is not None:  # only its spoken field has been checked
            if response.stopped:
                return None
            check = self._policies.guard.check_speech(draft.active)
            await check.check_whole(response.json)
            text, self._error = check.text, check.error
            if check.stopped:
                return None
        output = form.parse(text)
        plain = pydantic_core.to_jsonable_python(output)
        state.scope.emit(OutputEvent(draft.active.agent.id, plain))
        return output

    def _settle(self) -> None:
        if self._agents:
            text = self._handle.text if self._state.has_caller else self._text
            usage, agent = self._state.take_usage(), self._agents[-1].agent.id
            interrupted = self._handle.interrupted
            self._result = RunResult(self._output, text, usage, agent, interrupted, self._error)
            self._on_result(self._result)

    async def _after(self, active: ActiveAgent) -> None:
        await self._handle
        await active.try_hook("on_after_run", self._result, limit=self._state.limits.hook)
