"""What stops the agent, and what must never be lost when the caller talks over it."""

import asyncio
import threading
from itertools import pairwise

import numpy as np
import pytest

from voiceagents import (
    VAD,
    Agent,
    AgentSession,
    AudioFrame,
    FileTransport,
    KeepTurn,
    OverlapEvent,
    ToolCallEvent,
    ToolResultEvent,
    TurnOptions,
    UserMessageEvent,
    UserStateEvent,
    tool,
)
from voiceagents.speech.utterance import Ending, Utterance
from voiceagents.testing import (
    ScriptedLLM,
    SimulatedContinuousSTT,
    SimulatedSTT,
    SimulatedTTS,
    SimulatedVAD,
    Simulation,
    call_tool,
    on_virtual_time,
)
from voiceagents.testing.models import sound

LONG = "This is a rather long answer that goes on for a while. " * 6
NOTICE = "This call may be recorded for training."


@pytest.mark.parametrize("words", ["stop", "no", "yeah but"])
@on_virtual_time
async def test_backchannels_do_not_add_up_and_one_real_word_stops_the_reply(words):
    async with Simulation(Agent(greeting=LONG), llm=ScriptedLLM({words: "Yes?"})) as call:
        for backchannel in ("mm-hm", "okay", "makes sense"):
            await call.pause(2.5)
            await call.say(backchannel)
        await call.pause(2.5)
        assert not call.session.history[0].interrupted
        await call.ask(words)
    assert call.session.history[0].interrupted
    assert call.transcript[1:] == [("user", words), ("assistant", "Yes?")]


@pytest.mark.parametrize(
    ("setting", "stops"),
    [
        ({}, True),
        ({"backchannels": ["genau"]}, False),
        ({"min_speech": 0.5}, False),
        ({"interruptions": False}, False),
        ({"mode": "push_to_talk"}, False),
    ],
)
@on_virtual_time
async def test_each_interruption_setting_has_an_effect_of_its_own(setting, stops):
    async with Simulation(Agent(greeting=LONG), turn=TurnOptions(**setting)) as call:
        await call.pause(2)
        await call.ask("Genau.")
    assert call.session.history[0].interrupted == stops


@pytest.mark.parametrize(("threshold", "turns"), [(0.5, 1), (0.7, 0)])
@on_virtual_time
async def test_the_speech_threshold_decides_what_faint_speech_does(threshold, turns):
    class Unsure(SimulatedVAD):
        def scorer(self):
            async def score(window):
                return 0.6 * window.any()

            return score

    async with Simulation(
        Agent(), vad=Unsure(), turn=TurnOptions(speech_threshold=threshold)
    ) as call:
        await call.ask("hello")
    assert len(call.transcript) == turns


@on_virtual_time
async def test_a_cough_while_the_agent_thinks_costs_no_new_request():
    llm = ScriptedLLM({"hello": "Hi there."}, delay=0.8)
    async with Simulation(Agent(), llm=llm) as call:
        await call.say("hello")
        await call.pause(0.7)
        await call.cough()
        ended = call.now
        await call.until_done()
    assert 0 < call.sounds[0][0] - ended < 1.5
    assert (len(llm.requests), call.transcript[1:]) == (1, [("assistant", "Hi there.")])


@pytest.mark.parametrize(("at", "stt_delay"), [(3, 0.1), (1.2, 0.1), (3, 2)])
@on_virtual_time
async def test_a_short_yes_after_or_over_a_question_is_one_turn(at, stt_delay):
    agent, llm = Agent(greeting="Shall I book it for you?"), ScriptedLLM({"yes": "Booked."})
    async with Simulation(agent, llm=llm, stt=SimulatedSTT(stt_delay)) as call:
        await call.pause(at)
        await call.say("yes", 0.15)
        await call.until_done()
    assert call.transcript[1:] == [("user", "yes"), ("assistant", "Booked.")]


@on_virtual_time
async def test_stt_gets_the_audio_from_before_the_onset():
    class Keeping(SimulatedSTT):
        async def transcribe(self, audio):
            self.audio = audio
            return await super().transcribe(audio)

    async with Simulation(Agent(), stt=(stt := Keeping())) as call:
        call.send(AudioFrame(np.zeros(16_384, np.int16), 16_000))
        await call.ask("yes")
    assert np.flatnonzero(stt.audio.samples)[0] >= 0.3 * 16_000


