"""Who the caller is, whether they are there, and why the call is over."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from livekit import rtc

from voiceagents.toolkit import CallEnded
from voiceagents_plugins.livekit.options import RoomOptions

Kind = rtc.ParticipantKind
Reason = rtc.DisconnectReason

PEOPLE = (
    Kind.PARTICIPANT_KIND_STANDARD,
    Kind.PARTICIPANT_KIND_SIP,
    Kind.PARTICIPANT_KIND_CONNECTOR,
)
ROOM_ENDINGS = {
    Reason.ROOM_DELETED: "room_closed",
    Reason.ROOM_CLOSED: "room_closed",
    Reason.PARTICIPANT_REMOVED: "removed",
    Reason.DUPLICATE_IDENTITY: "removed",
}
CALLER_ENDINGS = {
    Reason.USER_REJECTED: "busy",
    Reason.USER_UNAVAILABLE: "no_answer",
    Reason.SIP_TRUNK_FAILURE: "sip_failure",
    Reason.PARTICIPANT_REMOVED: "hang_up",
    Reason.ROOM_DELETED: "room_closed",
    Reason.ROOM_CLOSED: "room_closed",
}
CHANGES: tuple[rtc.room.EventTypes, ...] = (
    *("participant_connected", "participant_active", "participant_attributes_changed"),
    *("participant_permissions_changed", "connection_state_changed", "reconnected"),
    *("track_published", "track_unpublished", "track_subscribed", "track_unsubscribed"),
    "local_track_subscribed",
)


def on_phone(person: rtc.Participant) -> bool:
    return person.kind == Kind.PARTICIPANT_KIND_SIP


def _is_person(participant: rtc.Participant) -> bool:
    """Not a recorder, an agent, an agent's avatar, or someone who can only watch."""
    may = participant.permissions
    return (
        participant.kind in PEOPLE
        and "lk.publish_on_behalf" not in participant.attributes
        and (may.can_publish or may.can_publish_data)
    )


def _answered(person: rtc.Participant) -> bool:
    return not on_phone(person) or person.attributes.get("sip.callStatus", "active") == "active"


class Presence:
    """Reads the room's state afresh at each event, so the order of events does not matter."""

    def __init__(self, room: rtc.Room, options: RoomOptions) -> None:
        self._room = room
        self._options = options
        self._identity = options.participant
        self._changed = asyncio.Event()
        self._began = False
        self.watchers: list[Callable[[], None]] = []
        self.transferring = False
        self.ended: str | None = None
        for event in CHANGES:
            room.on(event, lambda: self.review())
        room.on("participant_disconnected", self._left)
        room.on("disconnected", lambda why: self.end(ROOM_ENDINGS.get(why, "connection_lost")))

    @property
    def callers(self) -> list[rtc.RemoteParticipant]:
        """Those in the room whom the agent is for, by arrival. A phone may still be ringing."""
        present = self._room.remote_participants
        if not self._identity:
            people = sorted(
                filter(_is_person, present.values()),
                key=lambda person: person.joined_at.timestamp() if person.joined_at else 0,
            )
            if self._options.everyone or not people:
                return people
            self._identity = people[0].identity
        return [present[self._identity]] if self._identity in present else []

    @property
    def heard(self) -> dict[str, rtc.RemoteParticipant]:
        return {person.identity: person for person in self.callers if _answered(person)}

    @property
    def online(self) -> bool:
        return self._room.connection_state == rtc.ConnectionState.CONN_CONNECTED

    @property
    def listening(self) -> bool:
        active = rtc.ParticipantState.PARTICIPANT_STATE_ACTIVE
        return self.online and any(person.state == active for person in self.heard.values())

    def review(self) -> None:
        self._began |= self.listening
        self._changed.set()
        self._changed = asyncio.Event()
        for watcher in self.watchers:
            watcher()

    def end(self, reason: str) -> None:
        self.ended = self.ended or reason
        self.review()

    async def until(self, holds: Callable[[], object], timeout: float | None = None) -> bool:
        """False if the time ran out. Raises `CallEnded` once the call is over."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not (self.ended or holds()):
                    await self._changed.wait()
        if self.ended:
            raise CallEnded(self.ended)
        return bool(holds())

    async def end_when_deserted(self) -> None:
        with suppress(CallEnded):
            if not await self.until(lambda: self.callers, self._options.caller_timeout):
                self.end("no_caller")
            while True:
                # While our own connection is down, the room looks empty whoever is in it.
                await self.until(lambda: self.online and not (self.callers or self.transferring))
                if not await self.until(
                    lambda: self.callers or not self.online, self._options.grace
                ):
                    self.end("hang_up")

    def _left(self, person: rtc.RemoteParticipant) -> None:
        if self._options.everyone:
            last = _is_person(person) and not self.callers
        else:
            last = person.identity == self._identity
        # No reason is given when it is we who are reconnecting.
        # In a transfer, only the server's answer tells whether they were put through or gave up.
        if last and not self.transferring and (why := person.disconnect_reason):
            if why in CALLER_ENDINGS:
                self.end(CALLER_ENDINGS[why])
            elif on_phone(person):
                self.end("hang_up" if self._began else "no_answer")
        self.review()
