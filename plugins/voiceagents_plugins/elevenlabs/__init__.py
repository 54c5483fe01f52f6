"""ElevenLabs' streaming voices, with word timings."""

from voiceagents_plugins.elevenlabs.tts import TTS

__all__ = ["TTS"]
