"""Where a call stands. Its parts read this freely, and change it only through its methods."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import Any, TypeVar

from voiceagents.audio import AudioFrame
from voiceagents.events import AgentState, AgentStateEvent, Usage, UserState
from voiceagents.hearing.reference import Reference
from voiceagents.session.active import ActiveAgent
from voiceagents.session.claim import TurnClaim
from voiceagents.session.clock import Clock
from voiceagents.session.history import History
from voiceagents.session.limits import Limits
from voiceagents.session.options import SessionOptions
from voiceagents.session.scope import CallScope, Job
from voiceagents.speech.playout import Playout
from voiceagents.transports.base import Transport
from voiceagents.turns.options import DEFAULT_TURN, TurnOptions

T = TypeVar("T")

SETTLING = 0.01  # seconds: the tasks of a speech outlast its sound, which is not "thinking"


class CallPhase(Enum):
    """How near a call is to its end."""

    OPEN = auto()
    ENDING = auto()  # it hangs up once everything has been said, unless the caller speaks first
    CLOSING = auto()


class CallState:
    """What a call's parts share. A change wakes whoever waits in `scope.until`."""

    active: ActiveAgent

    def __init__(
        self,
        scope: CallScope,
        transport: Transport,
        options: SessionOptions,
        history: History,
        usage: Usage,
        *,
        has_caller: bool,
    ) -> None:
        self.scope = scope
        self.transport = transport
        self.options = options
        self.history = history
        self.usage = usage
        self.has_caller = has_caller  # a run has nobody listening
        self.limits = options.get("limits") or Limits()
        if not has_caller:
            self.limits = replace(self.limits, first_sound=math.inf, gap=math.inf, idle=math.inf)
        self.clock = Clock(options.get("timezone"))
        self.secrets = scope.secrets
        report = partial(scope.report, "transport")
        self.reference = Reference(scope.loop.time())
        self.playout = Playout(transport, self.changed, self._played, report, self.reference)
        self.phase = CallPhase.OPEN
        self.closing_since: float | None = None
        self.claim: TurnClaim | None = None
        self.user_state: UserState = "quiet"
        self.user_began = 0.0  # their latest spoken turn
        self.silent_since: float | None = None
        self.turns = 0
        self.remarks = 0  # turns that may have changed what the caller wants
        self.lost_speech = False  # it could not be transcribed, and has yet to be asked for again
        self.tool_rounds = 0  # since the caller's turn, or since the agent was last at rest
        self._lost_at = 0.0
        self._counted = Usage()
        self._inputs_open: set[str] = set()
        self._work: dict[asyncio.Task[Any], int] = {}  # each with the depth of its agent
        self._announced: AgentStateEvent | None = None
        self._settling: asyncio.TimerHandle | None = None

    # The call.

    @property
    def ending(self) -> bool:
        return self.phase is CallPhase.ENDING

    @property
    def closing(self) -> bool:
        return self.phase is CallPhase.CLOSING

    def move_to(self, phase: CallPhase) -> None:
        """There is no way back from closing."""
        if self.phase not in (phase, CallPhase.CLOSING):
            self.phase = phase
            self.closing_since = self.scope.loop.time() if self.closing else None
            self.changed()

    def take_usage(self) -> Usage:
        """What has been used since this was last asked."""
        usage, self._counted = self.usage - self._counted, replace(self.usage)
        return usage

    # The caller.

    @property
    def user_busy(self) -> bool:
        """They are speaking, pressing keys or holding the button."""
        return self.user_state != "quiet" or bool(self._inputs_open)

    def set_user_state(self, state: UserState) -> None:
        if self.user_state == "quiet" != state:
            self.user_began = self.scope.loop.time()
        self.user_state = state
        self.changed()

    def set_input_open(self, name: str, is_open: bool) -> None:
        (self._inputs_open.add if is_open else self._inputs_open.discard)(name)
        self.changed()

    def count_turn(self, ended: float) -> None:
        """A claimed turn is a remark only if its claimant says so."""
        self.turns += 1
        self.remarks += not self.claim
        self.lost_speech &= ended < self._lost_at  # keys can be older than the speech that was lost
        self.tool_rounds = 0
        self.changed()

    def count_remark(self) -> None:
        self.remarks += 1

    def lose_speech(self) -> None:
        self.lost_speech, self._lost_at = True, self.scope.loop.time()
        if self.claim:
            self.claim.lose_speech()

    @contextmanager
    def claim_turns(self) -> Iterator[TurnClaim]:
        self.claim = TurnClaim(self.changed)
        try:
            yield self.claim
        finally:
            self.claim = None
            self.changed()

    @property
    def awaits_caller(self) -> bool:
        return self.claim is not None and self.claim.waiting

    # The agent.

    def activate(self, active: ActiveAgent) -> None:
        self.active = active

    @property
    def turn_options(self) -> TurnOptions:
        return self.active.turn_options or self.options.get("turn") or DEFAULT_TURN

    def work(self, job: Job[T]) -> asyncio.Task[T | None]:
        """Like `scope.spawn`, but the agent is "thinking" until the task ends."""
        task = self.scope.spawn(job)
        self._work[task] = self.active.depth
        task.add_done_callback(self._work_done)
        self.changed()
        return task

    def _work_done(self, task: asyncio.Task[Any]) -> None:
        del self._work[task]
        self.changed()

    @property
    def working(self) -> bool:
        return bool(self._work)

    def count_tool_round(self) -> None:
        self.tool_rounds += 1

    def come_to_rest(self) -> None:
        self.tool_rounds = 0
        self.lost_speech &= self.working

    @property
    def agent_state(self) -> AgentState:
        if self.playout.current and not self.playout.held:
            return "speaking"
        # Work that waits for an `AgentTask` or a claim is the caller's to finish, not the agent's.
        depth = self.active.depth
        listens = self.claim and self.claim.listens and "keys" not in self._inputs_open
        working = not listens and any(at >= depth for at in self._work.values())
        return "thinking" if working or not self.playout.idle else "listening"

    def changed(self) -> None:
        if self.awaits_caller or not (self.playout.idle and self.user_state == "quiet"):
            self.silent_since = None
        elif self.silent_since is None:
            self.silent_since = self.scope.loop.time()
        if self._settling:
            self._settling.cancel()
        was = self._announced and self._announced.state
        if was == "speaking" and self.agent_state == "thinking":
            self._settling = self.scope.loop.call_later(SETTLING, self._announce)
        else:
            self._announce()
        self.scope.wake()

    def _announce(self) -> None:
        event = AgentStateEvent(self.agent_state, self.active.agent.id)
        if event != self._announced and not self.closing:
            self._announced = event
            self.scope.emit(event)

    def _played(self, frame: AudioFrame, until: float) -> None:
        shown = self.secrets.sound(frame)
        self.scope.observers.tell(lambda observer: observer.played(shown, until))
