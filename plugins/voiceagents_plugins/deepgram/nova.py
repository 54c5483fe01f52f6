"""`/v1/listen`: results that become final piece by piece, and at each pause that Nova notices."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from voiceagents import AudioFrame, Transcript
from voiceagents.toolkit import ROUNDING, SocketStream

# In seconds.
FINALIZE_WAIT = 0.4
CLOSE_WAIT = 0.6  # after that
LITTLE = 0.6  # of audio since an endpoint, for which Deepgram may not trouble to answer
UNPROCESSED = 0.25  # by which an answer to `Finalize` may end short of the audio


class Nova(SocketStream):
    """Deepgram need not answer `Finalize`, so any result that reaches far enough will do."""

    _timer: asyncio.TimerHandle | None = None
    _endpoint: float | None = None  # where the last result ended, if that was at a pause
    _pending = False  # there are words that are not final yet
    _closed_at: float | None = None

    @property
    def idle(self) -> bool:
        return not self._pending and self._closed_at is None

    def encode(self, audio: AudioFrame) -> bytes:
        return super().encode(audio) if self._closed_at is None else b""

    def ask(self) -> None:
        if self._closed_at is None:
            self.link.send("finalize")
            self._after(FINALIZE_WAIT, self._unanswered)

    def _unanswered(self) -> None:
        if self.asked is None:
            return
        if self._endpoint is not None and self.asked - self._endpoint < LITTLE:
            self.link.deliver(Transcript("", end=self.asked))
        else:
            self._after(CLOSE_WAIT, self._close)

    def _close(self) -> None:
        """The last resort: `CloseStream` is always answered."""
        if self.asked is not None:
            self._closed_at = self.sent
            self.link.send("close_stream")

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, action)

    def end_turn(self) -> None:
        super().end_turn()
        if self._pending and self._closed_at is None:
            self.link.send("finalize")

    async def aclose(self) -> None:
        if self._timer:
            self._timer.cancel()
        await super().aclose()

    def read(self, message: Any) -> Iterator[Transcript]:
        kind = getattr(message, "type", None)
        if isinstance(message, Transcript):
            yield message
        elif kind == "Error":
            raise self.service.reported(message.description)
        elif kind == "Metadata" and self._closed_at is not None:
            self.over = True
            yield Transcript("", end=self._closed_at)
        elif kind == "Results":
            end = message.start + message.duration - self.began
            if end > ROUNDING:  # or it answers the stream before this one
                yield self._transcript(message, end)

    def _transcript(self, result: Any, end: float) -> Transcript:
        best, final = next(iter(result.channel.alternatives), None), bool(result.is_final)
        if self.asked is not None and self._closed_at is None:
            if result.from_finalize and end >= self.asked - UNPROCESSED:
                end = max(end, self.asked)
            self._after(FINALIZE_WAIT, self._unanswered)  # it is still at work
        text = best.transcript if best else ""
        self._pending = bool(text) and not final
        self._endpoint = end if result.speech_final else None
        if not best:
            return Transcript("", final, end=end)
        words = [self.word(w.punctuated_word or w.word, w.start, w.end) for w in best.words or ()]
        return Transcript(text, final, _language(best), end, words)


def _language(alternative: Any) -> str | None:
    """That of most words. Where the speech mixes languages, the list or a word's may be missing."""
    tags = alternative.languages or [word.language for word in alternative.words or ()]
    return next((tag for tag, _ in Counter(filter(None, tags)).most_common(1)), None)
