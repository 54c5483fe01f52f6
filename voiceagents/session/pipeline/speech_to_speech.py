"""The other responder: one model hears the caller's turn, and gives both words and sound."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from voiceagents.agents.prompt_builder import PromptBuilder
from voiceagents.audio import AudioFrame
from voiceagents.characters import UNSPACED, well_formed
from voiceagents.chat import ChatContext, ChatRequest, ToolCall, Truncated
from voiceagents.errors import ModelError, describe
from voiceagents.models.connection import SoundEnded
from voiceagents.models.conversation import Conversation
from voiceagents.models.protocols import Word
from voiceagents.models.realtime import Realtime
from voiceagents.models.recording import Recording, is_guidance
from voiceagents.session.active import ActiveAgent
from voiceagents.session.gate import current_gate
from voiceagents.session.metering import metered
from voiceagents.session.pipeline.caller_audio import CallerAudio
from voiceagents.session.pipeline.cascade import Cascade
from voiceagents.session.pipeline.draft import Request, Responder, Response
from voiceagents.session.pipeline.snapshot import ChatSnapshot, prompt_for
from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.pipeline.tools import ToolRunner
from voiceagents.session.realtime_choice import realtime_of
from voiceagents.session.state import CallState
from voiceagents.speech.timing import spread
from voiceagents.speech.utterance import Ending, Utterance
from voiceagents.streams import Channel, closing
from voiceagents.turns.listener import Listener

CLOSING = 3.0  # seconds for a call's connections to close

_OPEN_WORD = re.compile(rf"\s*[^\s{UNSPACED}]*\Z")

logger = logging.getLogger("voiceagents")


class Conversations:
    """One call's conversations with speech-to-speech models, made ready ahead of each turn."""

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
        items = list(request.chat)
        while len(items) > 1 and is_guidance(items[-1]):  # it belongs to a reply
            items.pop()
        await conversation.prepare(replace(request, chat=ChatContext(items)), self.audio.recordings)

    def began(self, recording: Recording) -> None:
        state, conversation = self._state, self._current()
        # A turn hook sees the words before any model does, and a secret may be said again.
        early = state.active.speculates and not state.secrets.used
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
