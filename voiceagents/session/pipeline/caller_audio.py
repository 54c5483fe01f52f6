"""The sound of the caller's turns, for a speech-to-speech model. The turn machine delimits it."""

from collections import deque
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from voiceagents.audio import AudioFrame
from voiceagents.events import Event, UserMessageEvent
from voiceagents.models.recording import Recording
from voiceagents.session.history import WITHHELD
from voiceagents.session.observer import Observer
from voiceagents.session.realtime_choice import realtime_of
from voiceagents.session.state import CallState
from voiceagents.turns import signals as s
from voiceagents.turns.transcription import LONGEST_GAP, PRE_ROLL, SOFT_START, mute_background

MOST_FRAGMENTS = 4  # unanswered turns in a row whose sound is kept


class Ears(Protocol):
    """Whoever passes a recording on while it grows."""

    def began(self, recording: Recording) -> None: ...
    def grew(self, recording: Recording) -> None: ...
    def dismissed(self, recording: Recording) -> None: ...


class CallerAudio(Observer):
    """It keeps nothing while the caller's sound is not the model's to hear."""

    def __init__(self, state: CallState, ears: Ears) -> None:
        self.recordings: list[Recording] = []
        """Those of the turns that have had no answer, oldest first."""
        self._state = state
        self._ears = ears
        self._open: Recording | None = None
        self._heard = ""  # the latest transcript
        self._running = False  # from a marked pause until the caller goes on, it is not
        self._waiting: deque[AudioFrame] = deque()

    @property
    def _allowed(self) -> bool:
        """What a task or a claimant collects is theirs."""
        state, active = self._state, self._state.active
        private = active.parent or state.claim or state.secrets.is_open
        return not private and realtime_of(active) is not None

    def hear(self, window: AudioFrame, background_for: float) -> None:
        """Each window as the listener has it, without echo."""
        if not self._allowed:
            self._dismiss()
            self._waiting.clear()
            return
        window = self._state.secrets.sound(window)
        if self._open and self._running:
            if background_for > SOFT_START:
                window = AudioFrame(np.zeros_like(window.samples), window.sample_rate)
            self._open.frames.append(window)
            self._ears.grew(self._open)
        else:
            self._waiting.append(window)
            mute_background(self._waiting, background_for)
            self._keep(LONGEST_GAP if self._open else PRE_ROLL)

    def decided(self, signal: s.Signal, now: float, commands: Sequence[s.Command]) -> None:
        if isinstance(signal, s.Heard) and signal.text:
            self._heard = signal.text.strip()
        for command in commands:
            match command:
                case s.Hold() if self._allowed:
                    self._begin()
                case s.Listen():
                    self._go_on()
                case s.StartDraft(text):
                    self._mark(text)
                case s.Commit(text):
                    self._mark(text)
                    self._open = None
                    self._waiting.clear()
                case s.Dismiss():
                    self._dismiss()

    def event(self, event: Event) -> None:
        if isinstance(event, UserMessageEvent) and event.via != "speech":
            self._forget(len(self.recordings) - bool(self._open))

    def _begin(self) -> None:
        history, count = self._state.history, len(self.recordings)
        waiting = history.unanswered(history.last_speaker)
        self._forget(max(0, count - MOST_FRAGMENTS) if waiting else count)
        self._keep(PRE_ROLL)
        self._open, self._running = Recording(), False
        self.recordings.append(self._open)
        self._ears.began(self._open)

    def _go_on(self) -> None:
        if self._open:
            self._open.frames.extend(self._waiting)
            self._waiting.clear()
            self._running = True

    def _mark(self, text: str) -> None:
        if not self._open:
            return
        if text == WITHHELD:  # history may come to say the same, so it must not find this sound
            return self._open.mark("")
        # A turn may open with the backchannel before it, whose sound was dismissed.
        if text.endswith(f" {self._heard}"):
            opening, text = text.removesuffix(f" {self._heard}"), self._heard
            if not self._open.text:
                self.recordings.insert(-1, Recording(text=opening))
        if self._running or text != self._open.text:
            self._go_on()
            self._open.mark(text)
            self._running = False

    def _dismiss(self) -> None:
        if recording := self._open:
            self._open = None
            self.recordings.remove(recording)
            self._ears.dismissed(recording)
            recording.mark("")
            recording.frames.clear()

    def _forget(self, count: int) -> None:
        for recording in self.recordings[:count]:
            recording.frames.clear()  # a conversation keeps it for its words
        del self.recordings[:count]

    def _keep(self, seconds: float) -> None:
        while self._waiting and len(self._waiting) * self._waiting[0].duration > seconds:
            self._waiting.popleft()
