"""HTTP to Anthropic, through its SDK. It is slow to import, so `pool` does that on a thread."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import anthropic
import httpx2

from voiceagents_plugins.openai.address import Address
from voiceagents_plugins.openai.failures import closed, rejection, unreachable
from voiceagents_plugins.openai.http import CONNECT_SECONDS, KEEP_ALIVE_SECONDS, MOST_CONNECTIONS


class Response:
    def __init__(self, response: httpx2.Response) -> None:
        self.headers: Mapping[str, str] = response.headers
        self._response = response
        self._chunks = response.aiter_bytes()

    @property
    def whole(self) -> bool:
        return self._response.is_closed

    async def read(self) -> bytes:
        return await anext(self._chunks, b"")

    async def release(self) -> None:
        await self._response.aclose()


class Client:
    def __init__(self, address: Address) -> None:
        self._address = address
        limits = httpx2.Limits(
            max_connections=MOST_CONNECTIONS, keepalive_expiry=KEEP_ALIVE_SECONDS
        )
        self._sdk = sdk = anthropic.AsyncAnthropic(
            api_key=address.key,
            base_url=address.url,
            max_retries=0,  # `Server` has the retry and the deadlines
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            # A redirect would take the key's header along.
            http_client=anthropic.DefaultAsyncHttpxClient(limits=limits, follow_redirects=False),
        )
        # Those from ANTHROPIC_CUSTOM_HEADERS go only where the environment's key may go.
        public = {"accept", "content-type", "user-agent", "anthropic-version"}
        private = [] if address.ambient else [*sdk.default_headers]
        self._headers: dict[str, Any] = {
            name: anthropic.omit for name in private if name.lower() not in public
        }
        self._headers["X-Api-Key"] = address.key

    async def send(
        self, path: str, body: Mapping[str, Any] | None, wav: bytes | None = None
    ) -> Response:
        sdk, options = self._sdk, anthropic.RequestOptions(headers=self._headers)
        if sdk.is_closed():
            raise closed()
        with self.explaining("Cannot reach"):
            if body is None:
                return Response(await sdk.get(path, cast_to=httpx2.Response, options=options))
            response: Any = await sdk.post(
                path, cast_to=httpx2.Response, body=dict(body), options=options, stream=True
            )
            return Response(response)

    @contextmanager
    def explaining(self, trouble: str) -> Iterator[None]:
        try:
            yield
        except anthropic.APIStatusError as error:
            wait = error.response.headers.get("retry-after")
            raise rejection(self._address, error.status_code, error.response.text, wait) from None
        except (anthropic.APIConnectionError, httpx2.RequestError) as error:
            cause = error.__cause__ or error
            raise unreachable(self._address, trouble, str(cause) or type(cause).__name__) from None

    async def aclose(self) -> None:
        await self._sdk.close()
