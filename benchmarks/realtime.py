"""The framework's own share of a speech-to-speech reply's latency, beside LiveKit Agents.

Both talk to the yardstick's stand-in for OpenAI's Realtime API, which takes a fixed time to give
its first sound. The share is the rest: ending the turn, and moving the sound. For voiceagents it
includes the wait for a streaming recogniser, which LiveKit Agents does without. But voiceagents
asks for a draft before the turn has ended, so the responses that each asks for are shown too.

The stand-in has no turn detection, so LiveKit Agents uses its own. By default it would leave that
to OpenAI, and that is not measured here.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from yardstick.providers import REALTIME_FIRST_SOUND

HERE = Path(__file__).resolve().parent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder of labelled clips")
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--parallel", type=int, default=5, help="calls to share the turns")
    parser.add_argument("--bots", nargs="+", help="only these, such as voiceagents livekit")
    parser.add_argument("--peers", type=Path, default=HERE.parent / ".bench/peers")
    parser.add_argument("--results", type=Path, default=HERE.parent / ".bench")
    args = parser.parse_args()
    args.results.mkdir(parents=True, exist_ok=True)
    python = args.peers.absolute() / "livekit/bin/python"
    if not python.exists():
        sys.exit(f"{python} is missing. Run yardstick/peers/make_venvs.sh {args.peers} first.")
    peer = [python, HERE / "yardstick/peers/livekit_bot.py", "--setting"]
    bots = {
        "voiceagents": [sys.executable, HERE / "bot.py"],
        "livekit-tuned": [*peer, "tuned"],
        "livekit": [*peer, "default"],
    }
    lines = ["bot            own p50 ms  own p90 ms  cut-ins  missed  whole turn  responses a turn"]
    for bot in args.bots or bots:
        saved = args.results.resolve() / f"realtime-{bot}.json"
        how = ["--profile", "realtime", "--turns", args.turns, "--parallel", args.parallel]
        where = ["--data", args.clips.resolve(), "--label", bot, "--json", saved]
        command = [sys.executable, "-m", "yardstick", "turns", *how, *where, "--", *bots[bot]]
        subprocess.run(list(map(str, command)), cwd=HERE, check=True)
        (row,) = json.loads(saved.read_text())["summary"]["turns"]
        p50, p90 = (
            "-" if ms is None else round(ms - 1000 * REALTIME_FIRST_SOUND)
            for ms in (row["p50 ms"], row["p90 ms"])
        )
        counts = f"{row['cut-ins']:>9}{row['missed']:>8}{row['whole turn']:>12}"
        responses = row["STT/LLM/TTS per turn"].split("/")[1]
        lines.append(f"{bot:14}{p50:>11}{p90:>12}{counts}{responses:>18}")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
