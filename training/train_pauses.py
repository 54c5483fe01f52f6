"""Fit the pause model: python training/train_pauses.py CLIPS [CLIPS ...]

Each folder holds recorded turns and a manifest, as for the yardstick. Train the text model first.
"""

import argparse
import asyncio
import json
import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from scipy.special import ndtr
from sklearn.linear_model import LogisticRegression

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

from yardstick.caller import NOISE
from yardstick.clips import RATE, load_clips

from voiceagents import AudioFrame
from voiceagents.turns import pause_model
from voiceagents.turns.cues import words_of
from voiceagents.turns.pause_model import STEP, Evidence, PauseModel
from voiceagents.turns.text_model import TextModel
from voiceagents_plugins import smart_turn, whisper

# Seconds of silence. A call notices a pause a little late.
SHORTEST, TRANSCRIBED, ASKED = 0.3, 0.1, (0.32, 0.36)
HORIZON = 4.0
BLUR = 0.15  # of a pause's length, to smooth a few hundred of them into a curve
FILLERS = {"um", "uh", "ah", "mmm", "hmm"}


async def pauses_of(clip, prompt, text_model, detector, stt):
    """Each silence as several recognisers would tell it, and its length: None for the last."""
    speech = np.pad(clip.pcm.astype(np.int32), (RATE // 4, RATE))
    sound = (speech + np.resize(NOISE, len(speech))).clip(-32768, 32767).astype(np.int16)
    longest = 0.0
    for (_, since), (resumed, _) in zip(clip.voiced, [*clip.voiced[1:], (None, None)], strict=True):
        length = resumed and resumed - since
        if length is None or length >= SHORTEST:
            heard, *asked = (
                AudioFrame(sound[: RATE // 4 + round(RATE * (since + min(s, length or s)))], RATE)
                for s in (TRANSCRIBED, *ASKED)
            )
            whispered = (await stt.transcribe(heard)).text
            timed = zip(clip.words, clip.word_times, strict=True)
            texts = [whispered, " ".join(w for w in words_of(whispered) if w not in FILLERS)]
            if clip.has_text:
                texts.append(" ".join(w for w, at in timed if at <= since).rstrip(",;:.?!") + ".")
            verdicts = [await detector.predict(audio) for audio in asked]
            known = Evidence(turn_seconds=since - clip.start, longest_pause=longest)
            versions = [
                replace(known, text=text, reading=text_model.read(text, told), verdict=verdict)
                for text in texts
                for told, verdict in zip((prompt, ""), verdicts, strict=True)
            ]
            yield versions, length
        longest = max(longest, length or 0.0)


async def gather(folders):
    models, pauses = (TextModel.load(), smart_turn.TurnDetector(), whisper.STT()), []
    for folder in folders:
        rows = map(json.loads, (folder / "manifest.jsonl").read_text().splitlines())
        prompts = {row["file"]: row.get("prompt") or "" for row in rows}
        for clip in load_clips(folder, ["turn"], max_seconds=60):
            pauses += [pause async for pause in pauses_of(clip, prompts[clip.name], *models)]
    return pauses


def fit_weights(pauses, without):
    examples = [
        (replace(evidence, **dict.fromkeys(without)), length is None, 1 / len(versions))
        for versions, length in pauses
        for evidence in versions
        if evidence.reading or "reading" in without
    ]
    evidence, over, shares = zip(*examples, strict=True)
    names = [name for name in evidence[0].features() if name != "bias"]
    table = [[features[name] for name in names] for features in map(Evidence.features, evidence)]
    fitted = LogisticRegression(max_iter=1000).fit(table, over, shares)
    weights = zip(["bias", *names], [*fitted.intercept_, *fitted.coef_[0]], strict=True)
    return evidence[0].kind, {name: round(float(weight), 3) for name, weight in weights}


def fit(pauses):
    missing = [(), ("verdict",), ("reading",), ("reading", "verdict")]
    lengths = np.array([length for _, length in pauses if length])
    times = np.arange(0, HORIZON + STEP / 2, STEP).clip(1e-3)
    lasting = ndtr(np.log(lengths / times[:, None]) / BLUR).mean(1)
    weights = dict(fit_weights(pauses, without) for without in missing)
    print(f"{len(pauses) - len(lengths)} ends and {len(lengths)} pauses")
    return PauseModel(weights, lasting.round(4).tolist())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="+")
    model = fit(asyncio.run(gather(parser.parse_args().clips)))
    Path(pause_model.__file__).with_suffix(".json").write_text(json.dumps(asdict(model)) + "\n")


if __name__ == "__main__":
    main()
