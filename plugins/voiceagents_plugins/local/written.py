"""Shows a small model the caller's English as it would be written.

It jumbles digits that are spelt out, and it acts on words that the caller has taken back.
"""

import re
from dataclasses import replace

from num2words import num2words

from voiceagents import ChatContext, ChatMessage, ChatRequest

_DIGITS = {num2words(digit): str(digit) for digit in range(10)} | {"oh": "0"}
_DIGIT = f"(?:{'|'.join(_DIGITS)})"
_RUN = re.compile(rf"(?<!ty[ -])\b{_DIGIT}(?:[ -]{_DIGIT}\b){{2,}}", re.IGNORECASE)
_REPAIR = re.compile(
    r"((?:[\w']+ ){0,3}[\w']+),(?: no,?)? (?:no|wait|sorry|I mean|make that)"
    r"(?:,? (?:I mean|make that))?(?:,|(?<=mean)|(?<=that)) (?=(\w+))"
)
_FUNCTION_WORDS = {"I", "it", "that", "you", "we"}


def as_written(request: ChatRequest) -> ChatRequest:
    items = (
        replace(item, text=written(item.text))
        if isinstance(item, ChatMessage) and item.role == "user"
        else item
        for item in request.chat
    )
    return replace(request, chat=ChatContext(items))


def written(said: str) -> str:
    return _REPAIR.sub(_repaired, _RUN.sub(_in_figures, said))


def _in_figures(run: re.Match[str]) -> str:
    return "".join(_DIGITS[word] for word in re.split("[ -]", run[0].lower()))


def _repaired(repair: re.Match[str]) -> str:
    """Only where the caller starts again from the same word, or swaps one name or number."""
    before, again = repair[1].split(), repair[2]
    if again in _FUNCTION_WORDS:
        return repair[0]
    if again in before:
        kept = before[: len(before) - 1 - before[::-1].index(again)]
    elif (
        len(before) > 1 and _kind(again) and _kind(before[-2]) != _kind(before[-1]) == _kind(again)
    ):
        kept = before[:-1]
    else:
        return repair[0]
    return "".join(f"{word} " for word in kept)


def _kind(word: str) -> str:
    is_number = word.isdigit() or word in _DIGITS or word.endswith("ty")
    return "number" if is_number else "name" if word.istitle() else ""
