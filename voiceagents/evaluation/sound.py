"""The caller's voice and the noise behind it."""

import numpy as np

from voiceagents.audio import LISTENING_RATE, AudioFrame
from voiceagents.errors import AudioError, ModelError
from voiceagents.evaluation.scenario import Scenario
from voiceagents.models.protocols import TTS
from voiceagents.speech.spoken import spoken
from voiceagents.transports.audio_files import read_audio
from voiceagents.transports.scripted import FAINT

NOISE_SECONDS = 20
LOWEST = 100  # Hz


async def recite(voice: TTS, text: str) -> AudioFrame:
    """It ends with the last word, from which latency is counted."""
    frames = [frame async for frame in voice.synthesize(spoken(text, voice.language))]
    audio = AudioFrame.join(frames).convert(LISTENING_RATE)
    if not (level := np.abs(audio.to_float())).any():
        raise ModelError(f"The caller's voice made no sound for {text!r}.")
    last = np.flatnonzero(level >= FAINT * level.max()).max()
    return AudioFrame(audio.samples[: last + 1], LISTENING_RATE)


def noise_of(scenario: Scenario) -> AudioFrame:
    """The scenario's recording, or else pink noise. It blocks."""
    if scenario.noise_file:
        if not (recording := read_audio(scenario.noise_file)).samples.any():
            raise AudioError(f"{scenario.noise_file} is silent. Give a recording of noise.")
        return recording
    count = NOISE_SECONDS * LISTENING_RATE
    white = np.fft.rfft(np.random.default_rng(0).standard_normal(count))
    pitch = np.fft.rfftfreq(count, 1 / LISTENING_RATE)
    pink = np.fft.irfft(white * (pitch >= LOWEST) / np.sqrt(np.maximum(pitch, LOWEST)))
    return AudioFrame.from_float(pink / np.abs(pink).max(), LISTENING_RATE)


def below(noise: AudioFrame, speech: AudioFrame, decibels: float, number: int) -> AudioFrame:
    """The noise, so much quieter than the speech. Each call begins at another part of it."""
    samples = np.roll(noise.to_float(), number * LISTENING_RATE)
    gain = _level(speech) / _level(noise) * 10 ** (-decibels / 20)
    return AudioFrame.from_float(samples * gain, LISTENING_RATE)


def _level(audio: AudioFrame) -> float:
    return float(np.sqrt(np.mean(np.square(audio.to_float(), dtype=np.float64))))
