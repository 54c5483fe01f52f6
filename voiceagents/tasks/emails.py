"""Email addresses."""

import re

from voiceagents.languages import ENGLISH, Language
from voiceagents.languages.cues import cue
from voiceagents.languages.numbers import reader_for
from voiceagents.tasks.corrections import Change, attempts_in, most_like
from voiceagents.tasks.reader import Found, Reader
from voiceagents.tasks.spelling import Hint, letter_by_letter, pieces_of, respells, without_chatter

_SYMBOLS = {"@": "at", ".": "dot", "_": "underscore", "-": "dash", "+": "plus"}
# Everybody knows how these are spelled, so they are read back as words.
_PROVIDERS = {"gmail", "outlook", "hotmail", "yahoo", "icloud", "live", "proton", "protonmail"}
_ENDINGS = {"com", "org", "net", "gov"}
# A recogniser that writes letters with hyphens draws these in: "J-O.L-I-AT-acme.com".
_WORD_IN_LETTERS = re.compile(r"-(AT|DOT|DASH)\b-?")
_DOT_IN_LETTERS = re.compile(r"(?<=-\w)\.(?=\w\w?-)")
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
        text = without_chatter(text, self.language)
        for mark, name in _SYMBOLS.items():
            for language in (self.language, ENGLISH):
                pattern = alone.format(cue(language, name).pattern)
                text = re.sub(pattern, f" {mark.translate(_DISGUISE)} ", text)
        pieces = pieces_of(self._with_figures(text.replace("@", " @ ")), self.language)
        parts: list[str] = []
        for before, piece in zip([None, *pieces], pieces, strict=False):
            if piece.spelled and before and not before.spelled and before.text[-1].isalnum():
                said = "".join(parts).rpartition("@")[2]
                last = re.split("[._·~-]", said)[-1]
                for old in filter(lambda old: respells(piece.text, old), (last, said)):
                    parts = ["".join(parts).removesuffix(old)]
                    break
            parts.append(piece.text)
        return re.sub("['’]", "", "".join(parts)).translate(_UNDISGUISE).lower()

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
        if hint := Hint.of(text, self.language, self._characters):
            address = cue(self.language, "lead_in").split(hint.before)
            if said := next(filter(None, (self.read(each).value for each in address)), None):
                return self._hinted(said, hint)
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
        try:
            return Found(validate_email(address, check_deliverability=False).normalized)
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
        if says_at and (whole := self.read(change.new)).value:
            return whole
        if says_at and (whole := self.read(text)).value and not change.old:
            return whole  # it holds a word such as "first"
        name, _, domain = value.partition("@")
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
