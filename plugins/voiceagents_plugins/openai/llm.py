"""A streaming LLM, which learns from a server's refusals what its model takes."""

import asyncio
import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import voiceagents
from voiceagents import (
    ChatContext,
    ChatMessage,
    ChatRequest,
    ConfigError,
    LLMOutput,
    ModelError,
    ToolSpec,
)
from voiceagents.toolkit import get_logger
from voiceagents_plugins._markup import Habit
from voiceagents_plugins.openai.address import Address
from voiceagents_plugins.openai.apis import completions, messages, responses
from voiceagents_plugins.openai.failures import ServerError, explanation
from voiceagents_plugins.openai.http import Client
from voiceagents_plugins.openai.prompt import Prompt
from voiceagents_plugins.openai.reply import Reply
from voiceagents_plugins.openai.server import Server
from voiceagents_plugins.openai.settings import DISPENSABLE, Settings
from voiceagents_plugins.openai.vendors import OPENAI, Vendor

logger = get_logger(__name__)

_APIS = {"completions": completions, "responses": responses, "messages": messages}

# Models whose templates are known to write the opening tag of their reasoning.
_MAY_REASON_UNTAGGED = re.compile(r"deepseek-r1|qwq|thinking", re.IGNORECASE)
_TRIAL = ChatRequest(ChatContext([ChatMessage("user", "Say hello.")]), max_tokens=512)
_TOOL = ToolSpec("wait", "Wait.", {"type": "object", "properties": {"seconds": {"type": "number"}}})
_TOOL_TRIAL = replace(_TRIAL, tools=(_TOOL,), max_tokens=32)

_NO_TOOLS = re.compile(r"not support tools|support tool use|tool(s| calling)\W{,2}is not supported")
# An agent's own requests differ in these, which `extra_body` may count on.
_OF_THE_TRIAL = re.compile(r"tool|function|max_\w*tokens|json", re.IGNORECASE)
# A call that the model wrote badly, in Groq's and Gemini's words, or Anthropic's passing trouble.
_BAD_LUCK = re.compile(r"tool_use_failed|MALFORMED_FUNCTION_CALL|overloaded_error")
_ONLY_THIS_TRIAL = re.compile(f"{_BAD_LUCK.pattern}|output limit was reached")
_BAD_SIGNATURE = re.compile(
    r"signature|extra_content|encrypted|reasoning.details|thinking\W* block|type 'reasoning'",
    re.IGNORECASE,
)

_tried = WeakKeyDictionary[Client, dict[str, tuple[Settings, bool]]]()


class LLM(voiceagents.LLM):
    """`reasoning_effort` defaults to the lowest that the model allows, as thinking delays the
    first word. `extra_body` overrides any field of a request."""

    vendor: ClassVar[Vendor] = OPENAI

    def __init__(
        self,
        model: str | None = None,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        reasoning_effort: str | None = None,
        extra_body: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        cold_timeout: float | None = None,
    ) -> None:
        self.model = model or self.vendor.model
        if not self.model:
            raise ConfigError(f"Name the deployment to use, as in llm='{self.vendor.name}:NAME'.")
        address = Address.resolve(base_url, api_key, self.vendor)
        self.provider = address.provider
        self._server = Server(self.model, address, timeout, cold_timeout)
        self._settings = Settings.first(self.model, address, reasoning_effort)
        self._extra_body = dict(extra_body or {})
        self._habit = Habit()
        self._tried = False

    async def load(self) -> None:
        server = self._server
        client = await server.load()
        self.warm_up_seconds = server.warm_up_seconds
        if self._tried:
            return
        if server.address.is_vendors:
            # An agent function may make a model for each call, whose caller must not wait for this.
            tried = _tried.setdefault(client, {})
            if (key := repr((self._settings, self._extra_body))) not in tried:
                await self._try_settings()
                tried[key] = self._settings, self.supports_tools
            self._settings, self.supports_tools = tried[key]
        suspect = server.leaves_reasoning or _MAY_REASON_UNTAGGED.search(self.model)
        # Ollama parses reasoning itself, and a request that is given up stops its loading.
        if suspect and not self.warm_up_seconds:
            await self._try_habit()
        self._tried = True

    async def _try_settings(self) -> None:
        """So that no caller waits while they are found, or finds out that there is no credit."""
        try:
            async for _ in self.generate(_TOOL_TRIAL):
                pass
        except ServerError as error:
            if _NO_TOOLS.search(error.said):
                self.supports_tools = False
                with suppress(ModelError):  # a server of the user's own has yet to load it
                    async for _ in self.generate(replace(_TOOL_TRIAL, tools=())):
                        pass
            elif not _ONLY_THIS_TRIAL.search(error.said):
                # From a server of the user's own, 500 means that it could not load the model.
                unloaded = self.vendor.port and error.status == 500
                ours = error.status in (400, 422) and _OF_THE_TRIAL.search(explanation(error.said))
                if unloaded or (error.is_lasting and not ours):
                    raise
                logger.warning("%s could not be tried before the first call: %s", self.model, error)
        except ModelError:  # the request was taken, and its limit may have cut the reply short
            pass

    async def _try_habit(self) -> None:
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
        address, settings = self._server.address, self._settings
        known, signed, repeated = settings, True, False
        while True:
            name = settings.api(request)
            prompt, api = Prompt(request, settings, address, signed=signed), _APIS[name]
            body = self._body(prompt, api.body(prompt))
            reply: Reply = api.Events(prompt, address, self._habit)
            try:
                async with self._server.post(api.PATH, body) as answer:
                    while not reply.done:
                        deltas, data = reply.deltas, await answer.read()
                        for part in reply.push(data):
                            known = self._keep(settings, known)
                            yield part
                        if reply.deltas > deltas:
                            answer.progress()
                        if not data:
                            break
                    self._keep(settings.served_by(reply.model), known)
                    for output in reply.finish():
                        yield output
                    await answer.drain()
                    return
            except ServerError as error:
                if reply.spoke:
                    raise
                if _BAD_LUCK.search(error.said) and error.status in (None, 400) and not repeated:
                    repeated = True
                elif prompt.has_signatures and _BAD_SIGNATURE.search(error.said):
                    signed = False  # for this request alone: its history has changed
                elif changed := settings.after(error, name, body):
                    settings = changed
                else:
                    raise

    def _body(self, prompt: Prompt, own: dict[str, Any]) -> dict[str, Any]:
        request, settings = prompt.request, prompt.settings
        fields = {"model": self.model, "stream": True, **self.vendor.fields, **own}
        fields |= {"temperature": request.temperature, "top_p": request.top_p}
        fields = {name: value for name, value in fields.items() if name not in settings.lacks}
        fields |= self._extra_body
        left_out = settings.refused | (
            set() if fields.get("tools") else {"tool_choice", "parallel_tool_calls"}
        )
        return {k: v for k, v in fields.items() if v is not None and k not in left_out}

    def _keep(self, settings: Settings, known: Settings) -> Settings:
        """Settings are shared with other calls only once a request with them has been taken."""
        if settings is not known:
            for name in sorted(settings.refused & set(DISPENSABLE) - self._settings.refused):
                logger.warning("%s does not take %s, so it is left out.", self.model, name)
            self._settings = settings
        return settings
