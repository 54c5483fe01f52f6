"""The LLMs by name, each against a stand-in for its vendor."""

import asyncio
import itertools
import json
import traceback
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.support.openai_server import DONE, Answer, OpenAIServer, Step, delta, event, returns
from tests.support.vendor_servers import SERVERS, UNSIGNED, Turn, named_events
from voiceagents import (
    Agent,
    ChatContext,
    ChatMessage,
    ChatRequest,
    ConfigError,
    Fallback,
    ModelError,
    Progress,
    TokenUsage,
    ToolCall,
    ToolResult,
    ToolSpec,
    Truncated,
    tool,
)
from voiceagents.models.registry import create
from voiceagents.testing import Simulation
from voiceagents.testing.conformance.models import check_llm
from voiceagents_plugins import openai
from voiceagents_plugins.openai import vendors
from voiceagents_plugins.openai.address import Address

pytestmark = pytest.mark.slow

WEATHER = (ToolSpec("weather", "Look it up.", {"type": "object", "properties": {}}),)
QUESTION = ChatMessage("user", "What is the weather?")
NAMED = ["anthropic", "azure:voice-prod", "gemini", "groq", "ollama", "openrouter"]
RULES = "Be kind to every caller. " * 200


@pytest.fixture
def serve(monkeypatch):
    """Starts the stand-in for a name. Until then, each vendor's address is a closed local port."""
    monkeypatch.delenv("GOOGLE_API_KEY", raising=False)
    for kind in SERVERS.values():
        monkeypatch.setenv(kind.variables[0], "http://127.0.0.1:1")
        monkeypatch.delenv(kind.variables[1], raising=False)
    started = {}

    def start(name):
        if (vendor := name.partition(":")[0]) not in started:
            started[vendor] = stack.enter_context(SERVERS[vendor]())
            for variable, value in started[vendor].env.items():
                monkeypatch.setenv(variable, value)
        return started[vendor]

    with ExitStack() as stack:
        yield start


async def ask(llm, *chat, tools=WEATHER, **settings):
    llm = create("llm", llm) if isinstance(llm, str) else llm
    request = ChatRequest(ChatContext(chat or [ChatMessage("user", "Hi.")]), tools, **settings)
    return [output async for output in llm.generate(request) if output != Progress()]


async def step(llm, *chat):
    """The chat, followed by the model's call and a result for it."""
    call, _ = await ask(llm, *chat)
    return [*chat, call, ToolResult(call.id, call.name, "Snow.")]


def effort_of(body):
    nested = (body.get(name, {}) for name in ("reasoning", "output_config", "thinking"))
    return body.get("reasoning_effort") or next(
        (min(each.values()) for each in nested if each), None
    )


@pytest.mark.parametrize(
    "name",
    [
        *NAMED,
        *("openai", "openai:gpt-6.1-sol", "azure:smart", "anthropic:claude-opus-5-6"),
        *("openrouter:google/gemini-3.8-flash", "openrouter:anthropic/claude-haiku-4.5"),
    ],
)
async def test_each_conforms(serve, name):
    serve(name)
    await check_llm(name)


@pytest.mark.parametrize(
    ("name", "effort"),
    {
        "openai:gpt-6-luna": "none",
        "openai:gpt-6.1-sol": "low",
        "openai:gpt-6.3-astra": "low",
        "anthropic:claude-sonnet-5": "disabled",
        "anthropic:claude-sonnet-5-5": "between_tools",
        "anthropic:claude-haiku-5-5": "low",
        "azure:voice-prod": "none",
        "gemini": "minimal",
        "gemini:gemini-3.8-flash": "low",
        "groq": "low",
        "groq:qwen/qwen3.8-27b": "none",
        "ollama": "none",
        "openrouter": "none",
    }.items(),
)
async def test_a_known_model_is_asked_for_its_lowest_effort_and_refuses_nothing(
    serve, name, effort
):
    server = serve(name)
    await ask(name, temperature=0.5, top_p=0.9, top_k=5, max_tokens=9, parallel_tool_calls=False)
    assert [effort_of(body) for body in server.posts] == [effort]


