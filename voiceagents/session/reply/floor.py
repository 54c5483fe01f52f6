"""Carries out the turn machine's decisions on the rest of the call."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from voiceagents.audio import AudioFrame
from voiceagents.chat import ChatMessage
from voiceagents.events import (
    NotUnderstoodEvent,
    OverlapEvent,
    UserCaptionEvent,
    UserState,
    UserStateEvent,
    Via,
)
from voiceagents.models.protocols import Transcript
from voiceagents.models.registry import Models
from voiceagents.session.call import Call
from voiceagents.session.reply.keys import Keys
from voiceagents.session.reply.replies import Replies
from voiceagents.session.reply.speaker import Speaker
from voiceagents.session.reply.stopwatch import Stopwatch
from voiceagents.session.reply.watch import Watch
from voiceagents.turns import signals as s
from voiceagents.turns.options import TurnOptions

PROMPT = 200  # characters of the agent's last words that the turn machine is told


@dataclass
class _Turn:
    speaker: str | None = None
    over_protected: bool = False
    continues: bool = False


class Floor:
    def __init__(
        self, call: Call, speaker: Speaker, replies: Replies, watch: Watch, options: TurnOptions
    ) -> None:
        self._call = call
        self._speaker = speaker
        self._replies = replies
        self._watch = watch
        self._options = options
        self._turn = _Turn()
        self._caption = ""
        self.keys = Keys(
            call, speaker.barge_in, lambda keys, span: self.typed(keys, "keypad", span)
        )
        self.talker: str | None = None

    @property
    def models(self) -> Models:
        return self._call.role.ctx.models

    def onset(self) -> s.Speech:
        """What the agent was doing as the caller began."""
        playout = self._call.playout
        mid_reply = playout.current is not None and not playout.asking
        asked = playout.asking if playout.current else playout.asked
        last = self._speaker.last_heard
        prompt = last.script.heard[-PROMPT:].strip() if last else ""
        return s.Speech(mid_reply, self._call.ending, asked, prompt)

    @property
    def patience(self) -> tuple[float, float]:
        return self._call.limits.first_sound, self._call.limits.stall

    def put_off(self, seconds: float) -> None:
        self._call.playout.put_off(seconds)

    def slow(self, stage: str) -> None:
        """The caller is silent and nothing is known of their words, so the agent may be heard."""
        self._speaker.excuse_delay(stage)
        self._call.playout.release("caller")

    def recognise(self, audio: AsyncIterator[AudioFrame]) -> AsyncIterator[Transcript]:
        role = self._call.role
        return role.agent.stt_node(role.ctx, audio)

    def decided(self, signal: s.Signal, now: float, commands: Sequence[s.Command]) -> None:
        self._call.observers.tell(lambda observer: observer.decided(signal, now, commands))

    def obey(self, command: s.Command) -> None:
        call, turn = self._call, self._turn
        dropped = turn.over_protected and self._options.over_protected == "drop"
        match command:
            case s.Hold():
                playing = call.playout.current
                self._turn = _Turn(self.talker, bool(playing and playing.protected))
                self._watch.caller_began()
                call.playout.hold("caller")
            case s.Interrupt() if not dropped:
                turn.continues |= self._speaker.barge_in() and call.history.unanswered(turn.speaker)
            case s.StartDraft(text) if not dropped:
                self._replies.speculate(ChatMessage("user", text, speaker=turn.speaker))
            case s.DropDraft():
                self._replies.discard()
            case s.Commit(text, speech_ended, transcribed):
                if turn.over_protected:
                    call.emit(OverlapEvent(text, kept=not dropped))
                if dropped:
                    self.caption("")
                else:
                    self._caption, self.keys.expect = "", None
                    call.ending &= turn.over_protected
                    self._watch.turn_ended(speech_ended)
                    message = ChatMessage("user", text, speaker=turn.speaker)
                    stopwatch = Stopwatch(speech_ended, transcribed, call.loop.time())
                    span = call.caller_began, speech_ended
                    self._replies.answer(message, "speech", span, stopwatch, turn.continues)
                call.playout.release("caller")
            case s.Dismiss():
                self.caption("")
                if call.state == "listening":
                    call.emit(NotUnderstoodEvent())
                call.playout.release("caller")

    def typed(self, text: str, via: Via = "text", span: tuple[float, float] | None = None) -> None:
        if text.strip():
            now = self._call.loop.time()
            self._speaker.barge_in()
            self._call.ending, self.keys.expect = False, None
            self._watch.turn_ended(now)
            message = ChatMessage("user", text.strip(), speaker=self.talker)
            self._replies.answer(message, via, span or (now, now), Stopwatch(now, now, now))

    def caller_is(self, state: UserState) -> None:
        self._call.caller = state
        if state == "speaking":
            self._call.playout.hold("caller")  # again, if a slow transcript had let it go
        self._call.changed()
        self._call.emit(UserStateEvent(state))

    def caption(self, text: str) -> None:
        if text != self._caption:
            self._caption = text
            self._call.emit(UserCaptionEvent(text, self._turn.speaker))

    def failed(self, source: str, error: Exception) -> None:
        self._call.report(source, error)
        if source == "stt":
            self._call.unheard = True
            if question := self._call.question:
                question.garbled = bool(question.answers)
            if self._call.playout.idle and not (question and question.garbled):
                self._speaker.ask_again()
