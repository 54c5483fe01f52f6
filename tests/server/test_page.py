import asyncio
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from playwright.async_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.support.page import button, opened, picture, send, until_loudspeaker_plays
from tests.support.ports import free_port
from tests.support.waiting import PATIENCE
from tests.support.web import (
    TOKEN,
    RecordingSTT,
    ToneTTS,
    hosting,
    make_app,
    pitch_and_duration,
    serving,
    tone,
)
from voiceagents import Agent, AudioFrame, ServerLimits, asgi_app, tool
from voiceagents.testing import ScriptedLLM, call_tool

pytestmark = pytest.mark.asyncio(loop_scope="module")

STORY = "One two three four five six seven eight nine ten eleven twelve."


async def test_a_spoken_turn_is_answered_aloud_and_the_button_interrupts_it(browser):
    stt = RecordingSTT("Tell me a story.")
    app = make_app(script={"": STORY}, stt=stt, tts=ToneTTS(20))
    async with serving(app) as site, opened(browser, site.url) as page:
        await page.get_by_role("button", name="Start talking").click()
        await expect(page.locator(".user:not(.partial)").first).to_contain_text("Tell me a story.")
        assert pitch_and_duration(stt.heard[0])[0] == pytest.approx(700, rel=0.01)
        assert await page.evaluate("microphone.getSettings().echoCancellation")
        await page.get_by_role("button", name="Mute").click()
        assert not await page.evaluate("microphone.enabled")
        await until_loudspeaker_plays(page, 440)
        await expect(page.locator("#state")).to_have_text("Speaking")
        await expect(page.locator(".agent:not(.cut)")).to_contain_text("One")
        await page.get_by_role("button", name="Interrupt").click()
        await expect(page.locator("#state")).to_have_text("Muted")
        await expect(page.locator(".agent.cut").last).not_to_contain_text("twelve")
        await until_loudspeaker_plays(page, None)
        await page.get_by_role("button", name="Hang up").click()
        assert await page.evaluate("microphone.readyState") == "ended"
        await site.until_calls(0)


async def test_speaking_over_the_agent_interrupts_it_in_a_browser_that_cannot_read_tracks(browser):
    app = make_app(script={"": STORY}, tts=ToneTTS(60))
    async with serving(app) as site, opened(browser, site.url) as page:
        await page.evaluate("delete window.MediaStreamTrackProcessor")
        await send(page, "A story.")
        await expect(page.locator(".agent")).to_contain_text("One")
        await page.get_by_role("button", name="Use microphone").click()
        await expect(page.locator(".agent.cut").first).to_contain_text("One")
        await expect(page.locator(".user:not(.partial)").nth(1)).to_contain_text("hello")


# The page's own audio thread, rendered offline so that a busy machine cannot drop samples.
THROUGH_THE_WORKLETS = """async ([rate, voice]) => {
  const { makeNodes } = await import("./client/sound.js");
  const context = new OfflineAudioContext(1, 2 * rate, rate);
  const { capture, playback } = await makeNodes(context);
  const captured = [];
  const done = new Promise((resolve) => {
    capture.port.onmessage = ({ data }) => captured.push(...data) > 24000 && resolve();
  });
  const microphone = new OscillatorNode(context, { frequency: 700 });
  const whistle = new OscillatorNode(context, { frequency: 11000 });
  for (const source of [microphone, whistle]) {
    source.connect(new GainNode(context, { gain: 0.4 })).connect(capture);
    source.start(0.1);
  }
  microphone.stop(1.1);
  playback.connect(context.destination);
  for (let at = 0; at < voice.length; at += 777) {
    playback.port.postMessage(Int16Array.from(voice.slice(at, at + 777)).buffer);
  }
  await new Promise((resolve) => setTimeout(resolve, 300));
  const played = (await context.startRendering()).getChannelData(0);
  await done;
  return JSON.stringify([captured, Array.from(played)]);
}"""


async def test_tones_keep_their_pitch_and_duration_at_any_sound_cards_rate(browser):
    voice = tone(440, 1, 24_000).samples.tolist()
    async with serving() as site, opened(browser, site.url) as page:
        for rate in (44_100, 48_000):
            captured, played = json.loads(await page.evaluate(THROUGH_THE_WORKLETS, [rate, voice]))
            # The whistle is above what 16 kHz holds. Folded down, it would lengthen the tone.
            captured = AudioFrame(np.array(captured, np.int16), 16_000)
            assert pitch_and_duration(captured) == pytest.approx((700, 1), rel=0.01)
            played = AudioFrame.from_float(np.array(played), rate)
            assert pitch_and_duration(played) == pytest.approx((440, 1), rel=0.01)


