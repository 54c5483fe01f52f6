"""One language's phrases and word lists, read from its file."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from voiceagents.errors import ConfigError
from voiceagents.languages.codes import primary

OWN_FILES = "VOICEAGENTS_LANGUAGES"  # the variable that names a folder of the user's files

_HERE = Path(__file__).parent


@dataclass(frozen=True, eq=False)
class Language:
    """A field that shares its name with an option of `Agent` is that option's default."""

    code: str
    name: str

    tool_filler: tuple[str, ...]
    apology: str
    delay_apology: str
    result_apology: str
    refusal: str
    approval_question: str
    read_back: Mapping[str, str]
    """The words around a tool call's arguments."""
    yes_phrases: tuple[str, ...]
    courtesies: tuple[str, ...]

    backchannels: tuple[str, ...]
    farewells: tuple[str, ...]
    hesitations: tuple[str, ...]
    answers: tuple[str, ...]
    months: tuple[str, ...]
    doubles: tuple[str, ...]
    """Words that double the digit after them."""
    number_words: Mapping[str, str]
    task_phrases: Mapping[str, str]
    """What the ready-made tasks say."""
    task_words: Mapping[str, tuple[str, ...]]
    """What tasks listen for, by kind. `(a|b|)` is a choice."""
    counting: tuple[str, ...] = ()

    # English needs none of these: its answers have a grammar, and names are written in it.
    yes_frames: tuple[str, ...] = ()
    """Patterns of a yes, in which `(a|b|)` is a choice and `{}` is any of `praise`."""
    praise: tuple[str, ...] = ()
    lone_yes: tuple[str, ...] = ()
    """A yes only between punctuation marks, as it means something else within a clause."""
    wry: tuple[str, ...] = ()
    """Whole answers that are made of yeses, and may well be none."""
    lead_ins: tuple[str, ...] = ()
    """Courtesies that promise more when they come last."""
    links: tuple[str, ...] = ()
    """Small words that may stand beside a day or a number that is repeated from the read-back."""
    objections: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    """They ask for the read-back again, even where they hold one of the `objections`."""
    acts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Patterns too. Their `{}` is what the tool's name says that it acts on."""
    glossary: Mapping[str, str] = field(default_factory=dict)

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


def load(code: str | None) -> Language:
    """A region is ignored. None, and a language with no file, give English."""
    own, code = os.environ.get(OWN_FILES, ""), primary(code or "en")
    return _load(code if code in _files(own) else "en", own)


def with_files() -> tuple[str, ...]:
    """The codes of the languages that have a file."""
    return tuple(_files(os.environ.get(OWN_FILES, "")))


@cache
def _files(own: str) -> dict[str, list[Path]]:
    if own and not Path(own).is_dir():
        raise ConfigError(f"{OWN_FILES} is {own!r}. Give a folder of files such as it.toml.")
    found: dict[str, list[Path]] = {}
    for folder in (_HERE, Path(own)) if own else (_HERE,):
        for path in sorted(folder.glob("*.toml")):
            if path.stem != primary(path.stem):
                raise ConfigError(f"Rename {path} to {primary(path.stem)}.toml, with no region.")
            found.setdefault(path.stem, []).append(path)
    return found


@cache
def _load(code: str, own: str) -> Language:
    """The user's file goes over ours, and English fills what both leave out."""
    values: dict[str, Any] = {} if code == "en" and not own else dict(vars(ENGLISH))
    values = {name: value for name, value in values.items() if name in _SHAPES}
    values |= {"number_words": {}, "name": code}
    for path in _files(own)[code]:
        for name, value in _read(path).items():
            values[name] = values.get(name, {}) | value if isinstance(value, dict) else value
    return Language(code, **values)


_SHAPES = {each.name: each.type for each in fields(Language) if each.name != "code"}


def _read(path: Path) -> dict[str, Any]:
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path} cannot be read as TOML: {error}") from None
    for name, value in data.items():
        if name not in _SHAPES:
            raise ConfigError(f"{path} has an unknown key {name!r}. Use: {', '.join(_SHAPES)}.")
        data[name] = _shaped(value, _SHAPES[name], f"{name} in {path}")
    return data


def _shaped(value: object, shape: Any, where: str) -> Any:
    kind = getattr(shape, "__origin__", shape)
    if kind is str and isinstance(value, str):
        return value
    if kind is tuple and isinstance(value, list):
        return tuple(_shaped(each, str, where) for each in value)
    if kind is Mapping and isinstance(value, dict):
        return {key: _shaped(each, shape.__args__[1], where) for key, each in value.items()}
    wanted = {str: "text in quotes", tuple: "a list of texts", Mapping: "a table"}[kind]
    raise ConfigError(f"{where} holds {value!r}. Give {wanted}.")


ENGLISH = _load("en", "")
"""As it is shipped."""
