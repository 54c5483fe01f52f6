"""A grammar of agreement in English, and the signs of an objection."""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import Flag, auto
from functools import cache, partial

from num2words import num2words

_SPELLINGS = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"[’`]", "'"),
        (r"\bma'am\b", "madam"),
        (r"\blet'?s\b", "let us"),
        (r"n't\b|(?<=\bcan)not\b|(?<=\bdo)nt\b", " not"),
        (r"'s\b|(?<=\bthat)s\b", " is"),
        (r"'ll\b", " will"),
        (r"'d\b", " would"),
        (r"'m\b", " am"),
        (r"'re\b", " are"),
        (r"'ve\b", " have"),
        (r"\bo\.?k\b\.?", "okay"),
        (r"\balrighty?\b", "all right"),
        (r"\b([ap])\. ?m\b\.?", r"\1m"),
        (r"(?<=\d)[:.]00\b|(?<=\d),(?=\d{3}\b)", ""),
        (r"\$(\d+(?:\.\d+)?)", r"\1 dollars"),
        (r"£(\d+(?:\.\d+)?)", r"\1 pounds"),
        (r"€(\d+(?:\.\d+)?)", r"\1 euros"),
        (r"\b ?o'?clock\b", ""),
        (r"\b(?:uh[ -]?uh|nuh[ -]?uh|mm-mm)\b", "no"),
        (r"\b(?:uh[ -]?huh|mm?[ -]?hm+)\b", "yes"),
    )
]
_WORD = re.compile(r"\d+(?:[.:]\d+)*|[^\W\d_]+|[^\x00-\x7f\w\s—–“”]")

# The grammar's parts match words that each end in a space. DETAIL stands for a stretch of the
# read-back, THING for one of a read-back that undoes something, and VERB for what the tool does.
_YES = (
    "yes|yeah|yeh|yep|yup|yea|yay|yah|ya|aye|sure thing|for sure|of course|absolutely|definitely"
    "|certainly|exactly|precisely|indeed|totally|affirmative|agreed|deal|confirmed|approved"
    "|you bet|by all means|roger that|one hundred percent"
)
_GOOD = (
    "(?:(?:all|very|just|really|so|quite|absolutely|exactly|totally|perfectly|completely) ){0,2}"
    "(?:good|great|fine|perfect|lovely|excellent|wonderful|brilliant|fantastic|awesome|amazing"
    "|super|helpful|terrific|grand|ideal|cool|nice|okay|right|correct|accurate|acceptable|spot on) "
)
_THAT = "(?:(?:all (?:of )?)?(?:that|this|it) |everything |(?:the|those) details |DETAIL )(?:all )?"
_FOR_ME = "(?:(?:for|to|by|with) (?:me|us) )?"
_WE = "(?:i|we) "
_IT = "(?:it|that|this|that one|them|so|(?:the |my )?(?:DETAIL|THING)) (?:for (?:me|us) )?"
_ACT = (
    f"(?:(?:go (?:right )?(?:ahead|on)|proceed|continue) (?:with {_IT})?|go for it |carry on "
    f"|(?:confirm|approve|agree|accept) |make it (?:so|happen) |set (?:it|that) up "
    f"|(?:do|confirm|approve|accept|take|process|submit|complete|finali[sz]e|go with|VERB) {_IT}"
    "|(?:put|lock|send|run) (?:it|that) (?:through|in) |VERB (?:it |that )(?:in|over|through) "
    "|VERB (?:me|us) (?:in |up |down )?(?:for DETAIL )?)"
)
_WANT = f"{_WE}(?:would like|want|do want) (?:you )?to "


class _Part(Flag):
    YES = auto()
    MILD = auto()  # a yes by itself, but also a nod or a way to close the matter
    POLITE = auto()
    RIDER = auto()  # it needs a plain yes beside it: alone it can decline, or correct


