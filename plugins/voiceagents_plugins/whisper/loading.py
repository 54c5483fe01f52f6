"""Chooses the engine for a device, and tries it. All of it blocks."""

import re
from functools import partial
from pathlib import Path

import ctranslate2
import numpy as np

from voiceagents import ModelError, ModelUnavailableError
from voiceagents.toolkit import LISTENING_RATE, get_logger
from voiceagents_plugins import _files
from voiceagents_plugins.whisper.engine import Engine, Request, Stop
from voiceagents_plugins.whisper.graphs import build
from voiceagents_plugins.whisper.guards import voiced
from voiceagents_plugins.whisper.plain import PlainEngine
from voiceagents_plugins.whisper.quick import QuickEngine

logger = get_logger(__name__)

QUICK_TYPES = (None, "auto", "int8", "int8_float32")


def open_engine(folder: Path, device: str, compute_type: str | None, threads: int) -> Engine:
    if device == "auto" and ctranslate2.get_cuda_device_count():
        # A driver shows the GPU, but only running the model shows that cuBLAS is there too.
        try:
            return open_engine(folder, "cuda", compute_type, threads)
        except ModelError as error:
            logger.warning("Whisper runs on the CPU. %s", error)
    device = "cpu" if device == "auto" else device
    silence, stop = np.zeros(LISTENING_RATE, np.float32), Stop()
    try:
        engine = _choose(folder, device, compute_type, threads)
        engine.decode(engine.encode(silence, None, stop), Request("en", 4), stop)
    except Exception as error:  # the tokenizer raises plain exceptions
        cure = (
            'Install CUDA 12 with cuBLAS, or pass device="cpu".'
            if device == "cuda"
            else "Check compute_type, and that the folder holds a whole Whisper model."
        )
        cause = re.sub(r"\s+", " ", str(error))
        raise ModelError(f"Cannot run {folder} on {device} ({cause}). {cure}") from error
    voiced(silence)
    return engine


def _choose(folder: Path, device: str, compute_type: str | None, threads: int) -> Engine:
    if device == "cpu" and compute_type in QUICK_TYPES:
        weights = folder / "model.bin"
        try:
            graphs = _files.converted("whisper-graphs-1", [weights], partial(build, weights))
        except (ModelUnavailableError, ValueError) as error:
            logger.warning("Whisper will be several times slower with %s: %s", folder, error)
        else:
            return QuickEngine(folder, graphs, threads)
    return PlainEngine(folder, device, compute_type, threads)
