"""What a server said went wrong, as one line with a cure."""

import json
import re
from contextlib import suppress
from typing import Any

from voiceagents import ModelError
from voiceagents.toolkit import error_summary
from voiceagents_plugins.openai.address import Address

_TOO_LONG = re.compile(
    r"context_length_exceeded|prompt is too long|maximum (context|number of tok)"
)


class ServerError(ModelError):
    """`said` is all that the server wrote. `status` is None if HTTP reported no failure."""

    def __init__(
        self, message: str, status: int | None = None, said: str = "", retry_in: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.said = said
        self.retry_in = retry_in

    @property
    def is_lasting(self) -> bool:
        """Waiting will not cure it."""
        return self.status in (400, 401, 402, 403, 404, 422) or "insufficient_quota" in self.said

    @property
    def param(self) -> str:
        """The field that OpenAI blames, which its message does not always name."""
        return str(_detail(self.said, "param") or "")


def _detail(said: str, *path: str) -> Any:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        found = json.loads(said)["error"]
        for key in path:
            found = found[key]
        return found


def explanation(said: str) -> str:
    """With the words of the provider behind OpenRouter, whose own say only that it failed."""
    raw = _detail(said, "metadata", "raw")
    cause = f": {error_summary(raw if isinstance(raw, str) else json.dumps(raw))}" if raw else ""
    return error_summary(said) + cause


def rejection(
    address: Address, status: int | None, body: str, retry_after: str | None = None
) -> ServerError:
    said = address.redact(body)
    if status is None and isinstance(code := _detail(said, "code"), int):
        status = code  # a gateway that had already begun its answer
    what = f"answered {status}" if status else "reported an error"
    message = f"{address} {what}: {explanation(said)}. {_cure(address, status, said)}"
    return ServerError(message, status, said, _retry_in(status, said, retry_after))


def unreachable(address: Address, trouble: str, cause: str) -> ServerError:
    detail = " ".join(address.redact(cause).split())[:200]
    check = "the network" if address.is_hosted else "that the server is running"
    return ServerError(
        f"{trouble} {address} ({detail}). Check {check}, and {address.where_set}.",
        retry_in=0,  # most often a kept connection that the server has just closed
    )


def closed() -> ServerError:
    return ServerError("The model was closed during a request. Close it after its calls.")


def unreadable(address: Address, body: str, wanted: str, service: str) -> ModelError:
    return ModelError(
        f"{address} sent no {wanted}: {error_summary(address.redact(body))}. "
        f"Check the model's name, and that the server does {service}."
    )


def _cure(address: Address, status: int | None, said: str) -> str:
    if status == 401:
        return address.key_cure
    for pattern, cure in address.vendor.cures.items():
        if re.search(pattern, said):
            return cure.format(key=address.key_cure)
    if _TOO_LONG.search(said):
        return "Shorten the prompt or the tools' results, or use a model with a longer context."
    if status == 403:
        return "Check that the key may use this model."
    if status in (404, 405):
        return "Check the model's name, and the base URL, which usually ends in /v1."
    if status == 501:
        return "Use a server and model that can do this."
    if status in (402, 429):
        return "Check the account's credit and rate limits."
    if "tool_use_failed" in said or "MALFORMED_FUNCTION_CALL" in said:
        return "Simplify the tools, or use a model that is better at calling them."
    if status and 400 <= status < 500:
        return "Change the setting that it names, or use another model."
    return "Try again." if address.is_hosted else "Try again, or look at the server's log."


def _retry_in(status: int | None, said: str, retry_after: str | None) -> float | None:
    """Seconds until a second try, if it may work and a caller on the line can wait for it."""
    if status is None or status == 501 or "insufficient_quota" in said:
        return None
    if status < 500 and status not in (408, 409, 429):
        return None
    try:
        seconds = float(retry_after or 0.1)
    except ValueError:
        return None
    return seconds if seconds <= 1 else None
