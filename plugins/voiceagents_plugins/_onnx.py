"""ONNX Runtime, set up to share a few cores with other models. All of it blocks."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import onnxruntime

from voiceagents import ModelError, ModelUnavailableError

Session = onnxruntime.InferenceSession


def new_session(model: Path | bytes, threads: int = 1) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # whatever it would print is also raised
    # A thread that spins between operators takes its core from Whisper and the LLM.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return Session(model, options, providers=["CPUExecutionProvider"])


def open_session(path: Path, kind: str, *, inputs: Collection[str] = (), threads: int = 1) -> Any:
    """`kind` says what the file should be, and `inputs` tells it from other models."""
    if not path.is_file():
        raise ModelUnavailableError(f"There is no file at {path}. Give the path of {kind}.")
    try:
        session = new_session(path, threads)
    except Exception as error:  # its errors have no narrower base
        raise unreadable(path, kind) from error
    found = sorted(tensor.name for tensor in session.get_inputs())
    if inputs and found != sorted(inputs):
        raise ModelError(f"{path} is another model, with inputs {found}. Give the path of {kind}.")
    return session


def unreadable(path: Path, kind: str) -> ModelError:
    return ModelError(
        f"{path} is damaged or is not an ONNX model. Download it again, or give the path of {kind}."
    )
