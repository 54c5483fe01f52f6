"""One simulated call: the caller listens, takes a turn, and hangs up when done."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import chain, repeat

from voiceagents import events as e
from voiceagents.audio import AudioFrame
from voiceagents.errors import ToolError, describe
from voiceagents.evaluation.caller import Caller
from voiceagents.evaluation.scenario import Line, Scenario, Stub
from voiceagents.evaluation.sound import recite
from voiceagents.evaluation.timing import Span
from voiceagents.models.protocols import TTS
from voiceagents.session.app import VoiceApp
from voiceagents.testing.simulation import Simulation
from voiceagents.tools.tool import stubs
from voiceagents.transports.base import CallDetails, Keypad

# Seconds.
BREATH = 0.4  # before a caller speaks
PATIENCE = 5.0  # for an agent that seems to be doing nothing about what was said
LONGEST_TURN = 300.0  # for one that is busy


def details_of(scenario: Scenario) -> CallDetails:
    return CallDetails(caller=scenario.caller, metadata=deepcopy(scenario.metadata))


def _stand_in(results: Sequence[Stub]) -> Callable[[], Awaitable[object]]:
    upcoming = chain(results, repeat(results[-1]))

    async def run() -> object:
        await asyncio.sleep((stub := next(upcoming)).seconds)
        if stub.fails:
            raise ToolError(stub.fails)
        return stub.returns

    return run


@dataclass
class Conversation:
    """With no `voice` it is typed."""

    scenario: Scenario
    caller: Caller
    voice: TTS | None
    noise: AudioFrame | None
    events: list[e.Event] = field(default_factory=list)
    sounds: list[Span] = field(default_factory=list)
    turns: list[Span] = field(default_factory=list)
    said: list[str] = field(default_factory=list)
    """The caller's words for each of `turns`, which the agent may have misheard."""
    before_hang_up: list[e.Event] = field(default_factory=list)
    """The events without those that the caller's hanging up caused, such as a tool's refusal."""
    problem: str | None = None
    """Why the call did not run to its end."""
    _turn_began: int = 0  # among the events

    async def hold(self, app: VoiceApp) -> None:
        """Run it in a task of its own, to which its stubs belong."""
        stubs.set({name: _stand_in(results) for name, results in self.scenario.stubs.items()})
        try:
            self._call = call = Simulation(
                app,
                speech="real" if self.voice else "none",
                noise=self.noise,
                details=details_of(self.scenario),
                on_close=lambda reason, history: None,
                after_call=None,
            )
            self.events = call.events
            call.session.on_event(self._decide)
            await call.__aenter__()
            try:
                await self._talk()
            finally:
                self.before_hang_up = list(self.events)
                await call.hang_up()
                self.sounds = call.sounds
        except Exception as error:
            self.problem = describe(error)

    def _decide(self, event: e.Event) -> None:
        event = event.event if isinstance(event, e.ChildEvent) else event
        approve, session = self.scenario.approve, self._call.session
        if approve is None or not isinstance(event, e.ApprovalRequestEvent):
            return
        if event.approver == "app":
            (session.approve if approve else session.deny)(event.id)

    async def _talk(self) -> None:
        call, cut_in = self._call, self.scenario.interrupt_after
        await self._hear_out()
        while not call.ended:
            if line := await self.caller.reply(self._heard()):
                await self._take_turn(line)
                await (self._hear_for(cut_in) if cut_in else self._hear_out())
            elif call.idle:
                return
            else:
                await self._hear_out()
        if self.caller.lines:
            self.problem = f"The call ended with {len(self.caller.lines)} of the lines unsaid."

    async def _take_turn(self, line: Line) -> None:
        call, text = self._call, line.keys or line.say[0]
        audio = await recite(self.voice, text) if self.voice and line.say else None
        began, self._turn_began = call.now, len(self.events)
        if audio:
            await call.play(audio)
        elif line.say:
            call.send(text)
        for key in line.keys:
            call.send(Keypad(key))
        self.turns.append((began, call.now))
        self.said.append(text)

    def _since_turn(self) -> list[e.Event]:
        """From when the agent took the last turn in, so without the end of what that cut off."""
        recent = self.events[self._turn_began :]
        taken = [at for at, event in enumerate(recent) if isinstance(event, e.UserMessageEvent)]
        return recent[taken[-1] if taken else 0 :]

    def _heard(self) -> str:
        spoken = ""
        for event in self._since_turn():
            if isinstance(event, e.AgentCaptionEvent | e.AgentMessageEvent):
                spoken += event.text if isinstance(event, e.AgentCaptionEvent) else " "
        return " ".join(spoken.split())

    async def _wait(self, condition: Callable[[], object], seconds: float) -> None:
        with suppress(AssertionError):
            await self._call.until(lambda: self._call.ended or condition(), seconds)

    async def _hear_for(self, seconds: float) -> None:
        call, since = self._call, len(self.events)

        def answering() -> bool:
            return any(isinstance(event, e.TurnMetricsEvent) for event in self.events[since:])

        await self._hear_out(unless=answering)
        await self._wait(lambda: call.idle, seconds)

    async def _hear_out(self, unless: Callable[[], bool] = lambda: False) -> None:
        """An agent can be idle and yet owe an answer, as it is just after a caller's yes."""
        call = self._call
        while not (call.ended or unless()):
            await self._wait(lambda: call.idle or unless(), LONGEST_TURN)
            if not (call.idle or call.ended or unless()):
                raise TimeoutError(f"The agent was still busy after {LONGEST_TURN:g} s.")
            owed = self.turns and not self._heard()
            seconds = PATIENCE if owed else BREATH if self.voice else 0.01
            await self._wait(lambda: not call.idle, seconds)
            if call.idle:
                return
