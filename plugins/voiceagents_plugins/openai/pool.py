"""One client for each server and event loop, shared by the models that use it."""

import asyncio

from voiceagents.toolkit import LoopLocal, at_loop_end
from voiceagents_plugins.openai.address import Address
from voiceagents_plugins.openai.http import Client
from voiceagents_plugins.openai.vendors import ANTHROPIC


class _Shared:
    def __init__(self) -> None:
        self.users: set[object] = set()
        self.opening = asyncio.Lock()
        self.client: Client | None = None
        self.closer = at_loop_end(self._close)

    async def _close(self) -> None:
        async with self.opening:
            if self.client:
                await self.client.aclose()


_shared = LoopLocal(dict[Address, _Shared])


async def acquire(address: Address, user: object) -> Client:
    shared = _shared.get().get(address)
    if shared is None or shared.closer.cancelling():
        address.check()
        shared = _shared.get()[address] = _Shared()
    shared.users.add(user)
    async with shared.opening:
        shared.client = shared.client or await asyncio.to_thread(_build, address)
    return shared.client


async def release(address: Address, user: object) -> None:
    if shared := _shared.get().get(address):
        shared.users.discard(user)
        if not shared.users:
            del _shared.get()[address]
            if not shared.closer.cancelling():
                shared.closer.cancel()
            await asyncio.wait([shared.closer])


def _build(address: Address) -> Client:
    if address.vendor is ANTHROPIC:
        from voiceagents_plugins.openai import anthropic_client

        return anthropic_client.Client(address)
    from voiceagents_plugins.openai import client

    return client.Client(address)