@pytest.mark.parametrize(
    ("name", "effort"),
    {
        "anthropic:claude-sonnet-5-6": "low",
        "azure:smart": "low",
        "azure:gpt-6-old": None,
        "gemini:gemini-4-flash": "low",
        "groq:llama-3.3-70b-versatile": None,
        "openrouter:minimax/minimax-m3": "low",
    }.items(),
)
async def test_what_another_model_takes_is_found_before_the_first_call(serve, name, effort):
    server, llm = serve(name), create("llm", name)
    await llm.load()
    refused = len(server.refusals)
    assert "It snows." in await ask(llm, ChatMessage("system", RULES), max_tokens=50)
    assert effort_of(server.posts[-1]) == effort and len(server.refusals) == refused > 0


async def test_behind_a_gateway_the_first_request_finds_it_for_the_others(serve):
    server, llm = serve("openai"), openai.LLM("gpt-6.2-sol")
    await asyncio.gather(ask(llm), ask(llm))
    server.requests.clear()
    assert "It snows." in await ask(llm)
    assert [request.path for request in server.requests] == ["/v1/responses"]


async def test_a_gateway_with_no_responses_api_is_asked_for_chat_completions():
    with OpenAIServer() as gateway:
        assert await ask(openai.LLM("gpt-6.1-sol", base_url=gateway.url)) == ["Hello", " there."]


async def test_an_effort_that_the_user_gave_is_never_changed(serve):
    serve("gemini")
    with pytest.raises(ModelError, match="level none is not supported"):
        await openai.gemini(reasoning_effort="none").load()


async def test_claude_keeps_the_temperature_when_it_cannot_have_top_p_too(serve, caplog):
    server, llm = serve("anthropic"), openai.anthropic()
    for _ in range(2):
        await ask(llm, temperature=0.2, top_p=0.9)
    assert server.posts[-1]["temperature"] == 0.2 and len(server.refusals) == 1
    assert caplog.text.count("does not take top_p") == 1


async def test_a_deprecated_temperature_and_the_other_name_of_the_limit_are_understood(serve):
    serve("anthropic")
    assert "It snows." in await ask("anthropic:my-alias", temperature=0.2)
    server = serve("openai")
    await ask("openai:my-alias", max_tokens=50)
    assert server.posts[-1]["max_completion_tokens"] == 50


async def test_a_model_that_ollama_has_no_room_for_fails_loading(serve):
    server = serve("ollama")
    server.chat += [server.error("model requires more system memory", 500)] * 2
    with pytest.raises(ModelError, match="smaller model"):
        await openai.ollama().load()


async def test_a_model_that_takes_no_tools_is_known_as_such_after_loading(serve):
    serve("ollama")
    await (llm := openai.ollama("gemma3")).load()
    assert not llm.supports_tools


@pytest.mark.parametrize(
    "said",
    [
        "`max_tokens` must be greater than `thinking.budget_tokens`.",
        "Tool 'book' not found in provided tools",
    ],
)
async def test_a_refusal_that_only_the_trial_meets_lets_the_app_start(serve, caplog, said):
    server, llm = serve("anthropic"), openai.anthropic()
    server.chat.append(server.error(said, 400))
    await llm.load()
    assert said[:20] in caplog.text and "It snows." in await ask(llm)


async def test_an_openai_model_that_takes_no_tools_still_loads(serve):
    server, llm = serve("azure"), openai.azure("voice-prod")
    server.chat.append(server.error("tools is not supported in this model.", 404))
    await llm.load()
    assert not llm.supports_tools


