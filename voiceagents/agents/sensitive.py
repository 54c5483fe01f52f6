"""A guardrail for card, bank account and social security numbers, in digits or in words."""

import asyncio
import copy
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache, reduce
from itertools import accumulate
from typing import TYPE_CHECKING, Literal, Self
from weakref import WeakKeyDictionary

from voiceagents.agents import card_parts
from voiceagents.agents.card_parts import CARD_MASK, ISSUER, REMEMBERED, Context
from voiceagents.agents.guardrails import Guardrail, Verdict, beyond
from voiceagents.chat import ChatMessage
from voiceagents.errors import ConfigError
from voiceagents.languages import AUTO, load, with_files
from voiceagents.languages.numbers import NumberReader, Run, reader_for

if TYPE_CHECKING:
    from voiceagents.agents.context import AgentContext

Span = tuple[int, int, str]  # a start, an end and a mask

MASKS = {"iban": "[account number]", "card": CARD_MASK, "ssn": "[social security number]"}
QUICK = 2000  # characters that take less time to judge than the hop to a thread would

_OPEN_IBAN = r"\b(?-i:[A-Z]{2}\d\d(?: ?[A-Z\d]){,30})\W*$"
_CARD = re.compile(r"3[47]\d{13}|3[0689]\d{12}|(?:2[2-7]|35|[456]\d)\d{14}|[46]\d{18}")
_CARD_NAMED = re.compile(r"\b(?:card(?: number)?|visa|mastercard|amex)(?: is|['’]s)?[ :,]*$", re.I)
_SSN = re.compile(r"(?!000|666|9)\d{3} (?!00)\d\d (?!0000)\d{4}")
_SSN_NAMED = re.compile(r"\b(?:social|ssn)\b\D{,40}$", re.IGNORECASE)
_IBAN = re.compile(r"\b(?=([A-Z]{2}\d\d(?:[ ,-]{,2}[A-Z\d]){11,30}))", re.IGNORECASE)


class SensitiveNumbers(Guardrail):
    """Masks them, or with `action="block"` refuses the turn or speech that holds one."""

    name = "sensitive_numbers"
    first = True
    recalls = True

    def __init__(
        self,
        kinds: Collection[str] = tuple(MASKS),
        *,
        action: Literal["redact", "block"] = "redact",
    ) -> None:
        super().__init__()
        if not set(kinds) <= MASKS.keys() or action not in ("redact", "block"):
            raise ConfigError(
                f"SensitiveNumbers takes a list of {', '.join(MASKS)}, and 'redact' or 'block'."
            )
        self._kinds = [kind for kind in MASKS if kind in kinds]
        self._action = action
        # A blocked turn leaves no mask in history to show that a card is being given.
        self._blocked_at = WeakKeyDictionary[object, int]()
        self._reader = reader_for()

    def for_agent(self, ctx: "AgentContext") -> Self:
        """A copy that knows the number words of the call's language."""
        if not (ctx and ctx.language):
            return self
        others = tuple(map(load, with_files())) if ctx.loaded.language == AUTO else ()
        own = copy.copy(self)
        own._reader = reader_for(load(ctx.language), others)
        return own

    async def check(self, ctx: "AgentContext", text: str) -> Verdict | None:
        judge = self.for_agent(ctx)._judge
        return judge(text) if len(text) < QUICK else await asyncio.to_thread(judge, text)

    async def check_turn(self, ctx: "AgentContext", text: str, start: int) -> Verdict | None:
        own = self.for_agent(ctx)
        if not ("card" in self._kinds and ctx.has_caller and own._reader.has_number(text, start)):
            return await self.check(ctx, text)
        messages, blocked = ctx.history.messages, self._blocked_at.get(ctx.session)
        lately = blocked is not None and len(messages) - blocked <= 2 * REMEMBERED
        recent = _recent(messages)

        def judge() -> Verdict | None:
            context = reduce(Context.after, recent, Context(own._reader, card=lately))
            return own._judge(text, start, context)

        size = len(text) + sum(len(message.text) for message in recent)
        verdict = judge() if size < QUICK else await asyncio.to_thread(judge)
        if verdict and verdict.action == "block":
            self._blocked_at[ctx.session] = len(messages)
        return verdict

    def unfinished(self, text: str) -> object:
        return _open_end(self._reader).search(text[-80:])

    def holds_draft(self, text: str) -> object:
        """The groups before a pause are not yet known for what they are."""
        return card_parts.may_go_on(text[-QUICK:], self._reader)

    def _judge(self, text: str, start: int = 0, context: Context | None = None) -> Verdict | None:
        """With a `context`, the text from `start` is a caller's turn, which may hold a part."""
        before, found = text[:start], []
        for kind in self._kinds:
            if kind == "iban":
                spans = _ibans(text)
            elif kind == "ssn":
                spans = _ssns(text, self._reader.runs_in(text))
            else:
                spans = _cards(text, self._reader.runs_in(text), in_turn=bool(context))
            found += [kind] * ((masked := _masked(text, spans)) != text)
            text = masked
        if found and self._action == "block":
            return Verdict.block(", ".join(found))
        if context:
            turn = beyond(before, text)
            if (masked := _masked(turn, card_parts.parts_of(turn, context))) != turn:
                if self._action == "block" and CARD_MASK in masked:
                    return Verdict.block("card")
                text = text.removesuffix(turn) + masked
                found += ["card"] * ("card" not in found)
        return Verdict.redact(text, ", ".join(found)) if found else None


