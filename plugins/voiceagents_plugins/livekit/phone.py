"""What only a phone call has: keys, transfer, and a line to hang up."""

import asyncio
import re

import aiohttp
from livekit import api, rtc
from livekit.protocol.sip import STS_TRANSFER_ONGOING, STS_TRANSFER_SUCCESSFUL

from voiceagents import Keypad, ToolError
from voiceagents.toolkit import get_logger, hide_secrets
from voiceagents_plugins.livekit.inbox import Inbox
from voiceagents_plugins.livekit.presence import Presence, on_phone
from voiceagents_plugins.livekit.server import Server

KEYS = "0123456789*#ABCD"  # in the order of their codes in RFC 4733
KEY_TIME = 0.3  # seconds from key to key: a menu takes tones that run together for one
HANG_UP_TIMEOUT = 2.0
API_ERRORS = (api.ServerError, aiohttp.ClientError, TimeoutError)

logger = get_logger("voiceagents.livekit")


class Phone:
    def __init__(self, room: rtc.Room, server: Server, presence: Presence, inbox: Inbox) -> None:
        self._room = room
        self._server = server
        self._presence = presence
        self._inbox = inbox
        room.on("sip_dtmf_received", self._pressed)

    def _pressed(self, tone: rtc.SipDTMF) -> None:
        who = tone.participant.identity if tone.participant else None
        if who in self._presence.heard and 0 <= tone.code < len(KEYS):
            self._inbox.said(who, Keypad(KEYS[tone.code]))

    def _on_the_line(self) -> list[str]:
        return [person.identity for person in self._presence.callers if on_phone(person)]

    async def send_keys(self, keys: str) -> None:
        if not self._on_the_line():
            raise ToolError("Keys cannot be pressed: this is not a phone call.")
        keys = "".join(keys.upper().split())
        if not keys or set(keys) - set(KEYS):
            raise ToolError("A phone's keys are 0 to 9, *, # and A to D.")
        for key in keys:
            await self._room.local_participant.publish_dtmf(code=KEYS.index(key), digit=key)
            await asyncio.sleep(KEY_TIME)

    async def transfer(self, to: str) -> None:
        if len(callers := self._on_the_line()) != 1:
            raise ToolError("Only a call with one person on a phone can be transferred.")
        request = api.TransferSIPParticipantRequest(
            room_name=self._room.name, participant_identity=callers[0], transfer_to=_address(to)
        )
        # The caller may leave the room before the server has answered.
        self._presence.transferring, done = True, False
        try:
            async with self._server.api() as client:
                outcome = await client.sip.transfer_sip_participant(request)
            # An older server's answer to a success is empty, which reads as "ongoing".
            empty = outcome.status == STS_TRANSFER_ONGOING and not outcome.transfer_id
            done = empty or outcome.status == STS_TRANSFER_SUCCESSFUL
        except API_ERRORS as error:
            cause = error.message if isinstance(error, api.ServerError) else type(error).__name__
            logger.warning("LiveKit could not transfer the call: %s", hide_secrets(cause))
        finally:
            self._presence.transferring = False
            if done or (self._presence.online and not self._on_the_line()):
                self._presence.end("transferred" if done else "hang_up")
        if not done:
            raise ToolError("The transfer failed. The caller is still on the line.")

    async def hang_up(self, *, browsers: bool) -> None:
        """A phone stays connected to a room that the agent has left, and hears nothing.

        LiveKit's stock front ends take an agent that leaves before them for one that failed.
        """
        everyone = [person.identity for person in self._presence.callers]
        for identity in everyone if browsers else self._on_the_line():
            who = api.RoomParticipantIdentity(room=self._room.name, identity=identity)
            try:
                async with asyncio.timeout(HANG_UP_TIMEOUT), self._server.api() as client:
                    await client.room.remove_participant(who)
            except API_ERRORS as error:
                if getattr(error, "status", None) != 404:  # they hung up first
                    logger.warning("The call could not be hung up (%s).", type(error).__name__)


def _address(to: str) -> str:
    if re.fullmatch(r"(sips?|tel):[^\s<>]+", to):
        return to
    if re.fullmatch(r"\+?\d+", number := re.sub(r"[\s().-]", "", to)):
        return f"tel:{number}"
    raise ToolError("A call can be transferred to a phone number or a sip: address.")