@pytest.mark.parametrize("policy", ["keep", "drop"])
@on_virtual_time
async def test_protected_speech_plays_through_and_words_over_it_follow_the_setting(policy):
    agent = Agent(on_enter=lambda ctx: ctx.say(NOTICE, interruptible=False))
    llm = ScriptedLLM(lambda request: "Good.")
    async with Simulation(agent, llm=llm, turn=TurnOptions(over_protected=policy)) as call:
        await call.pause(0.5)
        await call.ask("yes")
    after = [("user", "yes"), ("assistant", "Good.")] * (policy == "keep")
    assert call.transcript == [("assistant", NOTICE), *after]
    assert call.of(OverlapEvent) == [OverlapEvent("yes", kept=policy == "keep")]
    assert len(call.sounds) == 1


@on_virtual_time
async def test_in_manual_mode_only_commit_ends_a_turn():
    async with Simulation(Agent(), turn=TurnOptions(mode="manual")) as call:
        await call.say("first part")
        await call.pause(20)
        await call.say("second part")
        await call.pause(5)
        assert call.transcript == []
        await call.session.commit_turn()
        await call.until_done()
    assert call.transcript == [("user", "first part second part")]


@pytest.mark.parametrize("by_transport", [True, False])
@on_virtual_time
async def test_push_to_talk_hears_only_what_is_said_while_the_button_is_down(by_transport):
    async with Simulation(Agent(greeting=LONG), turn=TurnOptions(mode="push_to_talk")) as call:
        await call.say("not for the agent")
        call.send(KeepTurn(True)) if by_transport else call.session.start_turn()
        pressed = call.now
        await call.say("this")
        await call.pause(3)
        await call.say("is")
        call.send(KeepTurn(False)) if by_transport else call.session.commit_turn()
        await call.ask("nor this")
    assert call.transcript[1:] == [("user", "this is")]
    assert call.sounds[-1][1] == pytest.approx(pressed, abs=0.01)


@pytest.mark.parametrize("offset", range(0, 3000, 125))
@on_virtual_time
async def test_an_interruption_at_any_point_leaves_no_jam(offset):
    handles = []

    async def speak(ctx, *_):
        handles.append(ctx.say("Hm."))
        await handles[-1]

    async def work(ctx):
        await speak(ctx)
        await asyncio.sleep(0.3)

    agent = Agent(on_enter=speak, on_user_turn_completed=speak, augment=speak, tools=tool(work))
    llm = ScriptedLLM(
        lambda r: "Finished." if "tool" in {m["role"] for m in r.messages()} else call_tool("work")
    )
    async with Simulation(agent, llm=llm) as call:
        await call.say("first")
        await call.pause(0.1 + offset / 1000)
        await call.ask("second")
        assert call.transcript[-1] == ("assistant", "Finished.")
        assert all(handle.done for handle in handles)
    assert call.of(UserMessageEvent)[-1].text.endswith("second")


@on_virtual_time
async def test_one_failed_output_frame_does_not_mute_the_call():
    class Flaky(FileTransport):
        frames = 0

        async def send(self, frame):
            self.frames += 1
            if self.frames == 2:
                raise OSError("busy")
            await super().send(frame)

    session = AgentSession(stt=None, llm=None, tts=SimulatedTTS())
    await session.run(Agent(greeting=NOTICE), line := Flaky([]))
    assert [e.source async for e in session.events() if e.type == "error"] == ["transport"]
    assert np.count_nonzero(line.recording.samples) / line.sample_rate > 2


@pytest.mark.parametrize("at", range(1, 14))
@on_virtual_time
async def test_a_backchannel_anywhere_short_of_a_closing_question_loses_nothing(at):
    texts = ["Why Friday? It is quiet then.", "Is it far?", "The deposit is forty dollars."]
    async with Simulation(Agent(on_enter=lambda ctx: [ctx.say(text) for text in texts])) as call:
        await call.pause(0.3 * at)
        await call.ask("mm-hm")
    assert call.transcript == [("assistant", text) for text in texts]


