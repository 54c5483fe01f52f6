"""Recognition by one stream, which hears the caller without a break."""

import logging
import math
from collections.abc import Callable

import numpy as np

from voiceagents.audio import LISTENING_RATE, AudioFrame, Samples
from voiceagents.errors import describe
from voiceagents.models.continuous import ROUNDING, STTStream, covers
from voiceagents.models.meter import counter
from voiceagents.models.protocols import Transcript
from voiceagents.streams import closing
from voiceagents.turns.cues import words_of
from voiceagents.turns.live_words import LiveWords
from voiceagents.turns.transcription import FALSE_START, PRE_ROLL, SOFT_START, Spawn

# All in seconds.
CHUNK = 0.08  # of audio that is sent at once, as a message costs far more than its bytes
VAD_LAG = 0.15  # by which speech may have ended before the VAD said so
SLOWEST_WORD = 0.6  # by which an interim transcript may be later with a word than is usual
LONGEST_KEPT = 120.0

BYTES_A_SECOND = 2 * LISTENING_RATE

logger = logging.getLogger("voiceagents")


class LiveTranscription:
    """Positions are seconds of audio from the start of the stream.

    `on_news` is called for each transcript. If that has words for which the VAD heard no speech,
    it is told how many seconds ago they ended. `on_end` is called if the stream ends by itself.
    """

    def __init__(
        self,
        stream: STTStream,
        spawn: Spawn,
        on_news: Callable[[float | None], None],
        on_end: Callable[[], None],
        stt: object = None,
    ) -> None:
        self._stream = stream
        self._on_news = on_news
        self._on_end = on_end
        self._words = LiveWords()
        self._unsent = bytearray()
        self._unsettled = bytearray()  # sent, and in no final transcript yet
        self._sent = self._counted = 0.0
        self._count = counter("stt", stream.source or stt)
        self._count(requests=1)
        self._in_turn = False
        self._speech_start = 0.0
        self._worded = False  # a word has come for the speech since then
        self._speech_end: float | None = None  # None while the caller speaks, and between turns
        self._guessed_end = -math.inf  # of speech that the VAD missed
        self._cut = False  # the turn was ended by force, so further audio waits for the next
        self._latest: Transcript | None = None
        self._latest_final: Transcript | None = None
        self.background_for = 0.0  # the newest audio, in seconds, that holds only other voices
        self.covered = False
        self.language: str | None = None
        self.verdict: float | None = None
        self.close = spawn(self._run).cancel

    @property
    def text(self) -> str:
        return self._words.text

    @property
    def guessing(self) -> bool:
        """The pause is only where an interim transcript ended, so the caller may be speaking."""
        return self._speech_end is not None and self._speech_end <= self._guessed_end + ROUNDING

    @property
    def _position(self) -> float:
        return self._sent + len(self._unsent) / BYTES_A_SECOND

    def hear(self, samples: Samples) -> None:
        self._unsent += samples.tobytes()

    def send(self, *, at_once: bool) -> None:
        """Other voices go as silence, and late, in case they turn out to be the caller's start."""
        ready = self._before(min(self.background_for, SOFT_START))
        muted = self._before(self.background_for)
        self._unsent[muted:ready] = bytes(ready - muted)
        if not (self._in_turn or self._stream.between_turns):
            _keep(self._unsent, PRE_ROLL)
        elif not self._cut and (at_once or ready >= CHUNK * BYTES_A_SECOND):
            audio, self._unsent = self._unsent[:ready], self._unsent[ready:]
            self._push(audio)

    def _before(self, seconds: float) -> int:
        """How many unsent bytes are older than this."""
        return max(0, len(self._unsent) - 2 * round(seconds * LISTENING_RATE))

    def pad(self, seconds: float) -> None:
        """Silence in place of audio that is not coming, as some report only while they hear."""
        self._push(bytearray(2 * round(seconds * LISTENING_RATE)))

    def _push(self, audio: bytearray) -> None:
        self._sent += len(audio) / BYTES_A_SECOND
        self._unsettled += audio
        _keep(self._unsettled, LONGEST_KEPT if self._in_turn else FALSE_START)
        for frame in _frames(audio):
            self._stream.push(frame)

    def listen(self) -> None:
        self._in_turn, self._speech_end, self.covered, self.verdict = True, None, False, None
        self._speech_start, self._worded = self._position - VAD_LAG, False

    def pause(self, ago: float) -> None:
        self.send(at_once=True)
        self._speech_end = self._position - ago
        # The recogniser may have noticed the pause before the VAD did.
        for transcript in (self._latest_final, self._latest):
            if transcript and transcript.end is not None:
                self._weigh(transcript)

    def flush(self) -> None:
        self.send(at_once=True)
        if not self.covered:
            self._stream.flush()

    def cut(self) -> None:
        self.background_for = 0.0
        self.send(at_once=True)
        self._cut = True

    def end_turn(self) -> None:
        self._words.end_turn()
        if self._speech_end is not None:
            _keep(self._unsettled, self._sent - self._speech_end)
        self._in_turn = self._cut = self.covered = False
        self._speech_end = self.verdict = self.language = None
        self._stream.end_turn()
        self._count_audio()

    def _count_audio(self) -> None:
        self._count(audio_seconds=self._sent - self._counted)
        self._counted = self._sent

    def remains(self) -> tuple[str, list[AudioFrame]]:
        """The turn's settled words, and the audio after them."""
        if self.covered and self._speech_end is not None:
            _keep(self._unsettled, self._sent - self._speech_end)
            return self.text, _frames(self._unsettled + self._unsent)
        return self._words.final, _frames(self._unsettled + self._unsent)

    def take_over(self, words: str, audio: list[AudioFrame]) -> None:
        self._words = LiveWords(words)
        for frame in audio:
            self.hear(frame.samples)

    async def _run(self) -> None:
        try:
            async with closing(self._stream.transcripts()) as transcripts:
                async for transcript in transcripts:
                    self._take(transcript)
        except Exception as error:
            logger.info("The recogniser's stream failed: %s", describe(error))
        finally:
            self._count_audio()
            await self._stream.aclose()
        self._on_end()

    def _take(self, transcript: Transcript) -> None:
        before, was_covered = self.text, self.covered
        last_word = self._words.add(transcript)
        self._latest = transcript
        if transcript.text and transcript.language:
            self.language = transcript.language
        if transcript.final:
            self._latest_final = transcript
            _keep(self._unsettled, 0.0 if transcript.end is None else self._sent - transcript.end)
        missed = False
        if len(words_of(self.text)) > len(words_of(before)):
            self._worded |= not last_word or last_word.end > self._speech_start
            if not self._in_turn:
                missed = True
            elif self._speech_end is not None and not self._cut:
                untimed = was_covered and not transcript.final
                later = last_word.start > self._speech_end if last_word else untimed
                missed = later or self.guessing
        if missed:
            # An interim transcript leaves out the word that is being spoken.
            end = last_word.end if last_word and transcript.final else transcript.end
            end = self._position if end is None else min(end, self._position)
            self._guessed_end = -math.inf if transcript.final else end
            self._on_news(self._position - end)
        self._weigh(transcript)
        self._on_news(None)

    def _weigh(self, transcript: Transcript) -> None:
        if self._speech_end is not None:
            # A lone "no" that is yet to be decoded must not pass for a noise.
            margin = 0.0 if self._worded or transcript.final else SLOWEST_WORD
            self.covered |= covers(transcript, self._speech_end + margin, VAD_LAG)
            if self.covered and transcript.end_of_turn is not None:
                self.verdict = transcript.end_of_turn


def _keep(audio: bytearray, seconds: float) -> None:
    del audio[: max(0, len(audio) - 2 * round(seconds * LISTENING_RATE))]


def _frames(audio: bytearray) -> list[AudioFrame]:
    samples, size = np.frombuffer(audio, np.int16), round(2 * CHUNK * LISTENING_RATE)
    return [
        AudioFrame(samples[at : at + size], LISTENING_RATE) for at in range(0, len(samples), size)
    ]
