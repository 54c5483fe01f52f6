"""A call's conversations with speech-to-speech models, and what goes to them ahead of a reply."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial

from voiceagents.chat import ChatContext
from voiceagents.models.conversation import Conversation
from voiceagents.models.realtime import Realtime
from voiceagents.models.recording import Recording, is_guidance
from voiceagents.session.active import ActiveAgent
from voiceagents.session.pipeline.caller_audio import CallerAudio
from voiceagents.session.pipeline.snapshot import ChatSnapshot, prompt_for
from voiceagents.session.pipeline.tools import ToolRunner
from voiceagents.session.realtime_choice import realtime_of
from voiceagents.session.state import CallState
from voiceagents.turns.listener import Listener

CLOSING = 3.0  # seconds for a call's connections to close


class Conversations:
    """One for each model. The active agent's is made ready as each turn begins."""

    def __init__(self, state: CallState, tools: ToolRunner, listener: Listener) -> None:
        self.audio = CallerAudio(state, self)
        self._state = state
        self._tools = tools
        self._listener = listener
        self._all: dict[int, Conversation] = {}  # each holds its model, whose id it has
        self._preparing: asyncio.Task[None] | None = None
        self._listening: Conversation | None = None  # to the open turn, as it is spoken

    def of(self, model: Realtime) -> Conversation:
        if id(model) not in self._all:
            self._all[id(model)] = Conversation(model.connect, edits=model.edits)
        return self._all[id(model)]

    def _current(self) -> Conversation | None:
        model = realtime_of(self._state.active)
        return self.of(first) if model and (first := model.preferred) else None

    def follow_agent(self) -> None:
        """An agent that waits for its task keeps its connection."""
        self._listening, active = None, self._state.active
        if active.ctx.loaded.realtime and self.audio not in self._state.scope.observers:
            self._state.scope.observe([self.audio])
            self._listener.share_with(self.audio.hear)
        models = (each.ctx.loaded.realtime for each in active.lineage)
        needed = {id(model.preferred) for model in models if model}
        for key, conversation in self._all.items():
            if key not in needed:
                self._state.scope.spawn(conversation.aclose)
        if not active.parent:
            self._prepare()

    def _prepare(self) -> None:
        self.stop_preparing()
        if not self._state.closing and (conversation := self._current()):
            self._preparing = self._state.scope.spawn(partial(self._send_history, conversation))

    def stop_preparing(self) -> None:
        if self._preparing:
            self._preparing.cancel()

    async def _send_history(self, conversation: Conversation) -> None:
        snapshot = ChatSnapshot.of(self._state, self._tools)
        try:
            prompt = await prompt_for(self._state, snapshot.active)
            plain = snapshot.augmented_as(snapshot.chat)
            _, request = await plain.request(prompt, snapshot.active.tools.values())
        except Exception:  # the reply will report it
            return
        if _edits_chat(snapshot.active):
            return conversation.stand_by(request)
        items = list(request.chat)
        while len(items) > 1 and is_guidance(items[-1]):  # it belongs to a reply
            items.pop()
        await conversation.prepare(replace(request, chat=ChatContext(items)), self.audio.recordings)

    def began(self, recording: Recording) -> None:
        state, conversation = self._state, self._current()
        # A secret may be said again, and is hidden only once its words are known.
        early = state.active.speculates and not (_edits_chat(state.active) or state.secrets.used)
        self._listening = conversation if early else None
        if state.agent_state == "listening":
            self._prepare()
        elif conversation:
            conversation.stand_by()

    def grew(self, recording: Recording) -> None:
        if self._listening:
            self._listening.hear(recording)

    def dismissed(self, recording: Recording) -> None:
        for conversation in self._all.values():
            conversation.dismiss(recording)

    async def aclose(self) -> None:
        for conversation in self._all.values():
            with suppress(TimeoutError):
                async with asyncio.timeout(CLOSING):
                    await conversation.aclose()


def _edits_chat(active: ActiveAgent) -> bool:
    """Its hooks may keep something from the model, so nothing is sent before they have run."""
    hooked = active.agent.overrides("on_user_turn_completed") and not active.speculates
    return hooked or active.agent.overrides("augment")
