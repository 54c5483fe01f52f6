"""What calls share, and the work that is done for them ahead of time."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from voiceagents.agents.agent import Agent
from voiceagents.agents.checks import check_lists, check_options, check_tool_support
from voiceagents.agents.delegation import Delegate, check_chain
from voiceagents.agents.handoffs import instance
from voiceagents.agents.prompts import PromptConfig
from voiceagents.agents.reach import Lineage
from voiceagents.agents.templates import Prompt, folder, template_of, workspace_notes
from voiceagents.chat import ChatContext
from voiceagents.errors import ConfigError, describe
from voiceagents.events import SIDES
from voiceagents.models.protocols import LLM
from voiceagents.models.registry import Kind, ModelPool, Models
from voiceagents.models.worker import Urgency, urgency
from voiceagents.session.clock import Clock
from voiceagents.session.limits import Limits
from voiceagents.session.options import SessionOptions, filler_for
from voiceagents.session.reply.prompting import Recipe
from voiceagents.session.resources import Resources
from voiceagents.speech.synthesis import PhraseCache
from voiceagents.streams import invoke
from voiceagents.tools.tool import toolsets

logger = logging.getLogger("voiceagents")

EMBEDDED: dict[Kind, str] = {
    "llm": "local",  # first, so that an agent whose tools it cannot call fails soonest
    "stt": "whisper",
    "tts": "piper",
    "vad": "silero",
    "turn_detector": "smart_turn",
}


@dataclass
class Shared:
    """What calls share: model weights and ready-made phrases, and nothing of any caller."""

    pool: ModelPool = field(default_factory=ModelPool)
    phrases: PhraseCache = field(default_factory=PhraseCache)
    resources: Resources = field(default_factory=Resources)

    async def aclose(self) -> None:
        await self.resources.aclose()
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
        await self.resources.load(toolsets([each.tools for each in (agent, *agent.skills)]))
        await self.resources.load(each for side in SIDES for each in agent.all_guardrails(side))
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
        loaded: dict[str, Any] = {}
        for kind in EMBEDDED:
            loaded[kind] = await self.pool.get(kind, specs[kind])
            if kind == "llm" and not agent.overrides("llm_node"):
                check_tool_support(agent, loaded[kind], list(tools))
        chain, deepest = (agent, *above), (options.get("limits") or Limits()).delegation
        for child in (tool.agent for tool in tools.values() if isinstance(tool, Delegate)):
            check_chain(chain, child, deepest)
            below = instance(child), *lineage
            await self.load(below, options, hears=False, speaks=False, above=chain)
        return Models(**loaded)

    async def rehearse(
        self, agent: Agent, models: Models, options: SessionOptions, *, greeting: bool = True
    ) -> None:
        """Synthesise the agent's fixed phrases and show the LLM its prompt, to save time later."""
        tools = agent.all_tools().values()
        waits = [filler_for(agent, tool) for tool in tools]
        guarded = any(map(agent.all_guardrails, SIDES))
        if guarded or any(map(agent.overrides, ("on_user_turn_completed", "on_before_run"))):
            waits.append(filler_for(agent))
        phrases = [agent.greeting if greeting else "", *(p for wait in waits for p in wait.fixed)]
        if models.llm or agent.overrides("llm_node"):
            phrases += agent.apology, agent.delay_apology
        phrases += [agent.result_apology] * any(tool.writes for tool in tools)
        phrases += [agent.refusal] * guarded
        if any(tool.options.get("needs_approval") for tool in tools):
            phrases.append(agent.approval_question)
        token = urgency.set(lambda: Urgency.BACKGROUND)
        try:
            if tts := models.tts:
                async with asyncio.TaskGroup() as group:
                    for phrase in dict.fromkeys(phrases):
                        group.create_task(self.phrases.prepare(tts, phrase))
            if models.llm and (recipe := _fixed_recipe(agent, models.llm, options)):
                with suppress(ConfigError):  # a template may need a variable that each call gives
                    await models.llm.prime(
                        await recipe.request(ChatContext(agent.chat_context), tools)
                    )
        except Exception as error:  # the call will do the work itself, and report its failure
            logger.warning("Could not prepare '%s' ahead of time: %s", agent.id, describe(error))
        finally:
            urgency.reset(token)


def _fixed_recipe(agent: Agent, llm: LLM, options: SessionOptions) -> Recipe | None:
    """That of a call's first request, unless it takes a call to work it out."""
    config, workspace = options.get("prompt") or PromptConfig(), options.get("workspace")
    instead = config.replace or config.persona
    persona: list[str | Prompt] = []
    for part in [instead] if instead else [agent.prompt or "", agent.instructions]:
        if callable(part):
            return None
        persona.append(
            part.over(options.get("variables", {})) if isinstance(part, Prompt) else part
        )
    home = None if workspace is None else folder(workspace, "workspace")
    prompts = options.get("prompts")
    date = Clock(options.get("timezone")).layer(llm)
    return Recipe(agent, llm, persona, agent.skills, config, prompts, home, date, spoken=True)


async def check_files(agent: Agent, options: SessionOptions) -> None:
    """So that a missing template or an unreadable AGENTS.md stops the app, and not a caller."""
    for part in (agent.prompt, agent.instructions):
        if isinstance(part, Prompt):
            await template_of(part, options.get("prompts"))
    if (workspace := options.get("workspace")) is not None:
        await invoke(workspace_notes, folder(workspace, "workspace"))


_by_loop: dict[asyncio.AbstractEventLoop, Shared] = {}


def shared_by_lone_sessions() -> Shared:
    """Sessions made without a `VoiceApp` also load each model and toolset once."""
    for loop in [loop for loop in _by_loop if loop.is_closed()]:
        del _by_loop[loop]
    return _by_loop.setdefault(asyncio.get_running_loop(), Shared(resources=Resources(alone=True)))
