import asyncio
import time
from contextlib import asynccontextmanager

import jwt
import pytest

from tests.support.web import TOKEN, FakeSocket, make_app, serving
from voiceagents import Agent, CallDetails, ConfigError, asgi_app, call_token
from voiceagents.testing import on_virtual_time

KEY = "a-signing-key-for-tests-0123456789abcdef"


def signed(key=KEY, algorithm="HS256", lasts=60, **claims):
    """As another backend would make it. A claim of None is left out."""
    claims = {"aud": "voiceagents", "exp": int(time.time()) + lasts, "sub": "ann"} | claims
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, key, algorithm)


@asynccontextmanager
async def calling(server, token, *protocols):
    socket = FakeSocket(protocols=["voiceagents", f"token.{token.encode().hex()}", *protocols])
    call = asyncio.create_task(socket.run(server))
    await asyncio.sleep(1)
    yield socket
    socket.hang_up()
    await call


async def outcome(given, **options):
    """The call's details, or the reason for refusing it."""
    calls = []
    app = make_app(lambda call: calls.append(call) or Agent())
    async with calling(asgi_app(app, **{"signing_key": KEY} | options), given) as socket:
        return calls[0] if calls else socket.of("refused")[0]["reason"]


@on_virtual_time
async def test_a_token_names_the_caller_and_brings_metadata(monkeypatch):
    monkeypatch.setenv("VOICEAGENTS_SIGNING_KEY", KEY)
    details = await outcome(call_token("ann", metadata={"plan": "gold"}))
    assert (details.caller, details.metadata) == ("ann", {"query": {}, "plan": "gold"})
    assert (await outcome(call_token())).caller is None
    ahead = int(time.time()) + 30  # the backend's clock
    assert (await outcome(signed(iat=ahead, nbf=ahead))).caller == "ann"


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"lasts": -1}, "token_expired"),
        ({"lasts": 10**12}, "token_too_lasting"),
        ({"nbf": 10**10}, "bad_token"),
        ({"exp": None}, "bad_token"),
        ({"aud": "another-service"}, "bad_token"),
        ({"aud": None}, "bad_token"),
        ({"key": KEY[::-1]}, "bad_token"),
        ({"key": None, "algorithm": "none"}, "bad_token"),
        ({"sub": 7}, "bad_token"),
        ({"metadata": []}, "bad_token"),
    ],
)
@on_virtual_time
async def test_any_other_token_is_refused_even_on_this_machine(changes, reason):
    assert await outcome(signed(**changes)) == reason


@on_virtual_time
async def test_no_key_is_a_token_and_the_shared_token_signs_nothing():
    for given in ("", "é", KEY, signed(TOKEN * 2)):
        assert await outcome(given, token=TOKEN * 2) == "bad_token"


@on_virtual_time
async def test_the_shared_token_and_a_login_still_work_beside_a_signing_key():
    assert (await outcome(TOKEN, token=TOKEN)).caller is None
    login = {"authorize": lambda request: CallDetails(caller="bo")}
    assert (await outcome("", **login)).caller == "bo"
    assert (await outcome(signed(), **login)).caller == "ann"


@on_virtual_time
async def test_an_expired_token_can_go_on_with_its_own_call_and_with_no_other():
    server = asgi_app(make_app(), signing_key=KEY)
    async with calling(server, signed()) as first:
        resume = f"resume.{first.of('resumable')[0]['key']}"
        for token, key in [(signed(sub="bo"), resume), (signed(lasts=-1), "resume.0123")]:
            async with calling(server, token, key) as other:
                assert other.of("refused")[0]["reason"] == "call_over"
        async with calling(server, signed(lasts=-1), resume) as second:
            assert second.of("agent_state")


@pytest.mark.parametrize(
    "mistake",
    [{"signing_key": None}, {"seconds": 10**6}, {"caller": 7}, {"metadata": {"a": "b" * 3000}}],
)
def test_a_token_that_could_not_work_is_not_made(mistake):
    with pytest.raises(ConfigError):
        call_token(**{"signing_key": KEY} | mistake)


@pytest.mark.slow
async def test_the_largest_token_fits_in_a_handshake_and_opens_no_metrics():
    token = call_token(metadata={"a": "b" * 2100}, signing_key=KEY)
    async with serving(signing_key=KEY) as site:
        page = await site.call(protocols=["voiceagents", f"token.{token.encode().hex()}"])
        assert await page.ask() == "Fine."
        bearer = {"Authorization": f"Bearer {token}"}
        assert await site.status_of_call(headers=bearer) == 101
        assert (await site.http.get(site.url + "/metrics", headers=bearer)).status == 401
