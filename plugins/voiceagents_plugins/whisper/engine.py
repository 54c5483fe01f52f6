"""What is asked of a loaded model, and its tokens. All of it blocks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voiceagents_plugins.whisper.guards import Confidence

POSITIONS = 1500  # in the encoder's window of 30 s
MOST_TOKENS = 224
NO_REPEAT = 3  # tokens in the shortest run that `Request.repeats` is about


@dataclass(frozen=True, slots=True)
class Request:
    language: str
    limit: int
    """The most tokens to write."""
    draft: Sequence[int] = ()
    """Saves time if it is right."""
    style: str = ""
    """Text that Whisper takes to have come just before, and whose manner it follows."""
    repeats: bool = True
    """Whether a run of tokens may come twice."""
    least_end: float = 0.0
    """An end less likely than this is passed over. CTranslate2 has no means to do so."""


@dataclass(frozen=True, slots=True)
class Decoding:
    tokens: tuple[int, ...]
    confidence: Confidence


class Stop:
    """Ends, from another thread, a pass whose result nobody waits for. The pass then raises."""

    def __init__(self) -> None:
        self._requested = False
        self._options: Any = None

    def request(self) -> None:
        self._requested = True
        if self._options:
            self._options.terminate = True

    def watching(self, options: Any) -> Any:
        """ONNX Runtime's `RunOptions`, which it reads between operators."""
        self._options = options
        if self._requested:
            options.terminate = True
        return options


class Engine(ABC):
    def __init__(self, folder: Path, *, multilingual: bool) -> None:
        import tokenizers  # slow, so not when the plugin is imported

        self._tokenizer: Any = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._start, self._end = map(self._id, ("startoftranscript", "endoftext"))
        ids = range(self._start + 1, self._id("translate"))
        codes = (str(self._tokenizer.id_to_token(index)) for index in ids)
        self.languages = [code[2:-2] for code in codes] if multilingual else ["en"]

    @abstractmethod
    def encode(self, audio: NDArray[np.float32], earlier: Any, stop: Stop) -> Any:
        """`earlier` is None, or what this gave for the beginning of the same audio."""

    @abstractmethod
    def detect_language(self, encoded: Any, stop: Stop) -> dict[str, float]:
        """The probability of each."""

    @abstractmethod
    def decode(self, encoded: Any, request: Request, stop: Stop) -> Decoding:
        """Greedy, and without timestamps."""

    def text(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode([token for token in tokens if token < self._end])).strip()

    def _prompt(self, request: Request) -> list[int]:
        task = (request.language, "transcribe") if len(self.languages) > 1 else ()
        prompt = [self._start, *map(self._id, (*task, "notimestamps"))]
        if not request.style:
            return prompt
        style = self._tokenizer.encode(f" {request.style}", add_special_tokens=False)
        return [self._id("startofprev"), *style.ids, *prompt]

    def _id(self, special: str) -> int:
        return int(self._tokenizer.token_to_id(f"<|{special}|>"))
