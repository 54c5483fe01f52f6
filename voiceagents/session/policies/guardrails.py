"""Runs guardrails on a caller's turn, and on the agent's text on its way to be said."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from voiceagents.agents.guardrails import Guardrail, Verdict, beyond
from voiceagents.chat import ChatMessage
from voiceagents.errors import BlockedError
from voiceagents.events import Event, GuardrailEvent, OverlapEvent, Side, UserCaptionEvent
from voiceagents.session.active import ActiveAgent
from voiceagents.session.history import WITHHELD, Entry, History, items_of
from voiceagents.session.interfaces import Check, Guard, InputCheck, OutputCheck, StartDraft
from voiceagents.session.resources import AppResources
from voiceagents.session.state import CallState
from voiceagents.streams import closing, invoke
from voiceagents.tools.time_limit import overrun, time_limit

FAILED = Verdict.block("the check failed")
RECALLED = 5  # turns: a card number has up to five groups
# Each check reads all of a speech so far. So that they add up to a few readings of the whole, a
# long speech is checked only each time it has grown by a share. By then it is minutes ahead of
# its sound.
LONG = 2000  # characters
GROWTH = 1.125


@dataclass(frozen=True)
class Earlier:
    """The words before a turn or a reply's step, which a guardrail reads with it."""

    unanswered: str = ""
    recent: str = ""

    @classmethod
    def of(cls, history: History, speaker: str | None, before: Entry | None) -> "Earlier":
        visible = history.visible
        end = visible.index(before) if before in visible else len(visible)
        turns: list[str] = []
        unanswered = RECALLED
        for item in reversed(items_of(visible[max(0, end - 8 * RECALLED) : end], whole=False)):
            if not isinstance(item, ChatMessage) or (item.role, item.speaker) != ("user", speaker):
                unanswered = min(unanswered, len(turns))
            elif item.text == WITHHELD or len(turns) == RECALLED:
                break
            else:
                turns.append(item.text)
        return cls(" ".join(reversed(turns[:unanswered])), " ".join(reversed(turns)))


@dataclass(frozen=True)
class GuardrailGuard(Guard):
    """Checks words with the guardrails of whichever agent has the call."""

    state: CallState
    resources: AppResources

    def checks_turns(self, active: ActiveAgent) -> bool:
        return bool(active.guardrails("input"))

    def check_turn(
        self, message: ChatMessage, entry: Entry | None, start_draft: StartDraft
    ) -> InputCheck:
        if not self.checks_turns(self.state.active):
            return super().check_turn(message, entry, start_draft)
        return TurnCheck(self, message, entry, start_draft)

    def check_speech(self, active: ActiveAgent, after: str = "") -> OutputCheck:
        if not active.guardrails("output"):
            return OutputCheck()
        return SpeechCheck(self, active, "output", Earlier(after, after))

    def mask(self, event: Event) -> Event | None:
        match event:
            case UserCaptionEvent(text) if text and self.checks_turns(self.state.active):
                return None
            case OverlapEvent() if self.checks_turns(self.state.active):
                return replace(event, text=WITHHELD)
        return event


