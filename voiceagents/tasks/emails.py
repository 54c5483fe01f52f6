"""Email addresses."""

import re

from voiceagents.languages import ENGLISH, Language
from voiceagents.languages.cues import cue
from voiceagents.languages.numbers import reader_for
from voiceagents.tasks.corrections import Change, attempts_in, most_like
from voiceagents.tasks.reader import Found, Reader
from voiceagents.tasks.spelling import (
    Hint,
    Piece,
    letter_by_letter,
    pieces_of,
    respells,
    without_chatter,
)

_SYMBOLS = {"@": "at", ".": "dot", "_": "underscore", "-": "dash", "+": "plus"}
# Everybody knows how these are spelled, so they are read back as words.
_AT_DOT_COM = ("gmail", "outlook", "hotmail", "yahoo", "icloud")
_PROVIDERS = {*_AT_DOT_COM, "live", "proton", "protonmail"}
_ENDINGS = {"com", "org", "net", "gov"}
# A recogniser that writes letters with hyphens draws these in: "J-O.L-I-AT-acme.com".
_WORD_IN_LETTERS = re.compile(
    r"(?:-(?=[A-Z]{2})|(?<=\b\w)-|(?<= )(?=\w+-\w\b))((?i:at|dot|dash))\b-?"
)
_DOT_IN_LETTERS = re.compile(r"(?<=-\w)(?:\.|-\.-)(?=\w\w?-)")
_UNDERSCORE = re.compile(r"(?i)-?underscore(?:[ds]\b|-)?")  # it is run into its neighbours too
# It may also write a "dot" as the end of a sentence: "Mark. Davis at gmail.com".
_DOT_AS_STOP = re.compile(r"\b([A-Za-z][a-z]+)\. (?=([A-Za-z][a-z]+)\b[^.]*(?:\bat\b|@))")
# An address has no gaps to show where it begins, but these words belong to the sentence before it.
_SENTENCE_WORD = re.compile(r"(?i)(?<!\S)(?:is|use|try|my|the|i|i'd|you|it)(?![^\s,])")
_SENTENCE_END = re.compile(r"(?i)(?<!\S)(?:is|to|be|use|try)(?![^\s,])|[,.:?](?=\s)")
_ADDRESS_END = re.compile(rf"(?i)@.+[.·](?:{'|'.join(_ENDINGS)}|edu)$")
SOUNDS_ALIKE = 0.75
# On their own, these would be taken for punctuation.
_DISGUISE, _UNDISGUISE = str.maketrans(".-", "·~"), str.maketrans("·~", ".-")


