"""Which language a turn is in, from Whisper's probabilities and from the turns before it."""

from collections.abc import Mapping
from dataclasses import dataclass

# A new language must be this many times likelier than the last one, and than English: Whisper can
# give a strong accent's own language a few times the probability of the spoken one.
ODDS = 10
# From so many seconds of voice, the probability that another language needs. Whisper is often
# sure and wrong about one word, and in a long turn it shares its doubt among related languages.
NEEDED = ((2.5, 0.0), (1.5, 0.75), (0.7, 0.9))
NEEDED_AT_FIRST = 0.5  # there is no language yet to keep to
SETTLING_SECONDS = 1.2
AMPLE_SECONDS = NEEDED[0][0]


@dataclass(frozen=True, slots=True)
class Leaning:
    """The language that a turn is taken to be in, unless its sound says otherwise."""

    language: str = "en"
    settled: bool = False
    """Whether more than a word or two has been heard in it."""

    def choose(self, probabilities: Mapping[str, float], voiced: float) -> tuple[str, "Leaning"]:
        """The language of a turn with so many seconds of voice, and the leaning after it."""
        best = max(probabilities, key=probabilities.__getitem__)
        if best != self.language:
            if probabilities[best] < ODDS * probabilities["en"]:
                best = "en"  # with an accent
            if not self._yields(probabilities, best, voiced):
                return self.language, self
        if voiced >= SETTLING_SECONDS:
            return best, Leaning(best, settled=True)
        return best, self if self.settled else Leaning(best)

    def _yields(self, probabilities: Mapping[str, float], other: str, voiced: float) -> bool:
        needed = next((needed for seconds, needed in NEEDED if voiced >= seconds), float("inf"))
        if not self.settled:
            needed = min(needed, NEEDED_AT_FIRST)
        return probabilities[other] >= max(needed, ODDS * probabilities[self.language])
