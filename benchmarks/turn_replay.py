"""Latency against cut-ins for each turn preset: python benchmarks/turn_replay.py CLIPS

Each clip is one call on virtual time, through the real VAD, turn detector and turn machine. The
other models take the yardstick's delays, and the recogniser closes each stretch with a full stop
as its streaming one does. Every other caller interrupts the agent, as there. To judge the turn
model, give it speakers that it was not trained on: training/README.md names them.
"""

import argparse
import asyncio
import json
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
from yardstick import providers
from yardstick.caller import NOISE
from yardstick.clips import RATE, load_clips
from yardstick.report import percentile
from yardstick.transcriber import sentence

from voiceagents import STT, VAD, Agent, AudioFrame, Transcript, TurnDetector, TurnOptions
from voiceagents.testing import ScriptedLLM, SimulatedTTS, Simulation, on_virtual_time
from voiceagents.turns.options import PRESETS
from voiceagents_plugins import silero, smart_turn, whisper

LEAD, TAIL = 1.1, 4.0  # seconds of line noise around a clip
PREDICTION_SECONDS = 0.025


def remembered(work):
    """The settings differ in when they act, and mostly show the models the same audio."""
    results = {}

    async def recall(audio):
        if (key := hash(audio.samples.tobytes())) not in results:
            results[key] = await work(audio)
        return results[key]

    return recall


class Detector(TurnDetector):
    def __init__(self):
        self._predict = remembered(smart_turn.TurnDetector().predict)
        self.asked = 0

    async def predict(self, audio):
        self.asked += 1
        await asyncio.sleep(PREDICTION_SECONDS)
        return await self._predict(audio)


class Whispered(STT):
    def __init__(self):
        self._transcribe = remembered(whisper.STT().transcribe)

    async def transcribe(self, audio):
        await asyncio.sleep(providers.STT_DELAY)
        return await self._transcribe(audio)


class Labelled(STT):
    """The words that have been spoken since it was last asked."""

    rehear_seconds = 0.0

    def __init__(self):
        self.coming = []

    async def transcribe(self, audio):
        now, words = asyncio.get_running_loop().time(), []
        while self.coming and self.coming[0][0] <= now:
            words.append(self.coming.pop(0)[1])
        await asyncio.sleep(providers.STT_DELAY)
        return Transcript(sentence(words))


class Scores(VAD):
    """One clip's, worked out once. They count from when it begins."""

    def __init__(self, scores):
        self._scores = scores
        self._coming = iter(())

    def begin(self):
        self._coming = iter(self._scores)

    def scorer(self):
        async def score(_):
            return next(self._coming, 0.0)

        return score


async def replay(clip, audio, prompt, interrupts, *, vad, stt, **options):
    llm = ScriptedLLM(
        lambda request: providers.reply_to(request.chat.last_user_text),
        delay=providers.LLM_FIRST_TOKEN,
        token_delay=1 / providers.LLM_TOKENS_PER_SECOND,
    )
    tts, labelled = SimulatedTTS(delay=providers.TTS_FIRST_BYTE), Labelled()
    options |= {"llm": llm, "tts": tts, "vad": vad, "stt": stt or labelled}
    async with Simulation(Agent(), **options) as call:
        call.session.say(prompt)
        if not interrupts:
            await call.until_done()
        origin, clock = call.now + LEAD, asyncio.get_running_loop().time() + LEAD
        labelled.coming = [(clock + t, w) for t, w in zip(clip.word_times, clip.words, strict=True)]
        vad.begin()
        await call.play(AudioFrame(audio, RATE))
    began, ended = origin + clip.start, origin + clip.end
    talked_over = any(start < ended < end for start, end in call.sounds)
    reply = next((start for start, _ in call.sounds if start >= ended), None)
    said = " ".join(text for role, text in call.transcript if role == "user")
    return {
        "latency": 1000 * (reply - ended) if reply and not talked_over else None,
        "cut_in": talked_over or any(began <= start < ended for start, _ in call.sounds),
        "whole": providers.plain_words(said) == providers.plain_words(" ".join(clip.words)),
        "requests": len(llm.requests),
    }


