"""Keeps the conversation that a speech-to-speech provider holds in step with one call's history.

Each request states the whole conversation, as it does for an LLM, and only the difference is
sent. So a dropped draft, a summary, a handoff and a lost connection are all the same case.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

from voiceagents.audio import AudioFrame
from voiceagents.chat import (
    CALL_BEGINS,
    CONTINUE,
    ChatItem,
    ChatMessage,
    ChatRequest,
    ToolCall,
    ToolResult,
)
from voiceagents.errors import ModelError
from voiceagents.models.connection import (
    RealtimeConnection,
    RealtimeItem,
    RealtimeOutput,
    RealtimeSetup,
)
from voiceagents.models.recording import Recording, items_of, setup_of
from voiceagents.streams import closing

# All in seconds.
RETRIES = (0.0, 0.2, 0.5)  # the waits before a response is asked for again
BATCH = 0.09  # of the caller's sound in one message while they speak
LONGEST_MESSAGE = 2.0  # and in one that catches up
NO_NOISE = 1.4  # a recording this long is seldom dismissed, so it may go where it cannot be undone

Cut = Callable[[], tuple[str, float] | None]
"""If a reply was cut off, the words and the seconds of it that were heard."""

logger = logging.getLogger("voiceagents")


@dataclass(eq=False)
class _Held(RealtimeItem):
    """An item, with what only this module needs to know of it."""

    recording: Recording | None = None
    frames: int = 0  # of the recording that it has been given
    unfinished: bool = False  # a reply that stopped before its end
    cut: Cut | None = None

    @property
    def has_grown(self) -> bool:
        """The caller went on after the pause at which it was added."""
        return self.recording is not None and self.frames < self.recording.end

    @property
    def key(self) -> Hashable:
        if self.recording:
            return "user", *self.recording.text.split()
        return self if self.unfinished else _key(self.content)


def _key(item: ChatItem) -> Hashable:
    if isinstance(item, ChatMessage):
        return item.role, *item.text.split()
    return (item.id, item.name, item.arguments) if isinstance(item, ToolCall) else item


class Conversation:
    """One call's, with one model. It gives one response at a time."""

    def __init__(
        self,
        connect: Callable[[RealtimeSetup], RealtimeConnection],
        *,
        edits: bool,
        spoken: bool = True,
    ) -> None:
        self._connect = connect
        self._edits = edits
        self._spoken = spoken
        self._lock = asyncio.Lock()
        self._connection: RealtimeConnection | None = None
        self._setup = RealtimeSetup()
        self._held: list[_Held] = []
        self._buffer: tuple[Recording, int] | None = None  # sent up to there, and in no item yet
        self._next: Recording | None = None  # all that comes before this one has been sent
        self._spare: RealtimeConnection | None = None
        self._closing: set[asyncio.Future[None]] = set()

    # Requests.

    async def prepare(self, request: ChatRequest, recordings: Sequence[Recording] = ()) -> None:
        """Connect, and send what is known so far. A failure is left for `respond` to meet."""
        async with self._lock:
            await self._bring_into_step(request, recordings, asking=False)
            self._next = recordings[-1] if recordings else None

    async def respond(
        self, request: ChatRequest, recordings: Sequence[Recording] = (), cut: Cut | None = None
    ) -> AsyncIterator[RealtimeOutput]:
        """The caller's last words go as sound, if one of `recordings` has just those words.

        Once there has been output there is no second try, as it would repeat what was heard.
        """
        waits, began = iter(RETRIES), False
        async with self._lock:
            while True:
                try:
                    connection = await self._bring_into_step(request, recordings, asking=True)
                    async with closing(self._response(connection, cut)) as outputs:
                        async for output in outputs:
                            began = began or isinstance(output, str | ToolCall | AudioFrame)
                            yield output
                    return
                except ModelError as error:
                    passing = getattr(error, "passing", False)
                    if began or not passing or (wait := next(waits, None)) is None:
                        raise
                    logger.info("Trying again: %s", error)
                await asyncio.sleep(wait)

    async def _response(
        self, connection: RealtimeConnection, cut: Cut | None
    ) -> AsyncIterator[RealtimeOutput]:
        said, spoke = ChatMessage("assistant", ""), False
        self._held.append(reply := _Held(said, unfinished=True, cut=cut))
        self._next = None
        async with closing(connection.respond(reply)) as outputs:
            async for output in outputs:
                spoke = spoke or isinstance(output, str | AudioFrame)
                if isinstance(output, str):
                    said.text += output
                elif isinstance(output, ToolCall):
                    self._held.append(_Held(output, id=output.id))
                yield output
        reply.unfinished = False
        if not spoke:
            self._held.remove(reply)
            if isinstance(self._held[-1].content, ToolResult):
                yield ""  # after a tool, having nothing to add is an answer

    # The caller's sound, while they are still speaking.

    def hear(self, recording: Recording) -> None:
        """Send what is new of it, so that little is left to send when the turn ends."""
        if not (self._connection and self._connection.usable):
            return
        long = len(recording.frames) * recording.frames[0].duration >= NO_NOISE
        if self._edits or (recording is self._next and long):
            unsent = recording.frames[self._sent_of(recording) :]
            if sum(frame.duration for frame in unsent) >= BATCH:
                self._send(self._connection, recording, len(recording.frames))

    def dismiss(self, recording: Recording) -> None:
        """It was no turn."""
        if self._connection and self._edits and self._buffer and self._buffer[0] is recording:
            self._clear(self._connection)
        self._next = None
        self._drop_spare()

    def stand_by(self, request: ChatRequest | None = None) -> None:
        """Open the next connection now, if one may soon be needed. No conversation is sent.

        `request` shows the setup, and that no reply is being talked over.
        """
        if self._connection and self._connection.usable:
            guided = any(item.role == "system" for item in self._held)
            if self._edits or (request and not guided):
                return
        elif request and (setup := setup_of(request, spoken=self._spoken)) != self._setup:
            self._drop_spare()
            self._setup = setup
        elif not (request or self._connection):
            return
        if not (self._spare and self._spare.usable):
            self._drop_spare()
            self._spare = self._connect(self._setup)

    def _sent_of(self, recording: Recording) -> int:
        if self._buffer and self._buffer[0] is recording:
            return self._buffer[1]
        return next((e.frames for e in reversed(self._held) if e.recording is recording), 0)

    def _send(self, connection: RealtimeConnection, recording: Recording, end: int) -> None:
        if self._buffer and self._buffer[0] is not recording:
            self._clear(connection)
        start = self._sent_of(recording)
        step = max(1, int(LONGEST_MESSAGE / recording.frames[0].duration))
        for at in range(start, end, step):
            connection.hear(AudioFrame.join(recording.frames[at : min(at + step, end)]))
        self._buffer = recording, max(start, end)

    def _clear(self, connection: RealtimeConnection) -> None:
        connection.clear()
        self._buffer = None

    # From what the provider holds to what it should.

    async def _bring_into_step(
        self, request: ChatRequest, recordings: Sequence[Recording], *, asking: bool
    ) -> RealtimeConnection:
        """Nothing is awaited after the first change, so a cancellation cannot split them."""
        setup = setup_of(request, spoken=self._spoken)
        if (connection := self._connection) and connection.usable:
            with suppress(ModelError):  # it is then no longer usable
                await connection.settle()
        wanted = self._wanted(request, recordings, asking=asking)
        if not (connection and self._amend(connection, setup, wanted, asking=asking)):
            connection = self._replace(setup)
            self._append(connection, wanted)
        if asking:
            self._drop_spare()
        return connection

    def _wanted(
        self, request: ChatRequest, recordings: Sequence[Recording], *, asking: bool
    ) -> list[_Held]:
        known = dict.fromkeys([*(e.recording for e in self._held if e.recording), *recordings])
        wanted = [_Held(item) for item in items_of(request, [each.text for each in known])]
        if wanted[0].role in ("assistant", "tool") if wanted else asking:
            wanted.insert(0, _Held(ChatMessage("user", CALL_BEGINS)))
        if asking and wanted[-1].role == "assistant":
            wanted.append(_Held(ChatMessage("user", CONTINUE)))
        unused = [each for each in recordings if each.end]
        for item in reversed(wanted):
            if not (unused and isinstance(item.content, ChatMessage) and item.role != "assistant"):
                break
            if item.role == "user" and item.content.text == unused[-1].text:
                item.recording = unused.pop()
        return wanted

    def _amend(
        self,
        connection: RealtimeConnection,
        setup: RealtimeSetup,
        wanted: list[_Held],
        *,
        asking: bool,
    ) -> bool:
        """False, with nothing sent, if this connection cannot be brought there."""
        if not connection.usable:
            return False
        cuts, kept = self._note_cuts(), self._kept(wanted)
        known = max(kept, default=-1) + 1  # what lies after this is added at the end
        staying = set(kept.values())
        gone, sent = [e for e in self._held if e not in staying], {e.recording for e in staying}
        for index, item in enumerate(wanted):  # sound can be added only once, and at the end
            item.heard = (
                index >= known and item.recording is not None and item.recording not in sent
            )
        new = [item if item.heard else _Held(item.content) for item in wanted[known:]]
        if kept and kept[known - 1].has_grown:
            new.insert(0, kept[known - 1])
        edited = bool(cuts or gone) or len(kept) < known or setup != self._setup
        if not (self._edits or (not edited and self._can_follow(new, asking=asking))):
            return False
        if not connection.accepts(new):
            return False
        if setup != self._setup:
            self._drop_spare()
            connection.configure(setup)
            self._setup = setup
        for item in gone:
            if self._buffer and self._buffer[0] is item.recording:
                self._clear(connection)
            connection.remove(item)
        for item, seconds in cuts.items():
            if item in staying:
                connection.truncate(item, seconds)
        self._held = []
        for index, item in enumerate(wanted[:known]):
            held = kept.get(index) or _Held(item.content)
            if index not in kept:
                connection.insert(held, self._held[-1] if self._held else None)
            self._held.append(held)
        self._append(connection, new)
        return True

    def _can_follow(self, new: list[_Held], *, asking: bool) -> bool:
        """Without edits, sound that was sent must be used, and a result starts a response."""
        spoken = next((each.recording for each in new if each.recording), None)
        strays = self._buffer and self._buffer[0] is not spoken
        return not strays and (asking or not self._held or all(e.role != "tool" for e in new))

    def _note_cuts(self) -> dict[_Held, float]:
        """The replies that have been cut off since the last request, with the seconds heard."""
        cuts = {}
        for item in self._held:
            if item.cut and (heard := item.cut()):
                item.cut, said = None, ChatMessage("assistant", heard[0])
                # If another model answered in its place, none of this reply was heard.
                if item.key != _key(said) and item.text.lstrip().startswith(said.text.strip()):
                    item.content, item.unfinished, cuts[item] = said, False, heard[1]
        return cuts

    def _kept(self, wanted: list[_Held]) -> dict[int, _Held]:
        """The items that can stay, by their places in `wanted`."""

        ours, theirs = [each.key for each in wanted], [each.key for each in self._held]
        same = len(list(takewhile(bool, map(eq, ours, theirs))))  # most of it, as a rule
        rest = SequenceMatcher(None, ours[same:], theirs[same:], autojunk=False)
        blocks = [
            (0, 0, same),
            *((same + a, same + b, n) for a, b, n in rest.get_matching_blocks()),
        ]
        pairs = ((a + n, self._held[b + n]) for a, b, size in blocks for n in range(size))
        return {
            index: item
            for index, item in pairs
            # The rest of a turn's sound can be added only while it is the last item.
            if not item.has_grown
            or (index == len(wanted) - 1 and wanted[index].recording is item.recording)
        }

    def _append(self, connection: RealtimeConnection, items: list[_Held]) -> None:
        for item in items:
            if recording := item.recording:
                self._send(connection, recording, recording.end)
                item.heard, item.frames = True, self._sent_of(recording)
                self._buffer = None
            connection.add(item)
            if not (self._held and self._held[-1] is item):
                self._held.append(item)

    # Connections.

    def _replace(self, setup: RealtimeSetup) -> RealtimeConnection:
        self._let_go(self._connection)
        if not (self._spare and self._spare.usable and setup == self._setup):
            self._drop_spare()
        self._connection, self._spare = self._spare or self._connect(setup), None
        self._setup, self._held, self._buffer, self._next = setup, [], None, None
        return self._connection

    def _drop_spare(self) -> None:
        self._let_go(self._spare)
        self._spare = None

    def _let_go(self, connection: RealtimeConnection | None) -> None:
        if connection and (closed := connection.close()):
            self._closing.add(closed)
            closed.add_done_callback(self._closing.discard)

    async def aclose(self) -> None:
        """After any response that is under way. It can be used again."""
        async with self._lock:
            self._drop_spare()
            self._let_go(self._connection)
            self._connection, self._held, self._buffer, self._next = None, [], None, None
        if self._closing:
            await asyncio.wait(self._closing)
