"""A call with real speech models over the sound server, for tests and for longer runs."""

import asyncio
from contextlib import asynccontextmanager

from tests.support.waiting import eventually
from voiceagents import Agent, AudioFrame, VoiceApp
from voiceagents.testing import ScriptedLLM

GREETING = "Hello, and welcome to the clinic."
REPLIES = [
    "That costs forty dollars, including delivery.",
    "Please hold while I look that up.",
    "Yes. The train leaves at nine and takes two hours.",
    "Stop by any time, we are open until six.",
    "No, I could not find that name. Would you spell it?",
]
STORY = "Let me read you our terms, which cover bookings, payments and late arrivals. " * 4
OFFER = "I can offer Monday or Tuesday."


def speaking_app(**options):
    llm = ScriptedLLM({"": "Very well."}, delay=0)
    options = {"tts": "piper_steady", "turn_detector": None} | options
    return VoiceApp(Agent(greeting=GREETING), llm=llm, **options)


async def synthesise(tts, text):
    return AudioFrame.join([frame async for frame in tts.synthesize(text)])


class Call:
    def __init__(self, session):
        self.session = session
        self.events = []
        session.on_event(self.events.append)

    def of(self, kind):
        return [event for event in self.events if event.type == kind]

    @property
    def heard(self):
        return [event.text.lower() for event in self.of("user_message")]

    async def say(self, text):
        """Have the agent speak, and wait until the echo of its last word has come and gone."""
        await self.session.say(text)
        await asyncio.sleep(0.5)

    async def begin(self, text, words):
        """Have the agent speak, and return once it has said so many words."""
        before = len(self.events)
        self.session.say(text)

        def said():
            return "".join(e.text for e in self.events[before:] if e.type == "agent_caption")

        await eventually(lambda: len(said().split()) >= words)


@asynccontextmanager
async def greeted(app, transport):
    """A running call whose greeting is over."""
    call = Call(app.session())
    async with transport, asyncio.TaskGroup() as group:
        group.create_task(call.session.run(app.agent, transport))
        await eventually(lambda: call.of("agent_message"))
        yield call
        transport.hang_up()
