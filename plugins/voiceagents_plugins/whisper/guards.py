"""Signs that Whisper wrote what nobody said."""

import math
import re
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
# That least is multiplied by these. A false yes may approve a tool, and so may a lost no.
FOR_A_YES, FOR_A_NO = 2.0, 0.4
ECHO_WORDS = 4  # in a row from the style, or one fewer if they are the whole text

_YES = re.compile(
    r"\W*(?:(?:y(?:es|eah?|ep|up|a[hy])|o\.?k(?:ay)?|sure|(?:all? ?)?right|correct"
    r"|s[ií]m?|vale|claro|oui|ouais|d'accord|ja|genau)\b|हाँ|हां|जी|ठीक|[是对對好行])",
    re.IGNORECASE,
)
_NO = re.compile(r"\W*(?:(?:no|nope|nah|stop|wait|non|nein|não)\b|नहीं|不)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Confidence:
    log_probability: float
    """The mean over the tokens."""
    first: float
    """The probability of the first token."""
    no_speech: float


@dataclass(frozen=True, slots=True)
class Voiced:
    seconds: float = 0.0
    """Those that the VAD takes for speech."""
    clear: float = 0.0
    """Those of which it is sure."""


def speech_probabilities(audio: NDArray[np.float32]) -> NDArray[np.float32]:
    """Silero's verdict on each `VAD_WINDOW` samples."""
    from voiceagents_plugins._silero import score_recording  # slow: it imports the runtime

    return score_recording(audio)


def voiced(audio: NDArray[np.float32]) -> Voiced | None:
    """None if there is surely no voice. A faint word may have no window that counts as one."""
    probabilities = speech_probabilities(audio)
    if probabilities.max() < SILENCE:
        return None
    window = VAD_WINDOW / LISTENING_RATE
    return Voiced(*(int((probabilities > least).sum()) * window for least in (SPEECH, CLEAR)))


def invented(text: str, confidence: Confidence, voice: Voiced) -> bool:
    """Whether there is little sign of a voice, and the text is a guess as well.

    The first token alone rests on nothing but the sound. The mean says little about a word or two:
    it is mostly doubt about the punctuation, or certainty about how a stock phrase goes on.
    """
    # Either model may doubt a real word, but both at once seldom do.
    least = DOUBT * math.exp(
        FOR_NO_SPEECH * confidence.no_speech + FOR_A_CLEAR_SECOND * voice.clear
    )
    least *= FOR_A_YES if _YES.match(text) else FOR_A_NO if _NO.match(text) else 1
    if voice.seconds <= SENTENCE_SECONDS and confidence.first < least:
        return True
    guess = confidence.first < (GUESS if voice.seconds > TRACE_SECONDS else 2 * GUESS)
    # OpenAI's own test, which the babble of a crowd only just meets unless the guess counts too.
    silent = confidence.no_speech > (0.5 if guess else 0.6) and confidence.log_probability < UNSURE
    if voice.seconds > SEVERAL_WORDS_SECONDS:
        return silent
    brief = voice.seconds * (1 - confidence.no_speech) < CLEAR_WORD_SECONDS
    return (brief or silent) and guess


def echoes(text: str, style: str) -> bool:
    """Whether the text may be a copy of the style that Whisper was given."""
    words, given = (re.findall(r"\w+", each.casefold()) for each in (text, style))
    size = ECHO_WORDS if len(words) >= ECHO_WORDS else ECHO_WORDS - 1
    runs = [given[start : start + size] for start in range(len(given) - size + 1)]
    return any(words[start : start + size] in runs for start in range(len(words)))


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
