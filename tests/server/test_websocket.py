import asyncio
import gc
import json

import numpy as np
import psutil
import pytest

from tests.support.waiting import eventually
from tests.support.web import RecordingSTT, ToneTTS, make_app, pitch_and_duration, serving, tone
from voiceagents import Agent, AudioFrame, ServerLimits, end_call
from voiceagents.server.direct import DirectProtocol
from voiceagents.server.websocket import WebSocketLine
from voiceagents.testing import SimulatedTTS, call_tool

pytestmark = pytest.mark.slow

PAGE = ["voiceagents"]
STORY = "One two three four five six seven eight nine ten eleven twelve."


async def test_a_spoken_turn_is_answered_and_tones_keep_their_pitch_and_duration_both_ways():
    stt = RecordingSTT()
    async with serving(make_app(stt=stt, tts=ToneTTS())) as site:
        caller = await site.call()
        data = tone(700, 1, 16_000).samples.tobytes() + bytes(16_000)
        for start in range(0, len(data), 641):  # odd, so that samples are split between messages
            await caller.ws.send_bytes(data[start : start + 641])
        assert (await caller.until("user_message"))["text"] == "hello"
        assert (await caller.until("agent_message"))["text"] == "Fine."
    assert pitch_and_duration(stt.heard[-1]) == pytest.approx((700, 1), rel=0.01)
    played = AudioFrame(np.frombuffer(caller.audio, "<i2"), 16_000)
    assert pitch_and_duration(played) == pytest.approx((440, 1), rel=0.01)


async def test_typed_text_that_ends_in_half_a_character_is_a_turn():
    async with serving(make_app()) as site:
        await (caller := await site.call()).type("Thanks \ud83d")
        assert (await caller.until("user_message"))["text"] == "Thanks \ufffd"


async def test_messages_keep_their_order_and_soon_pass_by_the_servers_queue(monkeypatch):
    queued, receive = [], DirectProtocol.receive

    async def noting(self):
        queued.append(message := await receive(self))
        return message

    monkeypatch.setattr(DirectProtocol, "receive", noting)
    async with serving() as site:
        caller = await site.call()
        for text in "abc":  # at once, while the call is being set up
            await caller.type(text)
        await caller.until("user_message", text="c")
        await caller.type("late")
        await caller.until("user_message", text="late")
    assert [event["text"] for event in caller.of("user_message")] == [*"abc", "late"]
    assert queued and "late" not in str(queued)


async def test_a_caller_can_choose_the_rate_of_the_agents_voice():
    async with serving(make_app(tts=ToneTTS(0.5))) as site:
        assert await site.status_of_call("/ws?output_rate=999999999") == 400
        await (caller := await site.call("/ws?output_rate=48000")).ask()
    played = AudioFrame(np.frombuffer(caller.audio, "<i2"), 48_000)
    assert pitch_and_duration(played) == pytest.approx((440, 0.5), rel=0.01)


@pytest.mark.parametrize(
    "message",
    ['{"type": "hush"}', tone(700, 0.5, 16_000).samples.tobytes()],
    ids=["hush", "speech"],
)
async def test_an_interruption_clears_the_callers_queue(message):
    async with serving(make_app(Agent(greeting=STORY), tts=ToneTTS(20))) as site:
        caller = await site.call()
        await caller.until("agent_caption")
        await (caller.ws.send_str if isinstance(message, str) else caller.ws.send_bytes)(message)
        assert (await caller.until("agent_message"))["interrupted"]
        await caller.ws.send_json({"type": "text", "text": "Go on."})
        await caller.until("turn_metrics")
        assert caller.of("clear")


async def test_a_goodbye_is_sent_whole_before_the_socket_closes():
    script = {"": (["Goodbye.", call_tool("end_call")], "")}
    async with serving(make_app(Agent(tools=[end_call]), script, tts=ToneTTS(0.5))) as site:
        await (caller := await site.call()).type("Bye.")
        assert await caller.until_closed() == 1000
    assert len(caller.audio) >= 0.5 * 32_000
    assert caller.events[-1]["reason"] == "agent_ended"
    assert not caller.of("clear")


