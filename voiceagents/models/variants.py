"""The copies of recognisers and voices for each language, loaded once for all calls."""

import asyncio
import logging
import time
import weakref
from contextvars import Context
from dataclasses import dataclass
from typing import Any, TypeVar

from voiceagents.errors import describe
from voiceagents.models.protocols import STT, TTS

M = TypeVar("M", bound=STT | TTS)

RETRY = 300.0  # seconds before a call in progress may try a load that has failed

logger = logging.getLogger("voiceagents")


@dataclass(frozen=True)
class _Variant:
    """A copy, or None where the model itself serves, and the task that loads it."""

    model: Any
    loading: asyncio.Task[None] | None
    began: float

    @property
    def failed(self) -> bool:
        task = self.loading
        return bool(task and task.done() and (task.cancelled() or task.exception()))


class Variants:
    def __init__(self) -> None:
        self._of: dict[int, dict[str, _Variant]] = {}

    async def get(self, model: M, language: str) -> M:
        variant = self._find(model, language, retry=0.0)
        if (task := variant.loading) and (variant.failed or not task.done()):
            await asyncio.shield(task)  # the load outlasts a caller who hangs up
        found: M = variant.model or model
        return found

    def ready(self, model: M, language: str) -> M | None:
        """It neither waits nor raises."""
        variant = self._find(model, language, RETRY)
        if variant.failed or (variant.loading and not variant.loading.done()):
            return None
        found: M = variant.model or model
        return found

    def _find(self, model: STT | TTS, language: str, retry: float) -> _Variant:
        if id(model) not in self._of:
            self._of[id(model)] = {}
            weakref.finalize(model, self._of.pop, id(model), None)
        known, now = self._of[id(model)], time.monotonic()
        variant = known.get(language)
        if not variant or (variant.failed and now >= variant.began + retry):
            variant = known[language] = _begin(model, language, now)
        return variant

    async def aclose(self) -> None:
        variants = [variant for known in self._of.values() for variant in known.values()]
        self._of.clear()
        for variant in variants:
            if variant.loading and variant.loading.cancel():
                await asyncio.wait([variant.loading])
            if variant.model:
                await variant.model.aclose()


def _begin(model: STT | TTS, language: str, now: float) -> _Variant:
    copy: STT | TTS | None = None
    refusal: Exception | None = None
    try:
        if (copy := model.for_language(language)) is model:
            return _Variant(None, None, now)
    except Exception as error:
        refusal = error
    kind = "voice" if isinstance(model, TTS) else "recogniser"

    async def load() -> None:
        if copy is None:
            raise refusal or TypeError("for_language() must return a model.")
        await copy.load()

    def report(task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            logger.warning("No %s could be loaded for '%s': %s", kind, language, describe(error))

    # In an empty context, as it belongs to no call.
    task = asyncio.get_running_loop().create_task(load(), context=Context())
    task.add_done_callback(report)
    return _Variant(copy, task, now)
