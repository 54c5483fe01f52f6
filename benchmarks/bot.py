"""voiceagents behind the yardstick's contract, with the public API and default turn settings."""

import argparse
import os

import uvloop

from voiceagents import Agent, VoiceApp, serve

PROFILES = {
    "hosted": ("openai", "openai"),
    "streaming": ("deepgram", "openai"),
    "streaming-voice": ("deepgram", "cartesia"),
    "realtime": ("deepgram", "cartesia"),
    "local": ("whisper:{YARDSTICK_WHISPER}", "piper:{YARDSTICK_PIPER}"),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--profile", choices=PROFILES, default="hosted")
args = parser.parse_args()

stt, tts = (name.format_map(os.environ) for name in PROFILES[args.profile])
brain = {"realtime" if args.profile == "realtime" else "llm": "openai"}
app = VoiceApp(Agent(instructions="You are a voice assistant."), stt=stt, tts=tts, **brain)
if __name__ == "__main__":
    uvloop.run(serve(app, port=args.port))
