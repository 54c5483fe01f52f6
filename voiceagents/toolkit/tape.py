"""A request's input, kept so that a new connection can be given it again."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Generic, TypeVar

T = TypeVar("T", str, bytes)


class Tape(Generic[T]):
    """Pieces of text or bytes, which can be played from any place while more are added."""

    def __init__(self) -> None:
        self.pieces: list[T] = []
        self.ended = False
        self._grown = asyncio.Event()

    def add(self, piece: T) -> None:
        self.pieces.append(piece)
        self._grown.set()

    def end(self) -> None:
        self.ended = True
        self._grown.set()

    async def play(self, skip: int) -> AsyncGenerator[T, None]:
        """All but the first `skip` characters or bytes, and then the rest as it comes."""
        index = 0
        while index < len(self.pieces) or not self.ended:
            if index == len(self.pieces):
                self._grown.clear()
                await self._grown.wait()
                continue
            piece = self.pieces[index]
            if skip < len(piece):
                yield piece[skip:]
            index, skip = index + 1, max(0, skip - len(piece))
