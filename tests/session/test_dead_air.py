"""Stalled and failing providers, alone and behind a `Fallback`."""

import asyncio

import numpy as np
import pytest

from voiceagents import (
    Agent,
    AgentMessageEvent,
    AgentSession,
    AudioFrame,
    ConfigError,
    Fallback,
    FileTransport,
    FillerEvent,
    Limits,
    ModelError,
    Progress,
    Transcript,
    TurnMetricsEvent,
    UserMessageEvent,
    handoff,
)
from voiceagents.testing import (
    ScriptedLLM,
    SimulatedSTT,
    SimulatedTTS,
    SimulatedVAD,
    Simulation,
    call_tool,
    on_virtual_time,
)

FOREVER = 1e5
SORRY, LATE = Agent.apology, Agent.delay_apology


class Breakable(SimulatedTTS):
    fault = None

    async def synthesize(self, text):
        if self.fault == "stalls":
            await asyncio.sleep(FOREVER)
        if self.fault == "fails":
            raise OSError("down")
        if self.fault != "is mute":
            async for frame in super().synthesize(text):
                yield frame


def stalled(stage):
    keep_alives = [part for _ in range(200) for part in (" ", 0.5)]
    replies = {
        "keep-alives": keep_alives,
        "five words": ["So what I would do", FOREVER],
        "llm": [FOREVER],
    }
    return {
        "llm": ScriptedLLM(lambda request: replies.get(stage, "An answer.")),
        "stt": SimulatedSTT(FOREVER if stage == "stt" else 0.1),
        "tts": Breakable(),
    }


STALLS = {"keep-alives": "llm", "five words": "llm", "llm": "llm", "tts": "tts", "stt": "stt"}


@pytest.mark.parametrize("stage", STALLS)
@on_virtual_time
async def test_a_stall_is_excused_within_five_seconds_then_given_up_and_named(stage):
    models = stalled(stage)
    async with Simulation(Agent(), **models) as call:
        models["tts"].fault = "stalls" if stage == "tts" else None
        await call.say("hello")
        ended = call.now
        await call.until_done()
        assert [error.source for error in call.errors] == [f"slow:{STALLS[stage]}", STALLS[stage]]
    assert call.sounds[0][0] - ended < 5
    assert [e.text for e in call.events if isinstance(e, FillerEvent | AgentMessageEvent)] == [
        LATE,
        SORRY,
    ]
    assert models["llm"].open_streams == 0
    assert call.of(TurnMetricsEvent) == []


@pytest.mark.parametrize("every", [2, 3, 4])
@pytest.mark.parametrize("stage", ["llm", "tts", "stt"])
@on_virtual_time
async def test_saying_hello_again_does_not_postpone_the_apology(stage, every):
    models = stalled(stage)
    async with Simulation(Agent(), **models) as call:
        models["tts"].fault = "stalls" if stage == "tts" else None
        await call.say("book a table")
        ended = call.now
        for _ in range(3):
            await call.pause(every - 0.3)
            await call.say("hello?")
        assert call.errors
    assert call.sounds[0][0] - ended < 5


@on_virtual_time
async def test_a_late_answer_still_follows_the_excuse_even_in_mid_sentence():
    llm = ScriptedLLM({"": [5.0, "First,", 8.0, " the rest."]})
    async with Simulation(Agent(), llm=llm) as call:
        await call.ask("hello")
        assert [error.source for error in call.errors] == ["slow:llm"] * 2
    assert call.transcript[1:] == [("assistant", "First, the rest.")]
    assert call.of(FillerEvent)[1].time - call.sounds[0][1] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("cold", [True, False])
@on_virtual_time
async def test_a_model_that_is_loading_or_thinking_is_not_given_up(cold):
    llm = ScriptedLLM({"": [30.0, "Ready."] if cold else [*[Progress(), 3.0] * 10, "Ready."]})
    llm.warm_up_seconds = 60 * cold
    async with Simulation(Agent(), llm=llm) as call:
        await call.ask("hello")
        assert [error.source for error in call.errors] == ["slow:llm"]
    assert call.transcript[-1] == ("assistant", "Ready.")


@pytest.mark.parametrize("fault", ["fails", "is mute"])
@on_virtual_time
async def test_with_no_voice_left_the_ready_made_apology_plays_and_the_next_turn_works(fault):
    async with Simulation(
        Agent(), llm=ScriptedLLM({"": "An answer."}), tts=(tts := Breakable())
    ) as call:
        tts.fault = fault
        await call.ask("hello")
        tts.fault = None
        await call.ask("again")
        assert [error.source for error in call.errors] == ["tts"]
    assert [text for role, text in call.transcript if role == "assistant"] == [SORRY, "An answer."]


@on_virtual_time
async def test_a_turn_hook_that_hangs_is_given_up_and_the_turn_answered():
    agent = Agent(on_user_turn_completed=lambda *_: asyncio.sleep(FOREVER))
    async with Simulation(agent, llm=ScriptedLLM({"": "An answer."})) as call:
        await call.ask("hello")
        assert [error.source for error in call.errors] == ["on_user_turn_completed"]
    assert call.transcript[-1] == ("assistant", "An answer.")


