"""Models whose words are pitches, which survive Opus. It is also an app file for the commands."""

import numpy as np

from voiceagents import STT, VAD, Agent, AudioFrame, Transcript, TurnOptions, VoiceApp
from voiceagents.testing import ScriptedLLM, SimulatedTTS

RATE = 16_000
PITCHES = {"hello": 400, "story": 700, "stop": 1000, "bye": 1300, "ringing": 1600, "beep": 1900}
BLOCK = 320
AUDIBLE = 500

GREETING = "Welcome."
STORY = "Once upon a time there was a very long story. " * 12 + "The end."
REPLIES = {"hello": "Hi there.", "story": STORY, "stop": "Stopped.", "": "Noted."}


def tone(word, seconds=0.5):
    time = np.arange(round(seconds * RATE)) / RATE
    return (8000 * np.sin(2 * np.pi * PITCHES[word] * time)).astype(np.int16)


def pitches(samples):
    """The word in each loud block."""
    for block in samples[: len(samples) // BLOCK * BLOCK].reshape(-1, BLOCK):
        if block.std() > AUDIBLE:
            pitch = np.abs(np.fft.rfft(block)).argmax() * RATE / BLOCK
            yield min(PITCHES, key=lambda word: abs(PITCHES[word] - pitch))


class LoudnessVAD(VAD):
    def scorer(self):
        async def score(window):
            return float(window.std() > AUDIBLE)

        return score


class ToneSTT(STT):
    async def transcribe(self, audio):
        blocks = list(pitches(audio.samples))
        return Transcript(" ".join(w for w in dict.fromkeys(blocks) if blocks.count(w) > 3))


class ToneTTS(SimulatedTTS):
    """Beeps for as long as the text would take; the word "Bye" has its own pitch."""

    async def synthesize(self, text):
        yield AudioFrame(tone("bye" if "Bye" in text else "beep", 0.04 * len(text)), RATE)


async def greet(ctx):
    ctx.say(GREETING)


def tone_app(agent=None, replies=REPLIES, **options):
    return VoiceApp(
        agent or Agent(on_enter=greet),
        vad=LoudnessVAD(),
        stt=ToneSTT(),
        llm=ScriptedLLM(replies, delay=0, token_delay=0),
        tts=ToneTTS(),
        turn_detector=None,
        **({"turn": TurnOptions(timer_delay=0.5)} | options),
    )


app = tone_app()
