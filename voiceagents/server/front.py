"""One port for several processes: the front hands each connection to the best of them.

It looks at a request's head without taking it, and passes on the socket itself. So no audio goes
through the front, and a process sees the caller's own address.
"""

import asyncio
import json
import os
import signal
import socket
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prometheus_client.multiprocess import mark_process_dead

from voiceagents.server.admission import READY, health_of
from voiceagents.server.processes import Processes
from voiceagents.server.refusals import Refusal
from voiceagents.server.request_deadline import REQUEST_SECONDS
from voiceagents.server.switchboard import Status, Switchboard
from voiceagents.streams import alongside, wait

FRONT = "VOICEAGENTS_FRONT"  # holds the address at which a process finds its front
LARGEST_HEAD = 16 * 1024  # bytes
# In seconds.
REPORT_EVERY = 0.25
SETTLE = 0.01  # for a connection to become a call, so that the next report counts it
SILENT = 2.0  # without a report, after which a process is taken to be stuck
RETRY = 0.05


@dataclass(eq=False)
class _Member:
    """A process, as the front knows it."""

    link: socket.socket
    status: Status
    heard_at: float
    handed: deque[socket.socket] = field(default_factory=deque)  # and not yet in its status

    @property
    def responsive(self) -> bool:
        return asyncio.get_running_loop().time() - self.heard_at < SILENT

    def fitness(self, head: str) -> tuple[int, ...]:
        status, coming = self.status, len(self.handed)
        return (
            any(key in head for key in status.resume_keys),
            self.responsive,
            "/twilio/stream" in head.partition("\n")[0] and status.promised > coming,
            status.room > coming,
            status.state != Refusal.DRAINING.reason,
            -status.calls - status.promised - coming,
        )


class Front:
    """The parent process of `serve --processes`. It loads no model and holds no call."""

    def __init__(self, processes: Processes, on_ready: Callable[[], None]) -> None:
        self._processes = processes
        self._on_ready = on_ready
        self._members: list[_Member] = []
        self._loop = asyncio.get_running_loop()

    async def run(self, listener: socket.socket, environment: dict[str, str]) -> None:
        with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as links:
            links.bind(address := str(Path(folder, "front")))
            links.listen()
            async with alongside(
                partial(self._accept, links, partial(self._follow, folder)),
                partial(self._accept, listener, self._route),
            ):
                shared = {FRONT: address, "PROMETHEUS_MULTIPROC_DIR": folder}
                await self._processes.run(environment | shared)
        if self._processes.stopped_by == signal.SIGINT:
            raise KeyboardInterrupt

    async def _accept(
        self, listener: socket.socket, handle: Callable[[socket.socket], Awaitable[None]]
    ) -> None:
        async def attend(connection: socket.socket) -> None:
            with connection, suppress(OSError):  # which a time-out is, too
                await handle(connection)

        listener.setblocking(False)
        async with alongside() as start:
            while True:
                try:
                    start(partial(attend, (await self._loop.sock_accept(listener))[0]))
                except OSError:  # such as having no descriptors left
                    await asyncio.sleep(RETRY)

    async def _follow(self, metrics_folder: str, link: socket.socket) -> None:
        member, unread, pid = None, b"", None
        try:
            while data := await self._loop.sock_recv(link, 1 << 16):
                *lines, unread = (unread + data).split(b"\n")
                for pid, taken, fields in map(json.loads, lines):  # noqa: B007
                    status, now = Status(**fields), self._loop.time()
                    member = member or self._enrol(_Member(link, status, now))
                    member.status, member.heard_at = status, now
                    for _ in range(taken):
                        member.handed.popleft().close()
        finally:
            if member:
                self._members.remove(member)
                mark_process_dead(pid, metrics_folder)  # type: ignore[no-untyped-call]
                for connection in member.handed:
                    connection.close()

    def _enrol(self, member: _Member) -> _Member:
        self._members.append(member)
        if len(self._members) == self._processes.count:
            self._on_ready()
        return member

    async def _route(self, connection: socket.socket) -> None:
        async with asyncio.timeout(REQUEST_SECONDS):
            head = await self._peek(connection)
        method, _, rest = head.partition(" ")
        if method in ("GET", "HEAD") and rest.startswith(("/healthz ", "/healthz?")):
            connection.recv(LARGEST_HEAD)  # closing with some unread would reset the connection
            return await self._loop.sock_sendall(connection, self._health(method))
        while head and not self._members:  # noqa: ASYNC110  (only while the models load)
            await asyncio.sleep(RETRY)
        if head:
            member = max(self._members, key=lambda each: each.fitness(head))
            # macOS can lose a socket that its sender closes before it has been received.
            with connection.dup() as kept:
                socket.send_fds(member.link, [b"."], [kept.fileno()])
                member.handed.append(socket.socket(fileno=kept.detach()))

    async def _peek(self, connection: socket.socket) -> str:
        """Empty if the peer has gone."""
        await _readable(connection)
        while True:
            head = connection.recv(LARGEST_HEAD, socket.MSG_PEEK)
            if b"\r\n\r\n" in head or b"\n\n" in head or len(head) in (0, LARGEST_HEAD):
                return head.decode("latin-1")
            await asyncio.sleep(RETRY)  # it stays readable, so there is nothing to wait on

    def _health(self, method: str) -> bytes:
        states = [
            member.status.state if member.responsive else Refusal.OVERLOADED.reason
            for member in self._members
        ]
        state = READY if READY in states else max(states, default="starting")
        code, fields = health_of(
            Refusal.DRAINING.reason if self._processes.stopped_by else state,
            sum(member.status.calls for member in self._members),
        )
        body = json.dumps(fields, separators=(",", ":"))
        return (
            f"HTTP/1.1 {code} {HTTPStatus(code).phrase}\r\ncontent-type: application/json\r\n"
            f"content-length: {len(body)}\r\nconnection: close\r\n\r\n{body * (method == 'GET')}"
        ).encode()


async def _readable(connection: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(connection.fileno())


async def take_from_front(
    board: Switchboard, adopt: Callable[[socket.socket], Coroutine[Any, Any, None]]
) -> None:
    """A process's side: it adopts connections and reports its status, until the front is gone."""
    loop, arrived, taken = asyncio.get_running_loop(), asyncio.Event(), 0

    async def report() -> None:
        nonlocal taken
        with suppress(OSError):
            while True:
                arrived.clear()
                count, taken = taken, 0
                await asyncio.sleep(SETTLE)
                line = json.dumps([os.getpid(), count, asdict(board.status)]) + "\n"
                await loop.sock_sendall(link, line.encode())
                await wait(arrived, loop.time() + REPORT_EVERY)

    with socket.socket(socket.AF_UNIX) as link, suppress(OSError):
        link.setblocking(False)
        await loop.sock_connect(link, os.environ[FRONT])
        async with alongside(report) as start:
            while True:
                await _readable(link)
                with suppress(BlockingIOError):
                    while True:
                        data, descriptors, *_ = socket.recv_fds(link, 1, 1)
                        if not data:
                            return
                        for descriptor in descriptors:
                            os.set_inheritable(descriptor, False)
                            start(partial(adopt, socket.socket(fileno=descriptor)))
                        taken += 1
                        arrived.set()
