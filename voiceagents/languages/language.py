"""One language's phrases and word lists, read from its file."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from voiceagents.languages.codes import primary

_HERE = Path(__file__).parent


@dataclass(frozen=True, eq=False)
class Language:
    code: str
    name: str

    backchannels: tuple[str, ...]
    farewells: tuple[str, ...]
    hesitations: tuple[str, ...]
    answers: tuple[str, ...]
    answer_cues: tuple[str, ...]
    """Words by which a sentence with no question mark asks for an answer."""
    months: tuple[str, ...]
    number_words: Mapping[str, str]
    counting: tuple[str, ...] = ()

    @cached_property
    def numbers(self) -> Mapping[str, str]:
        """The digits of each word or phrase for 0 to 99, in lower case and without hyphens."""
        from num2words import CONVERTER_CLASSES, num2words

        usual = range(100 if self.code in CONVERTER_CLASSES else 0)
        counting = self.counting or [num2words(n, lang=self.code) for n in usual]
        spelt = {words: str(n) for n, words in enumerate(counting)} | dict(self.number_words)
        return {words.casefold().replace("-", " "): digits for words, digits in spelt.items()}

    @cached_property
    def digits(self) -> Mapping[str, str]:
        """What each single word adds to a number that is being dictated."""
        return {word: digits for word, digits in self.numbers.items() if " " not in word}


@cache
def with_files() -> tuple[str, ...]:
    """The codes of the languages that have a file."""
    return tuple(sorted(path.stem for path in _HERE.glob("*.toml")))


def load(code: str | None) -> Language:
    """A region is ignored. None, and a language with no file, give English."""
    return _load(primary(code) if code and primary(code) in with_files() else "en")


@cache
def _load(code: str) -> Language:
    data: dict[str, Any] = tomllib.loads((_HERE / f"{code}.toml").read_text(encoding="utf-8"))
    values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in data.items()}
    return Language(code, **values)


ENGLISH = load("en")
