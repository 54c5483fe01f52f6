"""Writes one answer: speech freely, and tool calls and JSON by their grammars."""

from collections.abc import Sequence

import numpy as np
from tokenizers.decoders import DecodeStream

from voiceagents import ChatRequest, Progress, ToolCall, ToolSpec
from voiceagents_plugins.local.calls import DraftCall, write_call
from voiceagents_plugins.local.convert import Floats
from voiceagents_plugins.local.grammar import Constraint, answer_grammar, call_grammar
from voiceagents_plugins.local.markup import Parser
from voiceagents_plugins.local.options import Sampling
from voiceagents_plugins.local.reader import Reader, Steps
from voiceagents_plugins.local.sampling import is_looping, sample
from voiceagents_plugins.local.vocabulary import Vocabulary


class Writer:
    """`written` is what has been passed on, and `ended` is false if that was cut short."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        reader: Reader,
        parser: Parser,
        request: ChatRequest,
        sampling: Sampling,
        prompt: list[int],
    ) -> None:
        self.written: list[int] = []
        self.ended = False
        self._vocabulary = vocabulary
        self._reader = reader
        self._parser = parser
        self._request = request
        self._sampling = sampling
        self._prompt = prompt
        self._random = np.random.default_rng()
        self._decoder = DecodeStream(skip_special_tokens=False)
        self._may_call = bool(request.tools) and vocabulary.call is not None
        self._called = False

    def write(self) -> Steps[None]:
        while not self.ended and self._room > 0:
            yield from self._go_on((yield from self._scores()))

    @property
    def _room(self) -> int:
        return self._sampling.max_tokens - len(self.written)

    def _scores(self, *after: int) -> Steps[Floats]:
        return self._reader.scores_after([*self._prompt, *self.written, *after])

    def _go_on(self, scores: Floats) -> Steps[None]:
        token = self._sample(scores)
        if token == self._vocabulary.call and not self._parser.busy:
            yield from self._pass_on((yield from self._write_call(self._request.tools)).tokens)
        elif self._request.output_schema and not self.written:
            yield from self._write_json()
        else:
            yield from self._pass_on([token])

    def _sample(self, scores: Floats) -> int:
        if not self._may_call and self._vocabulary.call is not None:
            scores[self._vocabulary.call] = -np.inf
        return sample(scores, self._sampling, self._random)

    def _write_call(self, tools: Sequence[ToolSpec]) -> Steps[DraftCall]:
        grammar, before = call_grammar(tools), self._prompt + self.written
        return write_call(self._reader, self._vocabulary, grammar, before, self._room)

    def _write_json(self) -> Steps[None]:
        grammar = answer_grammar(self._request.output_schema or {})
        constraint = Constraint(self._vocabulary.for_grammars, grammar)
        yield from self._pass_on(constraint.take())
        while not constraint.finished and self._room > 0:
            scores = constraint.allowed((yield from self._scores()))
            yield from self._pass_on(constraint.take(self._sample(scores)))
        self.ended = self._room > 0

    def _pass_on(self, tokens: list[int]) -> Steps[None]:
        vocabulary, tokens = self._vocabulary, tokens[: self._room]
        self.written += tokens
        self.ended |= not set(tokens).isdisjoint(vocabulary.ends) or is_looping(self.written)
        shown = (token for token in tokens if token not in vocabulary.silent)
        text = "".join(self._decoder.step(vocabulary.tokenizer, token) or "" for token in shown)
        outputs = self._parser.feed(text)
        if any(isinstance(output, ToolCall) for output in outputs):
            self._called = True
            self.ended |= self._request.parallel_tool_calls is False
        yield [*outputs, Progress()] if self._parser.busy else outputs
