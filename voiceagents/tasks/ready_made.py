"""The five tasks. Each is a `Dialogue` with the reader for its kind of value."""

from abc import abstractmethod
from datetime import date, datetime
from functools import partial
from typing import Any, TypeVar, Unpack, cast

from voiceagents.agents.context import AgentContext
from voiceagents.agents.options import AgentOptions
from voiceagents.errors import ConfigError
from voiceagents.languages import Language
from voiceagents.session.clock import zone
from voiceagents.session.policies.floor import Floor, ScriptedTask
from voiceagents.tasks.dates import DateReader, When
from voiceagents.tasks.dialogue import Dialogue
from voiceagents.tasks.digits import DigitsReader, PhoneReader
from voiceagents.tasks.emails import EmailReader
from voiceagents.tasks.names import NameReader
from voiceagents.tasks.reader import Reader

T = TypeVar("T")

MOST_DIGITS = 64


class CaptureOptions(AgentOptions, total=False):
    question: str
    patience: float
    attempts: int


class Capture(ScriptedTask[T]):
    """What the ready-made tasks share."""

    question: str = ""
    """In place of the language's own."""
    patience: float = 3.0
    """The seconds for which a caller may pause in a value that is not yet whole."""
    attempts: int = 4
    """It gives up at this many answers that were turned down or not understood."""

    _usual_question = ""

    def __init__(self, **options: Unpack[CaptureOptions]) -> None:
        given = cast(dict[str, Any], options)
        for name in ("question", "patience", "attempts"):
            setattr(self, name, given.pop(name, getattr(self, name)))
        super().__init__(**given)
        self._require(isinstance(self.question, str), "question", "Give text.")
        timed = isinstance(self.patience, int | float) and self.patience >= 0
        self._require(timed, "patience", "Give a number of seconds.")
        counted = isinstance(self.attempts, int) and self.attempts > 0
        self._require(counted, "attempts", "Give a whole number above 0.")

    def _require(self, holds: bool, option: str, cure: str) -> None:
        if not holds:
            given = getattr(self, option)
            raise ConfigError(f"{type(self).__name__} cannot use {option}={given!r}. {cure}")

    @abstractmethod
    def _reader(self, ctx: AgentContext, language: Language) -> Reader[T]: ...

    def _question(self, language: Language) -> str:
        return self.question or language.task_phrases[self._usual_question].format(**vars(self))

    async def conduct(self, ctx: AgentContext, floor: Floor) -> T:
        dialogue = Dialogue(
            floor,
            partial(self._reader, ctx),
            self._question,
            patience=self.patience,
            attempts=self.attempts,
            secret=self.secret,
        )
        return await dialogue.run()


class GetEmail(Capture[str]):
    """Gives an email address, in lower case."""

    id = "get_email"
    _usual_question = "ask_email"

    def _reader(self, ctx: AgentContext, language: Language) -> Reader[str]:
        return EmailReader(language)


class GetName(Capture[str]):
    """Gives a person's name, whose spelling they have heard and agreed to."""

    id = "get_name"
    _usual_question = "ask_name"

    def _reader(self, ctx: AgentContext, language: Language) -> Reader[str]:
        return NameReader(language)


class GetPhone(Capture[str]):
    """Gives a number such as "+14155550132". With no country code, it is one in `region`."""

    id = "get_phone"
    _usual_question = "ask_phone"

    def __init__(self, region: str = "US", **options: Unpack[CaptureOptions]) -> None:
        super().__init__(**options)
        self.region = region.upper() if isinstance(region, str) else region
        known = isinstance(region, str) and len(region) == 2 and self.region != "UK"
        self._require(known, "region", "Give a country's code, such as 'US' or 'GB'.")

    def _reader(self, ctx: AgentContext, language: Language) -> Reader[str]:
        return PhoneReader(language, self.region)


class GetDate(Capture[date]):
    """Gives a date. `when` is "past" for a birth, and "future" for a booking."""

    id = "get_date"
    _usual_question = "ask_date"

    def __init__(self, when: When = None, **options: Unpack[CaptureOptions]) -> None:
        super().__init__(**options)
        self.when = when
        self._require(when in ("past", "future", None), "when", "Give 'past', 'future' or None.")

    def _reader(self, ctx: AgentContext, language: Language) -> Reader[date]:
        today = datetime.now(zone(ctx.session.options.get("timezone"))).date()
        return DateReader(language, ctx.language or "en", today, self.when)


class GetDigits(Capture[str]):
    """Gives `count` digits. If they are `secret`, only the code that ran the task sees them."""

    id = "get_digits"
    _usual_question = "ask_digits"

    def __init__(
        self, count: int, *, secret: bool = False, **options: Unpack[CaptureOptions]
    ) -> None:
        super().__init__(**options)
        self.count = count
        self.secret = secret
        fits = isinstance(count, int) and 0 < count <= MOST_DIGITS
        self._require(fits, "count", f"Give a whole number from 1 to {MOST_DIGITS}.")

    def _reader(self, ctx: AgentContext, language: Language) -> Reader[str]:
        return DigitsReader(language, self.count)
