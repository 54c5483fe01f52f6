"""The network's scores after any tokens, in steps short enough for other calls to come between."""

from collections.abc import Generator, Sequence
from threading import Event
from typing import TypeVar

from voiceagents import LLMOutput
from voiceagents_plugins.local.cache import PromptCache, shared_length
from voiceagents_plugins.local.convert import Floats
from voiceagents_plugins.local.network import Memory, Network

PROMPT_STEP = 32
"""Tokens read in one step, which is the longest that another call or a cancellation waits."""

T = TypeVar("T")
Steps = Generator[Sequence[LLMOutput], None, T]
"""Work that pauses after each step, with whatever that step has to pass on."""


class Reader:
    """It holds one memory of the cache, from its first use until `closed` is set."""

    def __init__(self, network: Network, cache: PromptCache, closed: Event) -> None:
        self._network = network
        self._cache = cache
        self._closed = closed
        self._memory: Memory | None = None

    def another(self) -> "Reader":
        return Reader(self._network, self._cache, self._closed)

    def scores_after(self, tokens: list[int]) -> Steps[Floats]:
        """Only what differs from the tokens of the last time is read, so going back is free."""
        memory = self._memory = self._memory or self._cache.lease(tokens, self._closed)
        del memory.tokens[shared_length(memory.tokens, tokens[:-1]) :]
        while len(tokens) - (done := len(memory.tokens)) > PROMPT_STEP:
            self._network.read(memory, tokens[done : done + PROMPT_STEP])
            yield ()
        return self._network.read(memory, tokens[done:])
