"""Chooses an answer's tokens from the network's scores: freely in speech, by a grammar in JSON."""

import numpy as np

from voiceagents import ChatRequest
from voiceagents_plugins.local.convert import Floats
from voiceagents_plugins.local.grammar import Constraint, answer_grammar, call_grammar
from voiceagents_plugins.local.markup import CALL, END_CALL
from voiceagents_plugins.local.options import Sampling
from voiceagents_plugins.local.sampling import sample
from voiceagents_plugins.local.vocabulary import Vocabulary


class Writer:
    def __init__(self, vocabulary: Vocabulary, request: ChatRequest, sampling: Sampling) -> None:
        self.written: list[int] = []
        self._vocabulary = vocabulary
        self._request = request
        self._sampling = sampling
        self._random = np.random.default_rng()
        self._constraint: Constraint | None = None
        self._closing: list[int] = []  # what follows once the constraint is met

    def write(self, scores: Floats) -> list[int]:
        """The next token, with any that must follow it. The network reads them in one step."""
        tokens = self._choose(scores)
        if self._constraint and self._constraint.finished:
            tokens += self._closing
            self._constraint = None
        self.written += tokens
        return tokens

    def _choose(self, scores: Floats) -> list[int]:
        vocabulary, request = self._vocabulary, self._request
        if self._constraint:
            return self._constraint.take(self._sample(self._constraint.allowed(scores)))
        token = self._sample(scores)
        if request.tools and vocabulary.decode([*self.written[-8:], token]).endswith(CALL):
            return [token, *self._hold_to(call_grammar(request.tools), vocabulary.encode(END_CALL))]
        if request.output_schema and not self.written:
            grammar = answer_grammar(request.output_schema)
            return self._hold_to(grammar, vocabulary.ends[:1]) or self._choose(scores)
        return [token]

    def _hold_to(self, grammar: str, closing: list[int]) -> list[int]:
        self._constraint = Constraint(self._vocabulary.for_grammars, grammar)
        self._closing = closing
        return self._constraint.take()

    def _sample(self, scores: Floats) -> int:
        return sample(scores, self._sampling, self._random)
