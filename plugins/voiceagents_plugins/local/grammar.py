"""Holds a tool call, or an answer in JSON, to its schema while it is being written."""

import json
import logging
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLTokenizer

from voiceagents import ModelError, ToolSpec
from voiceagents_plugins.local.convert import Floats

logger = logging.getLogger("voiceagents")

# Spaced as chat templates write JSON, so that the spacing is forced and costs no step of its own.
# `lenient` passes over keywords that no grammar can express. The tool's own validation has those.
_STYLE = {
    "item_separator": ", ",
    "key_separator": ": ",
    "whitespace_flexible": False,
    "coerce_one_of": True,
    "lenient": True,
}


def call_grammar(tools: Sequence[ToolSpec]) -> str:
    """What stands between the tags of a call to one of these tools."""
    rules = [
        f"call{index}: {json.dumps(_opening(tool.name))} {_object(tool.parameters)}"
        for index, tool in enumerate(tools)
    ]
    calls = " | ".join(f"call{index}" for index in range(len(tools)))
    return "\n".join([f'start: ({calls}) "}}\\n"', *rules])


def answer_grammar(schema: Mapping[str, Any]) -> str:
    return f"start: {_object(schema)}"


def _opening(name: str) -> str:
    return f'\n{{"name": {json.dumps(name)}, "arguments": '


def _object(schema: Mapping[str, Any]) -> str:
    # JSON Schema allows keys that it does not list, and a small model would invent some.
    closed = {"additionalProperties": False} if "properties" in schema else {}
    return _rule(json.dumps({"type": "object", **closed, **schema, "x-guidance": _STYLE}))


@lru_cache(maxsize=256)
def _rule(schema: str) -> str:
    if fault := LLMatcher.validate_grammar(f"start: %json {schema}"):
        logger.warning("The local LLM is not held to a schema: %s", fault.splitlines()[0])
        schema = json.dumps({"type": "object", "x-guidance": _STYLE})
    return f"%json {schema}"


class Constraint:
    """One stretch of an answer that must fit a grammar."""

    def __init__(self, vocabulary: LLTokenizer, grammar: str) -> None:
        self._matcher = LLMatcher(vocabulary, grammar, log_level=0)

    @property
    def finished(self) -> bool:
        if self._matcher.is_error():
            fault = self._matcher.get_error().splitlines()[0]
            raise ModelError(f"The local LLM cannot follow a schema ({fault}). Simplify it.")
        return self._matcher.is_stopped()

    def allowed(self, scores: Floats) -> Floats:
        mask = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)
        return np.where(mask[: len(scores)], scores, -np.inf).astype(np.float32)

    def take(self, *tokens: int) -> list[int]:
        """These tokens, and after them those that the grammar leaves no choice about."""
        self._matcher.consume_tokens(list(tokens))
        self._matcher.consume_tokens(forced := self._matcher.compute_ff_tokens())
        return [*tokens, *forced]
