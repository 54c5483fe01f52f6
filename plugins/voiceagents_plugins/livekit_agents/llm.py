"""A LiveKit LLM."""

from collections.abc import AsyncGenerator, Iterator
from functools import partial
from typing import Any

from livekit.agents import NOT_GIVEN, llm

import voiceagents
from voiceagents import ChatRequest, LLMOutput, TokenUsage, ToolCall, ToolSpec
from voiceagents.toolkit import get_logger
from voiceagents_plugins.livekit_agents.guest import Guest

SETTINGS = ("temperature", "top_p", "top_k", "max_tokens")
EXTRA = "extra_content"  # where OpenAI's form of a tool call keeps Gemini's signature

logger = get_logger("voiceagents")


class LLM(voiceagents.LLM):
    """Sampling settings belong on the plugin's object, since each vendor names its own."""

    def __init__(self, plugin: llm.LLM[Any], *, timeout: float = 10.0) -> None:
        self._guest = Guest(plugin, llm.LLM, timeout)
        self.provider, self.model = self._guest.vendor, plugin.model
        self._warned: set[str] = set()

    async def load(self) -> None:
        await self._guest.load()

    async def aclose(self) -> None:
        await self._guest.aclose()

    def generate(self, request: ChatRequest) -> AsyncGenerator[LLMOutput, None]:
        for name in SETTINGS:
            if getattr(request, name) is not None and name not in self._warned:
                self._warned.add(name)
                logger.warning("%s does not reach a LiveKit plugin. Set it on the plugin.", name)
        return self._guest.request(partial(self._ask, request))

    async def _ask(self, request: ChatRequest) -> AsyncGenerator[LLMOutput, None]:
        guest, parallel = self._guest, request.parallel_tool_calls
        stream = guest.call(
            guest.plugin.chat,
            chat_ctx=llm.ChatContext(list(_items(request))),
            tools=[_tool(spec) for spec in request.tools],
            parallel_tool_calls=NOT_GIVEN if parallel is None or not request.tools else parallel,
            conn_options=guest.options,
        )
        usage = None
        async with stream:
            async for chunk in stream:
                usage = chunk.usage or usage  # some vendors give the running total in each chunk
                if chunk.delta and chunk.delta.content:
                    yield chunk.delta.content
                for call in chunk.delta.tool_calls if chunk.delta else ():
                    extra = {EXTRA: call.extra} if call.extra else {}
                    yield ToolCall(call.name, call.arguments or "{}", call.call_id, extra)
        if usage:
            yield TokenUsage(
                usage.prompt_tokens,
                usage.completion_tokens,
                usage.prompt_cached_tokens,
                cache_write_tokens=usage.cache_creation_tokens,
            )


def _items(request: ChatRequest) -> Iterator[llm.ChatItem]:
    """From `messages`, which has put guidance in its place and made the roles alternate."""
    names: dict[str, str] = {}
    for number, message in enumerate(request.messages()):
        turn, text = f"item_{number}", message["content"]
        if message["role"] == "tool":
            call_id = message["tool_call_id"]
            name = names.get(call_id, "")
            yield llm.FunctionCallOutput(call_id=call_id, name=name, output=text, is_error=False)
        elif text:
            yield llm.ChatMessage(id=turn, role=message["role"], content=[text])
        for call in message.get("tool_calls", ()):
            names[call["id"]] = call["function"]["name"]
            extra = call.get(EXTRA) or {}
            yield llm.FunctionCall(
                call_id=call["id"], group_id=turn, extra=extra, **call["function"]
            )


def _tool(spec: ToolSpec) -> llm.Tool:
    async def run_by_our_session(raw_arguments: dict[str, object]) -> None:
        """The plugin only describes it to the model."""

    schema = spec.as_function()["function"] | {"parameters": dict(spec.parameters)}
    return llm.function_tool(run_by_our_session, raw_schema=schema)
