"""What a reply's LLM sees of the call."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from voiceagents.chat import ChatContext, ChatRequest
from voiceagents.session.call import Call
from voiceagents.session.features.tool_rounds import ToolRounds
from voiceagents.session.features.tool_run import Run
from voiceagents.session.history import Entry, Fixed, Notes
from voiceagents.session.reply.prompting import Recipe
from voiceagents.session.role import Role
from voiceagents.streams import invoke
from voiceagents.tools.time_limit import time_limit
from voiceagents.tools.tool import Tool

RECALL = 2.0  # seconds for which a reply waits for memory


@dataclass
class View:
    """Edits by the turn hook and `augment` last through the reply's tool steps."""

    call: Call
    rounds: ToolRounds
    role: Role
    chat: ChatContext
    covers: set[Entry]
    running: list[Run]
    augmented: bool = False

    @classmethod
    def of(cls, call: Call, rounds: ToolRounds, message: Fixed | None = None) -> "View":
        """With `message`, the chat ends in that very object, so the hook's edit shows in both."""
        role, visible = call.role, call.history.visible
        later = visible[visible.index(message) :] if message in visible else []
        chat, seed = ChatContext(call.history.for_llm(skip=later)), role.agent.chat_context
        # Only the turn hook is handed this chat, and a long seed is slow to copy.
        edited = role.agent.overrides("on_user_turn_completed")
        chat.items[:0] = ChatContext(seed) if edited else seed
        if message and later:
            chat.items.append(message.item)
        covers = set(visible).difference(later, call.history.held).union(later[:1])
        return cls(call, rounds, role, chat, covers, rounds.running)

    def caught_up(self) -> "View":
        if self.role is not self.call.role:
            return View.of(self.call, self.rounds)
        history = self.call.history
        if not (new := set(history.visible).difference(self.covers, history.held)):
            return self
        if any(isinstance(entry, Notes) for entry in new):
            return View.of(self.call, self.rounds)
        chat = ChatContext([*self.chat, *history.for_llm(skip=self.covers)])
        running = list(dict.fromkeys([*self.running, *self.rounds.running]))
        return replace(self, chat=chat, covers=self.covers | new, running=running)

    async def request(self, recipe: Recipe, tools: Iterable[Tool]) -> tuple["View", ChatRequest]:
        """Also gives the view as `augment` left it."""
        if self.call.options.get("memory"):
            chat, facts = await asyncio.gather(self._augment(), self._recall())
        else:
            chat, facts = await self._augment(), ()
        return replace(self, chat=chat, augmented=True), await recipe.request(chat, tools, facts)

    async def _augment(self) -> ChatContext:
        if self.augmented or not self.role.agent.overrides("augment"):
            return self.chat
        chat = ChatContext(self.chat)
        try:
            added = await invoke(self.role.agent.augment, self.role.ctx, chat)
        except Exception as error:
            self.call.report("augment", error)
            return chat
        if isinstance(added, str) and added:
            chat.add("system", added)
        return ChatContext(added) if isinstance(added, ChatContext) else chat

    async def _recall(self) -> Sequence[str]:
        try:
            async with time_limit(RECALL):
                facts = await invoke(self.call.options["memory"], self.role.ctx)
            return [facts] if isinstance(facts, str) else [str(fact) for fact in facts or ()]
        except Exception as error:
            self.call.report("memory", error)
            return ()
