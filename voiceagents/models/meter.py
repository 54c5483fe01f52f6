"""Counts what a call uses of each model. Models are shared, so the call is found by context."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from dataclasses import asdict, replace
from typing import Any, TypeVar

from voiceagents.audio import AudioFrame
from voiceagents.chat import TokenUsage
from voiceagents.events import Event, FailoverEvent, ModelKind, ModelUsage, Usage
from voiceagents.models.prices import Prices, cost_of, needs_list
from voiceagents.streams import closing

T = TypeVar("T")

PLUGINS = "voiceagents_plugins."
CHARACTERS_A_TOKEN = 4


class Meter:
    """One call's counts, and what they cost."""

    def __init__(self, usage: Usage, prices: Prices) -> None:
        self._usage = usage
        self._prices: Prices = prices
        self._parent: Meter | None = None
        self._requests: list[ModelUsage] = []  # to LLMs
        self._reports: deque[TokenUsage] = deque(maxlen=64)  # the latest
        self.emit: Callable[[Event], None] = lambda event: None

    def report_to(self, emit: Callable[[Event], None]) -> None:
        self.emit = emit

    def count_for(self, parent: "Meter") -> None:
        """Make it a delegate's."""
        self._parent, self._prices = parent, {**parent._prices, **self._prices}

    def is_new(self, report: TokenUsage) -> bool:
        """A provider's passes twice, on its way through a `Fallback`."""
        if new := not any(report is each for each in self._reports):
            self._reports.append(report)
        return new

    def add(self, used: ModelUsage, written: int = 0) -> None:
        """`written` is how many characters a request to an LLM gave."""
        tokens = used.input_tokens, used.output_tokens, used.cached_tokens
        self._usage.add(Usage(0, 0, *tokens, models=(used,)))
        if used.kind not in ("stt", "tts") and (any(tokens) or used.unreported):
            self._requests.append(replace(used, characters=written))
        if self._parent:
            self._parent.add(used, written)

    async def settle(self) -> None:
        """Give each model its cost."""
        models, requests = self._usage.models, list(self._requests)

        def priced() -> dict[tuple[str, str], float | None]:
            return {each.key: self._cost(each, requests) for each in models}

        blocks = any(needs_list(each.model, self._prices) for each in models)
        costs = await asyncio.to_thread(priced) if blocks else priced()
        self._usage.models = tuple(replace(m, cost=costs.get(m.key)) for m in self._usage.models)

    def _cost(self, total: ModelUsage, requests: list[ModelUsage]) -> float | None:
        if total.kind in ("stt", "tts"):
            price = cost_of(total, self._prices) if total.audio_seconds or total.characters else 0.0
            return price and round(price, 9)
        own = [each for each in requests if each.key == total.key]
        # A vendor bills a request that was cut off, but tells its tokens only at the end. It is
        # taken to have read as much as the next that was reported, or else as the last.
        like = next((each for each in reversed(own) if not each.unreported), None)
        if own and not like:
            free = cost_of(replace(total, input_tokens=1, output_tokens=1), self._prices) == 0
            return 0.0 if free else None
        cost = 0.0
        for each in reversed(own):
            if like and each.unreported:
                share = each.characters / like.characters if like.characters else 0
                audio = round(share * like.output_audio_tokens)
                written = each.characters // CHARACTERS_A_TOKEN + audio
                each = replace(like, output_tokens=written, output_audio_tokens=audio)
            else:
                like = each
            if (price := cost_of(replace(each, characters=0), self._prices)) is None:
                return None
            cost += price
        return round(cost, 9)


current_meter = ContextVar[Meter | None]("current_meter", default=None)


def name_of(model: object) -> str:
    """`provider:model`, from those two attributes. The provider is else its plugin or class."""
    kind = type(model)
    plugin = next((c.__module__ for c in kind.__mro__ if c.__module__.startswith(PLUGINS)), "")
    provider, name = getattr(model, "provider", None), getattr(model, "model", None)
    if not isinstance(provider, str):
        provider = plugin.removeprefix(PLUGINS).partition(".")[0] or kind.__name__
    return f"{provider}:{name}" if name and isinstance(name, str) else provider


def counter(kind: ModelKind, model: object) -> Callable[..., None]:
    """It takes `ModelUsage`'s counts as keywords, and charges them to the call that made it.

    A `Fallback` counts for each provider that it asks, so its own counter does nothing.
    """
    meter = None if getattr(model, "has_providers", False) else current_meter.get()
    name = name_of(model) if model else f"{kind}_node"

    def count(written: int = 0, **counts: Any) -> None:
        if meter:
            meter.add(ModelUsage(kind, name, **counts), written)

    return count


def failed_over(kind: str, model: object, reason: str) -> None:
    if meter := current_meter.get():
        name = model if isinstance(model, str) else name_of(model)
        meter.emit(FailoverEvent(kind, name, reason))


async def llm_request(
    llm: object, outputs: AsyncIterator[T], *, certain: bool = True
) -> AsyncIterator[T]:
    """Count a request as it passes. It is not `certain` if a node may answer without the model."""
    kind: ModelKind = "realtime" if getattr(llm, "kind", None) == "realtime" else "llm"
    count, reports, written = counter(kind, llm), [], 0
    meter, relays, billed = current_meter.get(), getattr(llm, "has_providers", False), True
    try:
        async with closing(outputs):
            async for output in outputs:
                if isinstance(output, TokenUsage):
                    if (meter and meter.is_new(output)) or not relays:
                        reports.append(output)
                elif isinstance(output, str):
                    written += len(output)
                yield output
        billed = certain
    except Exception:
        billed = written > 0
        raise
    finally:
        if reports:
            tokens = {name: sum(getattr(r, name) for r in reports) for name in asdict(reports[0])}
            (counter(kind, None) if relays else count)(written, requests=1, **tokens)
        elif llm and (certain or billed):
            count(written, requests=1, unreported=int(billed))


async def tts_request(tts: object, text: str, items: AsyncIterator[T]) -> AsyncIterator[T]:
    """Its text counts whether or not it is heard, unless the voice fails before any sound."""
    count, seconds, characters = counter("tts", tts), 0.0, len(text)
    try:
        async with closing(items):
            async for item in items:
                if isinstance(item, AudioFrame):
                    seconds += item.duration
                yield item
    except Exception:
        characters *= seconds > 0
        raise
    finally:
        count(requests=1, characters=characters, audio_seconds=seconds)
