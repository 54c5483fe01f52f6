"""Language codes as vendors take them, and a model's copies for other languages."""

import copy
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, Self, TypeVar

from voiceagents.languages.codes import AUTO
from voiceagents.models.protocols import TTS

M = TypeVar("M")

_USUAL = {"nb": "no", "fil": "tl", "cmn": "zh"}


def subtags(language: str) -> list[str]:
    """Such as `["pt", "br"]`."""
    code, *rest = language.lower().replace("_", "-").split("-")
    return [_USUAL.get(code, code), *rest]


def bare(language: str) -> str:
    """The code without its region or script."""
    return subtags(language)[0]


class Copies:
    """One copy of a model for each language, however many calls ask for it."""

    def __init__(self) -> None:
        self._copies: dict[str, Any] = {}

    def get(self, model: M, language: str, adapt: Callable[[M, str], None]) -> M:
        if language not in self._copies:
            adapt(new := copy.copy(model), language)
            self._copies[language] = new
        made: M = self._copies[language]
        return made


class ConnectedCopies(Copies):
    """Copies that share connections, which `close` ends and the next request opens again.

    Whoever made the original may never see its copies, so closing it releases them too. No
    request is cut short by the closing of another model than its own.
    """

    def __init__(self, original: object, close: Callable[[], Awaitable[None]]) -> None:
        super().__init__()
        self._original = original
        self._close = close
        self._users: set[int] = set()
        self._requests: list[int] = []

    @asynccontextmanager
    async def used_by(self, model: object) -> AsyncIterator[None]:
        self._users.add(id(model))
        self._requests.append(id(model))
        try:
            yield
        finally:
            self._requests.remove(id(model))
            if not (self._users or self._requests):
                await self._close()

    async def release(self, model: object) -> None:
        self._users = set() if model is self._original else self._users - {id(model)}
        if not self._users and set(self._requests) <= {id(model)}:
            await self._close()


class ConnectedVoice(TTS):
    """A vendor's voice that takes the call's language, unless it was given one of its own."""

    def __init__(self, close: Callable[[], Awaitable[None]], *, follows_call: bool) -> None:
        self._follows_call = follows_call
        self._copies = ConnectedCopies(self, close)

    def for_language(self, language: str) -> Self:
        if not self._follows_call or language == AUTO:
            return self
        return self._copies.get(self, language, type(self)._speak_in)

    def _speak_in(self, language: str) -> None:
        self.language = language

    async def aclose(self) -> None:
        await self._copies.release(self)
