"""People's names, said or spelled."""

import re
import unicodedata
from collections.abc import Collection
from functools import partial

from voiceagents.languages import Language
from voiceagents.languages.cues import cue
from voiceagents.tasks.corrections import Change, attempts_in, likeness, most_like
from voiceagents.tasks.reader import Found, Reader
from voiceagents.tasks.spelling import (
    Hint,
    Piece,
    letter_by_letter,
    pieces_of,
    respells,
    without_chatter,
)

MOST_WORDS = 6
MOST_SMALL = 4  # words in lower case: with more it is a sentence
_SYMBOLS = {"-": "dash", "'": "apostrophe"}


class NameReader(Reader[str]):
    any_words = True
    again = instead = "ask_to_spell"

    def __init__(self, language: Language) -> None:
        super().__init__(language)
        self._names = {mark: language.task_words[name][0] for mark, name in _SYMBOLS.items()}

    def _pieces(self, text: str) -> list[Piece]:
        text = without_chatter(text.replace("’", "'"), self.language)
        text = cue(self.language, "first_name", "last_name", "space").sub(" | ", text)
        text = cue(self.language, "dash").sub(" ~ ", text)
        text = cue(self.language, "apostrophe").sub(" ^ ", text)
        joined: list[Piece] = []
        for piece in pieces_of(text, self.language):
            word = piece.text.replace("~", "-").replace("^", "'")
            if joined and (word in _SYMBOLS or joined[-1].text[-1] in _SYMBOLS):
                joined[-1] = Piece(joined[-1].text + word, joined[-1].spelled)
            else:
                joined.append(Piece(word, piece.spelled))
        return [piece for piece in joined if piece.text != "|"]

    def _characters(self, text: str) -> str:
        return " ".join(piece.text for piece in self._pieces(text)).lower()

    def read(self, text: str) -> Found[str]:
        if hint := Hint.of(text, self.language, self._characters):
            said = self.read(hint.before).value if hint.before else None
            return self._hinted(said, hint) if said else Found()
        first, *later = attempts_in(text, self.language) or [""]
        first = first if later else text
        if (
            sum(
                word.islower() and len(word) > 1
                for word in (piece.text for piece in self._pieces(first))
            )
            > MOST_SMALL
        ):
            return Found()
        found = self._judge(_spelled_into([], self._pieces(first)))
        if later:
            return self.correct(found.value, later[-1]) if found.value else self.read(later[-1])
        return found

    def _judge(self, words: list[str]) -> Found[str]:
        half = words[: len(words) // 2]
        words = half if len(half) > 1 and words == half * 2 else words  # it was said twice
        name = " ".join(word.title() if word.isupper() else word for word in words)
        letters = all(unicodedata.category(c)[0] in "LM" or c in " -'." for c in name)
        if not (letters and len(words) <= MOST_WORDS and re.search(r"\w", name)):
            return Found()
        return Found(name.title() if name.islower() else name, unfinished=len(name) == 1)

    def correct(self, value: str, text: str) -> Found[str]:
        words, language = value.split(), self.language
        if hint := Hint.of(text, language, self._characters):
            named = self.correct(value, hint.before).value if hint.before else None
            return self._hinted(named or value, hint, self._characters(hint.before).split())
        if not cue(language, "not").search(text):  # "the first name is right, but..."
            text = cue(language, "but").split(text)[-1]
        kinds = {0: "first_name", -1: "last_name"}
        parts = [at for at, kind in kinds.items() if cue(language, kind).search(text)]
        change = Change.of(text, language, places=not parts)
        if change.old or change.place is not None:
            mended = change.applied(value.lower(), self._characters)
            if mended or change.place is not None:
                return self._judge(_cased_like(mended or "", words))
        pieces = self._pieces(change.new)
        new = _spelled_into([], pieces)
        if not new or len("".join(new)) < 2:
            return Found()
        if len(parts) == 1 and len(new) == 1 and len(words) > 1:
            words[parts[0]] = new[0]
        elif all(piece.spelled for piece in pieces) and _respelt(words, pieces):
            words = _spelled_into(words, pieces)
        elif len(new) == 1 and (at := most_like(new[0], words, least=0.4)) is not None:
            words[at] = new[0]
        else:
            words = new
        return self._judge([word.upper() if word.islower() else word for word in words])

    def _hinted(self, name: str, hint: Hint, about: Collection[str] = ()) -> Found[str]:
        words = name.lower().split()
        named = [at for at, word in enumerate(words) if word in about] or [0, len(words)]
        start, end = named[0], named[-1] + 1
        mended = " ".join([*words[:start], *hint.applied(words[start:end]), *words[end:]])
        return self._judge(_cased_like(mended, name.split()))

    def written(self, value: str) -> str:
        return value

    def aloud(self, value: str) -> str:
        """Jon and John sound the same, so it is spelled, where its script has letters."""
        words = [word for word in value.split() if word.lower() != word.upper()]
        return ". ".join([value, *(letter_by_letter(word, self._names) for word in words)])


def _respelt(words: list[str], pieces: list[Piece]) -> bool:
    return any(respells(piece.text, word) for piece in pieces for word in (*words, "".join(words)))


def _spelled_into(said: list[str], pieces: list[Piece]) -> list[str]:
    """Letters take the place of the words that they spell. They are kept in capitals."""
    words = list(said)
    for piece in pieces:
        text = piece.text.upper() if piece.spelled else piece.text
        spelt = [word for word in words if piece.spelled and respells(text, word)]
        best = max(spelt, key=partial(likeness, text), default="")
        whole = likeness(text, "".join(words)) if piece.spelled and len(words) == 2 else 0
        if whole > max(0.5, likeness(text, best)):  # both names, with no pause between them
            splits = [(text[:at], text[at:]) for at in range(1, len(text))]
            words = [*max(splits, key=partial(_fit, words))]
        elif best:
            words[words.index(best)] = text
        else:
            words.append(text)
    return words


def _fit(words: list[str], pair: tuple[str, str]) -> float:
    same_start = pair[1][0].casefold() == words[1][0].casefold()
    return sum(map(likeness, pair, words)) + same_start / 2


def _cased_like(name: str, earlier: list[str]) -> list[str]:
    """A word that has not changed keeps its capitals, as in McDonald."""
    known = {word.lower(): word for word in earlier}
    return [known.get(word, word.title()) for word in name.split()]
