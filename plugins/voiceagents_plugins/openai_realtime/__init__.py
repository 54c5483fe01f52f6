"""Speech to speech, streaming transcription and OpenAI's voices, over the Realtime API."""

from voiceagents_plugins.openai_realtime.model import Realtime
from voiceagents_plugins.openai_realtime.stt import STT
from voiceagents_plugins.openai_realtime.tts import TTS

__all__ = ["STT", "TTS", "Realtime"]
