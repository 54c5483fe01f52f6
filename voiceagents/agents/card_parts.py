"""Which digits of a caller's turn may be part of a card number.

A few digits cannot be known for a card's, so they are withheld unless something shows them to be
another kind of number. The words listed here mostly let numbers by: a missing one costs a question.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from voiceagents.characters import UNSPACED
from voiceagents.chat import ChatMessage
from voiceagents.english_words import MONTHS
from voiceagents.languages.numbers import NumberReader, Run

CARD_MASK = "[card number]"
SHORTEST_CARD = 14
REMEMBERED = 10  # of the agent's replies, after which a card is no longer the subject
ISSUER = re.compile(r"2(?:[2-7]|$)|[3-6]")

_ANY = 13  # as `Context.asked`: one turn of any length, or several of up to this many digits
_NEAR = 60  # characters on either side of a number that may say what it is
_PART_MASK = re.compile(r"\[possible card digits: (x+)\]")


def _pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_CARD = _pattern(
    r"\b(?:\w*card|visa|amex|american express|debit|long number|(?:16|sixteen).digits?"
    r"|(?:cc|credit|discover|diners|maestro|jcb) number"
    r"|tarjeta|carte|\w*karte\w*|carta|cartão|\w*kaart\w*)s?\b|कार्ड|[用行记記]卡|卡[号號]"
)
_PAYING = _pattern(r"\bpay(?:ing|ments?)?\b")
_CODE = (
    r"(?:security code|cvv|cvc|código de segur(?:idad|ança)|code de sécurité|cryptogramme"
    r"|sicherheitscode|prüf(?:nummer|ziffer))"
)
_ON_CARD = _pattern(rf"\b(?:expir\w+|{_CODE})\b")
_THING = (
    r"(?:order|booking|reservation|confirmation|invoice|ticket|policy|claim|case|flight|room"
    r"|suite|apartment|unit|floor|option|party)"
)
_PLACE = r"(?:first|second|third|fourth|next|last|final|other|remaining)"
_KIND = (
    r"(?:(?:tele)?phone|mobile|reference|extension|zip|postcode|address|pin|code|id|year|date"
    r"|birth(?:day)?|age|price|amount|total|budget|balance|quantity|size"
    rf"|(?:my|your|the) (?!{_PLACE}|full|whole|entire|complete|same|long|credit|pay|\w*card)"
    r"[^\W\d]+ number)"
)
_MONTH = rf"(?:{'|'.join(MONTHS)})"
_CALL_ME = r"(?:call|reach|text) (?:me|us) (?:back )?(?:on|at)"
_TAIL = r"(?:last (?:four|4)(?: digits)?|end(?:s|ing)(?: in| with)?)"
_IS = r"(?:[ :#,.-]|['’]s|\b(?:number|no|is|was|are|of|it|that|would|be|about|u[hm]+)\b)*$"

# What a number's own words say of it.
_LABEL = _pattern(rf"\b(?:{_KIND}|{_THING}|{_MONTH}|born in|{_CALL_ME}){_IS}|[$€£¥₹+] ?$")
_MONEY_VERB = _pattern(r"\b(?:pay|paid|costs?|owe|charged(?: me)?|refund|transfer|send) ?$")
_TAIL_LABEL = _pattern(rf"\b{_TAIL}{_IS}")
_CODE_LABEL = _pattern(rf"(?:\b{_CODE}|安全[码碼])(?: ?(?:est?|c.est|ist|lautet|é|是))?{_IS}")
_UNIT = _pattern(
    r" ?[%$€£]|(?:st|nd|rd|th)\b|[ -]?(?:[ap]\.?m|o.clock|dollar|euro|pound|cent|buck|percent"
    rf"|people|person|guest|adult|night|minute|hour|day|week|month|year|mile|of us|{_MONTH})s?\b"
    r"| (?:[^\W\d]+ ){1,2}(?:street|road|avenue|lane|drive|boulevard)\b"
)
_PREPOSITION = _pattern(r"\b(?:for|at|around|about|until|of) $")
_GROUP_SIZE = _pattern(r" (?:more )?(?:digits|numbers)\b")
_GROUP_NAMED = _pattern(rf"\bthe {_PLACE} \w+ (?:are|is|were)\b")
_YEAR = _pattern(r"\b(?:19\d\d|20[0-3]\d|nineteen \w+ty)\b")
_PRICE = _pattern(r"\d+\.\d\d")
_WRITTEN = _pattern(
    r"(?:[01]?\d|2[0-3]):[0-5]\d|\d\d?/\d\d?(?:/\d{2,4})?|\d{4}-\d\d-\d\d"  # times and dates
)
_AMOUNT = _pattern(r"\d+\.\d\d?|\d{1,3}(?:,\d{3})+(?:\.\d\d)?|\d+00|.*(?:hundred|thousand).*")
_PHONE_GROUPS = ([3, 4], [3, 3, 4])
_MY_NUMBER = _pattern(rf"\bmy number{_IS}")
_FILLER = _pattern(
    r"u[hm]+|erm?|hm+|ok(?:ay)?|yes|yeah|yep|no|sure|right|alright|so|well|and|then|now|it|its|s"
    r"|is|are|that|the|my|numbers?|digits?|first|next|last|part|group|starts?|begins?|with|here"
    r"|goes|we|go|sorry|wait|hang|hold|on|let|me|see|got|please|thanks|for|to|followed|by|hi|hello"
    r"|did|do|you|get|i|think|believe|ready|again|just"
)
_WORD = re.compile(r"[^\W\d_]+")
_NEXT_WORD = re.compile(rf"(?:[ -]|(?=[{UNSPACED}]))([^\W\d_]+)")

# What the agent's words say of the answer.
_SENTENCE = re.compile(r"[^.?!。？！।]+[.?!。？！।]*")
_REQUEST = _pattern(r"[?？]|\b(?:please|tell|give|enter|say|read|need|what)\b")
_GUESS = _pattern(r"^\W*(?:is|was|are|were) (?:that|this|it|those|these)\b")
_MEASURE = _pattern(
    r"\bhow (?:many|much|old)\b(?! (?:more )?digits)|\b(?:what|which) (?:time|day|year|amount)\b"
    r"|\bwhen (?:is|was|were|do|did|does|would|will|should)\b"
    r"|\bnumber of (?!digits)\w+(?:s|le|ren)\b|\b(?:rate|scale)\b"
)
_KIND_ASKED = _pattern(
    rf"\b{_KIND}\b(?! (?:is|was|comes|will) [^?])|\b(?:which|what) {_THING}|\b{_THING} number"
    r"|\bnumber\b.{,20}\b(?:call|reach|text)\b|\b(?:where|how)\b.{,20}\b(?:reach|contact) you\b"
)
_POSTCODE_ASKED = _pattern(r"\b(?:zip|post(?:al)?) ?code (?:for|on|of|\w+ with)\b")
_FACT_ASKED = _pattern(r"\bwhat(?:['’]s| is| was) (?:the|your)\b")
_TAIL_ASKED = _pattern(rf"\b{_TAIL}\b")
_MENU = _pattern(
    r"(?:\b(?:press|dial|say|choose)|\d,? or) (?:\d\d?|one|two)\b(?! (?:digit|number|at a time))"
)
_NEW_SUBJECT = _pattern(r"\b(?:help|assist|do for|else)\b")
_GO_ON = _pattern(
    rf"\b(?:{_PLACE}|numbers?|digits?|group|pair|ready|ahead|go on|continue|rest|more|after|then"
    r"|follow\w*|repeat|again|there|that|it)\b|^\W*\w*\W*$"
)
_WHICH = _pattern(r"\b(?:what|which|how|where)\b")


def mask(digits: int) -> str:
    """It shows the model, and later checks, how many digits have come."""
    return CARD_MASK if digits >= SHORTEST_CARD else f"[possible card digits: {'x' * digits}]"


@dataclass(frozen=True)
class Context:
    """What the conversation so far says of the next number."""

    reader: NumberReader
    withheld: int = 0
    """Digits of a number that is still being given."""
    card: bool = False
    """A card has lately been spoken of, or given."""
    named: bool = False
    """It was spoken of in words, and not only guessed at from digits."""
    asked: int = 0
    """The most digits that an answer to the agent's question about something else may have."""
    keys: frozenset[str] = frozenset()
    """Those that the agent has just offered."""

    def after(self, message: ChatMessage) -> "Context":
        if message.role == "assistant":
            return self._after_agent(message.text)
        parts = sum(len(part) for part in _PART_MASK.findall(message.text))
        card = self.card or bool(parts or _CARD.search(message.text))
        given = sum(len(run.digits) for run in self.reader.runs_in(message.text))
        withheld = 0 if CARD_MASK in message.text else self.withheld + parts
        # A phone number may take several turns, but a short answer is over once it is given.
        asked = self.asked - given if not given or self.asked - given >= 7 else 0
        named = self.named or bool(_CARD.search(_PART_MASK.sub("", message.text)))
        if _CARD.search(message.text):
            return Context(self.reader, withheld, card, named)
        keys = frozenset() if given else self.keys
        return Context(self.reader, withheld, card, named, asked, keys)

    def awaits(self, number: "_Number") -> bool:
        """The agent may move on while the caller goes on reading a card in fours."""
        midway = self.named and self.withheld in (4, 8, 12) and len(number.digits) in (4, 8, 12)
        return midway and not (_WRITTEN.fullmatch(number.said) or _YEAR.search(number.said))

    def _after_agent(self, text: str) -> "Context":
        named = self.named or bool(_CARD.search(text))
        card = self.card or named or bool(_PAYING.search(text))
        offered = (key for run in self.reader.runs_in(text) for key in run.groups if len(key) <= 2)
        keys = frozenset(offered if _MENU.search(text) else ())
        context = replace(self, card=card, named=named, keys=keys)
        sizes = [context._answer_to(sentence) for sentence in _SENTENCE.findall(text)]
        if asked := [size for size in sizes if size is not None]:
            return replace(context, asked=asked[-1] if all(asked) else 0)
        only_nods = len(text.split()) <= 8 and not _CARD.search(text)
        return context if only_nods else replace(context, asked=0)

    def _answer_to(self, sentence: str) -> int | None:
        """`asked` after this sentence of the agent's. None if it asks for nothing new."""
        if not _REQUEST.search(sentence):
            return None
        # A model that is shown withheld digits may well guess at what they are.
        if (self.card and _GUESS.search(sentence)) or (self.withheld and " or " in sentence):
            return 0
        if _TAIL_ASKED.search(sentence) and not self.withheld:
            return 4
        named = _CARD.search(sentence) or (self.card and _ON_CARD.search(sentence))
        if _MEASURE.search(sentence):
            return 4 if named else 8
        if named:
            return 5 if _POSTCODE_ASKED.search(sentence) and " and " not in sentence else 0
        if _KIND_ASKED.search(sentence):
            return _ANY
        if _NEW_SUBJECT.search(sentence) or _PAYING.search(sentence):
            return 0
        if _GO_ON.search(sentence) or not sentence.rstrip().endswith(("?", "？")):
            return None
        if not self.card:
            return 6 if _FACT_ASKED.search(sentence) else 3
        return 2 if _WHICH.search(sentence) else 0


