"""How callers put one part right: "the last digit is five", "not gmail, outlook"."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache

from num2words import CONVERTER_CLASSES, num2words

from voiceagents.languages import Language
from voiceagents.languages.cues import cue
from voiceagents.languages.numbers import any_of, reader_for

_CLAUSE_END = re.compile(r"[,;.!?](?:\s|$)|[，。、।\n]")
_ARTICLE = re.compile(r"(?:\bwith )?\ban? (?=[A-Z]\b(?![-'’]|,? [A-Z]\b))")  # "with a W, not a V"
_MARKED = r"(?<!\d)(\d\d?)(?:st|nd|rd|th|er|ère|ème|e|\.?[ºª°]|\.?te[nr]?)(?!\w)"


@cache
def _ordinal_words(language: Language) -> tuple[re.Pattern[str], dict[str, int]]:
    values: dict[str, int] = {}
    for number in range(1, 32) if language.code in CONVERTER_CLASSES else ():
        word = num2words(number, lang=language.code, to="ordinal").replace("-", " ")
        # German and the Romance languages decline them.
        forms = word, f"{word}n", f"{word}r", re.sub("o$", "a", word), re.sub("ero$", "er", word)
        values |= dict.fromkeys(forms[:1] if language.code == "en" else forms, number)
    return re.compile(f"{_MARKED}|(?:{any_of(values)})", re.IGNORECASE), values


def with_ordinals(text: str, language: Language) -> str:
    """Each ordinal, however it is written, becomes one such as "<14>"."""
    pattern, values = _ordinal_words(language)

    def marked(match: re.Match[str]) -> str:
        return f" <{match[1] or values.get(match[0].casefold().replace('-', ' '), '')}> "

    return pattern.sub(marked, text)


def attempts_in(text: str, language: Language) -> list[str]:
    """The parts between words such as "sorry" or "I mean". Each corrects the one before."""
    return [part for part in cue(language, "repair", "no").split(text) if re.search(r"\w", part)]


@dataclass(frozen=True)
class Change:
    """A correction in the caller's words."""

    new: str
    old: str = ""
    place: int | None = None
    """Where it goes: 0 is the start, 2 the third character, and -1 the end."""
    count: str = ""
    """The number after the place: of "the last two are 45", or of "the first 5 is a 6"."""

    @classmethod
    def of(cls, text: str, language: Language, *, places: bool = True) -> "Change":
        old = ""
        if cue(language, "not").search(text):
            text = _ARTICLE.sub("", text)
        if swap := cue(language, "should_be").search(text):
            before = cue(language, "no", "repair").sub(" ", text[: swap.start()])
            old, text = before, text[swap.end() :]
            if places and _place(old, language)[0] is not None:
                old, text = "", f"{old} is {text}"
        # In some languages one word is both "no" and "not".
        text = re.sub(rf"^\W*(?:{cue(language, 'no').pattern})[,.!，。]", "", text, flags=re.I)
        if match := [None, *cue(language, "not").finditer(text)][-1]:
            rest = text[match.end() :]
            ends = (p.search(rest, 2) for p in (_CLAUSE_END, cue(language, "but", "lead_in")))
            end = min((each.start() for each in ends if each), default=len(rest))
            old, text = rest[:end], f"{text[: match.start()]}, {rest[end:]}"
        text = cue(language, "no", "repair", "but").sub(", ", text)
        place, text, count = _place(text, language) if places else (None, text, "")
        return cls(text, old, place, count)

    def applied(self, value: str, characters: Callable[[str], str]) -> str | None:
        """None unless it says where it goes, and that can be only one place."""
        new, old = characters(self.new), characters(self.old)
        if old and not new:  # "not gmail outlook", with no comma
            words = self.old.split()
            splits = ((" ".join(words[:at]), " ".join(words[at:])) for at in range(len(words)))
            pairs = ((characters(a), characters(b)) for a, b in splits)
            old, new = next(((a, b) for a, b in pairs if a and b and a in value), ("", ""))
        if not new:
            return None
        if self.count and self.count != str(len(new)):
            at = value.rfind(self.count) if self.place else value.find(self.count)
            return value[:at] + new + value[at + len(self.count) :] if at >= 0 else None
        if self.place is not None:
            size = len(old or new)
            start = self.place if self.place >= 0 else len(value) + self.place + 1 - size
            fits = 0 <= start <= len(value) - size and value.startswith(old, start)
            return value[:start] + new + value[start + size :] if fits else None
        return value.replace(old, new) if old and value.count(old) == 1 else None


def _place(text: str, language: Language) -> tuple[int | None, str, str]:
    """Also gives the words for what goes there, and any number that came before them."""
    for kind, place in (("last_but_one", -2), ("last", -1), ("first", 0)):
        if match := cue(language, kind).search(text):
            rest = text[match.end() :]
            runs = reader_for(language).unbroken_runs_in(rest)
            if len(runs) > 1 and not rest[: runs[0].start].strip():
                return place, rest[runs[0].end :], runs[0].digits
            return place, rest if re.search(r"\w", rest) else text[: match.start()], ""
    if nth := re.search(r"<([1-9]\d?)>(?: +one\b)?(.*)", with_ordinals(text, language), re.DOTALL):
        return int(nth[1]) - 1, nth[2], ""
    return None, text, ""


def likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one.casefold(), other.casefold()).ratio()


def most_like(new: str, parts: Sequence[str], least: float = 0.5) -> int | None:
    """Which of the parts `new` is another version of."""
    scores = [likeness(new, part) for part in parts]
    return scores.index(max(scores)) if scores and max(scores) >= least else None