@pytest.mark.parametrize(
    ("fault", "delay"), [(OSError("down"), 0.2), ("", 0.2), ([" ", FOREVER], 1.5)]
)
@on_virtual_time
async def test_a_failed_llm_is_replaced_then_rested_then_tried_again(fault, delay, caplog):
    first = ScriptedLLM(
        lambda request: "First." if request.chat.last_user_text == "later" else fault
    )
    second = ScriptedLLM({"": "Second."})
    async with Simulation(Agent(), llm=Fallback([first, second])) as call:
        await call.ask("hello")
        await call.ask("again")
        await call.pause(30)
        await call.ask("later")
    assert [text for _, text in call.transcript[1::2]] == ["Second.", "Second.", "First."]
    assert "LLM fallback. Provider 1" in caplog.text
    slow, rested, _ = (event.llm_ms for event in call.of(TurnMetricsEvent))
    assert slow - rested == pytest.approx(1000 * delay, abs=1)
    assert (len(first.requests), first.open_streams, second.open_streams) == (2, 0, 0)


@on_virtual_time
async def test_a_hedge_that_loses_is_closed_and_nothing_is_said_twice():
    first, second = ScriptedLLM({"": "First."}, delay=0.6), ScriptedLLM({"": "Second."}, delay=0.6)
    async with Simulation(Agent(), llm=Fallback([first, second], hedge_after=0.3)) as call:
        await call.ask("hello")
        await call.ask("again")
    assert [text for _, text in call.transcript[1::2]] == ["First.", "First."]
    assert (len(second.requests), second.open_streams) == (2, 0)


@on_virtual_time
async def test_an_llm_that_drops_after_speaking_is_not_retried_over_heard_words():
    first, second = (
        ScriptedLLM({"": ["Your table is booked. ", OSError("drop")]}),
        ScriptedLLM({"": "Second."}),
    )
    async with Simulation(Agent(), llm=Fallback([first, second])) as call:
        await call.ask("hello")
        await call.ask("again")
        assert len(call.errors) == 1
    said = [text for role, text in call.transcript if role == "assistant"]
    assert said == ["Your table is booked.", SORRY, "Second."]


@pytest.mark.parametrize("fault", ["fails", "stalls", "is mute"])
@on_virtual_time
async def test_another_voice_takes_over(fault):
    first, second = Breakable(), SimulatedTTS(sample_rate=22_050)
    async with Simulation(
        Agent(), llm=ScriptedLLM({"": "Yes, indeed."}), tts=Fallback([first, second])
    ) as call:
        first.fault = fault
        await call.ask("hello")
    assert second.texts == ["Yes,", "indeed."]
    assert call.transcript[1:] == [("assistant", "Yes, indeed.")]


class DroppingSTT(SimulatedSTT):
    async def stream(self, audio):
        async for frame in audio:
            if frame.samples.max() > 30_000:
                yield Transcript("half")
                raise OSError("drop")


@pytest.mark.parametrize("first", [SimulatedSTT(FOREVER), DroppingSTT()])
@on_virtual_time
async def test_another_recogniser_hears_the_whole_turn(first):
    async with Simulation(Agent(), stt=Fallback([first, SimulatedSTT()])) as call:
        await call.ask("a turn that lasts for longer than the hedge does")
    assert call.transcript == [("user", "a turn that lasts for longer than the hedge does")]


@pytest.mark.parametrize("fault", [OSError("down"), [FOREVER]])
@pytest.mark.parametrize("hedge_after", [1.5, None])
@on_virtual_time
async def test_when_all_providers_fail_the_caller_hears_an_apology_within_five_seconds(
    fault, hedge_after
):
    llm = Fallback([ScriptedLLM({"": fault}) for _ in range(2)], hedge_after=hedge_after)
    async with Simulation(Agent(), llm=llm) as call:
        await call.say("hello")
        ended = call.now
        await call.until_done()
        assert "Every provider failed" in call.errors[-1].message
    assert call.sounds[0][0] - ended < 5
    assert call.transcript[-1] == ("assistant", SORRY)


@on_virtual_time
async def test_a_provider_that_is_down_at_start_is_survived_but_a_misspelt_one_is_not():
    class Down(ScriptedLLM):
        async def load(self):
            raise ModelError("Unreachable.")

    async with Simulation(Agent(), llm=Fallback([Down({}), ScriptedLLM({"": "Hi."})])) as call:
        await call.ask("hello")
    assert call.transcript[-1] == ("assistant", "Hi.")
    with pytest.raises(ConfigError, match="No llm plugin is named 'opnai'"):
        async with Simulation(Agent(), llm=Fallback([ScriptedLLM({}), "opnai"])):
            pass


