import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

from voiceagents.testing import FarEnd, check_transport
from voiceagents_plugins.microphone import MicrophoneTransport


async def test_the_microphone_conforms(pulse):
    @dataclass
    class Person(FarEnd):
        transport: MicrophoneTransport
        played: object

        async def say(self, audio):
            await pulse.speak(audio)

        def heard(self):
            return self.played()

        async def hang_up(self):
            self.transport.hang_up()

    @asynccontextmanager
    async def dial(app):
        async with (
            pulse.recording() as played,
            MicrophoneTransport(buffer=0.1) as transport,
            asyncio.TaskGroup() as group,
        ):
            group.create_task(app.run(transport))
            yield Person(transport, played)

    await check_transport(dial)