class GuardrailCheck(Check):
    """One text on its way through an agent's guardrails. Nothing is told before `_announce`."""

    def __init__(
        self, guard: GuardrailGuard, active: ActiveAgent, side: Side, earlier: Earlier
    ) -> None:
        super().__init__()
        self._state = guard.state
        self._resources = guard.resources
        self._active = active
        self._side = side
        self._earlier = earlier
        self._findings: dict[GuardrailEvent, Exception | None] = {}
        self._announced = 0

    async def _check(
        self, text: str, meanwhile: Callable[[str], Awaitable[None]] | None = None
    ) -> None:
        """`meanwhile` gets the text once the guardrails that come first have let it by."""
        self.text, guardrails = text, self._active.guardrails(self._side)
        try:
            for each in guardrails:
                await self._together([each] if each.first else [])
            if meanwhile and not self.stopped:
                await meanwhile(self.text)
            await self._together([each for each in guardrails if not each.first])
        except Exception as error:  # whatever went wrong, the text has not passed
            self._obey(Guardrail(), FAILED, error)

    async def _together(self, guardrails: Sequence[Guardrail]) -> None:
        """If several change the text, the first has its way and the others look again."""
        while guardrails and not self.stopped:
            verdicts = await asyncio.gather(*map(self._ask, guardrails))
            given = [(g, *pair) for g, pair in zip(guardrails, verdicts, strict=True) if pair]
            given.sort(key=lambda each: ("block", "replace", "redact").index(each[1].action))
            guardrails = [guardrail for guardrail, *_ in given[1:]]
            if given:
                self._obey(*given[0])

    async def _ask(self, guardrail: Guardrail) -> tuple[Verdict, Exception | None] | None:
        before = self._earlier.recent if guardrail.recalls else self._earlier.unanswered
        whole = f"{before} {self.text}" if before else self.text
        limit = asyncio.timeout(guardrail.timeout)
        try:
            async with limit:
                await self._resources.loader.load([guardrail])  # if added in mid-call
                verdict = await (
                    guardrail.check_turn(self._active.ctx, whole, len(before))
                    if self._side == "input"
                    else guardrail.check(self._active.ctx, whole)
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

    async def _any_says(self, question: Literal["unfinished", "holds_draft"], text: str) -> bool:
        for guardrail in self._active.guardrails(self._side):
            ask = getattr(guardrail.for_agent(self._active.ctx), question)
            if getattr(ask, "__module__", "").startswith("voiceagents."):  # known not to block
                answer = ask(text)
            else:
                async with time_limit(guardrail.timeout):
                    answer = await invoke(ask, text)
            if answer:
                return True
        return False

    def _obey(self, guardrail: Guardrail, verdict: Verdict, error: Exception | None) -> None:
        event = GuardrailEvent(guardrail.name, self._side, verdict.action, verdict.reason)
        self._findings.setdefault(event, error)
        self.text = verdict.text
        if verdict.action != "redact":
            self.stopped, self.refusal = True, verdict.text or self._active.phrase("refusal")
        if verdict.action == "block":
            why = f" ({verdict.reason})" if verdict.reason else ""
            self.error = BlockedError(
                f"The guardrail '{guardrail.name}' blocked the {self._side}{why}."
            )

    def _announce(self) -> None:
        for event, error in list(self._findings.items())[self._announced :]:
            if error:
                self._state.scope.report(f"guardrail:{event.name}", error)
            self._state.scope.act(partial(self._state.scope.emit, event))
        self._announced = len(self._findings)


class TurnCheck(GuardrailCheck, InputCheck):
    """It runs as a task beside the draft, whose gate opens only for the text that it leaves."""

    def __init__(
        self, guard: GuardrailGuard, message: ChatMessage, entry: Entry | None, start: StartDraft
    ) -> None:
        state = guard.state
        earlier = Earlier.of(state.history, message.speaker, entry)
        super().__init__(guard, state.active, "input", earlier)
        self._message = message
        self._guardrails = state.active.guardrails("input")
        self._task = state.scope.spawn(
            partial(self._check, message.text, partial(self._offer, start))
        )

    async def _offer(self, start_draft: StartDraft, text: str) -> None:
        async def cleared() -> bool:
            await asyncio.shield(self._task)  # the draft that waits here may be dropped
            return not self.stopped and self.text == text

        if not await self._any_says("holds_draft", text):
            start_draft(text, cleared)

    def stands_for(self, text: str, entry: Entry) -> bool:
        active, earlier = (
            self._state.active,
            Earlier.of(self._state.history, self._message.speaker, entry),
        )
        same = active is self._active and active.guardrails("input") == self._guardrails
        return same and (text, earlier) == (self._message.text, self._earlier)

    async def finish(self) -> None:
        await asyncio.shield(self._task)
        self._announce()

    def cancel(self) -> None:
        self._task.cancel()


class SpeechCheck(GuardrailCheck, OutputCheck):
    """It holds each piece of a speech back until it has passed."""

    async def check_whole(self, text: str) -> None:
        await self._check(text)
        self._announce()

    async def filter(self, pieces: AsyncIterator[str]) -> AsyncIterator[str]:
        """Each piece is judged with all that came before it."""
        written = released = ""
        async with closing(self._settled(pieces)) as batches:
            async for batch in batches:
                await self.check_whole(written := written + "".join(batch))
                if self.stopped:
                    instead = self.refusal if self.error else self.text
                    yield f" {instead}" if released else instead
                    return
                new, released = beyond(released, self.text), self.text
                for piece in batch if new == "".join(batch) else filter(None, [new]):
                    yield piece

    async def _settled(self, pieces: AsyncIterator[str]) -> AsyncIterator[list[str]]:
        written, checked = "", 0
        held: list[str] = []
        async for piece in pieces:
            written += piece
            held.append(piece)
            due = checked < LONG or len(written) >= GROWTH * checked
            if due and not await self._any_says("unfinished", written):
                yield held
                held, checked = [], len(written)
        if held:
            yield held
