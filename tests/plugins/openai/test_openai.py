"""What the three models share: addresses, keys, loading, retries and connections."""

import asyncio
import subprocess
import sys
import threading
import traceback

import pytest

from tests.support.openai_server import (
    DONE,
    Answer,
    OpenAIServer,
    Step,
    delta,
    fails,
    returns,
    says,
    tone,
)
from tests.support.waiting import eventually
from voiceagents import AudioFrame, ChatContext, ChatRequest, ConfigError, ModelError
from voiceagents_plugins import openai
from voiceagents_plugins.openai.address import Address

KEY = "sk-test-0123456789"


@pytest.fixture
def server(monkeypatch):
    with OpenAIServer(KEY) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


async def ask(llm):
    return "".join([text async for text in llm.generate(ChatRequest(ChatContext()))])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (openai.LLM, "OPENAI_API_KEY"),
        (openai.STT, "OPENAI_API_KEY"),
        (openai.TTS, "01-06.*openai_realtime"),
    ],
)
async def test_with_nothing_set_loading_names_the_cure(monkeypatch, model, message):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr("voiceagents_plugins.openai.pool._build", lambda _: pytest.fail("dialled"))
    with pytest.raises(ModelError, match=message):
        await model().load()


async def test_the_environments_credentials_stay_with_the_environments_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "secret-org")
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "secret-admin")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: secret\nauthorization: secret")
    with OpenAIServer() as other:
        await ask(openai.LLM(base_url=other.url))
        await ask(openai.LLM(base_url=other.url, api_key="its-own"))
    assert [r.headers.get("authorization") for r in other.requests] == [None, "Bearer its-own"]
    assert "secret" not in str([r.headers for r in other.requests])
    await ask(openai.LLM(base_url=server.url + "/"))
    assert server.requests[0].headers["openai-organization"] == "secret-org"


@pytest.mark.parametrize("entry", ["127.0.0.1", "*", "127.0.0.0/8", "http://127.0.0.1"])
async def test_the_environments_proxy_is_used_unless_the_host_is_exempt(server, monkeypatch, entry):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with OpenAIServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        for exempt in ("::1,*.example,10.0.0.0/8,", f"a.example, {entry}"):
            monkeypatch.setenv("no_proxy", exempt)
            await ask(llm := openai.LLM())
            await llm.aclose()
    assert [r.headers["host"] for r in proxy.requests] == [server.url.split("/")[2]]
    assert len(server.requests) == 1


async def test_a_malformed_proxy_is_named_without_its_password(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", "http://ada:secret@127.0.0.1:port")
    with pytest.raises(ModelError, match="HTTPS_PROXY") as caught:
        await ask(openai.LLM())
    assert "secret" not in str(caught.value)


async def test_credentials_follow_a_redirect_only_within_their_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "secret-org")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "api-key: secret")
    with OpenAIServer() as other:
        for url in (server.url, other.url):
            moved = {"Location": f"{url}/chat/completions"}
            server.chat.append(Answer([b"Moved"], "text/plain", 307, moved))
        assert await ask(openai.LLM()) == "Hello there."
    private = {"authorization", "openai-organization", "api-key"}
    sent = [private & set(request.headers) for request in server.requests + other.requests]
    assert sent == [private, private, set()]


@pytest.mark.slow
async def test_a_password_in_the_address_takes_the_keys_place():
    with OpenAIServer() as gateway:
        await ask(openai.LLM(base_url=gateway.url.replace("//", "//ada:pw@"), api_key=KEY))
    assert gateway.requests[0].headers["authorization"] == "Basic YWRhOnB3"


async def test_nested_fields_of_an_upload_are_named_with_brackets(server):
    extra = {"chunking_strategy": {"type": "server_vad", "threshold": 0.5}, "diarize": False}
    await openai.STT(extra_body=extra).transcribe(AudioFrame(tone(0.5), 24_000))
    sent = server.requests[0].body
    assert (sent["chunking_strategy[threshold]"], sent["diarize"]) == ("0.5", "false")


