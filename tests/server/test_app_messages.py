"""An app's own data on the socket, and the receipts for what a caller sends."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from tests.support.web import FakeSocket, make_app
from voiceagents import Agent, ServerLimits, asgi_app
from voiceagents.testing import on_virtual_time


def nest(levels):
    return "[" * levels + "]" * levels


def echo(ctx, data):
    ctx.session.send_message({"got": data})


@asynccontextmanager
async def calling(server, *protocols):
    socket = FakeSocket(protocols=["voiceagents", *protocols])
    call = asyncio.create_task(socket.run(server))
    await asyncio.sleep(1)
    yield socket
    await asyncio.sleep(1)
    socket.hang_up()
    await call


def give(socket, data, id="a"):
    socket.say(f'{{"type": "app_message", "id": "{id}", "data": {data}}}')


def answers(socket):
    return [event["data"]["got"] for event in socket.of("app_message")]


@on_virtual_time
async def test_data_goes_both_ways_in_order_and_never_reaches_the_llm():
    app = make_app(Agent(on_app_message=echo))
    sent = [{"basket": ["zebra", 1.5]}, None, "é" * 10_000, json.loads(nest(32))]
    async with calling(asgi_app(app)) as socket:
        for number, data in enumerate(sent):
            give(socket, json.dumps(data), number)
        socket.say('{"type": "text", "text": "Hello."}')
    assert answers(socket) == sent
    assert [event["id"] for event in socket.of("received")] == list("0123")
    [request] = app.options["llm"].requests
    assert "zebra" not in repr(request.chat.messages)


@pytest.mark.parametrize(
    "data", [f'"{"a" * 70_000}"', nest(33), "NaN", "[1e999]"], ids=lambda data: data[:8]
)
@on_virtual_time
async def test_data_that_is_too_large_or_deep_or_not_json_is_refused_and_the_call_goes_on(data):
    async with calling(asgi_app(make_app(Agent(on_app_message=echo)))) as socket:
        give(socket, data, "bad")
        give(socket, 1, "good")
    assert [(e["id"], e["reason"]) for e in socket.of("refused")] == [("bad", "bad_app_message")]
    assert answers(socket) == [1]


@on_virtual_time
async def test_data_that_comes_too_often_is_refused():
    limits = ServerLimits(app_messages_per_second=0.001)
    async with calling(asgi_app(make_app(Agent(on_app_message=echo)), limits=limits)) as socket:
        give(socket, 1, "first")
        give(socket, 2, "second")
    assert answers(socket) == [1]
    assert socket.of("refused")[0]["reason"] == "app_messages_too_fast"


@on_virtual_time
async def test_a_page_that_reconnects_may_send_a_message_again_and_is_told_what_it_missed():
    server = asgi_app(make_app(Agent(on_app_message=echo)))
    async with calling(server) as first:
        give(first, 1)
        async with calling(server, f"resume.{first.of('resumable')[0]['key']}") as second:
            give(second, 1)
            give(second, 2, "b")
    assert [event["id"] for event in second.of("received")] == ["a", "b"]
    assert answers(second) == [1, 2]
    assert [event["seq"] for event in second.of("app_message")] == [1, 2]


@on_virtual_time
async def test_what_is_told_again_never_outgrows_what_a_socket_may_hold():
    server = asgi_app(make_app(Agent(on_app_message=echo)))
    async with calling(server) as first:
        for number in range(30):
            give(first, json.dumps([number, "a" * 60_000]), number)
            await asyncio.sleep(0.1)
        async with calling(server, f"resume.{first.of('resumable')[0]['key']}") as second:
            give(second, '["last"]')
    assert [answer[0] for answer in answers(second)][-3:] == [28, 29, "last"]
    assert not second.of("refused")


@on_virtual_time
async def test_nothing_gets_a_receipt_while_the_call_is_winding_up():
    async def slowly(ctx):
        await asyncio.sleep(1.5)

    agent = Agent(on_app_message=lambda ctx, data: ctx.session.close(), on_exit=slowly)
    socket = FakeSocket(protocols=["voiceagents"])
    socket.say(json.dumps({"type": "app_message", "data": "close", "id": "in time"}))
    call = asyncio.create_task(socket.run(asgi_app(make_app(agent))))
    await asyncio.sleep(1)
    socket.say(json.dumps({"type": "text", "text": "One more thing.", "id": "late"}))
    await call
    assert [receipt["id"] for receipt in socket.of("received")] == ["in time"]
