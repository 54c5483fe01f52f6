"""Whether a caller's answer to a read-back is a yes, a no, or neither.

A yes must be agreement from end to end. One word that is not known to be harmless makes it
unclear, so a gap in what is known here costs a second question.
"""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from voiceagents.languages import ENGLISH, Language
from voiceagents.tools import english_answers, listed_answers
from voiceagents.turns.cues import made_of, words_of

YES_KEY = "1"
LONGEST = 300  # characters: nobody agrees at greater length

_TRAILS_OFF = re.compile(r"(?:\.\.\.|[,、—–-]|\b(?:u[hm]+|erm?)\W*)\s*$", re.IGNORECASE)


class Meaning(Enum):
    YES = auto()
    NO = auto()  # or anything else that the model should answer, such as a correction
    UNCLEAR = auto()


@dataclass(frozen=True)
class Proposal:
    tool: str
    details: str


def meaning_of(
    turns: Sequence[tuple[str, bool]],
    proposal: Proposal,
    yes_phrases: Collection[str] | None = None,
    courtesies: Collection[str] | None = None,
    language: Language = ENGLISH,
) -> Meaning:
    """Each turn is its text, and whether it was keyed. They are judged as one answer."""
    yes_phrases = language.yes_phrases if yes_phrases is None else yes_phrases
    courtesies = language.courtesies if courtesies is None else courtesies
    keys = [text.removesuffix("#") for text, keyed in turns if keyed]
    if any(key != YES_KEY for key in keys):
        return Meaning.NO
    said = [text for text, keyed in turns if not keyed]
    text = unicodedata.normalize("NFKC", ". ".join(said))
    if len(text) > LONGEST:
        return Meaning.NO
    if keys and made_of(text, courtesies):
        return Meaning.YES
    doubts = bool(listed_answers.ASKS.search(text) or _TRAILS_OFF.search(text))
    doubts |= any(unicodedata.category(each) == "So" for each in text)  # an emoji
    polite = made_of(text, courtesies)
    listed = not polite and made_of(text, [*yes_phrases, *courtesies])
    reading: english_answers.Reading | listed_answers.Reading | None = None
    if language.objections and set(language.yes_phrases) <= set(yes_phrases):
        about = text, proposal.tool, proposal.details
        reading, listed = listed_answers.Reading(*about, language, yes_phrases, courtesies), False
    elif set(ENGLISH.yes_phrases) <= set(yes_phrases):
        reading = english_answers.Reading(text, proposal.tool, proposal.details)
    if reading:
        if (listed or reading.agrees) and not reading.wry:
            return Meaning.UNCLEAR if doubts and not reading.rhetorical else Meaning.YES
        return Meaning.NO if reading.objects else Meaning.UNCLEAR
    if listed:
        return Meaning.UNCLEAR if doubts else Meaning.YES
    # Nothing is known of this language's no, so only what holds a yes is asked again.
    words = f" {' '.join(words_of(text))} "
    partly = any(f" {' '.join(words_of(phrase))} " in words for phrase in yes_phrases)
    return Meaning.UNCLEAR if polite or partly else Meaning.NO
