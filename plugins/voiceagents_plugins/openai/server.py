"""One model's requests to its server, with deadlines and a retry that suit a live call."""

import asyncio
import contextvars
import difflib
import json
import math
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import quote

from voiceagents import ConfigError, ModelError
from voiceagents_plugins.openai import pool
from voiceagents_plugins.openai.address import Address
from voiceagents_plugins.openai.failures import ServerError
from voiceagents_plugins.openai.http import Client, Response

TIMEOUT_SECONDS = 10.0
COLD_TIMEOUT_SECONDS = 120.0
_COLD_AFTER_SECONDS = 240.0  # Ollama unloads a model after five idle minutes
_DRAIN_SECONDS = 0.05
_SPARE_CONNECTIONS = 2
_RIGHT_OF_WAY_SECONDS = 0.05  # for a request that follows at once to take an idle connection
_STRICT_OWNERS = ("library", "vllm")  # Ollama and vLLM serve only what they list
_RAW_OWNERS = ("vllm", "sglang")


class Server:
    def __init__(
        self, model: str, address: Address, timeout: float | None, cold_timeout: float | None
    ) -> None:
        if cold_timeout is None:
            cold_timeout = timeout or (
                TIMEOUT_SECONDS if address.is_hosted else COLD_TIMEOUT_SECONDS
            )
        self.timeout = TIMEOUT_SECONDS if timeout is None else timeout
        if not (self.timeout > 0 and cold_timeout > 0):
            raise ConfigError("timeout and cold_timeout are in seconds, and must be above 0.")
        self.address = address
        self.answered_at = -math.inf
        self.warm_up_seconds = 0.0
        self.leaves_reasoning = False
        """Unless it is started with a reasoning parser, it leaves reasoning in the text."""
        self._model = model
        self.cold_timeout = cold_timeout
        self._loaded: Client | None = None
        self._reconnecting: asyncio.Task[None] | None = None

    async def load(self, connections: int = 1) -> Client:
        """Listing the models is free, tests the address and key, and leaves connections open."""
        client = await pool.acquire(self.address, self)
        if client is self._loaded:
            return client
        try:
            listing = await self._get(self.address.vendor.probe)
        except ServerError as error:
            # OpenAI answers 401 to a good key that lacks only the scope to list models.
            bad_key = error.status == 401 and "scope" not in error.said.lower()
            if bad_key or error.status in (None, 502, 503, 504):
                raise
        else:
            self._check_offered(listing)
        if connections > 1:
            await self._connect(connections)
        self._loaded = client
        return client

    async def _get(self, path: str) -> bytes:
        async with self._ask(path, None, None, self.timeout) as answer:
            return await answer.read_all()

    async def _connect(self, count: int) -> None:
        """Small, free requests at once leave as many connections open, whatever is answered."""
        at_once = (self._get(f"/models/{quote(self._model)}") for _ in range(count))
        await asyncio.gather(*at_once, return_exceptions=True)

    def _check_offered(self, listing: bytes) -> None:
        try:
            owners = {str(m["id"]): m.get("owned_by") for m in json.loads(listing)["data"]}
        except (ValueError, LookupError, TypeError):
            return
        self.leaves_reasoning = any(owner in _RAW_OWNERS for owner in owners.values())
        if "library" in owners.values():  # Ollama, which gives up loading if its client hangs up
            self.warm_up_seconds = self.cold_timeout
        strict = self.address.is_openai or all(o in _STRICT_OWNERS for o in owners.values())
        offered = {name.lower().removesuffix(":latest") for name in owners}
        if strict and offered and self._model.lower().removesuffix(":latest") not in offered:
            nearest = difflib.get_close_matches(self._model, owners, n=8, cutoff=0)
            raise ModelError(
                f"{self.address} has no model named {self._model!r}. "
                f"Name one that it has, such as: {', '.join(nearest)}."
                + (" Or fetch it with `ollama pull`." if self.warm_up_seconds else "")
            )

    @asynccontextmanager
    async def post(
        self, path: str, body: Mapping[str, Any], wav: bytes | None = None
    ) -> AsyncIterator["Answer"]:
        cold = time.monotonic() - self.answered_at > _COLD_AFTER_SECONDS
        patience = self.cold_timeout if cold else self.timeout
        try:
            async with self._ask(path, body, wav, patience) as answer:
                yield answer
        except (asyncio.CancelledError, GeneratorExit):
            # That closed its connection. The caller is talking now, and will be waiting later.
            # A timer ends with a loop that is closing, and the empty context holds no call.
            if self.address.slow_to_connect:
                asyncio.get_running_loop().call_later(
                    _RIGHT_OF_WAY_SECONDS, self._reconnect, context=contextvars.Context()
                )
            raise

    def _reconnect(self) -> None:
        if self._loaded and (not self._reconnecting or self._reconnecting.done()):
            self._reconnecting = asyncio.create_task(self._connect(_SPARE_CONNECTIONS))

    @asynccontextmanager
    async def _ask(
        self, path: str, body: Mapping[str, Any] | None, wav: bytes | None, patience: float
    ) -> AsyncIterator["Answer"]:
        client = await pool.acquire(self.address, self)
        deadline = asyncio.get_running_loop().time() + patience
        try:
            async with asyncio.timeout_at(deadline):
                try:
                    response = await client.send(path, body, wav)
                except ServerError as error:
                    if error.retry_in is None:
                        raise
                    await asyncio.sleep(error.retry_in)
                    response = await client.send(path, body, wav)
        except TimeoutError:
            raise self.stalled(patience) from None
        answer = Answer(self, client, response, patience, deadline)
        try:
            yield answer
        finally:
            await response.release()

    def stalled(self, seconds: float) -> ServerError:
        return ServerError(
            f"{self.address} gave nothing for {seconds:g} s. "
            "Check the server's load, or raise timeout=."
        )

    async def aclose(self) -> None:
        self._loaded = None
        if self._reconnecting and self._reconnecting.cancel():
            await asyncio.wait([self._reconnecting])
        await pool.release(self.address, self)


class Answer:
    """A response body under a deadline that only `progress` moves, so keep-alives do not."""

    def __init__(
        self,
        server: Server,
        client: Client,
        response: Response,
        patience: float,
        deadline: float,
    ) -> None:
        self.headers = response.headers
        self._server = server
        self._client = client
        self._response = response
        self._patience = patience
        self._deadline: float | None = deadline

    @property
    def whole(self) -> bool:
        return self._response.whole

    def progress(self) -> None:
        # The next read starts the clock: time that the consumer takes is not the server's.
        self._deadline = None
        self._patience = self._server.timeout
        self._server.answered_at = time.monotonic()

    async def read(self) -> bytes:
        """The next bytes to arrive; none at the end."""
        if self._deadline is None:
            self._deadline = asyncio.get_running_loop().time() + self._patience
        try:
            with self._client.explaining("Lost the connection to"):
                async with asyncio.timeout_at(self._deadline):
                    return await self._response.read()
        except TimeoutError:
            raise self._server.stalled(self._patience) from None

    async def read_all(self) -> bytes:
        body = bytearray()
        while chunk := await self.read():
            body += chunk
        return bytes(body)

    async def text(self) -> str:
        """The whole body, which counts as progress."""
        body = await self.read_all()
        self.progress()
        return body.decode(errors="replace")

    async def drain(self) -> None:
        """A connection can be used again only if its response was read to the end."""
        self._deadline = asyncio.get_running_loop().time() + _DRAIN_SECONDS
        with suppress(ServerError):
            await self.read_all()
