"""What of a text is spoken, in what parts, and with what pause after each."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import TypeVar

from voiceagents.toolkit import has_words

Symbols = TypeVar("Symbols", str, list[str])

# In seconds from the last audible sound. Voices leave about the second at a comma of their own.
_AFTER_SENTENCE, _AFTER_CLAUSE, _AFTER_FRAGMENT = 0.35, 0.2, 0.04
_SENTENCE_ENDS = frozenset(".!?。！？।॥؟۔")
_CLAUSE_ENDS = frozenset(",;:—–，、；：،؛")
_CLOSERS = " \"'”’»)」』"

# espeak-ng runs the words around an ellipsis together. It also keeps the second dot of a final
# "..", and says "dot" at the start of the next text, whichever call that belongs to.
_ELLIPSIS = re.compile(r"[.…]{2,}|…")

_MOST_CHARACTERS = 2000  # espeak-ng holds the interpreter's lock while it reads
_MOST_PHONEMES = 400  # the encoder's time and memory grow with the square of this


def phrases(
    text: str, phonemize: Callable[[str], list[list[str]]]
) -> Iterator[tuple[list[str], float]]:
    """Each sentence's phonemes, or those of a part of a long one, with the pause to follow."""
    for passage in _cut(text, _MOST_CHARACTERS):
        plain = " ".join("".join(map(_plain, passage)).split())
        plain = _ELLIPSIS.sub(", ", plain)
        if not has_words(plain):
            continue
        sentences = [phonemes for phonemes in phonemize(plain) if _has_sound(phonemes)]
        for sentence in sentences:
            *parts, last = _cut(sentence, _MOST_PHONEMES)
            yield from ((part, _pause("".join(part))) for part in parts)
            yield last, _pause(plain) if sentence is sentences[-1] else _AFTER_SENTENCE


def _plain(character: str) -> str:
    if character in "°№\u200c":  # symbols that are read aloud, and the non-joiner of Persian
        return character
    category = unicodedata.category(character)
    if category in ("Cf", "Me") or character == "\ufe0f":  # invisible, or part of an emoji
        return ""
    # espeak-ng would obey control characters and name emoji, and Piper reads [[this]] as phonemes.
    return " " if category[0] == "C" or category in ("So", "Sk") or character in "[]" else character


def _has_sound(phonemes: list[str]) -> bool:
    return any(map(str.isalpha, phonemes))


def _pause(text: str) -> float:
    last = text.rstrip(_CLOSERS)[-1:]
    if last in _SENTENCE_ENDS:
        return _AFTER_SENTENCE
    return _AFTER_CLAUSE if last in _CLAUSE_ENDS else _AFTER_FRAGMENT


def _cut(symbols: Symbols, limit: int) -> Iterator[Symbols]:
    """Parts of at most `limit`, cut after a sentence, or else a clause, or else a word."""
    start = 0
    while len(symbols) - start > limit:
        spaces = [i for i in range(start + limit // 2, start + limit) if symbols[i] == " "]
        end = max(spaces, key=lambda i: (_pause(symbols[i - 1]), i), default=start + limit)
        yield symbols[start:end]
        start = end
    yield symbols[start:]
