"""Agreement in a language that has word lists and no grammar, and the signs of an objection."""

import re
from collections.abc import Collection, Iterable

from voiceagents.languages import Language
from voiceagents.tools.approval import name_words
from voiceagents.turns.cues import ends_with, made_of, words_of

# No phrase runs over one of these: "no, hay problema" is not "no hay problema".
_CLAUSE_END = re.compile(r"[,.;:!?¡¿—–。、।|]")
_ASKS = re.compile(r"[?¿؟]")


class Reading:
    """An answer in the light of what was read back."""

    rhetorical = False

    def __init__(
        self,
        text: str,
        tool: str,
        details: str,
        language: Language,
        yes_phrases: Collection[str],
        courtesies: Collection[str],
    ) -> None:
        self._text = text
        self._details = details
        self._language = language
        self._clauses = [each for each in _CLAUSE_END.split(text) if words_of(each)]
        self._yes = yes_phrases
        self._riders = [*courtesies, *_acts(tool, language)]

    @property
    def agrees(self) -> bool:
        known, lone = [*self._yes, *self._riders], self._language.lone_yes
        whole = all(made_of(each, known) or made_of(each, lone) for each in self._clauses)
        return whole and not all(made_of(each, self._riders) for each in self._clauses)

    @property
    def wry(self) -> bool:
        """It may be ironic, or is not over."""
        language = self._language
        ironic = words_of(self._text) in map(words_of, language.wry)
        return ironic or ends_with(self._text, (*language.hesitations, *language.lead_ins))

    @property
    def objects(self) -> bool:
        """It refuses, corrects, sets a condition or asks something."""
        language = self._language
        harmless = [*language.doubts, *self._yes, *self._riders]
        rest = " ".join(_without(each, harmless) for each in self._clauses)
        numbers = {word for word in rest.split() if word.isdigit() or word in language.digits}
        values = {language.digits.get(word, word) for word in numbers}
        new = values - set(re.findall(r"\d+", self._details))
        asks = _ASKS.search(self._text) and len(rest.split()) > 1
        return bool(new or asks or _without(rest, language.objections).split() != rest.split())


def _acts(tool: str, language: Language) -> Iterable[str]:
    """The ways to tell the agent to do what this tool does. For another tool they object."""
    verb = "".join(name_words(tool)[:1])
    alike = (said for stems, said in language.acts.items() if verb.startswith(tuple(stems.split())))
    return next(alike, ())


def _without(text: str, phrases: Iterable[str]) -> str:
    rest = f" {'  '.join(words_of(text))} "
    for phrase in sorted(("  ".join(words_of(each)) for each in phrases), key=len, reverse=True):
        rest = rest.replace(f" {phrase} ", " ") if phrase else rest
    return rest