async def test_with_the_microphone_refused_typing_works_under_a_prefix_and_text_stays_text(browser):
    markup = "<img src=x onerror=alert(1)><b>bold</b>"

    @tool
    def echo(text: str) -> str:
        return text

    app = make_app(Agent(id=markup, tools=[echo]), {"": (call_tool("echo", text=markup), markup)})
    outer = Starlette(routes=[Mount("/voice", asgi_app(app, reveal=True))])
    async with (
        hosting(outer, "/voice") as site,
        opened(browser, site.url, microphone=False) as page,
    ):
        await page.get_by_role("button", name="Start talking").click()
        await expect(page.get_by_role("alert")).to_contain_text("You can still type.")
        await send(page, markup)
        for place in (".user p", ".agent p", "#agent", ".tool pre:last-child"):
            await expect(page.locator(place)).to_contain_text(markup)
        assert await page.locator("img, p b, pre b").count() == 0
        policy = (await site.http.get(site.url + "/")).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy


async def test_without_todays_developer_link_a_tools_card_has_only_its_name(browser):
    @tool
    def margin() -> str:
        return "Forty percent."

    app = make_app(Agent(tools=[margin]), {"": (call_tool("margin"), "Done.")})
    async with (
        serving(app, developer_key=TOKEN) as site,
        opened(browser, f"{site.url}/#developer=that-of-an-earlier-run") as page,
    ):
        await send(page, "Look.")
        await expect(page.locator(".agent p")).to_have_text("Done.")
        await expect(page.locator(".tool")).to_have_text("margindone")
        await expect(page.locator(".note")).to_contain_text("developer link is out of date")
        assert "developer" not in page.url


async def test_a_refresh_mid_reply_rejoins_the_call_with_its_transcript(browser):
    entered = []
    app = make_app(Agent(on_enter=entered.append), {"": STORY}, tts=ToneTTS(60))
    limits = ServerLimits(resume_seconds=PATIENCE)
    async with serving(app, limits=limits) as site, opened(browser, site.url) as page:
        await send(page, "A story.")
        await until_loudspeaker_plays(page, 440)
        await page.reload()
        # Whether a reloaded page may play without a click is the browser's choice.
        await expect(page.locator(".user")).to_have_text("A story.")
        await page.locator("h1").click()
        await until_loudspeaker_plays(page, 440)
        assert len(entered) == (await site.health())["calls"] == 1


async def test_tools_handoffs_and_latency_show_and_fit_at_phone_and_desktop_widths(
    browser, tmp_path
):
    @tool
    async def find_table(party: int, time: str) -> str:
        await asyncio.sleep(0.1)
        return "Free, by the window."

    @tool
    def to_billing() -> Agent:
        return Agent(id="billing")

    script = {
        "table": (
            call_tool("find_table", party=4, time="19:00"),
            "Yes, there is one by the window.",
        ),
        "deposit": (call_tool("to_billing"), "Billing here. The deposit is ten a head."),
    }
    host = Agent(id="host", tools=[find_table, to_billing])
    stt = RecordingSTT("Do you have a table for four at seven?")
    app = make_app(host, stt=stt, llm=ScriptedLLM(script))
    pictures = Path(os.environ.get("VOICEAGENTS_SCREENSHOTS", tmp_path))
    async with (
        serving(app, developer_key=TOKEN) as site,
        opened(browser, f"{site.url}/#developer={TOKEN}") as page,
    ):
        await picture(page, "idle")
        await button(page, "Start talking").click()
        await expect(page.locator(".agent").last).to_contain_text("by the window.")
        await expect(page.locator(".tool.done").first).to_contain_text("Free, by the window.")
        await send(page, "Is there a deposit?")
        await expect(page.locator(".agent").last).to_contain_text("ten a head.")
        await expect(page.locator("#agent")).to_have_text("billing")
        figures = await page.locator(".latency").last.locator("b, span").all_inner_texts()
        total, *stages = (int(re.search(r"\d+", figure)[0]) for figure in figures)
        assert total == pytest.approx(sum(stages), abs=3)
        assert await page.locator(".bar").last.locator("i").count() == len(stages) >= 2
        for width, height, scheme in [(320, 640, "light"), (390, 780, "dark"), (900, 720, "light")]:
            await page.set_viewport_size({"width": width, "height": height})
            await page.emulate_media(color_scheme=scheme)
            await expect(page.locator(".latency").last).to_be_in_viewport()
            await page.screenshot(path=pictures / f"page-{width}.png")
            for control in await page.locator("button:visible, input:visible").all():
                await expect(control).to_be_in_viewport(ratio=1)
            assert await page.evaluate("scroller.scrollWidth <= scroller.clientWidth")


async def test_on_plain_http_the_page_says_why_there_is_no_sound_and_works_as_text(browser):
    port = free_port()
    url = f"http://voice.test:{port}"
    async with (
        serving(port=port, token=TOKEN, public_url=url),
        opened(browser, f"{url}/#token={TOKEN}", microphone=False) as page,
    ):
        await send(page, "Hello.")
        await expect(page.get_by_role("alert")).to_contain_text("Sound needs HTTPS")
        await expect(page.locator(".agent p")).to_have_text("Fine.")
