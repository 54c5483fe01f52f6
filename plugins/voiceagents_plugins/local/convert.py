"""From safetensors to a quantised ONNX graph whose attention cache belongs to the caller."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import ml_dtypes  # noqa: F401  (teaches numpy the bfloat16 that most checkpoints use)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from voiceagents_plugins._graphs import RUNTIME, Graph
from voiceagents_plugins.local.checkpoint import Shape

GRAPH = "model.onnx"
EMBEDDINGS = "embeddings.npy"
WEIGHTS = "weights.bin"
BLOCK = 64
"""How many weights, and how many activations, share one scale."""

Floats = NDArray[np.float32]


def convert(files: Sequence[Path], shape: Shape, bits: int, target: Path) -> None:
    tensors = _Tensors(files)
    # Looked up outside the graph, from a mapped file: only the rows in use take memory.
    embeddings = tensors.joined(["model.embed_tokens.weight"]) * shape.embedding_scale
    np.save(target / EMBEDDINGS, embeddings.astype(np.float16))
    with (target / WEIGHTS).open("wb") as weights:
        _Graph(tensors, shape, bits, weights).build(target / GRAPH)


def quantise(weight: Floats, bits: int) -> tuple[NDArray[np.uint8], Floats]:
    """Blocks and scales as MatMulNBits reads them, with zero in the middle of the range."""
    padded = np.pad(weight, ((0, 0), (0, -weight.shape[1] % BLOCK)))
    blocks = padded.reshape(len(weight), -1, BLOCK)
    zero = 1 << (bits - 1)
    # The range has one more step below zero than above, so the largest weight is put there.
    low, high = blocks.min(-1, keepdims=True), blocks.max(-1, keepdims=True)
    scales = np.where(-low > high, low, high) / -zero
    blocks /= np.where(scales == 0, 1, scales)
    steps = (np.rint(blocks) + zero).clip(0, 2 * zero - 1).astype(np.uint8)
    if bits == 4:
        steps = (steps[..., ::2] | steps[..., 1::2] << 4).astype(np.uint8)
    return steps, scales.ravel()


class _Tensors:
    def __init__(self, files: Sequence[Path]) -> None:
        opened: list[Any] = [safe_open(file, framework="np") for file in files]
        self._files = {name: file for file in opened for name in file.offset_keys()}

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def joined(self, names: Sequence[str]) -> Floats:
        stored = [self._files[name].get_tensor(name) for name in names]
        return np.concatenate(stored).astype(np.float32)


class _Graph(Graph):
    def __init__(self, tensors: _Tensors, shape: Shape, bits: int, weights: BinaryIO) -> None:
        super().__init__(weights)
        self._tensors = tensors
        self._shape = shape
        self._bits = bits

    def build(self, path: Path) -> None:
        shape, x = self._shape, "embedded"
        for index in range(shape.layers):
            layer = f"model.layers.{index}"
            attended = self._attention(self._norm(x, f"{layer}.input_layernorm"), index)
            x = self.op("Add", x, attended)
            mixed = self._mlp(self._norm(x, f"{layer}.post_attention_layernorm"), layer)
            x = self.op("Add", x, mixed)
        last = self._norm(self.op("Gather", x, self.integers(-1), axis=1), "model.norm")
        head = "lm_head" if "lm_head.weight" in self._tensors else "model.embed_tokens"
        self.node("Identity", [self._linear(last, head, scale=shape.score_scale)], ["logits"])

        self.input("embedded", np.float32, 1, "tokens", "width")
        self.input("last_position", np.int32, 1)
        self.input("length", np.int32)
        for name in ("cos", "sin"):
            self.input(name, np.float32, "positions", shape.head_size // 2)
        for i in range(2 * shape.layers):
            self.input(f"past{i}", np.float32, 1, shape.kv_heads, "capacity", shape.head_size)
        self.save(path, ["logits", *(f"present{i}" for i in range(2 * shape.layers))])

    def _attention(self, x: str, index: int) -> str:
        shape, name = self._shape, f"model.layers.{index}.self_attn"
        packed = self._linear(x, *(f"{name}.{part}_proj" for part in "qkv"))
        past = f"past{2 * index}", f"past{2 * index + 1}"
        angles = ("cos", "sin") if shape.rotary[index] else ()
        self.node(
            "GroupQueryAttention",
            [packed, "", "", *past, "last_position", "length", *angles],
            [name, f"present{2 * index}", f"present{2 * index + 1}"],
            domain=RUNTIME,
            num_heads=shape.heads,
            kv_num_heads=shape.kv_heads,
            do_rotary=shape.rotary[index],
            scale=float(shape.attention_scale),
        )
        return self._linear(name, f"{name}.o_proj", scale=shape.residual_scale)

    def _mlp(self, x: str, layer: str) -> str:
        *first, last = (f"{layer}.mlp.{part}_proj" for part in ("gate", "up", "down"))
        if f"{last}.weight" not in self._tensors:  # Granite stores the first two as one
            *first, last = (f"{layer}.shared_mlp.{part}_linear" for part in ("input", "output"))
        gate, up = f"{layer}.gate", f"{layer}.up"
        self.node("Split", [self._linear(x, *first)], [gate, up], axis=-1)
        silu = self.op("Mul", gate, self.op("Sigmoid", gate))
        return self._linear(self.op("Mul", silu, up), last, scale=self._shape.residual_scale)

    def _linear(self, x: str, *names: str, scale: float = 1.0) -> str:
        """Layers that read the same input run as one, which wakes the threads once."""
        weight = self._tensors.joined([f"{name}.weight" for name in names])
        steps, scales = quantise(weight, self._bits)
        return self.op(
            "MatMulNBits",
            x,
            self.constant(steps),
            self.constant(scales * scale),
            domain=RUNTIME,
            N=weight.shape[0],
            K=weight.shape[1],
            bits=self._bits,
            block_size=BLOCK,
            accuracy_level=4,  # integer arithmetic
        )

    def _norm(self, x: str, name: str) -> str:
        scale = self.constant(self._tensors.joined([f"{name}.weight"]))
        return self.op("SimplifiedLayerNormalization", x, scale, epsilon=self._shape.epsilon)
