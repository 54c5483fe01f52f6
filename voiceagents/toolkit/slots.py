"""Keeps drafts from using up the speeches that a vendor's plan allows at once."""

import asyncio

from voiceagents.models.worker import Urgency, urgency

SMALLEST_PLAN = 2
LOOK_AGAIN = 0.01  # seconds. Nothing announces that a draft has been committed


class Slots:
    """No vendor tells its limit, so it is learnt from what the vendor accepts and refuses.

    Speech that a caller waits for is always tried. Any other leaves room for one such speech.
    """

    def __init__(self) -> None:
        self._taken: set[asyncio.Future[None]] = set()
        self._allowed = SMALLEST_PLAN

    def _in_use(self) -> int:
        loop = asyncio.get_running_loop()
        self._taken = {slot for slot in self._taken if not slot.done() and slot.get_loop() is loop}
        return len(self._taken)

    async def take(self) -> asyncio.Future[None]:
        """Cancel the slot once the vendor no longer counts the speech."""
        rank = urgency.get()
        while rank() is not Urgency.LIVE and self._in_use() >= self._allowed - 1:  # noqa: ASYNC110
            await asyncio.sleep(LOOK_AGAIN)
        self._taken.add(slot := asyncio.get_running_loop().create_future())
        return slot

    def accepted(self) -> None:
        self._allowed = max(self._allowed, self._in_use())

    async def refused(self, patience: float) -> None:
        """Wait until another of our speeches has ended, if there is one."""
        others = self._in_use()
        self._allowed = max(SMALLEST_PLAN, others)
        if others:
            await asyncio.wait(self._taken, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
