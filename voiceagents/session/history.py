"""The conversation. It refers to live speech and tools, so it is never out of date."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from voiceagents.agents.handoffs import HistoryFilter
from voiceagents.chat import ChatContext, ChatItem, ChatMessage, ToolCall, ToolResult
from voiceagents.speech.utterance import Ending, Utterance
from voiceagents.tools.results import shortened
from voiceagents.turns.cues import has_words

STILL_RUNNING = "Still running. Do not call it again; its result will follow."
LENT = "You now have the call. Follow your instructions, and ask the caller for what you need."
WITHHELD = "(message withheld)"
RECALLED = 5  # turns: a card number has up to five groups


@dataclass(frozen=True)
class Earlier:
    """The words before a turn or a reply's step, which a guardrail reads with it."""

    unanswered: str = ""
    recent: str = ""


@dataclass(eq=False)
class Fixed:
    item: ChatItem
    continues: bool = False  # a fragment of the user message before it
    held: bool = False  # no LLM sees it until the guardrails and the turn hook have
    in_hook: bool = False


@dataclass(eq=False)
class Notes(Fixed):
    """They stand for the start of a long call. They hold the caller's words, so are no guidance."""

    opening: str = ""
    summary: str = ""

    @classmethod
    def of(cls, opening: str, summary: str) -> "Notes":
        text = f"(Notes on this call so far. The caller began with: {opening}\n{summary})"
        return cls(ChatMessage("user", text), opening=opening, summary=summary)


release_turn = ContextVar[Callable[[], None]]("release_turn", default=lambda: None)
"""A turn hook that waits for a reply, a handoff or a task lets the LLM have its words."""
running_tool = ContextVar[str]("running_tool", default="")  # the id of its call


@dataclass(eq=False)
class Said:
    """It lets go of its utterance once that has ended, as a long call has thousands."""

    utterance: Utterance | None
    agent: str
    final: ChatMessage | None = None

    def message(self, *, whole: bool) -> ChatMessage | None:
        if self.utterance is None:
            return self.final
        script, ending = self.utterance.script, self.utterance.ending
        text = (script.text if whole and not ending else script.heard).strip()
        self.final = (
            ChatMessage("assistant", text, self.agent, ending is Ending.CUT) if text else None
        )
        self.utterance = None if ending else self.utterance
        return self.final

    @property
    def heard_whole(self) -> bool:
        message = self.message(whole=False)
        ended = self.utterance is None
        return bool(message and ended and not message.interrupted and has_words(message.text))


@dataclass(eq=False)
class Round:
    """Tool calls made together. Each has exactly one result at all times."""

    calls: Sequence[ToolCall]
    results: dict[str, ToolResult] = field(default_factory=dict)
    shown: dict[str, ToolResult] = field(default_factory=dict)  # to the LLM, where it is less
    wrote: bool = False

    def result(self, call: ToolCall, *, for_llm: bool) -> ToolResult:
        shown = self.shown.get(call.id) if for_llm else None
        return shown or self.results.get(call.id) or ToolResult(call.id, call.name, STILL_RUNNING)

    def shorten(self, characters: float) -> None:
        for id, result in self.results.items():
            if len(self.shown.get(id, result).output) > characters:
                self.shown[id] = replace(result, output=shortened(result.output, characters))

    @property
    def running(self) -> bool:
        return len(self.results) < len(self.calls)


Entry = Fixed | Said | Round


