"""Turn-taking, drafts, playout and barge-in through a whole session."""

import asyncio
import json

import pytest

from tests.support.chat import persona
from voiceagents import (
    STT,
    TTS,
    Agent,
    AgentMessageEvent,
    AudioFrame,
    Away,
    ClosedEvent,
    Hush,
    Keypad,
    NotUnderstoodEvent,
    Talker,
    Transcript,
    TurnMetricsEvent,
    TurnOptions,
    UserCaptionEvent,
    UserMessageEvent,
    Word,
)
from voiceagents.testing import ScriptedLLM, SimulatedSTT, SimulatedTTS, Simulation, on_virtual_time
from voiceagents.testing.models import sound, words_in

BOOKED = "Your table is booked. The deposit is forty dollars, and you can pay it when you arrive."


@on_virtual_time
async def test_a_question_is_answered_and_both_sides_are_in_history():
    llm = ScriptedLLM({"open": "Until nine, every day."})
    async with Simulation(Agent(id="desk", instructions="Be brief."), llm=llm) as call:
        await call.ask("when are you open")
    assert call.transcript == [
        ("user", "when are you open"),
        ("assistant", "Until nine, every day."),
    ]
    assert call.of(AgentMessageEvent) == [
        AgentMessageEvent("Until nine, every day.", "desk", False)
    ]
    assert persona(llm.requests[0]) == "Be brief."
    assert call.events[-1].reason == "hang_up"
    assert all(json.loads(event.to_json())["type"] == event.type for event in call.events)


@pytest.mark.parametrize(("speculate", "expected"), [(True, 0.8), (False, 1.27)])
@on_virtual_time
async def test_the_delay_is_the_longer_of_the_wait_and_the_work_not_their_sum(speculate, expected):
    llm = ScriptedLLM({"": "Yes, we do."}, delay=0.41)
    turn = TurnOptions(min_delay=0.8)
    async with Simulation(Agent(speculate=speculate), llm=llm, turn=turn) as call:
        await call.say("do you deliver")
        ended = call.now
        await call.until_done()
    (metrics,) = call.of(TurnMetricsEvent)
    assert call.sounds[0][0] - ended == pytest.approx(expected, abs=0.01)
    assert metrics.latency_ms == pytest.approx(1000 * expected, abs=10)
    stages = metrics.stt_ms, metrics.tools_ms, metrics.llm_ms, metrics.tts_ms, metrics.wait_ms
    assert sum(stages) == pytest.approx(metrics.latency_ms)


@on_virtual_time
async def test_a_pause_in_mid_turn_discards_the_draft_and_keeps_the_words():
    llm = ScriptedLLM({"refund": "Of course.", "help,": "Pardon?"})
    async with Simulation(Agent(), llm=llm) as call:
        await call.say("I need some help,")
        await call.pause(1.2)
        await call.ask("a refund")
    assert call.transcript == [("user", "I need some help, a refund"), ("assistant", "Of course.")]
    assert len(call.sounds) == 1
    usage = call.of(ClosedEvent)[0].usage
    assert (usage.llm_requests, usage.discarded_drafts) == (2, 1)


@on_virtual_time
async def test_drafts_are_capped_for_each_turn_and_close_their_streams():
    llm = ScriptedLLM({"": "Noted."}, delay=3)
    async with Simulation(Agent(), llm=llm, turn=TurnOptions(max_drafts=3)) as call:
        for letter in "abcdefghij":
            await call.say(f"{letter},")
            await call.pause(0.6)
            assert llm.open_streams <= 1
        await call.ask("done")
    assert len(llm.requests) == 4
    assert call.session.usage.discarded_drafts == 3
    assert call.transcript[-1] == ("assistant", "Noted.")


@on_virtual_time
async def test_barge_in_stops_the_sound_and_cuts_history_to_what_was_heard():
    llm = ScriptedLLM({"book": BOOKED, "wait": "Yes?"})
    async with Simulation(Agent(), llm=llm) as call:
        await call.say("book it")
        await call.until_speaking()
        await call.pause(0.06 * len("Your table is booked.The depos"))
        began = call.now
        await call.ask("wait a second")
    assert call.sounds[0][1] - began < 0.1
    cut = call.session.history.messages[1]
    assert (cut.text, cut.interrupted) == ("Your table is booked. The deposit", True)
    assert llm.requests[-1].chat.messages[2] == cut
    told = [e.text for e in call.events if isinstance(e, UserMessageEvent | AgentMessageEvent)]
    assert told == ["book it", cut.text, "wait a second", "Yes?"]


