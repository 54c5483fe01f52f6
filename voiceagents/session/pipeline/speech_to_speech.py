"""The other responder: one model hears the caller's turn, and gives both words and sound."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial

from voiceagents.agents.prompt_builder import PromptBuilder
from voiceagents.audio import AudioFrame
from voiceagents.characters import UNSPACED, well_formed
from voiceagents.chat import ChatRequest, ToolCall, Truncated
from voiceagents.errors import ModelError, describe
from voiceagents.models.connection import SoundEnded
from voiceagents.models.protocols import Word
from voiceagents.models.realtime import Realtime
from voiceagents.session.active import ActiveAgent
from voiceagents.session.gate import current_gate
from voiceagents.session.metering import metered
from voiceagents.session.pipeline.cascade import Cascade
from voiceagents.session.pipeline.conversations import Conversations
from voiceagents.session.pipeline.draft import Request, Responder, Response
from voiceagents.session.pipeline.snapshot import prompt_for
from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.state import CallState
from voiceagents.speech.timing import spread
from voiceagents.speech.utterance import Ending, Utterance
from voiceagents.streams import Channel, closing

_OPEN_WORD = re.compile(rf"\s*[^\s{UNSPACED}]*\Z")

logger = logging.getLogger("voiceagents")


class SpeechToSpeech(Responder):
    """One response of a `Realtime`. If it gives none, an LLM that the agent also has answers."""

    def __init__(
        self,
        state: CallState,
        speech: SpeechQueue,
        active: ActiveAgent,
        model: Realtime,
        conversations: Conversations,
    ) -> None:
        self._state = state
        self._active = active
        self._model = model
        self._conversations = conversations
        self._cascade = Cascade(state, speech, active)
        self._prompt: PromptBuilder | None = None
        self._sound = Channel[AudioFrame | Word]()
        self._voice_known = asyncio.Event()
        self._seconds = 0.0  # of sound so far
        self._timed = False
        self._unwritten = ""  # the start of a word
        self._began = False
        self._cut_short: ModelError | None = None

    async def write(self, request: Request, utterance: Utterance) -> Response:
        state, snapshot, source = self._state, request.snapshot, "instructions"
        self._conversations.stop_preparing()
        try:
            self._prompt = await prompt_for(state, self._active)
            snapshot, question = await snapshot.request(self._prompt, request.tools)
            source = "realtime"
            await self._read(question, request, utterance)
        except Exception as error:
            backed = self._active.ctx.loaded.llm is not self._model
            if source == "realtime" and backed and not self._began:
                logger.warning("The cascade answers for the realtime model: %s", describe(error))
                self._voice_known.set()
                return await self._cascade.write(replace(request, snapshot=snapshot), utterance)
            if self._began:
                self._end_word(utterance)
                utterance.fail()  # its words may be ahead of its sound
            state.scope.report(source, error)
            return Response(snapshot, error, self._cut_short)
        finally:
            self._sound.close()
            self._voice_known.set()
        return Response(snapshot, None, self._cut_short)

    async def voice(self, utterance: Utterance) -> None:
        """Words that come with no sound are said by the TTS."""
        await self._voice_known.wait()
        if not self._seconds:
            return await self._cascade.voice(utterance)
        try:
            await utterance.synthesise(lambda _: self._sound)
        except ModelError as error:
            self._state.scope.report("realtime", error)

    async def is_current(self) -> bool:
        try:
            return self._prompt == await prompt_for(self._state, self._active)
        except Exception:  # the next draft will report it
            return False

    async def _read(self, question: ChatRequest, request: Request, utterance: Utterance) -> None:
        conversations, recordings = self._conversations, self._conversations.audio.recordings
        first, gate = self._model.preferred, current_gate.get()
        if first and not first.edits and gate and not gate.is_open:
            # It could not take back the response to a draft that is dropped.
            await conversations.of(first).prepare(question, recordings)
            await gate.passed()

        def ask(model: Realtime) -> AsyncIterator[object]:
            outputs = conversations.of(model).respond(
                question, recordings, partial(_cut, utterance)
            )
            return metered(self._state, self._active, outputs, model)

        async with closing(self._model.ask(ask)) as outputs:
            async for output in outputs:
                utterance.progress()
                self._began |= isinstance(output, str | AudioFrame | ToolCall)
                if isinstance(output, ToolCall):
                    await request.call_tool(output, question.chat)
                else:
                    self._take(output, utterance)
        self._end_sound(utterance)

    def _take(self, output: object, utterance: Utterance) -> None:
        match output:
            case str():
                text = self._unwritten + output
                whole = _OPEN_WORD.sub("", text, 1)
                self._unwritten = text[len(whole) :]
                if whole:
                    utterance.write(well_formed(whole))
            case AudioFrame() if output.duration:
                self._seconds += output.duration
                self._sound.put(output)
                self._voice_known.set()
            case Word():
                self._timed = True
                self._end_word(utterance)
                self._sound.put(output)
            case SoundEnded():
                self._end_sound(utterance)
            case Truncated(message):
                self._cut_short = ModelError(message)
                self._state.scope.report("realtime", self._cut_short)

    def _end_word(self, utterance: Utterance) -> None:
        if self._unwritten.strip():
            utterance.write(well_formed(self._unwritten))
            self._unwritten = ""

    def _end_sound(self, utterance: Utterance) -> None:
        """Sound comes faster than it is played, so its length soon gives the pace of its words."""
        self._end_word(utterance)
        if self._seconds and not self._timed and not self._sound.closed:
            for word in spread(utterance.script.text, 0, self._seconds):
                self._sound.put(word)
        self._sound.close()


def _cut(utterance: Utterance) -> tuple[str, float] | None:
    if utterance.ending is not Ending.CUT:
        return None
    return utterance.script.heard, utterance.played / (utterance.sample_rate or 1)
