import numpy as np

from voiceagents import AudioFrame
from voiceagents_plugins.livekit.talkers import Talkers

LEVELS = {".": 10, "~": 600, "#": 5000}


def heard(**lines):
    """Each character is 0.1 s of silence, noise or voice. Returns the voices let through."""
    talkers, names = Talkers(), ""
    for step, sounds in enumerate(zip(*lines.values(), strict=True)):
        for name, sound in zip(lines, sounds, strict=True):
            frame = AudioFrame(np.tile(np.int16([1, -1]) * LEVELS[sound], 800), 16_000)
            chosen = talkers.push(name, frame, step / 10)
            names += "".join(who for who, each in chosen if each.samples[0] == LEVELS["#"])
    return names


def test_words_said_over_another_person_follow_whole_when_that_person_stops():
    assert heard(a=".####..##.........", b="...####...........") == "aaaaaabbbb"


def test_a_knock_does_not_take_the_floor():
    assert heard(a=".###..........##..", b="..........#.......") == "aaaaa"


def test_a_noisy_line_does_not_keep_the_floor():
    assert heard(a="~###~~~~~~~~~~~~~~", b="..........####....") == "aaabbbb"
