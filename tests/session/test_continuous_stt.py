"""A session with a recogniser that listens all the time."""

from dataclasses import replace

import pytest

from tests.support.soft_speech import HardOfHearing, audio
from voiceagents import (
    Agent,
    AudioFrame,
    Fallback,
    ModelError,
    Talker,
    Transcript,
    TurnOptions,
    UserMessageEvent,
    Word,
    tool,
)
from voiceagents.testing import (
    ScriptedLLM,
    SimulatedContinuousSTT,
    SimulatedSTT,
    Simulation,
    call_tool,
    on_virtual_time,
)
from voiceagents.turns.live_words import LiveWords

KINDS = {
    "endpoints": {},
    "only when flushed": {"endpointing": None, "interim_every": 99},
    "never final": {"endpointing": None, "answers_flush": False},
    "never final, and untimed": {"endpointing": None, "answers_flush": False, "timed": False},
}
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def calling(stt, agent=None, **options):
    return Simulation(agent or Agent(), stt=stt, llm=ScriptedLLM(lambda _: "Fine."), **options)


def turns(call):
    return [event.text for event in call.of(UserMessageEvent)]


class Rewriting(SimulatedContinuousSTT):
    def __init__(self, rewrite, **options):
        super().__init__(**options)
        self.rewrite = rewrite

    def open_stream(self):
        stream = super().open_stream()
        plain = stream.transcripts()
        stream.transcripts = lambda: (self.rewrite(part) async for part in plain)
        return stream


@each_kind
@on_virtual_time
async def test_each_turn_has_its_own_words_from_one_stream(kind):
    async with calling(stt := SimulatedContinuousSTT(**kind)) as call:
        await call.say("a table,")
        await call.pause(0.6)
        await call.ask("for two")
        await call.ask("for two")
        await call.cough()
        await call.until_done()
        await call.ask("thanks")
    assert turns(call) == ["a table, for two", "for two", "thanks"]
    assert [stream.closed for stream in stt.streams] == [True]


@on_virtual_time
async def test_the_recognisers_own_final_starts_the_draft_and_short_gaps_are_not_flushed():
    stt, asked = SimulatedContinuousSTT(delay=0.1), []
    llm = ScriptedLLM(lambda _: asked.append(call.now) or "Fine.")
    async with Simulation(Agent(), stt=stt, llm=llm) as call:
        line = audio(1.0, "book", 0.096, "that", 0.096, "table.", 0.96)
        began = call.now
        await call.play(line)
    assert asked[-1] - (began + line.duration - 0.96) == pytest.approx(0.1, abs=0.07)
    assert stt.streams[0].flushes == 0
    assert stt.streams[0].seconds == pytest.approx(line.duration, abs=0.1)


@each_kind
@pytest.mark.parametrize(
    "parts", [("(well)", 0.3, "no"), ("there", 0.16, "(is)", 0.1, "(none)"), ("go", "(home)")]
)
@on_virtual_time
async def test_words_that_the_vad_misses_are_in_the_turn(kind, parts):
    turn = TurnOptions(min_delay=1.0)
    async with calling(SimulatedContinuousSTT(**kind), vad=HardOfHearing(), turn=turn) as call:
        await call.play(audio(*parts, 3.0))
        await call.until_done()
    said = " ".join(part.strip("()") for part in parts if isinstance(part, str))
    if kind is KINDS["only when flushed"] and "(is)" in parts:
        said = "there is"  # nothing tells of the last word until the next flush
    assert turns(call) == [said]


@on_virtual_time
async def test_a_turn_that_the_vad_misses_altogether_is_answered():
    async with calling(SimulatedContinuousSTT(), vad=HardOfHearing()) as call:
        await call.play(audio(1.0, "(yes)", 3.0))
    assert call.transcript == [("user", "yes"), ("assistant", "Fine.")]


@pytest.mark.parametrize("endpointing", [0.3, None])
@pytest.mark.parametrize("interim_every", [0.25, 1.0])
@on_virtual_time
async def test_a_speaker_too_quiet_for_the_vad_is_heard_to_the_end(interim_every, endpointing):
    stt = SimulatedContinuousSTT(0.2, endpointing, interim_every)
    said = "could you send the parcel to my office on Monday instead of my home."
    async with calling(stt, vad=HardOfHearing()) as call:
        await call.play(audio(1.0, *(f"({word})" for word in said.split()), 4.0))
    assert call.transcript == [("user", said), ("assistant", "Fine.")]


