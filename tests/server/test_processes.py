import asyncio
import os
import re
import signal
from contextlib import asynccontextmanager, suppress

import psutil
import pytest

from tests.support.command import COMMAND, environment
from tests.support.waiting import PATIENCE, eventually
from tests.support.web import visiting

pytestmark = pytest.mark.slow

APP = '''
import asyncio, os, sys, threading
from voiceagents import Agent, ToolResult, VoiceApp, tool
from voiceagents.testing import ScriptedLLM, call_tool

@tool(timeout=0.1, read_only=True)
def stuck():
    """Never returns."""
    threading.Event().wait()

@tool(timeout=0.1, read_only=True)
async def stuck_in_asyncios_pool():
    """Never returns."""
    await asyncio.to_thread(stuck)

def answer(request):
    text = request.chat.last_user_text
    asked = text.startswith("stuck") and not isinstance(request.chat[-1], ToolResult)
    return call_tool(text) if asked else str(os.getpid())

async def after_call(call):
    await asyncio.sleep(0.3)
    print("after", call.reason, file=sys.stderr, flush=True)

app = VoiceApp(
    Agent(tools=[stuck, stuck_in_asyncios_pool]),
    llm=ScriptedLLM(answer, delay=0), vad=None, stt=None, tts=None, turn_detector=None,
    after_call=after_call,
)
'''


@asynccontextmanager
async def command(folder, *flags, source=APP):
    (app := folder / "app.py").write_text(source)
    with (log := folder / "log").open("w") as errors:
        process = await asyncio.create_subprocess_exec(
            *COMMAND, "serve", app, "--port=0", *flags, stderr=errors, env=environment()
        )
    try:
        yield process, log
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [*psutil.Process(process.pid).children(), psutil.Process(process.pid)]:
                each.kill()
        await process.wait()


async def ready(log):
    await eventually(lambda: "Ready" in log.read_text())
    return re.search(r"Ready: (\S+)/#developer=", log.read_text())[1]


async def test_processes_share_a_port_its_health_and_metrics_and_drain_together(tmp_path):
    async with command(tmp_path, "--processes=2", "--max-calls=1") as (process, log):
        url = await ready(log)
        async with visiting(url) as site:
            page = ("voiceagents",)
            callers = await asyncio.gather(*(site.call(protocols=page) for _ in range(2)))
            pids = [await caller.ask() for caller in callers]
            assert len(set(pids)) == 2
            await site.until_calls(2)
            assert await site.health() == {"status": "full", "calls": 2}
            assert await site.status_of_call() == 503
            async with site.http.get(f"{url}/metrics") as response:
                metrics = await response.text()
                assert response.headers["connection"] == "close"
            assert "voiceagents_calls_live 2.0" in metrics
            assert 'voiceagents_calls_total{reason="full"} 1.0' in metrics

            for number, pid in enumerate(pids):
                resume = f"resume.{callers[number].of('resumable')[0]['key']}"
                await callers[number].ws.close(code=1001)
                callers[number] = await site.call(protocols=(*page, resume))
                assert (await callers[number].until("agent_message"))["text"] == pid
                assert await callers[number].ask() == pid

            os.kill(int(pids[0]), signal.SIGKILL)
            await site.until_calls(1)

            async def replaced():
                return (await site.health())["status"] == "ready"

            await eventually(replaced)
            callers[0] = await site.call()
            assert await callers[0].ask() not in pids

            process.terminate()
            await eventually(lambda: log.read_text().count("Taking no new calls") == 2)
            assert await site.health() == {"status": "draining", "calls": 2}
            for caller in callers:
                assert await caller.ask()
                await caller.ws.close()
        assert await asyncio.wait_for(process.wait(), PATIENCE) == 0
    assert log.read_text().count("Ready") == 1
    assert log.read_text().count("after hang_up") == 2


async def test_a_process_that_cannot_start_ends_the_command(tmp_path):
    source = APP.replace("tts=None", "tts='no-such-plugin'")
    async with command(tmp_path, "--processes=2", source=source) as (process, log):
        assert await asyncio.wait_for(process.wait(), PATIENCE) == 1
    assert "no-such-plugin" in log.read_text() and "could not start" in log.read_text()


async def test_stuck_functions_leave_other_callers_and_the_shutdown_alone(tmp_path):
    async with command(tmp_path, "--drain-seconds=0") as (process, log):
        async with visiting(await ready(log)) as site:
            caller = await site.call()
            for name in ("stuck", "stuck_in_asyncios_pool"):
                await caller.type(name)
                await caller.until("tool_result")
            await caller.ws.close()
            await site.until_calls(0)
            assert await (await site.call()).ask() == str(process.pid)
        process.terminate()
        assert await asyncio.wait_for(process.wait(), PATIENCE) == 0
    assert "unfinished" not in log.read_text()
