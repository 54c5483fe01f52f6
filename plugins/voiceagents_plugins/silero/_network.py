"""Silero's network, rewritten as matrix products that score a window of many calls at once.

The published graph takes the windows of one call only, and spends most of its time in setting up
tiny convolutions. The arithmetic here is the same, which `Network` checks when it is made.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from voiceagents import ModelError, Samples
from voiceagents_plugins._graphs import Graph
from voiceagents_plugins._onnx import new_session
from voiceagents_plugins._silero import KIND, SAMPLES, WIDTH, open_published

Floats = NDArray[np.float32]

FULL_SCALE = 32768

# Where each of the spectrum's four frames takes its samples. The last runs into their mirror image.
_FRAMES = np.pad(np.arange(SAMPLES), (0, 64), "reflect")[128 * np.c_[:4] + np.r_[:256]]


class Network:
    """Making one blocks."""

    def __init__(self, path: Path) -> None:
        published = open_published(path)
        noise = np.random.default_rng(0).normal(0, 3000, (1, SAMPLES)).astype(np.int16)
        half = np.full((1, 1, WIDTH), 0.5, np.float32)
        try:
            self._session = new_session(_rewritten(onnx.load(path).graph))
            scores, state = self.score(noise, np.tile(half[0], 2), [1.0])
            inputs = {"input": noise / np.float32(FULL_SCALE), "h": half, "c": half}
            expected = np.concatenate(published.run(None, inputs), axis=None)
            np.testing.assert_allclose(np.append(scores, state), expected, atol=1e-3)
        except Exception as error:  # ONNX Runtime's errors have no narrower base
            raise ModelError(f"{path} is another model. Give the path of {KIND}.") from error

    def score(self, samples: Samples, state: Floats, fade: Sequence[float]) -> list[Floats]:
        """The probabilities of speech and the next state. Every argument has a row for each call.

        A state is the hidden one and then the cell's, which is first multiplied by `fade`.
        """
        frames = samples.reshape(-1, SAMPLES).take(_FRAMES, axis=1)
        inputs = {"frames": frames, "state": state, "fade": np.array(fade, np.float32)}
        outputs: list[Floats] = self._session.run(None, inputs)
        return outputs


def _rewritten(source: onnx.GraphProto) -> bytes:
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in source.initializer}
    [basis], first, *strided, (to_hidden, recurrent, biases), last = (
        [stored[name] for name in node.input if name in stored]
        for node in source.node
        if node.op_type in ("Conv", "LSTM")
    )
    graph = Graph()
    op = graph.op

    def rows(x: str, *shape: int) -> str:
        return op("Reshape", x, graph.integers(-1, *shape))

    def linear(x: str, weight: Floats, bias: Floats) -> str:
        return op("Gemm", x, graph.constant(weight), graph.constant(bias))

    def split(x: str, *sizes: int) -> list[str]:
        parts = [f"{x}/{index}" for index in range(len(sizes))]
        graph.node("Split", [x, graph.integers(*sizes)], parts, axis=1)
        return parts

    frames, bins = len(_FRAMES), len(basis) // 2
    x = op("Cast", graph.input("frames", np.int16, "calls", *_FRAMES.shape), to=1)
    x = op("MatMul", rows(x, _FRAMES.shape[1]), graph.constant(basis[:, 0].T / FULL_SCALE))
    x = op("Sqrt", op("Add", *split(op("Mul", x, x), bins, bins)))

    # Each frame beside its neighbours. One matrix over all frames would not fit the cache.
    x = op("Pad", rows(x, frames, bins), graph.integers(0, 1, 0, 0, 1, 0))
    x = op("Gather", x, graph.constant(np.c_[:frames] + np.r_[:3]), axis=1)
    x = op("Relu", linear(rows(x, 3 * bins), first[0].T.reshape(3 * bins, -1), first[1]))
    x = rows(x, frames * len(first[1]))
    for (kernel, bias), stride in zip(strided, (2, 2, 1), strict=True):
        matrix = _as_matrix(kernel, frames, stride)
        frames = matrix.shape[1] // len(bias)
        x = op("Relu", linear(x, matrix, np.tile(bias, frames)))

    hidden, cell = split(graph.input("state", np.float32, "calls", 2 * WIDTH), WIDTH, WIDTH)
    cell = op("Mul", cell, rows(graph.input("fade", np.float32, "calls"), 1))
    weight = np.vstack([to_hidden[0].T, recurrent[0].T])
    x = linear(op("Concat", x, hidden, axis=1), weight, biases.reshape(2, -1).sum(axis=0))
    gates, new = split(x, 3 * WIDTH, WIDTH)
    admit, emit, keep = split(op("Sigmoid", gates), WIDTH, WIDTH, WIDTH)
    cell = op("Add", op("Mul", keep, cell), op("Mul", admit, op("Tanh", new)))
    hidden = op("Mul", emit, op("Tanh", cell))
    scores = op("Sigmoid", linear(op("Relu", hidden), last[0][0], last[1]))
    return graph.serialised("silero", [rows(scores), op("Concat", hidden, cell, axis=1)])


def _as_matrix(kernel: Floats, frames: int, stride: int) -> Floats:
    """A convolution of three taps, padded by one frame, over frames that are laid end to end."""
    outputs, inputs, _ = kernel.shape
    centres = range(0, frames, stride)
    matrix = np.zeros((frames + 2, inputs, len(centres), outputs), np.float32)
    for index, centre in enumerate(centres):
        matrix[centre : centre + 3, :, index] = kernel.T
    return matrix[1:-1].reshape(frames * inputs, -1)