@pytest.mark.parametrize("answers_flush", [True, False])
@pytest.mark.parametrize("gap", [0.5, 0.56, 0.62])
@on_virtual_time
async def test_a_write_waits_for_a_word_that_interim_transcripts_are_slow_to_show(
    gap, answers_flush
):
    def rewrite(part):
        words = [word for word in part.words if part.final or word.end < part.end - 0.6]
        return replace(part, text=" ".join(word.text for word in words), words=words)

    @tool
    async def pay():
        paid.append(call.now)

    def respond(request):
        return call_tool("pay") if getattr(request.chat[-1], "text", "") == "pay" else "Fine."

    stt = Rewriting(
        rewrite, delay=0.02, endpointing=None, interim_every=0.1, answers_flush=answers_flush
    )
    paid, llm = [], ScriptedLLM(respond, delay=0.8)
    async with Simulation(Agent(tools=pay), stt=stt, llm=llm) as call:
        call.send("pay")
        await call.play(audio(gap, "stop", 4.0))
    assert (paid, turns(call)) == ([], ["pay", "stop"])


@on_virtual_time
async def test_a_word_that_comes_after_its_turn_ended_is_joined_to_it():
    llm = ScriptedLLM(lambda _: "Fine.", delay=1.5)
    async with Simulation(
        Agent(), stt=SimulatedContinuousSTT(), llm=llm, vad=HardOfHearing()
    ) as call:
        await call.play(audio("cancel", 0.3, "(nothing)", 4.0))
    assert [event.continues for event in call.of(UserMessageEvent)] == [False, True]
    assert call.transcript == [("user", "cancel nothing"), ("assistant", "Fine.")]


@pytest.mark.parametrize(("final", "requests"), [("Tuesday.", 2), ("Today!", 1)])
@on_virtual_time
async def test_a_correction_replaces_the_draft_unless_it_only_punctuates(final, requests):
    def rewrite(part):
        return replace(part, text=final) if part.final and part.text else part

    stt = Rewriting(rewrite, endpointing=0.6, answers_flush=False, interim_every=0.1)
    llm, turn = ScriptedLLM(lambda _: "Fine."), TurnOptions(min_delay=1.0)
    async with Simulation(Agent(), stt=stt, llm=llm, turn=turn) as call:
        await call.ask("today.")
    assert turns(call) == [final if requests == 2 else "today."]
    assert len(llm.requests) == requests


@pytest.mark.parametrize("verdict", [0.0, 1.0])
@on_virtual_time
async def test_the_recognisers_verdict_sets_the_wait(verdict):
    stt = Rewriting(lambda part: replace(part, end_of_turn=verdict))
    turn = TurnOptions(min_delay=0.4, max_delay=2.0)
    async with calling(stt, turn=turn, turn_detector=None) as call:
        await call.say("a table for two")
        stopped = call.now
        await call.until_done()
    assert (call.of(UserMessageEvent)[0].time - stopped < 0.6) == bool(verdict)


@each_kind
@pytest.mark.parametrize("cuts", [[0], [1], [2], [0, 1], [1, 2]])
@on_virtual_time
async def test_no_word_is_lost_or_doubled_when_streams_break(kind, cuts):
    async with calling(stt := SimulatedContinuousSTT(**kind)) as call:
        await call.ask("hello")
        for index, words in enumerate(["a table,", "for two,", "please"]):
            await call.say(words)
            await call.pause(0.1)
            if index in cuts:
                stt.streams[-1].fail(ModelError("The line broke."))
            await call.pause(0.25)
        await call.until_done()
        await call.ask("thanks")
        assert not stt.streams[-1].closed
    assert turns(call) == ["hello", "a table, for two, please", "thanks"]


@each_kind
@pytest.mark.parametrize("breaks", [1, 2])
@on_virtual_time
async def test_words_that_are_in_hand_survive_a_break_before_the_turn_ends(kind, breaks):
    stt, turn = SimulatedContinuousSTT(**kind), TurnOptions(min_delay=1.0)
    async with calling(stt, turn=turn) as call:
        await call.say("a table for two by the window")
        await call.pause(0.7)
        stt.delay = 5
        for _ in range(breaks):
            stt.streams[-1].fail(ModelError("The line broke."))
            await call.pause(0.05)
        await call.pause(1.0)
        assert turns(call) == ["a table for two by the window"]


class Down(SimulatedContinuousSTT):
    def open_stream(self):
        stream = super().open_stream()
        stream.fail(ModelError("It is down."))
        return stream


