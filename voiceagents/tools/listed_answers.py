"""Agreement in a language that has word lists and no grammar, and the signs of an objection."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import product

from voiceagents.languages import Language
from voiceagents.languages.codes import locale_of
from voiceagents.tools.approval import name_words
from voiceagents.tools.english_answers import UNDOING
from voiceagents.turns.cues import CLAUSE_END, ends_with, made_of, phrase_words, words_of

_PARTS = re.compile(r"[()]")
_ALTERING = {
    *UNDOING,
    "change",
    "update",
    "edit",
    "modify",
    "move",
    "reschedule",
    "refund",
    "reverse",
}
ASKS = re.compile(r"[?¿؟]")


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
        self._clauses = [each for each in CLAUSE_END.split(text) if words_of(each)]
        said = set(words_of(text))
        self._yes = [*yes_phrases, *_phrases(language.yes_frames, language.praise, said)]
        # One number said twice may be another: "40,40".
        numbers = [word for word in words_of(text) if word.isdigit() or word in language.digits]
        echoes = _echoes(tool, details, language) if len(numbers) == len(set(numbers)) else []
        self._riders = [*courtesies, *_acts(tool, language, said), *echoes]

    @property
    def agrees(self) -> bool:
        known, lone = [*self._yes, *self._riders], self._language.lone_yes
        whole = all(made_of(each, known) or made_of(each, lone) for each in self._clauses)
        return whole and not all(made_of(each, self._riders) for each in self._clauses)

    @property
    def wry(self) -> bool:
        """It may be ironic, or is not over."""
        language = self._language
        said = Counter(words_of(self._text))
        # In another order, said again or with thanks, it is no less so.
        ironic = any(
            said >= Counter(each) and made_of(self._text, [*each, *language.courtesies])
            for each in map(phrase_words, language.wry)
        )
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
        asks = ASKS.search(self._text) and len(rest.split()) > 1
        return bool(new or asks or _holds(rest, language.objections))


def _phrases(patterns: Iterable[str], fillings: Iterable[str], said: set[str]) -> Iterator[str]:
    """What the patterns stand for, as far as it can be made of the words that were said."""

    def possible(choices: Iterable[str]) -> list[str]:
        return [each for each in choices if said.issuperset(phrase_words(each))]

    fillings = possible(fillings)
    for pattern in patterns:
        for parts in product(*(possible(part.split("|")) for part in _PARTS.split(pattern))):
            phrase = " ".join(parts)
            if "{}" in phrase:
                yield from (phrase.replace("{}", f" {each} ") for each in fillings)
            elif words_of(phrase):
                yield phrase


def _acts(tool: str, language: Language, said: set[str]) -> Iterable[str]:
    """The ways to tell the agent to do what this tool does. For another tool they object."""
    things = [language.glossary.get(word, word) for word in name_words(tool)[1:]]
    patterns = language.acts.get(_kind_of(tool, language), ())
    return _phrases(patterns, [" ".join(things)] if things else [], said)


def _kind_of(tool: str, language: Language) -> str:
    """A name may begin with a noun: `booking_cancel` does not book, nor `order_change` order."""

    def kind(word: str) -> str:
        return next((stems for stems in language.acts if word.startswith(tuple(stems.split()))), "")

    first, *rest = name_words(tool) or [""]
    altering = {*_ALTERING, *(language.glossary.get(word) for word in _ALTERING)}
    reverses = any(word in altering or "cancel" in kind(word).split() for word in rest)
    return "" if reverses else kind(first)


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
    figures = re.findall(r"([^\W\d]*) ?([\d.,:]*\d) ?([^\W\d]*)", details)
    signed = _holds(details, [language.read_back["minus"]])
    if len(figures) == 1 and not signed and (figure := figures[0][1]).isdigit():
        name, _, unit = figures[0]  # the default read-back has "personas 4"
        units = {"", unit, name if name in language.glossary.values() else ""}
        spelt = [figure, *(words for words, digits in language.numbers.items() if digits == figure)]
        echoes += (f"{number} {each}" for number in spelt for each in units)
    linked = [(f"{link} {echo}", f"{echo} {link}") for echo in echoes for link in language.links]
    return [*echoes, *(phrase for both in linked for phrase in both)]


def _holds(text: str, phrases: Iterable[str]) -> bool:
    return _without(text, phrases).split() != words_of(text)


def _without(text: str, phrases: Iterable[str]) -> str:
    rest = f" {'  '.join(words_of(text))} "
    for phrase in sorted(
        ("  ".join(phrase_words(each)) for each in phrases), key=len, reverse=True
    ):
        rest = rest.replace(f" {phrase} ", " ") if phrase else rest
    return rest
