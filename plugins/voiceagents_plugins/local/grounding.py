"""Whether a small model's tool call rests on the conversation, or is a guess.

Such a model would rather call the nearest tool than none, and fills a gap with "12345".
"""

import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from num2words import num2words

from voiceagents import ChatRequest, ToolSpec, end_call
from voiceagents_plugins.local.calls import DraftCall
from voiceagents_plugins.local.conversation import Conversation, has_phrase, stems, words
from voiceagents_plugins.local.durations import converted
from voiceagents_plugins.local.reader import Reader, Steps
from voiceagents_plugins.local.sampling import chance

SURE_OF_NAME = 0.85
SURE_OF_NAME_IF_BACKED = 0.5  # by a sure quote, or as the one tool that has the caller's words
SURE_OF_QUOTE = 0.95
SURE_OF_ONLY_TOOL = 0.4
SURE_OF_HANGING_UP = 0.9  # with no farewell to go by
SURE_OF_CALL, SURE_OF_CALL_THAT_QUOTES = 0.6, 0.4  # of calling at all and of the name, together
SURE_OFF_TOPIC = 0.5  # of calling, with values, a tool that has none of the caller's words
# A word that it copies, a value that it works out, and a number, which has only one spelling.
SURE_OF_COPY, SURE_OF_VALUE, SURE_OF_NUMBER = 0.5, 0.3, 0.9
SURE_OF_LISTED = 0.94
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
        self.on_topic = [t for t in request.tools if self._conversation.asks_about(_about(t))]
        """The tools that have a word of the caller's in their name or description."""

    def is_wanted(self, call: DraftCall, chance_of_calling: float) -> bool:
        """Whether the model is sure enough of the tool, and has not just made this very call."""
        (name, arguments), sure = call.function, call.chance_of_name
        conversation = self._conversation
        if self._repeats(name, arguments):
            return False
        if name == end_call.name:  # it cannot be undone, and the model likes it for any request
            untold = conversation.calls_this_turn or not conversation.in_english
            if untold and sure * chance_of_calling >= SURE_OF_HANGING_UP:
                return True
            return conversation.may_be_over and sure >= SURE_OF_NAME
        declined = list(filter(conversation.declines, self._tools))
        switches_off = any(value is False for value in arguments.values())
        if declined and not switches_off and (name in declined or not self.fits(call)):
            return False
        if not arguments and len(self._tools) == 1:  # so neither a name nor a value can tell
            return chance_of_calling >= SURE_OF_ONLY_TOOL
        if self.quotes(call) >= SURE_OF_QUOTE and sure >= SURE_OF_NAME_IF_BACKED:
            return True
        if chance_of_calling < SURE_OFF_TOPIC:
            opens = conversation.in_english and not (conversation.asked or conversation.calls)
            if arguments and opens and not self.fits(call):
                return False
        elif [tool.name for tool in self.on_topic] == [name] and sure >= SURE_OF_NAME_IF_BACKED:
            return True
        needed = SURE_OF_CALL_THAT_QUOTES if self.quotes(call) else SURE_OF_CALL
        return sure >= SURE_OF_NAME or sure * chance_of_calling >= needed

    def quotes(self, call: DraftCall) -> float:
        """The best chance among its names and numbers that are in the caller's latest turn."""
        chances = [0.0]
        for key, value in call.function[1].items():
            forms = [
                str(value),
                *([num2words(value)] if type(value) is int and 1 < value < 100 else []),
            ]
            if any(
                0 < len(words(form)) < FREE_TEXT_WORDS
                and has_phrase(self._conversation.latest, form)
                for form in forms
            ):
                chances.append(math.prod(call.chances[at] for at in call.choices_of(key)))
        return max(chances)

    def worked_out(self, call: DraftCall) -> dict[str, int]:
        """The arguments that follow from the caller's words by arithmetic."""
        return converted(self._conversation.turns, call.function[1])

    def invented(self, call: DraftCall) -> Steps[list[str]]:
        """The arguments that nobody gave."""
        found = []
        for key in call.function[1]:
            if key not in self.worked_out(call) and not (yield from self._is_grounded(call, key)):
                found.append(key)
        return found

    def fits(self, call: DraftCall) -> bool:
        return self._tools[call.function[0]] in self.on_topic

    def required(self, name: str) -> Sequence[str]:
        return list(self._tools[name].parameters.get("required", ()))

    def _repeats(self, name: str, arguments: dict[str, Any]) -> bool:
        """Once a call has worked, the model may go on to try it with values of its own."""
        for made, result in self._conversation.calls_this_turn:
            if made.name == name:
                before = _parsed(made.arguments)
                new = [value for key, value in arguments.items() if before.get(key) != value]
                said = " ".join(self._conversation.turns)
                unasked = (isinstance(v, str) and not stems(v) & stems(said) for v in new)
                if before == arguments or (not result.is_error and new and all(unasked)):
                    return True
        return False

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
                gives, touches = self._conversation.gives, self._conversation.touches
                echoes = has_phrase(value, key) and not self._conversation.spells(key)
                return gives(value) or (touches(value, besides=_about(tool)) and not echoes)
            if self._was_given(value):
                return call.chance_of_first_word(key) >= SURE_OF_COPY
            if self._conversation.rewords(value):
                return True
        elif self._was_given(value):
            return True

        heard = math.prod(call.chances[at] for at in choices)
        if isinstance(value, dict | list):
            return self._conversation.touches(json.dumps(value, ensure_ascii=False))
        if heard < (SURE_OF_VALUE if isinstance(value, str) else SURE_OF_NUMBER):
            return False
        is_example = str(value) in f"{tool.description} {schema.get('description', '')}"
        needed = EVIDENCE_IF_LISTED if listed else EVIDENCE_IF_EXAMPLE if is_example else EVIDENCE
        unheard = yield from self._chance_unheard(call, choices)
        if listed and heard >= SURE_OF_LISTED:
            return heard > unheard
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


def _about(tool: ToolSpec) -> str:
    return f"{tool.name} {tool.description}"


def _log_odds(probability: float) -> float:
    probability = min(max(probability, 1e-30), 0.99)
    return math.log(probability / (1 - probability))


def _is_placeholder(value: str, key: str) -> bool:
    """Such as "my flight" or "your_order_number", which only name what is wanted."""
    parts = "|".join(map(re.escape, words(key)))
    pattern = rf"(?:my|your|our|the|this|that)?(?:{parts})+|unknown|none|null"
    return not value.strip() or bool(re.fullmatch(pattern, "".join(words(value))))


def _parsed(arguments: str) -> dict[str, Any]:
    try:
        return dict(json.loads(arguments))
    except (ValueError, TypeError):
        return {}
