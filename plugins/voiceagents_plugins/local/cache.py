"""What the network has already read, shared by every call.

It is found by its tokens alone, and a token's keys and values depend only on the tokens before it.
So an answer gets from here what it would have computed itself, but for rounding, whoever left it.
"""

from dataclasses import dataclass
from threading import Event

from voiceagents_plugins.local.checkpoint import Shape
from voiceagents_plugins.local.network import Memory


@dataclass(frozen=True, slots=True, eq=False)
class _Entry:
    memory: Memory
    prompt_length: int
    released: Event

    def gives_way(self, shared: int) -> bool:
        """Its own conversation goes on in place. Any other may be back for it, so gets a copy."""
        return self.released.is_set() and shared >= min(
            self.prompt_length - 1, len(self.memory.tokens)
        )


class PromptCache:
    """For the worker's thread only."""

    def __init__(self, shape: Shape, limit_bytes: int) -> None:
        self._shape = shape
        self._limit_bytes = limit_bytes
        self._entries: list[_Entry] = []  # oldest first

    def lease(self, prompt: list[int], released: Event) -> Memory:
        """The longest known start of `prompt`, short of its last token, until `released` is set."""
        shares = {entry: shared_length(entry.memory.tokens, prompt[:-1]) for entry in self._entries}
        best = max(shares, key=lambda e: (shares[e], e.gives_way(shares[e])), default=None)
        memory = Memory(self._shape)
        if best and best.gives_way(shares[best]):
            self._entries.remove(best)
            memory = best.memory
            del memory.tokens[shares[best] :]
        elif best:
            memory.copy_from(best.memory, shares[best], len(prompt))
        self._evict()
        self._entries.append(_Entry(memory, len(prompt), released))
        return memory

    def _evict(self) -> None:
        idle = [entry for entry in self._entries if entry.released.is_set()]
        while sum(entry.memory.values.nbytes for entry in idle) > self._limit_bytes:
            self._entries.remove(idle.pop(0))


def shared_length(first: list[int], second: list[int]) -> int:
    if first[: len(second)] == second[: len(first)]:  # as at most steps, and this is quicker
        return min(len(first), len(second))
    return next(i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
