"""People's names, said or spelled."""

import re
import unicodedata

from voiceagents.languages import Language
from voiceagents.languages.cues import cue
from voiceagents.languages.numbers import reader_for
from voiceagents.tasks.corrections import Change, attempts_in, likeness, most_like
from voiceagents.tasks.reader import Found, Reader
from voiceagents.tasks.spelling import (
    Piece,
    letter_by_letter,
    pieces_of,
    respells,
    without_chatter,
)

MOST_WORDS = 6
_SYMBOLS = {"-": "dash", "'": "apostrophe"}
# Letters that sound alike in a name, for "with a K".
_CONFUSED = ("ckq", "iy", "sz", "sc", "fv", "vw", "mn", "bp", "dt", "gj", "ae", "ou", "ei", "bv")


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
        if (hint := cue(self.language, "with").search(text)) and text[: hint.start()].strip():
            said = self.read(text[: hint.start()])
            spelled = said.value and self._with_letter(said.value, text[hint.end() :])
            return Found(spelled) if spelled else said
        first, *later = attempts_in(text, self.language) or [""]
        found = self._judge(_spelled_into([], self._pieces(first)))
        if later:
            return self.correct(found.value, later[-1]) if found.value else self.read(later[-1])
        return found

    def _judge(self, words: list[str]) -> Found[str]:
        name = " ".join(word.title() if word.isupper() else word for word in dict.fromkeys(words))
        letters = all(unicodedata.category(c)[0] in "LM" or c in " -'." for c in name)
        if not (letters and len(words) <= MOST_WORDS and re.search(r"\w", name)):
            return Found()
        return Found(name.title() if name.islower() else name, unfinished=len(name) == 1)

    def correct(self, value: str, text: str) -> Found[str]:
        words, language = value.split(), self.language
        if hint := cue(language, "with").search(text):
            named = self.correct(value, text[: hint.start()]).value or value
            letter = Change.of(text[hint.end() :], language, places=False)
            if not letter.old:
                named = self._with_letter(named, letter.new) or named
                return Found(named if named != value else None)
            text = text[hint.end() :]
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

    def _with_letter(self, name: str, hint: str) -> str | None:
        """What follows the "with" of "with a K", "with two Ls" or "with an E at the end"."""
        letters = re.findall(r"(?<![\w'])([^\W\d_])(?:'?s)?(?![\w'])", hint)
        if not letters:
            return None
        letter, plain = letters[-1].lower(), name.lower()
        runs = reader_for(self.language).runs_in(re.sub(r"(?i)\bo\b", "", hint))
        twice = any(each in hint.lower() for each in self.language.doubles)
        times = 2 if twice else int(runs[0].digits[0]) if runs else 0
        if cue(self.language, "last").search(hint):
            return " ".join(_cased_like(plain + letter, name.split()))
        others = [c for group in _CONFUSED if letter in group for c in group if c != letter]
        for old in [f"{letter}+"] * bool(times) + others:
            spots = [m for m in re.finditer(old, plain) if m[0] != letter * times]
            spots = spots[1:] if times and len(spots) > 1 and not spots[0].start() else spots
            if spots:
                mended = plain[: spots[0].start()] + letter * (times or 1) + plain[spots[0].end() :]
                return " ".join(_cased_like(mended, name.split()))
        return None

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
        best = max(spelt, key=lambda word: likeness(text, word), default="")
        whole = likeness(text, "".join(words)) if piece.spelled and len(words) == 2 else 0
        if whole > max(0.6, likeness(text, best)):  # both names, with no pause between them
            splits = [(text[:at], text[at:]) for at in range(1, len(text))]
            words = [*max(splits, key=lambda pair: sum(map(likeness, pair, words)))]
        elif best:
            words[words.index(best)] = text
        else:
            words.append(text)
    return words


def _cased_like(name: str, earlier: list[str]) -> list[str]:
    """A word that has not changed keeps its capitals, as in McDonald."""
    known = {word.lower(): word for word in earlier}
    return [known.get(word, word.title()) for word in name.split()]
