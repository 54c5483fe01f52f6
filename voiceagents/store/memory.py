"""Facts about a caller, for the prompt's memory layer."""

import asyncio
import logging
import re
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from voiceagents.agents.context import AgentContext
from voiceagents.errors import ToolError
from voiceagents.session.session import AgentSession
from voiceagents.store.errors import DatabaseError, told_to_model
from voiceagents.store.facts import Facts, is_known, one_line
from voiceagents.streams import invoke, resolved
from voiceagents.tools.tool import Tool

PATIENCE = 0.15  # seconds, once in a call, for which a reply waits for the facts
NUMBER = re.compile(r"\+?\d{7,15}")
# Carriers spell these on a keypad for everyone who hides their number: ANONYMOUS, RESTRICTED,
# UNAVAILABLE, BLOCKED and UNKNOWN.
WITHHELD = {"266696687", "7378742833", "86282452253", "2562533", "8656696"}

Who = Callable[[AgentContext], object]

logger = logging.getLogger("voiceagents")


@dataclass
class _Recalled:
    """One call's copy of one caller's facts."""

    owner: dict[str, object]
    facts: list[str] = field(default_factory=list)
    loading: asyncio.Task[None] | None = None
    waited: bool = False


class Memory:
    """Give it to an app as `memory=`, and its `tools` to agents that may change it."""

    def __init__(
        self, facts: Facts, tenant: str | int | Who, caller: Who | None, trust_caller_id: bool
    ) -> None:
        self._facts = facts
        self._tenant = tenant
        self._caller = caller or self._believed
        self._trust_caller_id = trust_caller_id
        self._warned = False
        self._calls = weakref.WeakKeyDictionary[AgentSession, _Recalled]()
        self.tools = [Tool(self.remember), Tool(self.forget)]

    async def __call__(self, ctx: AgentContext) -> Sequence[str]:
        if not (recalled := await self._recall(ctx)):
            return ()
        if recalled.loading and not recalled.waited:
            await asyncio.wait([recalled.loading], timeout=PATIENCE)
            recalled.waited = True
        return tuple(recalled.facts)

    async def remember(self, ctx: AgentContext, fact: str) -> str:
        """Keep a lasting fact about the caller for their later calls.

        Args:
            fact: One short sentence, such as "Prefers a table by the window."
        """
        recalled = await self._settled(ctx)
        with told_to_model():
            recalled.facts = await self._facts.add(fact, **recalled.owner)
        return "Remembered."

    async def forget(self, ctx: AgentContext, fact: str) -> str:
        """Delete something that is remembered about the caller.

        Args:
            fact: The fact, word for word, or "everything".
        """
        recalled = await self._settled(ctx)
        which = None if fact.strip().lower() == "everything" else one_line(fact)
        if not await self._facts.forget(which, **recalled.owner) and which is not None:
            raise ToolError("No fact has those exact words.")
        recalled.facts = [known for known in recalled.facts if which not in (None, known)]
        return "Forgotten."

    async def _settled(self, ctx: AgentContext) -> _Recalled:
        if not (recalled := await self._recall(ctx)):
            raise ToolError("It is not known who is calling, so nothing is kept between calls.")
        if recalled.loading:  # or it could land later, and undo the change
            await asyncio.wait([recalled.loading])
        return recalled

    async def _recall(self, ctx: AgentContext) -> _Recalled | None:
        """Who is calling can change, as when a PIN has been checked."""
        owner = {"tenant": await _ask(self._tenant, ctx), "caller": await _ask(self._caller, ctx)}
        if not all(map(is_known, owner.values())):
            return None
        recalled = self._calls.get(ctx.session)
        if not recalled or recalled.owner != owner:
            recalled = self._calls[ctx.session] = _Recalled(owner)
            recalled.loading = ctx.control.spawn(partial(self._load, ctx, recalled))
        return recalled

    async def _load(self, ctx: AgentContext, recalled: _Recalled) -> None:
        try:
            recalled.facts = await self._facts.list(**recalled.owner)
        except DatabaseError as error:
            ctx.report("memory", error)
        finally:
            recalled.loading = None

    async def _believed(self, ctx: AgentContext) -> str | None:
        call = ctx.call
        if call.group:
            return None
        if not call.by_phone:
            return call.caller
        if not self._trust_caller_id:
            if not self._warned:
                logger.warning(
                    "Phone callers get no memory, since caller ID can be forged. "
                    "Give store.memory a caller= function, or trust_caller_id=True."
                )
            self._warned = True
            return None
        number = call.caller or ""
        real = NUMBER.fullmatch(number) and number.lstrip("+") not in WITHHELD
        return number if real and len(set(number.lstrip("+"))) > 1 else None


async def _ask(who: object, ctx: AgentContext) -> object:
    return await resolved(await invoke(who, ctx)) if callable(who) else who
