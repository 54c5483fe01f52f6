"""What the session's methods return. They act at once; awaiting the result is optional."""

import asyncio
from collections.abc import Callable, Collection, Generator
from typing import Any, Self

from voiceagents.speech.utterance import Ending, Utterance


class Handle:
    """Await it to wait until the action has finished. If it failed, that raises."""

    def __init__(self, on_await: Callable[[], None] = lambda: None) -> None:
        self._finished = asyncio.Event()
        self._error: Exception | None = None
        self._callbacks: list[Callable[[], object]] = []
        self._on_await = on_await
        self._after: Collection[object] = ()

    @property
    def done(self) -> bool:
        return self._finished.is_set()

    def finish(self, error: Exception | None = None) -> None:
        self._error = self._error or error
        self._finished.set()
        while self._callbacks:
            self._callbacks.pop(0)()

    def abandon(self) -> None:
        """The action will never run: its call has ended, or its draft was discarded."""
        self.finish()

    def comes_after(self, tasks: Collection[object]) -> None:
        """The action waits for these tasks, so they must not wait for it."""
        self._after = tasks

    def then(self, callback: Callable[[], object]) -> None:
        self._callbacks.append(callback)
        if self.done:
            self.finish()

    def __await__(self) -> Generator[Any, None, Self]:
        if not self.done and asyncio.current_task() in self._after:
            raise RuntimeError(
                "This would wait for ever: it comes after the work that awaits it. Drop the await."
            )
        self._on_await()
        yield from self._finished.wait().__await__()
        if self._error:
            raise self._error
        return self


class SpeechHandle(Handle):
    """A `say`, or a whole reply with its tool steps. It is done when its sound has ended."""

    def __init__(
        self,
        stop: Callable[["SpeechHandle"], None],
        protected: bool = False,
        on_await: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(on_await)
        self._stop = stop
        self.utterances: list[Utterance] = []
        self.cancelled = False
        self.protected = protected

    @property
    def interrupted(self) -> bool:
        return self.cancelled or any(u.ending is Ending.CUT for u in self.utterances)

    @property
    def text(self) -> str:
        """What the caller has heard."""
        return " ".join(u.script.heard.strip() for u in self.utterances).strip()

    @property
    def unspoken(self) -> str:
        """What had been written and has not been heard."""
        rests = (u.script.text[len(u.script.heard) :].strip() for u in self.utterances)
        return " ".join(rests).strip()

    def add(self, utterance: Utterance) -> None:
        self.utterances.append(utterance)

    def mark_cancelled(self) -> None:
        self.cancelled = True

    def abandon(self) -> None:
        self.mark_cancelled()
        self.finish()

    def interrupt(self) -> Self:
        self._stop(self)
        return self
