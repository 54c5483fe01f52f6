import json
import runpy

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.command import EXAMPLES
from voiceagents import CallDetails, TextTransport
from voiceagents.testing import ScriptedLLM


@pytest.mark.slow
async def test_the_webhook_example_posts_a_summary_of_each_call(monkeypatch, caplog):
    posted = []

    async def receive(request):
        posted.append(await request.json())
        return web.Response(status=500 if posted[-1]["reason"] == "full" else 204)

    def answer(request):
        if not request.output_schema:
            return "At seven."
        return json.dumps({"request": request.chat.last_user_text, "resolved": True})

    site = web.Application()
    site.router.add_post("/calls", receive)
    app = runpy.run_path(str(EXAMPLES / "webhook.py"))["app"]
    app.options["llm"] = ScriptedLLM(answer, delay=0, token_delay=0)
    async with TestServer(site) as server, app:
        monkeypatch.setenv("WEBHOOK_URL", str(server.make_url("/calls")))
        session = await app.run(TextTransport(["When do you open?"]))
        app.missed(CallDetails("c2", "bob"), "full")
    answered, refused = posted
    assert answered["id"] == session.transport.details.id
    assert answered["notes"]["request"] == "user: When do you open?\nassistant: At seven."
    assert answered["outcome"] == session.outcome == "resolved"
    assert (refused["caller"], refused["notes"], refused["outcome"]) == ("bob", None, "unresolved")
    assert "after_call of call 'c2' failed" in caplog.text
