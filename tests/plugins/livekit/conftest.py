import asyncio
import os
import shutil
import sys
import uuid
from contextlib import suppress

import pytest
from livekit import api

from tests.support import room_tones
from tests.support.livekit_server import LocalServer
from tests.support.programs import missing
from tests.support.room_people import Bot, Person
from tests.support.room_tones import tone_app
from tests.support.waiting import PATIENCE, eventually


@pytest.fixture(scope="package")
def server():
    if not shutil.which("livekit-server"):
        missing("no livekit-server on PATH: source .ci/livekit.sh")
    with LocalServer() as server:
        yield server


class Command:
    """`voiceagents ...` in a process of its own."""

    def __init__(self, process):
        self.process, self.log = process, ""
        self._reading = asyncio.create_task(self._read())

    async def _read(self):
        async for line in self.process.stderr:
            self.log += line.decode()

    async def logs(self, text, times=1):
        await eventually(lambda: self.log.count(text) >= times or self._reading.done())
        assert self.log.count(text) >= times, self.log

    async def status(self):
        await asyncio.wait_for(asyncio.shield(self._reading), PATIENCE)
        return await self.process.wait()


class Stage:
    """Makes what a test needs, in a room of its own unless another is named, and clears it away."""

    def __init__(self, server):
        self.server, self.room = server, uuid.uuid4().hex
        self.people, self._tasks, self._commands = [], [], []

    async def person(self, identity="caller", *, room=None, microphone=True, **token):
        self.people.append(person := Person(self.server, room or self.room, identity, **token))
        return await person.join(microphone)

    def bot(self, app=None, **options):
        bot = Bot(self.server, self.room, app or tone_app(), **options)
        self._tasks.append(bot.task)
        return bot

    async def start(self, worker):
        self._tasks.append(task := asyncio.create_task(worker.run()))
        await eventually(worker.registered.is_set)
        return task

    async def dispatch(self, name, room, metadata=""):
        request = api.CreateAgentDispatchRequest(agent_name=name, room=room, metadata=metadata)
        async with self.server.api() as client:
            return await client.agent_dispatch.create_dispatch(request)

    async def delete_room(self, room=None):
        async with self.server.api() as client:
            await client.room.delete_room(api.DeleteRoomRequest(room=room or self.room))

    async def command(self, name, *arguments, **env):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "voiceagents", name),
            *(room_tones.__file__, *arguments),
            env=os.environ | self.server.env | env,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        self._commands.append(command := Command(process))
        return command

    async def clear(self):
        await asyncio.gather(*(person.leave() for person in self.people))
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for command in self._commands:
            with suppress(ProcessLookupError):
                command.process.kill()
            await command.status()


@pytest.fixture
async def stage(server):
    yield (stage := Stage(server))
    await stage.clear()
