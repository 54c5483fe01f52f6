"""Feeds the turn machine from the caller's audio, and runs the models that it asks for."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from voiceagents.audio import LISTENING_RATE, AudioFrame, Resampler, Samples
from voiceagents.errors import ModelError
from voiceagents.events import UserState
from voiceagents.models.protocols import VAD, Transcript
from voiceagents.models.registry import Models
from voiceagents.transports.base import KeepTurn
from voiceagents.turns import signals as s
from voiceagents.turns.cues import words_of
from voiceagents.turns.foreground import Foreground
from voiceagents.turns.loudness import Loudness, mean_square
from voiceagents.turns.machine import TurnMachine
from voiceagents.turns.options import TurnOptions
from voiceagents.turns.recognition import Recognition
from voiceagents.turns.transcription import PRE_ROLL, Spawn, mute_background
from voiceagents.turns.waiting import Wait

# All in seconds.
RECENT = 8.0  # given to the turn detector
STALLED = 0.6  # with no frames in mid-speech counts as a pause
STIR = 0.09  # for which no speech starts after a sound that may be the caller going on
BACKDATING = 0.1  # the most by which the level may date a pause earlier than the VAD does
LONGEST_DOUBT = 0.8  # for which the agent is held by a sound that the VAD does not call speech

MOST_DOUBTS = 2  # in vain between two turns, or a noisy room would make the agent stutter
MOST_STIRS = 3  # in one silence, or a restless background would keep an answer waiting
HYSTERESIS = 0.7  # of the speech threshold: a score must fall below this to count as silence


class ListenerHost(Protocol):
    """The rest of the call, as the listener sees it."""

    @property
    def models(self) -> Models: ...
    @property
    def patience(self) -> tuple[float, float]: ...
    def onset(self) -> s.Speech: ...
    def put_off(self, seconds: float) -> None: ...
    def slow(self, stage: str) -> None: ...
    def recognise(self, audio: AsyncIterator[AudioFrame]) -> AsyncIterator[Transcript | str]: ...
    def decided(self, signal: s.Signal, now: float, commands: Sequence[s.Command]) -> None: ...
    def obey(self, command: s.Command) -> None: ...
    def caller_is(self, state: UserState) -> None: ...
    def caption(self, text: str) -> None: ...
    def failed(self, source: str, error: Exception) -> None: ...


class Listener:
    def __init__(self, options: TurnOptions, host: ListenerHost, spawn: Spawn) -> None:
        self._options = options
        self._host = host
        self._spawn = spawn
        self._loop = asyncio.get_running_loop()
        self._machine = TurnMachine(options)
        self._timer: asyncio.TimerHandle | None = None
        self._resampler = Resampler(LISTENING_RATE)
        self._scorer: tuple[VAD, Callable[[Samples], Awaitable[float]]] | None = None
        self._vad_failed = False
        self._unscored: Samples = np.empty(0, np.int16)
        self._last_frame_at = 0.0
        self._against = 0.0  # seconds for which the scores have contradicted the machine's state
        self._stirs = 0
        self._recent: deque[AudioFrame] = deque()
        self._loudness = Loudness(options.speech_threshold)
        self._doubts = 0
        self._doubt: asyncio.TimerHandle | None = None  # while the agent is held for one
        self._recognition = Recognition(host, spawn, self._recognised)
        self._foreground = Foreground(
            options.speech_threshold, lambda: host.onset().mid_reply, self._recognition.keep_last
        )
        self._paused_at = 0.0
        self._heard: s.Heard | None = None  # in this pause
        self._stt_error: Exception | None = None
        self._open = options.mode != "push_to_talk"  # while False, all that is heard is silence
        self._wait = Wait()  # for a transcript
        self._verdict: float | None = None  # the STT's, on this pause
        self._jobs: list[asyncio.Task[None]] = []
        self._share: Callable[[AudioFrame, float], None] | None = None
        self.language: str | None = None
        """That of the open turn's words, or the last turn's, if the recogniser says."""

    def use(self, options: TurnOptions) -> None:
        """Go on with other options, as when another agent takes the call."""
        if options.mode != self._options.mode:
            self._open = options.mode != "push_to_talk"
            self._foreground.forget()
        self._options = options
        self._loudness.use(options.speech_threshold)
        self._foreground.use(options.speech_threshold)
        self.handle(s.Configure(options))

    def share_with(self, hear: Callable[[AudioFrame, float], None]) -> None:
        """It is given each window, and for how long only other voices have been heard."""
        self._share = hear

    async def hear(self, frame: AudioFrame) -> None:
        models = self._host.models
        if (vad := models.vad) is None:
            return
        before, self._last_frame_at = self._last_frame_at, self._loop.time()
        if before and (gap := self._last_frame_at - before - frame.duration) > STALLED:
            self._foreground.skip(gap)
        samples = self._resampler.push(frame)
        samples = samples if self._open else np.zeros_like(samples)
        self._recognition.hear(samples, models, self._last_frame_at)
        self._unscored = np.concatenate([self._unscored, samples])
        while len(self._unscored) >= vad.window:
            window, self._unscored = self._unscored[: vad.window], self._unscored[vad.window :]
            self._step(AudioFrame(window, LISTENING_RATE), await self._score(vad, window))
            if len(self._unscored) >= 4 * vad.window:
                await asyncio.sleep(0)  # a long frame must not keep the loop from other calls
        self._recognition.send(fading=self._loudness.fading)

    async def _score(self, vad: VAD, window: Samples) -> float:
        """A window that fails counts as silence. A run of failures is reported once."""
        try:
            if not self._scorer or self._scorer[0] is not vad:
                self._scorer = vad, vad.scorer()
            score = await self._scorer[1](window)
        except Exception as error:
            if not self._vad_failed:
                self._host.failed("vad", error)
            self._scorer, self._vad_failed = None, True
            return 0.0
        self._vad_failed = False
        return score

    def _step(self, window: AudioFrame, score: float) -> None:
        options, state, level = self._options, self._machine.state, self._loudness
        power = mean_square(window)
        by_button = options.mode == "push_to_talk"  # which says when it is the caller
        admitted = by_button or self._foreground.admits(power, score, window.duration)
        score = score if admitted else 0.0
        level.measure(power, score, window.duration, admitted=admitted)
        background_for = self._foreground.background_for
        if self._share:
            self._share(window, background_for)
        self._recent.append(window)
        mute_background(self._recent, background_for)
        self._keep(PRE_ROLL if state == "quiet" else RECENT)
        speech = score >= options.speech_threshold
        faint = score < HYSTERESIS * options.speech_threshold
        doubtful = level.voice_like and level.loud_for >= options.min_speech
        self._recognition.hear_window(window, background_for, doubtful=doubtful)
        if state == "speaking":
            self._stirs = 0
            # A stretch that is cut by its level can lose a faint last word. A stream hears on.
            hushed = level.hushed_for if self._recognition.continuous else 0.0
            silent = faint or (not speech and (self._against or hushed))
            self._against = self._against + window.duration if silent else 0.0
            silence = max(self._against, min(hushed, self._against + BACKDATING))
            if silent and silence >= options.pause:
                behind = silence + len(self._unscored) / LISTENING_RATE
                self.handle(s.Pause(since=self._last_frame_at - behind))
            return
        self._against = self._against + window.duration if speech else 0.0
        if (doubtful or not faint) and self._stirs < MOST_STIRS:
            self._stirs += 1
            self._host.put_off(STIR)
        # In a pause one window is enough: a reply must not start over a caller who goes on.
        if speech and (state == "paused" or self._against >= options.min_speech):
            self.handle(self._host.onset())
        elif state == "paused":
            self._recognition.share_pause(window)
        elif self._doubt and faint and not level.loud_for:
            self._end_doubt()
        elif doubtful and not self._doubt:
            self._hold_in_doubt()

    def _hold_in_doubt(self) -> None:
        """The VAD can take half a second to be sure. No turn begins, so STT is not misled."""
        if self._doubts < MOST_DOUBTS and self._host.onset().mid_reply:
            self._doubt = self._loop.call_later(LONGEST_DOUBT, self._end_doubt)
            self._host.obey(s.Hold())

    def _end_doubt(self, *, release: bool = True) -> None:
        if doubt := self._doubt:
            doubt.cancel()
            self._doubt = None
            if release:
                self._doubts += 1
                self._host.obey(s.Dismiss())

    def _recognised(self, missed_ago: float | None) -> None:
        if missed_ago is not None:  # words are speech, whatever the VAD made of them
            self._wait = Wait()  # the recogniser is keeping up
            self.handle(self._host.onset())
            self.handle(s.Pause(since=self._last_frame_at - missed_ago))
            if not self._open:
                self.handle(s.EndNow())
            return
        if (heard := self._heard) and heard.text is not None:
            text = self._recognition.text
            if text != heard.text and words_of(text) != words_of(heard.text):
                self.handle(s.Heard(heard.revision, text))
        if (verdict := self._recognition.verdict) is not None and verdict != self._verdict:
            self._verdict = verdict
            self.handle(s.Judged(verdict))

    def _keep(self, seconds: float) -> None:
        most = seconds / self._recent[0].duration
        while len(self._recent) > most:
            self._recent.popleft()

    def handle(self, signal: s.Signal, at: float = 0.0) -> None:
        before = self._machine.state
        # A timer may fire a clock tick early, so its own time stands in for the clock's.
        now = max(at, self._loop.time())
        if isinstance(signal, s.Heard):
            self._heard = signal
            signal = s.Heard(signal.revision, "") if self._foreground.overheard else signal
            self.language = self._recognition.language or self.language
        elif before == "speaking":
            self._paused_at = signal.since if isinstance(signal, s.Pause) else now
        if isinstance(signal, s.EndNow):  # as it does when another person is to speak
            self._foreground.forget()
        commands = self._machine.handle(signal, now)
        self._host.decided(signal, now, commands)
        for command in commands:
            self._obey(command)
        if isinstance(signal, s.EndNow) and self._machine.state == "paused":
            self._recognition.force()
        if self._machine.state != before:
            self._against = 0.0
            self._host.caller_is(self._machine.state)
        self._set_timer()

    def press(self, down: bool) -> None:
        """A held button keeps the turn open. In push-to-talk it also begins and ends it."""
        self.handle(KeepTurn(down))
        if self._options.mode == "push_to_talk":
            self._open = down
            if not down:
                self.handle(s.EndNow())

    def stop(self) -> None:
        """The call is over. What was not yet a turn is dropped."""
        self._machine = TurnMachine(self._options)
        self._set_timer()
        self._end_doubt(release=False)
        self._cancel_jobs()
        self._recognition.stop()

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._machine.state == "speaking":
            last = self._last_frame_at
            self._timer = self._loop.call_at(last + STALLED, self._check_line, last)
        elif (at := self._machine.wake_at) is not None:
            self._timer = self._loop.call_at(at, self.handle, s.Tick(), at)

    def _check_line(self, last_frame_at: float) -> None:
        stalled = last_frame_at == self._last_frame_at
        self.handle(s.Pause(since=last_frame_at) if stalled else s.Tick())

    def _obey(self, command: s.Command) -> None:
        match command:
            case s.Listen():
                self._end_doubt(release=False)
                self._cancel_jobs()
                self._recognition.listen()
            case s.Transcribe(revision):
                self._verdict = None
                self._recognition.pause(self._paused_at)
                self._jobs.append(self._spawn(partial(self._transcribe, revision)))
            case s.Predict(revision):
                self._jobs.append(self._spawn(partial(self._predict, revision)))
            case s.Commit() | s.Dismiss():
                error, self._stt_error = self._stt_error or self._recognition.error, None
                self._doubts = 0 if isinstance(command, s.Commit) else self._doubts
                self._cancel_jobs()
                self._recognition.end_turn()
                self._foreground.end_turn(had_words=isinstance(command, s.Commit))
                self._host.obey(command)
                if error:
                    self._host.failed("stt", error)
            case s.Hold():
                self.language = None
                self._foreground.begin_turn()
                self._host.obey(command)
            case _:
                self._host.obey(command)

    def _cancel_jobs(self) -> None:
        self._heard = None
        while self._jobs:
            self._jobs.pop().cancel()

    async def _transcribe(self, revision: int) -> None:
        recognition, (slow, stall) = self._recognition, self._host.patience
        stall += recognition.open_seconds  # a long turn takes longer
        self._wait.begin(now := self._loop.time())
        try:
            in_time = await recognition.finished(self._wait.due(slow, now) - now)
        except asyncio.CancelledError:
            if not self._wait.gave_up:
                self._wait.spoke_again(self._loop.time() - now)
            raise
        self._wait = Wait()
        if not in_time:
            self._host.slow("stt")
            if not await recognition.finished(stall - slow):
                late = f"No transcript came in {stall:.0f} s. Check the provider, or its load."
                self._stt_error = ModelError(late)
                recognition.abandon_turn()
        failed = self._stt_error or recognition.error
        self.handle(s.Heard(revision, None if failed else recognition.text))
        self._recognised(None)

    async def _predict(self, revision: int) -> None:
        probability = None
        if detector := self._host.models.turn_detector:
            try:
                probability = await detector.predict(AudioFrame.join(self._recent))
            except Exception as error:
                self._host.failed("turn_detector", error)
        if self._verdict is None:
            self.handle(s.Predicted(revision, probability))