@on_virtual_time
async def test_barge_in_works_while_a_plain_tool_blocks_its_thread(monkeypatch):
    monkeypatch.setattr("voiceagents.testing.virtual_time.THREAD_PATIENCE", 0.01)
    release = threading.Event()
    llm = ScriptedLLM(
        {"go": [LONG, call_tool("block")], "stop": ("Stopped.", "Done.")}, token_delay=0
    )
    async with Simulation(
        Agent(tools=tool(lambda: release.wait(60), name="block")), llm=llm
    ) as call:
        await call.say("go")
        await call.until(lambda: call.of(ToolCallEvent) and call.sounds)
        began = call.now
        await call.say("stop", 0.1)
        assert call.sounds[0][1] - began < 0.1
        assert not call.of(ToolResultEvent)
        await call.until(lambda: call.transcript[-1] == ("assistant", "Stopped."))
        monkeypatch.undo()
        release.set()
        await call.until_done()


@on_virtual_time
async def test_a_speech_that_is_cut_before_its_audio_comes_is_not_a_fault_of_the_tts():
    async def voice(pieces):
        async for _ in pieces:
            utterance.end(Ending.CUT)
            yield AudioFrame(np.ones(1600, np.int16), 16_000)

    utterance = Utterance(16_000)
    utterance.write("Hello.")
    await utterance.synthesise(voice)
    assert utterance.complete and not (utterance.failed or utterance.unplayed)


class Unsure(VAD):
    """Middling scores for the first 0.6 s of each sound, as Silero gives a hum."""

    def scorer(self):
        windows = 0

        async def score(window):
            nonlocal windows
            windows = windows + 1 if window.any() else 0
            return 0.9 if windows > 19 else 0.25 if windows else 0.0

        return score


def line(*parts):
    """Sounds, and seconds of silence."""
    samples = [np.zeros(round(16_000 * p), np.int16) if isinstance(p, float) else p for p in parts]
    return AudioFrame(np.concatenate(samples), 16_000)


@on_virtual_time
async def test_a_loud_start_that_the_vad_is_unsure_of_stops_the_agent_and_keeps_its_words():
    agent, llm = Agent(greeting=LONG), ScriptedLLM({"": "Yes?"})
    async with Simulation(agent, llm=llm, vad=Unsure()) as call:
        began = call.now + 1.0
        await call.play(line(1.0, sound(0.5, "well"), 1.5, sound(1.0, "wait")))
        await call.until_done()
    assert call.sounds[0][1] - began < 0.2 and call.sounds[1][1] - (began + 2.0) < 0.2
    assert call.transcript[1:] == [("user", "well wait"), ("assistant", "Yes?")]


@on_virtual_time
async def test_an_earlier_noise_does_not_make_the_session_forget_an_unsure_start():
    async with Simulation(Agent(), llm=None, vad=Unsure()) as call:
        await call.play(line(1.0, sound(0.3), 1.5, sound(0.5, "well"), 1.5, sound(1.0, "wait")))
        await call.until_done()
    assert call.transcript == [("user", "well wait")]


@on_virtual_time
async def test_loud_noises_hold_the_agent_briefly_and_only_twice_and_make_no_turn():
    async with Simulation(Agent(greeting=LONG), llm=ScriptedLLM({}), vad=Unsure()) as call:
        await call.play(line(*[1.0, sound(0.3)] * 8))
        await call.until_done()
    gaps = [after[0] - before[1] for before, after in pairwise(call.sounds)]
    assert len(gaps) == 2 and max(gaps) < 0.3
    assert not call.of(UserStateEvent) and not call.session.history[0].interrupted


@pytest.mark.parametrize(("stt", "after"), [(SimulatedContinuousSTT, 0.064), (SimulatedSTT, 0.128)])
@on_virtual_time
async def test_only_a_stream_that_hears_on_is_paused_ahead_of_a_lagging_vad(stt, after):
    class Lagging(VAD):
        def scorer(self):
            latest = 0.0

            async def score(window):
                nonlocal latest
                latest = 1.0 if window.any() else 0.7 * latest
                return latest

            return score

    llm = ScriptedLLM({"": "Yes?"})
    async with Simulation(Agent(), llm=llm, vad=Lagging(), stt=stt()) as call:
        ended = call.now + 0.32 + 0.64
        await call.play(line(0.32, sound(0.64, "hello"), 0.32))
        await call.until_done()
    paused = next(event.time for event in call.of(UserStateEvent) if event.state == "paused")
    assert paused - ended == pytest.approx(after, abs=0.01)
