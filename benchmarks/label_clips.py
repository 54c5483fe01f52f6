"""Make recordings of one caller turn each into clips for the yardstick: label_clips.py FROM TO

The timings and words are model-labelled, by Silero and Whisper.
"""

import asyncio
import json
import sys
from pathlib import Path

import soundfile
from faster_whisper.vad import VadOptions, get_speech_timestamps

from voiceagents import AudioError, read_audio
from voiceagents.toolkit import LISTENING_RATE
from voiceagents_plugins import whisper

UNPADDED = VadOptions(min_silence_duration_ms=200, speech_pad_ms=0)


def label(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    stt, rows = whisper.STT(), []
    for path in sorted(file for file in source.rglob("*") if file.is_file()):
        try:
            audio = read_audio(path).mono()
        except AudioError as error:
            print(f"Left out: {error}", file=sys.stderr)
            continue
        spans = get_speech_timestamps(audio.to_float(), UNPADDED)
        edges = [span[edge] / LISTENING_RATE for span in spans for edge in ("start", "end")]
        if not edges:
            print(f"Left out: {path} has no speech.", file=sys.stderr)
            continue
        name = f"{len(rows):04}-{path.stem}.flac"
        soundfile.write(target / name, audio.samples, LISTENING_RATE)
        rows.append(
            {
                "file": name,
                "kind": "turn",
                "text": asyncio.run(stt.transcribe(audio)).text,
                "speech_start": edges[0],
                "speech_end": edges[-1],
                "pauses": list(zip(edges[1:-1:2], edges[2::2], strict=True)),
            }
        )
    (target / "manifest.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    label(*map(Path, sys.argv[1:]))
