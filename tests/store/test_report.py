import pytest

from tests.support.browser import chromium, find_chromium
from tests.support.programs import missing
from tests.support.store import HOSTILE
from voiceagents import Agent, CallDetails, Store, tool
from voiceagents.store.report import render
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time

pytestmark = pytest.mark.slow


@pytest.fixture
@on_virtual_time
async def page_of_a_hostile_call(tmp_path):
    @tool
    def echo(text: str):
        """Give it back."""
        return text

    llm = ScriptedLLM({"hello": "Good day.", "DROP": (call_tool("echo", text=HOSTILE), HOSTILE)})
    async with Store("sqlite://") as store:

        def recorder(session):
            session.transport.details = CallDetails(caller=HOSTILE, metadata={HOSTILE: HOSTILE})
            return store.recorder(audio=True)(session)

        async with Simulation(Agent(id=HOSTILE, tools=echo), llm=llm, observers=[recorder]) as call:
            await call.ask("hello")
            call.send(HOSTILE + "\ud800")
            await call.until_done()
        [summary], _ = await store.calls.list()
        record, audio = await store.calls.get(summary.id), await store.calls.audio(summary.id)
    (path := tmp_path / "call.html").write_text(render(record, audio), "utf-8")
    return path, audio.frame.duration


async def test_the_page_needs_nothing_else_plays_and_shows_hostile_text_as_text(
    page_of_a_hostile_call,
):
    if not find_chromium():
        missing("no Chromium")
    path, seconds = page_of_a_hostile_call
    async with chromium("--mute-audio") as browser:
        page, requests, complaints = await browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", complaints.append)
        page.on("pageerror", complaints.append)
        await page.goto(path.as_uri())
        assert await page.locator("h1").inner_text() == f"{HOSTILE} with {HOSTILE}"
        said = await page.locator("li.user > p, li.agent > p, .result").all_inner_texts()
        assert said == ["hello", "Good day.", HOSTILE + "\ufffd", HOSTILE, HOSTILE]
        counts = [await page.locator(what).count() for what in ("img", "script", "polygon", ".gap")]
        assert counts == [0, 1, 2, 2]
        await page.set_viewport_size({"width": 900, "height": 300})
        for scroll in (page.locator("dd a").click, page.locator("h1").scroll_into_view_if_needed):
            await scroll()
            assert 0 <= (await page.locator("audio").bounding_box())["y"] < 300
        assert await page.locator("li:target .total").count() == 1
        await page.locator("li.agent button").last.click()
        position, duration = await page.evaluate(
            """async () => {
                const player = document.querySelector("audio");
                await player.play();
                return [player.currentTime, player.duration];
            }"""
        )
    assert position > 1
    assert duration == pytest.approx(seconds, abs=0.2)
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert not complaints
