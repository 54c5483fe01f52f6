"""voiceagents behind the yardstick's contract, with the public API and default turn settings.

It takes every call, since the yardstick finds a bot's capacity by going past it, and stops at a
refusal. `--admission` gives the server's defaults instead, which overload.py measures.
"""

import argparse
import os

import uvloop

from voiceagents import Agent, ServerLimits, VoiceApp, serve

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
parser.add_argument("--admission", action="store_true", help="refuse calls that would be late")
args = parser.parse_args()
serving = {} if args.admission else {"admission": False, "limits": ServerLimits(calls=10_000)}

stt, tts = (name.format_map(os.environ) for name in PROFILES[args.profile])
brain = {"realtime" if args.profile == "realtime" else "llm": "openai"}
app = VoiceApp(Agent(instructions="You are a voice assistant."), stt=stt, tts=tts, **brain)
if __name__ == "__main__":
    uvloop.run(serve(app, port=args.port, **serving))
