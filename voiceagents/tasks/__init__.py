"""Ready-made tasks, each of which takes down one value with no LLM."""

from voiceagents.tasks.ready_made import GetDate, GetDigits, GetEmail, GetName, GetPhone

__all__ = ["GetDate", "GetDigits", "GetEmail", "GetName", "GetPhone"]
