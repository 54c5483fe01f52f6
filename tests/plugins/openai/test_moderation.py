"""The moderation guardrail against a loopback server that answers with the SDK's own types."""

from contextlib import aclosing
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from openai.types import ModerationCreateResponse
from openai.types.moderation import Categories

from voiceagents import Agent, ConfigError, ModelError, TextTransport, Verdict, VoiceApp
from voiceagents.testing import ScriptedLLM
from voiceagents_plugins.openai import Moderation
from voiceagents_plugins.openai.moderation import CATEGORIES

KEY = "a-key-for-the-loopback"


@pytest.fixture
async def server():
    """It flags the categories that a text names, and gives the rest a score of 0.3."""

    async def moderate(request):
        if request.headers.get("Authorization") != f"Bearer {KEY}":
            return web.json_response({"error": {"message": "Incorrect API key"}}, status=401)
        body = await request.json()
        assert body.keys() == {"model", "input"}
        if server.answers:
            return server.answers.pop(0)
        flags = {name: name in body["input"].split() for name in CATEGORIES}
        result = {
            "flagged": any(flags.values()),
            "categories": flags,
            "category_scores": {name: 0.9 if flag else 0.3 for name, flag in flags.items()},
            "category_applied_input_types": {name: ["text"] for name in flags},
        }
        answer = ModerationCreateResponse(id="modr", model=body["model"], results=[result])
        return web.json_response(text=answer.model_dump_json(by_alias=True))

    app = web.Application()
    app.router.add_post("/v1/moderations", moderate)
    async with TestServer(app, host="127.0.0.1") as http:
        options = {"base_url": str(http.make_url("/v1")), "api_key": KEY}
        server = SimpleNamespace(answers=[], rail=lambda **more: Moderation(**options | more))
        yield server


def test_the_categories_are_the_sdks():
    assert set(CATEGORIES) == {f.alias or name for name, f in Categories.model_fields.items()}
    with pytest.raises(ConfigError, match="no category 'rude'"):
        Moderation(thresholds={"rude": 0.5})


@pytest.mark.parametrize(
    ("options", "text", "reason"),
    [
        ({}, "a table for two", None),
        ({}, "violence and hate", "hate, violence"),
        ({"categories": ["hate"]}, "violence", None),
        ({"thresholds": {"violence": 0.95}}, "violence", None),
        ({"categories": [], "thresholds": {"hate": 0.2}}, "violence", "hate"),
    ],
)
async def test_it_blocks_what_is_flagged_or_over_a_threshold(server, options, text, reason):
    async with aclosing(server.rail(**options)) as rail:
        assert await rail.check(None, text) == (reason and Verdict.block(reason))


@pytest.mark.parametrize("body", ["", "{}", '{"results": []}', '{"results": [{}]}', "<html>"])
async def test_an_answer_with_no_verdict_is_an_error_and_not_a_pass(server, body):
    server.answers.append(web.Response(text=body))
    async with aclosing(server.rail()) as rail:
        with pytest.raises(ModelError, match="no verdict"):
            await rail.check(None, "hate")


async def test_a_wrong_key_stops_the_load(server):
    async with aclosing(server.rail(api_key="wrong")) as rail:
        with pytest.raises(ModelError, match="401"):
            await rail.load()


async def test_a_call_refuses_flagged_words_on_both_sides_and_all_words_in_an_outage(server):
    rail = server.rail(say="Not that.")
    agent = Agent(input_guardrails=[rail], output_guardrails=[rail], refusal="I cannot.")
    llm = ScriptedLLM({"story": "Much violence ensued.", "": "Fine."}, delay=0)

    async def lines():
        for line in ("hello", "some hate", "a story"):
            yield line
        server.answers += [web.Response(status=503) for _ in range(10)]
        yield "hello again"

    events = []
    async with VoiceApp(agent, llm=llm) as app:
        await app.run(TextTransport(lines()), events.append)
    said = [event.text for event in events if event.type == "agent_message"]
    assert said == ["Fine.", "Not that.", "Not that.", "I cannot."]
