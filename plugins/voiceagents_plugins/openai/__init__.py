"""Chat, transcription, speech and moderation from OpenAI or any server that speaks its API,
and the LLMs of other vendors by name."""

from voiceagents_plugins.openai.llm import LLM
from voiceagents_plugins.openai.moderation import Moderation
from voiceagents_plugins.openai.named import anthropic, azure, gemini, groq, ollama, openrouter
from voiceagents_plugins.openai.stt import STT
from voiceagents_plugins.openai.tts import TTS

__all__ = [
    "LLM",
    "STT",
    "TTS",
    "Moderation",
    "anthropic",
    "azure",
    "gemini",
    "groq",
    "ollama",
    "openrouter",
]
