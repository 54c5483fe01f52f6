"""What users implement to change the caller's sound."""

from abc import ABC, abstractmethod

from voiceagents.audio import Samples


class AudioFilter(ABC):
    """One step of a call's input stage. Each call makes its own."""

    @abstractmethod
    def process(self, heard: Samples, played: Samples) -> Samples:
        """The caller's next samples, cleaned. `played` is the agent's sound over the same time."""
