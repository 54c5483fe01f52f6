"""Whose voice is heard. Each word here is a steady level, by which the recognisers know it."""

from itertools import groupby

import numpy as np
import pytest

from voiceagents import (
    STT,
    VAD,
    Agent,
    AgentMessageEvent,
    AudioFrame,
    Talker,
    Transcript,
    TurnOptions,
    UserMessageEvent,
    Word,
)
from voiceagents.models.continuous import ContinuousSTT, STTStream
from voiceagents.streams import Channel
from voiceagents.testing import ScriptedLLM, Simulation, on_virtual_time
from voiceagents.transports.base import KeepTurn
from voiceagents.turns.foreground import Foreground

RATE = 16_000
REPLY = "That is all arranged, and you will hear from us in about five working days from now."
MURMUR, COUGH, MUMBLE = "(murmur)", "(cough)", "(mumble)"
WORDLESS = (None, COUGH, MUMBLE)
WHOLE = 0.35  # seconds of a word, with less of which it is not recognised
SCORES = {None: 0.0, MURMUR: 0.65, COUGH: 0.6, MUMBLE: 0.1}


class Room(VAD):
    """The louder of two sounds hides the other. Decibels count from an ordinary caller."""

    def __init__(self):
        self.words = {}

    def sound(self, text, decibels=0, seconds=0.4):
        parts = []
        for word in text.split():
            level = round(2000 * 10 ** (decibels / 20))
            while self.words.setdefault(level, word) != word:
                level += 1
            parts += [np.full(round(seconds * RATE), level, np.int16)]
        return np.concatenate(parts)

    def television(self, decibels, seconds):
        return np.resize(self.sound("news sport", decibels), round(seconds * RATE))

    def scorer(self):
        async def score(window):
            return SCORES.get(self.words.get(window[-1]), 1.0)

        return score

    def read(self, levels):
        runs = groupby(levels.tolist())
        words = (self.words.get(level) for level, run in runs if len(list(run)) > WHOLE * RATE)
        return " ".join(
            "yeah" if word == MURMUR else word for word in words if word not in WORDLESS
        )


class Batch(STT):
    def __init__(self, room):
        self.room = room

    async def transcribe(self, audio):
        return Transcript(self.room.read(audio.samples), language="en-GB")


class Continuous(ContinuousSTT):
    def __init__(self, room):
        self.room = room

    def open_stream(self):
        return Stream(self.room)


class Stream(STTStream):
    """It writes each word as soon as it ends, however faint."""

    def __init__(self, room):
        self.room, self.results = room, Channel()
        self.level = self.began = self.position = 0

    def push(self, audio):
        for level, run in groupby(audio.samples.tolist()):
            if level != self.level:
                start, end = self.began / RATE, self.position / RATE
                if text := self.room.read(np.full(self.position - self.began, self.level)):
                    words = [Word(text, start, end)]
                    self.results.put(Transcript(text, language="en-GB", end=end, words=words))
                self.level, self.began = level, self.position
            self.position += len(list(run))

    def flush(self):
        self.results.put(Transcript("", end=self.position / RATE))

    def transcripts(self):
        return self.results


each_recogniser = pytest.mark.parametrize("stt", [Batch, Continuous])


async def hearing(room, stt, seconds, *sounds, **options):
    """Each sound follows the second at which it begins. Returns the call."""
    line = np.zeros(round(seconds * RATE), np.int16)
    for at, sound in sounds:
        part = line[round(at * RATE) :][: len(sound)]
        np.maximum(part, sound[: len(part)], out=part)
    llm = ScriptedLLM(lambda _: REPLY)
    async with Simulation(Agent(), llm=llm, vad=room, stt=stt(room), **options) as call:
        await call.play(AudioFrame(line, RATE))
        await call.until_done()
    return call


def turns(call):
    return [event.text for event in call.of(UserMessageEvent)]


def cut(call):
    return [event.interrupted for event in call.of(AgentMessageEvent)]


@each_recogniser
@pytest.mark.parametrize("decibels", [-20, -30])
@on_virtual_time
async def test_a_faint_voice_neither_holds_the_reply_nor_joins_the_next_turn(stt, decibels):
    room = Room()
    first, second = room.sound("my card"), room.sound("the blue one")
    call = await hearing(
        room, stt, 14, (1, first), (4, room.television(decibels, 10)), (10, second)
    )
    assert turns(call) == ["my card", "the blue one"]
    assert cut(call) == [False, False] and len(call.sounds) == 2


