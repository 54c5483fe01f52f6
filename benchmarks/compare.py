"""Measure voiceagents, LiveKit Agents and Pipecat back to back, on a folder of clips.

A folder with no manifest.jsonl is taken to hold recordings of one English turn each, and is
labelled first. The streaming parts play --natural, if it is given. The peers are installed into
--peers, which needs uv.
"""

import argparse
import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from label_clips import label
from yardstick.clips import load_clips

from voiceagents import Agent, VoiceApp
from voiceagents_plugins import whisper
from voiceagents_plugins._files import model_file

HERE = Path(__file__).resolve().parent
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PARTS = ("streaming", "streaming-voice", "hosted", "local", "load", "load-streaming", "replay")
OUR_LEVELS = (1, 25, 50, 75, 100, 125, 150, 200)
PEER_LEVELS = (1, 5, 10, 15, 20, 30)


def run(*command):
    return subprocess.run([sys.executable, *map(str, command)], cwd=HERE, check=False)


def bots(peers):
    yield "voiceagents", [sys.executable, HERE / "bot.py"]
    for peer in ("livekit", "pipecat"):
        script = [peers / peer / "bin/python", HERE / f"yardstick/peers/{peer}_bot.py"]
        yield f"{peer}-tuned", [*script, "--setting", "tuned"]
        yield peer, [*script, "--setting", "default"]


def prepare(peers, results):
    """The bots run offline, so every model is fetched now."""
    if not all((peers / peer / "bin/python").exists() for peer in ("livekit", "pipecat")):
        environment = os.environ | {"UV_COMPILE_BYTECODE": "1"}  # or their start-up would pay
        subprocess.run(
            ["sh", HERE / "yardstick/peers/make_venvs.sh", peers], check=True, env=environment
        )
    for name in (VOICE, f"{VOICE}.json"):  # the peers want plain files, side by side
        shutil.copyfile(model_file("rhasspy/piper-voices", name), results / Path(name).name)
    os.environ["YARDSTICK_PIPER"] = voice = str(results / Path(VOICE).name)
    os.environ["YARDSTICK_WHISPER"] = folder = str(whisper.model_folder())
    asyncio.run(VoiceApp(Agent(), llm=None, stt=f"whisper:{folder}", tts=f"piper:{voice}").load())


def labelled(folder, scratch):
    """A folder of labelled clips, and how many turns the yardstick can play from it."""
    if not (clips := folder.resolve()).is_dir():
        sys.exit(f"{folder} is not a folder. Name one that holds recordings.")
    if not (clips / "manifest.jsonl").exists():
        label(clips, clips := scratch)
    if not (count := len(load_clips(clips, ["turn"], max_seconds=12))):
        sys.exit(f"{folder} has no English turn of up to 12 s.")
    return clips, count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--natural", type=Path, help="a folder of turns from real conversations")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--bots", nargs="+", help="only these, such as voiceagents pipecat-tuned")
    parser.add_argument("--local-turns", type=int, default=26, help="these go one at a time")
    parser.add_argument("--parallel", type=int, default=4, help="calls at once, except in local")
    parser.add_argument("--peers", type=Path, default=HERE.parent / ".bench/peers")
    parser.add_argument("--results", type=Path, default=HERE.parent / ".bench")
    args = parser.parse_args()
    peers, results = args.peers.resolve(), args.results.resolve()
    results.mkdir(parents=True, exist_ok=True)
    scripted = labelled(args.clips, results / "clips")
    natural = labelled(args.natural, results / "natural") if args.natural else scripted
    prepare(peers, results)

    def options(part, bot, count):
        if part.startswith("load"):
            levels = OUR_LEVELS if bot == "voiceagents" else PEER_LEVELS
            return ["load", "--profile", part.partition("-")[2] or "hosted", "--calls", *levels]
        turns = min(count, args.local_turns) if part == "local" else count
        parallel = 1 if part == "local" else min(count, args.parallel)
        return ["turns", "--profile", part, "--turns", turns, "--parallel", parallel]

    failed = False
    for part in args.parts:
        clips, count = natural if part.startswith(("streaming", "replay")) else scripted
        if part == "replay":
            files = (results / f"streaming-{bot}.json" for bot, _ in bots(peers))
            beside = ["--beside", *filter(Path.exists, files)]
            done = run("turn_replay.py", clips, "--plot", results / "turns.png", *beside)
            failed |= bool(done.returncode)
            continue
        for bot, command in bots(peers):
            if bot in (args.bots or [bot]):
                where = ["--data", clips, "--label", bot, "--json", results / f"{part}-{bot}.json"]
                limit = ["--time-limit", 300 + 20 * count]
                how = options(part, bot, count)
                done = run("-m", "yardstick", *how, *where, *limit, "--", *command)
                failed |= bool(done.returncode)
    if measured := sorted(results.glob("*-*.json")):
        run("-m", "yardstick", "table", *(f for f in measured if f.name.startswith(PARTS)))
    sys.exit(failed)


if __name__ == "__main__":
    main()
