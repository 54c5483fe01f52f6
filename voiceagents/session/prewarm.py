"""The work that is done ahead of a call, so that the call need not wait for it."""

import asyncio
import inspect
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from voiceagents.agents.agent import Agent
from voiceagents.agents.delegation import Delegate
from voiceagents.agents.handoffs import instance, is_agent
from voiceagents.agents.prompt_builder import PromptBuilder, persona, persona_sources
from voiceagents.agents.prompts import PromptConfig
from voiceagents.agents.task import AgentTask
from voiceagents.agents.templates import Prompt, folder, template_of, workspace_notes
from voiceagents.chat import ChatContext
from voiceagents.errors import ConfigError, describe
from voiceagents.events import SIDES
from voiceagents.languages import AUTO, load, with_files
from voiceagents.languages.codes import heard_as
from voiceagents.models.protocols import LLM
from voiceagents.models.registry import Models
from voiceagents.models.worker import in_background
from voiceagents.session.clock import Clock
from voiceagents.session.options import SessionOptions, filler_for
from voiceagents.session.resources import AppResources, Lineage
from voiceagents.streams import invoke

logger = logging.getLogger("voiceagents")


async def prewarm(
    resources: AppResources,
    agent: Agent,
    models: Models,
    options: SessionOptions,
    *,
    greeting: bool = True,
) -> None:
    """Synthesise the agent's fixed phrases and show the LLM its prompt, to save time later."""
    language = first_language(models)
    if models.language == AUTO and models.tts:
        for code in with_files():
            resources.pool.ready_in(models.tts, code)
    await prewarm_phrases(resources, agent, models, language, agent.greeting if greeting else "")
    with _in_background(agent):
        if models.llm and (prompt := await _first_prompt(agent, models.llm, options)):
            prompt, tools = replace(prompt, language=models.language), agent.all_tools().values()
            with suppress(ConfigError):  # a template may need a variable that each call gives
                await models.llm.prime(await prompt.request(ChatContext(agent.chat_context), tools))


async def prewarm_phrases(
    resources: AppResources, agent: Agent, models: Models, language: str | None, greeting: str = ""
) -> None:
    tools, words = agent.all_tools().values(), load(language)
    waits = [filler_for(agent, words, tool) for tool in tools]
    guarded = any(map(agent.all_guardrails, SIDES))
    if guarded or any(map(agent.overrides, ("on_user_turn_completed", "on_before_run"))):
        waits.append(filler_for(agent, words))
    answers = models.llm or agent.overrides("llm_node")
    needed = {
        "apology": answers,
        "delay_apology": answers,
        "result_apology": any(tool.writes for tool in tools),
        "refusal": guarded,
        "approval_question": any(tool.options.get("needs_approval") for tool in tools),
    }
    phrases = [greeting, *(phrase for wait in waits for phrase in wait.fixed)]
    phrases += (agent.phrase(name, words) for name, used in needed.items() if used)
    with _in_background(agent):
        if tts := models.tts:
            async with asyncio.TaskGroup() as group:
                for phrase in dict.fromkeys(phrases):
                    group.create_task(resources.phrases.prepare(tts, phrase, language))


async def load_voices(resources: AppResources, models: Models) -> None:
    """Those that a call which follows its caller is likely to need. A failure is only logged."""
    for code in with_files() if models.language == AUTO else ():
        with suppress(Exception):
            await resources.pool.in_language(models.tts, code)


def first_language(models: Models) -> str | None:
    """A call that follows its caller begins in the language of its voice."""
    if models.language != AUTO:
        return models.language
    return heard_as(models.tts.language if models.tts else None) or "en"


@contextmanager
def _in_background(agent: Agent) -> Iterator[None]:
    try:
        with in_background():
            yield
    except Exception as error:  # the call will do the work itself, and report its failure
        logger.warning("Could not prepare '%s' ahead of time: %s", agent.id, describe(error))


async def _first_prompt(agent: Agent, llm: LLM, options: SessionOptions) -> PromptBuilder | None:
    """That of a call's first request, unless it takes a call to work it out."""
    config, workspace = options.get("prompt") or PromptConfig(), options.get("workspace")
    if any(map(callable, persona_sources(agent, config))):
        return None
    parts = await persona(agent, config, options.get("variables", {}))
    home = None if workspace is None else folder(workspace, "workspace")
    prompts, date = options.get("prompts"), Clock(options.get("timezone")).layer(llm)
    return PromptBuilder(agent, llm, parts, agent.skills, config, prompts, home, date, spoken=True)


async def check_files(agent: Agent, options: SessionOptions) -> None:
    """So that a missing template or an unreadable AGENTS.md stops the app, and not a caller."""
    for part in (agent.prompt, agent.instructions):
        if isinstance(part, Prompt):
            await template_of(part, options.get("prompts"))
    if (workspace := options.get("workspace")) is not None:
        await invoke(workspace_notes, folder(workspace, "workspace"))


def reachable(first: Iterable[Agent]) -> list[Lineage]:
    """These agents and all that their tools and hooks name.

    An agent that is looked up or built some other way is loaded when the call reaches it.
    """
    found: list[Lineage] = [(agent,) for agent in first]
    seen = {id(each) for each in (Agent, AgentTask, *(lineage[0] for lineage in found))}
    for lineage in found:
        for named in _named_by(lineage[0]):
            # A class with its own constructor may need arguments, or have side effects.
            plain = isinstance(named, Agent) or named.__init__ is Agent.__init__
            if plain and id(named) not in seen:
                seen.add(id(named))
                agent = instance(named)
                found.append((agent, *lineage) if isinstance(agent, AgentTask) else (agent,))
    return found


def _named_by(agent: Agent) -> Iterator[Agent | type[Agent]]:
    functions: list[Any] = [
        tool.function for tool in agent.all_tools().values() if not isinstance(tool, Delegate)
    ]
    functions += agent.on_enter, agent.on_user_turn_completed
    for function in functions:
        values = list(getattr(getattr(function, "__self__", None), "__dict__", {}).values())
        function = inspect.unwrap(getattr(function, "__func__", function))
        if inspect.isfunction(function):
            values += (function.__globals__.get(name) for name in function.__code__.co_names)
            for cell in function.__closure__ or ():
                with suppress(ValueError):  # a variable that is not yet assigned
                    values.append(cell.cell_contents)
        # A method that calls `super()` closes over its own class.
        yield from (v for v in values if is_agent(v) and v not in type(agent).__mro__)
