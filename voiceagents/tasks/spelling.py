"""Words and spelled letters, as recognisers write them: "N-O-W", "B as in boy", "double T"."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

from voiceagents.languages import Language
from voiceagents.languages.cues import cue, phrases
from voiceagents.languages.numbers import reader_for
from voiceagents.tasks.corrections import likeness
from voiceagents.turns.cues import made_of

_ALPHABET = {
    *("alpha", "alfa", "bravo", "charlie", "delta", "echo", "foxtrot", "golf", "hotel", "india"),
    *("juliet", "juliett", "kilo", "lima", "mike", "november", "oscar", "papa", "quebec", "romeo"),
    *("sierra", "tango", "uniform", "victor", "whiskey", "whisky", "x-ray", "yankee", "zulu"),
}
_LETTER_NAMES = {
    "be": "b",
    "bee": "b",
    "see": "c",
    "sea": "c",
    "dee": "d",
    "ef": "f",
    "gee": "g",
    "eye": "i",
    "jay": "j",
    "kay": "k",
    "el": "l",
    "em": "m",
    "en": "n",
    "oh": "o",
    "pee": "p",
    "cue": "q",
    "are": "r",
    "ess": "s",
    "tea": "t",
    "tee": "t",
    "you": "u",
    "vee": "v",
    "ex": "x",
    "why": "y",
    "zed": "z",
    "zee": "z",
}
_AS_LETTER = _LETTER_NAMES | {word: word[0] for word in _ALPHABET}
# Letters that sound alike in a name, for "with a K".
_CONFUSED = ("ckq", "iy", "sz", "sc", "fv", "vw", "mn", "bp", "dt", "gj", "ou", "bv")
_LETTER = r"[^\W\d_]"
_FEW = r"[A-Z\d]{1,3}"  # recognisers run some letters together
_CHAIN = re.compile(
    rf"(?<![\w'’])(?:\w(?:-\w\w?)*(?:-\w\d*){{2,}}|{_FEW}(?:-{_FEW})+|[A-Z](?:\.[A-Z])+)(?![\w'’])"
)
# Between letters, these words are letters too.
_AFTER_LETTER = rf"(?<=\b{_LETTER})(?<!['’].)[,.]?"
_N_AS_AND = re.compile(rf"{_AFTER_LETTER} and (?={_LETTER}\b(-)?|(?:at|dot)\b)")
_O_AS_OH = re.compile(rf"{_AFTER_LETTER} [Oo]h\b")
_CLAUSE = re.compile(r"[,;:!?，。、।\n]+|\.+(?=\s|$)")


@dataclass(frozen=True)
class Piece:
    text: str
    spelled: bool = False


def without_chatter(text: str, language: Language) -> str:
    """Without "sure, my address is", "um" and "thanks"."""
    text = _N_AS_AND.sub(lambda found: "-n-" if found[1] else " N ", text)
    text = _O_AS_OH.sub(" O", text)
    lead_in = re.compile(rf"(?<![^\s,])(?:{cue(language, 'lead_in').pattern})(?![^\s,.:])", re.I)
    if language.code == "zh":  # it has no spaces to go by
        lead_in = cue(language, "lead_in")
    if (first := lead_in.search(text)) and (rest := pieces_of(text[first.end() :], language)):
        text = text if rest[0].spelled else text[first.end() :]
    opening, _, after = text.strip().partition(" ")
    if opening.lower() in language.answers and opening.lower() in language.yes_phrases:
        text = text if cue(language, "at", "dot").match(after) else after
    small = *language.backchannels, *language.answers, *language.courtesies
    small += *language.hesitations, *phrases(language, "chatter", "repair")
    clauses = _CLAUSE.split(lead_in.sub(",", text))
    # A letter or a digit may look like a sound: "oh", "O", "K".
    kept = (c for c in clauses if len(c.strip()) == 1 or not made_of(c, small))
    chatter = re.compile(rf"(?<!\S)(?:{cue(language, 'chatter').pattern})(?![^\s,])", re.I)
    return chatter.sub(" ", ", ".join(kept))


def pieces_of(text: str, language: Language) -> list[Piece]:
    """Letters that follow one another are one piece."""
    as_in, double = cue(language, "as_in").pattern, "|".join(language.doubles)
    text = re.sub(rf"(?i)(?<![\w'’]){_LETTER},? (?:{as_in}) ({_LETTER})\w+", r" \1 ", text)
    text = re.sub(rf"(?i)\b\w{{2,3}},? as in ({_LETTER})\w+", r" \1 ", text)  # "Be as in boy"
    text = re.sub(rf"(?i)\b(?:{double})[ -]({_LETTER})(?![\w'’])", _doubled, text)
    text = _CHAIN.sub(lambda chain: f" <{re.sub('[-.]', '', chain[0])}> ", text)
    words = [word for word in _CLAUSE.sub(" ", text).replace('"', " ").split() if word != "-"]
    pieces: list[Piece] = []
    for spells, group in groupby(words, lambda w: _is_letter(w) or w.lower() in _AS_LETTER):
        run = list(group)
        if spells and (len(run) > 2 or all(map(_is_letter, run))):
            pieces.append(Piece("".join(_AS_LETTER.get(w.lower(), w) for w in run), spelled=True))
        else:
            pieces += (Piece(w.strip("<>"), w[0] == "<" or _in_capitals(w, text)) for w in run)
    return [piece for piece in pieces if piece.text]


def _doubled(match: re.Match[str]) -> str:
    return " W " if match[0].lower() in ("double u", "double-u") else f" {match[1]} {match[1]} "


def _is_letter(word: str) -> bool:
    return len(word) == 1 and word.lower() != word.upper()


def _in_capitals(word: str, text: str) -> bool:
    return word.isalpha() and word.isupper() and not text.isupper()


def respells(letters: str, word: str) -> bool:
    """Whether they spell the word that was said, which the recogniser may have got wrong."""
    alike = likeness(letters, word)
    same_start = letters[:1].casefold() == word[:1].casefold()
    return len(letters) > 1 and len(word) > 1 and (alike >= 0.5 or (same_start and alike > 0.2))


@dataclass(frozen=True)
class Hint:
    """A word on the spelling of what was just said: "with a K", "with two Ls", "no H"."""

    before: str
    letter: str
    times: int | None
    last: bool

    @classmethod
    def of(cls, text: str, language: Language, characters: Callable[[str], str]) -> "Hint | None":
        text = text.strip()
        if alone := re.search(r"(?:['’]s|\bis) an? ([A-Z])\W*$", text):  # "it's a W"
            return cls("", alone[1].lower(), None, last=False)
        if not (match := [None, *cue(language, "with", "without").finditer(text)][-1]):
            return None
        before, rest = text[: match.start()], text[match.end() :]
        if cue(language, "without").fullmatch(match[0]):
            gone = characters(rest) if rest[:1].isspace() else ""
            return cls(before, gone, 0, last=False) if len(gone) == 1 else None
        letters = re.findall(rf"(?<![\w'’])({_LETTER})(?:['’]?s)?(?![\w'’])", rest)
        if not letters or cue(language, "not").search(rest):
            return None
        runs = reader_for(language).runs_in(re.sub(r"(?i)\bo\b", "", rest))
        twice = any(each in rest.lower() for each in language.doubles)
        times = 2 if twice else int(runs[0].digits[0]) if runs else None
        return cls(before, letters[-1].lower(), times, bool(cue(language, "last").search(rest)))

    def applied(self, words: list[str]) -> list[str]:
        """To the first of them that it can be about. They are in lower case."""
        for at, word in enumerate(words):
            if (changed := self._respelt(word)) is not None:
                return [*words[:at], changed, *words[at + 1 :]]
        if self.letter in "eh" and self.times is None and words:  # Anne, Sarah
            return [words[0] + self.letter, *words[1:]]
        return words

    def _respelt(self, word: str) -> str | None:
        letter = self.letter
        if self.last:
            return word.removesuffix(letter) + letter
        if self.times is not None and (spots := [*re.finditer(f"{re.escape(letter)}+", word)]):
            spot = max(spots, key=lambda each: (len(each[0]) != self.times, each.start() > 0))
            return word[: spot.start()] + letter * self.times + word[spot.end() :]
        if self.times == 0:
            return None
        alike = (c for group in _CONFUSED if letter in group for c in group)
        old = letter if letter in word else next((c for c in alike if c in word), None)
        return word.replace(old, letter * (self.times or 1), 1) if old else None


def letter_by_letter(text: str, symbols: dict[str, str]) -> str:
    return ", ".join(symbols.get(each, each.upper()) for each in text)
