"""Figures and spans for an operator's monitoring. By default they hold nothing that was said."""

STAGES = ("stt", "tools", "llm", "tts", "wait", "apology")
