"""What a server said went wrong, as one line with a cure."""

from voiceagents import ModelError
from voiceagents.toolkit import error_summary
from voiceagents_plugins.openai.address import Address


class ServerError(ModelError):
    """`said` is all that the server wrote. `status` is None if HTTP reported no failure."""

    def __init__(
        self, message: str, status: int | None = None, said: str = "", retry_in: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.said = said
        self.retry_in = retry_in


def rejection(
    address: Address, status: int | None, body: str, retry_after: str | None = None
) -> ServerError:
    said = address.redact(body)
    what = f"answered {status}" if status else "reported an error"
    message = f"{address} {what}: {error_summary(said)}. {_cure(address, status, said)}"
    return ServerError(message, status, said, _retry_in(status, said, retry_after))


def unreadable(address: Address, body: str, wanted: str, service: str) -> ModelError:
    return ModelError(
        f"{address} sent no {wanted}: {error_summary(address.redact(body))}. "
        f"Check the model's name, and that the server does {service}."
    )


def _cure(address: Address, status: int | None, said: str) -> str:
    if status == 401:
        return address.key_cure
    if status == 403:
        return "Check that the key may use this model."
    if status in (404, 405):
        return "Check the model's name, and the base URL, which usually ends in /v1."
    if status == 501:
        return "Use a server and model that can do this."
    if status in (402, 429):
        return "Check the account's credit and rate limits."
    if "tool_use_failed" in said:
        return "Simplify the tools, or use a model that is better at calling them."
    if status and 400 <= status < 500:
        return "Change the setting that it names, or use another model."
    return "Try again, or look at the server's log."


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
