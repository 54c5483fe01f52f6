"""The toolkit's language helpers."""

from voiceagents.toolkit import AUTO, ConnectedCopies, ConnectedVoice, Copies, bare, subtags

__all__ = ["AUTO", "ConnectedCopies", "ConnectedVoice", "Copies", "bare", "subtags"]