@on_virtual_time
async def test_one_record_accounts_for_every_stage_of_a_turn():
    async def look():
        await asyncio.sleep(0.9)

    steps = ([call_tool("look"), call_tool("transfer_to_next")], "Yes, it is.")
    following = Agent(id="next", on_enter=lambda ctx: asyncio.sleep(0.15))
    agent = Agent(
        tools=[look, handoff(following)],
        on_user_turn_completed=lambda *_: asyncio.sleep(0.25),
        speculate=True,
        tool_filler="Hm.",
        tool_filler_delay=0.5,
    )
    async with Simulation(agent, llm=ScriptedLLM({"": steps}), stt=SimulatedSTT(0.2)) as call:
        await call.say("is it open")
        ended = call.now
        await call.until_done()
    (m,) = call.of(TurnMetricsEvent)
    filler, answer = (1000 * (start - ended) for start, _ in call.sounds)
    assert (m.first_sound_ms, m.latency_ms) == pytest.approx((filler, answer), abs=1)
    stages = m.stt_ms, m.tools_ms, m.llm_ms, m.tts_ms, m.wait_ms
    assert stages == pytest.approx((64 + 200, 250 + 900 + 150, 210, 50, 136), abs=1)


@on_virtual_time
async def test_a_model_that_only_thinks_is_given_up_in_the_end():
    async with Simulation(Agent(), llm=ScriptedLLM({"": [Progress(), 3.0] * 100})) as call:
        await call.ask("hello")
        assert call.errors[-1].source == "llm"
    assert call.now < 80


@on_virtual_time
async def test_a_sentence_that_got_no_audio_is_reported_and_not_in_history():
    async with Simulation(Agent(), tts=(tts := Breakable())) as call:
        speech = call.session.say("Your table is booked. " * 5 + "The deposit is forty dollars.")
        await call.pause(1)
        tts.fault = "is mute"
        await speech
        assert [error.source for error in call.errors] == ["tts"]
    assert speech.interrupted and "forty" not in speech.text


@on_virtual_time
async def test_a_failing_vad_is_reported_once_and_the_next_turn_works():
    class Flaky(SimulatedVAD):
        broken = True

        def scorer(self):
            return None if self.broken else super().scorer()

    async with Simulation(Agent(), vad=(vad := Flaky())) as call:
        await call.ask("lost words")
        vad.broken = False
        await call.pause(1)
        call.send(AudioFrame(np.zeros(16_000, np.int16), 16_000))
        await call.ask("hello")
        assert [error.source for error in call.errors] == ["vad"]
    assert call.transcript == [("user", "hello")]


@on_virtual_time
async def test_a_stuck_transport_or_close_callback_cannot_hold_a_call_open():
    class Stuck(FileTransport):
        async def send(self, frame):
            await asyncio.sleep(FOREVER)

    session = AgentSession(
        stt=None, llm=None, tts=SimulatedTTS(), on_close=lambda *_: asyncio.sleep(FOREVER)
    )
    await session.run(Agent(greeting="Hello."), Stuck([]))
    events = [event async for event in session.events()]
    assert {e.source for e in events if e.type == "error"} == {"transport", "on_close"}
    assert events[-1].time < 15


@pytest.mark.parametrize("stall", [4.0, 12.0])
@pytest.mark.parametrize("stage", ["llm", "tts"])
@on_virtual_time
async def test_a_stall_is_given_up_at_its_limit_however_long_the_excuse_takes(stage, stall):
    models = stalled(stage)
    async with Simulation(Agent(), limits=Limits(stall=stall), **models) as call:
        models["tts"].fault = "stalls" if stage == "tts" else None
        await call.ask("hello")
        asked, failure = call.of(UserMessageEvent)[0], call.errors[-1]
    assert f"No output for {stall:g} s" in failure.message
    assert failure.time - asked.time == pytest.approx(stall, abs=0.35)


@pytest.mark.parametrize("delay", [3.8, 4.0, 4.6])
@on_virtual_time
async def test_the_excuse_gives_way_to_an_answer_that_is_ready(delay):
    async def latency(agent):
        async with Simulation(agent, llm=ScriptedLLM({"": [delay, "Here it is."]})) as call:
            await call.ask("hello")
            assert call.transcript[1:] == [("assistant", "Here it is.")]
            assert [error.source for error in call.errors] == ["slow:llm"]
        return call.of(TurnMetricsEvent)[0].latency_ms, len(call.of(FillerEvent))

    (unhindered, _), (excused, excuses) = (
        await latency(Agent(delay_apology="")),
        await latency(Agent()),
    )
    assert excuses == 1
    assert excused - unhindered < 450


@on_virtual_time
async def test_a_provider_that_fails_while_only_thinking_is_replaced_by_the_next():
    thinker = ScriptedLLM({"": [Progress(), 0.5, OSError("down")]})
    async with Simulation(Agent(), llm=Fallback([thinker, ScriptedLLM({"": "Spare."})])) as call:
        await call.ask("hello")
    assert call.transcript[-1] == ("assistant", "Spare.")
