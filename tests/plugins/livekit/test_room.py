import asyncio
import io

import av
import numpy as np
import pytest
from livekit import rtc

from tests.support.room_tones import GREETING, RATE, STORY, tone, tone_app
from tests.support.waiting import PATIENCE, eventually
from voiceagents import Agent, AudioFrame, Limits, VoiceApp
from voiceagents.speech.playout import Playout
from voiceagents.testing import ScriptedLLM
from voiceagents_plugins.livekit import RoomTransport, front_end


async def test_a_front_end_gets_the_answer_the_state_and_captions_of_both_sides(stage):
    caller, bot = await stage.person(), stage.bot()
    await caller.reads(GREETING)
    await caller.say("hello")
    await caller.reads("Hi there.")
    await eventually(
        lambda: caller.states[-2:] == ["speaking", "listening"] and caller.heard() > 0.4
    )

    mine = [caption for caption in caller.captions if caption.sender == "caller"]
    assert [(c.text, c.final) for c in (mine[0], mine[-1])] == [("hello", False), ("hello", True)]
    assert len({c.attributes["lk.segment_id"] for c in mine}) == 1
    assert mine[-1].attributes["lk.transcribed_track_id"] == caller.publication.sid
    (track,) = caller.agents[0].track_publications.values()
    assert track.source == rtc.TrackSource.SOURCE_MICROPHONE
    its = [caption for caption in caller.captions if caption.sender == "bot"]
    assert [c.attributes["lk.transcribed_track_id"] for c in its] == [track.sid] * 2
    assert len({c.attributes["lk.segment_id"] for c in its}) == 2
    assert not bot.of("error")


async def test_real_models_answer_a_question_and_stop_for_a_barge_in(stage):
    llm = ScriptedLLM({"France": "It is Paris. " + STORY, "": "Very well."})
    async with VoiceApp(Agent(), llm=llm) as app:
        await app.load()
        voice = await app.shared.pool.get("tts", "piper_steady")

        async def speak(text):
            async for frame in voice.synthesize(text):
                await caller.play(frame.convert(RATE).samples)

        caller, bot = await stage.person(), stage.bot(app)
        await eventually(lambda: "listening" in caller.states)
        await speak("What is the capital of France?")
        await eventually(lambda: any("Paris" in c.text for c in caller.captions) and caller.frames)
        await speak("Please stop talking now.")
        await caller.reads("Very well.")
        await caller.hears_silence()
        bot.transport.end("closed")
        await bot.reason()
    assert "talking" in bot.texts("user_message")[-1].lower()
    answer = next(event for event in bot.of("agent_message") if "Paris" in event.text)
    assert answer.interrupted and "The end" not in answer.text


async def test_clearing_drops_the_sound_that_was_sent_ahead(stage):
    caller = await stage.person()
    async with RoomTransport(stage.room, server=stage.server) as transport:
        await transport.open()
        await transport.send(AudioFrame(tone("story", 0.55), RATE).convert(transport.sample_rate))
        await transport.clear()
        await transport.send(AudioFrame(tone("bye"), RATE).convert(transport.sample_rate))
        await eventually(lambda: caller.heard("bye"))
    assert caller.heard("story") < 0.3


async def test_a_flood_of_messages_is_refused_and_the_call_goes_on(stage):
    caller, bot = await stage.person(), stage.bot(tone_app(Agent()))
    await eventually(lambda: "listening" in caller.states)
    async with asyncio.timeout(PATIENCE):
        while not caller.chat:
            await caller.type("again")
            await asyncio.sleep(0.005)
    await eventually(lambda: "too fast" in caller.chat[0].text)
    await caller.say("hello")
    await eventually(lambda: "hello" in bot.texts("user_message"))


async def test_typed_chat_is_answered_in_order_and_an_overlong_message_is_refused(stage):
    caller = await stage.person(microphone=False)
    stage.bot(app := tone_app())
    await caller.reads(GREETING)
    for text in ("one", "x" * 5000, "two", "hello"):
        await caller.type(text)
    await caller.reads("Hi there.")
    asked = [item.text for item in app.options["llm"].requests[-1].chat if item.role == "user"]
    assert " ".join(asked).split() == ["one", "two", "hello"]
    assert "limit is 4000" in caller.chat[0].text
    assert {caption.sender for caption in caller.captions} == {"bot"}


