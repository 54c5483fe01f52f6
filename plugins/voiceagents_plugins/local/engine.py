"""A loaded model, and one answer from it as a series of short steps. All of it blocks."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from threading import Event

from tokenizers.decoders import DecodeStream

from voiceagents import (
    ChatRequest,
    LLMOutput,
    ModelError,
    Progress,
    TokenUsage,
    ToolCall,
    Truncated,
    VoiceAgentsError,
)
from voiceagents.toolkit import describe
from voiceagents_plugins._files import converted
from voiceagents_plugins._markup import Habit
from voiceagents_plugins.local import checkpoint, template
from voiceagents_plugins.local.cache import PromptCache
from voiceagents_plugins.local.convert import convert
from voiceagents_plugins.local.markup import Parser
from voiceagents_plugins.local.network import Memory, Network
from voiceagents_plugins.local.options import Options, Sampling
from voiceagents_plugins.local.prompts import Prompts
from voiceagents_plugins.local.sampling import is_looping
from voiceagents_plugins.local.vocabulary import Vocabulary
from voiceagents_plugins.local.writer import Writer

PROMPT_STEP = 32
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
        self._vocabulary = vocabulary = Vocabulary(folder)
        compiled = template.compile_template(source, vocabulary.named)
        self.prompts = Prompts(compiled, vocabulary.tokenizer)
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

    def answer(self, request: ChatRequest, sampling: Sampling) -> Answer:
        return Answer(partial(self._steps, request, sampling))

    def _steps(self, request: ChatRequest, sampling: Sampling, closed: Event) -> Steps:
        vocabulary, messages, tools = self._vocabulary, request.messages(), request.tools
        reserved = min(sampling.max_tokens, self._context // 4)
        prompt = self.prompts.tokens(messages, tools, self._context - reserved)
        memory = self._cache.lease(prompt, closed)
        while len(prompt) - (done := len(memory.tokens)) > PROMPT_STEP:
            self._network.read(memory, prompt[done : done + PROMPT_STEP])
            yield ()

        # Some templates open the reasoning themselves, whatever they are told.
        parser = Parser(self._habit, vocabulary.decode(prompt[-8:]), messages)

        def offered(outputs: list[str | ToolCall]) -> list[str | ToolCall]:
            return [output for output in outputs if tools or isinstance(output, str)]

        decoder = DecodeStream(skip_special_tokens=False)
        writer, unread = Writer(vocabulary, request, sampling), prompt[done:]
        most = min(sampling.max_tokens, self._context - len(prompt))
        count, ended = 0, False
        while count < most and not ended:
            unread = writer.write(self._network.read(memory, unread))[: most - count]
            count += len(unread)
            ended = unread[-1] in vocabulary.ends or is_looping(writer.written)
            shown = (t for t in unread if t not in vocabulary.silent and t not in vocabulary.ends)
            text = "".join(decoder.step(vocabulary.tokenizer, token) or "" for token in shown)
            outputs = offered(parser.feed(text))
            yield [*outputs, Progress()] if parser.busy else outputs
        yield [*offered(parser.finish(cut=not ended)), TokenUsage(len(prompt), count)]
        if not ended:
            yield [Truncated() if most == sampling.max_tokens else CONTEXT_FULL]
