"""Written text as it should be said. History and captions keep the written form.

A rewrite never changes a value: what could be read in two ways is left as it is written.
"""

from collections.abc import Callable
from functools import lru_cache

from voiceagents.speech.spoken.markup import set_aside, without_markup
from voiceagents.speech.timing import length

CONTEXT = 100  # characters of earlier text that can bear on how a piece is said


def spoken(
    text: str,
    language: str | None,
    *,
    before: str = "",
    tags: bool = False,
    directions: bool = False,
) -> str:
    """Markup and emoji go in any language. Words are added only if the language is known.

    `before` is the reply's text up to this piece. `tags` and `directions` are kept if true.
    """
    before = before[-CONTEXT:]
    text, restore = set_aside(text, before, tags=tags, directions=directions)
    text = without_markup(text, before)
    return restore(rewriter(language)(text, before) if language else text)


def says_anything(text: str) -> bool:
    """False for a text of nothing but emoji, punctuation, tags and stage directions."""
    return length(spoken(text, None)) > 0


@lru_cache(maxsize=64)
def rewriter(language: str) -> Callable[[str, str], str]:
    """The first call imports libraries and reads the language's data, so make it in a thread."""
    from voiceagents.speech.spoken.rules import Rewriter

    return Rewriter(language).rewrite
