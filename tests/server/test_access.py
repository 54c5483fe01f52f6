import json
import logging
import re

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.support.waiting import eventually
from tests.support.web import TOKEN, FakeSocket, hosting, make_app, serving
from voiceagents import Agent, CallDetails, ConfigError, ServerLimits, asgi_app, serve, tool
from voiceagents.testing import call_tool

BEARER = {"Authorization": f"Bearer {TOKEN}"}
DEVELOPER = "a-developer-key-for-tests"
PUBLIC = "https://voice.example"


async def admitted(socket, **options):
    socket.hang_up()
    await socket.run(asgi_app(make_app(), **options))
    return socket.sent[0]["type"] == "websocket.accept"


async def test_listening_off_loopback_without_a_token_is_an_error():
    with pytest.raises(ConfigError, match="VOICEAGENTS_TOKEN"):
        await serve(make_app(), host="0.0.0.0")


@pytest.mark.parametrize(
    "options",
    [
        {"signing_key": "short"},
        {"developer_key": "short"},
        {"token": TOKEN * 2, "signing_key": TOKEN * 2},
        {"token": TOKEN, "developer_key": TOKEN},
        {"token": "short"},
        {"origins": ["*"]},
        {"origins": PUBLIC},
        {"public_url": "voice.example"},
    ],
)
def test_settings_that_would_not_protect_are_errors(options):
    with pytest.raises(ConfigError):
        asgi_app(make_app(), **options)


@pytest.mark.parametrize(
    ("client", "headers", "welcome"),
    [
        ("127.0.0.1", {}, True),
        ("::1", {"host": "[::1]:8000"}, True),
        ("::ffff:127.0.0.1", {"host": "localhost"}, True),
        ("192.0.2.7", {}, False),
        ("127.0.0.1", {"host": "192.0.2.1"}, False),
        ("127.0.0.1", {"X-Forwarded-For": "127.0.0.1"}, False),
        ("127.0.0.1", {"Forwarded": "for=192.0.2.7"}, False),
        ("127.0.0.1", {"host": "rebound.example", "origin": "http://rebound.example"}, False),
        ("127.0.0.1", {"host": "rebound.example@localhost"}, False),
        ("127.0.0.1", {"host": "[::1"}, False),
        ("127.0.0.1", {"host": ""}, False),
        ("127.0.0.1", {"origin": "http://127.0.0.1:8000"}, True),
        ("127.0.0.1", {"origin": "http://127.0.0.1:3000"}, False),
        ("127.0.0.1", {"origin": "https://other.example"}, False),
        ("127.0.0.1", {"origin": "null"}, False),
        ("127.0.0.1", {"origin": ""}, False),
    ],
)
async def test_with_no_token_only_this_machine_and_our_own_page_may_call(client, headers, welcome):
    assert await admitted(FakeSocket(client=client, headers=headers)) == welcome


@pytest.mark.parametrize(
    ("headers", "welcome"),
    [
        ({}, True),
        ({"origin": PUBLIC}, True),
        ({"origin": "https://shop.example"}, True),
        ({"host": "127.0.0.1:8000", "origin": PUBLIC}, True),
        ({"origin": "http://voice.example"}, False),
        ({"origin": "https://voice.example.other.example"}, False),
        ({"host": "other.example"}, False),
        ({"Authorization": "Bearer wrong-é"}, False),
        ({"Authorization": ""}, False),
    ],
)
async def test_behind_a_proxy_the_token_host_and_origin_must_all_be_right(headers, welcome):
    socket = FakeSocket(client="192.0.2.7", headers={"host": "voice.example"} | BEARER | headers)
    options = {"public_url": PUBLIC + "/voice", "origins": ["https://Shop.example:443/"]}
    assert await admitted(socket, token=TOKEN, **options) == welcome


async def test_a_public_url_means_that_loopback_may_be_a_proxy_and_is_not_trusted():
    assert not await admitted(FakeSocket(), public_url=PUBLIC)


@pytest.mark.slow
async def test_a_token_is_needed_on_loopback_too_and_reaches_no_log_or_page(monkeypatch, caplog):
    monkeypatch.setenv("VOICEAGENTS_TOKEN", TOKEN)
    caplog.set_level(logging.DEBUG)
    async with serving() as site:
        assert await site.status_of_call() == 401
        assert await site.status_of_call(f"/ws?token={TOKEN}") == 401
        assert await site.status_of_call(headers=BEARER) == 101
        page = await site.call(protocols=["voiceagents", f"token.{TOKEN.encode().hex()}"])
        assert await page.ask() == "Fine."
        assert page.ws.protocol == "voiceagents"
        shown = await (await site.http.get(site.url)).text()
    assert "access token" in caplog.text
    for secret in (TOKEN, TOKEN.encode().hex(), page.of("resumable")[0]["key"]):
        assert secret not in caplog.text + shown


