"""Sorts an LLM's text into words to speak, tool calls written as text, and reasoning to drop."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache

from voiceagents import ToolCall
from voiceagents.toolkit import well_formed

# No marker below may hold another, or the result would depend on how the stream is split.
_THOUGHTS = {
    "<think>": "</think>",  # Qwen, DeepSeek, GLM, Granite 3.3 and most others
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",  # MiniMax
    "[THINK]": "[/THINK]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",  # Kimi K3
    "<|channel>": "<channel|>",  # Gemma 4
    "<unused94>": "<unused95>",  # MedGemma
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    "<|inner_prefix|>": "<|inner_suffix|>",  # Apertus
}
# Plain words, so they count only as the start of a reply, and only if their end follows.
_PHRASES = {
    "Here is my thought process:": ("Here is my response:", "Here's my response:"),  # Granite 3.2
    "Here's my thought process:": ("Here is my response:", "Here's my response:"),
    "analysis": ("assistantfinal",),  # gpt-oss, from a server that strips special tokens
}
# gpt-oss's harmony format: messages whose headers name a channel, and perhaps a tool.
_HEADERS = ("<|start|>", "<|channel|>")
_FIRST_HEADER = "to=functions."  # the prompt holds the `<|start|>` before it
_BODY = "<|message|>"
_CALLS = (
    *("<tool_call", "<|tool_call", "<｜tool▁call", "<function=", "<function_call"),
    *("<|python_tag|>", "[TOOL_CALLS]", "<|START_ACTION|>", "<|open|>tools<|sep|>"),
)
_CALL_ENDS = ("</tool_call>", "<|call|>")
_SILENT = (
    *("<|end|>", "<|return|>", "<|START_RESPONSE|>", "<|END_RESPONSE|>"),
    *("<|START_TEXT|>", "<|END_TEXT|>", "<|open|>response<|sep|>", "<|close|>response<|sep|>"),
    "<|close|>message<|sep|>",
)
# These are markup only after reasoning. Otherwise the prompt may have asked for them.
_WRAPPERS = ("<response>", "</response>", "<answer>", "</answer>")
_REASONING = (*_THOUGHTS, *_THOUGHTS.values(), *_HEADERS)
MARKERS = (*_REASONING, _BODY, *_CALLS, *_CALL_ENDS, *_SILENT)

PLAIN_REPLIES_TO_FORGET = 5


class Habit:
    """Whether a model reasons with no opening tag, as it does when its template writes that tag.

    All calls share it, and a caller may talk any model into writing a closing tag. So what was
    learnt in a call wears off.
    """

    def __init__(self) -> None:
        self._replies_left = 0.0

    def __bool__(self) -> bool:
        return self._replies_left > 0

    def shown(self) -> None:
        self._replies_left = max(self._replies_left, PLAIN_REPLIES_TO_FORGET)

    def keep(self) -> None:
        """It was shown with no caller's help, so no call may undo it."""
        self._replies_left = math.inf

    def not_shown(self) -> None:
        self._replies_left -= 1


@dataclass(frozen=True, slots=True)
class WrittenCall:
    """A tool call in the text, from its opening marker up to its closing one."""

    text: str


class _Inside(Enum):
    TEXT = auto()
    THOUGHT = auto()
    DOUBT = auto()
    """It is reasoning if a closing marker follows, and otherwise the answer."""
    HEADER = auto()
    CALL = auto()