@on_virtual_time
async def replay_all(clips, prompts, settings, stt, detector):
    vad, turns = silero.VAD(), {name: [] for name in settings}
    for number, clip in enumerate(clips):
        speech = np.pad(clip.pcm.astype(np.int32), (round(LEAD * RATE), round(TAIL * RATE)))
        audio = (speech + np.resize(NOISE, len(speech))).clip(-32768, 32767).astype(np.int16)
        score, windows = vad.scorer(), audio[: len(audio) // VAD.window * VAD.window]
        scores = [await score(window) for window in windows.reshape(-1, VAD.window)]
        own = prompts.get(clip.name)
        prompt = own or providers.REPLIES[number // 2 % len(providers.REPLIES)]
        for name, options in settings.items():
            models = {"vad": Scores(scores), "stt": stt, "turn_detector": detector}
            before = detector.asked if detector else 0
            turn = await replay(clip, audio, prompt, number % 2 and not own, turn=options, **models)
            turns[name].append(turn | {"verdicts": detector.asked - before if detector else 0})
    return turns


def figures(turns):
    latencies = [turn["latency"] for turn in turns if turn["latency"] is not None]
    return {
        "turns": len(turns),
        "p50 ms": percentile(latencies, 0.5),
        "mean ms": round(fmean(latencies)),
        "p90 ms": percentile(latencies, 0.9),
        "cut-ins": sum(turn["cut_in"] for turn in turns),
    }


def costs(turns):
    return {
        "word for word": sum(turn["whole"] for turn in turns),
        "LLM requests": round(fmean(turn["requests"] for turn in turns), 2),
        "verdicts": round(fmean(turn["verdicts"] for turn in turns), 2),
    }


def measured_in(files):
    """The yardstick's turns by bot. Like it, this times no reply to part of a turn."""
    bots = {}
    for run in (run for file in files for run in json.loads(file.read_text())["runs"]):
        bots.setdefault(run["label"], []).extend(
            turn | {"latency": None} if turn["whole"] is False else turn for turn in run["turns"]
        )
    return bots


def plot(replayed, measured, path):
    from matplotlib.figure import Figure

    figure = Figure((7, 4.5), layout="constrained")
    axes = figure.subplots()
    ours = {bot: turns for bot, turns in measured.items() if bot.startswith("voiceagents")}
    for group, style, label in (
        ({name: replayed[name] for name in PRESETS}, "C0o-", "our presets, replayed"),
        (ours, "C2*", "ours, measured"),
        ({bot: turns for bot, turns in measured.items() if bot not in ours}, "C3s", "peers"),
    ):
        rows = {name: figures(turns) for name, turns in group.items()}
        points = {n: (100 * r["cut-ins"] / r["turns"], r["mean ms"]) for n, r in rows.items()}
        if points:
            axes.plot(*zip(*points.values(), strict=True), style, label=label)
        for name, point in points.items():
            axes.annotate(name, point, (5, 3), textcoords="offset points", fontsize=8)
    axes.set(xlabel="Turns with a cut-in, %", ylabel="Mean latency, ms")
    axes.margins(0.2)
    axes.legend(fontsize=8)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("clips", type=Path, help="a folder with a manifest.jsonl")
    add("--whisper", action="store_true", help="its words, and not the labels'")
    add("--prompts", action="store_true", help="the agent first says the manifest's prompt")
    add("--no-detector", action="store_true", help="go by the words alone")
    add("--costs", type=float, nargs="*", default=[], help="more values of cut_in_cost to try")
    add("--plot", type=Path, help="a picture to write")
    add("--beside", type=Path, nargs="*", default=[], help="yardstick results on the same clips")
    args = parser.parse_args()
    rows = map(json.loads, (args.clips / "manifest.jsonl").read_text().splitlines())
    prompts = {row["file"]: row.get("prompt") for row in rows if args.prompts}
    settings = {name: TurnOptions.preset(name) for name in PRESETS}
    settings |= {f"cost {c:g}": replace(settings["balanced"], cut_in_cost=c) for c in args.costs}
    models = Whispered() if args.whisper else None, None if args.no_detector else Detector()
    turns = replay_all(load_clips(args.clips, ["turn"], max_seconds=12), prompts, settings, *models)
    table = {name: figures(each) | costs(each) for name, each in turns.items()}
    print("| setting |", " | ".join(table["balanced"]), "|")
    for name, row in table.items():
        print(f"| {name} |", " | ".join(map(str, row.values())), "|")
    if args.plot:
        plot(turns, measured_in(args.beside), args.plot)


if __name__ == "__main__":
    main()
