"""Runs guardrails on a caller's turn, and on the agent's text on its way to be said."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from voiceagents.agents.guardrails import Guardrail, Verdict, beyond
from voiceagents.errors import BlockedError
from voiceagents.events import GuardrailEvent, Side
from voiceagents.session.call import Call
from voiceagents.session.history import Earlier
from voiceagents.session.role import Role
from voiceagents.streams import closing
from voiceagents.tools.time_limit import overrun

FAILED = Verdict.block("the check failed")


@dataclass
class Screen:
    """One text on its way through a role's guardrails. Nothing is told before `announce`."""

    call: Call
    role: Role
    side: Side
    text: str = ""
    earlier: Earlier = field(default_factory=Earlier)
    stop: Verdict | None = None  # a block or a replacement
    blocked: BlockedError | None = None
    _findings: dict[GuardrailEvent, Exception | None] = field(default_factory=dict)
    _announced: int = 0

    @property
    def refusal(self) -> str:
        return (self.stop and self.stop.text) or self.role.agent.refusal

    async def check(self, text: str, meanwhile: Callable[[str], None] = lambda _: None) -> None:
        """`meanwhile` gets the text once the guardrails that come first have let it by."""
        self.text, guardrails = text, self.role.guardrails(self.side)
        try:
            for each in guardrails:
                await self._together([each] if each.first else [])
            if not self.stop:
                meanwhile(self.text)
            await self._together([each for each in guardrails if not each.first])
        except Exception as error:  # whatever went wrong, the text has not passed
            self._obey(Guardrail(), FAILED, error)

    async def _together(self, guardrails: Sequence[Guardrail]) -> None:
        """If several change the text, the first has its way and the others look again."""
        while guardrails and not self.stop:
            verdicts = await asyncio.gather(*map(self._ask, guardrails))
            given = [(g, *pair) for g, pair in zip(guardrails, verdicts, strict=True) if pair]
            given.sort(key=lambda each: ("block", "replace", "redact").index(each[1].action))
            guardrails = [guardrail for guardrail, *_ in given[1:]]
            if given:
                self._obey(*given[0])

    async def _ask(self, guardrail: Guardrail) -> tuple[Verdict, Exception | None] | None:
        before = self.earlier.recent if guardrail.recalls else self.earlier.unanswered
        whole = f"{before} {self.text}" if before else self.text
        limit = asyncio.timeout(guardrail.timeout)
        try:
            async with limit:
                await self.role.ctx.cast.shared.resources.load([guardrail])  # if added in mid-call
                verdict = await (
                    guardrail.check_turn(self.role.ctx, whole, len(before))
                    if self.side == "input"
                    else guardrail.check(self.role.ctx, whole)
                )
            if verdict is None:
                return None
            if not (isinstance(verdict, Verdict) and isinstance(verdict.text, str)):
                raise TypeError(f"it must return a Verdict or None, not {type(verdict).__name__}")
            if verdict.action == "redact" and before:
                if verdict.text.endswith(f" {self.text}"):  # what it masked is not in this turn
                    return None
                verdict = replace(verdict, text=beyond(before, verdict.text).removeprefix(" "))
            return verdict, None
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return FAILED, RuntimeError("something that it awaited was cancelled")
        except Exception as error:
            return FAILED, overrun(guardrail.timeout) if limit.expired() else error

    def _obey(self, guardrail: Guardrail, verdict: Verdict, error: Exception | None) -> None:
        event = GuardrailEvent(guardrail.name, self.side, verdict.action, verdict.reason)
        self._findings.setdefault(event, error)
        self.text = verdict.text
        if verdict.action != "redact":
            self.stop = verdict
        if verdict.action == "block":
            why = f" ({verdict.reason})" if verdict.reason else ""
            self.blocked = BlockedError(
                f"The guardrail '{guardrail.name}' blocked the {self.side}{why}."
            )

    def announce(self) -> None:
        for event, error in list(self._findings.items())[self._announced :]:
            if error:
                self.call.report(f"guardrail:{event.name}", error)
            self.call.act(partial(self.call.emit, event))
        self._announced = len(self._findings)

    async def speech(self, pieces: AsyncIterator[str]) -> AsyncIterator[str]:
        """Each piece is judged with all that came before it."""
        written = released = ""
        async with closing(self._settled(pieces)) as batches:
            async for batch in batches:
                await self.check(written := written + "".join(batch))
                self.announce()
                if self.stop:
                    instead = self.refusal if self.blocked else self.text
                    yield f" {instead}" if released else instead
                    return
                new, released = beyond(released, self.text), self.text
                for piece in batch if new == "".join(batch) else filter(None, [new]):
                    yield piece

    async def _settled(self, pieces: AsyncIterator[str]) -> AsyncIterator[list[str]]:
        written = ""
        held: list[str] = []
        async for piece in pieces:
            written += piece
            held.append(piece)
            if not any(each.unfinished(written) for each in self.role.guardrails(self.side)):
                yield held
                held = []
        if held:
            yield held
