"""A loaded model, and one answer from it as a series of short steps. All of it blocks."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from threading import Event

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from voiceagents import (
    LLMOutput,
    ModelError,
    Progress,
    TokenUsage,
    ToolCall,
    ToolSpec,
    Truncated,
    VoiceAgentsError,
)
from voiceagents.toolkit import describe
from voiceagents_plugins._files import converted
from voiceagents_plugins._markup import MARKERS, Habit
from voiceagents_plugins.local import checkpoint, template
from voiceagents_plugins.local.cache import PromptCache
from voiceagents_plugins.local.convert import convert
from voiceagents_plugins.local.markup import CALL, Parser
from voiceagents_plugins.local.network import Memory, Network
from voiceagents_plugins.local.options import Options, Sampling
from voiceagents_plugins.local.prompts import Message, Prompts
from voiceagents_plugins.local.sampling import is_looping, sample

PROMPT_STEP = 16
"""Tokens read in one step, which is the longest that another call or a cancellation waits."""

CONTEXT_FULL = Truncated("The reply filled the model's context. Raise local.LLM(context=...).")

Steps = Iterator[Sequence[LLMOutput]]


class Answer:
    """`step` runs on the worker. `close` may come from any thread, even during a step."""

    def __init__(self, steps: Callable[[Event], Steps]) -> None:
        self._closed = Event()
        self._steps = steps(self._closed)

    def step(self) -> Sequence[LLMOutput] | None:
        # Once closed, its memory may belong to another answer.
        return None if self._closed.is_set() else next(self._steps, None)

    def close(self) -> None:
        self._closed.set()


class Engine:
    @classmethod
    def load(cls, options: Options) -> "Engine":
        try:
            return cls(options)
        except VoiceAgentsError:
            raise
        except Exception as error:  # the libraries that read these files raise bare Exceptions
            raise ModelError(
                f"Cannot load '{options.model}' ({describe(error)}). "
                "If its files are damaged, delete them and fetch them again."
            ) from error

    def __init__(self, options: Options) -> None:
        folder, shape = checkpoint.find(options.model)
        if not (source := options.chat_template or template.own_source(folder)):
            raise ModelError(
                f"'{options.model}' has no chat template. "
                "Name its Instruct version, or pass local.LLM(chat_template=...)."
            )
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        named = template.named_tokens(folder)
        self.prompts = Prompts(template.compile_template(source, named), self._tokenizer)
        self._ends = _listed_ends(folder) | {
            self._tokenizer.token_to_id(named.get("eos_token", ""))
        }
        self._silent = {
            number
            for number, token in self._tokenizer.get_added_tokens_decoder().items()
            if token.special and token.content not in (*MARKERS, CALL)
        }
        self._habit = Habit()

        weights = checkpoint.weight_files(folder)
        graph = converted(
            f"llm-v1-int{options.bits}",
            [folder / "config.json", *weights],
            partial(convert, weights, shape, options.bits),
        )
        self._context = min(options.context, shape.positions)
        self._network = Network(graph, shape, self._context, options.threads)
        self._cache = PromptCache(shape, options.cache_mb * 2**20)
        self._network.read(Memory(shape), [0] * PROMPT_STEP)

    def answer(
        self, messages: list[Message], tools: Sequence[ToolSpec], sampling: Sampling
    ) -> Answer:
        return Answer(partial(self._steps, messages, tools, sampling))

    def _steps(
        self, messages: list[Message], tools: Sequence[ToolSpec], sampling: Sampling, closed: Event
    ) -> Steps:
        reserved = min(sampling.max_tokens, self._context // 4)
        prompt = self.prompts.tokens(messages, tools, self._context - reserved)
        memory = self._cache.lease(prompt, closed)
        while len(prompt) - (done := len(memory.tokens)) > PROMPT_STEP:
            self._network.read(memory, prompt[done : done + PROMPT_STEP])
            yield ()

        # Some templates open the reasoning themselves, whatever they are told.
        ending = self._tokenizer.decode(prompt[-8:], skip_special_tokens=False)
        parser = Parser(self.prompts.call_style if tools else None, self._habit, ending, messages)

        def offered(outputs: list[str | ToolCall]) -> list[str | ToolCall]:
            return [output for output in outputs if tools or isinstance(output, str)]

        decoder, random = DecodeStream(skip_special_tokens=False), np.random.default_rng()
        unread = prompt[done:]
        written: list[int] = []
        most = min(sampling.max_tokens, self._context - len(prompt))
        while len(written) < most and not is_looping(written):
            token = sample(self._network.read(memory, unread), sampling, random)
            written += (unread := [token])
            if token in self._ends:
                break
            text = None if token in self._silent else decoder.step(self._tokenizer, token)
            outputs = offered(parser.feed(text or ""))
            yield [*outputs, Progress()] if parser.busy else outputs
        cut = len(written) == most and written[-1] not in self._ends
        yield [*offered(parser.finish(cut=cut)), TokenUsage(len(prompt), len(written))]
        if cut:
            yield [Truncated() if most == sampling.max_tokens else CONTEXT_FULL]


def _listed_ends(folder: Path) -> set[int]:
    ends: set[int] = set()
    for name in ("config.json", "generation_config.json"):
        listed = checkpoint.read_json(folder / name).get("eos_token_id")
        ends.update([listed] if isinstance(listed, int) else listed or ())
    return ends
