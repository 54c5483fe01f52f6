"""Cuts an LLM's text into pieces for speech, also when the LLM stalls or is cut short."""

import asyncio
import re

from voiceagents.characters import well_formed
from voiceagents.speech.chunker import CLOSERS, Chunker, ends_sentence
from voiceagents.streams import Channel

STALL = 0.25  # seconds without a token after which a full stop is taken to end its sentence

_OPEN_NUMBER = re.compile(r"(?<!\S)\S*\d\S*$")


class Pieces(Channel[str]):
    """A chunker's pieces, as a stream."""

    def __init__(self, chunker: Chunker) -> None:
        super().__init__()
        self._chunker = chunker
        self._timer: asyncio.TimerHandle | None = None

    def push(self, text: str) -> bool:
        """True if that completed a piece."""
        pieces, held = self._chunker.push(text), self._chunker.pending
        self._pass_on(pieces)
        # "$3." may yet become "$3.50".
        if ends_sentence(held) and not held.rstrip(CLOSERS)[-2:-1].isdigit():
            self._timer = asyncio.get_running_loop().call_later(STALL, self.flush)
        return bool(pieces)

    def flush(self) -> None:
        self._pass_on(self._chunker.flush())

    def cut_short(self) -> None:
        """A number that the text ends in may be the start of a larger one, so it is not said."""
        if rest := _OPEN_NUMBER.sub("", "".join(self._chunker.flush())):
            self._pass_on([rest])

    def _pass_on(self, pieces: list[str]) -> None:
        if self._timer:
            self._timer.cancel()
        for piece in pieces:
            self.put(well_formed(piece))
