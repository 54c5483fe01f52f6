"""A call in a LiveKit room."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import Any, Self

from livekit import api, rtc
from pydantic_core import from_json

from voiceagents import (
    AppMessage,
    AudioFrame,
    Away,
    CallDetails,
    ClosedEvent,
    ConfigError,
    Event,
    ToolCallEvent,
    ToolResultEvent,
    Transport,
    VoiceApp,
)
from voiceagents.toolkit import CallEnded, Input, OnEvent, describe, get_logger, hide_secrets
from voiceagents_plugins.livekit import early
from voiceagents_plugins.livekit.front_end import APP_MESSAGES, FrontEnd
from voiceagents_plugins.livekit.inbox import Inbox
from voiceagents_plugins.livekit.microphones import Microphones
from voiceagents_plugins.livekit.options import RoomOptions
from voiceagents_plugins.livekit.phone import Phone
from voiceagents_plugins.livekit.presence import Presence, on_phone
from voiceagents_plugins.livekit.server import LiveKitError, Server
from voiceagents_plugins.livekit.streams import Intake
from voiceagents_plugins.livekit.tasks import Tasks, finish
from voiceagents_plugins.livekit.voice import RATE, Voice

CHAT = "lk.chat"
LONGEST_MESSAGE = 4000  # characters
LONGEST_DATA = 64 * 1024
ON_PURPOSE = ("agent_ended", "closed", "time_limit")  # after other ends, a page should show a fault

# In seconds.
SUBSCRIBER_WAIT = 3.0  # a front end that only shows text never subscribes
SETTLE = 0.5  # for a caller to subscribe, since the server tells only of a track's first subscriber
PUBLISH_TIMEOUT = 15.0
LAST_WORDS = 1.5  # for the last sound and captions to go out
SETUP = 30.0  # to choose the agent and load its models, while the caller hears nothing
WIND_DOWN = 60.0  # after the call, for the app's own code, which could otherwise hold up a drain

logger = get_logger("voiceagents.livekit")


class RoomTransport(Transport):
    """`async with` joins the room and leaves it. Inside, `room` is the SDK's own `rtc.Room`.

    `token` joins with a token made elsewhere, at `url` if that is not the server's.
    """

    sample_rate = RATE

    def __init__(
        self,
        room: str,
        options: RoomOptions | None = None,
        *,
        server: Server | None = None,
        identity: str | None = None,
        token: str | None = None,
        url: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        if not room:
            raise ConfigError("The room has no name. Give the name that the caller joins.")
        self._name = room
        self._options = options = options or RoomOptions()
        self._server = server = server or Server()
        self._url = url or server.url
        self._token = token or _agent_token(server, room, identity)
        self.details = CallDetails(metadata={"room": room, **(metadata or {})})
        self.room = rtc.Room()
        self._exit = AsyncExitStack()
        self._tasks = Tasks(self._failed)
        self._inbox = Inbox(names_talkers=options.everyone)
        self._presence = Presence(self.room, options)
        self._front_end = FrontEnd(self.room, self._presence)
        self._phone = Phone(self.room, server, self._presence, self._inbox)
        self._voice: Voice | None = None
        self._captions: asyncio.Task[None] | None = None
        self._publishing: asyncio.Task[None] | None = None
        self._setup: asyncio.Timeout | None = None
        self._subscribed = False
        self._closed_for: str | None = None
        self._tools_running = 0

    async def __aenter__(self) -> Self:
        room, presence, tasks = self.room, self._presence, self._tasks
        recordings = early.EarlyAudio(presence)
        Microphones(presence, self._inbox, recordings, tasks, everyone=self._options.everyone)
        room.register_text_stream_handler(CHAT, Intake(room, presence, tasks, self._typed))
        room.register_text_stream_handler(APP_MESSAGES, Intake(room, presence, tasks, self._data))
        room.register_byte_stream_handler(
            early.TOPIC, Intake(room, presence, tasks, recordings.read)
        )
        room.on("local_track_subscribed", self._note_subscriber)
        try:
            # A cancelled connect would leave the SDK's native half in the room.
            await finish(self._connect())
        except BaseException:
            await finish(self._exit.aclose())
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await finish(self._exit.aclose())

    async def _connect(self) -> None:
        limits = rtc.DataStreamOptions(max_payload_byte_length=early.MOST_BYTES)
        try:
            await self.room.connect(
                self._url, self._token, rtc.RoomOptions(auto_subscribe=False, data_stream=limits)
            )
        except rtc.ConnectError as error:
            await self._server.check()
            raise LiveKitError(
                f"Cannot join room {self._name!r} ({hide_secrets(error.message)}). "
                "Check that the server's media ports can be reached."
            ) from None
        self._voice = voice = Voice()
        self._exit.push_async_callback(voice.aclose)
        self._exit.push_async_callback(self.room.disconnect)
        self._exit.push_async_callback(self._tasks.aclose)
        self._exit.push_async_callback(self._take_leave, voice)
        self._presence.review()
        # An incoming phone call is answered only once there is a track for it to hear.
        self._publishing = self._tasks.spawn(self._publish(voice))
        self._tasks.spawn(self._front_end.show_state())
        self._tasks.spawn(self._presence.end_when_deserted())

    async def _publish(self, voice: Voice) -> None:
        async with asyncio.timeout(PUBLISH_TIMEOUT):
            await voice.publish(self.room)
        self._presence.review()

    def _note_subscriber(self) -> None:
        self._subscribed = True
        self._presence.review()

    async def wait_for_caller(self) -> CallDetails:
        """Complete `details`, so that an agent can be chosen by them. It may raise `CallEnded`."""
        if not self._voice:
            raise ConfigError("The room has not been joined. Use `async with RoomTransport(...)`.")
        await self._presence.until(lambda: self._presence.callers)
        person = self._presence.callers[0]
        known = {
            "room_metadata": self.room.metadata,
            "identity": person.identity,
            "name": person.name,
            "participant_metadata": person.metadata,
            "attributes": person.attributes,
        }
        self.details = replace(
            self.details,
            caller=_number(person) or person.identity,
            metadata={**self.details.metadata, **known},
            by_phone=on_phone(person),
            group=self._options.everyone,
        )
        return self.details

    async def open(self) -> None:
        presence = self._presence
        if self._setup and not presence.ended:
            self._setup.reschedule(None)
        await self.wait_for_caller()
        await presence.until(lambda: self.room.local_participant.track_publications)
        if not await presence.until(lambda: presence.listening, self._options.answer_timeout):
            self.end("no_answer")
        await presence.until(lambda: self._subscribed, SUBSCRIBER_WAIT)
        if len(self.room.remote_participants) > 1:
            await presence.until(lambda: False, SETTLE)
        self._front_end.set_state("listening")
        self._captions = self._tasks.spawn(self._front_end.show_captions())
        self._tasks.spawn(self._follow_caller())

    async def _follow_caller(self) -> None:
        presence = self._presence
        with suppress(CallEnded):
            while True:
                await presence.until(lambda: not presence.listening)
                self._inbox.put(Away(True))
                await presence.until(lambda: presence.listening)
                while await presence.until(lambda: not presence.listening, SETTLE):
                    await presence.until(lambda: presence.listening)
                self._front_end.notify(Away(False))
                self._inbox.put(Away(False))
        self._inbox.put(CallEnded(presence.ended or "hang_up"))

    async def _typed(self, reader: rtc.TextStreamReader, sender: str) -> None:
        if (text := await self._read(reader, sender, LONGEST_MESSAGE)) is not None:
            await self._pass_on(sender, text)

    async def _data(self, reader: rtc.TextStreamReader, sender: str) -> None:
        if (text := await self._read(reader, sender, LONGEST_DATA)) is None:
            return
        try:
            message = AppMessage(from_json(text, allow_inf_nan=False))
        except ValueError:
            return await self._refuse(sender, "it is not plain JSON, or is nested too deeply")
        await self._pass_on(sender, message)

    async def _read(self, reader: rtc.TextStreamReader, sender: str, limit: int) -> str | None:
        """None if it was too long, of which the sender has been told."""
        text = ""
        async for piece in reader:
            text += piece
            if len(text) > limit:
                await self._refuse(sender, f"the limit is {limit} characters")
                return None
        return text

    async def _pass_on(self, sender: str, item: Input) -> None:
        if not self._inbox.said(sender, item):
            await self._refuse(sender, "messages are coming too fast")

    async def _refuse(self, sender: str, why: str) -> None:
        await self.room.local_participant.send_text(
            f"That message was not read: {why}.", topic=CHAT, destination_identities=[sender]
        )

    @property
    def ended(self) -> bool:
        """The caller has gone, though the app may still be winding down."""
        return bool(self._presence.ended)

    def end(self, reason: str) -> None:
        """End the call from outside, at any stage. The session closes with this reason."""
        self._presence.end(reason)

    def _failed(self, error: BaseException) -> None:
        if not self._presence.ended:
            logger.error("The call in room %r failed: %s", self._name, describe(error))
            self.end("error")

    async def _take_leave(self, voice: Voice) -> None:
        presence = self._presence
        presence.end("closed")
        with suppress(TimeoutError):
            async with asyncio.timeout(LAST_WORDS):
                if presence.listening:
                    await voice.play_out()
                # What the SDK makes for a request that was cancelled is never freed.
                await asyncio.wait([task for task in (self._publishing, self._captions) if task])
        ours_to_end = self._options.hang_up and not self._options.everyone
        if ours_to_end and presence.online and presence.ended != "transferred":
            await self._phone.hang_up(browsers=self._closed_for in ON_PURPOSE)

    def receive(self) -> AsyncIterator[Input]:
        return self._inbox.read()

    async def send(self, frame: AudioFrame) -> None:
        if self._voice:
            await self._voice.send(frame)

    async def clear(self) -> None:
        if self._voice:
            self._voice.clear()

    def notify(self, event: Event) -> None:
        if isinstance(event, ClosedEvent):
            self._closed_for = event.reason
        if isinstance(event, ToolCallEvent | ToolResultEvent):
            self._tools_running += 1 if isinstance(event, ToolCallEvent) else -1
            self._wind_down()
        self._inbox.notify(event)
        if self._captions:
            self._front_end.notify(event)

    async def send_keys(self, keys: str) -> None:
        await self._phone.send_keys(keys)

    async def transfer(self, to: str) -> None:
        await self._phone.transfer(to)

    async def hold_call(self, app: VoiceApp, on_event: OnEvent | None = None) -> str:
        """Wait for the caller, run the app's agent for them, and return why the call ended."""
        try:
            await self.wait_for_caller()
        except CallEnded as ended:
            app.missed(self.details, ended.reason)
            return ended.reason
        limit = self._setup = asyncio.timeout(SETUP)

        self._presence.watchers.append(self._wind_down)
        try:
            async with limit:
                await app.hold(self, on_event)
        except TimeoutError as error:
            if limit.expired():
                raise LiveKitError("The app took too long to begin or end the call.") from error
            raise
        finally:
            self._setup = None
            self._presence.watchers.remove(self._wind_down)
        return self._closed_for or "closed"

    def _wind_down(self) -> None:
        """The count begins when no tool runs, since a write has all of its own time-out."""
        if (limit := self._setup) and self._presence.ended and not limit.expired():
            due = asyncio.get_running_loop().time() + WIND_DOWN
            limit.reschedule(None if self._tools_running else min(due, limit.when() or due))


async def join(
    app: VoiceApp,
    room: str,
    options: RoomOptions | None = None,
    *,
    server: Server | None = None,
    identity: str | None = None,
    on_event: OnEvent | None = None,
) -> str:
    """Load the app's models, hold one call in a room, and return why it ended."""
    await app.load()
    try:
        async with RoomTransport(room, options, server=server, identity=identity) as transport:
            return await transport.hold_call(app, on_event)
    finally:
        await app.finish()


def _number(person: rtc.Participant) -> str | None:
    """A browser can set its own attributes, so only a phone's number is believed."""
    return person.attributes.get("sip.phoneNumber") if on_phone(person) else None


def _agent_token(server: Server, room: str, identity: str | None) -> str:
    grants = api.VideoGrants(room_join=True, room=room, agent=True, can_update_own_metadata=True)
    token = server.token().with_identity(identity or f"agent-{uuid.uuid4().hex[:8]}")
    return token.with_kind("agent").with_grants(grants).to_jwt()
