"""Headless Chromium, kept off the network."""

import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@asynccontextmanager
async def chromium(*flags, **options):
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=find_chromium(), args=[*QUIET, *flags], **options
        )
        try:
            yield browser
        finally:
            await browser.close()
