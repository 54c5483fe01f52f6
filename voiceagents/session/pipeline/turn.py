"""A caller's turn: the draft begun ahead of it, its checks, its hook, and then its reply."""

import asyncio
from dataclasses import replace
from functools import partial

from voiceagents.chat import ChatMessage
from voiceagents.errors import StopResponse
from voiceagents.events import UserMessageEvent, Via
from voiceagents.session.active import ActiveAgent, AgentPhase
from voiceagents.session.claim import ClaimedTurn
from voiceagents.session.handles import SpeechHandle
from voiceagents.session.history import WITHHELD, UserMessage, release_turn
from voiceagents.session.interfaces import Cleared, Guard, InputCheck, Policies
from voiceagents.session.pipeline.draft import Draft
from voiceagents.session.pipeline.latency import Stopwatch
from voiceagents.session.pipeline.reply import ReplyRunner
from voiceagents.session.pipeline.snapshot import ChatSnapshot
from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.state import CallState

ASK_AGAIN = "What the caller just said could not be passed on. Ask them to say it again."
ENTRY_WAIT = 3.0  # seconds that a turn waits for a slow `on_enter`


class Speculation:
    """What is begun for a turn before it is known to be over: its check, and a draft."""

    def __init__(self, replies: ReplyRunner, guard: Guard, message: ChatMessage) -> None:
        self.draft: Draft | None = None
        self._replies = replies
        self._message = replace(message)
        self._snapshot: ChatSnapshot | None = replies.snapshot()
        self.check = guard.check_turn(self._message, None, self._start_draft)

    def _start_draft(self, text: str, cleared: Cleared | None) -> None:
        if self._snapshot and self._snapshot.is_current:
            self._snapshot.chat.items.append(replace(self._message, text=text))
            self.draft = self._replies.draft(self._snapshot, cleared=cleared)

    def drop_draft(self) -> None:
        self._snapshot = None
        if self.draft:
            self.draft.abandon()
        self.draft = None

    def abandon(self) -> None:
        self.drop_draft()
        self.check.cancel()


class Turns:
    """Takes each turn into history, in order, and starts its reply."""

    def __init__(
        self, state: CallState, speech: SpeechQueue, replies: ReplyRunner, policies: Policies
    ) -> None:
        self._state = state
        self._speech = speech
        self._replies = replies
        self._policies = policies
        self._ahead: Speculation | None = None
        self._arrivals = asyncio.Lock()

    def speculate(self, message: ChatMessage) -> None:
        self.discard()
        state, active = self._state, self._state.active
        held = active.would_change_language(message) or state.closing or state.claim
        ready = active.phase is AgentPhase.ACTIVE and not held
        if ready and active.answers and active.speculates:
            self._ahead = Speculation(self._replies, self._policies.guard, message)

    def discard(self) -> None:
        ahead, self._ahead = self._ahead, None
        if ahead:
            ahead.abandon()

    def commit(
        self,
        message: ChatMessage,
        via: Via,
        span: tuple[float, float],
        stopwatch: Stopwatch,
        *,
        continues: bool = False,
    ) -> None:
        """`span` is when the caller began and ended the turn. Its checks and hook are a task of
        their own, so that they run even if the reply is interrupted."""
        state, speech = self._state, self._speech
        self._replies.stop_replaceable()  # one may have begun while this turn was open
        if state.active.follow_language(message):
            self.discard()
        if not self._ahead and state.has_caller and self._policies.guard.checks_turns(state.active):
            self.speculate(message)  # for a typed turn too, the draft runs beside the check
        ahead, self._ahead, claimed = self._ahead, None, None
        if state.claim:
            claimed = ClaimedTurn(message.text, message.speaker, via, *span, speech.last_heard)
            state.claim.add(claimed)
        state.count_turn(ended=span[1])
        speech.timer.turn_ended(stopwatch, claimed=claimed is not None)
        entry = UserMessage(message, continues)
        turn = Turn(state, speech, self._replies, self._policies, entry, ahead, claimed)

        async def reply(handle: SpeechHandle) -> None:
            await asyncio.wait([taking])
            if not taking.cancelled() and (snapshot := taking.result()):
                if state.claim:
                    state.claim.overtake(handle)
                if turn.refused:
                    await self._replies.refuse(handle, snapshot.active, turn.refused)
                else:
                    draft = ahead.draft if ahead else None
                    await self._replies.reply(handle, snapshot, stopwatch, draft)

        taking = state.work(partial(turn.take, via, self._arrivals))
        self._replies.replaceable(speech.start(reply)).then(turn.drop_draft)


