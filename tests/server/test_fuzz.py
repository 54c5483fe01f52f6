import asyncio
import json
import logging
import random

import pytest

from tests.support import carrier
from tests.support.waiting import eventually
from tests.support.web import FakeSocket, make_app
from voiceagents import ServerLimits, asgi_app

ODD = [None, True, -1, 1e999, 10**400, "", "#", "\ud800", "é=", "A" * 999, [], [[]], {}, {"a": {}}]
RAW = ["[" * 50_000, '{"a":' * 9000, "9" * 9000, "\ufeff{}", "NaN", "\0", "\ud800", b"", b"{}"]
PROTOCOLS = {
    "/ws": [{"type": "text", "text": "Hello."}, {"type": "hush"}],
    "/twilio/stream": [
        carrier.CONNECTED,
        carrier.start(From="+15555550100", Direction="inbound"),
        carrier.media(bytes(160)),
        carrier.dtmf("1"),
        carrier.message("mark", name="other"),
    ],
}


def mutate(value, rng):
    if rng.random() < 0.15:
        return rng.choice(ODD)
    if isinstance(value, dict):
        return {key: mutate(each, rng) for key, each in value.items() if rng.random() > 0.05}
    return value


def garbage(samples, rng):
    text = json.dumps(mutate(rng.choice(samples), rng))
    cut = rng.randrange(len(text))
    spoiled = [text[:cut], text[:cut] + chr(rng.randrange(256)) + text[cut + 1 :], text.encode()]
    return rng.choice([text] * 6 + spoiled + [rng.choice(RAW), rng.randbytes(rng.randrange(99))])


@pytest.mark.parametrize("path", PROTOCOLS)
async def test_no_message_crashes_or_hangs_a_call(path, caplog):
    app = make_app()
    limits = ServerLimits(typed_per_minute=1e9, messages_per_second=1e9)
    server = asgi_app(app, twilio_auth_token=carrier.AUTH_TOKEN, limits=limits)
    requests = app.options["llm"].requests
    for seed in range(20):
        rng = random.Random(seed)
        socket = FakeSocket(path, headers=carrier.signed(f"wss://127.0.0.1:8000{path}"))
        call = asyncio.create_task(socket.run(server))
        for _ in range(300):
            socket.say(garbage(PROTOCOLS[path], rng))
        # The call still works afterwards.
        for last in [carrier.start(), *map(carrier.dtmf, "42#"), {"type": "text", "text": "42#"}]:
            socket.say(json.dumps(last))
        await eventually(lambda: any("42#" in each.chat.last_user_text for each in requests))
        socket.hang_up()
        await call
        requests.clear()
    assert server.calls == 0
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