@on_virtual_time
async def test_a_recogniser_that_stays_down_is_reported_for_each_turn_and_not_hammered():
    async with calling(stt := Down()) as call:
        await call.play(audio(20.0))
        await call.ask("hello")
        await call.ask("hello")
        assert [error.source for error in call.errors] == ["stt", "stt"]
    assert len(stt.streams) <= 8


@on_virtual_time
async def test_words_that_come_too_late_reach_no_later_turn():
    async with calling(stt := SimulatedContinuousSTT(delay=60)) as call:
        await call.ask("transfer everything")
        assert [error.source for error in call.errors] == ["slow:stt", "stt"]
        stt.delay = 0.1
        await call.play(audio(60.0))
        await call.ask("hello")
    assert turns(call) == ["hello"]


@pytest.mark.parametrize("second", [SimulatedSTT, SimulatedContinuousSTT])
@pytest.mark.parametrize("first", [Down, lambda: SimulatedContinuousSTT(delay=60)])
@on_virtual_time
async def test_a_fallback_gives_the_whole_turn_to_the_next_recogniser(first, second):
    async with calling(Fallback([first(), second()], hedge_after=0.5)) as call:
        await call.ask("a table for two")
        await call.ask("thanks")
    assert turns(call) == ["a table for two", "thanks"]


@on_virtual_time
async def test_a_handoff_moves_the_audio_to_the_next_agents_recogniser_after_the_turn():
    first, second = SimulatedContinuousSTT(), SimulatedContinuousSTT()
    async with calling(first) as call:
        await call.say("a table,")
        call.session.handoff(Agent(id="next", stt=second))
        await call.ask("for two")
        await call.ask("thanks")
        assert first.streams[0].closed and second.streams[0].seconds > 0.3
    assert turns(call) == ["a table, for two", "thanks"]


@each_kind
@on_virtual_time
async def test_push_to_talk_hears_only_what_is_said_with_the_button_down(kind):
    turn = TurnOptions(mode="push_to_talk")
    async with calling(SimulatedContinuousSTT(**kind), turn=turn) as call:
        await call.say("private")
        call.session.start_turn()
        await call.say("a table")
        call.session.commit_turn()
        await call.ask("private")
    assert call.transcript == [("user", "a table"), ("assistant", "Fine.")]


@each_kind
@on_virtual_time
async def test_the_next_talkers_words_stay_out_of_a_turn_that_they_cut_off(kind):
    async with calling(SimulatedContinuousSTT(**kind)) as call:
        for name, words in (("ann", "a table"), ("bo", "no a booth")):
            call.send(Talker(name))
            await call.say(words, seconds_per_word=0.128)
        await call.until_done()
    said = [(event.speaker, event.text) for event in call.of(UserMessageEvent)]
    assert said == [("ann", "a table"), ("bo", "no a booth")]


@each_kind
@on_virtual_time
async def test_an_stt_node_sees_all_audio_first_and_all_words(kind):
    class Discreet(Agent):
        async def stt_node(self, ctx, audio):
            muted = (AudioFrame(f.samples * (not ctx.userdata), 16_000) async for f in audio)
            async for part in super().stt_node(ctx, muted):
                yield Transcript(part.text.upper(), part.final)

    async with calling(stt := SimulatedContinuousSTT(**kind), Discreet(), userdata=list) as call:
        await call.play(audio("a", 0.096, "table"))
        await call.until_done()
        assert len(stt.streams) == 1
        call.session.userdata.append("muted")
        await call.ask("secret")
    assert turns(call) == ["A TABLE"]


def test_words_that_a_turn_took_are_not_given_again_however_they_are_rewritten():
    words = LiveWords()
    taken = [Word("twenty", 0.0, 0.3), Word("one", 0.3, 0.6), Word("days", 0.6, 0.9)]
    words.add(Transcript("twenty one days", False, end=1.2, words=taken))
    words.end_turn()
    words.add(Transcript("21", end=0.6, words=[Word("21", 0.0, 0.6)]))
    words.add(
        Transcript("days. No", end=2.0, words=[Word("days.", 0.6, 1.0), Word("No", 1.5, 1.8)])
    )
    assert words.text == "No"


def test_the_rest_of_an_interim_stands_when_only_its_first_part_becomes_final():
    words, said = LiveWords(), [Word("not", 0.0, 0.3), Word("today", 0.3, 0.8)]
    words.add(Transcript("not today", False, end=1.0, words=said))
    words.add(Transcript("Not", end=0.3, words=said[:1]))
    assert words.text == "Not today"
    words.end_turn()
    words.add(Transcript("today.", end=1.4, words=said[1:]))
    assert words.text == ""
