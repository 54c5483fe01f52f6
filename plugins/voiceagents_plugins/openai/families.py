"""What is known of a model by its name. These rules follow it through any gateway."""

import re
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Family:
    maker: Literal["openai", "anthropic", "google", ""] = ""
    efforts: tuple[str, ...] | None = None
    """The reasoning efforts to try, lowest first. None leaves that to the vendor."""
    lacks: frozenset[str] = frozenset()
    breakpoints: bool = False
    """It reuses a prompt only up to the points that the request marks."""


_GPT = frozenset({"top_k", "max_tokens"})
_SAMPLING = frozenset({"temperature", "top_p", "top_k"})
_REASONER = _GPT | _SAMPLING
_ONLY_RESPONSES = _REASONER | {"completions"}
_ANY = ("none", "minimal", "low")

# The first match counts. A model newer than its row is found out by the server's refusals.
_FAMILIES = {
    r"gpt-oss": Family(efforts=("low",)),
    r"gpt-[5-9].*-chat": Family("openai", (), _GPT),
    r"(gpt-[5-9][\d.]*|o\d)-pro": Family("openai", ("medium", "high"), _ONLY_RESPONSES),
    r"gpt-5.*-codex": Family("openai", ("low", "medium"), _ONLY_RESPONSES),
    r"gpt-[6-9].*-astra|gpt-6\.1-sol": Family("openai", ("low",), _REASONER, breakpoints=True),
    r"gpt-([6-9]|5\.[6-9])": Family("openai", _ANY, _GPT, breakpoints=True),
    r"gpt-5\.\d": Family("openai", _ANY, _GPT),
    r"gpt-5": Family("openai", ("minimal", "low"), _REASONER),
    r"o\d": Family("openai", ("low",), _REASONER),
    r"gpt-4": Family(efforts=()),
    r"gemini-2": Family("google", _ANY),
    r"gemini-(.*-pro|3\.[78]-flash(?!-lite))": Family("google", ("low",)),
    r"gemini-": Family("google", ("minimal", "low")),
    # Claude 4 thinks only when it is asked to.
    r"claude-opus-4[-.][78]": Family("anthropic", (), _SAMPLING, breakpoints=True),
    r"claude-(3|\w+-4)": Family("anthropic", (), breakpoints=True),
    r"claude-(opus|sonnet)-5(?![-.]\d\b)": Family("anthropic", _ANY, _SAMPLING, breakpoints=True),
    r"claude-sonnet": Family("anthropic", ("minimal", "low"), _SAMPLING, breakpoints=True),
    # Haiku 5.5 can do without thinking, but then says its reasoning aloud.
    r"claude-": Family("anthropic", ("low",), _SAMPLING, breakpoints=True),
}


def family_of(model: str) -> Family:
    name = model.lower().rpartition("/")[2]
    return next((row for start, row in _FAMILIES.items() if re.match(start, name)), Family())