def recorded(samples, kind="webm", codec="libopus"):
    with av.open(file := io.BytesIO(), "w", format=kind) as container:
        stream = container.add_stream(codec, rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate = RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


@pytest.mark.parametrize(
    ("mime_type", "encode", "heard"),
    [
        ("application/octet-stream", np.ndarray.tobytes, "hello bye"),
        ("audio/webm;codecs=opus", recorded, "hello bye"),
        ("video/mp4", lambda samples: recorded(samples, "mp4", "aac"), "hello bye"),
        ("audio/opus", lambda _: b"not opus", "bye"),
    ],
    ids=["pcm", "opus", "aac", "broken"],
)
async def test_early_audio_is_heard_before_live_audio(stage, mime_type, encode, heard):
    caller = await stage.person(microphone=False)
    await caller.publish(preconnect_buffer=True)
    bot = stage.bot(tone_app(Agent()))
    await caller.say("bye", 0.8)
    writer = await caller.room.local_participant.stream_bytes(
        "early",
        topic="lk.agent.pre-connect-audio-buffer",
        mime_type=mime_type,
        attributes={"trackId": caller.publication.sid, "sampleRate": str(RATE), "channels": "1"},
    )
    await writer.write(encode(tone("hello")))
    await writer.aclose()
    await eventually(lambda: "bye" in " ".join(bot.texts("user_message")))
    assert " ".join(bot.texts("user_message")) == heard


async def test_only_the_first_person_is_the_caller_and_only_their_microphone_is_taken(stage):
    others = await asyncio.gather(
        stage.person("recorder", kind="egress"),
        stage.person("other agent", kind="agent"),
        stage.person("avatar", attributes={"lk.publish_on_behalf": "other agent"}),
        stage.person("viewer", microphone=False, can_publish=False, can_publish_data=False),
    )
    bot = stage.bot()
    await eventually(lambda: "bot" in others[0].room.remote_participants)
    caller = await stage.person(microphone=False)
    await caller.publish(rtc.TrackSource.SOURCE_SCREENSHARE_AUDIO)
    await caller.publish()
    await caller.reads(GREETING)
    latecomer = await stage.person("latecomer")
    await latecomer.type("stop")
    await latecomer.play(tone("story"))
    await caller.say("hello")
    await caller.reads("Hi there.")
    assert bot.transport.details.caller == "caller"
    assert bot.texts("user_message") == ["hello"]
    people = bot.transport.room.remote_participants.values()
    taken = [sid for p in people for sid, t in p.track_publications.items() if t.subscribed]
    assert taken == [caller.publication.sid]


async def test_a_named_participant_is_waited_for_and_chooses_the_agent(stage):
    def agent_for(call):
        plan = call.metadata["attributes"]["plan"]
        return Agent(on_enter=lambda ctx: ctx.say(f"{call.caller} has {plan}."))

    first = await stage.person("first")
    stage.bot(tone_app(agent_for), participant="second")
    await eventually(lambda: first.agents)
    second = await stage.person("second", attributes={"plan": "gold", "sip.phoneNumber": "+1"})
    await second.reads("second has gold.")


async def test_a_mute_in_mid_word_ends_the_turn_and_a_republished_track_is_heard(stage):
    caller, bot = await stage.person(), stage.bot(tone_app(Agent()))
    await caller.say("hello", 15)
    await eventually(lambda: bot.of("user_state"))
    await asyncio.sleep(0.3)
    caller.track.mute()
    await caller.reads("Hi there.")
    caller.source.clear_queue()
    caller.track.unmute()
    await caller.say("stop", 0.8)
    await caller.reads("Stopped.")
    await caller.room.local_participant.unpublish_track(caller.publication.sid)
    await caller.publish()
    await caller.say("bye", 0.8)
    await caller.reads("Noted.")


async def test_a_refresh_in_mid_reply_keeps_the_call_and_plays_nothing_to_nobody(
    stage, monkeypatch
):
    def hold(playout, reason, hold=Playout.hold):
        hold(playout, reason)
        holds.append(reason)

    holds = []
    monkeypatch.setattr(Playout, "hold", hold)
    caller, bot = await stage.person(), stage.bot(grace=30)
    await caller.reads(GREETING)
    await caller.say("story")
    await eventually(lambda: any("upon" in caption.text for caption in caller.captions))
    await caller.leave()
    await eventually(lambda: "away" in holds and not bot.transport.room.remote_participants)
    played = bot.texts("agent_caption")
    await asyncio.sleep(2.7)  # whatever could resume it is a timer on this loop, and due sooner
    assert bot.texts("agent_caption") == played

    again = await stage.person()
    await eventually(lambda: again.heard() > 0.2 and again.captions and again.captions[0].text)
    assert again.captions[0].text.startswith("Once upon")
    await again.say("stop")
    await again.reads("Stopped.")
    greeting, story, _ = bot.of("agent_message")
    assert greeting.text == GREETING and story.interrupted
    assert story.text == again.captions[0].text.strip()
    assert bot.texts("user_message") == ["story", "stop"]


async def test_the_call_survives_the_loss_of_the_agents_own_connection(stage):
    caller, bot = await stage.person(kind="sip"), stage.bot()
    await caller.reads(GREETING)
    back = asyncio.Event()
    bot.transport.room.on("reconnected", back.set)
    await bot.transport.room.simulate_scenario(rtc.SimulateScenarioKind.SIMULATE_FULL_RECONNECT)
    await eventually(back.is_set)
    caller.frames.clear()
    await caller.say("hello", 1.5)
    await caller.reads("Hi there.")
    await eventually(caller.heard)
    assert caller.agents[0].attributes["lk.agent.state"] in ("speaking", "listening")


async def test_the_agent_leaves_once_the_caller_has_been_gone_for_the_grace_period(stage):
    caller, bot = await stage.person(), stage.bot(grace=0.3)
    await caller.reads(GREETING)
    await caller.type("story")
    await eventually(lambda: "Once" in "".join(bot.texts("agent_caption")))
    await caller.leave()
    assert await bot.reason() == "hang_up"
    assert [event.reason for event in bot.of("closed")] == ["hang_up"]
    assert bot.of("agent_message")[-1].interrupted
    watcher = await stage.person("watcher", kind="egress")
    await eventually(lambda: not watcher.room.remote_participants)


async def test_the_last_word_of_a_goodbye_is_heard_before_the_agent_leaves(stage):
    async def goodbye(ctx):
        ctx.say("That is all for today.")
        ctx.say("Bye.")
        ctx.end_call()

    caller, bot = await stage.person(), stage.bot(tone_app(Agent(on_enter=goodbye)))
    assert await bot.reason() == "agent_ended"
    await caller.reads("Bye.")
    assert caller.heard("bye") >= 0.12  # of 0.16
    await eventually(lambda: not caller.room.isconnected())


async def test_an_older_client_gets_its_captions_and_a_page_its_own_messages(stage, monkeypatch):
    def on_app_message(ctx, data):
        ctx.session.send_message({"got": data})

    monkeypatch.setattr(front_end, "READS_STREAMS", 1000)
    caller = await stage.person()
    stage.bot(tone_app(Agent(greeting=GREETING, on_app_message=on_app_message)))
    await caller.say("hello")
    await eventually(
        lambda: {"hello", "Hi there."} <= {c.text for c in caller.old_captions if c.final}
    )
    for text in ("[" * 5000, '{"page": 2}'):
        await caller.room.local_participant.send_text(text, topic="voiceagents.message")
    await eventually(lambda: [each.text for each in caller.data] == ['{"got": {"page": 2}}'])
    await eventually(lambda: any("not plain JSON" in each.text for each in caller.chat))


async def test_a_deleted_room_a_time_limit_and_an_empty_room_each_have_their_reason(stage):
    assert await stage.bot(caller_timeout=0.1).reason() == "no_caller"
    caller = await stage.person()
    (brief := tone_app(Agent())).options["limits"] = Limits(call=0.1)
    assert await stage.bot(brief, hang_up=False).reason() == "time_limit"
    bot = stage.bot()
    await caller.reads(GREETING)
    await stage.delete_room()
    assert await bot.reason() == "room_closed"


async def test_hearing_everyone_names_each_speaker_even_when_they_overlap(stage):
    one, two = await asyncio.gather(stage.person("one"), stage.person("two"))
    bot = stage.bot(everyone=True, grace=0.1)
    await two.reads(GREETING)
    await one.say("hello", 1.5)
    await eventually(lambda: bot.of("user_state"))
    await two.say("stop", 0.6)
    await one.reads("Stopped.")
    await one.leave()
    await two.type("still here")
    await two.reads("Noted.")
    turns = [(event.speaker, event.text) for event in bot.of("user_message")]
    assert turns == [("one", "hello"), ("two", "stop"), ("two", "still here")]
    assert bot.transport.details.group
    assert [(c.sender, c.text) for c in two.captions if c.final and c.sender != "bot"] == turns[:2]
    await two.leave()
    assert await bot.reason() == "hang_up"
