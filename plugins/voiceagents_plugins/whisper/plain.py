"""Whisper on CTranslate2, with the whole window in every pass. On a GPU that takes little time."""

from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from numpy.typing import NDArray

from voiceagents_plugins.whisper.engine import NO_REPEAT, POSITIONS, Decoding, Engine, Request, Stop
from voiceagents_plugins.whisper.features import log_mel
from voiceagents_plugins.whisper.guards import Confidence


class PlainEngine(Engine):
    def __init__(self, folder: Path, device: str, compute_type: str | None, threads: int) -> None:
        supported = ctranslate2.get_supported_compute_types(device)
        fastest = next(kind for kind in ("float16", "int8", "float32") if kind in supported)
        self._model = ctranslate2.models.Whisper(
            str(folder), device, compute_type=compute_type or fastest, intra_threads=threads
        )
        super().__init__(folder, multilingual=self._model.is_multilingual)

    def encode(self, audio: NDArray[np.float32], earlier: Any, stop: Stop) -> Any:
        mel = log_mel(audio, self._model.n_mels, 2 * POSITIONS)
        return self._model.encode(ctranslate2.StorageView.from_array(mel))

    def detect_language(self, encoded: Any, stop: Stop) -> dict[str, float]:
        [ranked] = self._model.detect_language(encoded)
        return {token[2:-2]: probability for token, probability in ranked}

    def decode(self, encoded: Any, request: Request, stop: Stop) -> Decoding:
        prompt, limit = self._prompt(request), request.limit
        [result] = self._model.generate(
            encoded,
            [prompt],
            beam_size=1,
            max_length=limit + max(limit, len(prompt)),  # it writes at most half of this
            no_repeat_ngram_size=0 if request.repeats else NO_REPEAT,
            return_scores=True,
            return_no_speech_prob=True,
        )
        tokens = result.sequences_ids[0][:limit]
        task = prompt[prompt.index(self._start) : -1]
        [aligned] = self._model.align(encoded, task, [tokens[:1]], 2, median_filter_width=1)
        confidence = Confidence(
            result.scores[0], aligned.text_token_probs[0], result.no_speech_prob
        )
        return Decoding(tuple(tokens), confidence)
