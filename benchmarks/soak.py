"""Memory, threads, descriptors and tasks over many calls, then over one long call.

Silero, Smart Turn, Whisper and Piper are real, and the LLM is scripted. Guardrails check both
sides, and the store records each call with its audio. Time is virtual, so the waits between turns
cost nothing.
"""

import argparse
import asyncio
import gc
import logging
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from voiceagents import (
    Agent,
    AudioFrame,
    SensitiveNumbers,
    Store,
    ToolResult,
    Verdict,
    VoiceApp,
    handoff,
)
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time
from voiceagents_plugins import piper, silero, smart_turn, whisper

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--calls", type=int, default=500)
parser.add_argument("--minutes", type=float, default=60)
args = parser.parse_args()


def report(label):
    gc.collect()
    process = psutil.Process()
    print(
        f"{label:22} {process.memory_info().rss / 1e6:7.1f} MB {process.num_threads():3} threads "
        f"{process.num_fds():3} descriptors {len(asyncio.all_tasks()):3} tasks",
        flush=True,
    )


def look_up():
    return "free"


def no_promises(text):
    return Verdict.block("a promise") if "guarantee" in text else None


def respond(request):
    if request.tools and not isinstance(request.chat[-1], ToolResult):
        return call_tool(request.tools[0].name)
    return "Yes, we do."


async def soak(store):
    voice = piper.TTS()
    models = {
        "vad": silero.VAD(),
        "stt": whisper.STT("tiny", threads=1),
        "tts": voice,
        "turn_detector": smart_turn.TurnDetector(),
    }
    question = AudioFrame.join([frame async for frame in voice.synthesize("Do you have a table?")])
    checks = {
        "input_guardrails": [SensitiveNumbers(), no_promises],
        "output_guardrails": [SensitiveNumbers(), no_promises],
    }
    agent = Agent(tools=handoff(Agent(tools=look_up, **checks)), **checks)
    app = VoiceApp(agent, observers=[store.recorder(audio=True)], after_call=lambda call: None)
    for number in range(1, args.calls + 1):
        async with Simulation(app, llm=ScriptedLLM(respond), **models) as call:
            await call.play(question)
            await call.until_speaking()
            if number % 3 == 0:
                await call.until_done()
            elif number % 3 == 1:
                await call.session.close()
        if number % max(1, args.calls // 5) == 0:
            report(f"after {number} calls")

    hiss = AudioFrame(np.random.default_rng(0).normal(0, 10, 10 * 16_000).astype(np.int16), 16_000)
    llm = ScriptedLLM(respond)
    async with Simulation(app, llm=llm, **models) as call:
        for sixth in range(1, 7):
            while call.now < args.minutes * 10 * sixth:
                await call.play(question)
                await call.play(hiss)
                call.forget()
                llm.requests.clear()
            report(f"{call.now / 60:.0f} minutes into a call")
    print(len(call.transcript), "messages")
    report("after it")


@on_virtual_time
async def main():
    with TemporaryDirectory() as folder:
        async with Store(f"sqlite:///{folder}/soak.db") as store:
            await soak(store)
            print((await store.calls.list()).total, "calls recorded")


logging.basicConfig()
main()
