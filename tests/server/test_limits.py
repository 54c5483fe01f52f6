import asyncio
from urllib.parse import urlsplit

import pytest

from tests.support.web import FakeSocket, ToneTTS, hosting, make_app, serving
from voiceagents import Agent, ConfigError, ServerLimits, asgi_app
from voiceagents.server.refusals import Refusal


def test_a_limit_must_be_a_positive_number():
    with pytest.raises(ConfigError, match="calls"):
        ServerLimits(calls=0)


def test_every_refusal_fits_in_a_close_frame():
    assert max(len(refusal.message.encode()) for refusal in Refusal) <= 123


@pytest.mark.slow
async def test_a_full_server_refuses_until_a_call_ends():
    async with serving(limits=ServerLimits(calls=2)) as site:
        tries = await asyncio.gather(*(site.call() for _ in range(6)), return_exceptions=True)
        assert [each.status for each in tries if isinstance(each, Exception)] == [503] * 4
        page = await site.call(protocols=["voiceagents"])
        assert await page.until_closed() == 1013
        assert page.events[0]["reason"] == "full"
        await next(each for each in tries if not isinstance(each, Exception)).ws.close()
        await site.until_calls(1)
        assert await (await site.call()).ask() == "Fine."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("messages", "per_second", "reason"),
    [
        ([bytes(64_000)] * 35, 500, "audio_too_fast"),
        ([b""] * 14, 2, "too_many_messages"),
        ([bytes(12_000)], 2, "too_many_messages"),
    ],
    ids=["audio", "many", "large"],
)
async def test_a_flood_ends_that_call_alone(messages, per_second, reason):
    async with serving(limits=ServerLimits(messages_per_second=per_second)) as site:
        polite, rude = await site.call(), await site.call()
        for message in messages:
            await rude.ws.send_bytes(message)
        assert await rude.until_closed() == 1008
        assert rude.events[-1]["reason"] == reason
        assert await polite.ask() == "Fine."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "each"),
    [(b"", b"\x89\x80mask"), (b"\x02\x80mask", b"\x00\x80mask")],
    ids=["pings", "fragments"],
)
async def test_a_flood_of_frames_that_make_no_message_is_cut_off(first, each):
    async with serving() as site:
        polite = await site.call()
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(site.url).port)
        writer.write(
            b"GET /ws HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        )
        assert b" 101 " in await reader.readline()
        writer.write(first + each * 200_000)
        await site.until_calls(1)
        writer.transport.abort()
        assert await polite.ask() == "Fine."


@pytest.mark.slow
@pytest.mark.parametrize("own_server", [True, False])
async def test_an_oversized_message_ends_the_call_whichever_server_carries_it(own_server):
    limits = ServerLimits(message_bytes=1000, resume_seconds=3600)
    start = serving(limits=limits) if own_server else hosting(asgi_app(make_app(), limits=limits))
    async with start as site:
        caller = await site.call(protocols=["voiceagents"])
        await caller.ws.send_bytes(bytes(1000))
        assert await caller.ask() == "Fine."
        await caller.ws.send_bytes(bytes(1002))
        assert await caller.until_closed() == 1009
        await site.until_calls(0)


@pytest.mark.slow
async def test_typing_too_much_or_too_fast_loses_those_messages_but_not_the_call():
    async with serving(limits=ServerLimits(typed_characters=10, typed_per_minute=0.01)) as site:
        caller = await site.call()
        await caller.type("Much too long.")
        assert (await caller.until("refused"))["reason"] == "text_too_long"
        for number in range(11):
            await caller.type(str(number))
        await caller.until("user_message", text="9")
        await caller.until("agent_message", interrupted=False)
        assert [e["reason"] for e in caller.of("refused")] == ["text_too_long", "typing_too_fast"]
        assert caller.of("user_message")[-1]["text"] == "9"


@pytest.mark.slow
async def test_a_call_ends_at_its_time_limit_and_says_so():
    async with serving(limits=ServerLimits(call_seconds=1.5)) as site:
        caller = await site.call()
        assert await caller.until_closed() == 1008
        assert "time limit" in caller.close_reason
        assert caller.of("closed")[0]["reason"] == "time_limit"


async def test_a_caller_who_never_reads_is_dropped_while_another_is_served():
    app = make_app(Agent(greeting="A very long greeting."), tts=ToneTTS(60))
    server = asgi_app(app, limits=ServerLimits(unsent_bytes=20_000))
    stuck, healthy = FakeSocket(), FakeSocket()
    stuck.reads = False
    other = asyncio.create_task(healthy.run(server))
    await stuck.run(server)
    assert server.calls == 1
    assert sum(len(message.get("bytes", b"")) for message in healthy.sent) > 20_000
    healthy.hang_up()
    await other


@pytest.mark.slow
async def test_a_factory_that_fails_or_hangs_ends_only_its_own_call(caplog):
    async def factory(call):
        if "fail" in call.metadata["query"]:
            raise RuntimeError("private-detail")
        if "hang" in call.metadata["query"]:
            await asyncio.Event().wait()
        return Agent()

    async with serving(make_app(factory), limits=ServerLimits(setup_seconds=1.5)) as site:
        fine = await site.call()
        failed, hung = await site.call("/ws?fail=1"), await site.call("/ws?hang=1")
        assert (await failed.until_closed(), await hung.until_closed()) == (1011, 1011)
        assert [each.events[-1]["reason"] for each in (failed, hung)] == ["failed", "slow_setup"]
        assert await fine.ask() == "Fine."
    assert "private-detail" in caplog.text
    assert "private-detail" not in str(failed.events) + failed.close_reason


@pytest.mark.slow
async def test_hanging_up_on_a_slow_factory_frees_the_line():
    async def factory(call):
        await asyncio.Event().wait()

    async with serving(make_app(factory), limits=ServerLimits(setup_seconds=3600)) as site:
        await (await site.call()).ws.close()
        await site.until_calls(0)
