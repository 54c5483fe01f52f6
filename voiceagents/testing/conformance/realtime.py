"""The rules for a speech-to-speech model."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from voiceagents.audio import LISTENING_RATE, AudioFrame
from voiceagents.chat import (
    ChatContext,
    ChatItem,
    ChatMessage,
    ChatRequest,
    ToolCall,
    ToolResult,
    ToolSpec,
)
from voiceagents.models.connection import RealtimeOutput
from voiceagents.models.conversation import Conversation, Cut
from voiceagents.models.realtime import Realtime
from voiceagents.models.recording import Recording
from voiceagents.testing.conformance.models import WEATHER, WINDOW
from voiceagents.testing.conformance.rules import TIMEOUT, abandon, expect, follow, loaded

RULES = "Answer in one short sentence."
UNCLEAR = "(unclear)"  # in place of a recording's words, so that only its sound can tell them
ASK_NAME = "What is my name?"


@dataclass
class _Answer:
    text: str
    seconds: float
    calls: list[ToolCall]

    @property
    def message(self) -> ChatMessage:
        return ChatMessage("assistant", self.text)

    def has(self, word: str, *, but_not: str = "") -> None:
        text = self.text.casefold()
        right = word.casefold() in text and not (but_not and but_not.casefold() in text)
        expect(right, f"it said {self.text!r}, where {word!r} was due")
        expect(self.seconds, f"it gave no sound with {self.text!r}")


def _request(
    *items: str | ChatItem, rules: str = RULES, tools: tuple[ToolSpec, ...] = ()
) -> ChatRequest:
    chat = [ChatMessage("user", item) if isinstance(item, str) else item for item in items]
    return ChatRequest(ChatContext([ChatMessage("system", rules), *chat]), tools)


async def _ask(
    call: Conversation,
    request: ChatRequest,
    recordings: Sequence[Recording] = (),
    cut: Cut | None = None,
) -> _Answer:
    outputs = [output async for output in call.respond(request, recordings, cut)]
    strange = [output for output in outputs if not isinstance(output, RealtimeOutput)]
    expect(not strange, f"it yielded {strange}")
    return _Answer(
        "".join(output for output in outputs if isinstance(output, str)),
        sum(output.duration for output in outputs if isinstance(output, AudioFrame)),
        [output for output in outputs if isinstance(output, ToolCall)],
    )


async def check_realtime(
    realtime: Realtime | str, speech: AudioFrame, answer: str, *, timeout: float = TIMEOUT
) -> None:
    """`speech` is a short question, and `answer` a word that any right answer to it has.

    The model must also tell a caller their name, and call `get_weather` when asked the weather.
    """
    samples = speech.convert(LISTENING_RATE).samples
    starts = range(0, len(samples), WINDOW)
    frames = [AudioFrame(samples[at : at + WINDOW].copy(), LISTENING_RATE) for at in starts]

    @asynccontextmanager
    async def calling() -> AsyncIterator[Conversation]:
        call = Conversation(model.connect, edits=model.edits)
        try:
            yield call
        finally:
            await call.aclose()

    async def it_answers_sound_that_comes_while_the_caller_speaks() -> None:
        async with calling() as call:
            greeting, turn = ChatMessage("assistant", "Hello."), Recording()
            await call.prepare(_request(greeting), [turn])
            for frame in frames:
                turn.frames.append(frame)
                call.hear(turn)
            turn.mark(UNCLEAR)
            (await _ask(call, _request(greeting, UNCLEAR), [turn])).has(answer)

    async def a_turn_may_go_on_after_its_draft_was_dropped() -> None:
        async with calling() as call:
            turn = Recording(frames[: len(frames) // 2])
            turn.mark("So")
            await abandon(lambda: call.respond(_request("So"), [turn]))
            turn.frames = frames
            turn.mark(UNCLEAR)
            (await _ask(call, _request(UNCLEAR), [turn])).has(answer)

    async def it_forgets_what_has_left_the_history() -> None:
        async with calling() as call:
            first = await _ask(call, _request("My name is Ada.", ASK_NAME))
            first.has("Ada")
            second = await _ask(call, _request("My name is Boris.", "Thanks.", ASK_NAME))
            second.has("Boris", but_not="Ada")

    async def it_goes_on_after_being_cut_off() -> None:
        async with calling() as call:
            said, cut = ("My name is Ada.", ASK_NAME), list[tuple[str, float]]()
            first = await _ask(call, _request(*said), cut=lambda: cut[0] if cut else None)
            cut.append((first.text.split()[0], first.seconds / len(first.text.split())))
            heard = ChatMessage("assistant", cut[0][0], interrupted=True)
            (await _ask(call, _request(*said, heard, ASK_NAME))).has("Ada")

    async def it_follows_new_instructions() -> None:
        async with calling() as call:
            first = await _ask(call, _request(ASK_NAME, rules="The caller's name is Ada."))
            first.has("Ada")
            later = _request(ASK_NAME, rules="The caller's name is Boris.")
            (await _ask(call, later)).has("Boris")

    async def tool_calls_come_whole_and_their_results_are_taken() -> None:
        question, tools = "What is the weather in Oslo?", (WEATHER,)
        async with calling() as call, calling() as after_a_drop:
            first = await _ask(call, _request(question, tools=tools))
            expect([c.name for c in first.calls] == [WEATHER.name], f"it called {first.calls}")
            made = first.calls[0]
            expect(made.id and "city" in json.loads(made.arguments), f"it called {made}")
            result = ToolResult(made.id, made.name, "It is snowing.")
            for each in (call, after_a_drop):
                chat = question, first.message, made, result
                (await _ask(each, _request(*chat, tools=tools))).has("snow")

    async def calls_at_once_stay_apart() -> None:
        async def named(name: str, other: str) -> None:
            async with calling() as call:
                told = await _ask(call, _request(f"My name is {name}.", ASK_NAME))
                told.has(name, but_not=other)

        await asyncio.gather(named("Ada", "Boris"), named("Boris", "Ada"))

    async def it_answers_in_words_where_nobody_listens() -> None:
        outputs = model.generate(_request("My name is Ada.", ASK_NAME))
        text = "".join([output async for output in outputs if isinstance(output, str)])
        expect("Ada" in text, f"it wrote {text!r}")

    async with loaded("realtime", realtime) as model:
        await follow(
            type(model).__name__,
            timeout,
            it_answers_sound_that_comes_while_the_caller_speaks,
            a_turn_may_go_on_after_its_draft_was_dropped,
            it_forgets_what_has_left_the_history,
            it_goes_on_after_being_cut_off,
            it_follows_new_instructions,
            tool_calls_come_whole_and_their_results_are_taken,
            calls_at_once_stay_apart,
            it_answers_in_words_where_nobody_listens,
        )
