"""Connections that say nothing, and lines that die without saying so."""

import asyncio
import json
from urllib.parse import urlsplit

import pytest

from tests.support import carrier
from tests.support.network import network_to
from tests.support.waiting import PATIENCE, eventually
from tests.support.web import FakeSocket, make_app, serving, visiting
from voiceagents import Agent, ServerLimits, asgi_app
from voiceagents.server import request_deadline
from voiceagents.speech.playout import LEAD
from voiceagents.testing import SimulatedTTS, on_virtual_time

PAGE = ["voiceagents", "pong"]
WORDS = 100
STORY = "word " * WORDS
SECONDS_A_WORD = 0.3


def storyteller(summaries):
    voice = SimulatedTTS(delay=0, seconds_per_character=SECONDS_A_WORD / 5)
    return make_app(script={"": STORY}, tts=voice, after_call=summaries.append)


def words_heard(summary):
    return len(summary.history.messages[-1].text.split())


async def begin(server):
    """Returns as the story's first sound is sent."""
    socket = FakeSocket(protocols=PAGE)
    socket.say(json.dumps({"type": "text", "text": "A story."}))
    call = asyncio.create_task(socket.run(server, 3600))
    await eventually(lambda: any("bytes" in message for message in socket.sent))
    return socket, call


@pytest.mark.parametrize("dies_at", [3.0, 3.1, 3.2, 3.3, 3.45, 7.7])
@on_virtual_time
async def test_a_dead_line_is_dropped_within_ten_seconds_and_what_it_lost_is_not_heard(dies_at):
    summaries, now = [], asyncio.get_running_loop().time
    server = asgi_app(storyteller(summaries), limits=ServerLimits(resume_seconds=0))
    socket, call = await begin(server)
    await asyncio.sleep(dies_at)
    socket.lag, died = None, now()
    await call
    assert now() - died < 10
    await server.drain(0)
    assert summaries[0].reason == "dead_line"
    assert dies_at - 0.6 < words_heard(summaries[0]) * SECONDS_A_WORD < dies_at + LEAD


@on_virtual_time
async def test_after_a_stall_the_speech_goes_on_from_where_it_stopped():
    socket, call = await begin(asgi_app(storyteller([])))
    await asyncio.sleep(3)
    socket.lag = None
    await asyncio.sleep(2)
    captions = len(socket.of("agent_caption"))
    await asyncio.sleep(3)
    assert len(socket.of("agent_caption")) == captions
    socket.lag = 0
    socket.say('{"type": "pong"}')
    await asyncio.sleep(WORDS * SECONDS_A_WORD)
    [message] = socket.of("agent_message")
    assert (message["text"], message["interrupted"]) == (STORY.strip(), False)
    assert "".join(event["text"] for event in socket.of("agent_caption")).strip() == STORY.strip()
    socket.hang_up()
    await call


@on_virtual_time
async def test_a_caller_who_reads_only_now_and_then_still_gets_to_the_end():
    socket, call = await begin(asgi_app(storyteller([])))
    socket.lag = 3
    await asyncio.sleep(2 * WORDS * SECONDS_A_WORD)
    assert socket.of("agent_message")[0]["text"] == STORY.strip()
    socket.hang_up()
    await call


@pytest.mark.parametrize("lag", [0.05, 0.5, 0.9])
@on_virtual_time
async def test_a_distant_caller_is_not_taken_for_a_dead_one(lag):
    socket = FakeSocket(protocols=PAGE)
    socket.lag = lag
    call = asyncio.create_task(socket.run(asgi_app(storyteller([])), 3600))
    await asyncio.sleep(20)
    socket.say(json.dumps({"type": "text", "text": "A story."}))
    await asyncio.sleep(120)
    assert socket.of("agent_message") and not socket.of("clear") and not call.done()
    socket.hang_up()
    await call