@on_virtual_time
async def test_no_reply_starts_over_a_caller_who_goes_on_after_commit():
    llm = ScriptedLLM({"first": "Too late.", "second": "Both noted."}, delay=0.7)
    async with Simulation(Agent(), llm=llm) as call:
        await call.say("first thing")
        await call.pause(0.8)
        await call.say("and a second thing")
        ended = call.now
        await call.until_done()
    assert [start > ended for start, _ in call.sounds] == [True]
    assert llm.requests[-1].messages()[1:] == [
        {"role": "user", "content": "first thing and a second thing"}
    ]
    assert [text for role, text in call.transcript if role == "assistant"] == ["Both noted."]


@pytest.mark.parametrize("noise", ["", "mm-hm"])
@on_virtual_time
async def test_the_reply_resumes_whole_after_a_cough_or_a_backchannel(noise):
    llm = ScriptedLLM({"book": BOOKED})
    async with Simulation(Agent(), llm=llm) as call:
        await call.say("book it")
        await call.until_speaking()
        await call.pause(1)
        await (call.say(noise) if noise else call.cough())
        await call.until_done()
    assert call.transcript == [("user", "book it"), ("assistant", BOOKED)]
    assert len(llm.requests) == 1
    assert len(call.sounds) == 2
    heard = sum(end - start for start, end in call.sounds)
    assert heard == pytest.approx(0.06 * (len(BOOKED) - 2), abs=0.01)


@on_virtual_time
async def test_okay_over_the_end_of_a_question_is_an_answer():
    llm = ScriptedLLM({"okay": "Done."})
    async with Simulation(Agent(greeting="Shall I book the table for you?"), llm=llm) as call:
        await call.pause(1.6)
        await call.ask("okay")
    assert call.transcript[1:] == [("user", "okay"), ("assistant", "Done.")]


@on_virtual_time
async def test_a_noise_in_silence_is_reported_and_is_no_turn():
    async with Simulation(Agent(), llm=ScriptedLLM({})) as call:
        await call.cough()
        await call.until_done()
    assert len(call.of(NotUnderstoodEvent)) == 1
    assert call.transcript == []


@on_virtual_time
async def test_a_turn_closes_when_frames_stop_in_mid_word():
    async with Simulation(Agent(), llm=ScriptedLLM({"hello": "Hi."})) as call:
        await call.say("hello")
        await asyncio.sleep(1.5)
        assert call.transcript[0] == ("user", "hello")


@on_virtual_time
async def test_a_long_monologue_is_one_turn_and_stt_work_grows_with_its_length():
    class Counting(SimulatedSTT):
        lengths = ()

        async def transcribe(self, audio):
            self.lengths += (audio.duration,)
            return await super().transcribe(audio)

    stt, words = Counting(), [f"w{n}," for n in range(600)]
    async with Simulation(Agent(), stt=stt) as call:
        for start in range(0, 400, 10):
            await call.say(" ".join(words[start : start + 10]), 0.32)
            await call.pause(0.3)
        await call.say(" ".join(words[400:]), 0.32)
        await call.until_done()
    assert call.transcript == [("user", " ".join(words))]
    assert max(stt.lengths) < 30
    assert sum(stt.lengths) < 3 * call.now


@on_virtual_time
async def test_streaming_providers_get_live_audio_once_and_their_timings_are_used():
    class StreamingSTT(STT):
        rehear_seconds = 0

        async def stream(self, audio):
            heard = []
            async for frame in audio:
                heard.append(frame)
                yield Transcript(words_in(AudioFrame.join(heard)), final=False)
            yield Transcript(words_in(AudioFrame.join(heard)))

    class StreamingTTS(TTS):
        async def stream(self, text):
            at = 0
            async for piece in text:
                for word in piece.split():
                    seconds = 3 if word == "Sooo" else 0.2
                    yield Word(word, at, at := at + seconds)
                    yield AudioFrame(sound(seconds), 16_000)

    llm = ScriptedLLM({"three": "Sooo that is all there is to it.", "": "Fine."})
    async with Simulation(Agent(), stt=StreamingSTT(), tts=StreamingTTS(), llm=llm) as call:
        await call.say("one two,")
        assert call.of(UserCaptionEvent)[-1].text == "one two,"
        await call.pause(0.5)
        await call.say("three")
        await call.until_speaking()
        await call.pause(2.5)
        await call.ask("stop")
    assert call.transcript[:2] == [("user", "one two, three"), ("assistant", "Sooo")]


