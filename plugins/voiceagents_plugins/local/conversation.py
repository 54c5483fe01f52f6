"""What a request shows to have been said and done, for the checks on a small model."""

import re

from num2words import num2words

from voiceagents import ChatMessage, ChatRequest, ToolCall, ToolResult

SHORTEST_RUN = 4  # characters that are unlikely to turn up by chance across words
_OTHER_LANGUAGE = re.compile(r"^Answer in (?!English)(?:[A-Z]|the language)", re.MULTILINE)
_FAREWELL = re.compile(
    r"\b(?:(?:good ?)?bye|good ?night|see you|take care|cheers|hang up|end (?:the|this) call"
    r"|have an? \w+ (?:day|evening|night|weekend|one)|nothing (?:else|more)|(?:got|have|need) to go"
    r"|(?:that's|that is|be) (?:all|it|everything)|(?:I'm|we're) (?:done|all set)|no,? thank\w*)\b",
    re.IGNORECASE,
)
_REQUEST = re.compile(r"\b(?:(?:can|could|would|will) (?:you|I)|my|please)\b", re.IGNORECASE)
_INQUIRY = re.compile(
    r"(?:^|[.,!] )(?:wh(?:at|y|o|en|ere|ich)|how|tell me|explain|describe)\b(?! about)"
    r"|\btell me about\b",
    re.IGNORECASE,
)
# What comes before a verb that is no request: "don't lock", "what if I cancel", "I already paid".
_NOT_ASKED = re.compile(
    r"(?:(?<!why )\b(?:don't|do not|never|no need|no longer)(?: want| need| have)?(?: you)?(?: to)?"
    r"|\bwhat (?:\w+ ){0,2}if (?:I|we)|\b(?:I|we)(?:'ve| have)? already) (\w+)",
    re.IGNORECASE,
)
_NO_TOPIC = {"what", "when", "where", "which", "that", "this", "with", "have", "your", "there"}
_TODAY = re.compile(r"^Today is .*", re.MULTILINE)


def words(text: str) -> list[str]:
    """Also those of `snake_case` and `camelCase`, and with digits apart from letters."""
    return re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def stem(word: str) -> str:
    """What the regular forms of an English word have in common."""
    return re.sub(r"(.)\1$", r"\1", re.sub(r"(?<=...)(?:ing|ed|es|e|(?<!s)s)$", "", word))


def stems(text: str) -> set[str]:
    return set(map(stem, words(text)))


def has_phrase(text: str, phrase: str) -> bool:
    return f" {' '.join(words(phrase))} " in f" {' '.join(words(text))} "


class Conversation:
    def __init__(self, request: ChatRequest) -> None:
        made = {item.id: item for item in request.chat if isinstance(item, ToolCall)}
        self.calls: list[tuple[ToolCall, ToolResult]] = []
        self.calls_this_turn: list[tuple[ToolCall, ToolResult]] = []
        self.notes: list[str] = []
        """Instructions and guidance."""
        self.turns: list[str] = []
        """The caller's."""
        self.asked = False
        """The agent's last words were a question, and not its greeting."""
        for item in request.chat:
            if isinstance(item, ToolResult) and item.call_id in made:
                self.calls.append((made[item.call_id], item))
                self.calls_this_turn.append(self.calls[-1])
            elif isinstance(item, ChatMessage) and item.role == "user":
                self.turns.append(item.text)
                self.calls_this_turn = []
            elif isinstance(item, ChatMessage) and item.role == "system":
                self.notes.append(item.text)
            elif isinstance(item, ChatMessage):
                self.asked = bool(self.turns) and "?" in item.text
        self.latest = " ".join(self.turns[-1:]).replace("\u2019", "'")
        results = [result.output for _, result in self.calls]
        self._said = words(" ".join([*self.turns, *results]))
        notes = " ".join(self.notes)
        # The date is in every prompt, so it is a small model's first guess at any date.
        if {"today", "tonight", "tomorrow"}.isdisjoint(self._said):
            notes = _TODAY.sub("", notes)
        self._given = words(notes) + self._said
        arguments = (call.arguments for call, _ in self.calls)
        dated = re.sub(r"\d{4}-\d\d-\d\d", "", " ".join(self.notes))
        self._known = " ".join([dated, *self.turns, *results, *arguments]).replace(
            "noon", "noon 12"
        )

    def has_number(self, number: int) -> bool:
        """In figures or in words, anywhere but in what the model itself has said."""
        figures = re.findall(r"\d+", re.sub(r"(?<=\d),(?=\d{3})", "", self._known))
        if str(number) in (figure.lstrip("0") or "0" for figure in figures):
            return True
        spelt = num2words(number).removeprefix("one ") if number < 10**9 else str(number)
        return has_phrase(self._known.replace(" and ", " "), spelt.replace(" and ", " "))

    @property
    def may_be_over(self) -> bool:
        """The caller has taken leave, as far as English words can tell."""
        return bool(_FAREWELL.search(self.latest)) and not self.latest.endswith("?")

    @property
    def inquires(self) -> bool:
        """The caller wants to be told something, and asks for no deed."""
        return bool(_INQUIRY.search(self.latest)) and not _REQUEST.search(self.latest)

    @property
    def asks_about_notes(self) -> bool:
        """The caller asks for a fact, and a word of theirs is in the instructions or guidance."""
        if self.calls_this_turn or not self.latest.endswith("?") or _REQUEST.search(self.latest):
            return False
        return self.asks_about(" ".join(self.notes))

    def asks_about(self, text: str) -> bool:
        topics = {word for word in words(self.latest) if len(word) >= SHORTEST_RUN}
        return not stems(text).isdisjoint(map(stem, topics - _NO_TOPIC))

    def declines(self, tool: str) -> bool:
        """The caller uses the verb that this name begins with, but never to ask for the deed."""
        verb = stem("".join(words(tool)[:1]))
        named = stems(" ".join(_NOT_ASKED.findall(self.latest)))
        return verb in named - stems(_NOT_ASKED.sub("", self.latest))

    @property
    def in_english(self) -> bool:
        return not any(map(_OTHER_LANGUAGE.search, self.notes))

    def spells(self, phrase: str) -> bool:
        """Whether the caller or a tool has said these very words."""
        return has_phrase(" ".join(self._said), phrase)

    def rewords(self, text: str) -> bool:
        """Whether it only puts the words of the caller's latest turn in another order or form."""
        return len(words(text)) > 1 and stems(text) <= stems(self.latest)

    def touches(self, text: str, besides: str = "") -> bool:
        """Whether it shares a word of some length with what the caller or a tool has said."""
        shared = set(words(text)).intersection(self._said).difference(words(besides))
        return any(len(word) >= SHORTEST_RUN for word in shared)

    def gives(self, value: str) -> bool:
        """Whether the caller, a tool or the instructions have it, however it is spaced."""
        wanted = "".join(words(value))
        return wanted in ("".join(self._given) if len(wanted) >= SHORTEST_RUN else self._given)
