"""What the product says and listens for in each language. Each has one TOML file here."""

from voiceagents.languages.codes import AUTO, check_language, primary
from voiceagents.languages.language import ENGLISH, Language, load, with_files

__all__ = ["AUTO", "ENGLISH", "Language", "check_language", "load", "primary", "with_files"]
