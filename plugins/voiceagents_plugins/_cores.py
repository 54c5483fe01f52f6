"""How many threads an embedded model should use."""

import math

from voiceagents.toolkit import usable_cores

MOST_USEFUL = 4  # these models are small: more threads mostly wait for each other


def model_threads() -> int:
    return min(math.ceil(usable_cores()), MOST_USEFUL)
