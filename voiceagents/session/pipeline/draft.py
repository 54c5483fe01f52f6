"""One response on its way to sound. It reads a snapshot, and lets nothing out until opened."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, replace

from voiceagents.chat import ChatContext, ToolCall
from voiceagents.events import Usage
from voiceagents.models.worker import urgency
from voiceagents.session.execution import ToolExecution
from voiceagents.session.gate import Gate, current_gate
from voiceagents.session.interfaces import Cleared, OutputCheck
from voiceagents.session.pipeline.snapshot import ChatSnapshot
from voiceagents.session.scope import Job
from voiceagents.speech.spoken import says_anything
from voiceagents.speech.utterance import Utterance
from voiceagents.tools.tool import Tool


@dataclass(frozen=True)
class Request:
    """What a responder is asked."""

    snapshot: ChatSnapshot
    tools: Collection[Tool]
    after: str  # the text of the same reply's earlier steps
    call_tool: Callable[[ToolCall, ChatContext], Awaitable[None]]  # with the chat that was sent


@dataclass(frozen=True)
class Response:
    """How a responder's text ended. It has already reported any error."""

    snapshot: ChatSnapshot  # as `augment` left it
    error: Exception | None = None
    cut_short: Exception | None = None  # by the token limit
    stopped: OutputCheck | None = None
    json: str | None = None  # all that was written, where only one field of it is spoken


class Responder(ABC):
    """Fills one utterance. Its two methods run side by side, behind the draft's gate."""

    @abstractmethod
    async def write(self, request: Request, utterance: Utterance) -> Response:
        """Give the utterance its text, and pass on each tool call once it is whole."""

    @abstractmethod
    async def voice(self, utterance: Utterance) -> None:
        """Give it its sound."""

    @abstractmethod
    async def is_current(self) -> bool:
        """Whether the agent's prompt is still the one that it was given."""


class Draft:
    """A response that may yet be dropped. It starts at once, and is heard only once opened."""

    def __init__(
        self,
        snapshot: ChatSnapshot,
        responder: Responder,
        utterance: Utterance,
        with_tools: bool,
        after: str,
        cleared: Cleared | None,
        on_mute: Callable[[], None],
    ) -> None:
        """`on_mute` is called if its voice fails."""
        self.active = snapshot.active
        self.utterance = utterance
        self.with_tools = with_tools
        self.response = Response(snapshot)
        self.executions: list[ToolExecution] = []
        self._scope = snapshot.state.scope
        self.began = self._scope.loop.time()
        self._snapshot = snapshot
        self._responder = responder
        self._cleared = cleared
        self._on_mute = on_mute
        self._tools = self.active.tools if with_tools else {}
        self._gate = Gate(utterance)
        request = Request(snapshot, self._tools.values(), after, self._call_tool)
        self._writing = self._spawn(lambda: self._write(request))
        self._spawn(self._voice)

    def _spawn(self, job: Job[None]) -> asyncio.Task[None]:
        async def behind_gate() -> None:
            current_gate.set(self._gate)
            urgency.set(self._gate.urgency)
            await job()

        self._gate.adopt(task := self._scope.spawn(behind_gate))
        return task

    async def _write(self, request: Request) -> None:
        try:
            self.response = await self._responder.write(request, self.utterance)
        finally:
            self.utterance.end_text()

    async def _voice(self) -> None:
        await self._responder.voice(self.utterance)
        if self.utterance.failed:
            self._writing.cancel()  # nobody would hear the rest
            self._scope.act(self._on_mute)

    async def _call_tool(self, call: ToolCall, chat: ChatContext) -> None:
        """A tool that only reads starts here. The others wait for `hand_over`."""
        snapshot, before = self._snapshot, list(self.executions)
        # Some servers number each response's calls from zero, and ids pair calls with results.
        earlier = [*chat, *(each.call for each in before)]
        if any(isinstance(item, ToolCall) and item.id == call.id for item in earlier):
            call = replace(call, id=ToolCall("").id)
        execution = snapshot.tools.execution(call, self._tools.get(call.name), self.active)
        execution.compare(snapshot.running, before)
        self.executions.append(execution)
        in_turn = self.active.agent.parallel_tool_calls is False and before
        # A read that follows a write may depend on it, so it does not start ahead of it.
        early = not in_turn and all(each.harmless for each in self.executions)
        if early and (not self._cleared or await self._cleared()):
            snapshot.tools.start(execution)

    async def is_for(self, chat: ChatContext) -> bool:
        """Whether a request made now would be the one that this draft made."""
        same = self._snapshot.is_current and self.active.tools == self._tools
        return same and chat == self._snapshot.chat and await self._responder.is_current()

    async def open(self) -> None:
        """Let it out, and wait for the end of its text."""
        self._gate.decide(opened=True)
        await asyncio.wait([self._writing])

    def hand_over(self) -> list[ToolExecution]:
        """Its tools now belong to the call, and run on if it is abandoned."""
        executions, self.executions = self.executions, []
        return executions

    def abandon(self) -> None:
        if self._gate.decide(opened=False):
            self._snapshot.state.usage.add(Usage(discarded_drafts=1))
        for task in (*self._gate.tasks, *(each.task for each in self.executions)):
            if task:
                task.cancel()

    @property
    def failed(self) -> bool:
        return self.response.error is not None or self.utterance.failed

    @property
    def has_words(self) -> bool:
        """A voice has nothing to say for an emoji, or for dots."""
        text, voiced = self.utterance.script.text, self.utterance.sample_rate
        return says_anything(text) if voiced else bool(text.strip())
