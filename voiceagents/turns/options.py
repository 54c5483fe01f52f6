"""Settings for turn-taking."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any, Literal, Self, get_args, get_origin

from voiceagents.errors import ConfigError
from voiceagents.languages import ENGLISH, load

PRESETS: dict[str, dict[str, Any]] = {
    "eager": {"cut_in_cost": 1.0, "min_delay": 0.3, "predict_after": 0.25},
    "balanced": {},
    "patient": {"cut_in_cost": 8.0, "min_delay": 0.7, "dictation_delay": 1.6},
}


@dataclass(frozen=True)
class TurnOptions:
    """Times are in seconds; delays count from the end of the caller's speech.

    A list of phrases that is left as it is follows the call's language.
    """

    min_delay: float = 0.4
    """The wait when the turn is surely over."""
    max_delay: float = 3.2
    """The wait when it is surely not. The default rises with `min_delay`."""
    timer_delay: float | None = None
    """A fixed wait for when there is no turn detector. By default the words decide."""
    dictation_delay: float = 1.05
    """The least wait after a few digits or a spelled letter."""
    hesitations: Collection[str] = ENGLISH.hesitations
    hesitation_delay: float | None = None
    """The least wait after one of those, "..." or other plainly unfinished words.

    By default it is `max_delay`, and after the first two at least 1.5."""
    answers: Collection[str] = ENGLISH.answers
    """Phrases that are a whole turn when the agent has just asked a question."""
    mode: Literal["auto", "manual", "push_to_talk"] = "auto"
    """`manual`: only `commit_turn` ends a turn. `push_to_talk`: and `start_turn` begins it."""
    pause: float = 0.06
    """The silence that starts transcription and a draft."""
    predict_after: float = 0.3
    """The silence at which the turn detector is asked. The default falls with `min_delay`."""
    predict_again: float | None = None
    """If given, a detector that doubts is asked again this long after. Verdicts are averaged."""
    min_speech: float = 0.06
    """The speech that begins a turn and holds the agent's sound."""
    speech_threshold: float = 0.5
    max_drafts: int = 4
    """Speculative replies in one turn."""
    draft_lead: float = 0.6
    """In a doubtful pause the draft waits until this long, or `min_delay`, before the deadline."""
    backchannels: Collection[str] = ENGLISH.backchannels
    """Phrases that do not interrupt the agent in mid-speech."""
    farewells: Collection[str] = ENGLISH.farewells
    """Phrases that do not stop it from hanging up."""
    interruptions: bool = True
    """With False, all speech is protected once it has begun."""
    over_protected: Literal["keep", "drop"] = "keep"
    """Whether what the caller says over protected speech is answered after it."""
    cut_in_cost: float = 2.25
    """The seconds of waiting that are as bad as talking over the caller once."""

    @classmethod
    def preset(cls, name: Literal["eager", "balanced", "patient"], **changes: Any) -> Self:
        """A point on the curve from quick answers to few cut-ins. `balanced` is the default."""
        if name not in PRESETS:
            raise ConfigError(f"There is no turn preset {name!r}. Use one of {tuple(PRESETS)}.")
        return cls(**PRESETS[name] | changes)

    def phrases(
        self, kind: Literal["answers", "backchannels", "farewells", "hesitations"], language: str
    ) -> Collection[str]:
        given = getattr(self, kind)
        chosen = tuple(given) != getattr(ENGLISH, kind)
        return tuple(given if chosen else getattr(load(language), kind))

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            number = option.type in (float, int) or (
                option.type == float | None and value is not None
            )
            if number and not (isinstance(value, float | int) and value >= 0):
                raise ConfigError(f"TurnOptions.{option.name} is {value!r}. Give 0 or more.")
            if (
                (choices := get_args(option.type))
                and get_origin(option.type) is Literal
                and value not in choices
            ):
                raise ConfigError(f"TurnOptions.{option.name} is {value!r}. Give one of {choices}.")
        if self.min_delay > self.max_delay == TurnOptions.max_delay:
            object.__setattr__(self, "max_delay", self.min_delay)
        if self.predict_after == TurnOptions.predict_after:
            soonest = min(self.min_delay, self.timer_delay or self.min_delay)
            in_time = min(self.predict_after, max(0.15, round(soonest - 0.05, 3)))
            object.__setattr__(self, "predict_after", in_time)
        if self.min_delay > self.max_delay:
            raise ConfigError("TurnOptions.min_delay is above max_delay. Raise max_delay too.")
        if not 0 < self.speech_threshold < 1:
            raise ConfigError("TurnOptions.speech_threshold must lie between 0 and 1.")


DEFAULT_TURN = TurnOptions()