_PHRASES = {
    _Part.YES: (
        f"(?:{_YES}) ",
        f"(?:{_THAT})?(?:sounds?|looks?) (?:{_GOOD}|like a plan ){_FOR_ME}",
        f"{_THAT}(?:is|are|(?:will|would) be) (?!okay|all right|cool){_GOOD}{_FOR_ME}",
        f"{_THAT}(?:is|are|(?:will|would) be) {_GOOD}(?:for|by|with) (?:me|us) ",
        f"(?:{_THAT})?(?:works|suits (?:me|us)|(?:will|would|should) (?:work|do)) "
        f"(?:{_GOOD}|well |perfectly |nicely )?{_FOR_ME}",
        f"that is (?:the one|(?:exactly |just )?what {_WE}(?:want|wanted|need|asked for)) ",
        "you (?:have )?got (?:it|that)(?: right)? |you are (?:right|correct) |please do ",
        f"{_WE}(?:do|am sure|are sure|(?:am|are) (?:happy|good|fine|okay) with that) ",
        f"{_WE}(?:would (?:like|love) that|will take (?:it|that)) ",
        f"{_WE}(?:do )?(?:confirm|approve|agree|accept)(?: it| that)? ",
        f"(?:just |let us |you (?:can|may) |feel free to |{_WANT})?(?:go ahead and )?{_ACT}",
        f"(?:{_WANT}|go ahead and )VERB ",
    ),
    _Part.MILD: (f"(?:sure|why not|all right|okey dokey) |(?!right){_GOOD}{_FOR_ME}",),
    _Part.POLITE: (
        "(?:please|thanks|thank you|many thanks|cheers)(?: (?:very|so) much| a lot| kindly)? ",
        f"(?:{_WE})?(?:really )?appreciate (?:it|that) |much appreciated |if you (?:would|could) ",
        "(?:sir|madam|miss|dear|mate|man|then|now|right|u[hm]+|erm?|oh|ah|well|so|and) ",
        "no (?:problem|worries) ",
    ),
    _Part.RIDER: (
        f"{_THAT}is (?:{_GOOD}|it |everything |the (?:right|correct) [a-z]+ )",
        f"it (?:is|does) |you (?:can|may|should) |{_WE}(?:would|am) ",
        "(?:good)?bye |see you(?: then| soon| there)? |VERB (?:away )?",
        "(?:(?:that|it) is )?(?:(?:back )?on )?(?:the |my |that )?(?:new |right )?DETAIL ",
        "DETAIL it is ",
    ),
}
_GRAMMAR = {part: re.compile("|".join(phrases)) for part, phrases in _PHRASES.items()}
# "I'll do it" keeps the job from the agent, and "it's okay" turns an offer down.
_DECLINES = re.compile(
    r"\b(?:i|we) (?:will|can) do\b|\bam (?:good|fine|okay|all right) (?!with)"
    r"|^(?:oh |um |uh )*it is (?:okay|all right)"
)
_WRY = re.compile(
    r"^(?:yeah right|yeah yeah whatever|oh (?:great|wonderful|brilliant)) (?:thanks )?$"
)
_DOUBT = re.compile(
    r"\b(?:not (?:\w+ )?(?:sure|certain|know|catch|hear|understand|get that)|no idea"
    r"|repeat|(?:say|read) (?:\w+ ){0,3}again|what was that|no problem|no worries"
    r"|why not|if you (?:would|could) (?:please )?$)(?!\w)"
)
_OBJECTION = re.compile(
    r"\b(?:no|nope|nah|not|never|negative|wrong|incorrect|wait|stop|hold|hang on|cancel|forget"
    r"|scratch|nevermind|leave it|but|except|unless|if|only|as long as|provided|instead|rather"
    r"|change|changed|different|other|make (?:it|that)|later|first|before|after)\b"
)
_VALUE = re.compile(
    r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|twenty|thirty"
    r"|forty|fifty|sixty|seventy|eighty|ninety|hundred|thousand|half|\w+day|tomorrow|tonight|next)\b"
)
_QUESTION = re.compile(
    r"\b(?:what|when|where|which|who|why|how|(?:is|does|will|would|can|could|do) "
    r"(?:that|it|this|there|you|i|we))(?: \w+){2,}"
)
_SAME_ACT = (
    "book reserve schedule sign put",
    "pay charge send transfer",
    "order buy place",
    "change update move switch reschedule",
)
UNDOING = {"cancel", "delete", "remove", "close", "stop", "end", "undo"}
_CHANGING = re.compile(
    r"\b(?:move|change|switch|swap|replace|update|(?:up|down)grade"
    r"|re(?:schedule|book|name))"
)
# Said of a read-back, these name nothing in it, or would object to it.
_NO_DETAIL = {"no", "not", "none", "cancel", "stop", "but", "if", "only", "and", "or", "that", "is"}


