"""Wires up the parts of a call, runs them, and takes them down in order."""

import asyncio
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING

from voiceagents.agents.agent import Agent
from voiceagents.agents.context import current_call, live_calls
from voiceagents.agents.handoffs import HistoryFilter
from voiceagents.audio import AudioFrame
from voiceagents.errors import CallEnded
from voiceagents.events import LimitEvent
from voiceagents.session.call import Call
from voiceagents.session.cast import Cast
from voiceagents.session.features.tool_rounds import GRACE, ToolRounds
from voiceagents.session.handles import Handle
from voiceagents.session.reply.floor import Floor
from voiceagents.session.reply.replies import Replies
from voiceagents.session.reply.speaker import Speaker
from voiceagents.session.reply.watch import Watch
from voiceagents.session.shared import Shared
from voiceagents.streams import closing
from voiceagents.transports.base import Away, Hush, Input, KeepTurn, Keypad, Talker
from voiceagents.turns.cues import Expect
from voiceagents.turns.listener import Listener
from voiceagents.turns.options import TurnOptions
from voiceagents.turns.signals import EndNow

if TYPE_CHECKING:
    from voiceagents.session.session import AgentSession

# Seconds from the end of a call, by which each of these must have finished.
LAST_WORDS = 1.5
HOOKS = 2.0
EVERYTHING = HOOKS + GRACE  # or `HOOKS` after a write that takes longer


class Live:
    def __init__(self, call: Call, session: "AgentSession", shared: Shared) -> None:
        self.call = call
        turn = call.options.get("turn") or TurnOptions()
        self.speaker = Speaker(call, interruptions=turn.interruptions)
        self._watch = Watch(call, self.speaker)
        self.cast = Cast(call, self.speaker, session, shared)
        self._tools = ToolRounds(call, self.cast, self.speaker)
        self.replies = Replies(call, self.cast, self.speaker, self._tools)
        self._floor = Floor(call, self.speaker, self.replies, self._watch, turn)
        self.listener = Listener(turn, self._floor, call.spawn)
        self.cast.reply_when = self.replies.reply_when
        self._push_to_talk = turn.mode == "push_to_talk"
        self._handoff_order = asyncio.Lock()
        self._reason: str | None = None
        call.context.run(current_call.set, self.cast)

    async def run(self, agent: Agent, started: Callable[[], None]) -> str:
        try:
            return await self._hold(agent, started)
        finally:
            await self.cast.release_models()

    async def _hold(self, agent: Agent, started: Callable[[], None]) -> str:
        call = self.call
        rehearse = await self.cast.open(agent)
        try:
            await call.transport.open()
        except CallEnded as ended:
            return ended.reason
        call.began = call.loop.time()
        call.observers.tell(lambda observer: observer.start(call.began, call.report))
        async with call.group:
            live_calls.add(self.cast)
            try:
                call.spawn(call.playout.run)
                call.spawn(partial(self.cast.enter, call.role), work=True)
                receiving = call.spawn(self._receive)
                call.spawn(rehearse)
                call.spawn(self._watch.stalls)
                call.spawn(self._watch.idleness)
                call.spawn(partial(self._watch.turn_length, lambda: self.listener.handle(EndNow())))
                started()
                await call.until(lambda: self._reason or self._all_said, call.limits.call)
                if not (self._reason or self._all_said):
                    call.emit(LimitEvent("call"))
                    self._end("time_limit")
                receiving.cancel()
            finally:
                live_calls.discard(self.cast)
                await self._shut_down()
        return self._reason or "agent_ended"

    @property
    def _all_said(self) -> bool:
        call = self.call
        return (
            call.ending and call.state == "listening" and call.caller == "quiet" and not call.asking
        )

    async def _receive(self) -> None:
        try:
            async with closing(self.call.transport.receive()) as inputs:
                async for item in inputs:
                    if self.call.closing:
                        return
                    if isinstance(item, AudioFrame):
                        self.call.observers.tell(methodcaller("heard", item))
                        await self.listener.hear(item)
                    else:
                        self._take(item)
            self._end("hang_up")
        except CallEnded as ended:
            self._end(ended.reason)
        except Exception as error:
            self.call.report("transport", error)
            self._end("error")

    def _take(self, item: Input) -> None:
        match item:
            case str():
                self._floor.typed(item)
            case KeepTurn(on):
                self.press(on)
            case Keypad(key):
                self._floor.keys.press(key)
            case Talker(name):
                if name != self._floor.talker:
                    self.listener.handle(EndNow())
                self._floor.talker = name
            case Away(on):
                (self.call.playout.hold if on else self.call.playout.release)("away")
            case Hush():
                self.speaker.barge_in()
            case _:
                raise TypeError(f"receive() must yield AudioFrame or str, not {type(item)}")

    def press(self, down: bool) -> None:
        if down and self._push_to_talk:
            self.speaker.barge_in()
        self.listener.press(down)
        self.call.button_down = down
        self.call.changed()

    def expect(self, expect: Expect) -> None:
        self.listener.handle(expect)
        self._floor.keys.expect = expect

    def commit_turn(self) -> None:
        self.listener.handle(EndNow())
        self.press(False)

    def handoff(self, agent: Agent, history: HistoryFilter | None, handle: Handle) -> None:
        async def switch() -> None:
            try:
                async with self._handoff_order:  # a slow load must not let a later one overtake
                    role = await self.cast.prepare(agent)
                await self.cast.switch(role, history)
            except Exception as error:
                self.call.report("handoff", error)
                handle.finish(error)

        handle.blocks = self.cast.exiting
        self.call.spawn(switch, work=True).add_done_callback(lambda _: handle.finish())

    def close(self, when_quiet: bool) -> None:
        if when_quiet:
            self.call.ending = True
            self.call.changed()
        else:
            self._end("closed")

    def _end(self, reason: str) -> None:
        self._reason = self._reason or reason
        self.call.changed()

    async def _shut_down(self) -> None:
        call, began = self.call, self.call.loop.time()

        def left(seconds: float) -> float:
            return began + seconds - call.loop.time()

        call.closing = True
        try:
            self.speaker.stop_all()
            self.cast.abandon_tasks()
            if not call.parent:
                self.cast.approvals.close()
            self._floor.keys.enter()
            self.listener.handle(EndNow())  # the caller's last words belong in the transcript
            call.changed()
            await call.until(lambda: call.caller == "quiet", LAST_WORDS)
            self.listener.stop()
            self.replies.discard()
            await self._tools.wind_down(left(GRACE))
            await call.until(lambda: not call.working, max(left(HOOKS), 0.01))
            await asyncio.wait([call.spawn(self.cast.close)], timeout=max(left(EVERYTHING), HOOKS))
        finally:
            self.listener.stop()
            await call.cancel_all()
