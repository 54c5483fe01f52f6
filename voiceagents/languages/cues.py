"""Finds a language's `task_words` in what a caller said."""

import re
from functools import cache
from itertools import product

from voiceagents.languages.language import Language
from voiceagents.languages.numbers import any_of


@cache
def phrases(language: Language, *kinds: str) -> tuple[str, ...]:
    """Every phrase of these kinds, with each choice of the form `(a|b|)` written out."""
    patterns = (pattern for kind in kinds for pattern in language.task_words[kind])
    choices = (product(*(part.split("|") for part in re.split("[()]", p))) for p in patterns)
    return tuple(" ".join("".join(parts).split()) for each in choices for parts in each)


@cache
def cue(language: Language, *kinds: str) -> re.Pattern[str]:
    """It matches any of them as whole words, the longest first."""
    either = any_of(phrases(language, *kinds)).replace("'", "['’]")
    return re.compile(f"(?:{either})(?!['’][st])", re.IGNORECASE)
