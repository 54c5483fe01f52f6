"""Errors a user can act on. Each message is one line: the cause, then the cure."""

import difflib
import os
import re
import traceback
from collections.abc import Collection, Iterable

from voiceagents.characters import well_formed

SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
WEB_TOKEN = re.compile(r"eyJ[\w-]+\.[\w-]+\.[\w-]*")
SHORTEST_SECRET = 12  # shorter values are settings and placeholders, which may be common words


class VoiceAgentsError(Exception):
    """The base of every error that this package raises on purpose."""


class ConfigError(VoiceAgentsError):
    """An agent, tool, option or app file cannot work as written."""


class AudioError(VoiceAgentsError):
    """Audio that cannot be read or written."""


class ModelError(VoiceAgentsError):
    """A model or its provider failed."""


class ModelUnavailableError(ModelError):
    """A model's files are neither on this machine nor to be had from the hub."""


class ToolError(VoiceAgentsError):
    """Raise it in a tool to give the model this message. Other exceptions are kept from it."""


class BlockedError(VoiceAgentsError):
    """A guardrail stopped a run's input or its answer."""


class CallEnded(Exception):
    """A transport raises it to end the call for a reason of its own, such as `busy`."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class StopResponse(Exception):
    """Raise it in a tool, `on_user_turn_completed` or `on_enter` so that no reply follows."""


def check_option_names(
    owner: str, given: Iterable[str], known: Collection[str], *, suggest: bool = False
) -> None:
    """`suggest` names the nearest option in place of all of them."""
    for name in given:
        if name not in known:
            like = suggest and difflib.get_close_matches(name, known, 1)
            cure = f"{'Try' if suggest else 'It has'}: {', '.join(like or known)}"
            raise ConfigError(f"{owner} has no option '{name}'. {cure}.")


def secrets(*known: str) -> list[str]:
    """These and the environment's keys, longest first. An exception or a tool may quote one."""
    values = {*known, *(value for name, value in os.environ.items() if SECRET_NAME.search(name))}
    return sorted((v for v in values if len(v) >= SHORTEST_SECRET), key=len, reverse=True)


def hide_secrets(text: str) -> str:
    for secret in secrets():
        text = text.replace(secret, "[hidden]")
    return WEB_TOKEN.sub("[hidden]", text)


def loggable(error: BaseException) -> BaseException | None:
    """The error for a log's `exc_info`, unless it is one of ours or would give away a secret."""
    text = "".join(traceback.format_exception(error))
    private = isinstance(error, VoiceAgentsError) or hide_secrets(text) != text
    return None if private else error


def describe(error: BaseException) -> str:
    """One line for any exception; the type is named unless the message is ours."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    message = hide_secrets(" ".join(well_formed(str(error)).split()))
    if isinstance(error, VoiceAgentsError):
        return message
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
