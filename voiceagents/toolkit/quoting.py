"""A server's words, made fit for an error message."""

import json
import re
from typing import Any


def error_summary(body: str) -> str:
    """The message in any of the shapes that servers give it, or else the start of the body."""
    try:
        found: Any = json.loads(body)
    except ValueError:
        found = re.sub(r"<[^<>]*>", " ", body) if body.lstrip().startswith("<") else body
    if isinstance(found, list) and len(found) == 1:
        found = found[0]
    for key in ("error", "detail", "message"):
        if isinstance(found, dict) and found.get(key):
            found = found[key]
    text = "".join(filter(str.isprintable, " ".join(str(found).split())))
    return text[:400].rstrip(".") or "no message"


def without_key(text: str, key: str) -> str:
    # Keyless servers are given placeholders such as "x" or "ollama", which occur in words.
    return text.replace(key, "[key]") if len(key) > 6 else text
