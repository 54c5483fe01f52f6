"""Agreement in a language that has word lists and no grammar, and the signs of an objection."""

import re
from collections.abc import Collection, Iterable
from itertools import product

from voiceagents.languages import Language
from voiceagents.languages.codes import locale_of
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
        framed = product(language.yes_frames, language.praise)
        self._yes = [*yes_phrases, *(frame.replace("{}", praise) for frame, praise in framed)]
        # One number said twice may be another: "40,40".
        numbers = [word for word in words_of(text) if word.isdigit() or word in language.digits]
        echoes = _echoes(tool, details, language) if len(numbers) == len(set(numbers)) else []
        self._riders = [*courtesies, *_acts(tool, language), *echoes]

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
        return bool(new or asks or _holds(rest, language.objections))


def _acts(tool: str, language: Language) -> Iterable[str]:
    """The ways to tell the agent to do what this tool does. For another tool they object."""
    return language.acts.get(_kind_of(tool, language), ())


def _kind_of(tool: str, language: Language) -> str:
    verb = "".join(name_words(tool)[:1])
    return next((stems for stems in language.acts if verb.startswith(tuple(stems.split()))), "")


def _echoes(tool: str, details: str, language: Language) -> list[str]:
    """The read-back's one day and one number. Of two, or for a tool that changes or undoes
    something, the caller may be naming the one that they would keep."""
    kind, locale = _kind_of(tool, language), locale_of(language.code)
    if not kind or "cancel" in kind.split() or not locale:
        return []
    echoes: list[str] = []
    wide, short = (locale.days["format"][width] for width in ("wide", "abbreviated"))
    # Each day as it is written and as it is said: "terça-feira" or "terça", 星期二 or 周二.
    days = [
        (day, day.partition("-")[0] if len(words_of(short[n])) == 1 else short[n])
        for n, day in wide.items()
    ]
    named = [names for names in days if _holds(details, names)]
    if len(named) == 1:
        echoes += named[0]
    figures = re.findall(r"([\d.,:]*\d) ?([^\W\d]*)", details)
    signed = _holds(details, [language.read_back["minus"]])
    if len(figures) == 1 and not signed and (figure := figures[0][0]).isdigit():
        spelt = [figure, *(words for words, digits in language.numbers.items() if digits == figure)]
        echoes += (f"{number} {unit}" for number in spelt for unit in {"", figures[0][1]})
    linked = [(f"{link} {echo}", f"{echo} {link}") for echo in echoes for link in language.links]
    return [*echoes, *(phrase for both in linked for phrase in both)]


def _holds(text: str, phrases: Iterable[str]) -> bool:
    return _without(text, phrases).split() != words_of(text)


def _without(text: str, phrases: Iterable[str]) -> str:
    rest = f" {'  '.join(words_of(text))} "
    for phrase in sorted(("  ".join(words_of(each)) for each in phrases), key=len, reverse=True):
        rest = rest.replace(f" {phrase} ", " ") if phrase else rest
    return rest
