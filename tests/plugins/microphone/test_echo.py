"""The agent's sound comes back to its microphone, through a real sound server and real models."""

import re
from contextlib import suppress

import pytest
import pytest_asyncio

from tests.support.microphone_calls import OFFER, REPLIES, STORY, greeted, speaking_app, synthesise
from tests.support.recordings import recordings
from tests.support.waiting import eventually
from voiceagents_plugins import piper
from voiceagents_plugins.microphone import MicrophoneTransport

pytestmark = pytest.mark.asyncio(loop_scope="module")

ROOMY = 0.1  # a buffer that a loaded machine keeps filled


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def app():
    async with speaking_app() as app:
        await app.load()
        yield app


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def tuesday():
    return await synthesise(piper.steady(), "I would like to come on Tuesday.")


async def test_over_its_own_echo_the_agent_hears_only_the_caller(pulse, app, tuesday):
    _, stop = recordings("short/word-stop")[0]
    with pulse.echo(200):
        async with greeted(app, MicrophoneTransport(buffer=ROOMY)) as call:
            await call.say(REPLIES[0])
            await call.session.say(OFFER)
            assert not call.heard
            assert [message.interrupted for message in call.of("agent_message")] == [False] * 3

            await pulse.speak(tuesday)
            await eventually(lambda: len(call.of("agent_message")) == 4)
            assert len(call.heard) == 1 and "tuesday" in call.heard[0]

            await call.begin(STORY, words=4)
            # On a loaded machine a gap in the playback can cost a word, so the caller insists.
            for _ in range(3):
                await pulse.speak(stop)
                with suppress(TimeoutError):
                    await eventually(lambda: len(call.heard) > 1, seconds=4)
                    break
            await eventually(lambda: len(call.heard) > 1)
            # One word over an echo is often misspelt, but it must not be the agent's own.
            assert not set(re.findall(r"\w{4,}", STORY.lower())) & set(
                re.findall(r"\w+", call.heard[1])
            )
            assert call.of("agent_message")[4].interrupted


async def test_with_no_canceller_it_says_so_and_listens_only_between_speeches(
    pulse, app, tuesday, caplog
):
    transport = MicrophoneTransport(echo_cancellation=False, buffer=ROOMY)
    assert transport.half_duplex and "half duplex" in caplog.text
    with pulse.echo(200):
        async with greeted(app, transport) as call:
            await call.say("Monday or Tuesday?")
            assert not call.of("user_state")
            await pulse.speak(tuesday)
            await eventually(lambda: call.heard)
    assert "tuesday" in call.heard[0]
