"""Keeps time over a quiet call, and over a turn that does not end."""

from collections.abc import Callable
from functools import partial

from voiceagents.events import IdleEvent, LimitEvent
from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.policies.summary import Summaries
from voiceagents.session.state import CallState


class Timers:
    """Enforces `Limits.idle` and `Limits.turn`, and does the chores that wait for a lull."""

    def __init__(self, state: CallState, speech: SpeechQueue, end_turn: Callable[[], None]) -> None:
        self._state = state
        self._speech = speech
        self._end_turn = end_turn
        self._summaries = Summaries(state)

    async def watch_idleness(self) -> None:
        """It counts from the end of the agent's speech or work. Noise does not reset it."""
        state, scope, count, counted_at = self._state, self._state.scope, 0, 0

        def active(turns: int) -> bool:
            return state.agent_state != "listening" or state.turns != turns

        while True:
            await scope.until(lambda: state.agent_state == "listening")
            self._at_rest()
            stirred = partial(active, state.turns)
            await scope.until(stirred, state.limits.idle)
            await scope.until(lambda: state.user_state == "quiet" or stirred())  # noqa: B023
            if not stirred() and not state.closing:
                count, counted_at = count + 1 if counted_at == state.turns else 1, state.turns
                scope.emit(IdleEvent(count))
                if state.active.agent.overrides("on_idle"):
                    state.work(partial(state.active.try_hook, "on_idle", count))

    def _at_rest(self) -> None:
        self._speech.timer.take()  # nothing is going to answer it
        self._state.come_to_rest()
        if self._state.user_state == "quiet":
            self._speech.timer.stop_waiting()
        self._summaries.keep_within_limit()
        self._state.clock.catch_up()

    async def watch_turn_length(self) -> None:
        state, scope = self._state, self._state.scope

        def ended(turns: int) -> bool:
            return state.user_state == "quiet" or state.turns != turns

        while True:
            await scope.until(lambda: state.user_state != "quiet")
            over = partial(ended, state.turns)
            await scope.until(over, state.limits.turn)
            if not over():
                scope.emit(LimitEvent("turn"))
                self._end_turn()
                await scope.until(over, state.limits.stall)