@pytest.mark.slow
async def test_the_page_is_refused_under_another_name_but_health_is_not():
    async with serving() as site:
        foreign = {"Host": "rebound.example"}
        assert (await site.http.get(site.url, headers=foreign)).status == 403
        assert (await site.http.get(site.url + "/healthz", headers=foreign)).status == 200
        assert (await site.http.get(site.url + "/page/..%2Froutes.py")).status == 404


@pytest.mark.slow
async def test_an_apps_own_login_names_the_caller_and_guards_their_call():
    def authorize(request):
        return (user := request.cookies.get("user")) and CallDetails(caller=user)

    app = make_app(lambda call: Agent(greeting=f"Hello {call.caller}."))
    async with serving(app, authorize=authorize, limits=ServerLimits(resume_seconds=60)) as site:
        assert await site.status_of_call() == 403
        one, two = {"Cookie": "user=one"}, {"Cookie": "user=two"}
        assert await site.status_of_call(headers=one, origin="https://other.example") == 403
        caller = await site.call(headers=one, protocols=["voiceagents"])
        key = (await caller.until("resumable"))["key"]
        assert (await caller.until("agent_message"))["text"] == "Hello one."
        other = await site.call(headers=two, protocols=["voiceagents", f"resume.{key}"])
        assert (await other.until("refused"))["reason"] == "call_over"


API_KEY = "sk-made-up-for-this-test"
PRIVATE = ["private-argument", "private-result", "private-instructions", "private-error"]


def leaky_app():
    agent = Agent()

    @tool
    async def look_up(key: str) -> str:
        await agent.update_instructions("private-instructions")
        return "private-result"

    @tool
    async def crash() -> str:
        raise RuntimeError(f"private-error with {API_KEY}")

    agent.tools = [look_up, crash]
    calls = [call_tool("look_up", key="private-argument"), call_tool("crash")]
    return make_app(agent, {"": (calls, "Fine.")})


def mounted(app, **options):
    return hosting(Starlette(routes=[Mount("/voice", asgi_app(app, **options))]), "/voice")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "options", "revealed"),
    [
        (serving, {}, []),
        (serving, {"token": TOKEN}, []),
        (serving, {"token": TOKEN, "developer_key": DEVELOPER}, PRIVATE),
        (serving, {"developer_key": "another-developers-key"}, []),
        (mounted, {}, []),
        (mounted, {"developer_key": DEVELOPER}, PRIVATE),
        (mounted, {"reveal": True}, PRIVATE),
    ],
)
async def test_only_the_developer_sees_errors_instructions_and_tool_data_and_nobody_sees_keys(
    start, options, revealed, monkeypatch
):
    monkeypatch.setenv("SOME_API_KEY", API_KEY)
    async with start(leaky_app(), **options) as site:
        await (caller := await site.call(headers=BEARER | {"X-Developer-Key": DEVELOPER})).ask()
    seen = json.dumps(caller.events)
    assert [word for word in [*PRIVATE, API_KEY] if word in seen] == revealed
    results = {event["name"]: event["is_error"] for event in caller.of("tool_result")}
    assert results == {"look_up": False, "crash": True}
    assert caller.of("error")


@pytest.mark.slow
async def test_the_link_that_serve_prints_proves_the_developer(caplog):
    caplog.set_level(logging.INFO)
    async with serving(leaky_app()) as site:
        key = (await eventually(lambda: re.search(r"Ready: \S+#developer=(\w+)", caplog.text)))[1]
        page = await site.call(protocols=["voiceagents", f"developer.{key.encode().hex()}"])
        await page.ask()
    assert "private-result" in json.dumps(page.events)


@pytest.mark.slow
async def test_a_developer_key_that_was_given_is_not_logged_even_on_this_machine(caplog):
    caplog.set_level(logging.INFO)
    async with serving(developer_key=DEVELOPER):
        await eventually(lambda: "Ready" in caplog.text)
    assert DEVELOPER not in caplog.text


@pytest.mark.slow
async def test_a_server_with_a_login_logs_no_key_and_shows_its_metrics_only_to_that_key(caplog):
    caplog.set_level(logging.INFO)
    async with serving(authorize=lambda request: CallDetails(), developer_key=DEVELOPER) as site:
        await eventually(lambda: "Ready" in caplog.text)
        assert (await site.http.get(site.url + "/metrics")).status == 403
        proof = {"Authorization": f"Bearer {DEVELOPER}"}
        assert (await site.http.get(site.url + "/metrics", headers=proof)).status == 200
    assert DEVELOPER not in caplog.text
