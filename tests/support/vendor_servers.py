"""Loopback stand-ins for the LLM vendors, with the refusals and habits that each is known for.

Requests are checked against the types of the vendor's SDK, and replies are built from them. Gemini,
OpenRouter, Ollama and Azure document OpenAI's SDK as the client of their compatible endpoints.
A request that breaks those types fails the test. One that a model would refuse gets that error, and
is noted in `refusals`. `chat` scripts the next answers.
"""

import copy
import json
import re
from dataclasses import dataclass
from itertools import count

import groq.types.chat
import openai.types.chat
from anthropic import types as claude
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types import responses
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from tests.support.openai_server import DONE, Answer, OpenAIServer, event, returns
from tests.support.sdk_types import check

UNSIGNED = "skip_thought_signature_validator"
MARKS = ("cache_control", "prompt_cache_breakpoint")
_ids = count()


class Refusal(Exception):
    def __init__(self, message, status=400, **fields):
        self.message, self.status, self.fields = message, status, fields


def refuse_if(condition, message, status=400, **fields):
    if condition:
        raise Refusal(message, status, **fields)


@dataclass
class Turn:
    """What the model does: say `text`, or call `tool`."""

    text: str = ""
    tool: str = ""
    arguments: str = '{"city": "Oslo"}'

    @classmethod
    def after(cls, last, tools, *, result):
        said = json.dumps(last)
        if tools and not result and "weather" in said:
            return cls(tool=tools[0])
        return cls("Paris." if "France" in said else "Tokyo." if "Japan" in said else "It snows.")


def built(kind, **fields):
    return kind.model_validate(fields).model_dump(exclude_unset=True, by_alias=True)


def named_events(*events):
    return Answer([f"event: {each['type']}\n".encode() + event(each) for each in events])


def blocks_of(content):
    return content if isinstance(content, list) else [{"text": content}]


class VendorServer(OpenAIServer):
    routes = ("GET /models", "GET /models/{name:.+}", "POST /chat/completions")
    key_header, variables, model = "authorization", ("", ""), ""
    own_fields = ()
    """Those that it documents beyond its SDK's types."""
    request_type, chunk_type = (
        CompletionCreateParamsStreaming,
        openai.types.chat.ChatCompletionChunk,
    )

    def __init__(self):
        super().__init__(f"key-of-{type(self).__name__}")
        self.refusals, self._cache = [], set()

    @property
    def env(self):
        values = self.url.removesuffix(self.root), self.api_key
        return dict(zip(self.variables, values, strict=True))

    @property
    def posts(self):
        return [request.body for request in self.requests if request.body]

    def error(self, message, status=400, **fields):
        return returns({"error": {"message": message, **fields}}, status)

    def bad_key(self, given):
        return self.error(f"Invalid API key: {given}", 401)

    def _answer(self, request):
        given = request.headers.get(self.key_header, "").removeprefix("Bearer ")
        if given != self.api_key:
            return self.bad_key(given)
        if not request.body:
            return returns({"object": "list", "data": []})
        try:
            answer = getattr(self, request.path.rpartition("/")[2])(copy.deepcopy(request.body))
        except Refusal as refusal:
            self.refusals.append(refusal.message)
            return self.error(refusal.message, refusal.status, **refusal.fields)
        except (AssertionError, LookupError) as fault:
            self.violations.append(repr(fault))
            return self.error("The request is malformed.")
        return self.chat.pop(0) if self.chat else answer

    def tokens(self, blocks, *, writes=4):
        """All, and those cached. Only a prefix that ends at a mark is stored or found."""
        prefix, marked = "", []
        for block in blocks:
            prefix += json.dumps(block.get("text", {k: block[k] for k in block if k not in MARKS}))[
                1:-1
            ]
            marked += [prefix] * any(mark in block for mark in MARKS)
        cached = max((len(each) for each in marked if each in self._cache), default=0)
        self._cache.update(marked[-writes:])
        return len(prefix) // 4, cached // 4

    def completions(self, body):
        self.rules(body)
        check({k: v for k, v in body.items() if k not in self.own_fields}, self.request_type)
        messages = body["messages"]
        tools = [tool["function"]["name"] for tool in body.get("tools", ())]
        turn = Turn.after(messages[-1], tools, result=messages[-1]["role"] == "tool")
        blocks = [block for message in messages for block in blocks_of(message["content"])]
        read, cached = self.tokens(blocks, writes=3)
        usage = {"prompt_tokens": read, "completion_tokens": 2, "total_tokens": read + 2}
        return self.stream(turn, usage | {"prompt_tokens_details": {"cached_tokens": cached}})

    def rules(self, body):
        """Raises what the model would, and takes out the fields that are the vendor's own."""

    def chunk(self, finish=None, delta=None, **fields):
        choices = [{"index": 0, "delta": delta or {}, "finish_reason": finish}]
        head = {"id": "c", "created": 1, "model": self.model, "object": "chat.completion.chunk"}
        return event(built(self.chunk_type, **{**head, "choices": choices, **fields}))

    def call(self, turn):
        function = {"name": turn.tool, "arguments": turn.arguments}
        return {"index": 0, "id": f"call_{next(_ids)}", "type": "function", "function": function}

    def delta(self, turn):
        return {"tool_calls": [self.call(turn)]} if turn.tool else {"content": turn.text}

    def stream(self, turn, usage):
        end = self.chunk("tool_calls" if turn.tool else "stop")
        return Answer(
            [self.chunk(delta=self.delta(turn)), end, self.chunk(choices=[], usage=usage), DONE]
        )

    def empty(self):
        return Answer([self.chunk("stop"), DONE])

    def cut(self):
        return Answer([self.chunk(delta={"content": "It"}), self.chunk("length"), DONE])


