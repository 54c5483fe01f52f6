import uuid
from contextlib import asynccontextmanager

import numpy as np

from tests.support.room_tones import RATE
from tests.support.waiting import PATIENCE
from voiceagents import AudioFrame
from voiceagents.testing import FarEnd, check_transport


class Participant(FarEnd):
    def __init__(self, person):
        self.person = person

    async def say(self, audio):
        await self.person.publication.wait_for_subscription()
        await self.person.play(audio.samples)

    def heard(self):
        return AudioFrame(np.concatenate([np.empty(0, np.int16), *self.person.frames]), RATE)

    async def hang_up(self):
        await self.person.leave()


async def test_a_room_conforms(stage):
    @asynccontextmanager
    async def dial(app):
        stage.room = uuid.uuid4().hex
        person, bot = await stage.person(), stage.bot(app, grace=0)
        yield Participant(person)
        await bot.reason()

    await check_transport(dial, timeout=PATIENCE)
