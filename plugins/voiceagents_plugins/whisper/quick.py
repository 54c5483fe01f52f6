"""Whisper on ONNX Runtime, which on a CPU leaves out most of the work of a pass."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnxruntime import RunOptions

from voiceagents_plugins._onnx import open_session
from voiceagents_plugins.whisper.engine import NO_REPEAT, POSITIONS, Decoding, Engine, Request, Stop
from voiceagents_plugins.whisper.features import HOP, log_mel
from voiceagents_plugins.whisper.graphs import DECODER, EMBEDDINGS, ENCODER, HEAD_SIZE
from voiceagents_plugins.whisper.guards import Confidence

Floats = NDArray[np.float32]

MULTILINGUAL_TOKENS = 51_865  # the English models have one fewer
TINY_WIDTH = 384

# All in positions of the encoder, 50 to a second.
REACH = 6  # covers the spread of the sound by the convolutions, one silent position and the edge
WHOLE_AT_END = 12
# How much silence after the sound is whole, and how many positions of the rest make a group.
THINNING, TINY_THINNING = (25, 37), (75, 11)  # with less, `tiny` says a single word twice
# What follows a sound changes its encoding, so this much of an earlier pass is encoded again.
OVERLAP = 125

GUESSES = 12  # tokens of a draft in each step. Those after a wrong one are wasted.


@dataclass(frozen=True, slots=True)
class Encoded:
    sound: list[Floats]
    """The keys and values to which each layer of the decoder attends."""
    log_sizes: Floats
    own: list[Floats]
    """The encoder's, with which a later pass need not start from the beginning."""
    heard: int
    """How many positions hold sound."""