async def test_a_rejected_key_fails_loading_and_is_never_shown(server):
    wrong = "sk-wrong-" + "9876543210"
    with pytest.raises(ModelError, match=r"401: Incorrect API key.*OPENAI_API_KEY") as caught:
        await openai.LLM(api_key=wrong).load()
    assert wrong not in "".join(traceback.format_exception(caught.value))


@pytest.mark.slow
async def test_an_unreachable_server_fails_loading():
    with OpenAIServer() as gone:
        pass
    with pytest.raises(ModelError, match=f"Cannot reach {gone.url}.*is running"):
        await openai.STT(base_url=gone.url).load()


@pytest.mark.parametrize("url", ["localhost:11434", "http://", "http://127.0.0.1:port/v1"])
async def test_a_malformed_address_is_explained(url):
    with pytest.raises(ModelError, match="not an http or https URL"):
        await openai.LLM(base_url=url).load()


async def test_a_key_pasted_with_stray_characters_is_explained(server):
    with pytest.raises(ModelError, match="characters"):
        await openai.LLM(api_key=f"“{KEY}”").load()


def test_a_timeout_must_be_positive():
    with pytest.raises(ConfigError, match="above 0"):
        openai.LLM(timeout=0)


@pytest.mark.parametrize(
    "listing",
    [
        fails(404, "Not found"),
        fails(403, "Forbidden"),
        fails(401, "You have insufficient permissions. Missing scopes: api.model.read"),
        returns({"data": None}),
        returns({"data": [{"id": "model.gguf", "owned_by": "llamacpp"}]}),
        returns({"data": [{"id": "qwen:latest", "owned_by": "library"}]}),
        Answer([b"OK"], "text/plain"),
    ],
)
async def test_loading_asks_once_for_the_list_and_does_not_need_it(server, listing):
    server.models.append(listing)
    llm = openai.LLM("qwen")
    await llm.load()
    await llm.load()
    assert [request.path for request in server.requests] == ["/v1/models"]


async def test_a_model_that_ollama_lacks_fails_loading_with_those_it_has(server):
    server.models.append(returns({"data": [{"id": "qwen3:4b", "owned_by": "library"}]}))
    with pytest.raises(ModelError, match=r"no model named 'qwen3:8b'.*qwen3:4b"):
        await openai.LLM("qwen3:8b").load()


async def test_all_three_models_use_the_connection_that_loading_opened(server):
    llm, stt, tts = openai.LLM(), openai.STT(), openai.TTS()
    await llm.load()
    for _ in range(2):
        await stt.transcribe(AudioFrame(tone(0.5), 24_000))
        await ask(llm)
        assert [frame async for frame in tts.synthesize("Hello.")]
    assert len({request.port for request in server.requests}) == 1


async def test_speech_that_overlaps_the_llms_stream_needs_no_new_connection(server):
    llm, tts = openai.LLM(), openai.TTS()
    await llm.load()
    await tts.load()
    warm = {request.port for request in server.requests}
    server.chat.append(Answer([delta(content="Hello."), Step.STALL]))
    reply = llm.generate(ChatRequest(ChatContext()))
    assert [frame async for frame in tts.synthesize(await anext(reply))]
    await reply.aclose()
    assert {request.port for request in server.requests} == warm


async def test_a_connection_lost_with_a_dropped_draft_is_replaced_ahead_of_need(
    server, monkeypatch
):
    monkeypatch.setattr(Address, "slow_to_connect", True)
    llm = openai.LLM()
    await llm.load()
    server.chat.append(Answer([delta(content="Hello."), Step.STALL]))
    reply = llm.generate(ChatRequest(ChatContext()))
    await anext(reply)
    await reply.aclose()
    await eventually(lambda: len(server.requests) == 4)
    await asyncio.sleep(0.1)
    warm = {request.port for request in server.requests[2:]}
    await ask(llm)
    assert server.requests[-1].port in warm
    await llm.aclose()