@each_recogniser
@on_virtual_time
async def test_a_voice_that_was_there_before_the_caller_is_ignored_once_they_speak(stt):
    room = Room()
    first, second = room.sound("my lost card"), room.sound("please stop")
    call = await hearing(room, stt, 18, (0, room.television(-15, 18)), (2, first), (7, second))
    assert cut(call) == [True, False]
    assert [turn.replace("news", "").replace("sport", "").strip() for turn in turns(call)] == [
        "my lost card",
        "please stop",
    ]
    assert call.sounds[0][0] < 4.5 and call.sounds[0][1] == pytest.approx(7.1, abs=0.1)


@on_virtual_time
async def test_a_batch_recogniser_is_not_sent_the_voice_that_the_caller_began_over():
    room = Room()
    call = await hearing(room, Batch, 8, (0, room.television(-15, 8)), (4, room.sound("my card")))
    [turn] = turns(call)
    assert "my card" in turn and len(turn.split()) <= 5


@each_recogniser
@on_virtual_time
async def test_murmur_does_not_keep_the_turn_open_or_make_another(stt):
    room = Room()
    murmur = room.sound(MURMUR, -15, seconds=11.5)
    call = await hearing(room, stt, 12, (0.5, murmur), (0.5, room.sound("my lost card")))
    assert len(turns(call)) == 1 and cut(call) == [False]
    assert call.sounds[0][0] < 5 and len(call.sounds) == 1


@each_recogniser
@pytest.mark.parametrize(
    ("first", "then"),
    [
        pytest.param(0, -15, id="turned away"),
        pytest.param(-36, -36, id="a quiet caller"),
        pytest.param(20, -3, id="after a shout"),
    ],
)
@on_virtual_time
async def test_the_caller_interrupts_at_another_level(stt, first, then):
    room = Room()
    sounds = (1, room.sound("my card", first)), (5, room.sound("wait not that one", then))
    call = await hearing(room, stt, 8, *sounds)
    assert turns(call) == ["my card", "wait not that one"] and cut(call) == [True, False]


@each_recogniser
@pytest.mark.parametrize("gap", [0.0, 0.3, 1.2])
@on_virtual_time
async def test_a_soft_no_after_a_yes_is_heard(stt, gap):
    room = Room()
    call = await hearing(room, stt, 5, (1, room.sound("yes")), (1.4 + gap, room.sound("no", -24)))
    assert " ".join(turns(call)) == "yes no"


@each_recogniser
@pytest.mark.parametrize("decibels", [-15, -24])
@on_virtual_time
async def test_a_caller_who_turns_away_in_mid_sentence_is_heard_to_the_end(stt, decibels):
    room = Room()
    rest = "one two three four five six seven eight nine ten eleven twelve"
    call = await hearing(room, stt, 9, (1, room.sound("it is")), (1.8, room.sound(rest, decibels)))
    assert turns(call) == [f"it is {rest}"]


@each_recogniser
@on_virtual_time
async def test_soft_words_of_which_the_vad_is_unsure_do_not_hide_those_after_them(stt):
    room = Room()
    rest = "one two three four five six seven eight"
    parts = room.sound("it is"), room.sound(MURMUR, -20, seconds=2.4), room.sound(rest, -20)
    call = await hearing(room, stt, 10, (1, np.concatenate(parts)))
    assert turns(call) == [f"it is yeah {rest}"]


@each_recogniser
@on_virtual_time
async def test_a_caller_who_sinks_towards_a_din_is_not_taken_for_people_talking_in_it(stt):
    room = Room()
    rest = " ".join(f"word{n}" for n in range(16))
    said = np.concatenate([room.sound("it is"), room.sound(rest, -14)])
    call = await hearing(room, stt, 13, (0, room.sound(MUMBLE, -22, seconds=13)), (3, said))
    assert turns(call) == [f"it is {rest}"]


