"""What calls share: models, ready-made phrases, toolsets and guardrails."""

import asyncio
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from voiceagents.agents.agent import Agent
from voiceagents.agents.checks import check_lists, check_options, check_tool_support
from voiceagents.agents.delegation import Delegate, check_chain
from voiceagents.agents.guardrails import Guardrail
from voiceagents.agents.handoffs import instance
from voiceagents.errors import ConfigError, describe
from voiceagents.events import SIDES
from voiceagents.languages import AUTO, load, primary, with_files
from voiceagents.languages.codes import locale_of, names
from voiceagents.languages.language import OWN_FILES
from voiceagents.languages.numbers import reader_for
from voiceagents.loops import LoopLocal, at_loop_end
from voiceagents.models.registry import Kind, ModelPool, Models
from voiceagents.session.limits import Limits
from voiceagents.session.options import SessionOptions
from voiceagents.session.realtime_choice import choose_realtime
from voiceagents.speech.synthesis import PhraseCache
from voiceagents.tools.tool import Toolset, toolsets

logger = logging.getLogger("voiceagents")

Lineage = tuple[Agent, ...]
"""An agent, followed if it is a task by its parents, whose models it shares."""
Resource = Toolset | Guardrail
_NOTHING = {Toolset.load, Toolset.aclose, Guardrail.load, Guardrail.aclose}


@dataclass
class _Held:
    """One resource, and whether it has loaded."""

    resource: Resource
    loaded: bool = False
    loading: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def load(self) -> None:
        async with self.loading:
            if not self.loaded:
                await self.resource.load()
                self.loaded = True


class ResourceLoader:
    """Loads each toolset and guardrail once, and closes them all."""

    def __init__(self, *, alone: bool = False) -> None:
        """`alone`: no app will close them, so the end of the event loop does."""
        self._alone = alone
        self._closer: asyncio.Task[None] | None = None
        self._held: dict[int, _Held] = {}

    async def load(self, resources: Iterable[Resource]) -> None:
        """One that fails is tried again by the next call."""
        for resource in resources:
            # Those with no life cycle may be made for each call, and must not pile up here.
            if not {type(resource).load, type(resource).aclose} <= _NOTHING:
                if self._alone and not self._closer:
                    self._closer = at_loop_end(self.aclose)
                held = self._held.setdefault(id(resource), _Held(resource))
                await held.load()

    async def aclose(self) -> None:
        while self._held:
            resource = self._held.popitem()[1].resource
            try:
                await resource.aclose()
            except Exception as error:
                logger.error("%s did not close: %s", type(resource).__name__, describe(error))


EMBEDDED: dict[Kind, str] = {
    "llm": "local",  # first, so that an agent whose tools it cannot call fails soonest
    "stt": "whisper",
    "tts": "piper",
    "vad": "silero",
    "turn_detector": "smart_turn",
}


@dataclass
class AppResources:
    """What calls share: model weights and ready-made phrases, and nothing of any caller."""

    pool: ModelPool = field(default_factory=ModelPool)
    phrases: PhraseCache = field(default_factory=PhraseCache)
    loader: ResourceLoader = field(default_factory=ResourceLoader)
    _languages: set[str] = field(default_factory=set)  # those whose files have been read

    async def aclose(self) -> None:
        await self.loader.aclose()
        await self.pool.aclose()

    async def load(
        self,
        lineage: Lineage,
        options: SessionOptions,
        *,
        hears: bool,
        speaks: bool,
        above: Lineage = (),
    ) -> Models:
        """The agent's own models, else the session's, for the stages that this call has."""
        check_options(agent := lineage[0])
        check_lists(agent)
        await self.loader.load(toolsets([each.tools for each in (agent, *agent.skills)]))
        await self.loader.load(each for side in SIDES for each in agent.all_guardrails(side))
        tools = agent.all_tools()
        specs: dict[Kind, Any] = {}
        for kind, embedded in EMBEDDED.items():
            own = filter(None, (getattr(each, kind, None) for each in lineage))
            specs[kind] = next(own, options.get(kind, embedded))
        if not (hears and (specs["stt"] or agent.overrides("stt_node"))):
            specs["vad"] = specs["stt"] = specs["turn_detector"] = None
        elif not specs["vad"]:
            raise ConfigError("With vad=None no turn would begin. Give a VAD, or set stt=None.")
        if not speaks:
            specs["tts"] = None
        realtime = await choose_realtime(
            self.pool, lineage, options, specs, hears=hears, speaks=speaks
        )
        language = next(filter(None, (each.language for each in lineage)), options.get("language"))
        if language and language not in self._languages:
            await asyncio.to_thread(_read_files, language)
            self._languages.add(language)
        asked = {"stt": language, "tts": None if language == AUTO else language}
        loaded: dict[str, Any] = {}
        for kind in EMBEDDED:
            model = await self.pool.get(kind, specs[kind])
            loaded[kind] = await self.pool.in_language(model, asked.get(kind))
            if kind == "llm" and not agent.overrides("llm_node"):
                check_tool_support(agent, loaded[kind], list(tools))
        chain, deepest = (agent, *above), (options.get("limits") or Limits()).delegation
        for child in (tool.agent for tool in tools.values() if isinstance(tool, Delegate)):
            check_chain(chain, child, deepest)
            below = instance(child), *lineage
            await self.load(below, options, hears=False, speaks=False, above=chain)
        return Models(**loaded, language=language, realtime=realtime)


def _read_files(language: str) -> None:
    """Ahead of the first turn, which would otherwise do it on the event loop."""
    for code in with_files() if language == AUTO else (language,):
        reader_for(load(code))
        locale_of(code)
    names()
    if language != AUTO and primary(language) not in with_files():
        logger.warning(
            "There is no language file for '%s', so the built-in phrases and word lists are "
            "English. Put %s.toml in the folder that %s names.",
            *(language, primary(language), OWN_FILES),
        )


_lone = LoopLocal(lambda: AppResources(loader=ResourceLoader(alone=True)))


def shared_by_lone_sessions() -> AppResources:
    """Sessions made without a `VoiceApp` also load each model and toolset once."""
    return _lone.get()