async def test_a_model_that_is_made_for_each_call_is_tried_only_once(serve):
    server = serve("gemini")
    await openai.gemini("gemini-4-flash").load()
    asked = len(server.posts)
    await (llm := openai.gemini("gemini-4-flash")).load()
    await ask(llm)
    assert len(server.posts) == asked + 1
    await openai.gemini().load()
    assert len(server.posts) == asked + 2


async def test_claudes_writes_to_the_cache_are_counted(serve):
    serve("anthropic")
    *_, usage = await ask("anthropic", ChatMessage("system", RULES), ChatMessage("user", "Hi."))
    assert usage.cache_write_tokens == usage.input_tokens - 1 > 1000


async def test_no_vendor_sees_what_belongs_to_another(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "of-openai")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: of-openai")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: of-anthropic")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "of-nobody")
    servers = {name: serve(name) for name in ("openai", *NAMED)}
    for name in servers:
        await ask(name)
    for name, server in servers.items():
        (request,) = server.requests
        owners = {v.rpartition("of-")[2].lower() for v in request.headers.values() if "of-" in v}
        assert owners == {name.partition(":")[0]}


@pytest.mark.parametrize("name", [name for name in NAMED if name != "ollama"])
async def test_without_its_own_key_a_vendor_is_not_contacted(serve, monkeypatch, name):
    serve("openai")
    server = serve(name)
    monkeypatch.delenv(variable := server.variables[1])
    with pytest.raises(ModelError, match=f"needs an API key.*{variable}"):
        await create("llm", name).load()
    assert not server.requests


@pytest.mark.parametrize("name", NAMED)
async def test_a_wrong_key_fails_loading_with_its_variable_and_is_not_shown(
    serve, monkeypatch, name
):
    wrong = "wrong-" + "9876543210"
    monkeypatch.setenv(variable := serve(name).variables[1], wrong)
    with pytest.raises(ModelError, match=f"Set {variable}.* to a valid key") as caught:
        await create("llm", name).load()
    assert wrong not in "".join(traceback.format_exception(caught.value))


