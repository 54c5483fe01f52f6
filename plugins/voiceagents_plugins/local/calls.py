"""Writes one tool call by its grammar, and keeps how sure the model was of each part."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

from voiceagents import Progress
from voiceagents_plugins.local.grammar import Constraint
from voiceagents_plugins.local.markup import CALL, END_CALL
from voiceagents_plugins.local.reader import Reader, Steps
from voiceagents_plugins.local.sampling import chance
from voiceagents_plugins.local.vocabulary import Vocabulary

_JSON = json.JSONDecoder()


@dataclass
class DraftCall:
    vocabulary: Vocabulary
    tokens: list[int]
    chances: dict[int, float] = field(default_factory=dict)
    """By its place in `tokens`, that of each token which the grammar did not force."""
    whole: bool = False

    @property
    def _text(self) -> str:
        return self.vocabulary.decode(self.tokens)

    @property
    def function(self) -> tuple[str, dict[str, Any]]:
        call = _JSON.raw_decode(self._text, len(CALL) + 1)[0]
        return call["name"], call["arguments"]

    @property
    def chance_of_name(self) -> float:
        return math.prod(self.chances[at] for at in self._choices(0, self._arguments_begin))

    @property
    def _arguments_begin(self) -> int:
        return self._text.index('"arguments": ') + len('"arguments": ')

    def choices_of(self, argument: str) -> list[int]:
        """The places in `tokens` at which its value was chosen."""
        text, end, key = self._text, self._arguments_begin, None
        while key != argument:
            key, start = _JSON.raw_decode(text, text.index('"', end))
            _, end = _JSON.raw_decode(text, start := start + len(": "))
        return self._choices(start, end)

    def chance_of_first_word(self, argument: str) -> float:
        """Later ones only decide how much of a phrase is taken."""
        places = self.choices_of(argument)
        texts = (self.vocabulary.decode([self.tokens[at]]) for at in places)
        first = next((i for i, text in enumerate(texts) if any(map(str.isalnum, text))), 0)
        return math.prod(self.chances[at] for at in places[: first + 1])

    def with_arguments(self, arguments: dict[str, Any]) -> list[int]:
        call = json.dumps({"name": self.function[0], "arguments": arguments}, ensure_ascii=False)
        return self.vocabulary.encode(f"{CALL}\n{call}\n{END_CALL}")

    def _choices(self, start: int, end: int) -> list[int]:
        def offset(at: int) -> int:
            return len(self.vocabulary.decode(self.tokens[:at]))

        return [at for at in self.chances if offset(at + 1) > start and offset(at) < end]


def write_call(
    reader: Reader, vocabulary: Vocabulary, grammar: str, before: list[int], room: int
) -> Steps[DraftCall]:
    """It takes the likeliest tokens at any temperature: variety is of no use in an argument."""
    constraint = Constraint(vocabulary.for_grammars, grammar)
    call = DraftCall(vocabulary, vocabulary.encode(CALL) + constraint.take())
    while not constraint.finished and len(call.tokens) < room:
        scores = constraint.allowed((yield from reader.scores_after(before + call.tokens)))
        token = int(scores.argmax())
        call.chances[len(call.tokens)] = chance(scores, token)
        call.tokens += constraint.take(token)
        yield [Progress()]
    call.tokens += vocabulary.encode(END_CALL)
    call.whole = len(call.tokens) <= room
    del call.tokens[room:]
    return call
