"""Whether a small model's tool call rests on the conversation, or is a guess.

Such a model would rather call the nearest tool than none, and fills a gap with "12345".
"""

import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from num2words import num2words

from voiceagents import ChatRequest, end_call
from voiceagents_plugins.local.calls import DraftCall
from voiceagents_plugins.local.conversation import Conversation, words
from voiceagents_plugins.local.reader import Reader, Steps
from voiceagents_plugins.local.sampling import chance

SURE_OF_NAME = 0.85
SURE_OF_ONLY_TOOL = 0.4
SURE_OF_HANGING_UP = 0.9  # with no farewell to go by
SURE_OF_CALL = 0.6  # of calling at all and of the name, together
# A word that it copies, a value that it works out, and a number, which has only one spelling.
SURE_OF_COPY, SURE_OF_VALUE, SURE_OF_NUMBER = 0.5, 0.3, 0.9
SURE_OF_LISTED = 0.97
FREE_TEXT_WORDS = 3

# By how much the conversation must raise the odds of a value, as a natural logarithm. One of a
# few listed values has good odds to begin with.
EVIDENCE, EVIDENCE_IF_LISTED, EVIDENCE_IF_EXAMPLE = 2.0, 1.0, 4.0


class Grounds:
    """`blank` gives the prompt as it would be if the caller had said nothing of use."""

    def __init__(
        self, request: ChatRequest, reader: Reader, blank: Callable[[], list[int]]
    ) -> None:
        self._tools = {tool.name: tool for tool in request.tools}
        self._conversation = Conversation(request)
        self._reader = reader
        self._blank = blank

    def is_wanted(self, call: DraftCall, chance_of_calling: float) -> bool:
        """Whether the model is sure enough of the tool, and has not just made this very call."""
        (name, arguments), sure = call.function, call.chance_of_name
        if any(
            made.name == name and _same(made.arguments, arguments)
            for made, _ in self._conversation.calls_this_turn
        ):
            return False
        conversation = self._conversation
        if name == end_call.name:  # it cannot be undone, and the model likes it for any request
            untold = conversation.calls_this_turn or not conversation.in_english
            if untold and sure * chance_of_calling >= SURE_OF_HANGING_UP:
                return True
            return conversation.may_be_over and sure >= SURE_OF_NAME
        if not arguments and len(self._tools) == 1:  # so neither a name nor a value can tell
            return chance_of_calling >= SURE_OF_ONLY_TOOL
        return sure >= SURE_OF_NAME or sure * chance_of_calling >= SURE_OF_CALL

    def invented(self, call: DraftCall) -> Steps[list[str]]:
        """The arguments that nobody gave."""
        found = []
        for key in call.function[1]:
            if not (yield from self._is_grounded(call, key)):
                found.append(key)
        return found

    def is_on_topic(self, call: DraftCall) -> bool:
        tool = self._tools[call.function[0]]
        return self._conversation.asks_about(f"{tool.name} {tool.description}")

    def required(self, name: str) -> Sequence[str]:
        return list(self._tools[name].parameters.get("required", ()))

    def _is_grounded(self, call: DraftCall, key: str) -> Steps[bool]:
        name, arguments = call.function
        tool, value, choices = self._tools[name], arguments[key], call.choices_of(key)
        schema = tool.parameters.get("properties", {}).get(key, {})
        listed = any(f'"{keyword}":' in json.dumps(schema) for keyword in ("enum", "$ref"))
        if not choices:
            return True
        if isinstance(value, str) and not listed:
            if _is_placeholder(value, key):
                return False
            if sum(word.isalpha() for word in words(value)) >= FREE_TEXT_WORDS:
                return self._conversation.gives(value) or self._conversation.touches(value)
            if self._was_given(value):
                return call.chance_of_first_word(key) >= SURE_OF_COPY
        elif self._was_given(value):
            return True

        heard = math.prod(call.chances[at] for at in choices)
        if isinstance(value, dict | list):
            return self._conversation.touches(json.dumps(value, ensure_ascii=False))
        if heard < (SURE_OF_VALUE if isinstance(value, str) else SURE_OF_NUMBER):
            return False
        if listed and heard >= SURE_OF_LISTED:
            return True
        is_example = str(value) in f"{tool.description} {schema.get('description', '')}"
        needed = EVIDENCE_IF_LISTED if listed else EVIDENCE_IF_EXAMPLE if is_example else EVIDENCE
        unheard = yield from self._chance_unheard(call, choices)
        return _log_odds(heard) - _log_odds(unheard) >= needed

    def _was_given(self, value: object) -> bool:
        if isinstance(value, dict | list):
            return all(map(self._was_given, value.values() if isinstance(value, dict) else value))
        if value is None or isinstance(value, bool):
            return True
        if isinstance(value, int | float) and abs(value) < 1e6:
            value = int(value) if value == int(value) else value
            if self._conversation.spells(num2words(value)):
                return True
        return self._conversation.gives(str(value))

    def _chance_unheard(self, call: DraftCall, choices: list[int]) -> Steps[float]:
        """The words "half an hour" make 30 far likelier. A guess is as likely without them."""
        unheard = 1.0
        for at in choices:
            scores = yield from self._reader.scores_after(self._blank() + call.tokens[:at])
            unheard *= chance(scores, call.tokens[at])
            yield ()
        return unheard


def _log_odds(probability: float) -> float:
    probability = min(max(probability, 1e-30), 0.99)
    return math.log(probability / (1 - probability))


def _is_placeholder(value: str, key: str) -> bool:
    """Such as "my flight" or "your_order_number", which only name what is wanted."""
    parts = "|".join(map(re.escape, words(key)))
    pattern = rf"(?:my|your|our|the|this|that)?(?:{parts})+|unknown|none|null"
    return not value.strip() or bool(re.fullmatch(pattern, "".join(words(value))))


def _same(written: str, arguments: dict[str, Any]) -> bool:
    try:
        return bool(json.loads(written) == arguments)
    except ValueError:
        return False
