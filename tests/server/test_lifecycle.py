import asyncio
import logging
import re
import runpy
import signal
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.support.waiting import PATIENCE, eventually
from tests.support.web import LoudnessVAD, hosting, make_app, serving, visiting
from voiceagents import ConfigError, ModelError, ServerLimits, asgi_app, serve

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


class SlowToLoad(LoudnessVAD):
    def __init__(self, error=None):
        self.loads = 0
        self.error = error
        self.may_finish = asyncio.Event()

    async def load(self):
        self.loads += 1
        await self.may_finish.wait()
        if self.error:
            raise self.error


async def test_a_port_in_use_is_reported_before_any_model_loads():
    vad = SlowToLoad()
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(ConfigError, match="--port"),
    ):
        await serve(make_app(vad=vad), port=taken.getsockname()[1])
    assert vad.loads == 0


async def test_nothing_is_ready_and_no_call_is_accepted_until_the_models_have_loaded(caplog):
    caplog.set_level(logging.INFO, "voiceagents")
    vad = SlowToLoad()
    async with serving(make_app(vad=vad)) as site:
        calling = asyncio.create_task(site.call())
        await asyncio.wait([calling], timeout=0.2)
        assert not calling.done()
        assert "Ready" not in caplog.text
        vad.may_finish.set()
        assert await (await calling).ask() == "Fine."
        assert f"Ready: {site.url}" in caplog.text
        assert await site.health() == {"status": "ready", "calls": 1}


async def test_a_mounted_app_with_no_lifespan_loads_on_first_use_and_reports_a_failure():
    vad = SlowToLoad(ModelError("private-detail"))
    vad.may_finish.set()
    outer = Starlette(routes=[Mount("/a/b", asgi_app(make_app(vad=vad)))])
    async with hosting(outer, "/a/b") as site:
        response = await site.http.get(site.url + "/healthz")
        assert (response.status, await response.json()) == (503, {"status": "failed", "calls": 0})
        assert await site.status_of_call() == 500
        vad.error, vad.loads = None, 0
        callers = await asyncio.gather(site.call(), site.call())
        assert [await caller.ask() for caller in callers] == ["Fine.", "Fine."]
        assert vad.loads == 1


async def test_draining_ends_at_its_deadline_the_calls_that_are_left():
    server = asgi_app(make_app(), limits=ServerLimits(drain_seconds=0.2))
    async with hosting(server) as site:
        caller = await site.call()
        await caller.until("agent_state")
        await server.drain()
        assert await caller.until_closed() == 1001
        assert caller.of("closed")[0]["reason"] == "shutdown"


async def test_the_mounted_example_lets_in_only_those_who_sign_in(monkeypatch):
    monkeypatch.setenv("SITE_PASSWORD", "open sesame")
    example = runpy.run_path(str(ROOT / "examples" / "mounted.py"))
    example["app"].options.update(make_app().options)
    async with hosting(example["site"]) as site:
        assert await site.status_of_call("/voice/ws") == 403
        wrong = await site.http.get(site.url, headers={"Authorization": "Basic YTpi"})
        assert wrong.status == 401
        login = {"Authorization": "Basic Z3Vlc3Q6b3BlbiBzZXNhbWU="}  # guest:open sesame
        signed_in = await site.http.get(site.url, headers=login, allow_redirects=False)
        cookie = {"Cookie": f"visit={signed_in.cookies['visit'].value}"}
        caller = await site.call("/voice/ws", headers=cookie)
        assert "guest" in (await caller.until("agent_message"))["text"]


@asynccontextmanager
async def command(tmp_path):
    (app := tmp_path / "app.py").write_text(
        "from tests.support.web import make_app\napp = make_app()"
    )
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "voiceagents", "serve", str(app), "--port", "0"),
        cwd=ROOT,
        stderr=asyncio.subprocess.PIPE,
        # A background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        async with asyncio.timeout(2 * PATIENCE):
            ready = (await process.stderr.readline()).decode()
            async with visiting(re.search(r"http://[\d.:]+", ready)[0]) as site:
                yield process, site
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def test_sigterm_refuses_new_calls_and_exits_when_the_live_ones_have_ended(tmp_path):
    async with command(tmp_path) as (process, site):
        first, second = await site.call(), await site.call()
        process.terminate()

        async def draining():
            return (await site.health())["status"] == "draining"

        await eventually(draining)
        assert await site.status_of_call() == 503
        await first.ws.close()
        assert await second.ask() == "Fine."
        await second.ws.close()
        assert await process.wait() == 0


async def test_ctrl_c_tells_callers_and_exits_without_a_traceback(tmp_path):
    async with command(tmp_path) as (process, site):
        caller = await site.call()
        await caller.until("agent_state")
        process.send_signal(signal.SIGINT)
        assert await caller.until_closed() == 1001
        assert caller.of("closed")[0]["reason"] == "shutdown"
        assert b"Traceback" not in await process.stderr.read()
        assert await process.wait() == 130


async def test_a_mounted_app_takes_calls_again_in_a_second_lifespan():
    voice = asgi_app(make_app())
    async with voice.lifespan():
        pass
    async with voice.lifespan(), hosting(Starlette(routes=[Mount("/v", voice)]), "/v") as site:
        assert await (await site.call()).ask() == "Fine."
