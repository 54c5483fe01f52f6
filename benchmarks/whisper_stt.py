"""The Whisper plugin beside stock faster-whisper, on the same weights, clips and threads.

    python benchmarks/whisper_stt.py SPEECH_FOLDER [PREFIX ...] [--ways stock,session]

The folder has a manifest.jsonl; each prefix selects its files that start so. `stream` plays each
clip in real time as a session does, and is timed from the end of the input to the final text.
`session` gives what reached the history of a call with default settings. It runs on virtual time,
so it is not timed. `--keep FILE` saves stock's transcripts, which are slow, for the next run.
"""

import argparse
import asyncio
import json
import re
import time
from pathlib import Path

import jiwer
import numpy as np
import soundfile
from faster_whisper import WhisperModel

from voiceagents import Agent, AudioFrame
from voiceagents.testing import ScriptedLLM, Simulation, on_virtual_time
from voiceagents.toolkit import LISTENING_RATE
from voiceagents_plugins import silero, smart_turn, whisper
from voiceagents_plugins._cores import model_threads

GROUPS = ["read/libri", "read/fleurs", "read/learner", "short/", "turns/", "noise/"]
FRAME = 512
PRE_ROLL_SECONDS = 0.4
SILENCE_SECONDS = 0.1
LINE_NOISE = 10  # as in the yardstick
HESITATIONS = {"uh", "um", "uhm", "umm", "hmm", "mm"}  # references leave out some of them
HEARING = {"vad": silero.VAD(), "turn_detector": smart_turn.TurnDetector()}
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def words(text):
    """Without case, punctuation or "um", and with digits spelled as the references have them."""
    spelled = re.sub(r"[0-9]", lambda digit: f" {DIGITS[int(digit[0])]} ", text.lower())
    return [word for word in re.findall(r"[\w']+", spelled) if word not in HESITATIONS]


def loops(text, reference):
    said, written = words(reference), words(text)
    return len(written) > len(said) and len(written) >= 2 * len(set(written))


async def stock(model, row, audio):
    start = time.perf_counter()
    segments, _ = model.transcribe(audio.to_float(), language=row["language"] or "en")
    return "".join(segment.text for segment in segments), time.perf_counter() - start


async def transcribe(stt, row, audio):
    start = time.perf_counter()
    return (await stt.transcribe(audio)).text, time.perf_counter() - start


async def stream(stt, row, audio):
    """The labelled end of speech stands in for the session's VAD."""
    onset = int((row["speech_start"] or 0) * LISTENING_RATE)
    first = max(0, onset - int(PRE_ROLL_SECONDS * LISTENING_RATE))
    last = int(((row["speech_end"] or audio.duration) + SILENCE_SECONDS) * LISTENING_RATE)
    samples = np.pad(audio.samples, (0, LISTENING_RATE))
    ended = start = time.perf_counter()

    async def frames():
        nonlocal ended
        for at in range(first, last, FRAME):
            await asyncio.sleep(start + (at + FRAME - onset) / LISTENING_RATE - time.perf_counter())
            yield AudioFrame(samples[at : at + FRAME], LISTENING_RATE)
        ended = time.perf_counter()

    transcripts = [transcript async for transcript in stt.for_call().stream(frames())]
    return transcripts[-1].text, time.perf_counter() - ended


async def session(stt, row, audio):
    @on_virtual_time
    async def call():
        samples = np.pad(audio.samples, (LISTENING_RATE, 3 * LISTENING_RATE))
        noisy = samples + np.random.default_rng(0).normal(0, LINE_NOISE, len(samples))
        llm = ScriptedLLM(lambda _: "Thank you. What else?", delay=0.25)
        async with Simulation(Agent(), llm=llm, stt=stt, **HEARING) as call:
            await call.play(AudioFrame.from_float(noisy / 32768, LISTENING_RATE))
            await call.until_done()
        return " ".join(text for role, text in call.transcript if role == "user")

    return await asyncio.to_thread(call), np.nan


def summary(rows, texts, seconds):
    p50, p90 = np.percentile(seconds, [50, 90]) * 1000
    line = f"p50 {p50:5.0f} ms  p90 {p90:5.0f} ms  with text {sum(map(bool, texts))}/{len(rows)}"
    known = [(row["text"], text) for row, text in zip(rows, texts, strict=True) if row["text"]]
    if known:
        said, written = (
            [" ".join(words(text)) for text in side] for side in zip(*known, strict=True)
        )
        line += f"  word errors {jiwer.wer(said, written):.1%} of {len(' '.join(said).split())}"
        line += f"  loops {sum(loops(text, reference) for reference, text in known)}"
    return line


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("prefixes", nargs="*", default=GROUPS)
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--ways", default="stock,transcribe,stream,session")
    parser.add_argument("--keep", type=Path, help="a JSON file of stock's results")
    parser.add_argument("--clips", default=":", help="a slice of each group, such as 0:20 or ::4")
    parser.add_argument("--texts", action="store_true", help="print every transcript")
    options = parser.parse_args()
    manifest = [*map(json.loads, (options.speech / "manifest.jsonl").read_text().splitlines())]
    chosen = slice(*(int(part) if part else None for part in options.clips.split(":")))
    models = {}
    kept = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}

    async def model_for(way, row):
        key = "stock" if way is stock else row["language"] or "en"
        if key not in models and way is stock:
            folder = str(whisper.model_folder(options.model))
            models[key] = WhisperModel(
                folder, "cpu", compute_type="int8", cpu_threads=model_threads()
            )
            await stock(models[key], row, AudioFrame(np.zeros(FRAME, np.int16), LISTENING_RATE))
        elif key not in models:
            models[key] = whisper.STT(options.model, language=key, device="cpu")
            await models[key].load()
        return models[key]

    for prefix in options.prefixes:
        rows = [row for row in manifest if row["file"].startswith(prefix)][chosen]
        ways = (stock, transcribe, stream, session)
        results = {way: [] for way in ways if way.__name__ in options.ways}
        for row in rows:
            audio = AudioFrame(*soundfile.read(options.speech / row["file"], dtype="int16"))
            for way in results:  # clip by clip, so that a busy spell slows every way alike
                key = f"{options.model} {row['file']}"
                if way is stock and key in kept:
                    text, seconds = kept[key]
                else:
                    model = await model_for(way, row)
                    text, seconds = await way(model, row, audio.convert(LISTENING_RATE))
                if way is stock and options.keep:
                    kept[key] = text, seconds
                    options.keep.write_text(json.dumps(kept))
                results[way].append((text.strip(), seconds))
                if options.texts:
                    print(f"  {row['file']}  {way.__name__}  {seconds * 1000:.0f} ms  {text!r}")
        for way, pairs in results.items():
            print(f"{prefix:13} {way.__name__:10} {summary(rows, *zip(*pairs, strict=True))}")


if __name__ == "__main__":
    asyncio.run(main())
