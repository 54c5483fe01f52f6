"""The plugin's face: its options, and the engine's steps run one job at a time."""

from collections.abc import AsyncGenerator
from contextlib import closing
from os import PathLike, fspath
from typing import TYPE_CHECKING, Literal

import voiceagents
from voiceagents import ChatRequest, ConfigError, LLMOutput
from voiceagents.toolkit import Worker
from voiceagents_plugins._cores import model_threads
from voiceagents_plugins.local.options import Options, Sampling

if TYPE_CHECKING:
    from voiceagents_plugins.local.engine import Engine

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"


class LLM(voiceagents.LLM):
    """A hub name or a folder of safetensors, quantised once and run on the CPU.

    `context` is the most tokens in a prompt and its answer. `cache_mb` bounds what is kept of
    finished prompts. `chat_template` is Jinja source to use in place of the model's own.
    `checks` keeps guessed tool calls and false claims back; by default a small model has them.
    A request's sampling settings override the ones given here.
    """

    def __init__(
        self,
        model: str | PathLike[str] = DEFAULT_MODEL,
        *,
        temperature: float = 0.0,
        top_p: float = 0.9,
        top_k: int = 40,
        max_tokens: int = 200,
        context: int = 4096,
        cache_mb: int = 512,
        bits: Literal[4, 8] = 8,
        threads: int | None = None,
        chat_template: str | None = None,
        checks: bool | None = None,
    ) -> None:
        self.model = fspath(model)
        self._sampling = Sampling(temperature, top_p, top_k, max_tokens)
        self._options = Options(
            self.model, context, cache_mb, bits, threads or model_threads(), chat_template, checks
        )
        self._worker = Worker("The local LLM", turn_seconds=0.7)
        self._engine: Engine | None = None

    async def load(self) -> None:
        await self._loaded()

    async def prime(self, request: ChatRequest) -> None:
        with closing((await self._loaded()).primer(request)) as primer:
            while await self._worker.run(primer.step) is not None:
                pass

    async def generate(self, request: ChatRequest) -> AsyncGenerator[LLMOutput, None]:
        sampling = self._sampling.overridden_by(request)
        engine = await self._loaded()
        if request.tools and not self.supports_tools:
            raise ConfigError(
                f"'{self.model}' cannot call tools: its chat template has no form for them that "
                "the local plugin reads. Use a model that can (the default, or "
                "openai:MODEL), or take the agent's tools away."
            )
        with closing(engine.answer(request, sampling)) as answer:
            while (outputs := await self._worker.run(answer.step)) is not None:
                for output in outputs:
                    yield output

    async def _loaded(self) -> "Engine":
        return self._engine or await self._worker.run(self._load)

    def _load(self) -> "Engine":
        if self._engine is None:
            from voiceagents_plugins.local.engine import Engine

            engine = Engine.load(self._options)
            self.supports_tools = engine.prompts.supports_tools
            self.small = engine.small
            self._engine = engine
        return self._engine
