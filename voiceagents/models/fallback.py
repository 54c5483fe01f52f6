"""`Fallback`: several providers behind one STT, LLM or TTS."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from voiceagents.errors import ConfigError, ModelError, describe
from voiceagents.models.meter import failed_over
from voiceagents.models.protocols import Model
from voiceagents.models.worker import in_background
from voiceagents.streams import closing, reap

T = TypeVar("T")

logger = logging.getLogger("voiceagents")


@dataclass(frozen=True, eq=False)
class Fallback:
    """Give it as `stt=`, `llm=` or `tts=`. The first provider to answer is used. In seconds:

    `hedge_after` with no answer, the next is asked as well; with None, only after a failure.
    `timeout` with no output is a failure. A provider that fails or is overtaken goes to the back
    for `rest`.
    """

    models: Sequence[Model | str]
    hedge_after: float | None = 1.5
    timeout: float = 5.0
    rest: float = 30.0

    def __post_init__(self) -> None:
        if isinstance(self.models, str) or not self.models:
            raise ConfigError("Fallback needs a list of models, the preferred one first.")


class Providers:
    """A `Fallback`'s members and their health, which all calls share."""

    def __init__(
        self,
        kind: str,
        policy: Fallback,
        load: Callable[[Model | str, str | None], Awaitable[Any]],
        language: str | None = None,
    ) -> None:
        self._language = language
        self._kind = kind
        self._policy = policy
        self._load = load
        self._rested_until = [-math.inf] * len(policy.models)
        self._by_index: dict[int, Any] = {}

    @property
    def loaded(self) -> list[Any]:
        return [model for _, model in sorted(self._by_index.items())]

    def for_language(self, language: str) -> "Providers":
        """They are yet to be loaded, and have their own health: one may lack the language."""
        return Providers(self._kind, self._policy, self._load, language)

    async def load(self) -> None:
        """One provider that is down must not stop the start; a mistake in the app does."""
        errors = []
        for index, spec in enumerate(self._policy.models):
            try:
                # A spare takes nothing from calls until it is asked.
                with in_background() if self._by_index else nullcontext():
                    self._by_index[index] = await self._load(spec, self._language)
            except (ModelError, ConfigError) as error:
                if isinstance(error, ConfigError) and not self._language:
                    raise
                errors.append(self._rest(index, error))
        if not self.loaded:
            raise ModelError(f"No provider could be loaded. {' '.join(errors)}")

    def _rest(self, index: int, error: BaseException) -> str:
        self._rested_until[index] = asyncio.get_running_loop().time() + self._policy.rest
        problem = f"Provider {index + 1}: {describe(error)}"
        kind, rest = self._kind.upper(), self._policy.rest
        logger.warning("%s fallback. %s It is rested for %g s.", kind, problem, rest)
        provider = self._by_index.get(index, self._policy.models[index])
        failed_over(self._kind, provider, describe(error))
        return problem

    def preferred(self) -> tuple[Any, float, Callable[[BaseException], str]] | None:
        """The first that is not resting, the seconds that it may take, and a way to rest it."""
        policy, now = self._policy, asyncio.get_running_loop().time()
        ready = [index for index, until in enumerate(self._rested_until) if until <= now]
        if not ready or ready[0] not in self._by_index:
            return None
        hedge = policy.hedge_after if len(ready) > 1 else None
        patience = policy.timeout if hedge is None else min(hedge, policy.timeout)
        return self._by_index[ready[0]], patience, partial(self._rest, ready[0])

    async def race(
        self, ask: Callable[[Any], AsyncIterator[T]], asked: asyncio.Event | None = None
    ) -> AsyncIterator[T]:
        """The output of whoever gives some first. Time runs once `asked` is set, if it is given.

        After that there is no second try, as it would repeat words that have been heard.
        """
        item: T | None
        index, stream, item = await self._first(ask, asked)
        async with closing(stream):
            while item is not None:
                yield item
                try:
                    async with (limit := asyncio.timeout(self._policy.timeout)):
                        item = await anext(stream, None)
                except Exception as error:
                    late = ModelError(f"No more output for {self._policy.timeout:g} s.")
                    raise ModelError(
                        self._rest(index, late if limit.expired() else error)
                    ) from error

    async def _first(
        self, ask: Callable[[Any], AsyncIterator[T]], asked: asyncio.Event | None
    ) -> tuple[int, AsyncIterator[T], T]:
        policy, now = self._policy, asyncio.get_running_loop().time
        queue = sorted(range(len(policy.models)), key=lambda i: self._rested_until[i] > now())
        running: dict[asyncio.Task[T], tuple[int, AsyncIterator[T], float]] = {}
        clock_start = asyncio.create_task(asked.wait() if asked else asyncio.sleep(0))
        losers: dict[asyncio.Task[T], AsyncIterator[T]] = {}
        errors: list[str] = []

        async def attempt(index: int) -> AsyncIterator[T]:
            self._by_index[index] = model = await self._load(policy.models[index], self._language)
            async with closing(ask(model)) as outputs:
                async for output in outputs:
                    yield output

        async def first_of(stream: AsyncIterator[T]) -> T:
            async for output in stream:
                return output
            raise ModelError("It gave an empty answer.")

        def drop(task: asyncio.Task[T], why: BaseException) -> None:
            index, stream, _ = running.pop(task)
            errors.append(self._rest(index, why))
            task.cancel()
            losers[task] = stream

        try:
            hedge_at = -math.inf
            while queue or running:
                if queue and (not running or (clock_start.done() and now() >= hedge_at)):
                    stream = attempt(index := queue.pop(0))
                    running[asyncio.create_task(first_of(stream))] = index, stream, now()
                if not clock_start.done():
                    await asyncio.wait([clock_start, *running], return_when=asyncio.FIRST_COMPLETED)
                    running = {task: (i, s, now()) for task, (i, s, _) in running.items()}
                starts = [start for _, _, start in running.values()]
                hedges = queue and policy.hedge_after is not None
                hedge_at = max(starts) + (policy.hedge_after or 0) if hedges else math.inf
                if not any(task.done() for task in running):
                    left = min(hedge_at, min(starts) + policy.timeout) - now()
                    await asyncio.wait(running, timeout=left, return_when=asyncio.FIRST_COMPLETED)
                overtaken: list[asyncio.Task[T]] = []
                for task, (index, stream, start) in list(running.items()):
                    if task.done() and not task.exception():
                        for slower in overtaken:
                            drop(slower, ModelError("It was slower than the next."))
                        del running[task]
                        return index, stream, task.result()
                    if task.done() and (error := task.exception()):
                        drop(task, error)
                        hedge_at = -math.inf
                    elif now() >= start + policy.timeout:
                        drop(task, ModelError(f"No answer in {policy.timeout:g} s."))
                    else:
                        overtaken.append(task)
            raise ModelError(f"Every provider failed. {' '.join(errors)}")
        finally:
            losers |= {task: stream for task, (_, stream, _) in running.items()}
            await reap([clock_start, *losers])
            for task, stream in losers.items():
                if not task.cancelled() and not task.exception():  # it answered, but too late
                    async with closing(stream):
                        pass
