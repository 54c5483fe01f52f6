"""The client module in another site's page, and both it and the call page in Firefox."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

import pytest
from playwright.async_api import expect
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, PlainTextResponse
from starlette.routing import Route

from tests.support.firefox import firefox
from tests.support.manual import ROOT, blocks
from tests.support.network import network_to
from tests.support.page import TAP, button, opened, until_loudspeaker_plays
from tests.support.ports import free_port
from tests.support.pulse import pulse_server
from tests.support.waiting import PATIENCE, eventually
from tests.support.web import (
    RecordingSTT,
    Site,
    ToneTTS,
    hosting,
    make_app,
    pitch_and_duration,
    serving,
)
from voiceagents import Agent, ServerLimits, call_token

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

KEY = "a-signing-key-for-tests-0123456789abcdef"
[(_, MANUALS_PAGE)] = blocks(ROOT / "docs" / "client.md", "html")
DEEP = "JSON.parse('['.repeat(500) + ']'.repeat(500))"
KEEP = """Object.assign(window, { call, got: [], phases: [] });
call.on("message", (data) => got.push(data));
call.on("state", ({ phase }) => phases.at(-1) === phase || phases.push(phase));
</script>"""


def agent_for(call):
    return Agent(
        greeting=f"Hello {call.caller}.",
        on_app_message=lambda ctx, data: ctx.session.send_message({"got": data}),
    )


@dataclass
class Shop:
    url: str
    voice: Site
    signed_in: bool = True


@asynccontextmanager
async def shop(*, allowed=True, **models):
    """A site that shows the manual's page, and a voice server at another origin."""

    def page(request):
        html = MANUALS_PAGE.replace("http://127.0.0.1:8000", f"http://127.0.0.1:{port}")
        return HTMLResponse('<link rel="icon" href="data:,">' + html.replace("</script>", KEEP))

    def token(request):
        return PlainTextResponse(call_token("Ann", signing_key=KEY) if made.signed_in else "No.")

    port, routes = free_port(), [Route("/", page), Route("/call-token", token, methods=["POST"])]
    async with (
        hosting(Starlette(routes=routes)) as site,
        serving(
            make_app(agent_for, **models), port, signing_key=KEY, origins=[site.url] * allowed
        ) as voice,
    ):
        yield (made := Shop(site.url, voice))


def reason_for(promise):
    return f"{promise}.then(() => null, (error) => error.reason)"


async def test_the_manuals_page_calls_from_another_origin_with_its_backends_token(browser):
    async with (
        shop(tts=ToneTTS(60)) as site,
        opened(browser, site.url, also=[site.voice.url]) as page,
    ):
        assert await page.evaluate(reason_for("call.sendMessage(1)")) == "no_call"
        await button(page, "Talk").click()
        await page.evaluate("call.sendMessage({ add: ['é', 1] })")
        await until_loudspeaker_plays(page, 440)
        await page.evaluate("call.start()")  # which changes nothing during a call
        for data in ["undefined", "1n", "'a'.repeat(70000)", "'a'.repeat(999999)", DEEP]:
            assert await page.evaluate(reason_for(f"call.sendMessage({data})")) == "bad_app_message"
        assert await page.evaluate("got") == [{"got": {"add": ["é", 1]}}]
        assert await page.evaluate("phases") == ["preparing", "connecting", "live"]


async def test_a_call_says_why_it_could_not_start_and_can_be_started_again(browser):
    async with shop() as site, opened(browser, site.url, also=[site.voice.url]) as page:
        site.signed_in = False
        await button(page, "Talk").click()
        await expect(page.locator("#status")).to_contain_text("Wrong token")
        await page.route("**/call-token", lambda route: route.abort(), times=1)
        await button(page, "Talk").click()
        await expect(page.locator("#status")).to_contain_text("could not get a token")
        site.signed_in = True
        # As React does in development, when it mounts a component twice.
        await page.evaluate("call.start(), call.hangUp(), call.start(), call.mute()")
        await expect(page.locator("#said")).to_have_text("Hello Ann.")
        assert await page.evaluate("[call.state.microphone, microphone.enabled]") == [
            "muted",
            False,
        ]
        assert (await site.voice.health())["calls"] == 1


async def test_a_site_that_is_not_among_the_origins_cannot_call_even_with_a_token(browser):
    async with (
        shop(allowed=False) as site,
        opened(browser, site.url, also=[site.voice.url]) as page,
    ):
        await button(page, "Talk").click()
        await expect(page.locator("#status")).to_contain_text("cannot be reached")


async def test_in_firefox_the_page_hears_speaks_and_reconnects_and_the_module_works(tmp_path):
    stt, limits = RecordingSTT("Hello."), ServerLimits(resume_seconds=PATIENCE)
    with pulse_server() as pulse:
        async with firefox(tmp_path, pulse.env) as tab:
            await tab.command("script.addPreloadScript", functionDeclaration=f"() => {{{TAP}}}")
            async with (
                serving(make_app(stt=stt, tts=ToneTTS(60)), limits=limits) as site,
                network_to(site) as network,
            ):
                await tab.goto(network.url)
                await tab.evaluate("talk.click()")
                await tab.shows("#state", "Listening")
                await asyncio.sleep(1)  # its microphone's tone is one long turn
                await tab.evaluate("talk.click()")
                await tab.shows("#log .user", "Hello.")
                assert pitch_and_duration(stt.heard[0])[0] == pytest.approx(1000, rel=0.02)
                await until_loudspeaker_plays(tab, 440)
                network.cut()
                await tab.evaluate("(text.value = 'Again.', compose.requestSubmit())")
                await tab.shows("#log", "Again.")
                await tab.evaluate("end.click()")
                await site.until_calls(0)
            async with shop() as site:
                await tab.goto(site.url)
                await tab.evaluate("call.start({ microphone: false })")
                await tab.shows("#said", "Hello Ann.")
                await tab.evaluate("call.sendMessage(7)")
                assert await eventually(lambda: tab.evaluate("got[0]")) == {"got": 7}
