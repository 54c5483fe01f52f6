"""From audio to text that has passed the guards. All of it blocks."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from voiceagents import AudioFrame, Samples
from voiceagents.toolkit import LISTENING_RATE, has_words
from voiceagents_plugins.whisper import guards
from voiceagents_plugins.whisper.engine import MOST_TOKENS, Decoding, Engine, Request, Stop
from voiceagents_plugins.whisper.leaning import AMPLE_SECONDS, Leaning

# About twice fast speech. Other languages take more tokens, some scripts several a letter.
ENGLISH_TOKENS_A_SECOND = 12
OTHER_TOKENS_A_SECOND = 32
SPARE_TOKENS = 10

ONE_WORD_SECONDS = 0.6
FEWEST_CHARACTERS_A_SECOND = 5  # a third of ordinary English
# At a pause the end can be the likeliest token, though many ways of going on outweigh it together.
LEAST_END = 0.4

# Whisper learnt from tidy subtitles. Left to itself it skips a hesitation and the words around it,
# or makes a word of it: "uh, no" becomes "I know". This has no "yes" that a noise could echo.
CONVERSATION = {"en": "Um, well, uh, no. I think so."}


@dataclass(frozen=True, slots=True)
class Hearing:
    samples: Samples
    text: str = ""
    language: str | None = None
    before: Leaning | None = None
    """The call's leaning before this audio, if its language was to be detected."""
    after: Leaning | None = None
    # The rest saves work in a pass over more of the same audio.
    voiced: guards.Voiced = field(default_factory=guards.Voiced)
    encoded: Any = None
    tokens: tuple[int, ...] = ()

    def begins(self, samples: Samples) -> bool:
        return np.array_equal(self.samples, samples[: len(self.samples)])


def hear(
    engine: Engine, samples: Samples, expected: str | Leaning, last: Hearing | None, stop: Stop
) -> Hearing:
    """One pass over at most 29 s. `last` is the call's previous pass, of this audio or not."""
    audio = AudioFrame(samples, LISTENING_RATE).to_float()
    earlier = last if last and last.begins(samples) else Hearing(samples[:0])
    if isinstance(expected, Leaning):
        before = earlier.before or expected  # a guess at this turn's beginning does not count
        language, enough = before.language, max(AMPLE_SECONDS, guards.SENTENCE_SECONDS)
    else:
        before, language, enough = None, expected, guards.SENTENCE_SECONDS
    plenty = earlier.voiced.seconds > enough  # more would change no decision
    voiced = earlier.voiced if plenty else guards.voiced(audio)
    if voiced is None:
        return Hearing(samples, "", language, before, before)
    encoded = engine.encode(audio, earlier.encoded, stop)

    after = before
    if before and len(engine.languages) > 1:
        language, after = before.choose(engine.detect_language(encoded, stop), voiced.seconds)
    pace = ENGLISH_TOKENS_A_SECOND if language == "en" else OTHER_TOKENS_A_SECOND
    limit = min(SPARE_TOKENS + pace * len(audio) // LISTENING_RATE, MOST_TOKENS)
    decoding = _decode(engine, encoded, Request(language, limit, earlier.tokens), voiced, stop)

    tokens = decoding.tokens if decoding else ()
    text = engine.text(tokens)
    if not has_words(text):
        text, after = "", before
    elif len(tokens) == limit:
        text, after = guards.without_loop(text), before
    return Hearing(samples, text, language, before, after, voiced, encoded, tokens)


def _decode(
    engine: Engine, encoded: Any, request: Request, voice: guards.Voiced, stop: Stop
) -> Decoding | None:
    """None if the text seems invented."""

    def ended(decoding: Decoding) -> bool:
        return len(decoding.tokens) < request.limit

    # A style lends words to a noise, and bends a single word towards its own. So its text counts
    # only where there is more of a voice than that, and Whisper is sure of it.
    if voice.seconds > ONE_WORD_SECONDS and (style := CONVERSATION.get(request.language)):
        styled = engine.decode(encoded, replace(request, style=style, least_end=LEAST_END), stop)
        text = engine.text(styled.tokens)
        sure = styled.confidence.log_probability >= guards.UNSURE and not guards.echoes(text, style)
        if sure and ended(styled) and not guards.invented(text, styled.confidence, voice):
            return styled
        request = replace(request, draft=styled.tokens)
    plain = engine.decode(encoded, request, stop)
    text = engine.text(plain.tokens)
    if guards.invented(text, plain.confidence, voice):
        return None
    if ended(plain) or voice.seconds <= ONE_WORD_SECONDS:
        return plain
    before_loop = guards.without_loop(text)
    if len(before_loop) >= FEWEST_CHARACTERS_A_SECOND * voice.seconds:
        return plain
    # The loop came before most of what was said. Kept from repeating, Whisper may ramble instead.
    again = engine.decode(encoded, replace(request, draft=plain.tokens, repeats=False), stop)
    return again if ended(again) or not before_loop else plain
