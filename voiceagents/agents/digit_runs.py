"""Moved to `voiceagents.languages.numbers`."""

from voiceagents.languages.numbers import NumberReader, Run, reader_for

__all__ = ["NumberReader", "Run", "reader_for"]