@each_recogniser
@on_virtual_time
async def test_a_start_that_the_vad_missed_is_no_murmur_to_hide_the_rest_in(stt):
    room = Room()
    soft = np.concatenate([room.sound(MUMBLE, -13, seconds=2.8), room.sound("please stop", -13)])
    call = await hearing(room, stt, 9, (1, room.sound("my card")), (3, soft))
    assert turns(call) == ["my card", "please stop"]


def test_one_short_word_of_the_callers_is_not_dropped_with_the_faint_voice_around_it():
    foreground = Foreground(0.5, agent_talks=lambda: True, on_mistake=lambda _: None)

    def hear(level, seconds):
        for _ in range(round(seconds / 0.025)):
            foreground.admits(10 ** (level / 10), float(level > 0), 0.025)

    hear(0, 1)
    foreground.begin_turn()
    hear(68, 1)
    foreground.end_turn(had_words=True)
    hear(0, 2)
    foreground.begin_turn()
    hear(46, 1.5)
    assert foreground.overheard
    for level, seconds in ((68, 0.1), (46, 0.5)):
        hear(level, seconds)
        assert not foreground.overheard


@each_recogniser
@on_virtual_time
async def test_a_quiet_person_who_was_ignored_over_the_agent_is_heard_when_they_try_again(stt):
    room = Room()
    ignored = room.sound("hello this is Ann and I have the phone now", -24)
    sounds = (4, ignored), (10.5, room.sound("are you there", -24))
    call = await hearing(room, stt, 13, (1, room.sound("my card")), *sounds)
    assert turns(call) == ["my card", "are you there"]


@each_recogniser
@on_virtual_time
async def test_all_that_is_said_while_the_button_is_held_is_heard(stt):
    room = Room()
    rest = "no one two three four five six seven eight nine"
    agent = Agent(turn=TurnOptions(mode="push_to_talk"))
    async with Simulation(agent, llm=ScriptedLLM(lambda _: REPLY), vad=room, stt=stt(room)) as call:
        call.send(KeepTurn(True))
        said = room.sound("yes please"), room.sound(rest, -30), np.zeros(RATE // 2, np.int16)
        await call.play(AudioFrame(np.concatenate(said), RATE))
        call.send(KeepTurn(False))
        await call.until_done()
    assert turns(call) == [f"yes please {rest}"]


@each_recogniser
@pytest.mark.parametrize("loud", [COUGH, "hey you"])
@on_virtual_time
async def test_a_cough_or_a_shout_in_a_turn_does_not_hide_the_words_around_it(stt, loud):
    room = Room()
    parts = room.sound("I would like to book"), room.sound(loud, 15), room.sound("a table for two")
    call = await hearing(room, stt, 9, (1, np.concatenate(parts)))
    assert turns(call) == [f"I would like to book {loud} a table for two".replace(f"{COUGH} ", "")]


@each_recogniser
@on_virtual_time
async def test_a_much_quieter_person_who_takes_the_phone_is_heard_and_can_then_interrupt(stt):
    room = Room()
    sounds = (9, room.sound("this is Ann", -28)), (13, room.sound("please stop", -28))
    call = await hearing(room, stt, 15, (1, room.sound("one moment please")), *sounds)
    assert turns(call) == ["one moment please", "this is Ann", "please stop"]


@each_recogniser
@on_virtual_time
async def test_another_talker_is_not_measured_against_the_last(stt):
    room = Room()
    llm = ScriptedLLM(lambda _: REPLY)
    async with Simulation(Agent(), llm=llm, vad=room, stt=stt(room)) as call:
        for name, decibels in (("Bob", 0), ("Ann", -30)):
            call.send(Talker(name))
            await call.play(AudioFrame(room.sound(f"here {name}", decibels), RATE))
            await call.pause(3)
    assert turns(call) == ["here Bob", "here Ann"]


@each_recogniser
@on_virtual_time
async def test_a_soft_caller_is_heard_again_after_the_television_is_switched_off(stt):
    room = Room()
    sounds = (4, room.television(-20, 6)), (17, room.sound("still here", -20))
    call = await hearing(room, stt, 19, (1, room.sound("my card")), *sounds)
    assert turns(call) == ["my card", "still here"]


@each_recogniser
@on_virtual_time
async def test_a_turn_carries_the_language_that_the_recogniser_gave(stt):
    room = Room()
    call = await hearing(room, stt, 3, (1, room.sound("my card")))
    assert call.session.history.messages[0].language == "en-GB"
