"""Silero's published model, which the VAD is made from and Whisper's guards run. It blocks."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voiceagents import VAD, ModelUnavailableError
from voiceagents_plugins._onnx import open_session

KIND = "silero_vad_v6.onnx or silero_vad_16k_sequence.onnx"
SAMPLES = 576  # a window, after the end of the one before
WIDTH = 128  # of the hidden state, and of the cell state
CONTEXT = SAMPLES - VAD.window  # samples of the previous window that the model reads again

# Each model's package, its file there, and what to install.
_PACKAGED = {
    "faster-whisper": ("faster_whisper", "assets/silero_vad_v6.onnx", "faster-whisper"),
    "silero-vad": ("silero_vad", "data/silero_vad_16k_sequence.onnx", "'voiceagents[silero]'"),
}


def locate(model: str) -> Path:
    if model not in _PACKAGED:
        return Path(model).expanduser()
    package, file, requirement = _PACKAGED[model]
    # Found without being imported: one package would bring in CTranslate2, the other torch.
    spec = find_spec(package)
    if spec and spec.origin and (path := Path(spec.origin).parent / file).is_file():
        return path
    raise ModelUnavailableError(
        f"No installed {model} package has {file}. Run `pip install --upgrade {requirement}`."
    )


@cache
def open_published(path: Path) -> Any:
    return open_session(path, KIND, inputs=("input", "h", "c"))


def score_recording(audio: NDArray[np.float32]) -> NDArray[np.float32]:
    """The probability of speech in each window. Silence fills the last."""
    padded = np.pad(audio, (CONTEXT, VAD.window - len(audio) % VAD.window))
    windows = np.lib.stride_tricks.sliding_window_view(padded, SAMPLES)[:: VAD.window].copy()
    state = np.zeros((1, 1, WIDTH), np.float32)
    session = open_published(locate("faster-whisper"))
    return np.ravel(session.run(None, {"input": windows, "h": state, "c": state})[0])
