"""The converted graph of each family, on small random weights, against the plain arithmetic."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from voiceagents_plugins.local import checkpoint
from voiceagents_plugins.local.convert import convert
from voiceagents_plugins.local.network import GROWTH, Memory, Network

pytestmark = pytest.mark.slow

WORDS, WIDTH, INNER, HEADS, KV_HEADS, SIZE = 100, 96, 200, 4, 2, 32
CONFIG = {
    "vocab_size": WORDS,
    "hidden_size": WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": SIZE,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1000,
}
GRANITE = {
    "embedding_multiplier": 3,
    "attention_multiplier": 0.05,
    "residual_multiplier": 0.3,
    "logits_scaling": 4,
}


def as_granite_stores_them(weights):
    stored = {name: weight for name, weight in weights.items() if ".mlp." not in name}
    for at in ("model.layers.0", "model.layers.1"):
        gate, up, down = (weights[f"{at}.mlp.{p}_proj.weight"] for p in ("gate", "up", "down"))
        stored[f"{at}.shared_mlp.input_linear.weight"] = np.concatenate([gate, up])
        stored[f"{at}.shared_mlp.output_linear.weight"] = down
    return stored


def random_weights(family):
    q, kv = HEADS * SIZE, KV_HEADS * SIZE
    layer = {
        "input_layernorm.weight": (WIDTH,),
        "post_attention_layernorm.weight": (WIDTH,),
        "self_attn.o_proj.weight": (WIDTH, q),
        "mlp.gate_proj.weight": (INNER, WIDTH),
        "mlp.up_proj.weight": (INNER, WIDTH),
        "mlp.down_proj.weight": (WIDTH, INNER),
    }
    for part, size in {"q": q, "k": kv, "v": kv}.items():
        layer[f"self_attn.{part}_proj.weight"] = (size, WIDTH)
    shapes = {f"model.layers.{i}.{name}": shape for i in (0, 1) for name, shape in layer.items()}
    shapes |= {"model.embed_tokens.weight": (WORDS, WIDTH), "model.norm.weight": (WIDTH,)}
    if family == "llama":
        shapes["lm_head.weight"] = (WORDS, WIDTH)
    random = np.random.default_rng(0)
    return {
        name: random.normal(*((1, 0.3) if len(shape) == 1 else (0, 0.1)), shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def reference(weights, tokens, rotary, scales):
    embedding, attention, residual, logits = scales

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weights[f"{name}.weight"]

    def linear(x, name):
        return x @ weights[f"{name}_proj.weight"].T

    def heads(x, name, turned):
        x = linear(x, name).reshape(len(x), -1, SIZE).swapaxes(0, 1)
        angles = np.outer(range(len(tokens)), 1000 ** -np.linspace(0, 1, SIZE // 2, False))
        pairs = (x[..., : SIZE // 2] + 1j * x[..., SIZE // 2 :]) * np.exp(1j * angles * turned)
        return np.concatenate([pairs.real, pairs.imag], -1).repeat(HEADS // len(x), 0)

    x = weights["model.embed_tokens.weight"][tokens] * embedding
    for index, turned in enumerate(rotary):
        at = f"model.layers.{index}"
        h = norm(x, f"{at}.input_layernorm")
        q, k, v = (heads(h, f"{at}.self_attn.{p}", turned and p != "v") for p in "qkv")
        shares = np.tril(np.exp(q @ k.swapaxes(1, 2) * attention))
        attended = (shares / shares.sum(-1, keepdims=True) @ v).swapaxes(0, 1)
        x = x + residual * linear(attended.reshape(len(x), -1), f"{at}.self_attn.o")
        h = norm(x, f"{at}.post_attention_layernorm")
        gate = linear(h, f"{at}.mlp.gate")
        mixed = gate / (1 + np.exp(-gate)) * linear(h, f"{at}.mlp.up")
        x = x + residual * linear(mixed, f"{at}.mlp.down")
    head = weights.get("lm_head.weight", weights["model.embed_tokens.weight"])
    return norm(x, "model.norm") @ head.T / logits


@pytest.mark.parametrize(
    ("family", "bits", "tolerance"),
    [*((family, 8, 0.06) for family in checkpoint.FAMILIES), ("llama", 4, 0.5)],
)
def test_the_graph_computes_what_the_checkpoint_means(tmp_path, family, bits, tolerance):
    weights, rotary = random_weights(family), [1, int(family != "smollm3")]
    config = CONFIG | {"model_type": family}
    if family == "smollm3":
        config["no_rope_layers"] = rotary
    stored, scales = weights, (1, SIZE**-0.5, 1, 1)
    if family == "granitemoehybrid":
        stored, scales, config = as_granite_stores_them(weights), GRANITE.values(), config | GRANITE
    save_file(stored, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "tokenizer.json").write_text("{}")
    folder, shape = checkpoint.find(str(tmp_path))
    convert(checkpoint.weight_files(folder), shape, bits, tmp_path)
    network, memory = Network(tmp_path, shape, 512, threads=1), Memory(shape)

    tokens = np.random.default_rng(1).integers(WORDS, size=GROWTH + 20).tolist()
    expected = reference(weights, tokens, rotary, scales)
    for end in (7, 8, 24, GROWTH, GROWTH + 1, len(tokens)):
        error = network.read(memory, tokens[len(memory.tokens) : end]) - expected[end - 1]
        assert np.linalg.norm(error) < tolerance * np.linalg.norm(expected[end - 1])