@on_virtual_time
async def test_a_page_whose_line_died_can_come_back():
    server = asgi_app(storyteller([]))
    first, call = await begin(server)
    await asyncio.sleep(3)
    first.lag = None
    await asyncio.sleep(15)
    assert first.sent[-1]["code"] == 4408
    second = FakeSocket(protocols=[*PAGE, f"resume.{first.of('resumable')[0]['key']}"])
    carrying = asyncio.create_task(second.run(server, 3600))
    await asyncio.sleep(WORDS * SECONDS_A_WORD)
    assert len(second.of("agent_caption")) > 80
    assert second.of("agent_message")[0]["text"] == STORY.strip()
    second.hang_up()
    await asyncio.gather(call, carrying)


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ('{"type": "pong"}', False),
        (b"", False),
        (bytes(640), True),
        ('{"type": "text", "text": "Hello."}', True),
        ('{"type": "app_message", "data": 1}', True),
    ],
)
@on_virtual_time
async def test_a_call_in_which_the_caller_never_sends_anything_is_ended(message, kept):
    socket = FakeSocket(protocols=PAGE)
    call = asyncio.create_task(socket.run(asgi_app(make_app(Agent(greeting="Hi."))), 3600))
    await asyncio.sleep(40)
    socket.say(message)
    await asyncio.sleep(10)
    assert [event["reason"] for event in socket.of("refused")] == ([] if kept else ["silent"])
    socket.hang_up()
    await call


@pytest.mark.slow
async def test_a_plain_client_is_watched_with_the_protocols_own_pings():
    summaries, limits = [], ServerLimits(dead_line_seconds=1.5)
    async with (
        serving(storyteller(summaries), limits=limits) as site,
        network_to(site) as network,
        visiting(network.url) as far,
    ):
        caller = await far.call()
        await caller.type("A story.")
        while len(caller.of("agent_caption")) < 7:  # longer than the limit, on pongs alone
            await caller.until("agent_caption")
        network.fall_silent()
        [summary] = await eventually(lambda: summaries)
    assert summary.reason == "dead_line"
    assert words_heard(summary) < WORDS / 2


@pytest.mark.slow
async def test_connections_that_send_no_whole_request_are_closed_and_calls_are_not(monkeypatch):
    async def closed_after(opening, trickle=b""):
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(site.url).port)
        writer.write(opening)
        reading = asyncio.create_task(reader.read())
        while not (await asyncio.wait([reading], timeout=0.05))[0]:
            writer.write(trickle)
        writer.close()
        await asyncio.gather(reading, return_exceptions=True)  # it may have been reset

    async with serving(twilio_auth_token="0" * 32) as site, asyncio.timeout(PATIENCE):
        await site.health()
        monkeypatch.setattr(request_deadline, "REQUEST_SECONDS", 1.0)
        caller = await site.call()
        await asyncio.gather(
            closed_after(b""),
            closed_after(b"GET / HTTP/1.1\r\nSlow: ", b"a"),
            closed_after(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\nGET /", b"a"),
            closed_after(b"POST /twilio HTTP/1.1\r\nHost: a\r\nContent-Length: 9999\r\n\r\n", b"a"),
        )
        assert await caller.ask() == "Fine."


@pytest.mark.parametrize("path", ["/ws", "/twilio/stream"])
@pytest.mark.parametrize("reason", ["hang_up", "slow_setup"])
@on_virtual_time
async def test_after_call_is_told_once_of_a_call_that_never_got_going(path, reason):
    async def stuck(call):
        await asyncio.Event().wait()

    summaries = []
    app = make_app(stuck, after_call=summaries.append)
    server = asgi_app(app, twilio_auth_token=carrier.AUTH_TOKEN)
    socket = FakeSocket(path, headers=carrier.signed(f"wss://127.0.0.1:8000{path}"))
    call = asyncio.create_task(socket.run(server))
    await asyncio.sleep(10)
    if reason == "hang_up":
        socket.hang_up()
    await call
    await server.drain(0)
    assert [summary.reason for summary in summaries] == [reason]
