"""One LLM request on its way to sound. It reads a snapshot and lets nothing out until opened."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from voiceagents.agents.output import SpokenField, Whole
from voiceagents.chat import ChatContext, ChatRequest, Progress, ToolCall, Truncated
from voiceagents.errors import ModelError
from voiceagents.models.worker import urgency
from voiceagents.session.call import Job
from voiceagents.session.features.screening import Screen
from voiceagents.session.features.tool_run import Run
from voiceagents.session.reply.gate import Gate, current_gate
from voiceagents.session.reply.metering import metered
from voiceagents.session.reply.pieces import Pieces
from voiceagents.session.reply.prompting import Recipe
from voiceagents.session.reply.speaker import Speaker
from voiceagents.session.reply.view import View
from voiceagents.speech.chunker import Chunker
from voiceagents.speech.spoken import spoken
from voiceagents.speech.timing import length
from voiceagents.streams import alongside, closing

LONGEST_THOUGHT = 60.0  # seconds after which thinking no longer counts as progress


class Draft:
    def __init__(
        self,
        view: View,
        speaker: Speaker,
        step: int = 0,
        cleared: Callable[[], Awaitable[bool]] | None = None,
        after: str = "",
    ) -> None:
        """`cleared` waits for the input guardrails, and says if they left its text as it is.
        `after` is the text of the reply's earlier steps."""
        self._call = call = view.call
        self.view = view  # as `augment` leaves it
        self.role = role = view.role
        self.with_tools = not (step >= role.agent.max_tool_steps or (step and call.ending))
        self.tools = role.tools if self.with_tools else {}
        self.utterance = speaker.utterance(role)
        self.gate = Gate(self.utterance)
        self.runs: list[Run] = []
        self.error: Exception | None = None
        self.cut_short: ModelError | None = None  # by the token limit
        self.stopped: Screen | None = None  # by an output guardrail
        self.began = call.loop.time()
        self.chunker = Chunker() if call.attended else Whole()
        if call.attended and role.agent.spoken_field:
            self.chunker = SpokenField(role.agent.spoken_field)
        self._speaker = speaker
        self._snapshot = view.chat
        self._cleared = cleared
        self._after = after
        self._recipe: Recipe | None = None
        self.thinking = self._spawn(self._think)
        self.gate.tasks += self.thinking, self._spawn(self._voice)

    @property
    def failed(self) -> bool:
        return self.error is not None or self.utterance.failed

    @property
    def has_words(self) -> bool:
        """A voice has nothing to say for an emoji, or for dots."""
        text, voiced = self.utterance.script.text, self.utterance.sample_rate
        return bool(length(spoken(text, None)) if voiced else text.strip())

    @property
    def _young(self) -> bool:
        return self._call.loop.time() < self.began + LONGEST_THOUGHT

    def _spawn(self, job: Job) -> asyncio.Task[None]:
        async def behind_gate() -> None:
            current_gate.set(self.gate)
            urgency.set(self.gate.urgency)
            await job()

        return self._call.spawn(behind_gate)

    async def answers(self, chat: ChatContext) -> bool:
        """Whether a request made now would be the one that this draft made."""
        role = self._call.role
        if (role, role.tools, chat) != (self.role, self.tools, self._snapshot):
            return False
        try:
            return self._recipe == await role.recipe()
        except Exception:  # the next draft will report it
            return False

    def abandon(self) -> None:
        """Tools that have been handed to a round belong to the call, and run on."""
        self._call.usage.discarded_drafts += self.gate.decide(opened=False)
        for task in (*self.gate.tasks, *(run.task for run in self.runs)):
            if task:
                task.cancel()

    async def _think(self) -> None:
        llm, source = self.role.ctx.models.llm, "instructions"
        try:
            self._recipe = await self.role.recipe()
            self.view, request = await self.view.request(self._recipe, self.tools.values())
            source = "llm"
            self.utterance.progress(llm.warm_up_seconds if llm else 0.0)
            pieces = Pieces(self.chunker)
            async with alongside(partial(self._read, request, pieces)):
                write = self._speaker.write(self.role, self.utterance, pieces, self._after)
                self.stopped = await write
        except Exception as error:
            self.error = error
            self._call.report(source, error)
        finally:
            self.utterance.end_text()

    async def _voice(self) -> None:
        await self._speaker.synthesise(self.role, self.utterance)
        if self.utterance.failed:
            self.thinking.cancel()  # nobody would hear the rest
            self._call.act(self._speaker.apologise)

    async def _read(self, request: ChatRequest, pieces: Pieces) -> None:
        """It is a task of its own, so that what is written can be said while the LLM stalls."""
        role = self.role
        self.gate.tasks += filter(None, [asyncio.current_task()])
        try:
            node = role.agent.llm_node(role.ctx, request)
            async with closing(metered(self._call, role, node)) as outputs:
                async for output in outputs:
                    await self._take(output, pieces)
            pieces.flush()
        except Exception as error:
            pieces.close(error)
        finally:
            pieces.close()

    async def _take(self, output: object, pieces: Pieces) -> None:
        blank = isinstance(output, str) and not output.strip()
        if not blank and (self._young or not isinstance(output, Progress)):
            self.utterance.progress()
        match output:
            case str():
                if pieces.push(output):
                    await asyncio.sleep(0)  # so that it comes before what the node says next
            case ToolCall():
                pieces.flush()
                await self._note(output)
            case Progress():
                pieces.flush()
            case Truncated(message):
                if self.utterance.sample_rate:
                    pieces.cut_short()
                self.cut_short = ModelError(message)
                self._call.report("llm", self.cut_short)
            case _:
                raise TypeError(f"llm_node must yield text or ToolCall, not {output!r}")

    async def _note(self, tool_call: ToolCall) -> None:
        # Some servers number each response's calls from zero, and ids pair calls with results.
        earlier = [*self.view.chat, *(run.call for run in self.runs)]
        if any(isinstance(item, ToolCall) and item.id == tool_call.id for item in earlier):
            tool_call = replace(tool_call, id=ToolCall("").id)
        run = Run(tool_call, self.tools.get(tool_call.name), self.role)
        run.twin = next(filter(run.same_as, self.view.running), None)
        run.repeat = run.writes and any(map(run.same_as, self.runs))
        in_turn = self.role.agent.parallel_tool_calls is False and self.runs
        self.runs.append(run)
        # A read that follows a write may depend on it, so it does not start ahead of it.
        early = not in_turn and all(each.harmless for each in self.runs)
        if early and (not self._cleared or await self._cleared()):
            self.view.rounds.start(run)
