"""What one model at one server takes: first as it is known, then as its refusals show. No I/O."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from voiceagents import ChatRequest
from voiceagents_plugins.openai.address import Address
from voiceagents_plugins.openai.failures import ServerError, explanation
from voiceagents_plugins.openai.families import Family, family_of
from voiceagents_plugins.openai.vendors import ANTHROPIC, AZURE, Vendor

DISPENSABLE = (
    "stream_options",
    "top_k",
    "top_p",
    "temperature",
    "parallel_tool_calls",
    "response_format",
    "prompt_cache_key",
)
_UNSUPPORTED = re.compile(
    r"unsupported|not support|unknown|unrecognized|not permitted|deprecated|cannot both|may only",
    re.IGNORECASE,
)
_EFFORT = re.compile(r"effort|reasoning is mandatory|think(ing)?\b", re.IGNORECASE)
_NEEDS_RESPONSES = re.compile(r"v1/responses|chatCompletion operation")
_BREAKPOINT = re.compile(r"prompt_cache_breakpoint|cache_control")
_LIMITS = {"max_tokens", "max_completion_tokens"}


@dataclass(frozen=True, slots=True)
class Settings:
    model: str
    vendor: Vendor
    family: Family
    efforts: tuple[str, ...]
    """The one in use, followed by those to try if it is refused."""
    effort_is_given: bool
    is_gateway: bool
    lacks: frozenset[str]
    """Request fields, "breakpoints", and the APIs "completions" and "responses"."""
    refused: frozenset[str] = frozenset()
    """Those that the server has turned down, which `extra_body` does not bring back."""

    @classmethod
    def first(cls, model: str, address: Address, effort: str | None) -> Self:
        vendor = address.vendor
        family = family_of(model)
        efforts = vendor.efforts if family.efforts is None else family.efforts
        lacks = vendor.lacks | family.lacks
        if address.is_openai:
            lacks |= {"top_k", "max_tokens"}
        if vendor is AZURE:  # the name is a deployment's, so it is only a hint
            efforts, lacks = efforts or vendor.efforts, vendor.lacks
        if "max_completion_tokens" in vendor.lacks:
            lacks -= {"max_tokens"}
        if "/" in model:  # a router's name for it, and a router translates between the APIs
            lacks |= {"responses"}
        efforts = (effort,) if effort else efforts
        return cls(model, vendor, family, efforts, bool(effort), not address.is_vendors, lacks)

    @property
    def effort(self) -> str | None:
        return self.efforts[0] if self.efforts else None

    @property
    def limit_field(self) -> str:
        return "max_completion_tokens" if "max_tokens" in self.lacks else "max_tokens"

    @property
    def marks_breakpoints(self) -> bool:
        wanted = self.family.breakpoints or self.vendor is ANTHROPIC
        return wanted and "breakpoints" not in self.lacks

    def api(self, request: ChatRequest) -> str:
        if self.vendor is ANTHROPIC:
            return "messages"
        # The GPT models with breakpoints take tools on Chat Completions only if they do not reason.
        newest = self.family.maker == "openai" and self.family.breakpoints
        needed = "completions" in self.lacks or (newest and request.tools and self.effort != "none")
        return "responses" if needed and "responses" not in self.lacks else "completions"

    def served_by(self, model: str) -> Self:
        """A reply names the model behind a deployment."""
        family = family_of(model) if model and self.vendor is AZURE else self.family
        return self if family == self.family else replace(self, family=family)

    def after(self, error: ServerError, api: str, body: Mapping[str, Any]) -> Self | None:
        """Other settings that may avoid this error. Each step gives something up, so they end."""
        if error.status not in (400, 404, 405, 422):
            return None
        said = f"{explanation(error.said)} {error.param}"
        if api == "completions" and _NEEDS_RESPONSES.search(said) and "responses" not in self.lacks:
            return self._without("completions")
        if error.status in (404, 405):  # a gateway may lack that API
            return self._without("responses") if api == "responses" and self.is_gateway else None
        if _BREAKPOINT.search(said):
            return self._without("breakpoints")
        if _UNSUPPORTED.search(said):
            if name := next((n for n in DISPENSABLE if n in body and n in said), None):
                return self._without(name)
            limit = self.limit_field
            if limit in body and limit in said and not self.refused & _LIMITS:
                return replace(self, lacks=self.lacks - _LIMITS)._without(limit)
        if self.efforts and not self.effort_is_given and _EFFORT.search(said):
            return replace(self, efforts=self.efforts[1:])
        return None

    def _without(self, name: str) -> Self | None:
        if name in self.refused:
            return None
        return replace(self, lacks=self.lacks | {name}, refused=self.refused | {name})
