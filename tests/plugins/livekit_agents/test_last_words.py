"""When the adapter's recogniser lets a turn end, with a scripted plugin on virtual time."""

import asyncio
from contextlib import aclosing

import numpy as np
import pytest
from livekit.agents import stt

from tests.support.loopback import text_of, words_in
from tests.support.room_tones import RATE, LoudnessVAD, tone
from voiceagents import Agent, AudioFrame, TurnDetector
from voiceagents.testing import ScriptedLLM, Simulation, on_virtual_time
from voiceagents_plugins.livekit_agents import STT

pytestmark = pytest.mark.slow
Kind = stt.SpeechEventType


class Plugin(stt.STT):
    """It gives words `lag` seconds after a flush, or after a silence as long as `endpoint`."""

    def __init__(self, lag, *, timed, endpoint=None):
        able = {"aligned_transcript": timed and "chunk", "manual_flush": not endpoint}
        super().__init__(capabilities=stt.STTCapabilities(True, False, **able))
        self.lag, self.endpoint = lag, endpoint
        self.restarts_at = self.phantom = None

    async def _recognize_impl(self, *args, **kwargs):
        raise NotImplementedError

    def stream(self, *, language, conn_options):
        return Stream(stt=self, conn_options=conn_options)


class Stream(stt.RecognizeStream):
    async def _run(self):
        plugin, audio, start = self._stt, bytearray(), 0.0
        async for item in self._input_ch:
            flush = isinstance(item, self._FlushSentinel)
            audio += b"" if flush else item.data.tobytes()
            now = len(audio) / 2 / RATE
            if not (words := words_in(audio, RATE, start)):
                start = max(start, now - 0.2)
            elif now - words[-1][2] >= plugin.endpoint if plugin.endpoint else flush:
                kind, text, start, end = Kind.FINAL_TRANSCRIPT, text_of(words), now, words[-1][2]
                if text == plugin.phantom:
                    kind = Kind.INTERIM_TRANSCRIPT
                if plugin.restarts_at and end > plugin.restarts_at:
                    end -= plugin.restarts_at
                event = stt.SpeechEvent(kind, alternatives=[stt.SpeechData("en", text, 0, end)])
                asyncio.get_running_loop().call_later(plugin.lag, self._event_ch.send_nowait, event)


class Eager(TurnDetector):
    async def predict(self, *args, **kwargs):
        return 1.0


def sound(*parts):
    """Pairs of a word, or None for silence, and its seconds."""
    each = (tone(w, s) if w else np.zeros(round(s * RATE), np.int16) for w, s in parts)
    return AudioFrame(np.concatenate(list(each)), RATE)


async def turns(plugin, *sounds):
    """What the caller was taken to say, and how long the last answer took."""
    llm, now = ScriptedLLM({"": "Once."}, delay=0), asyncio.get_running_loop().time
    models = {"vad": LoudnessVAD(), "turn_detector": Eager(), "llm": llm, "tts": None}
    async with aclosing(STT(plugin)) as ears, Simulation(Agent(), stt=ears, **models) as call:
        for each in sounds:
            await call.play(each)
            ended, before = now(), len(call.transcript)
            await call.until(lambda before=before: len(call.transcript) > before)
            waited = now() - ended
            await asyncio.sleep(3)
    return [text for who, text in call.transcript if who == "user"], waited


@pytest.mark.parametrize(
    ("timed", "endpoint"), [(True, None), (True, 0.02), (False, None), (False, 0.3)]
)
@on_virtual_time
async def test_a_turn_waits_for_a_short_last_word(timed, endpoint):
    for lag, gap, last in (
        (0.3, 0.06, 0.18),
        (0.7, 0.06, 0.18),
        (0.7, 0.3, 0.18),
        (0.7, 0.45, 0.3),
    ):
        said = sound(("hello", 0.6), (None, gap), ("stop", last))
        heard, _ = await turns(Plugin(lag, timed=timed, endpoint=endpoint), said)
        assert heard == ["hello stop"], (lag, gap, last)


@pytest.mark.parametrize("timed", [True, False])
@on_virtual_time
async def test_words_that_reach_the_pause_are_answered_as_they_come(timed):
    heard, waited = await turns(Plugin(0.3, timed=timed), *[sound(("hello", 0.6))] * 2)
    assert heard == ["hello", "hello"] and waited < 0.2 + 0.3 + 0.1


@on_virtual_time
async def test_a_plugin_whose_clock_starts_again_is_answered_as_quickly():
    plugin = Plugin(0.3, timed=True)
    plugin.restarts_at = 8.0
    heard, waited = await turns(plugin, *[sound(("hello", 0.6))] * 4)
    assert heard == ["hello"] * 4 and waited < 0.2 + 0.3 + 0.1


@on_virtual_time
async def test_a_word_that_was_never_made_final_takes_none_from_the_next_turn():
    plugin = Plugin(0.3, timed=False)
    plugin.phantom = "bye"
    heard, _ = await turns(plugin, sound(("bye", 0.4)), sound(("stop", 0.3), ("story", 0.3)))
    assert heard == ["bye", "stop story"]


@on_virtual_time
async def test_a_stretch_is_followed_by_silence_until_the_vendor_ends_it():
    async with aclosing(STT(Plugin(0.3, timed=True, endpoint=0.5))) as ears:
        heard = await ears.transcribe(sound(("hello", 0.6)))
    assert heard.text == "hello"
