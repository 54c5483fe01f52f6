"""Whether a recogniser that heard a turn again, with more after it, left out a part of it."""

from difflib import SequenceMatcher

from voiceagents.turns.cues import words_of

# In seconds.
REAL_PAUSE = 0.4
A_FEW_WORDS = 0.5

# In letters, since a second hearing often joins, splits or respells words.
DIGIT = 4  # about the length of its name
SHARED = 3  # in a row, to count as the same speech
A_WORD = 5
A_LONG_WORD = 7
A_PHRASE = 15
SLOWEST = 5  # a second


def loses_words(earlier: str, again: str, *, gap: float, speech: float) -> bool:
    """`again` covers the earlier audio, then `gap` seconds of pause and `speech` of speech."""
    old, new = "".join(words_of(earlier)), "".join(words_of(again))
    old_digits, new_digits = sum(map(str.isdigit, old)), sum(map(str.isdigit, new))
    shorter = len(old) - len(new) + (DIGIT - 1) * (old_digits - new_digits)
    if old and (not new or shorter >= A_PHRASE):
        return True
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    shared_until = max((each.a + each.size for each in blocks if each.size >= SHARED), default=0)
    lost_end = len(old) - shared_until
    if shared_until and min(shorter, lost_end) >= A_WORD:
        return True
    if gap < REAL_PAUSE:
        return False  # the earlier hearing may have ended on half a word
    if -shorter >= SLOWEST * speech or new_digits != old_digits:
        return False  # it has grown enough to hold both parts
    return lost_end >= A_LONG_WORD or (bool(old) and new == old and speech >= A_FEW_WORDS)