@on_virtual_time
async def test_a_long_reply_is_not_synthesised_far_ahead_of_what_is_heard():
    tts = SimulatedTTS()
    async with Simulation(Agent(), tts=tts) as call:
        speech = call.session.say("This sentence takes two seconds. " * 100)
        await call.pause(3)
        await speech.interrupt()
    assert len(tts.texts) <= 6
    assert speech.interrupted
    assert f"{speech.text} {speech.unspoken}" == ("This sentence takes two seconds. " * 100).strip()


class BrokenSTT(STT):
    async def transcribe(self, audio):
        raise OSError("down")


@pytest.mark.parametrize(
    ("options", "source"),
    [
        ({"llm": ScriptedLLM({"": OSError("down")})}, "llm"),
        ({"llm": ScriptedLLM({"": ""})}, "llm"),
        ({"llm": ScriptedLLM({}), "stt": BrokenSTT()}, "stt"),
    ],
)
@on_virtual_time
async def test_a_failed_turn_is_reported_and_the_caller_is_told(options, source):
    async with Simulation(Agent(apology="Sorry."), **options) as call:
        await call.ask("hello")
        assert [error.source for error in call.errors] == [source]
    assert call.transcript[-1] == ("assistant", "Sorry.")
    assert call.of(TurnMetricsEvent) == []


@on_virtual_time
async def test_words_that_a_failed_tts_never_spoke_are_not_in_history():
    class Failing(SimulatedTTS):
        async def synthesize(self, text):
            if "deposit" in text:
                raise OSError("down")
            async for frame in super().synthesize(text):
                yield frame

    async with Simulation(Agent(), tts=Failing()) as call:
        await call.session.say(BOOKED)
        await call.session.say("Still here.")
        assert [error.source for error in call.errors] == ["tts"]
    assert call.transcript == [("assistant", "Your table is booked."), ("assistant", "Still here.")]


@on_virtual_time
async def test_commit_turn_ends_a_turn_that_sounds_unfinished():
    async with Simulation(Agent(), llm=ScriptedLLM({"": "Right."})) as call:
        await call.say("and so...")
        await call.session.commit_turn()
        await call.until_done()
    assert call.of(TurnMetricsEvent)[0].latency_ms < 400


@on_virtual_time
async def test_a_hang_up_keeps_the_last_words_and_leaves_no_task():
    before = asyncio.all_tasks()
    async with Simulation(Agent(greeting=BOOKED), llm=ScriptedLLM({})) as call:
        await call.pause(1)
        await call.say("goodbye then")
    assert call.transcript[-1] == ("user", "goodbye then")
    assert asyncio.all_tasks() == before
    assert (await call.session.say("Hello?")).interrupted


@on_virtual_time
async def test_nothing_is_played_to_a_caller_who_is_away():
    async with Simulation(Agent(greeting=BOOKED)) as call:
        await call.pause(1.25)
        call.send(Away(True))
        await call.pause(10)
        assert call.transcript == [("assistant", "Your table is booked.")]
        call.send(Away(False))
        await call.pause(1)
        call.send(Hush())
        await call.until_done()
    assert call.transcript == [("assistant", "Your table is booked. The deposit is")]


@on_virtual_time
async def test_keys_interrupt_and_arrive_as_one_turn():
    async with Simulation(Agent(greeting=BOOKED), llm=ScriptedLLM({"": "Thanks."})) as call:
        for key in "1234#56":
            await call.pause(0.5)
            call.send(Keypad(key))
        await call.until_done()
    assert [(e.text, e.via) for e in call.of(UserMessageEvent)] == [
        ("1234#", "keypad"),
        ("56", "keypad"),
    ]
    assert call.session.history.messages[0].interrupted


@on_virtual_time
async def test_each_person_in_a_call_has_turns_of_their_own():
    async with Simulation(Agent()) as call:
        call.send(Talker("host"))
        await call.say("over to you,")
        call.send(Talker("guest"))
        await call.ask("thank you")
    turns = [(e.speaker, e.text) for e in call.of(UserMessageEvent)]
    assert turns == [("host", "over to you,"), ("guest", "thank you")]
