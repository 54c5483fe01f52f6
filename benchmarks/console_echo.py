"""Does the agent hear itself? Its sound is fed back into the microphone through PulseAudio.

Run it from the project's root: `python -m benchmarks.console_echo --delay 120`.
"""

import argparse
import asyncio
import json
import os
from itertools import cycle, islice

import numpy as np

from tests.support.microphone_calls import OFFER, REPLIES, STORY, greeted, speaking_app, synthesise
from tests.support.pulse import RATE, pulse_server
from tests.support.recordings import recordings
from voiceagents_plugins import piper
from voiceagents_plugins.microphone import MicrophoneTransport
from voiceagents_plugins.microphone.transport import BUFFER


def measure_echo(played, heard):
    """The two recorders start apart but end together, to within their 20 ms of buffer."""
    count = min(len(played), len(heard), 5 * RATE)
    played, heard = (samples[-count:].astype(float) for samples in (played, heard))
    spectrum = np.fft.rfft(heard, 2 * count) * np.fft.rfft(played, 2 * count).conj()
    lag = np.fft.irfft(spectrum)[:RATE].argmax()
    gain = heard[lag:].std() / played[: count - lag].std()
    return {"echo_ms": round(lag / RATE * 1000), "echo_db": round(20 * np.log10(gain), 1)}


async def main(pulse, args):
    caller = piper.steady("en_US-john-medium")
    tuesday = await synthesise(caller, "Tuesday.")
    async with speaking_app() as app:
        await app.load()
        transport = MicrophoneTransport(buffer=args.buffer)
        async with greeted(app, transport) as call:
            async with pulse.recording() as played, pulse.recording("microphone") as heard:
                await call.say(REPLIES[0])
                result = measure_echo(played().samples, heard().samples)
            for reply in islice(cycle(REPLIES), 1, args.replies):
                await call.say(reply)
            result |= {
                "speeches": len(call.of("agent_message")),
                "pauses_for_echo": sum(e.state == "quiet" for e in call.of("user_state")),
                "self_interruptions": sum(e.interrupted for e in call.of("agent_message")),
                "turns_from_echo": call.heard,
            }
            await call.session.say(OFFER)
            result["option"] = await answer(call, pulse, tuesday)
            result["stops"] = []
            for _, stop in recordings("short/word-stop"):
                await call.begin(STORY, words=4)
                result["stops"].append(await answer(call, pulse, stop))
    print(json.dumps(result))


async def answer(call, pulse, audio):
    before = len(call.heard)
    await pulse.speak(audio)
    await asyncio.sleep(3.5)
    await call.session.interrupt()
    return " ".join(call.heard[before:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--delay", type=int, default=120, help="of the echo, in milliseconds")
    parser.add_argument("--replies", type=int, default=20)
    parser.add_argument("--buffer", type=float, default=BUFFER)
    args = parser.parse_args()
    with pulse_server() as pulse, pulse.echo(args.delay):
        os.environ.update(pulse.variables)
        asyncio.run(main(pulse, args))