def test_a_loop_that_ends_in_mid_request_leaves_no_task_behind(server, monkeypatch):
    monkeypatch.setattr(Address, "slow_to_connect", True)
    llm, tasks = openai.LLM(), []

    async def leave():
        await llm.load()
        server.chat.append(Answer([delta(content="Hello."), Step.STALL]))
        tasks.append(asyncio.create_task(ask(llm)))
        await eventually(lambda: len(server.requests) == 2)
        return asyncio.get_running_loop()

    assert not asyncio.all_tasks(asyncio.run(leave()))
    asyncio.run(llm.aclose())


async def test_connections_close_with_their_last_model_which_can_be_used_again(server):
    llm, stt = openai.LLM(), openai.STT()
    await llm.load()
    await stt.load()
    await stt.aclose()
    await ask(llm)
    assert len({request.port for request in server.requests}) == 1
    await llm.aclose()
    await eventually(lambda: not server.connections)
    assert await ask(llm) == "Hello there."


async def test_closing_a_model_during_a_request_is_a_model_error(server):
    server.chat.append(Answer([Step.STALL]))
    llm = openai.LLM()
    asking = asyncio.create_task(ask(llm))
    await eventually(lambda: server.requests)
    await llm.aclose()
    with pytest.raises(ModelError, match="closed"):
        await asking


def test_a_model_serves_several_event_loops_in_turn_and_leaves_nothing_open(server):
    llm = openai.LLM()
    assert [asyncio.run(ask(llm)) for _ in range(2)] == ["Hello there."] * 2
    asyncio.run(eventually(lambda: not server.connections))


@pytest.mark.slow
def test_making_a_model_imports_no_http_library():
    code = "import sys, voiceagents_plugins.openai as o; o.LLM(); exit('aiohttp' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("blip", [fails(503, "Busy"), fails(429, "Slow"), Answer([Step.DROP])])
async def test_a_passing_failure_is_tried_once_more(server, blip):
    server.chat += [blip, says("Back."), blip, blip]
    llm = openai.LLM()
    assert await ask(llm) == "Back."
    with pytest.raises(ModelError):
        await ask(llm)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (fails(429, "Slow down.", retry_after="20"), "429: Slow down. Check"),
        (fails(429, "No credit", "insufficient_quota"), "No credit. Check"),
        (fails(400, "Context\ntoo long"), "400: Context too long. Change"),
        (returns({"error": "no such model"}, 404), "404: no such model. Check"),
        (returns([{"error": {"message": "In a list"}}], 400), "400: In a list"),
        (fails(501, "No audio input"), "501: No audio input. Use a server"),
        (returns({"detail": "Bad field"}, 422), "422: Bad field"),
        (Answer([b"<html>\n<h1>Denied</h1></html>"], "text/html", 403), "403: Denied. Check"),
    ],
)
async def test_a_lasting_failure_shows_the_servers_words_without_a_retry(server, answer, message):
    server.chat.append(answer)
    with pytest.raises(ModelError, match=message):
        await ask(openai.LLM())
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "parts", [[Step.STALL], [Step.PING], [delta(content="Five words"), Step.STALL]]
)
async def test_a_stall_ends_in_an_error_even_with_keep_alives(server, parts):
    server.chat.append(Answer(parts))
    with pytest.raises(ModelError, match=r"nothing for 0.3 s"):
        await ask(openai.LLM(timeout=0.3))


async def test_only_a_cold_model_is_given_longer(server):
    loaded = threading.Event()
    server.chat += [Answer([loaded, delta("stop", content="Up."), DONE]), Answer([Step.STALL])]
    llm = openai.LLM(timeout=0.3, cold_timeout=30)
    asking = asyncio.create_task(ask(llm))
    await eventually(lambda: server.requests)
    await asyncio.sleep(0.4)
    loaded.set()
    assert await asking == "Up."
    with pytest.raises(ModelError, match=r"nothing for 0.3 s"):
        await ask(llm)
