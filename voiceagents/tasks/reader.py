"""What the dialogue needs to know of one kind of value."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

from voiceagents.languages import Language
from voiceagents.languages.cues import cue

T = TypeVar("T")


@dataclass(frozen=True)
class Found(Generic[T]):
    """What some words came to. With neither field set, they held nothing of the kind."""

    value: T | None = None
    problem: str = ""
    """What to tell the caller, in place of reading a value back."""
    unfinished: bool = False
    """The rest may follow after a pause."""
    asks_for_rest: bool = False
    """The `problem` is a question, whose answer adds to these words."""


class Reader(ABC, Generic[T]):
    """Understands one kind of value in one language. Its methods run off the event loop."""

    takes_keys = False
    any_words = False
    """Nearly any words could be a value, so a wish to leave is looked for first."""
    again = "ask_again"
    """The phrase that asks for another try."""
    instead = "ask_what_instead"
    """The one that follows a bare no."""

    def __init__(self, language: Language) -> None:
        self.language = language

    def phrase(self, name: str, **fields: object) -> str:
        return self.language.task_phrases[name].format(**fields)

    def load(self) -> None:
        """Import what it needs, while the question is being asked."""
        for kind in self.language.task_words:
            cue(self.language, kind)

    @property
    def digits(self) -> int | None:
        """How many make a whole answer, if that is known."""
        return None

    @abstractmethod
    def read(self, text: str) -> Found[T]:
        """The turns of an answer that came in several are joined by line breaks."""

    def goes_on(self, begun: str, text: str) -> bool:
        """Whether the text may be the rest of a value that was asked for again."""
        return True

    @abstractmethod
    def correct(self, value: T, text: str) -> Found[T]:
        """Read an answer to the read-back of `value`, which may change only a part of it."""

    @abstractmethod
    def written(self, value: T) -> str:
        """For captions and history."""

    def aloud(self, value: T) -> str:
        """For the voice. No other value may sound the same."""
        return self.written(value)
