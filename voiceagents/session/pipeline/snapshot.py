"""What a reply's model sees of the call."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from voiceagents.agents.prompt_builder import PromptBuilder
from voiceagents.chat import ChatContext, ChatRequest
from voiceagents.session.active import ActiveAgent
from voiceagents.session.execution import ToolExecution
from voiceagents.session.history import Entry, Summary, UserMessage
from voiceagents.session.pipeline.tools import ToolRunner
from voiceagents.session.state import CallState
from voiceagents.streams import invoke
from voiceagents.tools.time_limit import time_limit
from voiceagents.tools.tool import Tool

RECALL = 2.0  # seconds for which a reply waits for memory


@dataclass(frozen=True)
class ChatSnapshot:
    """A copy of the conversation. Edits by the turn hook and `augment` last through one reply."""

    state: CallState
    tools: ToolRunner
    active: ActiveAgent
    chat: ChatContext
    covers: set[Entry]  # the part of the history that `chat` stands for
    running: list[ToolExecution]  # the tool calls that it shows as unfinished
    augmented: bool = False

    @classmethod
    def of(
        cls, state: CallState, tools: ToolRunner, entry: UserMessage | None = None
    ) -> "ChatSnapshot":
        """With `entry`, the chat ends in its very message, so the hook's edit shows in both."""
        active, visible = state.active, state.history.visible
        later = visible[visible.index(entry) :] if entry in visible else []
        chat, seed = ChatContext(state.history.for_llm(skip=later)), active.agent.chat_context
        # Only the turn hook is handed this chat, and a long seed is slow to copy.
        edited = active.agent.overrides("on_user_turn_completed")
        chat.items[:0] = ChatContext(seed) if edited else seed
        if entry and later:
            chat.items.append(entry.message)
        covers = set(visible).difference(later, state.history.held).union(later[:1])
        return cls(state, tools, active, chat, covers, tools.running)

    @property
    def is_current(self) -> bool:
        """Its agent still has the call."""
        return self.active is self.state.active

    def caught_up(self) -> "ChatSnapshot":
        history = self.state.history
        new = set(history.visible).difference(self.covers, history.held)
        if not self.is_current or any(isinstance(entry, Summary) for entry in new):
            return ChatSnapshot.of(self.state, self.tools)
        if not new:
            return self
        chat = ChatContext([*self.chat, *history.for_llm(skip=self.covers)])
        running = list(dict.fromkeys([*self.running, *self.tools.running]))
        return replace(self, chat=chat, covers=self.covers | new, running=running)

    def guided(self, guidance: str) -> "ChatSnapshot":
        if not guidance:
            return self
        (chat := ChatContext(self.chat)).add("system", guidance)
        return replace(self, chat=chat)

    def augmented_as(self, chat: ChatContext) -> "ChatSnapshot":
        return replace(self, chat=chat, augmented=True)

    async def request(
        self, prompt: PromptBuilder, tools: Iterable[Tool]
    ) -> tuple["ChatSnapshot", ChatRequest]:
        """Also gives the snapshot as `augment` left it."""
        if self.state.options.get("memory"):
            chat, facts = await asyncio.gather(self._augment(), self._recall())
        else:
            chat, facts = await self._augment(), ()
        return self.augmented_as(chat), await prompt.request(chat, tools, facts)

    async def _augment(self) -> ChatContext:
        if self.augmented or not self.active.agent.overrides("augment"):
            return self.chat
        chat = ChatContext(self.chat)
        try:
            added = await invoke(self.active.agent.augment, self.active.ctx, chat)
        except Exception as error:
            self.state.scope.report("augment", error)
            return chat
        if isinstance(added, str) and added:
            chat.add("system", added)
        return ChatContext(added) if isinstance(added, ChatContext) else chat

    async def _recall(self) -> Sequence[str]:
        try:
            async with time_limit(RECALL):
                facts = await invoke(self.state.options["memory"], self.active.ctx)
            return [facts] if isinstance(facts, str) else [str(fact) for fact in facts or ()]
        except Exception as error:
            self.state.scope.report("memory", error)
            return ()


async def prompt_for(state: CallState, active: ActiveAgent) -> PromptBuilder:
    ctx, config = active.ctx, active.ctx.session.prompt
    if active.parent:  # a task cannot do its job without its own instructions
        config = replace(config, persona="", replace="")
    return PromptBuilder(
        ctx.agent,
        ctx.models.llm,
        await active.persona(),
        active.skills,
        config,
        state.options.get("prompts"),
        ctx.workspace,
        state.clock.layer(ctx.models.llm),
        state.has_caller,
        ctx.language_to_answer_in,
    )
