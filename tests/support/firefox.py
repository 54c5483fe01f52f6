"""Headless Firefox over WebDriver BiDi. Playwright drives only its own build of Firefox."""

import asyncio
import itertools
import json
import re
import shutil
from contextlib import asynccontextmanager

import aiohttp

from tests.support.programs import missing
from tests.support.waiting import PATIENCE, eventually

PREFERENCES = {
    "media.navigator.streams.fake": True,  # a microphone that gives a steady tone
    "media.navigator.permission.disabled": True,
    "media.getusermedia.audio.processing.noise.enabled": False,
    # Whatever Firefox would fetch by itself stays on this machine.
    "network.dns.forceResolve": "127.0.0.1",
    "network.proxy.type": 0,
    "network.trr.mode": 5,
}


class Tab:
    def __init__(self, socket):
        self._socket = socket
        self._ids = itertools.count()
        self.context = None

    async def command(self, method, **params):
        await self._socket.send_json(
            {"id": (id := next(self._ids)), "method": method, "params": params}
        )
        while (answer := await self._socket.receive_json(timeout=PATIENCE)).get("id") != id:
            pass
        assert answer["type"] == "success", answer
        return answer["result"]

    async def goto(self, url):
        await self.command(
            "browsingContext.navigate", context=self.context, url=url, wait="complete"
        )

    async def evaluate(self, expression):
        """It counts as a click, as far as the browser's rules for sound go."""
        answer = await self.command(
            "script.evaluate",
            expression=f"(async () => JSON.stringify((await ({expression})) ?? null))()",
            target={"context": self.context},
            awaitPromise=True,
            userActivation=True,
        )
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    async def shows(self, selector, text):
        shown = f"document.querySelector({selector!r})?.textContent.includes({text!r})"
        await eventually(lambda: self.evaluate(shown))


@asynccontextmanager
async def firefox(folder, env):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        missing("no Firefox: install Debian's firefox-esr package")
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in PREFERENCES.items())
    (folder / "user.js").write_text("\n".join(lines))
    with (log := folder / "log").open("w") as output:
        process = await asyncio.create_subprocess_exec(
            *(program, "--headless", "--no-remote", "--profile", folder),
            "--remote-debugging-port=0",
            env=env | {"HOME": str(folder)},
            stdout=output,
            stderr=output,
        )
    try:
        address = await eventually(lambda: re.search(r"ws://\S+(?=\n)", log.read_text()))
        async with (
            aiohttp.ClientSession() as http,
            http.ws_connect(f"{address[0]}/session", max_msg_size=0) as socket,
        ):
            tab = Tab(socket)
            await tab.command("session.new", capabilities={})
            tab.context = (await tab.command("browsingContext.create", type="tab"))["context"]
            yield tab
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()
