"""Short pieces of text for LiveKit's Cartesia plugin, which fails with its word tokenizer."""

import re

from livekit.agents.tokenize import BufferedSentenceStream, SentenceStream, SentenceTokenizer

PIECE = re.compile(r"(?:\S*[^\s,;:.?!]\s+){0,5}\S+")  # up to a comma or stop, or six words


def split(text: str) -> list[tuple[str, int, int]]:
    return [(piece[0], *piece.span()) for piece in PIECE.finditer(text)]


class ClauseTokenizer(SentenceTokenizer):
    def tokenize(self, text: str, *, language: str | None = None) -> list[str]:
        return PIECE.findall(text)

    def stream(self, *, language: str | None = None) -> SentenceStream:
        return BufferedSentenceStream(tokenizer=split, min_token_len=1, min_ctx_len=1)
