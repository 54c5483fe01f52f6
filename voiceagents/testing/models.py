"""Models with no weights. Simulated speech carries its words in its samples."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np

from voiceagents.audio import LISTENING_RATE, AudioFrame, Samples
from voiceagents.chat import ChatItem, ChatMessage, ChatRequest, Progress, ToolCall, ToolResult
from voiceagents.models.protocols import LLM, STT, TTS, VAD, LLMOutput, Transcript, TurnDetector
from voiceagents.session.history import STILL_RUNNING, TASK_CUE

LOUD = 8000
WORD_MARK = 30_000

Step = str | ToolCall | Exception | Sequence[str | ToolCall | Progress | Exception | float]
"""One response. A number in a list of parts is a stall of that many seconds."""


def sound(seconds: float, word: str = "") -> Samples:
    """A noise, or a word that `SimulatedSTT` can read."""
    samples = np.full(round(seconds * LISTENING_RATE), LOUD, np.int16)
    if code := word.encode():
        samples[: len(code) + 2] = [WORD_MARK + len(code), *(LOUD + byte for byte in code), LOUD]
    return samples


def words_in(audio: AudioFrame) -> str:
    samples = audio.samples
    marks = np.flatnonzero(samples > WORD_MARK)
    codes = (samples[at + 1 : at + 1 + samples[at] - WORD_MARK] - LOUD for at in marks)
    return " ".join(code.astype(np.uint8).tobytes().decode(errors="ignore") for code in codes)


class SimulatedVAD(VAD):
    def scorer(self) -> Callable[[Samples], Awaitable[float]]:
        async def score(window: Samples) -> float:
            return float(window[len(window) // 2] != 0)

        return score


@dataclass(eq=False)
class SimulatedSTT(STT):
    delay: float = 0.1

    async def transcribe(self, audio: AudioFrame) -> Transcript:
        await asyncio.sleep(self.delay)
        return Transcript(words_in(audio))


class SimulatedTurnDetector(TurnDetector):
    """Takes the turn to be over unless its words end in a comma or "..."."""

    async def predict(self, audio: AudioFrame) -> float:
        return 0.0 if words_in(audio).endswith((",", "...")) else 1.0


@dataclass(eq=False)
class SimulatedTTS(TTS):
    """A steady level, for as long as the text would take to say. `texts` is what it was sent."""

    delay: float = 0.05
    seconds_per_character: float = 0.06
    sample_rate: int = LISTENING_RATE
    language: str | None = "en"
    texts: list[str] = field(default_factory=list)

    async def synthesize(self, text: str) -> AsyncIterator[AudioFrame]:
        self.texts.append(text)
        await asyncio.sleep(self.delay)
        count = round(len(text) * self.seconds_per_character * self.sample_rate)
        yield AudioFrame(np.full(count, LOUD, np.int16), self.sample_rate)


def call_tool(name: str, /, **arguments: Any) -> ToolCall:
    return ToolCall(name, json.dumps(arguments))


class ScriptedLLM(LLM):
    """Answers by what the caller last said, so that discarded drafts cannot upset the script.

    `script` maps a part of the caller's words to a response; the longest match wins, and ""
    matches anything. A tuple holds one response for each tool step. Or give a function.
    """

    def __init__(
        self,
        script: Mapping[str, Step | tuple[Step, ...]] | Callable[[ChatRequest], Step],
        *,
        delay: float = 0.2,
        token_delay: float = 0.01,
    ) -> None:
        self._choose = script if callable(script) else self._look_up
        entries = {} if callable(script) else script
        self._steps = {k: v if isinstance(v, tuple) else (v,) for k, v in entries.items()}
        self._delays = delay, token_delay
        self.unused = {(key, i) for key, steps in self._steps.items() for i in range(len(steps))}
        self.requests: list[ChatRequest] = []
        self.open_streams = 0
        self._lenders: set[str] = set()  # the ids of tool calls that ran a task

    def _own_steps(self, request: ChatRequest) -> list[ChatItem]:
        """Less the rounds whose task has ended: they follow words that they did not answer."""
        offered, kept = {tool.name for tool in request.tools}, list[ChatItem]()
        results = [item for item in request.chat if isinstance(item, ToolResult)]
        running = {
            r.call_id: r.name for r in results if r.output.startswith((STILL_RUNNING, TASK_CUE))
        }
        self._lenders |= {id for id, name in running.items() if name not in offered}
        ended = self._lenders - running.keys()
        for _, group in groupby(request.chat, type):
            items = list(group)
            if ended.isdisjoint(getattr(x, "call_id", getattr(x, "id", "")) for x in items):
                kept += items
        return kept

    def _look_up(self, request: ChatRequest) -> Step:
        said, step, previous = request.chat.last_user_text, 0, None
        key = "" if "" in self._steps else None
        chat = self._own_steps(request)
        called = max((i for i, x in enumerate(chat) if isinstance(x, ToolCall)), default=0)
        for index, item in enumerate(chat):
            if isinstance(item, ChatMessage) and item.role == "user":
                own = max((key for key in self._steps if key in item.text), key=len, default=None)
                # The answer to a read-back needs no key: the script of the turn before goes on.
                if own is not None or index >= called:
                    key, step = own, 0
            step += isinstance(item, ToolResult) and not isinstance(previous, ToolResult)
            previous = item
        if key is None or step >= len(self._steps[key]):
            raise AssertionError(f"The script has no step {step + 1} for {said!r}.")
        self.unused.discard((key, step))
        chosen: Step = self._steps[key][step]
        return chosen

    async def generate(self, request: ChatRequest) -> AsyncIterator[LLMOutput]:
        self.requests.append(request)
        self.open_streams += 1
        try:
            step = self._choose(request)
            await asyncio.sleep(self._delays[0])
            for part in [step] if isinstance(step, str | ToolCall | Exception) else step:
                if isinstance(part, Exception):
                    raise part
                if isinstance(part, ToolCall):
                    yield replace(part, id=ToolCall("").id)
                elif isinstance(part, Progress):
                    yield part
                elif isinstance(part, str):
                    for token in re.findall(r"\s*\w+|\s*\W", part):
                        yield token
                        await asyncio.sleep(self._delays[1])
                else:
                    await asyncio.sleep(part)
        finally:
            self.open_streams -= 1
