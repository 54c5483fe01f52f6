"""Mistakes in an agent's options, caught when it loads rather than in front of a caller."""

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING

from voiceagents.agents.skills import Skill
from voiceagents.agents.templates import Prompt
from voiceagents.chat import ChatItem
from voiceagents.errors import ConfigError
from voiceagents.languages import check_language
from voiceagents.models.protocols import LLM
from voiceagents.turns.options import TurnOptions

if TYPE_CHECKING:
    from voiceagents.agents.agent import Agent

HOOKS = (
    *("on_enter", "on_exit", "on_user_turn_completed", "on_idle", "on_app_message", "augment"),
    *("on_before_run", "on_after_run"),
)
APOLOGIES = ("apology", "delay_apology", "result_apology")
NODES = ("stt_node", "llm_node", "tts_node", "aligned_tts_node", "transcription_node")


def check_options(agent: "Agent") -> None:
    def require(holds: bool, option: str, cure: str) -> None:
        if not holds:
            raise ConfigError(f"The agent '{agent.id}' cannot use its {option}. {cure}")

    for name in (*HOOKS, *NODES):
        member = getattr(agent, name)
        require(callable(member), name, "Give a function, or leave it out.")
        returns = name in NODES and inspect.iscoroutinefunction(member)
        require(not returns, name, "A node is an async generator: write yield in place of return.")
    for name in ("id", "greeting", *APOLOGIES, "refusal", "approval_question"):
        require(isinstance(getattr(agent, name) or "", str), name, "Give text.")
    seed, transforms = agent.chat_context, agent.transcript_transforms
    for name, source in (("instructions", agent.instructions), ("prompt", agent.prompt or "")):
        usable = isinstance(source, str | Prompt) or callable(source)
        require(usable, name, "Give text, a Prompt or a function.")
    for name in ("yes_phrases", "courtesies"):
        require(not isinstance(getattr(agent, name), str), name, "Give a list of phrases.")
    check_language(agent.language, f"The language of the agent '{agent.id}'")
    require(isinstance(agent.turn, TurnOptions | None), "turn", "Give TurnOptions(...).")
    typed = agent.output_format is not None
    require(typed or not agent.spoken_field, "spoken_field", "Give an output_type too.")
    require(
        all(isinstance(item, ChatItem) for item in seed),
        "chat_context",
        "Give a list of ChatMessage(role, text).",
    )
    listed = isinstance(transforms, Sequence) and all(map(callable, transforms))
    require(listed, "transcript_transforms", "Give a list of functions.")


def check_lists(agent: "Agent") -> None:
    skills = agent.skills
    if not (isinstance(skills, Sequence) and all(isinstance(each, Skill) for each in skills)):
        raise ConfigError(f"The agent '{agent.id}' cannot use its skills. Give a list of Skill.")
    if not isinstance(agent.delegates, Sequence):
        raise ConfigError(f"The agent '{agent.id}' cannot use its delegates. Give a list of Agent.")


def check_speakable(agent: "Agent") -> None:
    if agent.output_format and not agent.spoken_field:
        raise ConfigError(
            f"The agent '{agent.id}' has an output_type, and would read JSON to a caller. "
            "Name the field to say with spoken_field=."
        )


def beyond_realtime(agent: "Agent") -> tuple[str, str] | None:
    """An option that a speech-to-speech model could not honour, and why."""
    hears = "The model hears the caller's sound, which nothing has checked or changed."
    speaks = "The model makes its sound along with its words, so they cannot be changed first."
    found = [
        (agent.all_guardrails("input"), "input_guardrails", hears),
        (agent.overrides("stt_node"), "stt_node", hears),
        (agent.overrides("llm_node"), "llm_node", "The model takes the LLM's place."),
        (agent.all_guardrails("output"), "output_guardrails", speaks),
        (agent.transcript_transforms, "transcript_transforms", speaks),
        (agent.output_type is not None, "output_type", speaks),
        *((agent.overrides(node), node, speaks) for node in ("tts_node", "aligned_tts_node")),
    ]
    return next(((option, why) for has, option, why in found if has), None)


def check_realtime(agent: "Agent") -> None:
    if found := beyond_realtime(agent):
        raise ConfigError(
            f"The agent '{agent.id}' cannot use its {found[0]} with a realtime model. {found[1]} "
            "Remove it, or give this agent realtime=False, which makes it a cascade."
        )


def check_tool_support(agent: "Agent", llm: LLM | None, tools: Sequence[str]) -> None:
    """A model that cannot call tools would only pretend to."""
    if tools and llm and not llm.supports_tools:
        raise ConfigError(
            f"The agent '{agent.id}' has tools ({', '.join(tools[:3])}), but its LLM cannot call "
            "tools. Choose one that can, such as --llm openai:gpt-6-luna or "
            "--llm local:HuggingFaceTB/SmolLM3-3B, or remove the tools."
        )