def parts_of(text: str, context: Context) -> Iterator[tuple[int, int, str]]:
    """The start, end and mask of each number in a turn that is to be withheld."""
    numbers, plain = list(_numbers(text, context.reader)), _PART_MASK.sub("", text)
    digits, named = "".join(number.digits for number in numbers), bool(_CARD.search(plain))
    answers = context.asked == _ANY or len(digits) <= context.asked
    if digits in context.keys or (answers and not (named or any(map(context.awaits, numbers)))):
        return
    withheld = context.withheld + sum(map(len, _PART_MASK.findall(text)))
    card = context.card or named or bool(_PAYING.search(plain))
    for number in numbers:
        if number.may_be_part(card=card, begun=withheld > 0):
            withheld += len(number.digits)
            # Most cards have 16 digits, so the model is not told of a whole one at 14.
            hidden = CARD_MASK if withheld > SHORTEST_CARD else mask(len(number.digits))
            yield number.run.start, number.run.end, hidden


def may_go_on(text: str, reader: NumberReader) -> bool:
    """Whether more words, or a turn that is not yet in history, could make a number a card's."""
    return bool(_PART_MASK.search(text)) or any(
        (len(number.digits) >= 4 and number.run.is_last)
        or number.may_be_part(card=True, begun=False)
        for number in _numbers(text, reader)
    )


