"""Signs that Whisper wrote what nobody said."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voiceagents.toolkit import LISTENING_RATE

VAD_WINDOW = 512
SPEECH, SILENCE = 0.5, 0.35  # Silero's own thresholds
CLEAR = 0.85  # which a sneeze or a bark seldom reaches for long
TRACE_SECONDS = 0.1
CLEAR_WORD_SECONDS = 0.3
SEVERAL_WORDS_SECONDS = 1
SENTENCE_SECONDS = 1.5
UNSURE = -1  # a mean log probability
GUESS = 0.06  # low, because a lost word does more harm than a stray one
SHORTEST_LOOP_CHARACTERS = 16

# The least probability of a short sound's first token, and how its logarithm moves with the chance
# of no speech and with each clear second. They are a logistic fit of real words against noises.
DOUBT, FOR_NO_SPEECH, FOR_A_CLEAR_SECOND = 0.115, 1.2, -5.3


@dataclass(frozen=True, slots=True)
class Confidence:
    log_probability: float
    """The mean over the tokens."""
    first: float
    """The probability of the first token."""
    no_speech: float


class Voiced(float):
    """Seconds that the VAD takes for speech."""

    clear: float
    """Those of which it is sure."""


def speech_probabilities(audio: NDArray[np.float32]) -> NDArray[np.float32]:
    """Silero's verdict on each `VAD_WINDOW` samples."""
    from voiceagents_plugins._silero import score_recording  # slow: it imports the runtime

    return score_recording(audio)


def voiced_seconds(audio: NDArray[np.float32]) -> Voiced | None:
    """None if there is surely no voice. A faint word may have no window that counts as one."""
    probabilities = speech_probabilities(audio)
    if probabilities.max() < SILENCE:
        return None
    window = VAD_WINDOW / LISTENING_RATE
    voiced = Voiced(int((probabilities > SPEECH).sum()) * window)
    voiced.clear = int((probabilities > CLEAR).sum()) * window
    return voiced


def invented(confidence: Confidence, voiced_seconds: float) -> bool:
    """Whether there is little sign of a voice, and the text is a guess as well.

    The first token alone rests on nothing but the sound. The mean says little about a word or two:
    it is mostly doubt about the punctuation, or certainty about how a stock phrase goes on.
    """
    # Either model may doubt a real word, but both at once seldom do.
    clear = voiced_seconds.clear if isinstance(voiced_seconds, Voiced) else voiced_seconds
    least = DOUBT * math.exp(FOR_NO_SPEECH * confidence.no_speech + FOR_A_CLEAR_SECOND * clear)
    if voiced_seconds <= SENTENCE_SECONDS and confidence.first < least:
        return True
    guess = confidence.first < (GUESS if voiced_seconds > TRACE_SECONDS else 2 * GUESS)
    # OpenAI's own test, which the babble of a crowd only just meets unless the guess counts too.
    silent = confidence.no_speech > (0.5 if guess else 0.6) and confidence.log_probability < UNSURE
    if voiced_seconds > SEVERAL_WORDS_SECONDS:
        return silent
    brief = voiced_seconds * (1 - confidence.no_speech) < CLEAR_WORD_SECONDS
    return (brief or silent) and guess


def without_loop(text: str) -> str:
    """What can be kept of a text that ran into its length limit."""
    text = text.rstrip("\ufffd")  # the limit may fall inside a character
    for period in range(1, len(text) // 2 + 1):
        start = len(text) - period
        while start and text[start - 1] == text[start - 1 + period]:
            start -= 1
        if len(text) - start >= max(2 * period, SHORTEST_LOOP_CHARACTERS):
            # A sentence that goes round was probably said once; a syllable probably not.
            said = period if period >= SHORTEST_LOOP_CHARACTERS else 0
            kept = text[: start + said].strip()
            return kept if len(kept) > period or said else ""
    return text
