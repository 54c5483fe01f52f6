"""Whether a transcript is a reading of a text: the same words, though perhaps said otherwise."""

import re
import unicodedata
from difflib import SequenceMatcher

from voiceagents.toolkit import UNSPACED

OPENING = 2  # words that must be right before any sound is let out

MOST_SLIPS = 2
_SLIGHT = {"the", "that", "and", "um", "uh"}  # a reader may add or skip one and mean the same

# Both sides take one form. "'s" and "'d" stand for several words, so those words shrink to them.
_CONTRACTIONS = [
    (re.compile(pattern), full)
    for pattern, full in (
        (r"\b(can'?t|cannot)\b", "can not"),
        (r"\bwon't\b", "will not"),
        (r"\bshan't\b", "shall not"),
        (r"n't\b", " not"),
        (r"\bnot (i|you|he|she|it|we|they|there)\b", r"\1 not"),  # "Isn't it", "Is it not"
        (r"'m\b", " am"),
        (r"'re\b", " are"),
        (r"'ve\b", " have"),
        (r"'ll\b", " will"),
        (r"'s\b| (is|has|does)\b|(?<=\blet) us\b", " s"),
        (r"'d\b| (would|had|did)\b", " d"),
        (r"\balright\b", "all right"),
        (r"\bgonna\b", "going to"),
        (r"\bwanna\b", "want to"),
        (r"\bgotta\b", "got to"),
    )
]
_WORD = re.compile(rf"[{UNSPACED}]|\d+|[^\W\d_{UNSPACED}]+")
_SOUNDED_SIGN = re.compile(r"[$€£¥₹%&@#+=/°]|(?<=\w)[.:-](?=\w)")


def matches(text: str, said: str) -> bool:
    return _follows(text, said, whole=True)


def begins(text: str, said: str) -> bool:
    """So far, `said` is the text's beginning. Its last word may be unfinished."""
    if text.startswith(said) and len(said.split(maxsplit=OPENING)) > OPENING:
        return True  # the usual case, which must stay cheap for a long text
    enough = len(_words(said)) >= min(OPENING, len(_words(text)))
    return enough and _follows(text, said, whole=False)


def hopeless(text: str, said: str) -> bool:
    """Longer than any spelling of the text."""
    return len(said) > 2 * len(text) + 20 * sum(map(str.isdigit, text)) + 20


def _words(text: str) -> list[str]:
    plain = " " + unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    for contraction, full in _CONTRACTIONS:
        plain = contraction.sub(full, plain)
    return _WORD.findall(re.sub(r"'|(?<=\d),(?=\d{3})|(?<=\b[a-z])-", "", plain))


def _follows(text: str, said: str, whole: bool) -> bool:
    wanted, heard = _words(text), _words(said)
    letters = "".join(heard)
    if letters == "".join(wanted)[: None if whole else len(letters)]:
        return True
    changes = SequenceMatcher(None, wanted, heard, autojunk=False).get_opcodes()
    if not whole and changes[-1][0] == "delete":
        changes.pop()  # still to come
    elif not whole and changes[-1][0] != "equal":
        return False  # the next words will tell
    signs = len(_SOUNDED_SIGN.findall(f"{text} {said}"))  # each may be said as a word
    slips = MOST_SLIPS
    for kind, i, j, k, m in changes:
        if kind in ("insert", "delete") and slips and {*wanted[i:j], *heard[k:m]} <= _SLIGHT:
            slips -= 1
            continue
        if kind == "replace" and not _respelt(wanted[i:j], heard[k:m]):
            return False
        if kind in ("insert", "delete"):
            odd = wanted[i:j] + heard[k:m]
            signs -= len(odd)
            if signs < 0 or {"not", "no", "never"} & set(odd):
                return False
            if any(word.isdigit() and word.strip("0") for word in odd):
                return False
    return True


def _respelt(these: list[str], those: list[str]) -> bool:
    digits = ["".join(filter(str.isdigit, side)) for side in (these, those)]
    if all(digits):
        return digits[0] == digits[1]
    if any(digits):
        number, words = (these, those) if digits[0] else (those, these)
        bare = all(word.isdigit() or len(word) <= 2 for word in number)  # "3rd", "7 pm"
        return bare and len(words) <= 2 * len(max(digits)) + 2
    if "".join(these) == "".join(those):
        return True
    return len(these) == len(those) and all(map(_same_word, these, those))


def _same_word(this: str, that: str) -> bool:
    short, long = sorted((this, that), key=len)
    rest = iter(long)
    inside = short[0] == long[0] and all(letter in rest for letter in short)
    abbreviated = len(short) <= 2 or not set(short) & set("aeiouy")  # "OK", "Mrs"
    return inside and (abbreviated or len(long) - 1 <= len(short) >= 5)  # "colour"
