"""Any plugin of LiveKit Agents as one of our models. Nothing else of ours imports that package."""

from voiceagents_plugins._extras import require

require("livekit-plugins", "livekit.agents")

from voiceagents_plugins.livekit_agents.llm import LLM  # noqa: E402
from voiceagents_plugins.livekit_agents.stt import STT  # noqa: E402
from voiceagents_plugins.livekit_agents.tts import TTS  # noqa: E402

__all__ = ["LLM", "STT", "TTS"]