class MarkupFilter:
    """One reply. Its result does not depend on how the text is split.

    Unless the model has the `habit`, only what may yet become a marker is held back.
    `messages` are those that it answers.
    `prompt_end` is the end of the prompt, where it is known, as it may open the reasoning.
    `call` is a further marker of a tool call.
    """

    def __init__(
        self,
        habit: Habit,
        messages: Iterable[Mapping[str, object]] = (),
        *,
        prompt_end: str = "",
        call: str = "",
    ) -> None:
        self._habit = habit
        self._outside_text = [m["content"] for m in messages if m["role"] in ("user", "tool")]
        self._calls = (*_CALLS, call) if call else _CALLS
        self._pending = ""
        self._spoke = self._reasoned = False
        self._enter(_Inside.TEXT)
        if opener := next(filter(prompt_end.rstrip().endswith, _THOUGHTS), None):
            self._meet(opener)
        elif habit:
            self._enter(_Inside.DOUBT, _REASONING)

    @property
    def thinking(self) -> bool:
        return self._inside in (_Inside.THOUGHT, _Inside.DOUBT, _Inside.HEADER)

    @property
    def in_call(self) -> bool:
        return self._inside is _Inside.CALL

    def reasons_elsewhere(self) -> None:
        """The server has sent reasoning in a field of its own, so the text is the answer."""
        if self._inside is _Inside.DOUBT and not (self._kept or self._pending):
            self._enter(_Inside.TEXT)

    def push(self, text: str) -> list[str | WrittenCall]:
        self._pending += text
        outputs: list[str | WrittenCall] = []
        while self._pending and self._past_the_start():
            markers = self._ends or (*MARKERS, *self._calls, *_WRAPPERS * self._reasoned)
            whole, partial = _patterns(markers)
            if not (marker := whole.search(self._pending)):
                held = partial.search(self._pending)
                return outputs + self._take(held.start() if held else len(self._pending))
            outputs += self._take(marker.start())
            self._pending = self._pending[len(marker[0]) :]
            outputs += self._meet(marker[0])
        return outputs

    def finish(self, *, answered: bool) -> list[str | WrittenCall]:
        """`answered` is false if the reply was cut short or called a tool. Reasoning may end
        either way without its closing marker, so text in doubt is then dropped."""
        outputs: list[str | WrittenCall] = []
        if self._inside is _Inside.DOUBT and answered:
            if self._ends == _REASONING:
                self._habit.not_shown()
            text, self._pending, self._reasoned = "".join(self._kept) + self._pending, "", True
            self._enter(_Inside.TEXT)
            outputs = self.push(text) + self.finish(answered=True)
            return [each for each in outputs if isinstance(each, WrittenCall)] or outputs
        if self.in_call:
            return [WrittenCall("".join(self._kept) + self._pending)]
        # Words and a lone bracket are text. Anything else that was held is a marker cut short.
        is_text = len(self._pending) == 1 or self._pending[:1].isalpha()
        return self._take(len(self._pending)) if is_text else []

    def _enter(self, inside: _Inside, ends: tuple[str, ...] = (), kept: str = "") -> None:
        self._inside, self._ends, self._kept = inside, ends, [kept] if kept else []

    def _past_the_start(self) -> bool:
        """False while the reply's first words may yet be a marker that counts only there."""
        if self._spoke or self._inside is not _Inside.TEXT:
            return True
        self._pending = text = self._pending.lstrip()
        markers = () if self._reasoned else (*_PHRASES, _FIRST_HEADER)
        if marker := next(filter(text.startswith, markers), None):
            self._pending = text[len(marker) :]
            self._meet(marker)
            return True
        return not any(marker.startswith(text) for marker in markers)

    def _take(self, count: int) -> list[str | WrittenCall]:
        text, self._pending = self._pending[:count], self._pending[count:]
        if not text or self._inside is _Inside.THOUGHT:
            return []
        if self._inside is not _Inside.TEXT:
            self._kept.append(text)
            return []
        self._spoke = True
        return [well_formed(text)]

    def _meet(self, marker: str) -> list[str | WrittenCall]:
        inside, kept = self._inside, "".join(self._kept)
        if inside is _Inside.HEADER:
            return self._open_message(kept)
        closes = marker in _THOUGHTS.values() or (
            marker in _HEADERS and (self._spoke or kept.strip())
        )
        if closes and not self._reasoned and not self._is_quoted(marker):
            self._habit.shown()
        self._reasoned |= marker in _REASONING or inside is _Inside.DOUBT
        if marker in _THOUGHTS:
            self._enter(_Inside.THOUGHT, (_THOUGHTS[marker],))
        elif marker in _PHRASES:
            self._enter(_Inside.DOUBT, _PHRASES[marker], marker)
        elif marker in (*_HEADERS, _FIRST_HEADER):
            self._enter(_Inside.HEADER, (_BODY,), marker)
        elif marker in self._calls:
            self._enter(_Inside.CALL, _CALL_ENDS, marker)
        else:
            self._enter(_Inside.TEXT)
        return [WrittenCall(kept)] if inside is _Inside.CALL else []

    def _is_quoted(self, marker: str) -> bool:
        """A marker that a caller or a tool gave the model says nothing of its habits."""
        return any(marker.casefold() in str(text).casefold() for text in self._outside_text)

    def _open_message(self, header: str) -> list[str | WrittenCall]:
        """`final` is the answer, and `commentary` for no tool is a remark to the user."""
        self._reasoned = True
        if "to=" in header:
            self._enter(_Inside.CALL, _CALL_ENDS, header + _BODY)
        elif re.search(r"<\|channel\|>(?!\s*(final|commentary))", header):
            self._enter(_Inside.THOUGHT, ("<|end|>", *_HEADERS))
        else:
            self._enter(_Inside.TEXT)
            return [" "] if self._spoke else []
        return []


@cache
def _patterns(markers: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """For any marker, and for an ending that must wait: a marker's start or half a character."""
    starts = {re.escape(marker[:end]) for marker in markers for end in range(1, len(marker))}
    firsts = re.escape("".join({marker[0] for marker in markers}))
    partial = rf"(?=[{firsts}])(?:{'|'.join(starts)})\Z|[\ud800-\udbff]\Z"
    return re.compile("|".join(map(re.escape, markers))), re.compile(partial)


def cut_short(call: ToolCall) -> ToolCall:
    """With arguments that cannot be parsed, so that it never runs and the model is told so.

    A call cut before its arguments looks like one that has none, and a server may close the rest.
    """
    return replace(call, arguments=call.arguments.rstrip("} \n") or "{")