def this_turn(messages):
    start = max(index for index, message in enumerate(messages) if message["role"] == "user")
    return [message for message in messages[start:] if "tool_calls" in message]


class OpenAI(VendorServer):
    routes = (*VendorServer.routes, "POST /responses")
    variables, model = ("OPENAI_BASE_URL", "OPENAI_API_KEY"), "gpt-6-luna"

    @property
    def env(self):
        return super().env | {"OPENAI_BASE_URL": self.url}

    def served(self, name):
        return name

    def model_rules(self, body, effort):
        self.model = model = self.served(body["model"])
        if model.startswith("gpt-4"):
            refuse_if(effort, "Unrecognized request argument supplied: reasoning_effort")
        elif model not in ("gpt-6-luna", "gpt-5.5"):
            refuse_if(
                effort in ("none", "minimal"),
                f"Invalid value: '{effort}'. Supported values are: 'low', 'medium', and 'high'.",
                param="reasoning_effort",
            )
        for name in ("temperature", "top_p"):
            reasons = effort != "none" and not model.startswith("gpt-4")
            refuse_if(name in body and reasons, f"Unsupported parameter: '{name}'.", param=name)
        old = not model.startswith("gpt-6") and "prompt_cache_breakpoint" in json.dumps(body)
        refuse_if(old, "Unknown parameter: 'prompt_cache_breakpoint'.")

    def rules(self, body):
        self.model_rules(body, effort := body.get("reasoning_effort"))
        refuse_if(
            "max_tokens" in body,
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        )
        refuse_if(
            "tools" in body and effort != "none" and self.model.startswith("gpt-6"),
            "Function tools with reasoning_effort are not supported in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
            param="reasoning_effort",
        )
        for message in body["messages"]:
            assert len(message.get("tool_call_id", "")) <= 40, "an id is too long"

    def responses(self, body):
        check(body, ResponseCreateParamsStreaming)
        assert body["store"] is False and body.get("max_output_tokens", 16) >= 16
        assert not any(tool["strict"] for tool in body.get("tools", ()))
        self.model_rules(body, body.get("reasoning", {}).get("effort"))
        items = body["input"]
        for item in items:
            stolen = item.get("encrypted_content", self.url) != self.url
            refuse_if(stolen, "The encrypted content could not be verified.")
        tools = [tool["name"] for tool in body.get("tools", ())]
        turn = Turn.after(items[-1], tools, result="output" in items[-1])
        texts = (item.get("content") or item.get("output") or "" for item in items)
        read, cached = self.tokens([block for text in texts for block in blocks_of(text)], writes=3)
        return self.response(turn, read, cached)

    def response(self, turn, read=9, cached=0, **ending):
        def step(kind, name, **fields):
            return built(kind, type=f"response.{name}", sequence_number=next(_ids), **fields)

        def item(index, added, done=None):
            return (
                step(
                    responses.ResponseOutputItemAddedEvent, "output_item.added", **index, item=added
                ),
                step(
                    responses.ResponseOutputItemDoneEvent,
                    "output_item.done",
                    **index,
                    item=added | (done or {}),
                ),
            )

        first, second = {"output_index": 0}, {"output_index": 1}
        thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "part"}
        events = [*item(first, thought, {"encrypted_content": self.url})]
        if turn.tool:
            call = {"type": "function_call", "call_id": f"call_{next(_ids)}", "name": turn.tool}
            added, done = item(second, call | {"arguments": ""}, {"arguments": turn.arguments})
            kind = (
                responses.ResponseFunctionCallArgumentsDeltaEvent,
                "function_call_arguments.delta",
            )
            halves = turn.arguments[:5], turn.arguments[5:]
            events += [added, *(step(*kind, **second, item_id="fc", delta=h) for h in halves), done]
        elif turn.text:
            message = {"type": "message", "id": "m", "role": "assistant", "status": "in_progress"}
            added, done = item(second, message | {"content": []})
            kind = responses.ResponseTextDeltaEvent, "output_text.delta"
            place = {**second, "item_id": "m", "content_index": 0, "logprobs": []}
            events += [added, step(*kind, **place, delta=turn.text), done]
        usage = {"input_tokens": read, "output_tokens": 2, "total_tokens": read + 2}
        usage["input_tokens_details"] = {"cached_tokens": cached, "cache_write_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": 1}
        whole = {"id": "r", "created_at": 1, "model": self.model, "object": "response", **ending}
        whole |= {"output": [], "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
        name = ending.get("status", "completed")
        kind = getattr(responses, f"Response{name.title()}Event")
        return named_events(*events, step(kind, name, response=whole | {"usage": usage}))


class Azure(OpenAI):
    root, key_header = "/openai/v1", "api-key"
    variables = "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY"
    env = VendorServer.env

    def served(self, name):
        deployed = {"voice-prod": "gpt-6-luna", "smart": "gpt-6.1-sol", "gpt-6-old": "gpt-4.1"}
        missing = "The API deployment for this resource does not exist."
        refuse_if(name not in deployed, missing, 404, code="DeploymentNotFound")
        return deployed[name]

    def stream(self, turn, usage):
        verdict = {"id": "", "model": "", "object": "", "choices": [], "prompt_filter_results": []}
        return Answer([event(verdict), *super().stream(turn, usage).parts])


class Gemini(VendorServer):
    root, variables = "/v1beta/openai", ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY")

    def error(self, message, status=400, **fields):
        found = {
            "code": status,
            "message": message,
            "status": fields.get("code", "INVALID_ARGUMENT"),
        }
        return returns([{"error": found}], status)

    def bad_key(self, given):
        return self.error("Please pass a valid API key")

    def rules(self, body):
        effort, lowest = body.get("reasoning_effort"), "lite" in body["model"]
        too_low = effort == "none" or (effort == "minimal" and not lowest)
        refuse_if(too_low, f"Thinking level {effort} is not supported for this model.")
        refuse_if("top_k" in body, 'Invalid JSON payload received. Unknown name "top_k".')
        for message in this_turn(body["messages"]):
            extra = message["tool_calls"][0].get("extra_content", {})
            unsigned = extra.get("google", {}).get("thought_signature") not in ("signed", UNSIGNED)
            refuse_if(
                unsigned, "Function call is missing a thought_signature in functionCall parts."
            )
        for message in body["messages"]:
            for call in message.get("tool_calls", ()):
                call.pop("extra_content", None)

    def call(self, turn):
        return super().call(turn) | {"extra_content": {"google": {"thought_signature": "signed"}}}

    def stream(self, turn, usage):
        """One chunk, which says `stop` even after a call. Thinking is only in the total."""
        usage["total_tokens"] += 5
        return Answer([self.chunk("stop", self.delta(turn), usage=usage), DONE])


class Groq(VendorServer):
    root, variables = "/openai/v1", ("GROQ_BASE_URL", "GROQ_API_KEY")
    own_fields = ("stream_options",)
    request_type = groq.types.chat.CompletionCreateParams
    chunk_type = groq.types.chat.ChatCompletionChunk

    def rules(self, body):
        effort = body.get("reasoning_effort")
        refuse_if(effort and "llama" in body["model"], "`reasoning_effort` is not supported")
        refuse_if(effort == "none" and "oss" in body["model"], "`reasoning_effort` must be `low`")

    def stream(self, turn, usage):
        thought, said = self.chunk(delta={"reasoning": "Hm."}), self.chunk(delta=self.delta(turn))
        return Answer([thought, said, self.chunk("stop", x_groq={"usage": usage}), DONE])


class Ollama(VendorServer):
    variables, own_fields = ("OLLAMA_HOST", "OLLAMA_API_KEY"), ("top_k",)

    def rules(self, body):
        assert "max_completion_tokens" not in body, "it would be ignored"
        name = body["model"]
        refuse_if(name == "absent", f"model '{name}' not found", 404)
        refuse_if("tools" in body and "gemma" in name, f"{name} does not support tools")


class OpenRouter(VendorServer):
    root, variables = "/api/v1", ("OPENROUTER_BASE_URL", "OPENROUTER_API_KEY")
    routes = (*VendorServer.routes, "GET /key")
    own_fields = ("top_k", "provider", "reasoning")

    def error(self, message, status=400, **fields):
        return super().error(message, status, **fields | {"code": status})

    def rules(self, body):
        self.model = model = body["model"]
        off = body.get("reasoning", {}).get("effort") == "none"
        mandatory = "Reasoning is mandatory for this endpoint and cannot be disabled."
        refuse_if(off and re.search("gemini|minimax", model), mandatory)
        for message in this_turn(body["messages"]):
            details = message.get("reasoning_details", ())
            unsigned = not any(each.get("data") in (model, UNSIGNED) for each in details)
            raw = json.dumps({"error": {"message": "Function call is missing a thought_signature"}})
            refuse_if(
                unsigned and "gemini" in model, "Provider returned error", metadata={"raw": raw}
            )
        for message in body["messages"]:
            message.pop("reasoning_details", None)
            for block in blocks_of(message["content"]):
                if block.pop("cache_control", None):
                    block["prompt_cache_breakpoint"] = {"mode": "explicit"}

    def stream(self, turn, usage):
        text = {"type": "reasoning.text", "index": 0}
        pieces = [text | {"text": "Let me "}, text | {"text": "see.", "signature": "signed"}]
        pieces.append({"type": "reasoning.encrypted", "index": 0, "data": self.model})
        thoughts = [self.chunk(delta={"reasoning_details": [piece]}) for piece in pieces]
        return Answer(
            [b": OPENROUTER PROCESSING\n\n", *thoughts, *super().stream(turn, usage).parts]
        )


class Anthropic(VendorServer):
    routes = ("GET /models", "GET /models/{name:.+}", "POST /messages")
    key_header, variables = "x-api-key", ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY")
    own_fields = ("temperature", "top_p", "top_k")

    def error(self, message, status=400, code="invalid_request_error"):
        failure = {"type": "error", "error": {"type": code, "message": message}, "request_id": "r"}
        return returns(built(claude.ErrorResponse, **failure), status)

    def messages(self, body):
        own = body.keys() & self.own_fields
        check({k: v for k, v in body.items() if k not in own}, MessageCreateParamsStreaming)
        model, mode = body["model"], body.get("thinking", {}).get("type")
        old = model == "claude-haiku-4-5"
        refuse_if(own and not old, f"`{min(own, default='')}` is deprecated for this model.")
        both = "`temperature` and `top_p` cannot both be specified for this model."
        refuse_if({"temperature", "top_p"} <= own, both)
        refuse_if(
            old and "output_config" in body, "This model does not support the effort parameter."
        )
        taken = {"claude-sonnet-5": "disabled", "claude-sonnet-5-5": "between_tools"}.get(model)
        refuse_if(
            mode and mode != taken, f'"thinking.type.{mode}" is not supported for this model.'
        )
        turns = body["messages"]
        assert turns[0]["role"] == turns[-1]["role"] == "user", "a prefill is not supported"
        blocks = [*body.get("system", ()), *(block for turn in turns for block in turn["content"])]
        assert sum("cache_control" in block for block in blocks) <= 4, "too many breakpoints"
        inner = [each for block in blocks for each in block.get("content", ())]
        assert all(block.get("text", ".").strip() for block in blocks + inner), "text is blank"
        for asked, answered in zip(turns[1::2], turns[2::2], strict=True):
            ids = [block["id"] for block in asked["content"] if block["type"] == "tool_use"]
            assert all(re.fullmatch(r"[a-zA-Z0-9_-]+", each) for each in ids), "a bad id"
            assert {each.get("tool_use_id") for each in answered["content"][: len(ids)]} == {*ids}
        opening = model + "".join(block.get("text", "") for block in blocks[:2])
        for block in blocks:
            moved = (
                block.get("signature", opening) != opening or block.get("thinking", "Hm.") != "Hm."
            )
            refuse_if(moved, "Invalid `signature` in `thinking` block. It is bound to another one.")
        last, tools = turns[-1]["content"][-1], [tool["name"] for tool in body.get("tools", ())]
        turn = Turn.after(last, tools, result=last["type"] == "tool_result")
        thinks = not (old or mode)
        return self.message(turn, *self.tokens(blocks), signature=opening if thinks else "")

    def message(self, turn, read=9, cached=0, signature="", stop="end_turn"):
        blocks = []
        if signature:
            pieces = [{"type": "thinking_delta", "thinking": text} for text in ("H", "m.")]
            pieces.append({"type": "signature_delta", "signature": signature})
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, pieces))
        if turn.text:
            blocks.append(
                ({"type": "text", "text": ""}, [{"type": "text_delta", "text": turn.text}])
            )
        if turn.tool:
            call = {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": turn.tool, "input": {}}
            halves = "", turn.arguments[:5], turn.arguments[5:]
            blocks.append((call, [{"type": "input_json_delta", "partial_json": h} for h in halves]))
        usage = {"input_tokens": 1, "output_tokens": 1, "cache_read_input_tokens": cached}
        usage["cache_creation_input_tokens"] = read - cached - 1
        head = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
        start = built(
            claude.RawMessageStartEvent, type="message_start", message=head | {"usage": usage}
        )
        events = [start, {"type": "ping"}]
        for index, (block, deltas) in enumerate(blocks):
            opened = {"type": "content_block_start", "index": index, "content_block": block}
            events.append(built(claude.RawContentBlockStartEvent, **opened))
            for delta in deltas:
                added = {"type": "content_block_delta", "index": index, "delta": delta}
                events.append(built(claude.RawContentBlockDeltaEvent, **added))
            events.append({"type": "content_block_stop", "index": index})
        end = {"delta": {"stop_reason": stop}, "usage": {"output_tokens": 2, "input_tokens": None}}
        events.append(built(claude.RawMessageDeltaEvent, type="message_delta", **end))
        return named_events(*events, {"type": "message_stop"})

    def empty(self):
        return self.message(Turn())

    def cut(self):
        return self.message(Turn("It"), stop="max_tokens")


SERVERS = {
    kind.__name__.lower(): kind
    for kind in (OpenAI, Anthropic, Azure, Gemini, Groq, Ollama, OpenRouter)
}
