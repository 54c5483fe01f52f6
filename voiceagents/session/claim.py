"""The seam by which something other than a reply can take the caller's next turns."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from voiceagents.events import Via
from voiceagents.session.handles import SpeechHandle
from voiceagents.speech.utterance import Utterance


@dataclass
class ClaimedTurn:
    """One turn that went to a claim. Times are on the event loop's clock."""

    words: str  # the caller's own
    speaker: str | None
    via: Via
    began: float
    ended: float
    follows: Utterance | None  # what the caller had last heard
    refused: bool = False
    kept: asyncio.Future[str] = field(default_factory=asyncio.Future)
    """The words as the checks and the turn hook leave them."""

    def unmask(self, words: str) -> None:
        self.words = words

    def settle(self, text: str, *, refused: bool) -> None:
        if not self.kept.done():
            self.refused = refused
            self.kept.set_result(text)


class TurnClaim:
    """While a call has one, the caller's turns go to it and into history, and get no reply."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.turns: list[ClaimedTurn] = []
        self.waiting = False
        self.garbled = False  # speech after one of its turns could not be transcribed
        self._on_change = on_change
        self._overtaken_by: SpeechHandle | None = None
        self._thinks = False
        self._answered = False
        self._confided: str | None = None

    def start_waiting(self) -> None:
        """The claimant has said its piece, and now it is for the caller to speak."""
        self.waiting, self._thinks = True, False
        self._on_change()

    def think(self) -> None:
        """The next move is the claimant's, though the silence is still not one to be filled."""
        self._thinks = True
        self._on_change()

    def begin_question(self) -> None:
        self.garbled = self._answered = False

    def confide(self, words: str) -> None:
        """These are the real words of the next turn, which the rest of the call sees masked."""
        self._confided = words

    def add(self, turn: ClaimedTurn) -> None:
        if self._confided is not None:
            turn.unmask(self._confided)
        self.turns.append(turn)
        self._answered, self._confided = True, None

    def take(self) -> ClaimedTurn:
        return self.turns.pop(0)

    def lose_speech(self) -> None:
        self.garbled = self._answered

    def overtake(self, reply: SpeechHandle) -> None:
        """The reply to an earlier turn, whose hook was slow, comes after the claimant's words."""
        self._overtaken_by = reply

    @property
    def listens(self) -> bool:
        """Nothing more is to come until the caller speaks."""
        reply = self._overtaken_by
        return self.waiting and not (self.turns or self._thinks) and (not reply or reply.done)