async def test_anthropics_credentials_stay_with_the_environments_server(serve, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: secret")
    home = serve("anthropic")
    with SERVERS["anthropic"]() as other:
        with pytest.raises(ModelError, match="goes only to ANTHROPIC_BASE_URL"):
            await ask(openai.anthropic(base_url=other.url))
        home.chat.append(Answer([b""], "text/plain", 307, {"Location": f"{other.url}/messages"}))
        with pytest.raises(ModelError, match="307"):
            await ask("anthropic")
        await ask(openai.anthropic(base_url=other.url, api_key=other.api_key))
    assert ["x-gateway" in request.headers for request in other.requests] == [False]


@pytest.mark.parametrize(
    ("vendor", "given", "url"),
    [
        (vendors.OLLAMA, "", "http://127.0.0.1:11434/v1"),
        (vendors.OLLAMA, "0.0.0.0", "http://127.0.0.1:11434/v1"),
        (vendors.OLLAMA, ":8000", "http://127.0.0.1:8000/v1"),
        (vendors.OLLAMA, "[::1]", "http://[::1]:11434/v1"),
        (vendors.OLLAMA, "https://gpu.example/llm/", "https://gpu.example/llm/v1"),
        (vendors.GROQ, "", "https://api.groq.com/openai/v1"),
        (vendors.ANTHROPIC, "https://a.example/v1/", "https://a.example/v1"),
        (vendors.GEMINI, "https://g.example/v1beta/openai/", "https://g.example/v1beta/openai"),
        (vendors.AZURE, "https://a.example/", "https://a.example/openai/v1"),
        (
            vendors.AZURE,
            "https://a.example/openai/deployments/d/chat/completions?api-version=2025-01-01",
            "https://a.example/openai/v1",
        ),
    ],
)
def test_an_address_may_be_written_as_the_vendors_tools_take_it(monkeypatch, vendor, given, url):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    monkeypatch.setenv(vendor.url_variable, given)
    assert Address.resolve(None, None, vendor).url == url


async def test_azure_asks_for_its_deployment_and_endpoint(monkeypatch):
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT", raising=False)
    with pytest.raises(ConfigError, match="azure:NAME"):
        openai.azure()
    with pytest.raises(ModelError, match="AZURE_OPENAI_ENDPOINT"):
        await openai.azure("voice-prod").load()


def test_the_provider_is_whoever_bills(serve):
    names = [create("llm", name).provider for name in ("openai", "groq", "azure:d")]
    assert names == ["127.0.0.1", "groq", "azure"]


@pytest.mark.parametrize(
    ("name", "status", "said", "code", "cure"),
    [
        ("anthropic", 400, "Your credit balance is too low", "invalid_request_error", "Add credit"),
        ("anthropic", 404, "model: claude", "not_found_error", "written like"),
        ("azure:voice-prod", 404, "No such deployment", "DeploymentNotFound", "your deployment"),
        ("azure:voice-prod", 400, "The prompt was filtered", "content_filter", "content filter"),
        ("gemini", 400, "User location is not supported", "FAILED_PRECONDITION", "region"),
        ("groq", 400, "The model is gone", "model_decommissioned", "serves today"),
        ("ollama", 404, "model 'absent' not found", None, "ollama pull"),
        ("openrouter", 402, "Insufficient credits", None, "Add credit"),
    ],
)
async def test_a_lasting_error_fails_loading_with_its_cure(serve, name, status, said, code, cure):
    server = serve(name)
    server.chat.append(server.error(said, status, code=code))
    with pytest.raises(ModelError, match=f"{status}: {said}.*{cure}"):
        await create("llm", name).load()


@pytest.mark.parametrize(
    ("name", "status", "said", "code", "cure"),
    [
        ("anthropic", 529, "Overloaded", "overloaded_error", "Fallback"),
        ("anthropic", 429, "Too many tokens a minute", "rate_limit_error", "rate limits"),
        ("azure:voice-prod", 429, "Over the token rate limit", "429", "quota"),
        ("gemini", 429, "You exceeded your quota", "RESOURCE_EXHAUSTED", "AI Studio"),
        ("groq", 413, "Request too large for model", "rate_limit_exceeded", "tokens a minute"),
    ],
)
async def test_a_limit_lets_the_app_start_and_is_explained(serve, name, status, said, code, cure):
    server, llm = serve(name), create("llm", name)
    server.chat += [server.error(said, status, code=code)] * (2 if status == 413 else 4)
    await llm.load()
    with pytest.raises(ModelError, match=f"{status}: {said}.*{cure}"):
        await ask(llm)


async def test_openrouter_shows_the_cause_that_its_provider_gave(serve):
    raw = json.dumps({"error": {"message": "prompt is too long"}})
    failure = {"code": 400, "message": "Provider returned error", "metadata": {"raw": raw}}
    serve("openrouter").chat += [
        returns({"error": failure}, 400),
        Answer([event({"error": failure})]),
    ]
    for _ in range(2):
        with pytest.raises(ModelError, match=r"400: Provider returned error: prompt is.*Shorten"):
            await ask("openrouter")


@pytest.mark.parametrize("name", NAMED)
async def test_an_empty_reply_is_no_error_and_a_cut_one_is_reported(serve, name):
    server = serve(name)
    server.chat += [server.empty(), server.cut()]
    empty, cut = [[o for o in await ask(name) if not isinstance(o, TokenUsage)] for _ in range(2)]
    assert (empty, cut) == ([], ["It", Truncated()])


async def test_the_responses_api_may_end_empty_cut_filtered_or_failed(serve):
    server, llm = serve("openai"), openai.LLM("gpt-6.1-sol")
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    server.chat += [server.response(Turn()), server.response(Turn(tool="weather"), **cut)]
    assert await ask(llm) == [TokenUsage(9, 2)]
    call, _, last = await ask(llm)
    assert (call.arguments, last) == ('{"city": "Oslo"', Truncated())
    filtered = cut | {"incomplete_details": {"reason": "content_filter"}}
    failed = {"status": "failed", "error": {"code": "server_error", "message": "It broke"}}
    for answer, message in (
        (server.response(Turn(), **cut), "before it said anything"),
        (server.response(Turn(tool="weather"), **filtered), "content filter"),
        (server.response(Turn(), **failed), "It broke"),
        (named_events({"type": "error", "message": "No room"}), "No room"),
        (Answer(server.response(Turn(tool="weather")).parts[:-1]), "ended before"),
    ):
        server.chat.append(answer)
        with pytest.raises(ModelError, match=message):
            await ask(llm)


async def test_claude_may_refuse_stall_or_drop_the_line_and_closing_hangs_up(serve):
    server, llm = serve("anthropic"), openai.anthropic(timeout=0.3)
    begun = server.message(Turn("It")).parts[:4]
    for answer, message in (
        (server.message(Turn(), stop="refusal"), "content filter"),
        (Answer([*begun, Step.DROP]), "Lost the connection"),
        (Answer([*begun, Step.STALL]), "nothing for"),
    ):
        server.chat.append(answer)
        with pytest.raises(ModelError, match=message):
            await ask(llm)
    server.chat.append(Answer([*begun, Step.STALL]))
    reply = llm.generate(ChatRequest(ChatContext()))
    assert await anext(reply) == "It"
    await reply.aclose()
    assert await asyncio.to_thread(server.requests[-1].abandoned.wait, 5)


async def test_claude_is_asked_on_the_connection_that_loading_opened(serve):
    server, llm = serve("anthropic"), openai.anthropic()
    await llm.load()
    await ask(llm)
    assert len({request.port for request in server.requests}) == 1


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("anthropic", named_events({"type": "error", "error": {"type": "overloaded_error"}})),
        ("gemini", Answer([delta("function_call_filter: MALFORMED_FUNCTION_CALL"), DONE])),
        ("groq", Answer([event({"choices": [], "x_groq": {"error": "tool_use_failed"}})])),
    ],
)
async def test_a_reply_that_fails_by_chance_before_a_word_is_asked_for_once_more(serve, name, bad):
    serve(name).chat += [bad] * 3
    with pytest.raises(ModelError):
        await ask(name)
    assert "It snows." in await ask(name)


