"""Other vendors' LLMs. Each has the name that it has in a string such as `"groq:MODEL"`."""

from voiceagents_plugins._extras import require
from voiceagents_plugins.openai import vendors
from voiceagents_plugins.openai.llm import LLM


class anthropic(LLM):
    vendor = vendors.ANTHROPIC

    async def load(self) -> None:
        require("anthropic")
        await super().load()


class azure(LLM):
    """`model` is the name of a deployment."""

    vendor = vendors.AZURE


class gemini(LLM):
    vendor = vendors.GEMINI


class groq(LLM):
    vendor = vendors.GROQ


class ollama(LLM):
    vendor = vendors.OLLAMA


class openrouter(LLM):
    vendor = vendors.OPENROUTER
