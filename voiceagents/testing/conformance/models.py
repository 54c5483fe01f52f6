"""The rules for an STT, an LLM and a TTS."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

import numpy as np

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
from voiceagents.models.call_copies import CallCopies
from voiceagents.models.fallback import Fallback
from voiceagents.models.protocols import LLM, STT, TTS, LLMOutput, Transcript, Word
from voiceagents.testing.conformance.continuous import stream_rules
from voiceagents.testing.conformance.rules import TIMEOUT, abandon, cancel, expect, follow, loaded

T = TypeVar("T")

WINDOW = 512  # samples in each frame that a session sends
SHORT, LONG = "Hello there.", "We have a table for four people at seven this evening."
WEATHER = ToolSpec(
    "get_weather",
    "The weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)


async def _each(items: Sequence[T]) -> AsyncIterator[T]:
    for item in items:
        await asyncio.sleep(0)
        yield item


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


async def check_stt(
    stt: STT | Fallback | str, speech: AudioFrame, words: str, *, timeout: float = TIMEOUT
) -> None:
    """`speech` is a short recording whose transcript has `words`, case and punctuation aside."""
    samples = speech.convert(LISTENING_RATE).samples
    expect(_plain(words), "Give some of the words that the recording holds.")

    def frames(of: np.ndarray) -> AsyncIterator[AudioFrame]:
        starts = range(0, len(of), WINDOW)
        return _each([AudioFrame(of[at : at + WINDOW].copy(), LISTENING_RATE) for at in starts])

    async def hear(own: STT, of: np.ndarray) -> str:
        parts = [part async for part in own.stream(frames(of))]
        expect(all(isinstance(part, Transcript) for part in parts), f"it yielded {parts}")
        expect(not parts or parts[-1].final, "its last transcript was not final")
        return _plain(" ".join(part.text for part in parts if part.final))

    def recognised(text: str, times: int = 1) -> None:
        holds = _plain(text).count(_plain(words)) == times
        expect(holds, f"it heard {text!r} for {' '.join([words] * times)!r}")

    async def hears_nothing(own: STT, count: int) -> None:
        text = await hear(own, np.zeros(count, np.int16))
        expect(not text, f"it heard {text!r} in silence")

    async def a_whole_recording_is_transcribed() -> None:
        recognised((await model.transcribe(speech)).text)

    async def each_stretch_of_a_call_gives_its_own_words() -> None:
        recognised(await hear(first, samples))
        verdict = first.hear_pause(AudioFrame(np.zeros(WINDOW, np.int16), LISTENING_RATE))
        expect(verdict is None or 0 <= verdict <= 1, f"hear_pause gave {verdict!r}")
        await hears_nothing(first, LISTENING_RATE // 2)

    async def a_single_frame_is_no_error() -> None:
        await hears_nothing(first, WINDOW)

    async def a_stretch_may_begin_before_the_last_has_its_transcript() -> None:
        for text in await asyncio.gather(hear(first, samples), hear(first, samples)):
            recognised(text)

    async def calls_at_once_stay_apart() -> None:
        shorter = hears_nothing(second, len(samples) * 3 // 4)  # so it ends in the other's midst
        text, _ = await asyncio.gather(hear(first, samples), shorter)
        recognised(text)

    async def an_abandoned_stretch_leaves_nothing_behind() -> None:
        async def unfinished() -> AsyncIterator[AudioFrame]:
            yield AudioFrame(samples.copy(), LISTENING_RATE)
            await asyncio.Event().wait()

        await cancel(second.stream(unfinished()))
        await hears_nothing(second, LISTENING_RATE // 2)
        await abandon(lambda: second.stream(frames(samples)))
        await hears_nothing(second, LISTENING_RATE // 2)

    async def the_end_of_one_call_does_not_harm_another() -> None:
        await calls[0].aclose()
        recognised(await hear(second, samples))

    async with loaded("stt", stt) as model:
        calls = CallCopies(), CallCopies()
        first, second = (call.of(model) for call in calls)
        try:
            await follow(
                type(model).__name__,
                timeout,
                a_whole_recording_is_transcribed,
                each_stretch_of_a_call_gives_its_own_words,
                a_single_frame_is_no_error,
                a_stretch_may_begin_before_the_last_has_its_transcript,
                calls_at_once_stay_apart,
                an_abandoned_stretch_leaves_nothing_behind,
                *await stream_rules(first.open_stream, samples, recognised),
                the_end_of_one_call_does_not_harm_another,
            )
        finally:
            for call in calls:
                await call.aclose()


async def check_llm(llm: LLM | Fallback | str, *, timeout: float = TIMEOUT) -> None:
    """It must name the capitals of France and Japan, and if it `supports_tools`, call
    `get_weather` when asked for the weather."""

    def request(*items: str | ChatItem, tools: tuple[ToolSpec, ...] = ()) -> ChatRequest:
        chat = [ChatMessage("user", item) if isinstance(item, str) else item for item in items]
        rules = ChatMessage("system", "Answer in one short sentence.")
        return ChatRequest(ChatContext([rules, *chat]), tools, temperature=0, max_tokens=40)

    async def ask(asked: ChatRequest) -> tuple[str, list[ToolCall]]:
        before = asked.messages()
        outputs = [output async for output in model.generate(asked)]
        expect(all(isinstance(output, LLMOutput) for output in outputs), f"it yielded {outputs}")
        expect(asked.messages() == before, "it changed the request")
        text = "".join(output for output in outputs if isinstance(output, str))
        return text, [output for output in outputs if isinstance(output, ToolCall)]

    async def names(city: str, country: str, *earlier: str | ChatItem) -> None:
        text, calls = await ask(request(*earlier, f"What is the capital of {country}?"))
        named = [each for each in ("Paris", "Tokyo") if each in text]
        expect(named == [city] and not calls, f"for {country} it gave {text!r} {calls}")

    async def it_answers_after_being_primed() -> None:
        await model.prime(request())
        await names("Paris", "France")

    async def it_takes_a_history_as_calls_leave_it() -> None:
        """The agent spoke first and was cut off, and the caller spoke twice."""
        await names(
            "Tokyo", "Japan", ChatMessage("assistant", "Hello, and welcome to"), "Zoë here."
        )

    async def calls_at_once_stay_apart() -> None:
        await asyncio.gather(names("Paris", "France"), names("Tokyo", "Japan"))

    async def an_abandoned_request_leaves_nothing_behind() -> None:
        await abandon(lambda: model.generate(request("What is the capital of France?")))
        await names("Tokyo", "Japan")

    async def tool_calls_come_whole_and_their_results_are_taken() -> None:
        if not model.supports_tools:
            return
        question = "What is the weather in Oslo?"
        _, calls = await ask(request(question, tools=(WEATHER,)))
        expect([call.name for call in calls] == [WEATHER.name], f"it called {calls}")
        call = calls[0]
        expect(call.id and "city" in json.loads(call.arguments), f"it called {call}")
        result = ToolResult(call.id, call.name, "Snow.")
        text, _ = await ask(request(question, call, result, tools=(WEATHER,)))
        expect(text.strip(), "it said nothing of the result")

    async with loaded("llm", llm) as model:
        await follow(
            type(model).__name__,
            timeout,
            it_answers_after_being_primed,
            it_takes_a_history_as_calls_leave_it,
            calls_at_once_stay_apart,
            an_abandoned_request_leaves_nothing_behind,
            tool_calls_come_whole_and_their_results_are_taken,
        )


async def check_tts(tts: TTS | Fallback | str, *, timeout: float = TIMEOUT) -> None:
    """It is given English."""
    usual: dict[str, float] = {}

    def seconds(frames: Sequence[object]) -> float:
        audio = [frame for frame in frames if isinstance(frame, AudioFrame)]
        expect(len(audio) == len(frames), "it yielded something other than AudioFrame")
        expect(any(frame.samples.any() for frame in audio), "it gave no sound")
        return sum(frame.duration for frame in audio)

    async def say(text: str) -> float:
        return seconds([frame async for frame in model.synthesize(text)])

    async def says_as_before(text: str) -> None:
        took = await say(text)
        before = usual.get(text, took)
        expect(0.6 < took / before < 1.6, f"{text!r} took {took:.2f} s, and earlier {before:.2f} s")

    async def a_longer_text_gives_longer_sound() -> None:
        usual.update({SHORT: await say(SHORT), LONG: await say(LONG)})
        expect(1.5 * usual[SHORT] < usual[LONG] < 15, f"the seconds of sound were {usual}")

    async def odd_characters_are_no_error() -> None:
        await say('Zoë said "5 < 6 & more" — naïve?')

    async def calls_at_once_stay_apart() -> None:
        await asyncio.gather(says_as_before(LONG), says_as_before(SHORT))

    async def an_abandoned_speech_leaves_nothing_behind() -> None:
        await abandon(lambda: model.synthesize(LONG))
        await says_as_before(SHORT)

    async def a_stream_sounds_before_its_text_ends_and_times_its_words_in_order() -> None:
        if type(model).stream is TTS.stream:
            return
        sounding = asyncio.Event()

        async def text() -> AsyncIterator[str]:
            yield f"{SHORT} "
            await sounding.wait()
            yield f"{LONG} "

        frames, words = [], []
        async for item in model.stream(text()):
            if isinstance(item, Word):
                words.append(item)
            else:
                frames.append(item)
                sounding.set()
        total, starts = seconds(frames), [word.start for word in words]
        expect(total > usual.get(SHORT, 0) * 1.5, "it left out the second piece")
        in_span = all(0 <= word.start <= word.end <= total + 0.25 for word in words)
        expect(in_span and starts == sorted(starts), f"in {total:.2f} s of sound it timed {words}")

    async with loaded("tts", tts) as model:
        await follow(
            type(model).__name__,
            timeout,
            a_longer_text_gives_longer_sound,
            odd_characters_are_no_error,
            calls_at_once_stay_apart,
            an_abandoned_speech_leaves_nothing_behind,
            a_stream_sounds_before_its_text_ends_and_times_its_words_in_order,
        )
