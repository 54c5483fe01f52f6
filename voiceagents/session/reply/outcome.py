"""How a reply ended, and the hooks around it."""

from dataclasses import replace
from functools import partial
from typing import Any

import pydantic_core

from voiceagents.agents.output import OutputFormat, RunResult, SpokenField
from voiceagents.chat import ToolResult
from voiceagents.errors import ModelError, StopResponse
from voiceagents.events import OutputEvent
from voiceagents.session.call import Call
from voiceagents.session.features.fillers import covering_hook
from voiceagents.session.features.screening import Screen
from voiceagents.session.handles import SpeechHandle
from voiceagents.session.reply.draft import Draft
from voiceagents.session.reply.speaker import Speaker
from voiceagents.session.role import Role


class Outcome:
    def __init__(self, call: Call, speaker: Speaker, speech: SpeechHandle) -> None:
        self.output: Any = None
        self.text = ""
        self.error: Exception | None = None
        self._call = call
        self._speaker = speaker
        self._speech = speech
        self._roles: list[Role] = []
        self._result: RunResult | None = None
        self._asked_again = False
        speech.then(self._settle)

    async def admit(self, role: Role) -> bool:
        """Each agent that takes part gets both hooks, once. False if it may not answer."""
        call = self._call
        if role in self._roles:
            return True
        self._roles.append(role)
        if role.agent.overrides("on_after_run"):
            call.spawn(partial(self._after, role), work=True)
        try:
            if role.agent.overrides("on_before_run"):
                with covering_hook(call, self._speaker, role):
                    await call.run_hook(role, "on_before_run", limit=call.limits.hook)
        except StopResponse:
            return False
        except Exception as error:  # it may have been checking that the caller is allowed
            self.error = error
            call.report("on_before_run", error)
            self._speaker.apologise()
            return False
        return True

    def asks_again(self, draft: Draft) -> bool:
        """Once, for a draft with no words that was to tell a result, or that wrote an emoji."""
        chat = draft.view.chat
        owed = draft.utterance.script.text.strip() or (chat and isinstance(chat[-1], ToolResult))
        if self._asked_again or draft.failed or draft.stopped or self._silent_on_purpose(draft):
            return False
        self._asked_again = bool(owed) and not draft.runs
        return self._asked_again

    def _silent_on_purpose(self, draft: Draft) -> bool:
        empty = not (draft.runs or draft.utterance.script.text.strip())
        return (empty and draft.role.agent.overrides("llm_node")) or self._call.ending

    async def conclude(self, draft: Draft, said: bool) -> None:
        """Take the answer from the last draft. One that failed must not end in silence."""
        call, agent = self._call, draft.role.agent
        self.text = draft.utterance.script.text.strip()
        self.error = draft.stopped.blocked if draft.stopped else draft.error
        on_purpose = self._silent_on_purpose(draft)
        try:
            if draft.cut_short and not said:
                self.error = draft.cut_short
            elif not (said or draft.failed or on_purpose):
                raise ModelError("The LLM's reply held no words.")
            if not (draft.failed or self.error):
                form = agent.output_format
                self.output = await self._parsed(draft, form) if form else self.text
        except ModelError as error:
            self.error = error
            call.report("llm" if not said else "output_type", error)
        if draft.failed or not (said or on_purpose):
            self._speaker.apologise()

    async def _parsed(self, draft: Draft, form: OutputFormat) -> Any:
        call, text = self._call, self.text
        if call.attended and draft.runs and draft.with_tools:  # a goodbye
            return None
        if isinstance(draft.chunker, SpokenField):  # guardrails have seen only that field
            if draft.stopped:
                return None
            screen = Screen(call, draft.role, "output")
            await screen.check(draft.chunker.written)
            screen.announce()
            text, self.error = screen.text, screen.blocked
            if screen.stop:
                return None
        output = form.parse(text)
        call.emit(OutputEvent(draft.role.agent.id, pydantic_core.to_jsonable_python(output)))
        return output

    def _settle(self) -> None:
        call, speech = self._call, self._speech
        if self._roles:
            usage, call.reckoned = call.usage - call.reckoned, replace(call.usage)
            text, agent = speech.text if call.attended else self.text, self._roles[-1].agent.id
            result = RunResult(self.output, text, usage, agent, speech.interrupted, self.error)
            self._result = self._roles[-1].ctx.session.result = result

    async def _after(self, role: Role) -> None:
        await self._speech
        await self._call.hook(role, "on_after_run", self._result, limit=self._call.limits.hook)
