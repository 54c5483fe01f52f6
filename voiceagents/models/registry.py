"""From `"plugin:model"` strings to loaded models, each loaded once."""

import asyncio
import logging
import weakref
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import entry_points
from typing import Any, Literal

from voiceagents.errors import (
    ConfigError,
    ModelError,
    ModelUnavailableError,
    VoiceAgentsError,
    describe,
)
from voiceagents.models.failover import FailoverLLM, FailoverSTT, FailoverTTS
from voiceagents.models.fallback import Fallback, Providers
from voiceagents.models.protocols import LLM, STT, TTS, VAD, Model, TurnDetector
from voiceagents.models.realtime import FailoverRealtime, Realtime
from voiceagents.models.variants import Variants

Kind = Literal["vad", "stt", "llm", "tts", "turn_detector", "realtime"]
BASES: dict[Kind, type[Model]] = {
    "vad": VAD,
    "stt": STT,
    "llm": LLM,
    "tts": TTS,
    "turn_detector": TurnDetector,
    "realtime": Realtime,
}
FAILOVERS: dict[Kind, Callable[[Providers], Model]] = {
    "stt": FailoverSTT,
    "llm": FailoverLLM,
    "tts": FailoverTTS,
    "realtime": FailoverRealtime,
}
BACKED_TIMEOUT = 3.0  # seconds with no output after which a cascade answers for a realtime model
MOST_BACKED = 32  # such models that are remembered, as an app may make one for each call

logger = logging.getLogger("voiceagents")


@dataclass(frozen=True)
class Models:
    """Loaded models. None is a stage that is left out."""

    vad: VAD | None = None
    stt: STT | None = None
    llm: LLM | None = None
    tts: TTS | None = None
    turn_detector: TurnDetector | None = None
    language: str | None = None
    """The `language` option that they were chosen for."""
    realtime: Realtime | None = None
    """With one, `llm` is its fallback, or else the same model."""


def create(kind: Kind, name: str) -> Model:
    """Import the plugin and make its model. It blocks."""
    plugin, _, model = name.partition(":")
    found = entry_points(group=f"voiceagents.{kind}")
    if plugin not in found.names:
        raise ConfigError(
            f"No {kind} plugin is named '{plugin}'. "
            f"Write PLUGIN or PLUGIN:MODEL with one of: {', '.join(sorted(found.names))}."
        )
    try:
        factory = found[plugin].load()
        made: Model = factory(model) if model else factory()
    except VoiceAgentsError:
        raise
    except Exception as error:
        raise ConfigError(
            f"The {kind} plugin '{plugin}' cannot start ({describe(error)}). Check its install."
        ) from error
    return made


class ModelPool:
    """Keeps the models it made from names. Objects that it is given stay their owner's."""

    def __init__(self) -> None:
        self._named: dict[tuple[Kind, str], Model | None] = {}
        self._loaded: weakref.WeakValueDictionary[int, Model] = weakref.WeakValueDictionary()
        self._failovers = weakref.WeakKeyDictionary[Fallback, Model]()
        self._locks: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._variants = Variants()
        self._alone: dict[str | int, Fallback] = {}  # so that calls share its health

    @property
    def text_only(self) -> bool:
        """No model that has been loaded hears or speaks."""
        return not any(isinstance(each, STT | TTS | Realtime) for each in self._loaded.values())

    async def in_language(self, model: Model | None, language: str | None) -> Any:
        """What a loaded recogniser or voice offers for that language, loaded too."""
        if language and isinstance(model, STT | TTS):
            return await self._variants.get(model, language)
        return model

    def ready_in(self, voice: TTS, language: str) -> TTS | None:
        """The voice for that language if it has loaded. If not, it begins to."""
        return self._variants.ready(voice, language)

    async def _member(self, kind: Kind, spec: Model | str, language: str | None) -> Any:
        return await self.in_language(await self.get(kind, spec), language)

    async def get(self, kind: Kind, spec: Model | Fallback | str | None) -> Any:
        if isinstance(spec, Fallback):
            return await self._failover(kind, spec)
        if isinstance(spec, str):
            async with self._locks[kind, spec]:
                if (kind, spec) not in self._named:
                    self._named[kind, spec] = await self._make(kind, spec)
            return self._named[kind, spec]
        if spec is not None:
            if not isinstance(spec, BASES[kind]):
                raise ConfigError(
                    f"{kind} is {spec!r}. Give a 'plugin:model' string or an instance of "
                    f"voiceagents.{BASES[kind].__name__}."
                )
            if id(spec) not in self._loaded:
                await spec.load()
                self._loaded[id(spec)] = spec
        return spec

    async def backed(self, spec: Model | Fallback | str) -> Any:
        """A realtime model with a cascade behind it, so that it may be down, even at the start."""
        if not isinstance(policy := spec, Fallback):
            key = spec if isinstance(spec, str) else id(spec)
            policy = self._alone.pop(key, None) or Fallback([policy], timeout=BACKED_TIMEOUT)
            self._alone = dict([*self._alone.items(), (key, policy)][-MOST_BACKED:])
        return await self._failover("realtime", policy, needed=False)

    async def _failover(self, kind: Kind, policy: Fallback, *, needed: bool = True) -> Model:
        if kind not in FAILOVERS:
            raise ConfigError(f"A Fallback can be the stt, llm, tts or realtime, not the {kind}.")
        if policy not in self._failovers:
            # A copy, as the value of a weak key must not hold the key.
            providers = Providers(kind, replace(policy), partial(self._member, kind))
            with suppress(*[] if needed else [ModelError]):  # each failure has been logged
                await providers.load()
            await (failover := FAILOVERS[kind](providers)).load()
            self._failovers.setdefault(policy, failover)
        return self._failovers[policy]

    async def _make(self, kind: Kind, name: str) -> Model | None:
        model = await asyncio.to_thread(create, kind, name)
        try:
            await self.get(kind, model)
        except BaseException as error:
            await model.aclose()
            # A call can do without the stock turn detector, but not without a model asked for.
            optional = kind == "turn_detector" and ":" not in name
            if not (optional and isinstance(error, ModelUnavailableError)):
                raise
            logger.warning("Turns will end on a slower timer, with no end-of-turn model: %s", error)
            return None
        return model

    async def aclose(self) -> None:
        await self._variants.aclose()
        named, self._named = self._named, {}
        for model in filter(None, named.values()):
            await model.aclose()
