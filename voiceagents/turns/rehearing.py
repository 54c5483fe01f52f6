"""Whether a recogniser that heard a turn again, with more after it, left out words that it had."""

from difflib import SequenceMatcher

from voiceagents.turns.cues import words_of

# In letters, since a second hearing often joins, splits or respells words.
DIGIT = 4  # about the length of its name
SHARED = 3  # in a row, to count as the same speech
A_WORD = 5
A_LONG_WORD = 7
A_PHRASE = 15


def loses_words(earlier: str, again: str, *, after_pause: bool) -> bool:
    """Without a real pause between them, the earlier hearing may have ended on half a word."""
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
    return after_pause and new_digits == old_digits and lost_end >= A_LONG_WORD
