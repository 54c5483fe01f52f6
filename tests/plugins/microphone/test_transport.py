"""The transport on a real sound server."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import numpy as np
import pytest

from tests.support.pulse import RATE
from tests.support.waiting import eventually
from voiceagents import Agent, AudioError, AudioFrame, ConfigError, VoiceApp
from voiceagents.testing import ScriptedLLM, SimulatedTTS
from voiceagents_plugins.microphone import MicrophoneTransport, list_devices

pytestmark = pytest.mark.usefixtures("pulse")

ROOMY = 0.1  # a buffer that a loaded machine keeps filled


def tone(seconds, rate=RATE):
    times = np.arange(round(seconds * rate)) / rate
    return AudioFrame.from_float(0.3 * np.sin(2 * np.pi * 440 * times), rate)


def pitch(audio):
    return np.abs(np.fft.rfft(audio.samples, 8 * RATE)).argmax() / 8


def loud_seconds(audio):
    """Counted by milliseconds, so that a gap in the sound does not lengthen it."""
    samples = audio.samples[: len(audio.samples) // 16 * 16]
    return (np.abs(samples).reshape(-1, 16).max(axis=1) > 4000).sum() / 1000


@asynccontextmanager
async def listening(transport):
    """Yields a function that gives what the agent has heard so far."""
    frames = []

    async def read():
        async for frame in transport.receive():
            frames.append(frame)

    async with transport, asyncio.TaskGroup() as group:
        await transport.open()
        group.create_task(read())
        await eventually(lambda: frames)
        yield lambda: AudioFrame.join(frames)
        transport.hang_up()


async def a_moment_of(so_far, seconds=0.4):
    end = so_far().duration + seconds
    await eventually(lambda: so_far().duration > end)


def test_a_device_is_chosen_by_number_or_by_part_of_its_name_and_else_is_the_default():
    number = next(device.number for device in list_devices() if device.name == "usb_headset")
    chosen = MicrophoneTransport("WEBCAM", str(number))
    assert (chosen.microphone.name, chosen.speaker.name) == ("usb_webcam", "usb_headset")
    assert MicrophoneTransport().microphone.name == "default"


@pytest.mark.parametrize(
    ("wanted", "message"),
    [("usb", "Several input devices match"), ("Yeti", "Found: .*usb_webcam"), (99, "No input")],
)
def test_a_choice_that_is_not_one_device_names_those_there_are(wanted, message):
    with pytest.raises(AudioError, match=message):
        MicrophoneTransport(wanted)


async def test_a_device_that_refuses_to_open_is_named():
    async with MicrophoneTransport(replace(list_devices()[0], channels=500)) as transport:
        with pytest.raises(AudioError, match=r"input device '.*' cannot be opened"):
            await transport.open()


async def test_a_call_outside_async_with_says_how_to_hold_one():
    with pytest.raises(ConfigError, match="async with"):
        await MicrophoneTransport().open()


@pytest.mark.parametrize(
    ("microphone", "speaker"), [((8000, 1), (48_000, 2)), ((48_000, 6), (22_050, 1))]
)
async def test_a_tone_keeps_its_pitch_and_length_both_ways_on_any_device(
    pulse, microphone, speaker
):
    plain = MicrophoneTransport()
    transport = MicrophoneTransport(
        replace(plain.microphone, sample_rate=microphone[0], channels=microphone[1]),
        replace(plain.speaker, sample_rate=speaker[0], channels=speaker[1]),
        echo_cancellation=False,  # noise suppression would remove a steady tone
        buffer=ROOMY,
    )
    async with pulse.recording() as played, listening(transport) as heard:
        await pulse.speak(tone(0.6))
        await a_moment_of(heard)
        await transport.send(tone(0.6, transport.sample_rate))
        await eventually(lambda: loud_seconds(played()))
        await a_moment_of(played, 0.9)
    for audio in heard(), played():
        assert pitch(audio) == pytest.approx(440, rel=0.01)
        assert loud_seconds(audio) == pytest.approx(0.6, rel=0.01)


async def test_clearing_drops_the_sound_that_was_sent_ahead(pulse):
    transport = MicrophoneTransport(buffer=ROOMY)
    async with pulse.recording() as played, listening(transport):
        await transport.send(tone(60))
        await eventually(lambda: loud_seconds(played()))
        await transport.clear()
        await eventually(lambda: not played().samples[-RATE // 2 :].any(), seconds=20)


async def test_a_goodbye_is_played_to_its_end_before_the_devices_close(pulse):
    async def on_enter(ctx):
        ctx.say("Goodbye.")
        ctx.session.close(when_quiet=True)

    tts = SimulatedTTS(seconds_per_character=0.05)
    app = VoiceApp(Agent(on_enter=on_enter), stt=None, llm=ScriptedLLM({}), tts=tts)
    async with pulse.recording() as played:
        async with MicrophoneTransport(buffer=ROOMY) as transport:
            await app.run(transport)
        await a_moment_of(played)
    assert loud_seconds(played()) == pytest.approx(0.4, abs=0.005)


async def test_a_muted_microphone_gives_silence_and_no_level(pulse):
    transport = MicrophoneTransport(echo_cancellation=False, buffer=ROOMY)
    transport.muted = True
    async with listening(transport) as heard, asyncio.TaskGroup() as group:
        speaking = group.create_task(pulse.speak(tone(60)))
        async with pulse.recording("microphone") as sound:
            await eventually(lambda: loud_seconds(sound()) > 0.4)
        assert not heard().samples.any() and transport.level == 0
        transport.muted = False
        await eventually(lambda: transport.level == pytest.approx(0.3, abs=0.02))
        speaking.cancel()
