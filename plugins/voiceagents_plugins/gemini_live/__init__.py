"""Speech to speech, over Gemini's Live API."""

from voiceagents_plugins.gemini_live.model import Realtime

__all__ = ["Realtime"]
