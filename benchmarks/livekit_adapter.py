"""What the adapter adds to a LiveKit plugin's time to its first output, on loopback servers.

.venv/plugins/bin/python -m benchmarks.livekit_adapter    # after `make test-plugins`
"""

import asyncio
import time
from contextlib import aclosing
from statistics import median

import numpy as np
from livekit.agents import llm, stt
from livekit.agents.utils import http_context

from tests.support.livekit_guests import LLMS, RECOGNISERS, VOICES
from tests.support.loopback import speech
from voiceagents import AudioFrame, ChatContext, ChatMessage, ChatRequest
from voiceagents_plugins.livekit_agents import LLM, STT, TTS
from voiceagents_plugins.livekit_agents.stream import their_frame

RUNS = 30
TEXT = "What is the capital of France?"
SAID = AudioFrame.join([speech("hello"), AudioFrame(np.zeros(19_200, np.int16), 16_000)])


async def until_first(items, wanted=lambda item: True, began=None):
    began, took = began or time.perf_counter(), None
    async for item in items:
        if took is None and wanted(item):
            took = time.perf_counter() - began
    return took


async def write(plugin, ours):
    began = time.perf_counter()
    if ours:
        return await until_first(
            ours.generate(ChatRequest(ChatContext([ChatMessage("user", TEXT)])))
        )
    chat = llm.ChatContext([llm.ChatMessage(role="user", content=[TEXT])])
    async with plugin.chat(chat_ctx=chat) as stream:
        return await until_first(stream, lambda chunk: chunk.has_response(), began)


async def speak(plugin, ours):
    began = time.perf_counter()
    if ours:
        return await until_first(ours.synthesize(TEXT))
    async with plugin.stream() as stream:
        stream.push_text(TEXT)
        stream.end_input()
        return await until_first(stream, began=began)


async def hear(plugin, ours):
    """From audio on an open stream to its final transcript."""
    stream = ours.open_stream() if ours else plugin.stream()

    async def final():
        if ours:
            async with aclosing(stream.transcripts()) as parts:
                return await anext(part async for part in parts if part.final)
        return await anext(
            e async for e in stream if e.type is stt.SpeechEventType.FINAL_TRANSCRIPT
        )

    async with aclosing(stream):
        done = []
        reading = asyncio.create_task(final())
        await asyncio.sleep(0.05)
        began = time.perf_counter()
        stream.push(SAID) if ours else stream.push_frame(their_frame(SAID))
        if plugin.capabilities.manual_flush:
            stream.flush()
        reading.add_done_callback(lambda _: done.append(time.perf_counter()))
        await reading
    return done[0] - began


async def main():
    print("| Plugin | Alone, ms | Adapted, ms | Added at the median, ms |\n|---|--:|--:|--:|")
    for adapter, servers, ask in (
        (LLM, LLMS, write),
        (TTS, VOICES, speak),
        (STT, RECOGNISERS, hear),
    ):
        for name, serve in servers.items():
            async with (
                serve() as (_, plugin),
                aclosing(adapter(plugin)) as ours,
                http_context.open(),
            ):
                await ours.load()
                pairs = [(await ask(plugin, None), await ask(plugin, ours)) for _ in range(RUNS)]
            alone, adapted = (1000 * median(each) for each in zip(*pairs, strict=True))
            print(
                f"| {name} {adapter.__name__} | {alone:.1f} | {adapted:.1f} |",
                f"{adapted - alone:.1f} |",
            )


if __name__ == "__main__":
    asyncio.run(main())