@dataclass(frozen=True)
class _Number:
    """A run of digits, with the words around it."""

    run: Run
    said: str
    before: str
    after: str
    leads: bool
    """Nothing but fillers and other numbers came before it."""

    @property
    def digits(self) -> str:
        return self.run.digits

    def may_be_part(self, *, card: bool, begun: bool) -> bool:
        """`card`: one is being spoken of. `begun`: some digits have been withheld."""
        size, said, before = len(self.digits), self.said, self.before
        following = _NEXT_WORD.match(self.after)
        noun = following[1] if following and not _FILLER.fullmatch(following[1]) else ""
        alone = self.leads and not noun
        if card and _CODE_LABEL.search(before):
            return True
        if _LABEL.search(before) or (size <= 8 and _UNIT.match(self.after)):
            return False
        grouped = [*map(len, self.run.groups)]
        if _MONEY_VERB.search(before) and grouped[:2] != [4, 4]:
            return False
        if said in ("oh", "o"):
            return begun and not any(map(str.isalpha, before + self.after))
        article = self.digits == "1" and not said.isdigit()
        if (article and not alone) or self._counts_digits():
            return False
        spelt = size == len(grouped) > 1
        if begun:
            return alone or not (size <= 2 and (noun.endswith("s") or _PREPOSITION.search(before)))
        if (
            (size <= 4 and _TAIL_LABEL.search(before))
            or (size <= 3 and _PREPOSITION.search(before) and not (card and spelt))
            or (_PRICE.fullmatch(said) and not alone)
            or _WRITTEN.fullmatch(said)
            or re.search(r"[A-Za-z]$", before)
        ):
            return False
        issued = bool(ISSUER.match(self.digits))
        if card:
            year = size == 4 and not alone and said.startswith(("19", "20"))
            return not year if size >= 4 else not noun and (alone or issued or spelt)
        if not issued or grouped in _PHONE_GROUPS or (size == 10 and _MY_NUMBER.search(before)):
            return False
        dictated = size >= 4 or (spelt and not noun)
        return alone or (dictated and not _AMOUNT.fullmatch(said))

    def _counts_digits(self) -> bool:
        """As in "four more digits", or "the next four are"."""
        around = f"{self.before[-14:]}{self.said}{self.after[:6]}"
        named = self.digits in ("3", "4", "8") and _GROUP_NAMED.search(around)
        return len(self.digits) <= 2 and bool(named or _GROUP_SIZE.match(self.after))


def _numbers(text: str, reader: NumberReader) -> Iterator[_Number]:
    at, leads = 0, True
    for run in reader.runs_in(text):
        leads = leads and all(map(_FILLER.fullmatch, _WORD.findall(text, at, run.start)))
        before, at = text[max(0, run.start - _NEAR) : run.start], run.end
        yield _Number(run, text[run.start : at].casefold(), before, text[at : at + _NEAR], leads)
