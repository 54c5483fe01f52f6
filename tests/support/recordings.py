"""Real recordings, which are not part of the project: tests that need them skip without them."""

import json
import os
from pathlib import Path

import pytest
import soundfile

from voiceagents import AudioFrame

FOLDER = Path(os.environ.get("VOICEAGENTS_SPEECH", Path(__file__).parents[3] / "shared" / "speech"))


def recordings(prefix):
    """The manifest's rows whose file starts with `prefix`, each with its audio."""
    if not (FOLDER / "manifest.jsonl").exists():
        pytest.skip("no recordings: set VOICEAGENTS_SPEECH to a folder with a manifest.jsonl")
    rows = map(json.loads, (FOLDER / "manifest.jsonl").read_text().splitlines())
    return [
        (row, AudioFrame(*soundfile.read(FOLDER / row["file"], dtype="int16")))
        for row in rows
        if row["file"].startswith(prefix)
    ]
