"""Finding a Hugging Face checkpoint, and reading what kind of network it holds."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voiceagents import ModelError
from voiceagents_plugins._files import model_folder

FAMILIES = ("granitemoehybrid", "llama", "smollm3")
SETTINGS = ("config.json", "generation_config.json", "tokenizer*.json", "chat_template.jinja")
WEIGHTS = ("model*.safetensors", "model.safetensors.index.json")
USE_A_SERVER = "serve it with Ollama or vLLM and use openai:MODEL with OPENAI_BASE_URL"


@dataclass(frozen=True, slots=True)
class Shape:
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    positions: int
    epsilon: float
    frequencies: NDArray[np.float64]
    """Radians a position, for each pair of rotary dimensions."""
    rotary: tuple[int, ...]
    """For each layer, 1 if it applies them."""
    embedding_scale: float
    attention_scale: float
    residual_scale: float
    score_scale: float

    @property
    def weights(self) -> int:
        """Roughly how many its layers have."""
        return 12 * self.layers * (self.heads * self.head_size) ** 2


def find(name: str) -> tuple[Path, Shape]:
    """The architecture is checked first, so that nobody downloads gigabytes to be told no."""
    folder = model_folder(name, SETTINGS, lambda f: _has_settings(f) and _has_weights(f))
    if not _has_settings(folder):
        raise ModelError(
            f"'{name}' has no config.json and tokenizer.json. Name a Hugging Face checkpoint "
            f"with safetensors weights; for GGUF, {USE_A_SERVER}."
        )
    shape = _shape(name, read_json(folder / "config.json"))
    folder = model_folder(name, SETTINGS + WEIGHTS, _has_weights)
    if not _has_weights(folder):
        raise ModelError(
            f"'{name}' lacks some or all of its model*.safetensors. "
            f"Name a checkpoint that has them, or {USE_A_SERVER}."
        )
    return folder, shape


def weight_files(folder: Path) -> list[Path]:
    shards = read_json(folder / "model.safetensors.index.json").get("weight_map", {}).values()
    return [folder / name for name in sorted(set(shards)) or ["model.safetensors"]]


def read_json(path: Path) -> dict[str, Any]:
    """Most of a checkpoint's settings files are optional: a missing one reads as empty."""
    return json.loads(path.read_text(encoding="utf-8")) if path.is_file() else {}


def _has_settings(folder: Path) -> bool:
    return (folder / "config.json").is_file() and (folder / "tokenizer.json").is_file()


def _has_weights(folder: Path) -> bool:
    return all(path.is_file() for path in weight_files(folder))


def _shape(name: str, config: dict[str, Any]) -> Shape:
    if (family := config.get("model_type")) not in FAMILIES:
        raise ModelError(
            f"'{name}' is a {family} model, and the local plugin runs {', '.join(FAMILIES)}. "
            f"Name one of those, or {USE_A_SERVER}."
        )
    if "quantization_config" in config:
        raise ModelError(
            f"'{name}' is already quantised. Name the original checkpoint, or {USE_A_SERVER}."
        )
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    scaling = rope.get("rope_type") or rope.get("type") or "default"
    activation = config.get("hidden_act", "silu")
    needs = {
        f"{scaling} rope scaling": scaling != "default",
        f"{activation} activation": activation != "silu",
        "Mamba layers": "mamba" in (config.get("layer_types") or ()),
        "a mixture of experts": config.get("num_local_experts"),
        "biases": config.get("attention_bias") or config.get("mlp_bias"),
        "a sliding window": config.get("sliding_window") and config.get("use_sliding_window", True),
    }
    if lacking := [feature for feature, needed in needs.items() if needed]:
        raise ModelError(
            f"The local plugin cannot run '{name}', which has {' and '.join(lacking)}. "
            f"Name another model, or {USE_A_SERVER}."
        )

    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    theta = float(rope.get("rope_theta") or config.get("rope_theta", 10_000))
    frequencies = theta ** -(np.arange(0, head_size, 2, dtype=np.float64) / head_size)
    rotary = int(config.get("position_embedding_type", "rope") == "rope")
    return Shape(
        layers=config["num_hidden_layers"],
        heads=heads,
        kv_heads=config.get("num_key_value_heads") or heads,
        head_size=head_size,
        positions=config["max_position_embeddings"],
        epsilon=config["rms_norm_eps"],
        frequencies=frequencies,
        rotary=tuple(config.get("no_rope_layers") or [rotary] * config["num_hidden_layers"]),
        embedding_scale=config.get("embedding_multiplier", 1.0),
        attention_scale=config.get("attention_multiplier", head_size**-0.5),
        residual_scale=config.get("residual_multiplier", 1.0),
        score_scale=1 / config.get("logits_scaling", 1.0),
    )
