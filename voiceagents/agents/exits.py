"""The ways in which a task ends with no result, and the words with which a caller asks for one."""

from typing import Literal, get_args

from voiceagents.errors import ConfigError, ToolError
from voiceagents.languages import Language
from voiceagents.languages.cues import cue

Reason = Literal["declined", "other_request", "gave_up", "no_answer", "ended"]

LONGEST = 120  # characters: a longer turn is about something else, whatever words it holds

_FOR_THE_MODEL: dict[Reason, str] = {
    "declined": "Not done: the caller chose not to give it. Accept that, and do not ask again.",
    "other_request": "Not done: the caller wants something else first. Answer that now.",
    "gave_up": "Not done: it could not be taken down. Say so, and do not ask again.",
    "no_answer": "Not done: the caller did not answer. Ask whether they are still there.",
    "ended": "The call ended before the task was done.",
}


class TaskAbandoned(ToolError):
    """`run_task` raises it when the task ends with no result. A tool may leave it to the model."""

    def __init__(self, reason: Reason, said: str = "", message: str = "") -> None:
        if reason not in get_args(Reason):
            raise ConfigError(f"{reason!r} is no reason. Give one of {get_args(Reason)}.")
        told = message or _FOR_THE_MODEL[reason]
        super().__init__(f'{told} They said: "{said}"' if said else told)
        self.reason: Reason = reason
        self.said = said
        """The caller's last words, where those ended it."""


def asked_to_leave(text: str, language: Language) -> Reason | None:
    """What the words plainly ask for, if that is a way out."""
    if len(text) > LONGEST:
        return None
    if cue(language, "person").search(text):
        return "other_request"
    if cue(language, "decline").search(text):
        return "declined"
    return "gave_up" if cue(language, "give_up").search(text) else None