@cache
def _open_end(reader: NumberReader) -> re.Pattern[str]:
    return re.compile(rf"(?:{reader.part}){reader.gap}$|{_OPEN_IBAN}", re.IGNORECASE)


def _recent(messages: list[ChatMessage]) -> list[ChatMessage]:
    """Counted in replies, as any number of the caller's turns may be waiting for their checks."""
    replies = [at for at, message in enumerate(messages) if message.role == "assistant"]
    return messages[replies[-REMEMBERED] if len(replies) > REMEMBERED else 0 :]


def _masked(text: str, spans: Iterable[Span]) -> str:
    kept, at = [], 0
    for start, end, mask in spans:
        if start >= at:
            kept.append(text[at:start] + mask)
            at = end
    return "".join(kept) + text[at:]


def _cards(text: str, runs: list[Run], *, in_turn: bool) -> Iterator[Span]:
    """The whole stretch goes, as an expiry date and a security code often follow."""
    for start, end, groups, _ in runs:
        digits, edges = "".join(groups), {0, *accumulate(map(len, groups))}
        windows = (digits[a : a + n] for a in edges for n in (14, 15, 16, 19) if a + n in edges)
        # Keyed in with no gap, a card may run on into other digits.
        whole = any(_is_card(each) for each in (*windows, *(g[:16] for g in groups)))
        before = text[max(0, start - 30) : start]
        if whole or _is_part_of_card(before, groups):
            yield start, end, card_parts.mask(len(digits)) if in_turn else CARD_MASK
        elif not in_turn and before.rstrip(" .,").endswith(CARD_MASK) and len(digits) in (4, 8):
            yield start, end, CARD_MASK


def _is_part_of_card(before: str, groups: list[str]) -> bool:
    """A turn may end in mid-number, and a misheard digit fails Luhn's check."""
    digits = "".join(groups)
    named = len(digits) >= 8 and _CARD_NAMED.search(before)
    return bool(ISSUER.match(digits) and (named or [*map(len, groups)] == [4, 4, 4]))


def _is_card(digits: str) -> bool:
    if not _CARD.fullmatch(digits):
        return False
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(sum(divmod(value, 10)) for value in doubled) % 10 == 0  # Luhn's check


def _ssns(text: str, runs: list[Run]) -> Iterator[Span]:
    """It has no check digit, so it needs its usual groups or its name."""
    for start, end, groups, _ in runs:
        named = len("".join(groups)) == 9 and _SSN_NAMED.search(text[max(0, start - 50) : start])
        if named or _SSN.fullmatch(" ".join(groups)):
            yield start, end, MASKS["ssn"]


def _ibans(text: str) -> Iterator[Span]:
    for match in _IBAN.finditer(text):
        for word in re.finditer(r"\w+", match[1]):
            code = re.sub(r"\W", "", match[1][: word.end()])
            if len(code) < 15 or not code.isascii() or sum(map(str.isdigit, code)) < 8:
                continue
            if int("".join(str(int(c, 36)) for c in code[4:] + code[:4])) % 97 == 1:
                yield match.start(), match.start() + word.end(), MASKS["iban"]
                break