async def test_usage_is_found_where_each_vendor_puts_it(serve):
    for name, written in {"gemini": 7, "groq": 2, "anthropic": 2}.items():
        serve(name)
        *_, usage = await ask(name, ChatMessage("user", "word" * 50))
        assert replace(usage, cache_write_tokens=0) == TokenUsage(50, written, 0)


CACHING = [
    *("openai", "openai:gpt-6.1-sol", "azure:voice-prod", "anthropic"),
    "openrouter:anthropic/claude-haiku-4.5",
]


@pytest.mark.parametrize("name", CACHING)
async def test_the_cache_serves_turns_with_guidance_and_tools_and_the_next_call(serve, name):
    serve(name)
    await (llm := create("llm", name)).load()
    chat, cached = [ChatMessage("system", f"{RULES}\n\nIt is 10:00.")], []
    for turn in range(5):
        chat.append(ChatMessage("user", "word" * 100))
        guidance = ChatMessage("system", f"Fact {turn}.")
        *_, usage = await ask(llm, *chat, guidance, fixed_prompt=RULES)
        cached.append(usage.cached_tokens)
        for call in (ToolCall("weather"), ToolCall("weather")):
            chat += [call, ToolResult(call.id, call.name, "Snow.")]
        chat.append(ChatMessage("assistant", "Yes."))
    assert cached[0] == 0 and cached[1] >= len(RULES) // 4
    assert all(later > earlier + 100 for earlier, later in itertools.pairwise(cached[1:]))
    later = ChatMessage("system", f"{RULES}\n\nIt is 10:07.")
    *_, usage = await ask(llm, later, ChatMessage("user", "Hello?"), fixed_prompt=RULES)
    assert usage.cached_tokens == len(RULES) // 4


