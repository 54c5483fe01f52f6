"""Waiting, on the real clock, for what another task, thread or process does."""

import asyncio
import inspect

PATIENCE = 60  # seconds; only a failing test waits this long


async def eventually(condition, seconds=PATIENCE):
    """The first true result of `condition`, which may return something to await."""
    async with asyncio.timeout(seconds):
        while True:
            if inspect.isawaitable(result := condition()):
                result = await result
            if result:
                return result
            await asyncio.sleep(0.01)
