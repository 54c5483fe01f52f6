import numpy as np

from voiceagents import AudioFrame
from voiceagents_plugins.microphone.cleaning import HalfDuplex, NoiseSuppressor

RATE = 16_000
NOISE = np.random.default_rng(0).normal(0, 500, 3 * RATE).astype(np.int16)


def test_steady_noise_is_turned_down_in_frames_of_any_length():
    suppressor = NoiseSuppressor()
    cleaned = np.concatenate([suppressor.process(n, 0 * n) for n in NOISE.reshape(-1, 250)])
    assert len(cleaned) == len(NOISE)
    assert cleaned[-RATE:].std() < 250


def test_half_duplex_is_deaf_until_half_a_second_after_the_last_sound():
    gate, deaf = HalfDuplex(), []
    for block in [0 * NOISE[:3200], NOISE[:3200], *[0 * NOISE[:3200]] * 3]:
        gate.note(AudioFrame(block, RATE))
        deaf.append(gate.deaf)
    assert deaf == [False, True, True, True, False]
