"""Finds where a small model says, in English, more than the conversation shows.

Such a model answers "Cancel my order" with "Your order has been cancelled" and calls nothing.
Asked for a time or a price that it was never told, it makes one up.
"""

import re

from num2words import num2words

from voiceagents import ChatRequest
from voiceagents_plugins.local.conversation import Conversation, has_phrase, stem, stems, words

CANNOT = "Sorry, I can't do that."
NOT_YET = "I have not done that yet."
FAILED = "Sorry, that did not go through."
UNKNOWN = "Sorry, I don't have that information."
UNSURE = "Sorry, I can't confirm that."

_PAST = (
    r"(?:\w+[^e\W]ed|sent|set|made|put|done|paid|taken|took|found|left|sold|bought|told|written|wrote"
    r"|given|gave|frozen|froze|reset|shut|held|kept|built|begun)"
)
_ADVERBS = r"(?: (?:just|now|already|also|all|\w+ly|gone ahead and|go ahead and))*"
_NO_DEED = (
    r"(?:be|need|have|help|assist|do|try|know|wait|ask|require|explain|tell|say|think|see|hold"
    r"|miss|want|wonder|hope|hoping|feel|speak|talk|listen|hear|work|look(?:ing)? forward"
    r"|having|repeat|clarify|understand|misunderstood|mention|notice|not|never|only|love|like"
    r"|open|close|closing|calling (?:about|from|because|to|on behalf))"
)
_STATE = r"(?:interest|locat|clos|allow|concern|worri|call|bas|us|requir|expect|suppos|advis)ed"
_CLAIMS = re.compile(
    rf"\b(?:I|we)(?:'ve| have)?{_ADVERBS} (?!{_NO_DEED}(?:e?d)?\b)({_PAST})\b"
    rf"|\b(?:I'm|I am|we're|we are){_ADVERBS} (?!{_NO_DEED}(?:ing)?\b|going\b)(\w+ing)\b"
    rf"|\b(?:I'll|I will|we'll|we will|let me|I'm going to){_ADVERBS}+ (?!{_NO_DEED}\b)(\w+)"
    rf"|(?:\b(?:has|have)|'s|'ve){_ADVERBS} been{_ADVERBS} ({_PAST})\b"
    rf"|\b(?:your [\w ]+? (?:is|are|was|were|will be)|you're|you are|(?:it|that)(?:'s| is))"
    rf"{_ADVERBS}(?: being)? (?!{_STATE})({_PAST})\b"
    rf"|\b(?:is|are) now ({_PAST}|on|off)\b"
    rf"|\b(?:is|are) on (?:its|the|their) (way)\b"
    rf"|^\W*((?-i:Done|All set|Booked|Transferring|Connecting|Playing|Sending))\b",
    re.IGNORECASE,
)
_PROMISE = 3  # the group of "I will"
_CONDITION = re.compile(r"\b(?:if|once|when|whether|after|before|until|so that)\b", re.IGNORECASE)
_TO_THE_CALLER = re.compile(r"\b(?:you|your|it|that)\b", re.IGNORECASE)
_HOURS = {num2words(hour): hour for hour in range(1, 13)}
_TIME = re.compile(
    rf"\b(\d\d?|{'|'.join(_HOURS)})(?::(\d\d)|(?= ?[ap]\.?m\b| o'clock))", re.IGNORECASE
)
_PRICE = re.compile(r"[$€£](\d[\d,]*)|\b(\d[\d,]*)(?:\.\d+)? (?:dollar|euro|pound)")
_WEIGHT = re.compile(r"\b(?:weigh|heavy|kilo|kg|gram|ounce|stone|ton)", re.IGNORECASE)
CLAUSE_END = re.compile(r"(?:(?<!\d)[,.:]|[;!?\n])\W*$")


class Claims:
    def __init__(self, request: ChatRequest) -> None:
        self._tools = request.tools
        self._conversation = Conversation(request)

    def correction(self, clause: str) -> str | None:
        """What to say in place of a clause that claims more than the conversation shows."""
        clause = clause.replace("\u2019", "'")
        if "?" not in clause and not self._knows_figures(clause):
            return UNKNOWN
        claim = _CLAIMS.search(clause)
        if not claim or "?" in clause or _CONDITION.search(clause[: claim.start()]):
            return None
        if not (self._tools or _TO_THE_CALLER.search(clause)):
            return None  # an agent with no tools may be telling a story
        conversation, verb = self._conversation, claim[claim.lastindex or 0]
        is_promise = claim.lastindex == _PROMISE
        done = [(call, result) for call, result in conversation.calls if not result.is_error]
        shown = " ".join(f"{call.name} {call.arguments} {result.output}" for call, result in done)
        has_tool = any(_has(" ".join(words(tool.name)[:1]), verb) for tool in self._tools)
        if conversation.inquires and not (has_tool or is_promise):
            return None  # "It is made of flour" tells of no deed
        if outcomes := [result.is_error for _, result in conversation.calls_this_turn]:
            if all(outcomes):
                told = " ".join(result.output for _, result in conversation.calls_this_turn)
                return None if has_phrase(told, claim[0]) else FAILED
            return NOT_YET if has_tool and not _has(shown, verb) else None
        if has_phrase(" ".join(conversation.notes), verb) and not has_tool:
            return None
        if _has(shown, verb) and not self._is_about_news(clause, shown):
            return None
        return NOT_YET if has_tool else UNSURE if done else CANNOT

    def _knows_figures(self, clause: str) -> bool:
        has = self._conversation.has_number
        for hour, minutes in _TIME.findall(clause):
            number = _HOURS.get(hour.lower()) or int(hour)
            if not (has(number % 12 or 12) or has(number % 12 + 12) or has(number)):
                return False
            if int(minutes or 0) not in (0, 15, 30, 45) and not has(int(minutes)):
                return False  # the quarters have other names
        if _WEIGHT.search(f"{self._conversation.latest} {clause}"):
            clause = clause.replace("pound", "")
        prices = (int("".join(price).replace(",", "")) for price in _PRICE.findall(clause))
        return all(has(price) or self._is_multiple(price) for price in prices)

    def _is_multiple(self, price: int) -> bool:
        """As for two tickets, when the price of one is known."""
        has = self._conversation.has_number
        return any(
            not price % count and has(count) and has(price // count) for count in range(2, 13)
        )

    def _is_about_news(self, clause: str, shown: str) -> bool:
        """It names something that the caller has only now brought up."""
        *earlier, latest = self._conversation.turns or [""]
        new = set(words(latest)) - set(words(" ".join([*earlier, shown])))
        return any(len(word) > 4 or word.isdigit() for word in new & set(words(clause)))


def _has(text: str, verb: str) -> bool:
    """In any of its regular forms."""
    return stem(verb.casefold()) in stems(text)
