"""The worker's connection, against a dispatcher that never answers."""

import asyncio

import pytest
from livekit.protocol import agent
from websockets.asyncio.server import serve

from tests.support.waiting import eventually
from voiceagents_plugins.livekit import Server, dispatcher


@pytest.mark.slow
async def test_a_hosted_worker_names_itself_and_tries_again_when_it_is_not_answered(monkeypatch):
    monkeypatch.setenv("LIVEKIT_WORKER_TOKEN", "a&b")
    monkeypatch.setenv("LIVEKIT_AGENT_DEPLOYMENT", "staging")
    monkeypatch.setattr(dispatcher, "CONNECT_TIMEOUT", 0.3)
    monkeypatch.setattr(dispatcher, "FIRST_RETRY", 0.01)
    seen = []

    async def ignore(socket):
        async for message in socket:
            deployment = agent.WorkerMessage.FromString(message).register.deployment
            seen.append((socket.request.path, deployment))

    async with serve(ignore, "127.0.0.1", 0) as silent:
        server = Server(f"ws://127.0.0.1:{silent.sockets[0].getsockname()[1]}", "key", "s" * 32)
        running = asyncio.create_task(dispatcher.Dispatcher(server, "desk", print).run())
        await eventually(lambda: len(seen) >= 2)
        running.cancel()
        await asyncio.wait([running])
    assert seen[0] == ("/agent?worker_token=a%26b", "staging")


async def test_a_proxy_is_used_unless_the_server_is_exempt(monkeypatch):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")
    for exempt, proxy in (("other.test", "http://127.0.0.1:9"), ("rooms.test", None)):
        monkeypatch.setenv("no_proxy", exempt)
        async with await Server("wss://rooms.test", "key", "secret").http() as http:
            assert http._default_proxy == proxy