async def test_the_query_string_reaches_the_agent_factory():
    app = make_app(lambda call: Agent(greeting=f"Shop {call.metadata['query']['shop']}."))
    async with serving(app) as site:
        caller = await site.call("/ws?shop=7")
        assert (await caller.until("agent_message"))["text"] == "Shop 7."


async def test_a_hundred_and_twenty_calls_are_each_answered_and_leave_nothing_behind():
    app = make_app(script=lambda request: request.chat.last_user_text)
    async with serving(app) as site:
        await site.health()
        tasks, descriptors = len(asyncio.all_tasks()), psutil.Process().num_fds()
        callers = [await site.call("/ws?crowd=1") for _ in range(120)]
        replies = await asyncio.gather(*(c.ask(f"Number {n}.") for n, c in enumerate(callers)))
        assert replies == [f"Number {n}." for n in range(120)]
        await asyncio.gather(*(caller.ws.close() for caller in callers))
        await eventually(lambda: len(asyncio.all_tasks()) <= tasks)
        await eventually(lambda: psutil.Process().num_fds() <= descriptors)
        gc.collect()
        lines = [each for each in gc.get_objects() if type(each) is WebSocketLine]
        assert not [line for line in lines if "crowd" in line.details.metadata.get("query", ())]


async def resumable(site):
    caller = await site.call(protocols=PAGE)
    return caller, [*PAGE, f"resume.{(await caller.until('resumable'))['key']}"]


async def test_a_refresh_mid_reply_goes_on_with_the_same_call_from_where_it_stopped():
    voice = SimulatedTTS(delay=0, seconds_per_character=0.03)
    app = make_app(Agent(greeting="Hi."), {"story": STORY, "": "Fine."}, tts=voice)
    async with serving(app) as site:
        first, protocols = await resumable(site)
        await first.until("agent_message")
        await first.type("A story.")
        await first.until("agent_caption")
        await first.ws.close(code=1001)
        await asyncio.sleep(len(STORY) * 0.03)  # long enough to have played it all to nobody
        second = await site.call(protocols=protocols)
        await second.until("agent_message", text=STORY, interrupted=False)
        assert 0 < len(second.audio) < len(STORY) * 0.03 * 32_000
        await second.ws.send_bytes(tone(700, 0.3, 16_000).samples.tobytes() + bytes(8000))
        await second.until("agent_message", text="Fine.")
    said = [message.text for message in app.options["llm"].requests[-1].chat.messages]
    assert said[-4:] == ["Hi.", "A story.", STORY, "hello"]
    assert [event["text"] for event in second.of("agent_message")] == ["Hi.", STORY, "Fine."]


async def test_a_page_that_stays_away_loses_its_call_and_unheard_words_are_not_kept():
    histories = []
    agent = Agent(greeting=STORY, on_exit=lambda ctx: histories.append(ctx.session.history))
    async with serving(
        make_app(agent, tts=ToneTTS(20)), limits=ServerLimits(resume_seconds=0.2)
    ) as site:
        caller, protocols = await resumable(site)
        await caller.until("agent_caption")
        await caller.ws.close(code=1001)
        await site.until_calls(0)
        late = await site.call(protocols=protocols)
        assert (await late.until("refused"))["reason"] == "call_over"
    [history] = histories
    assert "twelve" not in json.dumps([message.text for message in history.messages])


async def test_only_the_right_key_takes_a_call_over_and_the_old_window_is_told():
    async with serving(limits=ServerLimits(calls=1)) as site:
        first, protocols = await resumable(site)
        guesser = await site.call(protocols=[*PAGE, "resume.0123"])
        assert (await guesser.until("refused"))["reason"] == "call_over"
        second = await site.call(protocols=protocols)
        await first.until_closed()
        assert "another window" in first.close_reason
        assert await second.ask() == "Fine."


@pytest.mark.parametrize(("protocols", "code"), [(PAGE, 1000), ([], 1001)])
async def test_a_hang_up_or_a_plain_client_is_not_waited_for(protocols, code):
    async with serving(limits=ServerLimits(resume_seconds=3600)) as site:
        caller = await site.call(protocols=protocols)
        await caller.until("agent_state")
        await caller.ws.close(code=code)
        await site.until_calls(0)
