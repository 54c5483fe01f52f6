"""A loaded model, and one answer from it as a series of short steps. All of it blocks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from threading import Event

from voiceagents import (
    ChatRequest,
    LLMOutput,
    ModelError,
    TokenUsage,
    Truncated,
    VoiceAgentsError,
)
from voiceagents.toolkit import describe
from voiceagents_plugins._files import converted
from voiceagents_plugins._markup import Habit
from voiceagents_plugins.local import checkpoint, template
from voiceagents_plugins.local.cache import PromptCache
from voiceagents_plugins.local.checked import CheckedWriter
from voiceagents_plugins.local.convert import convert
from voiceagents_plugins.local.markup import Parser
from voiceagents_plugins.local.network import Memory, Network
from voiceagents_plugins.local.options import Options, Sampling
from voiceagents_plugins.local.prompts import Prompts
from voiceagents_plugins.local.reader import PROMPT_STEP, Reader, Steps
from voiceagents_plugins.local.vocabulary import Vocabulary
from voiceagents_plugins.local.writer import Writer
from voiceagents_plugins.local.written import as_written

SMALL = 1e9  # weights

CONTEXT_FULL = Truncated("The reply filled the model's context. Raise local.LLM(context=...).")


class Answer:
    """`step` runs on the worker. `close` may come from any thread, even during a step."""

    def __init__(self, steps: Callable[[Event], Steps[None]]) -> None:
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
        self._vocabulary = vocabulary = Vocabulary(folder)
        compiled = template.compile_template(source, vocabulary.named)
        self.small = shape.weights < SMALL
        self._checks = self.small if options.checks is None else options.checks
        self.prompts = Prompts(compiled, vocabulary.tokenizer)
        self._habit = Habit()

        weights = checkpoint.weight_files(folder)
        graph = converted(
            f"llm-v1-int{options.bits}",
            [folder / "config.json", *weights],
            partial(convert, weights, shape, options.bits),
        )
        self._context = min(options.context, shape.positions)
        # A check may read a call again after a prompt that is longer than the first.
        self._network = Network(graph, shape, 2 * self._context, options.threads)
        self._cache = PromptCache(shape, options.cache_mb * 2**20)
        self._network.read(Memory(shape), [0] * PROMPT_STEP)

    def answer(self, request: ChatRequest, sampling: Sampling) -> Answer:
        return Answer(partial(self._steps, request, sampling))

    def _steps(self, request: ChatRequest, sampling: Sampling, closed: Event) -> Steps[None]:
        longest = self._context - min(sampling.max_tokens, self._context // 4)

        if self._checks and request.tools:
            request = as_written(request)

        def render(request: ChatRequest) -> list[int]:
            return self.prompts.tokens(request, longest, small=self.small)

        prompt, vocabulary = render(request), self._vocabulary
        most = min(sampling.max_tokens, self._context - len(prompt))
        # Some templates open the reasoning themselves, whatever they are told.
        ending = vocabulary.decode(prompt[-8:])
        parser = Parser(self._habit, ending, request.messages(), calls=bool(request.tools))
        reader = Reader(self._network, self._cache, closed)
        # A request that is no agent's, such as one for a summary, may tell of any deed.
        checked = self._checks and (request.tools or request.fixed_prompt)
        writer = (partial(CheckedWriter, render) if checked else Writer)(
            vocabulary, reader, parser, request, replace(sampling, max_tokens=most), prompt
        )
        yield from writer.write()
        yield [*parser.finish(cut=not writer.ended), TokenUsage(len(prompt), len(writer.written))]
        if not writer.ended:
            yield [Truncated() if most == sampling.max_tokens else CONTEXT_FULL]

    def primer(self, request: ChatRequest) -> Answer:
        def steps(closed: Event) -> Steps[None]:
            prompt = self.prompts.tokens(request, self._context, small=self.small)
            yield from Reader(self._network, self._cache, closed).scores_after(prompt)

        return Answer(steps)
