"""What the turn machine is told, and what it answers."""

from dataclasses import dataclass

from voiceagents.transports.base import KeepTurn
from voiceagents.turns.cues import Expect
from voiceagents.turns.options import TurnOptions


@dataclass(frozen=True, slots=True)
class Speech:
    """The caller began or went on."""

    mid_reply: bool = False
    """The agent was talking, and not asking."""
    parting: bool = False
    """The agent was about to hang up."""
    asked: bool = False
    """The agent's last words were a question."""
    prompt: str = ""
    """The end of what the caller last heard the agent say."""
    closing: bool = False
    """The agent was on the last words that it had to say."""
    language: str = "en"


@dataclass(frozen=True, slots=True)
class Pause:
    since: float


@dataclass(frozen=True, slots=True)
class Heard:
    """It comes again in one pause if the recogniser corrects its words.

    None: transcription failed, so an earlier revision's words may be only half the truth.
    """

    revision: int
    text: str | None


@dataclass(frozen=True, slots=True)
class Predicted:
    """None: there is no turn detector, or it failed."""

    revision: int
    probability: float | None


@dataclass(frozen=True, slots=True)
class Judged:
    """The recogniser's own probability that the turn is over. It replaces earlier verdicts."""

    probability: float


@dataclass(frozen=True, slots=True)
class EndNow:
    """The application ends the turn."""


@dataclass(frozen=True, slots=True)
class Configure:
    """An agent with other options has the call."""

    options: TurnOptions


@dataclass(frozen=True, slots=True)
class Tick:
    """The machine's `wake_at` has come."""


Signal = Speech | Pause | Heard | Predicted | Judged | KeepTurn | Expect | EndNow | Configure | Tick


@dataclass(frozen=True, slots=True)
class Hold:
    """Silence the agent, keeping its place, until `Commit` or `Dismiss`."""


@dataclass(frozen=True, slots=True)
class Listen:
    """Send the turn's audio to STT as it comes."""


@dataclass(frozen=True, slots=True)
class Transcribe:
    revision: int


@dataclass(frozen=True, slots=True)
class Predict:
    revision: int


@dataclass(frozen=True, slots=True)
class Interrupt:
    """The caller said real words: cancel what is held."""


@dataclass(frozen=True, slots=True)
class StartDraft:
    text: str


@dataclass(frozen=True, slots=True)
class DropDraft:
    pass


@dataclass(frozen=True, slots=True)
class Commit:
    text: str
    speech_ended: float
    transcribed: float


@dataclass(frozen=True, slots=True)
class Dismiss:
    """It was a noise or a backchannel: the agent goes on."""


@dataclass(frozen=True, slots=True)
class Defer:
    """What was just dismissed may be an answer. It is a turn if the agent then waits for one."""

    text: str
    speech_ended: float
    transcribed: float


Command = (
    Hold
    | Listen
    | Transcribe
    | Predict
    | Interrupt
    | StartDraft
    | DropDraft
    | Commit
    | Dismiss
    | Defer
)
