"""voiceagents behind the yardstick's contract, with the public API and default turn settings."""

import argparse
import os

import uvloop

from voiceagents import Agent, VoiceApp, serve

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--profile", choices=["hosted", "streaming", "local"], default="hosted")
args = parser.parse_args()

local = args.profile == "local"
hosted_stt = "deepgram" if args.profile == "streaming" else "openai"
app = VoiceApp(
    Agent(instructions="You are a voice assistant."),
    stt=f"whisper:{os.environ['YARDSTICK_WHISPER']}" if local else hosted_stt,
    llm="openai",
    tts=f"piper:{os.environ['YARDSTICK_PIPER']}" if local else "openai",
)
if __name__ == "__main__":
    uvloop.run(serve(app, port=args.port))
