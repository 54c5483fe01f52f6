"""The call page in a tab of Chromium."""

import os
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
import pytest

from tests.support.waiting import eventually
from tests.support.web import pitch_and_duration
from voiceagents import AudioFrame

NETWORK = (
    "net::ERR_",
    "WebSocket connection to",
)  # no page can keep these from the console
# Listens to whatever the page sends to the loudspeaker, and keeps the microphone that it opens.
TAP = """
const connect = AudioNode.prototype.connect;
AudioNode.prototype.connect = function (to) {
  if (to instanceof AudioDestinationNode) {
    window.tap = connect.call(this, new AnalyserNode(this.context, { fftSize: 8192 }));
  }
  return connect.call(this, to);
};
const open = navigator.mediaDevices?.getUserMedia.bind(navigator.mediaDevices);
if (open) navigator.mediaDevices.getUserMedia = async (wanted) => {
  const stream = await open(wanted);
  [window.microphone] = stream.getTracks();
  return stream;
};
window.heard = () => {
  const samples = new Float32Array(8192);
  window.tap?.getFloatTimeDomainData(samples);
  return [Array.from(samples), window.tap?.context.sampleRate ?? 1];
};
"""


@asynccontextmanager
async def opened(browser, url, *, microphone=True, clock=False, also=(), **options):
    """It fails on an error in the page, or a request to a site that is not `url` or in `also`."""
    async with await browser.new_context(
        permissions=["microphone"] * microphone, **options
    ) as tabs:
        page, problems, sites = await tabs.new_page(), [], (url.split("#")[0], *also)

        def logged(line):
            if line.type == "error" and not any(word in line.text for word in NETWORK):
                problems.append(line.text)

        page.on("pageerror", problems.append)
        page.on("console", logged)
        page.on("request", lambda r: r.url.startswith(sites) or problems.append(r.url))
        await page.add_init_script(TAP)
        if clock:  # it runs as usual, and a test can wind it on
            await page.clock.install()
        await page.goto(url)
        yield page
        assert not problems


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def send(page, text):
    await page.get_by_label("Message", exact=True).fill(text)
    await page.keyboard.press("Enter")


async def picture(page, name):
    """With `VOICEAGENTS_SCREENSHOTS` set to a folder, the page is saved there at two widths."""
    if folder := os.environ.get("VOICEAGENTS_SCREENSHOTS"):
        size = page.viewport_size
        for width in (390, 900):
            await page.set_viewport_size({"width": width, "height": 640})
            await page.screenshot(path=Path(folder, f"{name}-{width}.png"))
        await page.set_viewport_size(size)


async def until_loudspeaker_plays(page, pitch):
    async def playing():
        samples, rate = await page.evaluate("heard()")
        if max(samples) < 0.01:
            return pitch is None
        found = pitch_and_duration(AudioFrame.from_float(np.array(samples), rate))[0]
        return pitch and found == pytest.approx(pitch, rel=0.01)

    await eventually(playing)
