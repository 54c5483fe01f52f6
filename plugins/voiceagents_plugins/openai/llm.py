"""Streaming chat completions."""

import asyncio
import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from typing import Any

import voiceagents
from voiceagents import ChatContext, ChatMessage, ChatRequest, LLMOutput, ModelError
from voiceagents.toolkit import error_summary, get_logger
from voiceagents_plugins._markup import Habit
from voiceagents_plugins.openai.address import Address
from voiceagents_plugins.openai.failures import ServerError
from voiceagents_plugins.openai.reply import Reply
from voiceagents_plugins.openai.server import Server

logger = get_logger(__name__)

# Matched by name, because these rules follow a model through any gateway.
_OPENAI_REASONER = re.compile(r"(^|/)(gpt-[5-9]|o\d)")
_CAN_SKIP_REASONING = re.compile(r"(^|/)gpt-(5\.\d|[6-9])(?!.*(astra|pro|codex|chat))")
# Models whose templates are known to write the opening tag of their reasoning.
_MAY_REASON_UNTAGGED = re.compile(r"deepseek-r1|qwq|thinking", re.IGNORECASE)
_TRIAL = ChatRequest(ChatContext([ChatMessage("user", "Say hello.")]), max_tokens=512)

_DISPENSABLE = (
    "stream_options",
    "top_k",
    "top_p",
    "temperature",
    "parallel_tool_calls",
    "response_format",
)
_UNSUPPORTED = re.compile(r"unsupported|not support|unknown|unrecognized|not permitted", re.I)


class LLM(voiceagents.LLM):
    """`reasoning_effort` defaults to "none" for the GPT models that allow it: thinking delays the
    first word, and they refuse tools without it. `extra_body` overrides any field of a request."""

    def __init__(
        self,
        model: str = "gpt-6-luna",
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        reasoning_effort: str | None = None,
        extra_body: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        cold_timeout: float | None = None,
    ) -> None:
        self.model = model
        self._server = Server(model, Address.resolve(base_url, api_key), timeout, cold_timeout)
        self._openai_rules = self._server.address.is_openai or bool(_OPENAI_REASONER.search(model))
        self._effort = reasoning_effort or ("none" if _CAN_SKIP_REASONING.search(model) else None)
        self._extra_body = dict(extra_body or {})
        self._unsupported: set[str] = set()
        self._habit = Habit()
        self._tried = False

    async def load(self) -> None:
        await self._server.load()
        self.warm_up_seconds = self._server.warm_up_seconds
        suspect = self._server.leaves_reasoning or _MAY_REASON_UNTAGGED.search(self.model)
        # Ollama parses reasoning itself, and a request that is given up stops its loading.
        if suspect and not (self._tried or self.warm_up_seconds):
            self._tried = True
            await self._try()

    async def _try(self) -> None:
        """So that a habit of reasoning with no opening tag shows before a caller can hear it."""
        with suppress(ModelError, TimeoutError):  # a call will report what is wrong
            async with (
                asyncio.timeout(self._server.timeout),
                aclosing(self.generate(_TRIAL)) as reply,
            ):
                async for _ in reply:
                    if self._habit:
                        break
        if self._habit:
            self._habit.keep()

    async def aclose(self) -> None:
        await self._server.aclose()

    async def generate(self, request: ChatRequest) -> AsyncGenerator[LLMOutput, None]:
        body = self._body(request)
        dropped: set[str] = set()
        regenerated = False
        while True:
            reply = Reply(request, self._server.address, self._habit, body["messages"])
            try:
                async with self._server.post("/chat/completions", body) as answer:
                    self._remember(dropped)
                    while not reply.done:
                        deltas, data = reply.deltas, await answer.read()
                        for part in reply.push(data):
                            yield part
                        if reply.deltas > deltas:
                            answer.progress()
                        if not data:
                            break
                    for output in reply.finish():
                        yield output
                    await answer.drain()
                    return
            except ServerError as error:
                if reply.spoke:
                    raise
                if "tool_use_failed" in error.said and not regenerated:
                    regenerated = True  # Groq's word for a call that the model wrote badly
                elif fields := self._refused_fields(error, body):
                    dropped |= fields
                    body = {name: value for name, value in body.items() if name not in fields}
                else:
                    raise

    def _body(self, request: ChatRequest) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "model": self.model,
            "messages": request.messages(),
            "stream": True,
            "stream_options": {"include_usage": True},
            "reasoning_effort": self._effort,
            "temperature": request.temperature,
            "top_p": request.top_p,
        }
        if self._openai_rules:
            fields["max_completion_tokens"] = request.max_tokens
        else:
            fields |= {"max_tokens": request.max_tokens, "top_k": request.top_k}
        if request.tools:
            fields["tools"] = [tool.as_function() for tool in request.tools]
            fields["parallel_tool_calls"] = request.parallel_tool_calls
        if request.output_schema:  # not strict, which refuses defaults and open dicts
            schema = {"name": "output", "schema": request.output_schema}
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        fields |= self._extra_body
        left_out = self._unsupported | (
            set() if fields.get("tools") else {"tool_choice", "parallel_tool_calls"}
        )
        return {k: v for k, v in fields.items() if v is not None and k not in left_out}

    def _refused_fields(self, error: ServerError, body: Mapping[str, Any]) -> set[str]:
        message = error_summary(error.said)
        if error.status not in (400, 422) or not _UNSUPPORTED.search(message):
            return set()
        return {name for name in _DISPENSABLE if name in body and name in message}

    def _remember(self, dropped: set[str]) -> None:
        for name in dropped - self._unsupported:
            self._unsupported.add(name)
            logger.warning("%s does not take %s, so it is left out.", self.model, name)