class EmailReader(Reader[str]):
    again = instead = "ask_to_spell"

    def __init__(self, language: Language) -> None:
        super().__init__(language)
        self._names = {mark: language.task_words[name][0] for mark, name in _SYMBOLS.items()}

    def load(self) -> None:
        super().load()
        self.read("a at example dot com")

    def _characters(self, text: str) -> str:
        # Chinese has no spaces to show where a word ends.
        alone = "(?i:{})" if self.language.code == "zh" else r"(?<![\w.+@-])(?i:{})(?![\w@-]|\.\w)"
        text = _DOT_IN_LETTERS.sub(" dot ", _WORD_IN_LETTERS.sub(r" \1 ", text))
        text = _DOT_AS_STOP.sub(self._as_dot, _UNDERSCORE.sub(" underscore ", text))
        text = without_chatter(text, self.language)
        for mark, name in _SYMBOLS.items():
            for language in (self.language, ENGLISH):
                pattern = alone.format(cue(language, name).pattern)
                text = re.sub(pattern, f" {mark.translate(_DISGUISE)} ", text)
        pieces = pieces_of(self._with_figures(text.replace("@", " @ ")), self.language)
        parts: list[str] = []
        for at, (before, piece) in enumerate(zip([None, *pieces], pieces, strict=False)):
            ended = _ADDRESS_END.search("".join(parts)) and Piece("@") not in pieces[at:]
            if ended and re.match(r"[^\W\d]{2}|I$", piece.text):
                break  # the sentence goes on
            if piece.spelled and before and not before.spelled and before.text[-1].isalnum():
                said = "".join(parts).rpartition("@")[2]
                last = re.split("[._·~-]", said)[-1]
                for old in filter(lambda old: respells(piece.text, old), (last, said)):
                    parts = ["".join(parts).removesuffix(old)]
                    break
            parts.append(piece.text)
        return re.sub("['’]", "", "".join(parts)).translate(_UNDISGUISE).lower()

    def _as_dot(self, stop: re.Match[str]) -> str:
        plain = all(without_chatter(f"{word},", self.language).strip() for word in stop.groups())
        marks = cue(self.language, "lead_in", *_SYMBOLS.values()).search(" ".join(stop.groups()))
        after_address = re.search(r"\bat\b|@", stop.string[: stop.start()])
        return f"{stop[1]} dot " if plain and not (marks or after_address) else stop[0]

    def _without_preamble(self, text: str) -> str:
        """Without "I'd like it sent to", or "use my work one"."""
        begun = re.search(rf"(?i){cue(self.language, *_SYMBOLS.values()).pattern}|\S*[@_]", text)
        head = text[: begun.start()] if begun else ""
        if spelled := re.search(r"(?<![\w'’])(?!I[ '’][a-z])[^\W_]\b(?!['’]| [a-z]{3})", head):
            head = head[: spelled.start()]
        if not (word := [None, *_SENTENCE_WORD.finditer(head)][-1]):
            return text
        end = _SENTENCE_END.search(head, word.start())
        named = end and not re.match(r"(?i)\W*(?:at|dot|dash|underscore|@)\b", text[end.end() :])
        return text[end.end() :] if end and named else text

    def _with_figures(self, text: str) -> str:
        plain = re.sub(r"(?i)\bo\b", "q", text)  # the letter, here
        for run in reversed(reader_for(self.language).unbroken_runs_in(plain)):
            said, around = text[run.start : run.end], f" {text} "
            alone = around[run.start].isspace() and around[run.end + 1] in " ,"
            if alone and re.search(r"[^\W\d]", said):
                figures = "O" if said.lower() == "oh" else run.readings[-1]
                text = f"{text[: run.start]}{figures}{text[run.end :]}"
        return text

    def read(self, text: str) -> Found[str]:
        return self._with_known_provider(self._read(text), text)

    def goes_on(self, begun: str, text: str) -> bool:
        """Any two tries would join into some address, so a sign must stand between them."""
        return bool({self._characters(begun)[-1:], self._characters(text)[:1]} & {*_SYMBOLS})

    def _with_known_provider(self, found: Found[str], text: str) -> Found[str]:
        """A recogniser writes "yehu" for Yahoo. What was typed or spelled is left as it is."""
        name, _, domain = (found.value or "").partition("@")
        host, _, ending = domain.partition(".")
        last = cue(self.language, "at").split(text)[-1]
        spelled = any(len(p.text) > 1 and p.spelled for p in pieces_of(last, self.language))
        if ending != "com" or "@" in text or spelled:
            return found
        alike = [each for each in _AT_DOT_COM if _sound(each)[0] == _sound(host)[0]]
        at = most_like(_sound(host), [*map(_sound, alike)], least=SOUNDS_ALIKE)
        return (
            found if at is None else Found(f"{name}@{alike[at]}.com", unfinished=found.unfinished)
        )

    def _read(self, text: str) -> Found[str]:
        if hint := Hint.of(text, self.language, self._characters):
            address = cue(self.language, "lead_in").split(hint.before)
            if said := next(filter(None, (self._read(each).value for each in address)), None):
                return self._hinted(said, hint)
        text = self._without_preamble(text)
        found = self._judge(self._characters(text))
        first, *later = attempts_in(text, self.language) or [""]
        if not later or len(text.split()) == 1 or (found.value or "?") in text.lower().split():
            return found
        if (last := self._judge(self._characters(later[-1]))).value:
            return last
        if whole := self._judge(self._characters(first)).value:
            return self.correct(whole, text[text.index(first) + len(first) :])
        # "anna at gmail, sorry, outlook dot com": the last word is taken back.
        head, tail = self._characters(first), self._characters(later[-1])
        return self._judge(re.sub(r"@?\w*$" if tail[:1] == "@" else r"\w*$", "", head) + tail)

    def _judge(self, address: str) -> Found[str]:
        from email_validator import EmailNotValidError, validate_email

        if "@" not in address:  # the recogniser may have run it into its neighbours
            address = re.sub(r"^(.+)at(?=\w{3,}\.\w\w)", r"\1@", address)
        address = "@".join(address.strip(".").split("@")[-2:])  # "reach me at ..."
        address = re.sub(rf"(@[^.]+)({'|'.join(_ENDINGS)})$", r"\1.\2", address)  # a lost "dot"
        short = address.partition("@")[2] in _AT_DOT_COM  # people leave the ending out
        try:
            checked = validate_email(address + ".com" * short, check_deliverability=False)
            return Found(checked.normalized, unfinished=short)
        except EmailNotValidError:
            begun = re.search("[@._]", address)
            unfinished = bool(address) and not re.search(r"@.+\.\w\w", address)
            return Found(problem=self.phrase("bad_email") if begun else "", unfinished=unfinished)

    def correct(self, value: str, text: str) -> Found[str]:
        if hint := Hint.of(text, self.language, self._characters):
            named = self.correct(value, hint.before).value if hint.before else None
            return self._hinted(
                named or value, hint, self._characters(Change.of(hint.before, self.language).new)
            )
        change = Change.of(text, self.language)
        says_at = "@" in self._characters(text)
        name, _, domain = value.partition("@")
        # The second is for an address that holds a word such as "first".
        for words in (change.new, *[text] * (not change.old)) if says_at else ():
            if (whole := self._read(words)).value:
                # With the name as it was, it is the domain that they are putting right.
                literal = whole.value.startswith(f"{name}@") and domain.split(".")[0] in _PROVIDERS
                return whole if literal else self._with_known_provider(whole, words)
        if change.place is not None:
            mended = change.applied(name, self._characters)
            return self._judge(f"{mended}@{domain}") if mended else Found()
        if change.old and (mended := change.applied(value, self._characters)):
            return self._judge(mended)
        new = self._characters(change.new)
        if change.old and (mended := change.applied(name, self._characters)):
            return self._judge(f"{mended}@{domain}")
        spelled = any(piece.spelled for piece in pieces_of(change.new, self.language))
        mended = _with_part(name, domain, new, spelled=spelled) if len(new) > 1 else None
        found = self._judge(mended) if mended else Found()
        return Found(found.value, found.problem, unfinished=bool(new) and not change.old)

    def _hinted(self, address: str, hint: Hint, about: str = "") -> Found[str]:
        name, _, domain = address.partition("@")
        parts = re.split("([._+-])", name)
        start = parts.index(about) if about in parts else 0
        return self._judge(f"{''.join([*parts[:start], *hint.applied(parts[start:])])}@{domain}")

    def written(self, value: str) -> str:
        return value

    def aloud(self, value: str) -> str:
        name, _, domain = value.partition("@")
        labels = (
            label if label in _PROVIDERS | _ENDINGS else letter_by_letter(label, self._names)
            for label in domain.split(".")
        )
        at, dot = self._names["@"], self._names["."]
        return f"{letter_by_letter(name, self._names)}, {at} {f', {dot} '.join(labels)}"


def _sound(word: str) -> str:
    """Recognisers get vowels wrong most of all."""
    return re.sub("[aeiou]+", "a", word)


def _with_part(name: str, domain: str, new: str, *, spelled: bool) -> str | None:
    """The address, with `new` in place of the part that it stands for."""
    host, _, ending = domain.partition(".")
    if new.startswith(".") or new in _ENDINGS:
        return f"{name}@{host}.{new.lstrip('.')}"
    first, _, rest = new.lstrip("@").partition(".")
    if new.startswith("@") or first in _PROVIDERS or rest in {ending, *_ENDINGS}:
        return f"{name}@{first}.{rest or ending}"
    if "@" in new:
        return None
    parts = re.split("([@._+-])", f"{name}@{domain}")
    nearest = most_like(new, [name, *parts], least=0.0 if spelled else 0.5)
    if nearest:
        return "".join([*parts[: nearest - 1], new, *parts[nearest:]])
    return None if nearest is None else f"{new}@{domain}"