class Turn:
    """One committed turn on its way through the check and the turn hook."""

    def __init__(
        self,
        state: CallState,
        speech: SpeechQueue,
        replies: ReplyRunner,
        policies: Policies,
        entry: UserMessage,
        ahead: Speculation | None,
        claimed: ClaimedTurn | None,
    ) -> None:
        self.refused: InputCheck | None = None
        self._state = state
        self._speech = speech
        self._replies = replies
        self._policies = policies
        self._entry = entry
        self._ahead = ahead
        self._claimed = claimed
        self._number = state.turns

    def drop_draft(self) -> None:
        if self._ahead:
            self._ahead.drop_draft()

    async def take(self, via: Via, arrivals: asyncio.Lock) -> ChatSnapshot | None:
        """What the reply is to start from, or None if the turn gets none."""
        state, entry = self._state, self._entry
        words = entry.message.text
        if self._policies.guard.checks_turns(state.active):
            entry.rewrite(WITHHELD)
        state.history.add_held(entry)
        try:
            async with arrivals:
                await self._speech.cut_speech_reported()
                active = await self._check(words)
            if active.turn_hook_lock.locked():  # an earlier turn's hook may be the claimant
                self._settle_claim("")
            async with active.turn_hook_lock:
                snapshot, message = self._read_history(), entry.message
                wanted = self.refused or await self._hook(snapshot)
                if entry.message is not message:
                    snapshot = self._read_history().guided(ASK_AGAIN)
        finally:
            state.history.release(entry)
            said, claimed = entry.message, self._claimed
            state.scope.emit(
                UserMessageEvent(said.text, said.speaker, via, entry.continues, said.language)
            )
            self._settle_claim(said.text)
        if not wanted or active.finished_task or claimed:
            return None
        self._replies.owed.answering(self._number)
        return snapshot

    def _read_history(self) -> ChatSnapshot:
        self._replies.owed.history_read()
        return self._replies.snapshot(self._entry)

    def _settle_claim(self, text: str) -> None:
        claimed, self._claimed = self._claimed, None
        if claimed:
            claimed.settle(text, refused=bool(self.refused))

    async def _check(self, words: str) -> ActiveAgent:
        """Leave the words in history as the check of whoever will answer leaves them."""
        guard, entry, checked = self._policies.guard, self._entry, None
        check = self._ahead.check if self._ahead else None
        while (active := await self._ready_agent()) is not checked and guard.checks_turns(active):
            entry.rewrite(WITHHELD)
            checked = active
            if not (check and check.stands_for(words, entry)):
                if self._ahead:
                    self._ahead.abandon()
                self._replies.owed.history_read()
                said = replace(entry.message, text=words)
                check = guard.check_turn(said, entry, lambda text, cleared: None)
            with self._policies.waits.while_waiting(active):
                await check.finish()
            if check.error:
                self.refused = check
                self.drop_draft()
                return active
            words = check.text
        entry.rewrite(words)
        return active

    async def _ready_agent(self) -> ActiveAgent:
        """Whoever has the call once a handoff is through. One that has left never answers."""
        state = self._state

        def moved_on(active: ActiveAgent, phase: AgentPhase) -> bool:
            return state.closing or state.active is not active or active.phase is not phase

        while not state.closing and (active := state.active).phase is not AgentPhase.ACTIVE:
            patience = ENTRY_WAIT if active.phase is AgentPhase.ENTERING else None
            await state.scope.until(partial(moved_on, active, active.phase), patience)
            active.mark_entered()
        return state.active

    async def _hook(self, snapshot: ChatSnapshot) -> bool:
        """False if it wants no reply. Words that it does not get through may be the very ones
        that it was there to remove, so they are withheld."""
        state, entry, name = self._state, self._entry, "on_user_turn_completed"
        if not (active := snapshot.active).agent.overrides(name):
            return True

        def release() -> None:
            state.history.release(entry)
            state.changed()

        release_turn.set(release)
        entry.begin_hook()
        try:
            with self._policies.waits.while_waiting(active):
                await active.run_hook(name, snapshot.chat, entry.message, limit=state.limits.hook)
        except StopResponse:
            return False
        except BaseException as error:
            entry.rewrite(WITHHELD)  # in a new message, as its thread may still edit the old one
            if not isinstance(error, Exception):
                raise
            state.scope.report(name, error)
        return True
