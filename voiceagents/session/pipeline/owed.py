"""Whether the caller is still owed a reply."""

from collections.abc import Callable

from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.state import CallState

Debt = Callable[[], bool]
"""True for as long as nothing has done what was owed when it was made."""


class Owed:
    """Whoever has news for the caller takes a debt here, and replies later only if it stands."""

    def __init__(self, state: CallState, speech: SpeechQueue) -> None:
        self._state = state
        self._speech = speech
        self._reads = 0
        self._answering = 0

    def history_read(self) -> None:
        """A reply is about to read the history, and so will tell whatever news is there."""
        self._reads += 1

    def until_read(self) -> Debt:
        """For a tool's result, which only a new reading of the history can tell."""
        reads = self._reads
        return lambda: self._reads == reads

    def until_spoken(self) -> Debt:
        """For a silence, which any speech but a filler ends."""
        begun = self._speech.begun
        return lambda: self._speech.begun == begun

    def answering(self, turn: int) -> None:
        self._answering = max(self._answering, turn)

    @property
    def last_turn_has_reply(self) -> bool:
        return self._answering == self._state.turns
