"""Settings, checked before anything is loaded."""

from dataclasses import dataclass, fields, replace

from voiceagents import ChatRequest, ConfigError


@dataclass(frozen=True, slots=True)
class Options:
    model: str
    context: int
    cache_mb: int
    bits: int
    threads: int
    chat_template: str | None
    checks: bool | None

    def __post_init__(self) -> None:
        _require(self.context >= 128, f"context={self.context}", "128 or more")
        _require(self.cache_mb >= 0, f"cache_mb={self.cache_mb}", "0 or more")
        _require(self.bits in (4, 8), f"bits={self.bits}", "4 or 8")
        _require(self.threads >= 1, f"threads={self.threads}", "1 or more")


@dataclass(frozen=True, slots=True)
class Sampling:
    temperature: float
    top_p: float
    top_k: int
    max_tokens: int

    def __post_init__(self) -> None:
        _require(self.temperature >= 0, f"temperature={self.temperature}", "0 or more")
        _require(0 <= self.top_p <= 1, f"top_p={self.top_p}", "a number from 0 to 1")
        _require(self.top_k >= 0, f"top_k={self.top_k}", "1 or more, or 0 for no limit")
        _require(self.max_tokens >= 1, f"max_tokens={self.max_tokens}", "1 or more")

    def overridden_by(self, request: ChatRequest) -> "Sampling":
        given = {field.name: getattr(request, field.name) for field in fields(self)}
        return replace(self, **{name: value for name, value in given.items() if value is not None})


def _require(valid: bool, given: str, wanted: str) -> None:
    if not valid:
        raise ConfigError(f"The local LLM cannot work with {given}. Give {wanted}.")
