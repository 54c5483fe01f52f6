"""A network between a caller and the server, which a test can break."""

import asyncio
from contextlib import asynccontextmanager, closing, suppress
from urllib.parse import urlsplit


class Network:
    def __init__(self, site):
        self.site = site  # where new connections lead
        self.url = ""
        self.upward, self.downward = asyncio.Event(), asyncio.Event()
        self._links = []
        self.mend()

    def fall_silent(self):
        """Nothing gets through, and nobody is told."""
        self.upward.clear()
        self.downward.clear()

    def mend(self):
        self.upward.set()
        self.downward.set()

    def cut(self):
        """Both ends are told that their connections are gone, with what was on its way."""
        while self._links:
            self._links.pop().transport.abort()

    async def relay(self, reader, writer):
        async def copy(source, sink, flowing):
            with closing(sink), suppress(ConnectionError):
                while data := await source.read(1 << 16):
                    await flowing.wait()
                    if not sink.is_closing():
                        sink.write(data)
                await flowing.wait()

        port = urlsplit(self.site.url).port
        their_reader, their_writer = await asyncio.open_connection("127.0.0.1", port)
        self._links += [writer, their_writer]
        await asyncio.gather(
            copy(reader, their_writer, self.upward), copy(their_reader, writer, self.downward)
        )


@asynccontextmanager
async def network_to(site):
    network = Network(site)
    async with await asyncio.start_server(network.relay, "127.0.0.1") as server:
        network.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield network
        finally:
            network.cut()
            network.mend()
