"""Choosing the next token, and noticing when the choices go round in a circle."""

import numpy as np
from numpy.typing import NDArray

from voiceagents_plugins.local.options import Sampling

SHORTEST_LOOP = 24  # tokens; a long number may repeat a digit or a group, but not for this long


def sample(scores: NDArray[np.float32], sampling: Sampling, random: np.random.Generator) -> int:
    if sampling.temperature == 0:
        return int(scores.argmax())
    count = min(sampling.top_k or len(scores), len(scores))
    best = np.argpartition(scores, -count)[-count:]
    best = best[np.argsort(-scores[best])]
    weights = np.exp((scores[best] - scores[best[0]]).astype(np.float64) / sampling.temperature)
    total = np.cumsum(weights)
    nucleus = total[: np.searchsorted(total, sampling.top_p * total[-1]) + 1]
    return int(best[np.searchsorted(nucleus, random.random() * nucleus[-1])])


def chance(scores: NDArray[np.float32], token: int) -> float:
    weights = np.exp(scores - scores.max())
    return float(weights[token] / weights.sum())


def is_looping(tokens: list[int]) -> bool:
    """Whether the end is one run of tokens three times over.

    The answer is then ended. A repetition penalty would instead bend what ought to repeat:
    digits, names and JSON.
    """
    for period in range(1, len(tokens) // 3 + 1):
        span = max(3 * period, SHORTEST_LOOP)
        if len(tokens) >= span and tokens[-span:-period] == tokens[period - span :]:
            return True
    return False
