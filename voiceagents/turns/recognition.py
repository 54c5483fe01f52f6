"""The caller's words: from a continuous stream where there is one, or else stretch by stretch."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Protocol

from voiceagents.audio import AudioFrame, Samples
from voiceagents.errors import describe
from voiceagents.models.continuous import PADDING, Transcripts
from voiceagents.models.protocols import STT, Transcript
from voiceagents.models.registry import Models
from voiceagents.streams import Channel
from voiceagents.turns.live_transcription import LiveTranscription
from voiceagents.turns.transcription import Spawn, Transcription

MOST_STREAMS_LOST = 2  # before the rest of a turn goes by stretches, whose failures are reported
NO_AUDIO = 0.2  # seconds, after which the line is taken to have stopped sending
NEXT_INTERIM = 1.5  # seconds within which one shows whether speech that the VAD misses goes on

logger = logging.getLogger("voiceagents")


class RecognitionHost(Protocol):
    """The part of the listener's host that recognition needs."""

    @property
    def models(self) -> Models: ...
    def recognise(self, audio: AsyncIterator[AudioFrame]) -> AsyncIterator[Transcript | str]: ...
    def caption(self, text: str) -> None: ...
    def failed(self, source: str, error: Exception) -> None: ...


class Recognition:
    """`on_news` is told when `text` or `verdict` may have changed.

    It is given how many seconds ago the words ended, if the VAD heard no speech for them.
    """

    def __init__(
        self, host: RecognitionHost, spawn: Spawn, on_news: Callable[[float | None], None]
    ) -> None:
        self._host = host
        self._spawn = spawn
        self._on_news = on_news
        self._loop = asyncio.get_running_loop()
        self._models: Models | None = None
        self._streaming: STT | None = None  # the STT, unless the agent's node stands before it
        self._live: LiveTranscription | None = None
        self._stretches = Transcription(host.recognise, spawn, host.caption)
        self._streams_lost = 0
        self._in_turn = False
        self._paused_at: float | None = None
        self._forced = False
        self._heard_at = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._news = asyncio.Event()
        self._verdict: float | None = None
        self._judge_failed = False

    @property
    def continuous(self) -> bool:
        return self._live is not None

    @property
    def text(self) -> str:
        return (self._live or self._stretches).text

    @property
    def language(self) -> str | None:
        return (self._live or self._stretches).language

    @property
    def error(self) -> Exception | None:
        return self._stretches.error

    @property
    def verdict(self) -> float | None:
        """The recogniser's probability that this pause ends the turn."""
        return self._live.verdict if self._live else self._verdict

    @property
    def open_seconds(self) -> float:
        return self._stretches.open_seconds

    # Audio. A stream takes it as it comes, and a stretch in the VAD's windows.

    def hear(self, samples: Samples, models: Models, now: float) -> None:
        if models is not self._models and not self._in_turn:
            self._follow(models)
        self._heard_at = now
        if self._live:
            self._live.hear(samples)

    def send(self, *, fading: bool) -> None:
        """While speech may be ending, the recogniser should not wait for a whole chunk."""
        if live := self._live:
            live.send(at_once=fading and self._in_turn and not live.covered)

    def hear_window(self, window: AudioFrame, background_for: float, *, doubtful: bool) -> None:
        if self._live:
            self._live.background_for = background_for
        else:
            self._stretches.hear(window, background_for, doubtful=doubtful)

    def share_pause(self, window: AudioFrame) -> None:
        stt = self._host.models.stt
        if self._live or not stt or self.open_seconds:
            return
        try:
            verdict = stt.hear_pause(window)
        except Exception as error:
            if not self._judge_failed:
                self._host.failed("turn_detector", error)
            verdict, self._judge_failed = None, True
        if verdict is not None:
            self._stretches.skip_pause()
            self._verdict = verdict
            self._on_news(None)

    # The turn.

    def listen(self) -> None:
        self._in_turn, self._paused_at, self._verdict = True, None, None
        self._set_timer(None)
        if self._live:
            self._live.listen()
        else:
            stt = self._host.models.stt
            self._stretches.listen(stt.rehear_seconds if stt else 0.0)

    def keep_last(self, seconds: float) -> None:
        """What came before was another voice. A stream has heard it, and cannot take it back."""
        self._stretches.keep_last(seconds)

    def pause(self, since: float) -> None:
        self._paused_at = since
        if self._live:
            self._live.pause(ago=max(0.0, self._heard_at - since))
        stt = self._host.models.stt
        flush_at = since + (stt.flush_after if stt else 0.0)
        if self._live and self._live.guessing:  # a flush would cut a word, and end the turn
            flush_at = self._loop.time() + NEXT_INTERIM
        if flush_at <= self._loop.time():
            self._flush()
        else:
            self._set_timer(flush_at, self._flush)

    def force(self) -> None:
        """The turn ends here, whatever follows."""
        if not self._forced:
            self._forced = True
            if self._live:
                self._live.cut()
            self._flush()

    async def finished(self, timeout: float) -> bool:
        """Whether the words up to the pause came in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout if math.isfinite(timeout) else None):
                while self._live and not self._live.covered:
                    self._news.clear()
                    await self._news.wait()
                if not self._live:
                    await self._stretches.finished()
                return True
        return False

    def end_turn(self) -> None:
        self._in_turn = self._forced = False
        self._paused_at, self._verdict, self._streams_lost = None, None, 0
        self._set_timer(None)
        self._stretches.end_turn()
        if self._live:
            self._live.end_turn()
        else:
            self._models = None  # so that a stream is tried again

    def abandon_turn(self) -> None:
        """Words that are still to come must not reach a later turn."""
        self._set_timer(None)
        self._stretches.end_turn()
        self._close()

    def stop(self) -> None:
        self.abandon_turn()
        self._in_turn = True  # so that no stream is opened

    def _flush(self) -> None:
        (self._live or self._stretches).flush()
        self._set_timer(self._loop.time() + PADDING if self._live else None, self._pad)

    def _pad(self) -> None:
        now = self._loop.time()
        if self._live and not self._live.covered:
            if self._forced or now - self._heard_at >= NO_AUDIO:
                self._live.pad(PADDING)
            self._set_timer(now + PADDING, self._pad)

    def _set_timer(self, at: float | None, action: Callable[[], None] = lambda: None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None if at is None else self._loop.call_at(at, action)

    # The stream.

    def _follow(self, models: Models) -> None:
        """After a handoff, the next agent may have another STT, or a node of its own."""
        self._models, stt = models, models.stt
        if stt and not self._unwrapped(stt):
            stt = None
        if stt is not self._streaming or not self._live:
            self._streaming = stt
            remains = (self._live or self._stretches).remains()
            self._close()
            self._open()
            (self._live or self._stretches).take_over(*remains)

    def _unwrapped(self, stt: STT) -> bool:
        """A node may hide audio from the vendor, so a stream must not pass it by."""
        if type(stt).open_stream is STT.open_stream:
            return False
        with suppress(Exception):  # it will fail again when it is used, and be reported then
            node = self._host.recognise(audio := Channel[AudioFrame]())
            return isinstance(node, Transcripts) and node.stt is stt and node.audio is audio
        return False

    def _open(self) -> None:
        try:
            stream = self._streaming.open_stream() if self._streaming else None
        except Exception as error:
            logger.info("The recogniser gave no stream: %s", describe(error))
            return
        if stream:
            self._live = LiveTranscription(
                stream, self._spawn, self._changed, self._recover, self._streaming
            )

    def _close(self) -> None:
        if self._live:
            self._live.close()
        self._live = None

    def _changed(self, missed_ago: float | None) -> None:
        self._news.set()
        self._on_news(missed_ago)
        if self._live and self._in_turn:
            self._host.caption(self.text)

    def _recover(self) -> None:
        """Whatever has no final transcript is heard again, by a new stream or as a stretch."""
        lost, self._live = self._live, None
        if not lost:
            return
        self._streams_lost += 1
        if self._streams_lost < MOST_STREAMS_LOST:
            self._open()
        (self._live or self._stretches).take_over(*lost.remains())
        if self._in_turn and (self._live or not lost.covered):
            paused_at, forced, self._forced = self._paused_at, self._forced, False
            self.listen()
            if self._live:
                self._live.covered = lost.covered
            if paused_at is not None:
                self.pause(paused_at)
            if forced:
                self.force()
        self._news.set()