class History:
    def __init__(self) -> None:
        self._record: list[Entry] = []
        self.visible: list[Entry] = []  # what the active agent sees: a handoff may trim it

    def add(self, entry: Entry, before: Utterance | None = None) -> None:
        for entries in (self._record, self.visible):
            ahead = (
                i for i, e in enumerate(entries) if isinstance(e, Said) and e.utterance is before
            )
            entries.insert(next(ahead, len(entries)) if before else len(entries), entry)

    def renew(self, entry: Round) -> None:
        """A round stands where its last result came in, so a late one reads as news."""
        for entries in (self._record, self.visible):
            if entry in entries:
                entries.remove(entry)
                entries.append(entry)

    def replace(self, old: Collection[Entry], notes: "Notes") -> None:
        """Unless a handoff has meanwhile hidden any of what the notes tell."""
        if (gone := set(old)).issubset(self.visible):
            self.visible = [notes, *(entry for entry in self.visible if entry not in gone)]

    @property
    def held(self) -> list[Fixed]:
        return [entry for entry in self.visible if isinstance(entry, Fixed) and entry.held]

    @property
    def untold_write(self) -> bool:
        """Since the caller's turn a write has succeeded, and nothing has been said whole since."""
        for entry in reversed(self._record):
            if isinstance(entry, Round) and entry.wrote:
                return True
            if isinstance(entry, Fixed) or (isinstance(entry, Said) and entry.heard_whole):
                return False
        return False

    @contextmanager
    def lending(self) -> Iterator[None]:
        """A task reads the result of the tool that runs it as its cue to speak."""
        rounds = (entry for entry in self.visible if isinstance(entry, Round))
        id = running_tool.get()
        found = next(((r, c) for r in rounds for c in r.calls if c.id == id), None)
        if found:
            found[0].shown[id] = ToolResult(id, found[1].name, LENT)
        try:
            yield
        finally:
            if found and getattr(found[0].shown.get(id), "output", "") == LENT:
                del found[0].shown[id]

    def unanswered(self, speaker: str | None) -> bool:
        """Whether the last thing that anyone heard was a turn of this person's."""
        for entry in reversed(self.visible):
            for item in items_of([entry], whole=False):
                said = isinstance(item, ChatMessage) and item.role == "user"
                return said and getattr(item, "speaker", None) == speaker
        return False

    def earlier(self, speaker: str | None, before: Entry | None = None) -> Earlier:
        end = self.visible.index(before) if before in self.visible else len(self.visible)
        turns: list[str] = []
        unanswered = RECALLED
        for item in reversed(items_of(self.visible[max(0, end - 8 * RECALLED) : end], whole=False)):
            if not isinstance(item, ChatMessage) or (item.role, item.speaker) != ("user", speaker):
                unanswered = min(unanswered, len(turns))
            elif item.text == WITHHELD or len(turns) == RECALLED:
                break
            else:
                turns.append(item.text)
        return Earlier(" ".join(reversed(turns[:unanswered])), " ".join(reversed(turns)))

    @property
    def last_speaker(self) -> str | None:
        items = (entry.item for entry in reversed(self._record) if isinstance(entry, Fixed))
        return next((item.speaker for item in items if isinstance(item, ChatMessage)), None)

    def keep(self, chosen: HistoryFilter) -> None:
        """Show later agents only this. A round that is still running stays live if it is chosen."""
        rounds = [entry for entry in self.visible if isinstance(entry, Round) and entry.running]
        live = {call.id: entry for entry in rounds for call in entry.calls}
        kept: dict[Entry, None] = {}
        for item in ChatContext(chosen(ChatContext(self.for_llm()))).paired():
            call_id = item.call_id if isinstance(item, ToolResult) else getattr(item, "id", "")
            kept[live.get(call_id) or Fixed(item)] = None
        self.visible = [*kept, *self.held]

    def heard(self) -> ChatContext:
        return ChatContext(items_of(self._record, whole=False))

    def for_llm(self, skip: Collection[Entry] = ()) -> list[ChatItem]:
        """Speech still playing counts in full: were it cut, the reply would be cancelled too.

        These are history's own messages. A `ChatContext` copies them.
        """
        return items_of((e for e in self.visible if e not in skip and not _held(e)), whole=True)


def _held(entry: Entry) -> bool:
    return isinstance(entry, Fixed) and entry.held


def items_of(entries: Iterable[Entry], *, whole: bool) -> list[ChatItem]:
    items: list[ChatItem] = []
    for entry in entries:
        if isinstance(entry, Fixed):
            item, last = entry.item, items[-1] if items else None
            if entry.continues and isinstance(last, ChatMessage) and last.role == "user":
                items[-1] = replace(last, text=f"{last.text} {getattr(item, 'text', '')}")
            else:
                items.append(item)
        elif isinstance(entry, Round):
            items += entry.calls
            items += (entry.result(call, for_llm=whole) for call in entry.calls)
        elif message := entry.message(whole=whole):
            items.append(message)
    return items


def size_of(entries: Iterable[Entry]) -> int:
    return sum(len(_text(item)) for item in items_of(entries, whole=True))


def _text(item: ChatItem) -> str:
    if isinstance(item, ChatMessage):
        return item.text
    return item.arguments if isinstance(item, ToolCall) else item.output
