"""Words and spelled letters, as recognisers write them: "N-O-W", "B as in boy", "double T"."""

import re
from dataclasses import dataclass
from itertools import groupby

from voiceagents.languages import Language
from voiceagents.languages.cues import cue, phrases
from voiceagents.tasks.corrections import likeness
from voiceagents.turns.cues import made_of

_ALPHABET = {
    *("alpha", "alfa", "bravo", "charlie", "delta", "echo", "foxtrot", "golf", "hotel", "india"),
    *("juliet", "juliett", "kilo", "lima", "mike", "november", "oscar", "papa", "quebec", "romeo"),
    *("sierra", "tango", "uniform", "victor", "whiskey", "whisky", "x-ray", "yankee", "zulu"),
}
_LETTER = r"[^\W\d_]"
_CHAIN = re.compile(r"(?<![\w'’])(?:\w(?:-\w){2,}|[A-Z](?:[-.][A-Z])+)(?![\w'’])")
_CLAUSE = re.compile(r"[,;:!?，。、।\n]+|\.+(?=\s|$)")


@dataclass(frozen=True)
class Piece:
    text: str
    spelled: bool = False


def without_chatter(text: str, language: Language) -> str:
    """Without "sure, my address is", "um" and "thanks"."""
    lead_in = re.compile(rf"(?<![^\s,])(?:{cue(language, 'lead_in').pattern})(?![^\s,.:])", re.I)
    if language.code == "zh":  # it has no spaces to go by
        lead_in = cue(language, "lead_in")
    if (first := lead_in.search(text)) and (rest := pieces_of(text[first.end() :], language)):
        text = text if rest[0].spelled else text[first.end() :]
    small = *language.backchannels, *language.answers, *language.courtesies
    small += *language.hesitations, *phrases(language, "chatter")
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
    for spells, group in groupby(words, lambda w: _is_letter(w) or w.lower() in _ALPHABET):
        run = list(group)
        if spells and (len(run) > 2 or all(map(_is_letter, run))):
            pieces.append(Piece("".join(word[0] for word in run), spelled=True))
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


def letter_by_letter(text: str, symbols: dict[str, str]) -> str:
    return ", ".join(symbols.get(each, each.upper()) for each in text)
