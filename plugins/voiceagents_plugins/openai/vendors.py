"""The vendors that can be named, as data. What depends on the model is in `families`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True, eq=False)
class Vendor:
    name: str
    title: str
    model: str
    """The default."""
    url: str
    url_variable: str
    key_variables: tuple[str, ...]
    root: str = ""
    """The API's path, which the vendor's own tools add to the address in `url_variable`."""
    port: int | None = None
    """For a server of the user's own, which may be given as a bare host and needs no key."""
    key_header: str = ""
    """Where the key goes, if it is not a bearer token."""
    probe: str = "/models"
    """A free request that tests the key."""
    efforts: tuple[str, ...] = ()
    """The reasoning efforts to try, lowest first, for a model of no known family."""
    lacks: frozenset[str] = frozenset()
    """Request fields and APIs that it does not have."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """Added to each request."""
    cures: Mapping[str, str] = field(default_factory=dict)
    """By a pattern in its error. `{key}` stands for the cure for a bad key."""


OPENAI = Vendor(
    "openai",
    "OpenAI",
    "gpt-6-luna",
    "https://api.openai.com/v1",
    "OPENAI_BASE_URL",
    ("OPENAI_API_KEY",),
)
ANTHROPIC = Vendor(
    "anthropic",
    "Anthropic",
    "claude-haiku-4-5",
    "https://api.anthropic.com",
    "ANTHROPIC_BASE_URL",
    ("ANTHROPIC_API_KEY",),
    root="/v1",
    cures={
        "credit balance|usage limits": "Add credit, or raise the limit, in the Claude Console.",
        "overloaded_error": "Anthropic is busy. A Fallback to another vendor keeps calls going.",
        "not_found_error": "Check the model's name, which is written like claude-haiku-4-5.",
    },
)
AZURE = Vendor(
    "azure",
    "Azure OpenAI",
    "",
    "",
    "AZURE_OPENAI_ENDPOINT",
    ("AZURE_OPENAI_API_KEY",),
    root="/openai/v1",
    key_header="api-key",
    efforts=("none", "minimal", "low"),
    lacks=frozenset({"top_k", "max_tokens"}),
    cures={
        "DeploymentNotFound": "Write azure:NAME with the name of your deployment, not its model.",
        "content_filter": "Reword the prompt, or change the content filter of the deployment.",
        "rate.?limit": "Raise the deployment's quota of tokens a minute.",
    },
)
GEMINI = Vendor(
    "gemini",
    "Gemini",
    "gemini-3.5-flash-lite",
    "https://generativelanguage.googleapis.com",
    "GOOGLE_GEMINI_BASE_URL",
    ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    root="/v1beta/openai",
    lacks=frozenset({"top_k", "responses"}),
    cures={
        "API.key": "{key}",  # it answers 400
        "location is not supported": "Google does not serve this region. Run from one it does.",
        "RESOURCE_EXHAUSTED": "Check the project's quota and billing in Google AI Studio.",
        "NOT_FOUND": "Check the model's name, which is written like gemini-3.5-flash-lite.",
    },
)
GROQ = Vendor(
    "groq",
    "Groq",
    "openai/gpt-oss-120b",
    "https://api.groq.com",
    "GROQ_BASE_URL",
    ("GROQ_API_KEY",),
    root="/openai/v1",
    efforts=("none", "low"),
    lacks=frozenset({"top_k", "max_tokens", "responses"}),
    cures={
        "model_decommissioned|model_not_found": "Name a model that Groq serves today.",
        "Request too large": "It is over your plan's tokens a minute. Shorten it, or upgrade.",
    },
)
OLLAMA = Vendor(
    "ollama",
    "Ollama",
    "qwen3:4b-instruct",
    "http://127.0.0.1:11434",
    "OLLAMA_HOST",
    ("OLLAMA_API_KEY",),
    root="/v1",
    port=11434,
    efforts=("none",),
    lacks=frozenset({"max_completion_tokens", "responses"}),
    cures={
        "model .* not found": "Fetch it with `ollama pull`.",
        "system memory|out of memory": "Use a smaller model, or free some memory.",
    },
)
OPENROUTER = Vendor(
    "openrouter",
    "OpenRouter",
    "openai/gpt-6-luna",
    "https://openrouter.ai",
    "OPENROUTER_BASE_URL",
    ("OPENROUTER_API_KEY",),
    root="/api/v1",
    probe="/key",  # its list of models is long, and open to anyone
    efforts=("none", "low"),
    lacks=frozenset({"max_completion_tokens", "reasoning_effort", "responses"}),
    fields={"provider": {"sort": "latency"}},
    cures={
        "credits": "Add credit to the OpenRouter account, or lower max_tokens.",
        "not a valid model": "Check the model's name, which is written like openai/gpt-6-luna.",
        "data policy": "Change the account's privacy settings, or use another model.",
    },
)
