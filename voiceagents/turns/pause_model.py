"""How likely a caller who has paused is to go on, and when. `training/` fits its weights."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Self

import numpy as np

from voiceagents.turns.text_model import Reading

STEP = 0.05  # seconds between the waits that are weighed
# Seconds. Too few recordings are longer to tell what that means.
LONGEST_PAUSE, LONGEST_TURN = 2.0, 6.0


@dataclass(frozen=True, slots=True)
class Evidence:
    """What is known of a pause."""

    text: str = ""
    reading: Reading | None = None
    verdict: float | None = None
    """The turn detector's or the recogniser's probability that the turn is over."""
    turn_seconds: float = 0.0
    longest_pause: float = 0.0
    """Of those after which the caller went on, in this turn."""
    wordless: bool = False
    """The sound before this pause added no words."""

    @property
    def kind(self) -> str:
        """Each kind has its own weights, so that what is missing is not taken for a zero."""
        return ("words" if self.reading else "none") + "+sound" * (self.verdict is not None)

    def features(self) -> dict[str, float]:
        features = {
            "bias": 1.0,
            "turn_seconds": math.log1p(min(max(self.turn_seconds, 0), LONGEST_TURN)),
            "longest_pause": min(self.longest_pause, LONGEST_PAUSE),
            "question": float(self.text.endswith(("?", "？"))),
            "comma": float(self.text.endswith((",", "-", "，", "、"))),
        }
        if self.verdict is not None:
            features["verdict"] = _log_odds(self.verdict)
        return features | (self.reading._asdict() if self.reading else {})


@dataclass(frozen=True)
class PauseModel:
    weights: Mapping[str, Mapping[str, float]]
    lasting: list[float]
    """Of the pauses after which callers went on, the share that outlasted each `STEP`."""

    @classmethod
    def load(cls) -> Self:
        return cls(**json.loads((files(__package__) / "pause_model.json").read_text()))

    def chance_over(self, evidence: Evidence) -> float:
        weights = self.weights[evidence.kind]
        odds = sum(weights[name] * value for name, value in evidence.features().items())
        return 0.5 + 0.5 * math.tanh(odds / 2)

    def best_wait(self, over: float, cut_in_cost: float, least: float, most: float) -> float:
        """The wait that costs least, in delay if the turn is over and a cut-in if it is not."""
        if over == 0:
            return most
        times = STEP * np.arange(len(self.lasting))
        waits = times.clip(least, most)
        costs = over * waits + (1 - over) * cut_in_cost * np.interp(waits, times, self.lasting)
        return float(waits[costs.argmin()])


def _log_odds(probability: float) -> float:
    """Infinite at 0 and 1, so a verdict that is sure outweighs everything."""
    if 0 < probability < 1:
        return math.log(probability / (1 - probability))
    return math.inf if probability >= 1 else -math.inf
