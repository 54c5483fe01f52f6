"""A grammar of agreement in English, and the signs of an objection."""

import re
from collections.abc import Iterator
from functools import cache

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
        (r"\b(?:uh[ -]?uh|nuh[ -]?uh|mm-mm)\b", "no"),
        (r"\b(?:uh[ -]?huh|mm?[ -]?hm+)\b", "yes"),
    )
]
_WORD = re.compile(r"\d+(?:[.:]\d+)*|[^\W\d_]+|[^\x00-\x7f\w\s—–“”]")

# The grammar's parts match words that each end in a space. DETAIL stands for a stretch of the
# read-back, and VERB for a verb that names what the tool does.
_YES = (
    "yes|yeah|yeh|yep|yup|yea|yay|yah|ya|aye|okay|okey dokey|sure|sure thing|for sure|of course"
    "|absolutely|definitely|certainly|exactly|precisely|indeed|totally|affirmative|agreed|deal"
    "|confirmed|approved|all right|you bet|by all means|why not|roger that|one hundred percent"
)
_GOOD = (
    "(?:(?:all|very|just|really|so|quite|absolutely|exactly|totally|perfectly|completely) ){0,2}"
    "(?:good|great|fine|perfect|lovely|excellent|wonderful|brilliant|fantastic|awesome|amazing"
    "|super|terrific|grand|ideal|cool|nice|okay|right|correct|accurate|acceptable|spot on) "
)
_THAT = "(?:(?:all (?:of )?)?(?:that|this|it) |everything |(?:the|those) details |DETAIL )(?:all )?"
_FOR_ME = "(?:(?:for|to|by|with) (?:me|us) )?"
_WE = "(?:i|we) "
_ACT = (
    "(?:go (?:right )?(?:ahead|on)(?: with (?:it|that|DETAIL))? |go for it |carry on |make it so "
    "|(?:proceed|continue)(?: with (?:it|that|DETAIL))? |(?:confirm|approve|agree|accept) "
    "|(?:do|confirm|approve|accept|take|process|submit|complete|finali[sz]e|go with|VERB) "
    "(?:it|that|this|that one|so|(?:the |my )?DETAIL) (?:for (?:me|us) )?"
    "|(?:put|lock|send) (?:it|that) (?:through|in) |set (?:it|that) up "
    "|VERB (?:me|us) (?:in |up |down )?(?:for DETAIL )?)"
)
_AGREES = [
    re.compile(pattern)
    for pattern in (
        f"(?:{_YES}) ",
        f"(?:{_THAT})?(?:sounds?|looks?) (?:{_GOOD}|like a plan ){_FOR_ME}",
        f"{_THAT}(?:is|are|(?:will|would) be) (?!okay|all right|cool){_GOOD}{_FOR_ME}",
        f"{_THAT}(?:is|are|(?:will|would) be) {_GOOD}(?:for|by|with) (?:me|us) ",
        f"(?:{_THAT})?(?:works|suits (?:me|us)|(?:will|would) (?:work|do)) "
        f"(?:{_GOOD}|well |perfectly |nicely )?{_FOR_ME}",
        f"(?!right){_GOOD}{_FOR_ME}",
        f"that is (?:the one|(?:exactly |just )?what {_WE}(?:want|wanted|need|asked for)) ",
        "you (?:have )?got (?:it|that)(?: right)? |you are (?:right|correct) |please do ",
        f"{_WE}(?:do|am sure|are sure|(?:am|are) (?:happy|good|fine|okay) with that) ",
        f"{_WE}would (?:like|love) that ",
        f"(?:just |let us |you (?:can|may) |feel free to |{_WE}(?:will |do )?"
        f"|{_WE}(?:would like|want) (?:you )?to |(?:am|are) happy to )?(?:go ahead and )?{_ACT}",
    )
]
# These go with a yes. Alone they are a courtesy, a way to decline, or a nod.
_HARMLESS = [
    re.compile(pattern)
    for pattern in (
        "(?:please|thanks|thank you|many thanks|cheers)(?: (?:very|so) much| a lot| kindly)? ",
        f"(?:{_WE})?(?:really )?appreciate (?:it|that) |much appreciated |if you would ",
        "(?:sir|madam|miss|dear|mate|then|now|right|u[hm]+|erm?|oh|ah) ",
        "no (?:problem|worries) |(?:good)?bye ",
        f"{_THAT}is (?:{_GOOD}|it )|it is |you (?:can|may|should) |please do |{_WE}would ",
        "VERB (?:away )?|(?:the |my )?DETAIL (?:it is )?",
    )
]
_WRY = re.compile(r"^(?:yeah right|yeah yeah whatever|oh (?:great|perfect|wonderful|brilliant)) $")
_DOUBT = re.compile(
    r"\b(?:not (?:\w+ )?(?:sure|certain|know|catch|hear|understand|get that)|no idea"
    r"|repeat|(?:say|read) (?:\w+ ){0,3}again|what was that|no problem|no worries|why not)\b"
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
_SAME_ACT = ("book reserve schedule sign put", "pay charge send transfer", "order buy place")
_UNDOING = {"cancel", "delete", "remove", "close", "stop", "end", "undo"}
# Said of a read-back, these name nothing in it, or would object to it.
_NO_DETAIL = {"no", "not", "none", "cancel", "stop", "but", "if", "only", "and", "or", "that", "is"}


class Reading:
    """An answer in the light of what was read back."""

    def __init__(self, text: str, tool: str, details: str) -> None:
        known = _words(details)
        verbs = _verbs(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", tool))
        self._plain = _spaced(_with_figures(_words(text), known))
        self._forms = set(_marked(self._plain.split(), known, verbs))
        self._new = _spaced([word for word in self._plain.split() if word not in known])
        # "Cancel it" may be meant of the request as well as of what it would cancel.
        self._undoes = not _UNDOING.isdisjoint(self._plain.split())

    @property
    def agrees(self) -> bool:
        if self._undoes and not re.search(r"\b(?:yes|yeah|yep|yup|go ahead)\b", self._plain):
            return False
        return any(_parses(form) for form in self._forms)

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
    for figure in sorted(numbers, key=int, reverse=True):
        spelt = _spaced(_words(num2words(int(figure))))
        for form in (spelt, spelt.replace(" and ", " ")):
            text = text.replace(f" {form}", f" {figure} ")
    return text.split()


def _verbs(tool: str) -> set[str]:
    name = _words(tool)
    if undoing := _UNDOING.intersection(name):
        return undoing
    acts = [act.split() for act in _SAME_ACT]
    alike = [act for act in acts if any(word.startswith(tuple(act)) for word in name)]
    return {*name[:1], *(verb for act in alike for verb in act)}


def _marked(words: list[str], known: list[str], verbs: set[str]) -> Iterator[str]:
    """The answer as it is, and with the tool's verbs and stretches of the read-back marked."""
    yield _spaced(words)
    for own in (verbs, set()):
        marked, at = [], 0
        while at < len(words):
            size = 0 if words[at] in own else _echo(words[at:], known)
            marked.append("DETAIL" if size else "VERB" if words[at] in verbs else words[at])
            at += size or 1
        yield _spaced(marked)


def _echo(words: list[str], known: list[str]) -> int:
    """How many of the first words repeat the read-back. What it moves away from is no echo."""
    best = 0
    for start in range(len(known)):
        pairs = enumerate(zip(words, known[start:], strict=False))
        size = next((n for n, (a, b) in pairs if a != b), min(len(words), len(known) - start))
        if known[start - 1 : start] not in (["from"], ["minus"]) and words[0] not in _NO_DETAIL:
            best = max(best, size)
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
    """Whether it is nothing but agreement and what is harmless, with some of the former."""
    edges = [match.end() for match in re.finditer(" ", text)]

    @cache
    def rest(start: int, agreed: bool) -> bool:
        if start == len(text):
            return agreed
        for end in (edge for edge in edges if edge > start):
            if any(p.fullmatch(text, start, end) for p in _AGREES) and rest(end, True):
                return True
            if _is_harmless(text, start, end) and rest(end, agreed):
                return True
        return False

    return rest(0, False)


def _is_harmless(text: str, start: int, end: int) -> bool:
    part, after = text[start:end], text[end:]
    if part in ("well ", "so ", "and "):
        return bool(after)  # at the end, it promises more
    if part.endswith("DETAIL ") and after.startswith("DETAIL "):
        return False  # two stretches can be joined into something else, such as "4" and "PM"
    return any(pattern.fullmatch(part) for pattern in _HARMLESS)