class QuickEngine(Engine):
    def __init__(self, folder: Path, graphs: Path, threads: int) -> None:
        self._encoder, self._decoder = (
            open_session(graphs / name, "a converted Whisper model", threads=threads)
            for name in (ENCODER, DECODER)
        )
        self._bands = self._encoder.get_inputs()[0].shape[1]
        self._embeddings = np.load(graphs / EMBEDDINGS, mmap_mode="r")
        tokens, width = self._embeddings.shape
        super().__init__(folder, multilingual=tokens >= MULTILINGUAL_TOKENS)
        self._thinning = THINNING if width > TINY_WIDTH else TINY_THINNING
        nothing = np.empty((1, width // HEAD_SIZE, 0, HEAD_SIZE), np.float32)
        self._encoder_start, self._decoder_start = (
            [nothing for tensor in session.get_inputs() if tensor.name.startswith("past")]
            for session in (self._encoder, self._decoder)
        )
        config = json.loads((folder / "config.json").read_bytes())
        self._never = [token for token in config.get("suppress_ids") or [] if token < self._end]
        self._never_first = [*(config.get("suppress_ids_begin") or []), self._end]

    def encode(self, audio: Floats, earlier: Encoded | None, stop: Stop) -> Encoded:
        heard = len(audio) // (2 * HOP)
        kept = earlier.heard - OVERLAP if earlier else 0
        if not earlier or kept < heard / 3:  # too little to be worth any error
            earlier, kept = None, 0
        convolved, skipped = heard + REACH, max(kept - REACH, 0)
        positions, log_sizes = thinned(convolved, *self._thinning)
        # All silence is convolved to the same, except at the window's edge.
        rows = np.append(np.minimum(positions[kept:-1], convolved - 2), convolved - 1)
        past = [tensor[:, :, :kept] for tensor in earlier.own] if earlier else self._encoder_start
        inputs = {
            "mel": log_mel(audio, self._bands, 2 * convolved)[:, :, 2 * skipped :],
            "rows": rows - skipped,
            "positions": positions[kept:],
            "log_sizes": log_sizes,
        }
        outputs = _run(self._encoder, inputs | _numbered("past", past), stop)
        sound, own = outputs[: -len(past)], outputs[-len(past) :]
        if earlier:
            pairs = zip(earlier.sound, sound, strict=True)
            sound = [np.concatenate([old[:, :, :kept], new], axis=2) for old, new in pairs]
        return Encoded(sound, log_sizes, own, heard)

    def detect_language(self, encoded: Encoded, stop: Stop) -> dict[str, float]:
        scores, _ = self._step(encoded, [self._start], self._decoder_start, stop)
        probabilities = _probabilities(scores[0, self._start + 1 :][: len(self.languages)])
        return dict(zip(self.languages, probabilities.tolist(), strict=True))

    def decode(self, encoded: Encoded, request: Request, stop: Stop) -> Decoding:
        prompt = unread = self._prompt(request)
        limit, draft = request.limit, request.draft
        past, total = self._decoder_start, 0.0
        tokens: list[int] = []
        while len(tokens) < limit and self._end not in tokens[-1:]:
            guesses = continuation(draft, tokens)[: min(GUESSES, limit - len(tokens) - 1)]
            scores, past = self._step(encoded, [*unread, *guesses], past, stop)
            if not tokens:
                # Both before suppression: for a noise, much of the weight is on "[" and "(".
                no_speech = float(_probabilities(scores[prompt.index(self._start)])[prompt[-1] - 1])
                openings = _probabilities(scores[len(prompt) - 1, : self._end])
                scores[len(prompt) - 1, self._never_first] = -np.inf
            scores[:, self._never] = -np.inf
            for row, guess in zip(scores[len(unread) - 1 :], [*guesses, None], strict=True):
                if not request.repeats:
                    row[repeating(tokens)] = -np.inf
                token, probability = _best(row[: self._end + 1])
                if token == self._end and probability < request.least_end:
                    token = int(row[: self._end].argmax())
                    probability *= math.exp(row[token] - row[self._end])
                tokens.append(token)
                total += math.log(probability)
                if token != guess:
                    break
            unread = tokens[-1:]
            past = [tensor[:, :, : len(prompt) + len(tokens) - 1] for tensor in past]
        text = tuple(token for token in tokens if token != self._end)
        return Decoding(text, Confidence(total / len(text), float(openings[text[0]]), no_speech))

    def _step(
        self, encoded: Encoded, tokens: list[int], past: list[Floats], stop: Stop
    ) -> tuple[Floats, list[Floats]]:
        inputs = {
            "embedded": self._embeddings[tokens].astype(np.float32)[None],
            "positions": past[0].shape[2] + np.arange(len(tokens)),
            "log_sizes": encoded.log_sizes,
        }
        inputs |= _numbered("past", past) | _numbered("sound", encoded.sound)
        scores, *present = _run(self._decoder, inputs, stop)
        return scores[0], present


def thinned(sound: int, whole: int, group: int) -> tuple[NDArray[np.int64], Floats]:
    """The positions to encode, and the logarithm of how many each stands for.

    Whisper tends to repeat itself in a window shorter than it was trained on. So the silence is
    kept, but one position stands for a group, and attention counts it as many times.
    """
    end = POSITIONS - WHOLE_AT_END
    start = min(sound + whole, end)
    edges = np.r_[:start, start:end:group, end : POSITIONS + 1]
    sizes = np.diff(edges)
    return edges[:-1] + sizes // 2, np.log(sizes, dtype=np.float32)


def continuation(draft: Sequence[int], tokens: Sequence[int]) -> Sequence[int]:
    """How the draft goes on after `tokens`, taking those it lacks to replace as many of its own."""
    *matches, _ = SequenceMatcher(None, draft, tokens, autojunk=False).get_matching_blocks()
    shift = matches[-1].a - matches[-1].b if matches else 0
    return draft[len(tokens) + shift :]


def repeating(tokens: Sequence[int]) -> list[int]:
    """The next tokens that would end a run which has come before."""
    last = tuple(tokens[1 - NO_REPEAT :])
    runs = zip(*(tokens[start:] for start in range(NO_REPEAT)), strict=False)
    return [run[-1] for run in runs if run[:-1] == last]


def _best(scores: Floats) -> tuple[int, float]:
    index = int(scores.argmax())
    return index, float(_probabilities(scores)[index])


def _probabilities(scores: Floats) -> Floats:
    weights: Floats = np.exp(scores - scores.max())
    return weights / float(weights.sum())


def _numbered(name: str, tensors: list[Floats]) -> dict[str, Floats]:
    return {f"{name}{index}": tensor for index, tensor in enumerate(tensors)}


def _run(session: Any, inputs: dict[str, Any], stop: Stop) -> list[Floats]:
    return list(session.run(None, inputs, stop.watching(RunOptions())))
