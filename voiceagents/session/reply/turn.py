"""A committed turn on its way into history: the input guardrails, then the turn hook."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from voiceagents.chat import ChatMessage
from voiceagents.errors import StopResponse
from voiceagents.events import UserMessageEvent, Via
from voiceagents.session.call import Call
from voiceagents.session.features.fillers import covering_hook
from voiceagents.session.features.read_back import Answer
from voiceagents.session.features.screening import Screen
from voiceagents.session.history import WITHHELD, Fixed, release_turn
from voiceagents.session.reply.head_start import HeadStart
from voiceagents.session.reply.speaker import Speaker
from voiceagents.session.reply.view import View
from voiceagents.session.role import Phase, Role

ASK_AGAIN = "What the caller just said could not be passed on. Ask them to say it again."
ENTRY_WAIT = 3.0  # seconds that a turn waits for a slow `on_enter`


class Turn:
    def __init__(
        self,
        call: Call,
        speaker: Speaker,
        message: ChatMessage,
        via: Via,
        span: tuple[float, float],
        ahead: HeadStart | None,
    ) -> None:
        self.ahead = ahead
        self.blocked: Screen | None = None
        self.view: View | None = None  # set if it is to be answered
        self._call = call
        self._speaker = speaker
        self._message = message
        self._via = via
        self.question = call.question  # the one that it answers
        self._answer: Answer | None = None
        if question := self.question:
            self._answer = Answer(message.text, message.speaker, via, *span)
            question.add(self._answer, speaker.last_heard)
        else:
            call.remarks += 1
        call.unheard, call.rounds = False, 0
        call.changed()

    def drop_draft(self) -> None:
        if self.ahead:
            self.ahead.drop_draft()

    async def take(
        self, continues: bool, arrivals: asyncio.Lock, look: Callable[[Fixed], View]
    ) -> None:
        call, message, words = self._call, self._message, self._message.text
        if call.role.guardrails("input"):
            message.text = WITHHELD
        call.history.add(entry := Fixed(message, continues, held=True))
        try:
            async with arrivals:
                await self._speaker.cut_speech_reported()
                role = await self._screen(words, entry, look)
            if role.turn_hook.locked():  # an earlier turn's hook may be what asked
                self._give_answer("")
                self.question = None
            async with role.turn_hook:
                view = look(entry)
                wanted = self.blocked or await self._hook(view, entry)
                if entry.item is not message:
                    view = look(entry)
                    view.chat.add("system", ASK_AGAIN)
        finally:
            entry.held, text = False, getattr(entry.item, "text", "")
            call.emit(UserMessageEvent(text, message.speaker, self._via, continues))
            self._give_answer(text)
        if wanted and not (role.finished_task or self.question):
            self.view = view

    def _give_answer(self, text: str) -> None:
        if (answer := self._answer) and not answer.kept.done():
            answer.blocked = bool(self.blocked)
            answer.kept.set_result(text)

    async def _screen(self, words: str, entry: Fixed, look: Callable[[Fixed], View]) -> Role:
        """Put the words in history as the guardrails of whoever will answer leave them."""
        call, message, checked = self._call, self._message, None
        while (role := await self._ready_role()) is not checked and role.guardrails("input"):
            message.text, checked = WITHHELD, role
            earlier = call.history.earlier(message.speaker, entry)
            if not (self.ahead and self.ahead.checks(words, earlier)):
                if self.ahead:
                    self.ahead.abandon()
                said = replace(message, text=words)
                self.ahead = HeadStart(look(entry), self._speaker, said, earlier, drafts=False)
            with covering_hook(call, self._speaker, role):
                await self.ahead.checked()
            screen = self.ahead.screen
            screen.announce()
            if screen.blocked:
                self.blocked = screen
                self.drop_draft()
                return role
            words = screen.text
        message.text = words
        return role

    async def _ready_role(self) -> Role:
        """Whoever has the floor once a handoff is through. One that has left never answers."""
        call = self._call
        while not call.closing and (role := call.role).phase is not Phase.ACTIVE:
            patience = ENTRY_WAIT if role.phase is Phase.ENTERING else None
            await call.until(partial(self._moved_on, role, role.phase), patience)
            if role.phase is Phase.ENTERING:
                role.phase = Phase.ACTIVE
        return call.role

    def _moved_on(self, role: Role, phase: Phase) -> bool:
        return self._call.closing or self._call.role is not role or role.phase is not phase

    async def _hook(self, view: View, entry: Fixed) -> bool:
        """Words that the hook did not get through may be those that it was there to remove."""
        call, role, name = self._call, view.role, "on_user_turn_completed"
        if not role.agent.overrides(name):
            return True

        def release() -> None:
            entry.held = False
            call.changed()

        release_turn.set(release)
        entry.in_hook = True
        try:
            with covering_hook(call, self._speaker, role):
                await call.run_hook(role, name, view.chat, self._message, limit=call.limits.hook)
        except StopResponse:
            return False
        except BaseException as error:
            entry.item = replace(self._message, text=WITHHELD)  # its thread may still edit that
            if not isinstance(error, Exception):
                raise
            call.report(name, error)
        return True
