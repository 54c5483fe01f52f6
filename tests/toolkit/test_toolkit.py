"""The public names are documented, and the manual's vendor is a plugin that works."""

import asyncio
import json
import re
import subprocess
import sys

import pytest

import voiceagents
from tests.support.loopback import KEY, Loopback, speech, text_of, words_in
from tests.support.manual import PAGES, ROOT, blocks, spans
from voiceagents import ModelError, toolkit
from voiceagents.testing import check_stt

PLUGINS = ROOT / "docs" / "plugins.md"


def names_in_code(*pages):
    code = [span.content for page in pages for span in spans(page) if span.type == "code_inline"]
    code += [block for page in pages for _, block in blocks(page, "python")]
    return set(re.findall(r"\w+", " ".join(code)))


def test_every_top_level_name_is_in_the_manual():
    types = names_in_code(ROOT / "docs" / "events.md")
    events = {f"{each.title().replace('_', '')}Event" for each in types}
    assert set(voiceagents.__all__) - names_in_code(*PAGES) - events == set()


def test_every_toolkit_name_is_on_the_page_for_plugin_authors():
    assert set(toolkit.__all__) - names_in_code(PLUGINS) == set()


@pytest.mark.slow
def test_importing_the_package_leaves_the_toolkit_unloaded():
    code = "import sys, voiceagents; sys.exit('voiceagents.toolkit' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


class AcmeServer(Loopback):
    failures = 0

    async def greet(self, peer):
        peer.flushed = 0.0

    async def take(self, peer, message):
        if isinstance(message, bytes):
            peer.audio += message
        elif self.failures:
            self.failures -= 1
            await peer.socket.send(json.dumps({"error": "Busy", "status": 503}))
        else:
            text = text_of(words_in(peer.audio, toolkit.LISTENING_RATE, peer.flushed))
            peer.flushed = len(peer.audio) / 2 / toolkit.LISTENING_RATE
            await peer.socket.send(json.dumps({"text": text, "seconds": peer.flushed}))


@pytest.fixture
def acme_stt():
    [code] = [code for _, code in blocks(PLUGINS, "python") if "class Acme(" in code]
    exec(code, scope := {})
    return scope["STT"]


@pytest.mark.slow
async def test_the_manuals_vendor_conforms(acme_stt):
    async with AcmeServer() as server:
        await check_stt(acme_stt(**server.options), speech("hello story"), "hello story")


@pytest.mark.slow
async def test_the_manuals_vendor_tries_again_and_hides_a_refused_key(acme_stt):
    async with AcmeServer() as server:
        server.failures = 1
        assert (await acme_stt(**server.options).transcribe(speech("hello"))).text == "hello"
        assert not server.failures
        with pytest.raises(ModelError, match=r"Acme reported: 401.*\[key\].*api_key="):
            await acme_stt(base_url=server.url, api_key="not-the-key").load()


@pytest.mark.parametrize(
    ("usual", "url", "sent"),
    [
        ("wss://api.acme.example", None, True),
        ("wss://api.acme.example", "wss://api.eu.acme.example", True),
        ("wss://api.acme.example", "wss://notacme.example", False),
        ("wss://api.acme.example", "ws://api.acme.example", False),
        ("wss://api.acme.example/v1/listen", None, True),
        ("wss://speech.acme.example:8443", None, True),
        ("wss://speech.acme.example", "wss://other.example", False),
        ("wss://api.example", "wss://other.example", False),
    ],
)
def test_the_environments_key_goes_only_to_its_vendor(usual, url, sent, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", KEY)
    monkeypatch.delenv("ACME_BASE_URL", raising=False)
    assert toolkit.credentials("Acme", usual, url, None)[1] == (KEY if sent else "")


def test_each_loop_has_its_own_value_and_closes_it_before_its_generators():
    local, log = toolkit.LoopLocal(object), []

    async def connection():
        yield
        log.append("closed in order")

    async def use():
        await anext(opened := connection())
        toolkit.at_loop_end(lambda: anext(opened, None))
        assert local.get() is local.get()
        return local.get()

    assert asyncio.run(use()) is not asyncio.run(use())
    assert log == ["closed in order"] * 2