async def test_a_second_call_of_an_app_reads_the_instructions_from_the_cache(serve):
    server = serve("anthropic")
    for zone in ("Europe/Oslo", "Asia/Tokyo"):
        agent = Agent(instructions=RULES)
        async with Simulation(agent, llm="anthropic", tts=None, timezone=zone) as call:
            call.send("When?")
            await call.until_done()
    first, second = (
        body["system"] for body in server.posts if "system" in body and "When?" in str(body)
    )
    assert first[0] == second[0] and first[1] != second[1]
    assert RULES.strip() in first[0]["text"] and "cache_control" in first[0]


async def test_an_older_model_is_sent_no_breakpoint(serve):
    server = serve("openai")
    await ask("openai:gpt-5.5", ChatMessage("system", RULES))
    assert not server.refusals


SIGNING = {
    "gemini": '"signed"',
    "openrouter:google/gemini-3.8-flash": '"text": "Let me see.", "signature": "signed"',
    "anthropic:claude-haiku-5-5": '"thinking": "Hm."',
    "openai:gpt-6.1-sol": '"encrypted_content": "http',
}


@pytest.mark.parametrize(("name", "signed"), SIGNING.items())
async def test_a_model_gets_its_own_reasoning_back_with_a_tools_result(serve, name, signed):
    server = serve(name)
    await ask(name, *await step(name, ChatMessage("system", "Host."), QUESTION))
    sent = json.dumps(server.posts[-1])
    assert signed in sent and UNSIGNED not in sent and not server.refusals


async def test_any_model_can_take_over_from_any_other_in_mid_turn(serve):
    names = [*SIGNING, "openai:gpt-6-luna", "azure:smart", "groq", "openrouter:google/gemini-3-pro"]
    servers = [serve(name) for name in names]
    models = [create("llm", name) for name in names]
    for llm in models:
        await llm.load()
        await ask(llm)
    for server in servers:
        server.refusals.clear()
    models.remove(gateway := models[4])  # a server of unknown kind gets unknown fields
    odd = ToolCall("weather", id="functions.weather:" + "0" * 30)
    begun = [[QUESTION, odd, ToolResult(odd.id, odd.name, "", is_error=True)]]
    assert "It snows." in await ask(gateway, *begun[0])
    for chat in begun + [await step(llm, QUESTION) for llm in models]:
        for llm in models:
            assert "It snows." in await ask(llm, *chat)
    assert not any(server.refusals for server in servers)


async def test_claude_goes_on_after_the_prompt_that_it_thought_about_has_changed(serve):
    server, llm = serve("anthropic"), openai.anthropic("claude-haiku-5-5")
    host, *rest = await step(llm, ChatMessage("system", "Host."), QUESTION)
    assert "It snows." in await ask(llm, replace(host, text="Cashier."), *rest)
    assert not server.refusals
    assert "It snows." in await ask(llm, host, *rest, ChatMessage("system", "Be brief."))
    assert len(server.refusals) == 1


async def test_a_call_goes_on_when_its_vendor_fails_between_a_tool_and_the_answer(serve):
    first, second, asked = serve("anthropic"), serve("gemini"), []

    @tool
    async def weather(city: str) -> str:
        """Look it up."""
        asked.append(city)
        first.chat += [first.error("Overloaded", 529, "overloaded_error")] * 2
        return "Snow."

    llm = Fallback(["anthropic:claude-haiku-5-5", "gemini"], hedge_after=None)
    async with Simulation(Agent(tools=[weather]), llm=llm, tts=None) as call:
        call.send(QUESTION.text)
        await call.until_done()
    assert (asked, call.transcript[-1]) == (["Oslo"], ("assistant", "It snows."))
    assert not second.refusals
