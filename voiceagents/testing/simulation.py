"""A whole call, with a caller whom the test scripts."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Literal, Self, TypeVar, Unpack

import numpy as np

from voiceagents.agents.agent import Agent
from voiceagents.audio import LISTENING_RATE, AudioFrame, Samples
from voiceagents.errors import ConfigError
from voiceagents.events import AgentStateEvent, ErrorEvent, Event, HandoffEvent, UserStateEvent
from voiceagents.session.app import VoiceApp
from voiceagents.session.options import SessionOptions
from voiceagents.streams import Channel, wait
from voiceagents.testing import models
from voiceagents.testing.microphone import Microphone
from voiceagents.transports.base import CallDetails, Input, Transport

E = TypeVar("E", bound=Event)
Speech = Literal["simulated", "real", "none"]

WINDOW = 512
STRIDE = 4  # windows
STEP = WINDOW / LISTENING_RATE
SILENCE = AudioFrame(np.zeros(WINDOW, np.int16), LISTENING_RATE)


class _Line(Transport):
    def __init__(self, details: CallDetails, *, typed: bool) -> None:
        self.details = details
        if typed:
            self.sample_rate, self.hears = None, False
        self.inputs = Channel[Input]()
        self.sounds: list[tuple[float, float]] = []
        self.audio = bytearray()
        self.began = asyncio.get_running_loop().time()

    @property
    def now(self) -> float:
        return asyncio.get_running_loop().time() - self.began

    async def open(self) -> None:
        self.began = asyncio.get_running_loop().time()

    def receive(self) -> AsyncIterator[Input]:
        return self.inputs

    async def send(self, frame: AudioFrame) -> None:
        joins = self.sounds and self.sounds[-1][1] >= self.now - 0.001
        start, end = self.sounds.pop() if joins else (self.now, self.now)
        self.sounds.append((start, end + frame.duration))
        self.audio += frame.samples.tobytes()

    async def clear(self) -> None:
        unplayed = max(0.0, self.sounds[-1][1] - self.now) if self.sounds else 0.0
        del self.audio[len(self.audio) - 2 * round(unplayed * LISTENING_RATE) :]
        self.sounds = [
            (start, min(end, self.now)) for start, end in self.sounds if start < self.now
        ]


class Simulation:
    """Use it with `async with`, in a test marked `on_virtual_time`.

    Speech models are simulated unless given. Leaving the block hangs up, and fails if a step of
    a `ScriptedLLM` is unused, or if there was an error event and `errors` was never read.

    With `speech="real"` they are the app's own, and the line carries `noise` or silence whenever
    the caller does not `play`. With `"none"` the call is typed, and loads no speech model.
    """

    def __init__(
        self,
        agent: Agent | type[Agent] | VoiceApp,
        *,
        speech: Speech = "simulated",
        noise: AudioFrame | None = None,
        details: CallDetails | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        if speech not in ("simulated", "real", "none"):
            raise ConfigError(f"speech is {speech!r}. Give 'simulated', 'real' or 'none'.")
        if noise is not None and speech != "real":
            raise ConfigError("Only real speech models can hear noise. Add speech='real'.")
        self._speech = speech
        self._details = details or CallDetails()
        self._microphone = Microphone(self.send, noise) if speech == "real" else None
        simulated: SessionOptions = {
            "vad": models.SimulatedVAD(),
            "stt": models.SimulatedSTT(),
            "tts": models.SimulatedTTS(),
            "turn_detector": models.SimulatedTurnDetector(),
        }
        if speech == "simulated":
            options = simulated | options
        given = agent if isinstance(agent, VoiceApp) else VoiceApp(agent, llm=None)
        self._app = VoiceApp(given.agent, agents=given.agents, **(given.options | options))
        self._app.shared = given.shared
        self.session = self._app.session()
        self.session.on_event(self._note)
        self.events: list[Event] = []
        self._states = {AgentStateEvent.type: "thinking", UserStateEvent.type: "quiet"}
        self._changed = asyncio.Event()
        self._errors_read = False
        self._scripts: set[models.ScriptedLLM] = set()

    async def __aenter__(self) -> Self:
        if self._speech == "simulated":  # otherwise the call loads just what it needs
            await self._app.load()
        self._line = _Line(self._details, typed=self._speech == "none")
        agent = await self._app.agent_for(self._line.details)
        self._call = asyncio.create_task(self.session.run(agent, self._line))
        await self.until(lambda: self.events or self._call.done())
        if self._call.done():
            await self._call
        if self._microphone:
            self._microphone.open_until(self._call)
        self._note_scripts()
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        await self.hang_up()
        if failure:
            return
        if not self._errors_read and self.errors:
            raise AssertionError(f"The call had errors: {self.errors}")
        if unused := sorted(step for llm in self._scripts for step in llm.unused):
            raise AssertionError(f"Steps of the script were never used: {unused}")

    def _note_scripts(self) -> None:
        for kind in ("llm", "realtime"):
            for model in (self._app.options.get(kind), getattr(self.session.agent, kind, None)):
                if isinstance(llm := getattr(model, "llm", model), models.ScriptedLLM):
                    self._scripts.add(llm)

    def _note(self, event: Event) -> None:
        self.events.append(event)
        if isinstance(event, HandoffEvent):
            self._note_scripts()
        if isinstance(event, AgentStateEvent | UserStateEvent):
            self._states[event.type] = event.state
        self._changed.set()

    # What happened. Times are seconds since the call began, as in events.

    @property
    def now(self) -> float:
        return self._line.now

    @property
    def ended(self) -> bool:
        return self._call.done()

    @property
    def idle(self) -> bool:
        """Nobody is speaking, and the agent has nothing to say or do."""
        return set(self._states.values()) == {"listening", "quiet"}

    @property
    def sounds(self) -> list[tuple[float, float]]:
        """When the caller heard the agent: each stretch's start and end."""
        return self._line.sounds

    @property
    def audio(self) -> AudioFrame:
        """Those stretches, end to end."""
        return AudioFrame(np.frombuffer(bytes(self._line.audio), np.int16), LISTENING_RATE)

    @property
    def transcript(self) -> list[tuple[str, str]]:
        """The history's messages, as role and text."""
        return [(message.role, message.text) for message in self.session.history.messages]

    @property
    def errors(self) -> list[ErrorEvent]:
        self._errors_read = True
        return self.of(ErrorEvent)

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    def forget(self) -> None:
        """Drop the events and sound recorded so far, for a test that watches memory."""
        self.events.clear()
        self._line.audio.clear()
        del self._line.sounds[:-1]

    # What the caller does.

    async def say(self, text: str, seconds_per_word: float = 0.3) -> None:
        """Returns at the end of the last word. A final comma or "..." sounds unfinished."""
        if self._speech == "none":
            return self.send(text)
        await self._play(np.concatenate([models.sound(seconds_per_word, w) for w in text.split()]))

    async def cough(self, seconds: float = 0.4) -> None:
        await self._play(models.sound(seconds))

    async def play(self, recording: AudioFrame) -> None:
        """Real audio, for a simulation that was given a real VAD and STT."""
        samples = recording.convert(LISTENING_RATE).samples
        if self._microphone:
            return await self._microphone.play(samples)
        await self._play(np.concatenate([samples, SILENCE.samples, SILENCE.samples]), stride=1)

    async def _play(self, samples: Samples, stride: int = STRIDE) -> None:
        if self._microphone:
            return await self._microphone.play(samples)
        samples, start = np.pad(samples, (0, -len(samples) % WINDOW), "edge"), 0
        while start < len(samples):
            # Once the session has noticed unbroken sound, small frames would only cost time.
            size = WINDOW * (stride if self._states[UserStateEvent.type] == "speaking" else 1)
            frame = AudioFrame(samples[start : (start := start + size)], LISTENING_RATE)
            await asyncio.sleep(frame.duration)
            self.send(frame)
            await asyncio.sleep(0)

    def send(self, item: Input) -> None:
        """Typed text, or any other input that a transport can give."""
        self._line.inputs.put(item)
        if isinstance(item, str) and item.strip():
            self._states[AgentStateEvent.type] = "thinking"

    async def pause(self, seconds: float) -> None:
        """Keep silent."""
        await self._silence(lambda: False, seconds)

    async def until(self, condition: Callable[[], object], timeout: float = 120.0) -> None:
        """Keep silent until the condition holds, which is looked at after each event."""
        await self._silence(condition, timeout)
        if not condition():
            raise AssertionError(f"Still waiting after {timeout} s. Last: {self.events[-5:]}")

    async def until_speaking(self) -> None:
        await self.until(lambda: self._states[AgentStateEvent.type] == "speaking")

    async def until_done(self, timeout: float = 120.0) -> None:
        """Until the agent has nothing more to say or do, or the call has ended."""
        await self.pause(STEP)
        await self.until(lambda: self.ended or self.idle, timeout)

    async def ask(self, text: str) -> None:
        """Say something and hear the whole answer."""
        await self.say(text)
        await self.until_done()

    async def hang_up(self) -> str:
        """Returns the reason for which the call closed."""
        self._line.inputs.close()
        return await self._call

    async def _silence(self, condition: Callable[[], object], seconds: float) -> None:
        loop = asyncio.get_running_loop()
        end = loop.time() + seconds
        self._call.add_done_callback(wake := lambda _: self._changed.set())
        while not condition() and loop.time() < end - 1e-6:
            # Frames of silence matter only while a turn is open, and they are most of the cost.
            in_turn = self._states[UserStateEvent.type] != "quiet" and not self.ended
            if in_turn and not self._microphone:
                await asyncio.sleep(STEP)
                self.send(SILENCE)
                await asyncio.sleep(0)
            else:
                self._changed.clear()
                await wait(self._changed, end)
        self._call.remove_done_callback(wake)
