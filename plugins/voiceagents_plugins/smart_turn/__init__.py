"""Smart Turn v3, which hears from the words and the tone whether a turn is over."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import voiceagents
from voiceagents import AudioFrame, ModelError, ModelUnavailableError
from voiceagents.toolkit import LISTENING_RATE, Worker
from voiceagents_plugins.smart_turn import _thinning
from voiceagents_plugins.smart_turn._features import BANDS, FRAMES, SAMPLES, SECONDS, log_mel

_REPO = "pipecat-ai/smart-turn-v3"
_DEFAULT = "smart-turn-v3.2-cpu"
_DIGEST = "2bb026316b14a660486a75b1733cd3fbab8c2fd0314dc9af7be49f8cca967e4f"
_KIND = f"a Smart Turn v3 model, such as {_DEFAULT}.onnx"


class TurnDetector(voiceagents.TurnDetector):
    """`model` is the name of a file in the makers' hub repository, less `.onnx`, or a path.

    The default model reads older sound coarsely, which is three times as fast, unless `exact`.
    """

    def __init__(self, model: str | Path = _DEFAULT, *, exact: bool = False) -> None:
        self._worker = Worker("smart_turn", polite=True)
        self._predictor = cache(partial(_open, str(model), exact))

    async def load(self) -> None:
        await self._worker.run(self._predictor)

    async def predict(self, audio: AudioFrame) -> float:
        return await self._worker.run(lambda: self._predictor()(audio))


def _open(model: str, exact: bool) -> Callable[[AudioFrame], float]:
    from voiceagents_plugins._files import converted, model_file
    from voiceagents_plugins._onnx import open_session

    def checked() -> Any:
        session = open_session(path, _KIND, inputs=["input_features"])
        if session.get_inputs()[0].shape[1:] != [BANDS, FRAMES]:  # Whisper's has this name
            raise ModelError(f"{path} is another model. Give the path of {_KIND}.")
        return session

    path, thinned = Path(model).expanduser(), None
    if path.suffix != ".onnx" and path.name == model:
        path = model_file(_REPO, f"{model}.onnx")
    # Thinning edits the graph by the names of its nodes, so it is done only to this very file.
    if not exact and path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == _DIGEST:
        with suppress(ModelUnavailableError):  # a read-only cache must not cost the model
            build = partial(_thinning.thin, path)
            thinned = converted("smart-turn-thinned-1", [path], build) / _thinning.FILE
    predict = partial(_predict, open_session(thinned, _KIND) if thinned else checked(), not thinned)
    predict(AudioFrame.join([]))
    return predict


def _predict(session: Any, whole: bool, audio: AudioFrame) -> float:
    last = AudioFrame(audio.samples[-SECONDS * audio.sample_rate :], audio.sample_rate)
    samples = last.convert(LISTENING_RATE).to_float()[-SAMPLES:]
    inputs = {} if whole else _thinning.selection(len(samples))
    # The output is named "logits", but the graph ends in a sigmoid.
    return float(session.run(None, {"input_features": log_mel(samples)[None], **inputs})[0].item())
