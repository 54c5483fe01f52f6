"""What the caller does: it carries out the turn machine's commands, and takes text and keys."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from voiceagents.audio import AudioFrame
from voiceagents.chat import ChatMessage
from voiceagents.events import (
    ConnectionEvent,
    NotUnderstoodEvent,
    OverlapEvent,
    UserCaptionEvent,
    UserState,
    UserStateEvent,
    Via,
)
from voiceagents.models.protocols import Transcript
from voiceagents.models.registry import Models
from voiceagents.session.history import WITHHELD
from voiceagents.session.interfaces import Guard
from voiceagents.session.pipeline.apologies import Apologies
from voiceagents.session.pipeline.keys import Keys
from voiceagents.session.pipeline.latency import Stopwatch
from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.pipeline.turn import Turns
from voiceagents.session.state import CallPhase, CallState
from voiceagents.speech.utterance import Ending
from voiceagents.transports.base import Away, Hush, Input, KeepTurn, Keypad, Talker
from voiceagents.turns import signals as s
from voiceagents.turns.cues import Expect
from voiceagents.turns.listener import Listener
from voiceagents.turns.options import DEFAULT_TURN

T = TypeVar("T")

PROMPT = 200  # characters of the agent's last words that the turn machine is told
DEFERRED = 4.0  # seconds for which an early answer is kept while the agent finishes


class UserInput:
    """Turns speech, typed text and keys into committed turns. It is the listener's host."""

    def __init__(
        self,
        state: CallState,
        speech: SpeechQueue,
        apologies: Apologies,
        turns: Turns,
        guard: Guard,
    ) -> None:
        self._state = state
        self._scope = state.scope
        self._speech = speech
        self._apologies = apologies
        self._turns = turns
        self._guard = guard
        self._options = state.options.get("turn") or DEFAULT_TURN
        self._keys = Keys(state, speech.barge_in, lambda keys, at: self._typed(keys, "keypad", at))
        self._talker: str | None = None
        self._button = False
        self._away = False
        self._deferred: ChatMessage | None = None
        # Of the spoken turn that is open.
        self._speaker: str | None = None
        self._over_protected = False
        self._continues = False
        self._caption = ""
        self.listener = Listener(self._options, self, state.scope.spawn)

    def follow_agent(self) -> None:
        """Take turns as the agent that now has the call wishes."""
        if (options := self._state.turn_options) is not self._options:
            before, self._options = self._options, options
            self.listener.use(options)
            if options.mode == "push_to_talk" != before.mode:
                self.listener.press(self._button)  # or a turn that is open would never end

    def obey(self, command: s.Command) -> None:
        state, playout = self._state, self._state.playout
        dropped = self._over_protected and self._options.over_protected == "drop"
        match command:
            case s.Hold():
                self._speaker, self._continues = self._talker, False
                self._over_protected = bool(playout.current and playout.current.protected)
                self._speech.timer.user_began(playout.dry_since)
                playout.hold("caller")
            case s.Interrupt() if not dropped:
                unheard = self._speech.barge_in()
                self._continues |= unheard and state.history.unanswered(self._speaker)
            case s.StartDraft(text) if not (dropped or state.secrets.may_be_in(text)):
                self._turns.speculate(self._spoken(text))
            case s.DropDraft():
                self._turns.discard()
            case s.Commit(text, speech_ended, transcribed):
                if self._over_protected:
                    self._show(OverlapEvent(text, kept=not dropped))
                if dropped:
                    self.caption("")
                else:
                    self._commit(self._spoken(text), speech_ended, transcribed)
                playout.release("caller")
            case s.Dismiss():
                self.caption("")
                if state.claim:  # what gave no words may have been a soft "no"
                    state.claim.lose_speech()
                if state.agent_state == "listening":
                    self._scope.emit(NotUnderstoodEvent())
                playout.release("caller")
            case s.Defer() if not dropped:
                earlier = self._deferred.text if self._deferred else ""
                self._deferred = self._spoken(f"{earlier} {command.text}".strip())
                self._scope.spawn(partial(self._answer_later, command, self._deferred))

    def _spoken(self, text: str) -> ChatMessage:
        return ChatMessage("user", text, speaker=self._speaker, language=self.listener.language)

    async def _answer_later(self, answer: s.Defer, message: ChatMessage) -> None:
        """The words are a turn if the agent finishes its sentence, and then only waits."""
        state, turns, over = self._state, self._state.turns, self._speech.last_heard

        def waits() -> bool:
            return state.agent_state == "listening" and not state.user_busy

        await self._scope.until(waits, DEFERRED)
        if self._deferred is not message:
            return
        self._deferred = None
        unchanged = state.turns == turns and self._speech.last_heard is over
        if waits() and unchanged and state.phase is CallPhase.OPEN:
            self._continues = False
            self._commit(message, answer.speech_ended, answer.transcribed)

    def _commit(self, message: ChatMessage, speech_ended: float, transcribed: float) -> None:
        self._caption = ""
        self._keys.expect(None)
        if not self._over_protected:
            self._state.move_to(CallPhase.OPEN)
        stopwatch = Stopwatch(speech_ended, transcribed, self._scope.loop.time())
        span = self._state.user_began, speech_ended
        message = self._screened(message, span[0])
        self._turns.commit(message, "speech", span, stopwatch, continues=self._continues)

    def _screened(self, message: ChatMessage, began: float) -> ChatMessage:
        """A secret goes no further than this, but to the task that asked for it."""
        if (text := self._safe(message.text, began)) == message.text:
            return message
        if self._state.claim:
            self._state.claim.confide(message.text)
        return replace(message, text=text, language=None)

    def _safe(self, text: str, began: float) -> str:
        last = self._speech.last_heard
        played = last.started_at if last and last.ending is Ending.PLAYED else None
        return self._state.secrets.screen(text, began, moved_on_at=played)

    # Input that is not audio.

    def take(self, item: Input) -> None:
        match item:
            case str():
                self._typed(item, "text")
            case KeepTurn(on):
                self.press(on)
            case Keypad(key):
                self._keys.press(key)
            case Talker(name):
                if name != self._talker:
                    self.end_turn()
                self._talker = name
            case Away(on, unheard):
                (self._state.playout.hold if on else self._state.playout.release)("away")
                if on and (speaking := self._state.playout.current):
                    speaking.rewind(unheard)
                if on != self._away:
                    self._away = on
                    self._scope.emit(ConnectionEvent("lost" if on else "restored"))
            case Hush():
                self._speech.barge_in()
            case _:
                raise TypeError(f"receive() must yield AudioFrame or str, not {type(item)}")

    def _typed(self, text: str, via: Via, span: tuple[float, float] | None = None) -> None:
        if text.strip():
            now = self._scope.loop.time()
            self._speech.barge_in()
            self._state.move_to(CallPhase.OPEN)
            if self._keys.expected:  # this is the turn that was expected
                self.expect(Expect(patience=0))
            message = ChatMessage("user", text.strip(), speaker=self._talker)
            span = span or (now, now)
            self._turns.commit(
                self._screened(message, span[0]), via, span, Stopwatch(now, now, now)
            )

    def press(self, down: bool) -> None:
        if down and self._options.mode == "push_to_talk":
            self._speech.barge_in()
        self._button = down
        self.listener.press(down)
        self._state.set_input_open("button", down)

    def expect(self, expect: Expect) -> None:
        self.listener.handle(expect)
        self._keys.expect(expect)

    def end_turn(self) -> None:
        self.listener.handle(s.EndNow())

    def commit_turn(self) -> None:
        self.end_turn()
        self.press(False)

    def finish(self) -> None:
        self._keys.enter()
        self.end_turn()

    # The rest of what the listener asks and tells.

    @property
    def models(self) -> Models:
        return self._state.active.ctx.models

    @property
    def patience(self) -> tuple[float, float]:
        return self._state.limits.first_sound, self._state.limits.stall

    def onset(self) -> s.Speech:
        """What the agent was doing as the caller began."""
        playout, last = self._state.playout, self._speech.last_heard
        mid_reply = playout.current is not None and not playout.asking
        asked = playout.asking if playout.current else playout.asked
        prompt = last.script.heard[-PROMPT:].strip() if last else ""
        closing = bool(last and playout.current is last and last.closing)
        language = self._state.active.ctx.language or "en"
        return s.Speech(mid_reply, self._state.ending, asked, prompt, closing, language)

    def recognise(self, audio: AsyncIterator[AudioFrame]) -> AsyncIterator[Transcript]:
        active = self._state.active
        return active.agent.stt_node(active.ctx, audio)

    def caller_is(self, state: UserState) -> None:
        if state == "speaking":
            self._state.playout.hold("caller")  # again, if a slow transcript had let it go
        self._state.set_user_state(state)
        self._scope.emit(UserStateEvent(state))

    def caption(self, text: str) -> None:
        if text != self._caption:
            self._caption = text
            self._show(UserCaptionEvent(text, self._speaker))

    def _show(self, event: UserCaptionEvent | OverlapEvent) -> None:
        if shown := self._guard.mask(self._unless_secret(event)):
            self._scope.emit(shown)

    def decided(self, signal: s.Signal, now: float, commands: Sequence[s.Command]) -> None:
        if self._state.secrets.used:
            signal, commands = self._unless_secret(signal), [*map(self._unless_secret, commands)]
        self._scope.observers.tell(lambda observer: observer.decided(signal, now, commands))

    def _unless_secret(self, item: T) -> T:
        """An event or a step of the machine, without words that are not yet known to be safe."""
        secrets, text = self._state.secrets, getattr(item, "text", None)
        if not (text and secrets.used):
            return item
        began = self._state.user_began
        if isinstance(item, s.Commit):  # it tells the recorder whether to keep the turn's sound
            unsafe = self._safe(text, began) != text
        else:
            unsafe = began <= secrets.closed_at or secrets.may_be_in(text)
        return replace(item, text=WITHHELD) if unsafe else item  # type: ignore[type-var]

    def put_off(self, seconds: float) -> None:
        self._state.playout.put_off(seconds)

    def slow(self, stage: str) -> None:
        """The caller is silent and nothing is known of their words, so the agent may be heard."""
        self._apologies.for_delay(stage)
        self._state.playout.release("caller")

    def failed(self, source: str, error: Exception) -> None:
        state = self._state
        self._scope.report(source, error)
        if source == "stt":
            self._deferred = None  # the lost words may have taken it back
            state.lose_speech()
            if state.playout.idle and not (state.claim and state.claim.garbled):
                self._apologies.ask_again()
