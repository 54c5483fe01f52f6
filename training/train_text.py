"""Train the text model: python training/train_text.py CORPORA"""

import argparse
import random
from collections import Counter
from itertools import pairwise
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from corpora import CORPORA, phone
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from voiceagents.turns import text_model
from voiceagents.turns.text_model import CONTEXT, TURN, UNKNOWN, Reading, ending, spelling

WORDS, ENDINGS, EMBEDDING, STATE = 8000, 100, 40, 96
BATCH = 128
TUNED = 0.7  # the second stage's share in the weights
PRETRAINED = "sentence-transformers/all-MiniLM-L6-v2"
PRETRAINED_WIDTH = 384
# The share of a corpus's turns in each epoch. Spoken answers to questions are most like a call.
SHARES = {"ami": 0.5, "primock57": 3, "aci": 1.5, "mts": 1.5, "taskmaster": 0.6, "polyai": 0.5}
FILLERS = {"um", "uh", "mm", "hmm", "er", "erm", "ah"}
PROJECTION_PACE = 10  # it is shared by all words, so it must move more slowly
# Transcribers put a full stop after these where a speaker gave up, or was cut off.
TRAILING = FILLERS | {"and", "but", "or", "because", "the"}
BEFORE_SO = {"think", "hope", "guess", "believe", "suppose", "say", "do", "afraid", "or"}
WARM_UP = 6  # words that are not scored, where a window begins in mid-turn


def vocabulary_of(turns):
    counts = Counter(spelling(word) for turn in turns for word in turn.words)
    words = [word for word, _ in counts.most_common(WORDS)]
    endings = Counter(map(ending, sorted(counts.keys() - set(words))))
    names = [UNKNOWN, TURN, *(name for name, _ in endings.most_common(ENDINGS)), *words]
    return {name: number for number, name in enumerate(names)}


def meanings(vocabulary):
    """A pretrained model's word vectors, so that a rare word is read like others of its kind."""
    table = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
    tokenizer = Tokenizer.from_file(hf_hub_download(PRETRAINED, "tokenizer.json"))
    tokenizer.no_padding()
    pieces = (tokenizer.encode(word, add_special_tokens=False).ids for word in vocabulary)
    vectors = np.array([table["embeddings.word_embeddings.weight"][ids].mean(0) for ids in pieces])
    return np.linalg.svd(vectors - vectors.mean(0), full_matrices=False)[0] * len(vectors) ** 0.5


def windows(turn, prompts, vocabulary, rng):
    """Recognisers drop fillers, words are unknown, and callers ignore what they were asked."""
    said = list(zip(turn.words, turn.ends, strict=True))
    if rng.random() < 0.4:
        said = [(word, ends) for word, ends in said if word not in FILLERS]
    # An answer is often only the last words of a sentence.
    if rng.random() < 0.15 and not turn.needs_prompt:
        said = said[-rng.randint(2, 5) :]
    said = [(w, [None] * 3 if w in TRAILING and ends[0] else ends) for w, ends in said]
    odds = [9, 0, 1] if turn.needs_prompt else [5, 2, 3]
    prompt = rng.choices([turn.prompt, "", rng.choice(prompts)], odds)[0]
    lead = text_model.prompt_words(prompt)
    words = [*lead, *(f"?{w}" if rng.random() < 0.03 else w for w, _ in said)]
    numbers = text_model.numbered(words, vocabulary)
    labels = [[None] * 3] * len(lead) + [ends for _, ends in said]
    for start in range(0, max(1, len(words) - WARM_UP), CONTEXT - WARM_UP):
        skipped = WARM_UP if start else 0
        scored = [[None] * 3] * skipped + labels[start + skipped : start + CONTEXT]
        yield numbers[start : start + CONTEXT], scored


