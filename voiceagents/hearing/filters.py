"""What users implement to change the caller's sound."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from voiceagents.audio import Samples
from voiceagents.errors import ConfigError


class AudioFilter(ABC):
    """One step of a call's input stage. Each talker in each call gets their own."""

    @abstractmethod
    def process(self, heard: Samples, played: Samples) -> Samples:
        """The caller's next samples, cleaned. `played` is the agent's sound over the same time.

        Both are mono at 16 kHz and equally long, and neither may be changed in place. A filter
        may keep samples back and return them within a second. It runs on the event loop, so must
        be quick.
        """


AudioFilters = Sequence[Callable[[], AudioFilter]]


def check_filters(makers: object) -> None:
    if isinstance(makers, str) or not isinstance(makers, Sequence):
        raise ConfigError(
            f"audio_filters is {makers!r}. Give a list, such as [EchoCanceller], or [] for none."
        )
    for maker in makers:
        if isinstance(maker, AudioFilter):
            raise ConfigError(
                f"audio_filters holds an instance of {type(maker).__name__}, which calls would "
                "share. Give the class, or a function that makes one."
            )
        if not callable(maker) or (isinstance(maker, type) and not issubclass(maker, AudioFilter)):
            raise ConfigError(
                f"audio_filters holds {maker!r}. Give a subclass of AudioFilter, or a function "
                "that makes one."
            )