class Reading:
    """An answer in the light of what was read back."""

    def __init__(self, text: str, tool: str, details: str) -> None:
        known, name = _words(details), _words(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", tool))
        self._undoing = UNDOING.intersection([*name, *known[:3]])
        words = _with_figures(_words(text), known)
        self._plain = _spaced(words)
        self._new = _spaced([word for word in words if word not in known])
        mark = "THING" if self._undoing else "DETAIL"
        verbs = self._undoing or _verbs(name, known)
        # "Change it" may be meant of the read-back, even where that is of a change.
        self._changes, verbs = "change" in verbs, verbs - {"change"}
        self._forms = set(
            _marked(words, partial(_echo, known, _wanted(name, known), name[1:]), verbs, mark)
        )
        self._opens_with_yes = bool(re.match(f"(?:{_YES}|go ahead) ", self._plain))

    @property
    def agrees(self) -> bool:
        # "Cancel it" may be meant of the request as well as of what it would cancel.
        if not (self._opens_with_yes or UNDOING.isdisjoint(self._plain.split())):
            return False
        return not _DECLINES.search(self._plain) and any(map(_parses, self._forms))

    @property
    def wry(self) -> bool:
        return bool(_WRY.match(self._plain))

    @property
    def rhetorical(self) -> bool:
        return self._plain.endswith("why not ") and self._plain != "why not "

    @property
    def objects(self) -> bool:
        """It refuses, corrects, sets a condition or asks something."""
        rest = _DOUBT.sub("", self._plain)
        rest = rest.replace("change ", "") if self._changes else rest
        if self._undoing:  # its reasons are given in words that would object to anything else
            rest = re.sub(
                rf"(?<!not )\b(?:{'|'.join(self._undoing)}|not (?:need|want))\b", "", rest
            )
        asks = rest == self._plain and _QUESTION.search(rest)
        return bool(_OBJECTION.search(rest) or _VALUE.search(self._new) or asks)


def _words(text: str) -> list[str]:
    text = text.casefold()
    for pattern, plain in _SPELLINGS:
        text = pattern.sub(plain, text)
    return _WORD.findall(text)


def _spaced(words: list[str]) -> str:
    return "".join(f"{word} " for word in words)


def _with_figures(words: list[str], known: list[str]) -> list[str]:
    """The read-back's numbers, where the recogniser spelt them out."""
    text = f" {_spaced(words)}"
    numbers = {word for word in known if word.isdecimal() and len(word) < 10}
    for figure in (word for word in known if re.fullmatch(r"\d{1,9}[.:]\d\d", word)):
        halves = " ".join(num2words(int(half)) for half in re.split("[.:]", figure))
        text = text.replace(f" {_spaced(_words(halves))}", f" {figure} ")  # "two thirty"
    for figure in sorted(numbers, key=int, reverse=True):
        spelt = _spaced(_words(num2words(int(figure))))
        for form in (spelt, spelt.replace(" and ", " ")):
            text = text.replace(f" {form}", f" {figure} ")
    return text.split()


def _verbs(name: list[str], known: list[str]) -> set[str]:
    acts = [act.split() for act in _SAME_ACT]
    alike = [act for act in acts if any(word.startswith(tuple(act)) for word in name)]
    said = {word for word in known[:3] if any(word in act for act in acts)}  # "I will move..."
    return {*name[:2], *said, *(verb for act in alike for verb in act)}


def _wanted(name: list[str], known: list[str]) -> Sequence[int]:
    """Where an echo may begin. When one thing gives way to another, the first is an objection."""
    given_up, wanted = False, []
    for at, word in enumerate(known):
        given_up &= word not in ("to", "new")
        wanted += [] if given_up or known[at - 1] == "minus" else [at]
        given_up |= word in ("from", "old", "current", "instead")
    days = {word for word in known if word.endswith("day")}
    changes = len(days) > 1 or _CHANGING.search(_spaced([*name, *known]))
    if len(wanted) < len(known) or not changes:
        return wanted
    turns = [at for at, word in enumerate(known) if word in ("to", "new") and at > 1]
    return range(turns[-1], len(known)) if turns else ()


def _marked(
    words: list[str], echo: Callable[[list[str]], int], verbs: set[str], mark: str
) -> Iterator[str]:
    """The answer as it is, and with the tool's verbs and stretches of the read-back marked."""
    yield _spaced(words)
    for own in (verbs, set()):
        marked, at = [], 0
        while at < len(words):
            size = 0 if words[at] in own else echo(words[at:])
            marked.append(mark if size else "VERB" if words[at] in verbs else words[at])
            at += size or 1
        yield _spaced(marked)


def _echo(known: list[str], starts: Sequence[int], nouns: list[str], words: list[str]) -> int:
    """How many of the first words repeat the read-back, or name what the tool acts on."""
    best = int(words[0] in nouns)
    for start in starts if words[0] not in _NO_DETAIL else ():
        pairs = enumerate(zip(words, known[start:], strict=False))
        size = next((n for n, (a, b) in pairs if a != b), min(len(words), len(known) - start))
        best = max(best, size)
    if best == 1 and words[0].isdigit() and sum(word[0].isdigit() for word in known) > 1:
        return 0  # it may be meant in place of another number
    return best if best and _names_something(words[:best]) else 0


def _names_something(words: list[str]) -> bool:
    small = {
        "to",
        "the",
        "a",
        "an",
        "for",
        "of",
        "on",
        "at",
        "in",
        "with",
        "it",
        "you",
        "i",
        "your",
    }
    return words[-1] not in small | _NO_DETAIL | {"confirm", "from", "yes", "will"}


def _parses(text: str) -> bool:
    """Whether it is made of the grammar's phrases alone, and they add up to a yes."""
    # A last "and" promises more, and two stretches can add up to something new: "4" and "PM".
    if re.search(r"\b(?:well|so|and) $|DETAIL DETAIL", text.replace("do so ", "do it ")):
        return False
    edges = [match.end() for match in re.finditer(" ", text)]

    @cache
    def rest(start: int, found: _Part) -> bool:
        if start == len(text):
            return _Part.YES in found or (_Part.MILD in found and _Part.RIDER not in found)
        return any(
            pattern.fullmatch(text, start, end) and rest(end, found | part)
            for end in edges
            for part, pattern in _GRAMMAR.items()
            if end > start
        )

    return rest(0, _Part(0))
