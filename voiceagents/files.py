"""Text files, as editors and Windows save them."""

from contextlib import suppress
from os import PathLike
from pathlib import Path

from voiceagents.errors import ConfigError

ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "big5"),
    *(f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949)),
]
# In a line or two, Western text scores about as well in other Latin code pages, where £ is Ł.
ODDS: dict[str | None, int] = {"Windows-1252": 2}


def read_text(path: str | PathLike[str], limit: int = 1 << 20) -> str:
    """Unicode or a Windows code page, of at most `limit` bytes. Lines end in "\\n". It blocks."""
    import chardet

    try:
        with Path(path).open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    if len(data) > limit:
        raise ConfigError(f"{path} is over {limit:,} bytes. Make it shorter.")
    guesses = chardet.detect_all(
        data,
        ignore_threshold=True,
        max_bytes=limit,
        include_encodings=ENCODINGS,
        no_match_encoding="utf-8",
    )
    found = max(guesses, key=lambda guess: guess["confidence"] * ODDS.get(guess["encoding"], 1))
    with suppress(UnicodeError):
        if encoding := found["encoding"]:
            return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    raise ConfigError(f"{path} is not text in a known encoding. Save it as UTF-8.")
