"""A speech-to-speech model with no weights. It knows only what it has been sent."""

import re
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field

from voiceagents.audio import AudioFrame
from voiceagents.chat import CALL_BEGINS, CONTINUE, ChatContext, ChatItem, ChatMessage, ChatRequest
from voiceagents.errors import ModelError
from voiceagents.models.connection import (
    RealtimeConnection,
    RealtimeItem,
    RealtimeOutput,
    RealtimeSetup,
)
from voiceagents.models.protocols import TTS, Word
from voiceagents.models.realtime import Realtime
from voiceagents.speech.timing import spread
from voiceagents.streams import closing
from voiceagents.testing.models import ScriptedLLM, SimulatedTTS, Step, words_in

_CLAUSE_END = re.compile(r"[,.;:?!]$")


class ScriptedRealtime(Realtime):
    """It takes a `ScriptedLLM`'s script, and reads the caller's words out of their sound.

    `sound` makes its own. With `edits=False` it cannot take anything back, like Gemini Live.
    """

    def __init__(
        self,
        script: Mapping[str, Step | tuple[Step, ...]] | Callable[[ChatRequest], Step],
        *,
        delay: float = 0.3,
        edits: bool = True,
        sound: TTS | None = None,
    ) -> None:
        self.llm = ScriptedLLM(script, delay=delay)
        self.edits = edits
        self.sound = sound or SimulatedTTS(delay=0)
        self.connections: list[ScriptedConnection] = []
        self.heard: list[AudioFrame] = []
        """All the sound that it has been sent."""

    @property
    def requests(self) -> list[ChatRequest]:
        """What it held at each response."""
        return self.llm.requests

    def connect(self, setup: RealtimeSetup) -> RealtimeConnection:
        self.connections.append(connection := ScriptedConnection(self, setup))
        return connection

    def drop(self) -> None:
        """Lose every connection, as at a session's time limit."""
        for connection in self.connections:
            connection.close()


class _Lost(ModelError):
    passing = True


@dataclass
class _Entry:
    id: str
    content: ChatItem
    words: list[Word] = field(default_factory=list)


class ScriptedConnection(RealtimeConnection):
    """It fails an assertion where a real provider would send an error."""

    def __init__(self, model: ScriptedRealtime, setup: RealtimeSetup) -> None:
        self._model = model
        self._setup = setup
        self._entries: list[_Entry] = []
        self._buffer: list[AudioFrame] = []
        self._open = True
        self._responding = False

    @property
    def usable(self) -> bool:
        return self._open

    def close(self) -> None:
        self._open = False

    def hear(self, audio: AudioFrame) -> None:
        self._buffer.append(audio)
        self._model.heard.append(audio)

    def add(self, item: RealtimeItem) -> None:
        assert not self._responding, "an item was added during a response"
        content = item.content
        if item.heard:
            assert self._buffer, "there is no sound to make an item of"
            words, self._buffer = words_in(AudioFrame.join(self._buffer)), []
            if self._entries and self._entries[-1].id == item.id:
                words = f"{_text(self._entries.pop())} {words}".strip()
            content = ChatMessage("user", words)
        self._entries.append(_Entry(item.id, content))

    def _index(self, item: RealtimeItem) -> int:
        assert self._model.edits, "this model cannot take anything back"
        return [entry.id for entry in self._entries].index(item.id)

    def configure(self, setup: RealtimeSetup) -> None:
        assert self._model.edits, "this model cannot change its setup"
        self._setup = setup

    def clear(self) -> None:
        assert self._model.edits, "this model cannot take sound back"
        self._buffer = []

    def insert(self, item: RealtimeItem, after: RealtimeItem | None) -> None:
        self._entries.insert(self._index(after) + 1 if after else 0, _Entry(item.id, item.content))

    def remove(self, item: RealtimeItem) -> None:
        del self._entries[self._index(item)]

    def truncate(self, reply: RealtimeItem, seconds: float) -> None:
        entry = self._entries[self._index(reply)]
        heard = (word.text for word in entry.words if word.start + word.end <= 2 * seconds)
        entry.content = ChatMessage("assistant", " ".join(heard))

    def _request(self) -> ChatRequest:
        setup = self._setup
        items = (e.content for e in self._entries if _text(e) not in (CALL_BEGINS, CONTINUE, ""))
        system = [ChatMessage("system", setup.instructions)] if setup.instructions else []
        return ChatRequest(ChatContext([*system, *items]), setup.tools)

    async def respond(self, reply: RealtimeItem) -> AsyncIterator[RealtimeOutput]:
        assert not self._responding, "two responses were asked for at once"
        request, said, clause = self._request(), ChatMessage("assistant", ""), ""
        self._entries.append(entry := _Entry(reply.id, said))
        self._responding = True
        try:
            async with closing(self._model.llm.generate(request)) as outputs:
                async for output in outputs:
                    if not self._open:
                        raise _Lost("The connection was lost.")
                    clause += output if isinstance(output, str) else ""
                    if not isinstance(output, str) or _CLAUSE_END.search(clause):
                        for each in await self._say(entry, clause):
                            yield each
                        clause = ""
                    if isinstance(output, ChatItem):
                        self._entries.append(_Entry(output.id, output))
                    if not isinstance(output, str):
                        yield output
            for each in await self._say(entry, clause):
                yield each
        finally:
            self._responding = False

    async def _say(self, entry: _Entry, clause: str) -> list[RealtimeOutput]:
        if not clause.strip():
            return []
        frames = [frame async for frame in self._model.sound.synthesize(clause)]
        start = entry.words[-1].end if entry.words else 0.0
        words = spread(clause, start, start + sum(frame.duration for frame in frames))
        entry.words += words
        entry.content = ChatMessage("assistant", f"{_text(entry)}{clause}")
        return [clause, *words, *frames]


def _text(entry: _Entry) -> str | None:
    return entry.content.text if isinstance(entry.content, ChatMessage) else None
