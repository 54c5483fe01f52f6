"""From a conversation to the tokens that the model reads."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from jinja2 import Template, TemplateError
from tokenizers import Tokenizer

from voiceagents import (
    ChatContext,
    ChatMessage,
    ChatRequest,
    ModelError,
    ToolCall,
    ToolResult,
    ToolSpec,
)
from voiceagents.toolkit import well_formed
from voiceagents_plugins.local.facts import facts_as_result
from voiceagents_plugins.local.markup import CALL, END_CALL

Message = dict[str, Any]

RESULT, END_RESULT = "<tool_response>", "</tool_response>"
ZERO_WIDTH_SPACE = "\u200b"
TOOL_RULES = (
    "Call a tool only when the caller asks for what it does. If a value that it needs is missing, "
    "ask for it. Answer other questions yourself, from the facts above."
)
FRAMING_TOKENS = 5  # roughly what a template puts around one message


class Prompts:
    def __init__(self, template: Template, tokenizer: Tokenizer) -> None:
        self._template = template
        self._tokenizer = tokenizer
        added = tokenizer.get_added_tokens_decoder().values()
        markers = {t.content for t in added if t.special or t.content.startswith(("<", "["))}
        markers |= {"<think>", "</think>", CALL, END_CALL, RESULT, END_RESULT}
        self._marker = re.compile(f"(?=(?:{'|'.join(map(re.escape, markers))}))(.)")

        self._system_end = ""
        self._shows_calls = True  # the probe must see what the template does unaided
        probe = self._probe()
        self._shows_calls = "probe_argument" in probe
        self.supports_tools = _supports_tools(probe)
        self._stand_in = ChatRequest(ChatContext()).messages()[0]
        self._may_open = self._shows_greeting()
        # The token that closes a system turn which holds the tools, if none like it comes before.
        head, _, rest = probe.partition("probe_description")
        closers = [t.content for t in added if "end" in t.content and t.content not in head]
        rest = rest.partition("Hello.")[0] if "Hello." in rest else ""
        self._system_end = min(filter(rest.__contains__, closers), key=rest.index, default="")

    def tokens(self, request: ChatRequest, limit: int, *, small: bool = False) -> list[int]:
        """At most `limit` tokens, for which the oldest turns are left out."""
        request = facts_as_result(request) if small and self.supports_tools else request
        messages, tools, late = request.messages(), request.tools, ""
        system = messages[:1] if messages[0]["role"] == "system" else []
        turns = messages[len(system) :]
        # A small model takes the stand-in for the caller's words, and most templates need none.
        if small and self._may_open and len(turns) > 1 and turns[0] == self._stand_in:
            del turns[0]
        shared = request.fixed_prompt
        if tools and shared and system and system[0]["content"].startswith(shared):
            late = system[0]["content"].removeprefix(shared)
            system = [{"role": "system", "content": shared}]
        late += f"\n\n{TOOL_RULES}" if tools and small else ""

        def encoded(turns: list[Message]) -> list[int]:
            return self._encode(self._render(system + turns, tools, late))

        if len(prompt := encoded(turns)) <= limit:
            return prompt
        fixed = encoded([{"role": "user", "content": ""}])
        for start in self._starts(turns, room=max(limit - len(fixed), 2)):
            if len(prompt := encoded(turns[start:])) <= limit:
                return prompt
        raise ModelError(
            f"The instructions, tools and latest turn come to {len(prompt)} tokens, and the local "
            f"LLM has room for {limit}. Shorten them, or raise local.LLM(context=...)."
        )

    def _starts(self, turns: list[Message], room: int) -> Iterator[int]:
        """Where a shortened history may begin, earliest first.

        Moving the start means reading everything after it again. So starts lie far apart, at
        places measured from the first turn, and one of them serves for many turns running.
        """
        sizes = [
            len(self._encode(self._as_text(turn["content"] + _tagged_calls(turn)))) + FRAMING_TOKENS
            for turn in turns
        ]
        stride, total = room * 2 // 3, sum(sizes)
        passed = mark = latest = unanswered = 0
        for index, turn in enumerate(turns):
            if turn["role"] == "user" and unanswered <= 0:
                latest = index
                if passed // stride > mark and total - passed <= 2 * room:
                    yield index
                mark = passed // stride
            unanswered += len(turn.get("tool_calls", ())) - (turn["role"] == "tool")
            passed += sizes[index]
        yield latest

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def _render(self, messages: list[Message], tools: Sequence[ToolSpec], late: str = "") -> str:
        """`late` is the end of the system prompt. Where the template allows, it follows the tools,
        which are then not read again for each caller's memory or each change of the time."""
        if late and not self._system_end:
            first = messages[0]["role"] == "system"
            text = messages[0]["content"] + late if first else late.lstrip()
            messages, late = [{"role": "system", "content": text}, *messages[first:]], ""
        shown = [self._as_text(_with_parsed_arguments(message)) for message in messages]
        if not self._shows_calls:
            shown = [_spelled_out(message) for message in shown]
        functions = self._as_text([_plain(tool).as_function() for tool in tools])
        try:
            text = self._template.render(messages=shown, tools=functions or None)
        except (TemplateError, TypeError) as error:
            raise ModelError(
                f"The model's chat template refused the conversation: {error}. "
                "Name another model, or pass local.LLM(chat_template=...)."
            ) from error
        return text.replace(self._system_end, self._as_text(late) + self._system_end, 1)

    def _as_text(self, value: Any) -> Any:
        """Break up whatever the tokenizer or the template would take for a control token."""
        if isinstance(value, str):
            return self._marker.sub(rf"\1{ZERO_WIDTH_SPACE}", well_formed(value))
        if isinstance(value, dict):
            return {self._as_text(key): self._as_text(item) for key, item in value.items()}
        return [self._as_text(item) for item in value] if isinstance(value, list) else value

    def _shows_greeting(self) -> bool:
        turns = [{"role": "assistant", "content": "probe"}, {"role": "user", "content": "Hello."}]
        try:
            return "probe" in self._render(turns, ())
        except ModelError:
            return False

    def _probe(self) -> str:
        call = ToolCall("probe", '{"value": "probe_argument"}')
        result = ToolResult(call.id, call.name, "probe_result")
        chat = ChatContext([ChatMessage("user", "Hello."), call, result])
        parameter = {"value": {"type": "string", "description": "A value."}}
        tool = ToolSpec("probe", "probe_description", {"type": "object", "properties": parameter})
        try:
            return self._render(ChatRequest(chat).messages(), [tool])
        except ModelError:
            return ""


