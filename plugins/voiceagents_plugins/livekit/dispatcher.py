"""A worker's connection to LiveKit's dispatcher, made again whenever it is lost."""

import asyncio
import os
import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import version

import aiohttp
from google.protobuf.message import DecodeError
from livekit import api
from livekit.protocol import agent, models

from voiceagents.toolkit import get_logger
from voiceagents_plugins.livekit.server import LiveKitError, Server

# In seconds.
CONNECT_TIMEOUT = 10.0
HEARTBEAT = 10.0
FIRST_RETRY = 0.5
LONGEST_RETRY = 15.0

logger = get_logger("voiceagents.livekit")


def back_off() -> Iterator[float]:
    """With jitter, so that a server that comes back is not met by every worker at once."""
    longest = FIRST_RETRY
    while True:
        yield random.uniform(longest / 2, longest)
        longest = min(2 * longest, LONGEST_RETRY)


class Dispatcher:
    def __init__(
        self, server: Server, name: str, on_message: Callable[[agent.ServerMessage], None]
    ) -> None:
        self._server = server
        self._on_message = on_message
        self._outbox = asyncio.Queue[agent.WorkerMessage]()
        self._delays = back_off()
        self.registered = asyncio.Event()
        self._registration = agent.RegisterWorkerRequest(
            type=agent.JT_ROOM,
            agent_name=name,
            deployment=os.getenv("LIVEKIT_AGENT_DEPLOYMENT", ""),
            version=version("voiceagents"),
            allowed_permissions=models.ParticipantPermission(
                can_publish=True,
                can_subscribe=True,
                can_publish_data=True,
                can_update_metadata=True,
                agent=True,
            ),
        )

    def send(self, message: agent.WorkerMessage) -> None:
        """Dropped while there is no connection: the next one knows nothing of this one's jobs."""
        if self.registered.is_set():
            self._outbox.put_nowait(message)

    async def run(self) -> None:
        async with await self._server.http() as http:
            while True:
                try:
                    with self._server.explained():
                        await self._converse(http)
                    cause = "LiveKit's dispatcher closed the connection."
                except LiveKitError as error:
                    cause = str(error)
                delay = next(self._delays)
                logger.warning("%s Trying again in %.1f s.", cause, delay)
                await asyncio.sleep(delay)

    async def _converse(self, http: aiohttp.ClientSession) -> None:
        token = self._server.token().with_grants(api.VideoGrants(agent=True)).to_jwt()
        hosted = os.getenv("LIVEKIT_WORKER_TOKEN")  # LiveKit Cloud sets it for agents that it runs
        async with asyncio.timeout(CONNECT_TIMEOUT):
            socket = await http.ws_connect(
                f"{self._server.url}/agent",
                headers={"Authorization": f"Bearer {token}"},
                params={"worker_token": hosted} if hosted else None,
                heartbeat=HEARTBEAT,
            )
        self._outbox = asyncio.Queue()
        self._outbox.put_nowait(agent.WorkerMessage(register=self._registration))
        try:
            async with (
                socket,
                asyncio.timeout(CONNECT_TIMEOUT) as registering,
                asyncio.TaskGroup() as group,
            ):
                writing = group.create_task(self._write(socket))
                # These cost the connection, and not the calls.
                with suppress(DecodeError, aiohttp.ClientError, OSError):
                    async for received in socket:
                        if received.type is aiohttp.WSMsgType.BINARY:
                            self._read(agent.ServerMessage.FromString(received.data))
                        if self.registered.is_set():
                            registering.reschedule(None)
                writing.cancel()
        finally:
            self.registered.clear()

    def _read(self, message: agent.ServerMessage) -> None:
        if message.HasField("register"):
            self._delays = back_off()
            self.registered.set()
        self._on_message(message)

    async def _write(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        try:
            while True:
                await socket.send_bytes((await self._outbox.get()).SerializeToString())
        except ConnectionError:
            await socket.close()
