"""The usual responder: an LLM writes, its text is cut into pieces, and a TTS says them."""

import asyncio
from functools import partial

from voiceagents.agents.output import SpokenField, Whole
from voiceagents.agents.prompt_builder import PromptBuilder
from voiceagents.chat import ChatRequest, Progress, ToolCall, Truncated
from voiceagents.errors import ModelError
from voiceagents.session.active import ActiveAgent
from voiceagents.session.gate import current_gate
from voiceagents.session.metering import metered
from voiceagents.session.pipeline.draft import Request, Responder, Response
from voiceagents.session.pipeline.snapshot import prompt_for
from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.state import CallState
from voiceagents.speech.chunker import Chunker
from voiceagents.speech.pieces import Pieces
from voiceagents.speech.utterance import Utterance
from voiceagents.streams import alongside, closing

LONGEST_THOUGHT = 60.0  # seconds after which thinking no longer counts as progress


class Cascade(Responder):
    """One LLM request, through the agent's `llm_node` and then its TTS nodes."""

    def __init__(self, state: CallState, speech: SpeechQueue, active: ActiveAgent) -> None:
        self._state = state
        self._speech = speech
        self._active = active
        self._began = state.scope.loop.time()
        self._prompt: PromptBuilder | None = None
        self._cut_short: ModelError | None = None
        self._chunker = Chunker() if state.has_caller else Whole()
        if state.has_caller and active.agent.spoken_field:
            self._chunker = SpokenField(active.agent.spoken_field)

    async def write(self, request: Request, utterance: Utterance) -> Response:
        active, snapshot, source = self._active, request.snapshot, "instructions"
        try:
            self._prompt = await prompt_for(self._state, active)
            snapshot, question = await snapshot.request(self._prompt, request.tools)
            source, llm = "llm", active.ctx.models.llm
            utterance.progress(llm.warm_up_seconds if llm else 0.0)
            pieces = Pieces(self._chunker)
            async with alongside(partial(self._read, question, request, utterance, pieces)):
                stopped = await self._speech.write(active, utterance, pieces, request.after)
        except Exception as error:
            self._state.scope.report(source, error)
            return Response(snapshot, error, self._cut_short)
        json = self._chunker.written if isinstance(self._chunker, SpokenField) else None
        return Response(snapshot, None, self._cut_short, stopped, json)

    async def voice(self, utterance: Utterance) -> None:
        await self._speech.synthesise(self._active, utterance)

    async def is_current(self) -> bool:
        try:
            return self._prompt == await prompt_for(self._state, self._active)
        except Exception:  # the next draft will report it
            return False

    async def _read(
        self, question: ChatRequest, request: Request, utterance: Utterance, pieces: Pieces
    ) -> None:
        """It is a task of its own, so that what is written can be said while the LLM stalls."""
        active = self._active
        if (gate := current_gate.get()) and (task := asyncio.current_task()):
            gate.adopt(task)
        try:
            node = active.agent.llm_node(active.ctx, question)
            async with closing(metered(self._state, active, node)) as outputs:
                async for output in outputs:
                    await self._take(output, question, request, utterance, pieces)
            pieces.flush()
        except Exception as error:
            pieces.close(error)
        finally:
            pieces.close()

    async def _take(
        self,
        output: object,
        question: ChatRequest,
        request: Request,
        utterance: Utterance,
        pieces: Pieces,
    ) -> None:
        scope = self._state.scope
        blank = isinstance(output, str) and not output.strip()
        musing = isinstance(output, Progress) and scope.loop.time() >= self._began + LONGEST_THOUGHT
        if not (blank or musing):
            utterance.progress()
        match output:
            case str():
                if pieces.push(output):
                    await asyncio.sleep(0)  # so that it comes before what the node says next
            case ToolCall():
                pieces.flush()
                await request.call_tool(output, question.chat)
            case Progress():
                pieces.flush()
            case Truncated(message):
                if utterance.sample_rate:
                    pieces.cut_short()
                self._cut_short = ModelError(message)
                scope.report("llm", self._cut_short)
            case _:
                raise TypeError(f"llm_node must yield text or ToolCall, not {output!r}")
