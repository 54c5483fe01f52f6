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
    "hidden_size": WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": SIZE,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1000,
}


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
        if family == "qwen2":
            layer[f"self_attn.{part}_proj.bias"] = (size,)
        if family == "qwen3" and part != "v":
            layer[f"self_attn.{part}_norm.weight"] = (SIZE,)
    shapes = {f"model.layers.{i}.{name}": shape for i in (0, 1) for name, shape in layer.items()}
    shapes |= {"model.embed_tokens.weight": (WORDS, WIDTH), "model.norm.weight": (WIDTH,)}
    if family == "llama":
        shapes["lm_head.weight"] = (WORDS, WIDTH)
    random = np.random.default_rng(0)
    return {
        name: random.normal(*((1, 0.3) if len(shape) == 1 else (0, 0.1)), shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def reference(weights, tokens, rotary):
    def norm(x, name):
        if f"{name}.weight" not in weights:
            return x
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weights[f"{name}.weight"]

    def linear(x, name):
        return x @ weights[f"{name}_proj.weight"].T + weights.get(f"{name}_proj.bias", 0)

    def heads(x, name, turned):
        x = norm(linear(x, name).reshape(len(x), -1, SIZE).swapaxes(0, 1), f"{name}_norm")
        angles = np.outer(range(len(tokens)), 1000 ** -np.linspace(0, 1, SIZE // 2, False))
        pairs = (x[..., : SIZE // 2] + 1j * x[..., SIZE // 2 :]) * np.exp(1j * angles * turned)
        return np.concatenate([pairs.real, pairs.imag], -1).repeat(HEADS // len(x), 0)

    x = weights["model.embed_tokens.weight"][tokens]
    for index, turned in enumerate(rotary):
        at = f"model.layers.{index}"
        h = norm(x, f"{at}.input_layernorm")
        q, k, v = (heads(h, f"{at}.self_attn.{p}", turned and p != "v") for p in "qkv")
        shares = np.tril(np.exp(q @ k.swapaxes(1, 2) / SIZE**0.5))
        attended = (shares / shares.sum(-1, keepdims=True) @ v).swapaxes(0, 1)
        x = x + linear(attended.reshape(len(x), -1), f"{at}.self_attn.o")
        h = norm(x, f"{at}.post_attention_layernorm")
        gate = linear(h, f"{at}.mlp.gate")
        x = x + linear(gate / (1 + np.exp(-gate)) * linear(h, f"{at}.mlp.up"), f"{at}.mlp.down")
    head = weights.get("lm_head.weight", weights["model.embed_tokens.weight"])
    return norm(x, "model.norm") @ head.T


@pytest.mark.parametrize(
    ("family", "bits", "tolerance"),
    [*((family, 8, 0.06) for family in checkpoint.FAMILIES), ("llama", 4, 0.5)],
)
def test_the_graph_computes_what_the_checkpoint_means(tmp_path, family, bits, tolerance):
    weights, rotary = random_weights(family), [1, int(family != "smollm3")]
    config = CONFIG | {"model_type": family}
    if family == "smollm3":
        config["no_rope_layers"] = rotary
    save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "tokenizer.json").write_text("{}")
    folder, shape = checkpoint.find(str(tmp_path))
    convert(checkpoint.weight_files(folder), shape, bits, tmp_path)
    network, memory = Network(tmp_path, shape, 512, threads=1), Memory(shape)

    tokens = np.random.default_rng(1).integers(WORDS, size=GROWTH + 20).tolist()
    expected = reference(weights, tokens, rotary)
    for end in (7, 8, 24, GROWTH, GROWTH + 1, len(tokens)):
        error = network.read(memory, tokens[len(memory.tokens) : end]) - expected[end - 1]
        assert np.linalg.norm(error) < tolerance * np.linalg.norm(expected[end - 1])
