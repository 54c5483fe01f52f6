"""A small recurrent network that reads whether English words are a finished turn.

It is shown no punctuation or capitals, since recognisers differ in those. `training/` makes it.
"""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple, Self

import numpy as np

from voiceagents.turns.cues import last_sentence, words_of

CONTEXT = 24  # words: bounds the time that one reading takes
CHARACTERS = 16 * CONTEXT
TURN, UNKNOWN = "<turn>", "~"
LEAST_KNOWN = 0.6  # of the words, or they are taken for another language


class Reading(NamedTuple):
    """Log odds that something ends with the last word."""

    sentence: float
    turn: float
    turn_if_paused: float


def prompt_words(prompt: str) -> list[str]:
    """How the agent's last sentence began tells what kind of answer it asks for."""
    words = words_of(last_sentence(prompt))
    return [*words[:4], *words[4:][-2:], TURN]


def spelling(word: str) -> str:
    return "0" * min(len(word), 4) if word.isdigit() else word


def ending(word: str) -> str:
    """What stands for a word that is not in the vocabulary."""
    return UNKNOWN + word[-2:]


def numbered(words: Sequence[str], vocabulary: Mapping[str, int]) -> list[int]:
    unknown = vocabulary[UNKNOWN]
    return [vocabulary.get(spelling(w), vocabulary.get(ending(w), unknown)) for w in words]


class TextModel:
    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        words = weights["vocabulary"].tobytes().decode().split()
        self._vocabulary = {word: number for number, word in enumerate(words)}
        self._weights = {name: array.astype(np.float32) for name, array in weights.items()}

    @classmethod
    def load(cls) -> Self:
        with (files(__package__) / "text_model.npz").open("rb") as file, np.load(file) as weights:
            return cls(weights)

    def read(self, text: str, prompt: str = "") -> Reading | None:
        """None if there are no words, or they or the prompt do not look English."""
        words = words_of(text[-CHARACTERS:])
        if not (words and self._knows(words) and self._knows(words_of(prompt))):
            return None
        numbers = numbered([*prompt_words(prompt), *words][-CONTEXT:], self._vocabulary)
        w = self._weights
        size = len(w["state"])
        state = np.zeros(size, np.float32)
        # A product of two matrices would wake BLAS's threads, which then spin.
        for given in np.einsum("te,eg->tg", w["words"][numbers], w["input"]) + w["bias"]:
            kept = state @ w["state"]
            gates = 0.5 + 0.5 * np.tanh(given[: 2 * size] + kept[: 2 * size])
            new = np.tanh(given[2 * size :] + gates[:size] * kept[2 * size :])
            state += gates[size:] * (new - state)
        return Reading(*(state @ w["output"] + w["output_bias"]).tolist())

    def _knows(self, words: Sequence[str]) -> bool:
        known = sum(spelling(word) in self._vocabulary for word in words)
        return known >= LEAST_KNOWN * len(words)