def _plain(tool: ToolSpec) -> ToolSpec:
    """Without the keyword that forbids other arguments, which the grammar sees to."""
    kept = {k: v for k, v in tool.parameters.items() if (k, v) != ("additionalProperties", False)}
    return replace(tool, parameters=kept)


def _supports_tools(probe: str) -> bool:
    """Tools work if the model is shown them and their results, and calls them in a known form."""
    shown = "probe_description" in probe and "probe_result" in probe
    return shown and bool(re.search(rf'{CALL}\s*{{\s*"name"', probe))


def _with_parsed_arguments(message: Message) -> Message:
    """OpenAI's API has a call's arguments as JSON text; templates want the object."""
    if "tool_calls" not in message:
        return message
    calls = [
        {**call, "function": {**function, "arguments": json.loads(function["arguments"])}}
        for call in message["tool_calls"]
        for function in [call["function"]]
    ]
    return {**message, "tool_calls": calls}


def _spelled_out(message: Message) -> Message:
    """For a template that shows only content, as SmolLM3's does.

    A model that cannot see its call, or takes the result for the caller's words, calls again.
    """
    if message["role"] == "tool":
        return {**message, "content": f"{RESULT}\n{message['content']}\n{END_RESULT}"}
    return {**message, "content": message["content"] + _tagged_calls(message)}


def _tagged_calls(message: Message) -> str:
    return "\n".join(
        f"{CALL}\n{json.dumps(call['function'], ensure_ascii=False)}\n{END_CALL}"
        for call in message.get("tool_calls", ())
    )