def batches(turns, prompts, vocabulary, rng):
    every = [window for turn in turns for window in windows(turn, prompts, vocabulary, rng)]
    rng.shuffle(every)
    every.sort(key=lambda window: -(-len(window[0]) // 8))  # few shapes, and little padding
    starts = list(range(0, len(every), BATCH))
    rng.shuffle(starts)
    for start in starts:
        part = every[start : start + BATCH]
        length = -(-len(part[-1][0]) // 8) * 8
        numbers, labels = np.zeros((BATCH, length), np.int32), np.full((BATCH, length, 3), np.nan)
        for row, (words, ends) in enumerate(part):
            numbers[row, : len(words)], labels[row, : len(words)] = words, np.array(ends, float)
        yield numbers, labels


def forward(w, vectors, numbers, key=None):
    """The network of `TextModel.read`, for a batch. With a key, units drop out."""

    def step(state, given):
        kept = state @ w["state"]
        gates = 0.5 + 0.5 * jnp.tanh(given[:, : 2 * STATE] + kept[:, : 2 * STATE])
        new = jnp.tanh(given[:, 2 * STATE :] + gates[:, :STATE] * kept[:, 2 * STATE :])
        return (state + gates[:, STATE:] * (new - state),) * 2

    words = w["words"][numbers.T] + vectors[numbers.T] @ w["projection"] / PROJECTION_PACE
    if key is not None:
        words *= jax.random.bernoulli(key, 0.8, words.shape) / 0.8
    _, states = jax.lax.scan(step, jnp.zeros((len(numbers), STATE)), words @ w["input"] + w["bias"])
    return (states @ w["output"] + w["output_bias"]).swapaxes(0, 1)


@jax.jit
def losses(w, vectors, numbers, labels, key=None):
    """For each output, the sum and the count."""
    known = ~jnp.isnan(labels)
    odds = forward(w, vectors, numbers, key)
    each = optax.sigmoid_binary_cross_entropy(odds, jnp.nan_to_num(labels))
    return jnp.stack([(each * known).sum((0, 1)), known.sum((0, 1))])


def first_weights(words):
    normal = np.random.default_rng(0).normal
    return {
        "words": normal(0, 0.02, (words, EMBEDDING)),
        "projection": normal(0, 0.05, (PRETRAINED_WIDTH, EMBEDDING)),
        "input": normal(0, EMBEDDING**-0.5, (EMBEDDING, 3 * STATE)),
        "state": normal(0, 0.5 * STATE**-0.5, (STATE, 3 * STATE)),
        "bias": np.zeros(3 * STATE),
        "output": normal(0, STATE**-0.5, (STATE, len(Reading._fields))),
        "output_bias": np.array([-2.0, -2.0, 0.0]),
    }


def train(corpora, epochs, pace, start=None):
    rng = random.Random(0)

    def epoch():
        shares = [(turns, SHARES.get(name, 1)) for name, turns in corpora.items()]
        return [t for turns, share in shares for t in rng.choices(turns, k=int(share * len(turns)))]

    checked = [turn for turns in corpora.values() for turn in turns[: len(turns) // 30]]
    corpora = {name: turns[len(turns) // 30 :] for name, turns in corpora.items()}
    vocabulary, prompts = vocabulary_of(epoch()), [turn.prompt for turn in epoch() if turn.prompt]
    w = first_weights(len(vocabulary))
    if start:
        vocabulary = {w: n for n, w in enumerate(start["vocabulary"].tobytes().decode().split())}
        w = {name: np.float32(start.get(name, 0 * array)) for name, array in w.items()}
    vectors = jnp.asarray(meanings(vocabulary))
    steps = epochs * sum(1 for _ in batches(epoch(), prompts, vocabulary, rng))
    optimiser = optax.adamw(optax.cosine_decay_schedule(pace, steps, 0.02), weight_decay=0.1)
    moments, key = optimiser.init(w), jax.random.key(0)

    @jax.jit
    def learn(w, moments, key, numbers, labels):
        key, dropout = jax.random.split(key)
        slopes = jax.grad(lambda w: losses(w, vectors, numbers, labels, dropout)[0].sum())(w)
        changes, moments = optimiser.update(slopes, moments, w)
        changes["words"] *= 0.3  # or rare words are learnt by heart
        return optax.apply_updates(w, changes), moments, key

    checks = list(batches(checked, prompts, vocabulary, rng))
    for number in range(epochs):
        for batch in batches(epoch(), prompts, vocabulary, rng):
            w, moments, key = learn(w, moments, key, *batch)
        total, count = sum(losses(w, vectors, *batch) for batch in checks)
        print(f"Epoch {number + 1}: loss on unseen turns {total / count}", flush=True)
    w["words"] += vectors @ w.pop("projection") / PROJECTION_PACE
    names = np.frombuffer(" ".join(vocabulary).encode(), np.uint8)
    return {"vocabulary": names} | {name: np.asarray(a, np.float16) for name, a in w.items()}


def for_calls(corpora):
    """With callers' turns added, and no full stop believed after a "so" that trails off."""
    for turn in (turn for turns in corpora.values() for turn in turns):
        for at, (before, word) in enumerate(pairwise(["", *turn.words])):
            if word == "so" and before not in BEFORE_SO and turn.ends[at][0]:
                turn.ends[at] = [None] * 3
    return corpora | {"phone": list(phone())}


def blend(general, tuned):
    """Part of the way back, since the second stage forgets some of natural speech."""
    return tuned | {
        name: np.float16(TUNED * np.float32(array) + (1 - TUNED) * np.float32(general[name]))
        for name, array in tuned.items()
        if name != "vocabulary"
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help=f"holds the folders {', '.join(CORPORA)}")
    parser.add_argument("--epochs", type=int, default=14)
    parser.add_argument("--start", type=Path, help="weights that stand for the first stage")
    parser.add_argument("--out", default=Path(text_model.__file__).with_suffix(".npz"))
    args = parser.parse_args()
    corpora = {
        name: [turn for turn in read(args.corpora / name) if turn.words]
        for name, read in CORPORA.items()
    }
    for name, turns in corpora.items():
        print(f"{name}: {len(turns)} turns, {sum(len(turn.words) for turn in turns)} words")
    general = dict(np.load(args.start)) if args.start else train(corpora, args.epochs, 6e-3)
    np.savez_compressed(args.out, **blend(general, train(for_calls(corpora), 3, 3e-3, general)))


if __name__ == "__main__":
    main()
