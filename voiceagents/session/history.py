"""The conversation. It refers to live speech and tools, so it is never out of date."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from voiceagents.agents.handoffs import HistoryFilter
from voiceagents.characters import has_words
from voiceagents.chat import ChatContext, ChatItem, ChatMessage, ToolCall, ToolResult
from voiceagents.speech.utterance import Ending, Utterance
from voiceagents.tools.results import shortened

STILL_RUNNING = "Still running. Do not call it again; its result will follow."
TASK_CUE = "Started. Now ask the caller one short question."
WITHHELD = "(message withheld)"


@dataclass(eq=False)
class FixedItem:
    """An item that no longer changes, such as one that a handoff's filter kept."""

    item: ChatItem


@dataclass(eq=False)
class UserMessage:
    """A caller's turn."""

    message: ChatMessage
    continues: bool = False  # it is a fragment of the turn before it
    in_hook: bool = False

    def rewrite(self, text: str) -> None:
        self.message = replace(self.message, text=text)

    def begin_hook(self) -> None:
        self.in_hook = True


@dataclass(eq=False)
class Summary:
    """It stands for the start of a long call. It holds the caller's words, so is no guidance."""

    words: str
    summary: str

    @property
    def item(self) -> ChatMessage:
        notes = f"The caller's own words were: {self.words}\n{self.summary}".rstrip()
        return ChatMessage("user", f"(Notes on this call so far. {notes})")


release_turn = ContextVar[Callable[[], None]]("release_turn", default=lambda: None)
"""A turn hook that waits for a reply, a handoff or a task lets the LLM have its words."""
running_tool = ContextVar[str]("running_tool", default="")  # the id of its call


@dataclass(eq=False)
class AgentMessage:
    """What the agent said. It lets go of an utterance that has ended, as a call has thousands."""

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
class ToolRound:
    """Tool calls made together. Each has exactly one result at all times."""

    calls: Sequence[ToolCall]
    results: dict[str, ToolResult] = field(default_factory=dict)
    shown: dict[str, ToolResult] = field(default_factory=dict)  # to the LLM, where it is less
    wrote: bool = False

    def result(self, call: ToolCall, *, for_llm: bool) -> ToolResult:
        shown = self.shown.get(call.id) if for_llm else None
        return shown or self.results.get(call.id) or ToolResult(call.id, call.name, STILL_RUNNING)

    def store(self, result: ToolResult, characters: float, *, wrote: bool) -> None:
        """The LLM sees `characters` of each result, and twice that of them all."""
        self.results[result.call_id] = result
        self.wrote |= wrote
        self.shorten(characters / max(1, len(self.calls) / 2))

    @contextmanager
    def showing(self, call: ToolCall, text: str) -> Iterator[None]:
        self.shown[call.id] = stand_in = ToolResult(call.id, call.name, text)
        try:
            yield
        finally:
            if self.shown.get(call.id) is stand_in:
                del self.shown[call.id]

    def shorten(self, characters: float) -> None:
        for id, result in self.results.items():
            if len(self.shown.get(id, result).output) > characters:
                self.shown[id] = replace(result, output=shortened(result.output, characters))

    @property
    def running(self) -> bool:
        return len(self.results) < len(self.calls)


Entry = FixedItem | UserMessage | Summary | AgentMessage | ToolRound


class History:
    """All that was said and done in a call, and the part of it that the LLM sees."""

    def __init__(self) -> None:
        self._record: list[Entry] = []
        self.visible: list[Entry] = []  # what the active agent sees: a handoff may trim it
        self.held: list[UserMessage] = []  # no LLM sees these before the check and the hook do

    def add(self, entry: Entry, before: Utterance | None = None) -> None:
        for entries in (self._record, self.visible):
            ahead = (
                i
                for i, e in enumerate(entries)
                if isinstance(e, AgentMessage) and e.utterance is before
            )
            entries.insert(next(ahead, len(entries)) if before else len(entries), entry)

    def add_held(self, entry: UserMessage) -> None:
        self.add(entry)
        self.held.append(entry)

    def release(self, entry: UserMessage) -> None:
        self.held = [each for each in self.held if each is not entry]

    def renew(self, entry: ToolRound) -> None:
        """A round stands where its last result came in, so a late one reads as news."""
        for entries in (self._record, self.visible):
            if entry in entries:
                entries.remove(entry)
                entries.append(entry)

    def replace(self, old: Collection[Entry], notes: Summary) -> None:
        """Unless a handoff has meanwhile hidden any of what the notes tell."""
        if (gone := set(old)).issubset(self.visible):
            self.visible = [notes, *(entry for entry in self.visible if entry not in gone)]

    @property
    def untold_write(self) -> bool:
        """Since the caller's turn a write has succeeded, and nothing has been said whole since."""
        for entry in reversed(self._record):
            if isinstance(entry, ToolRound) and entry.wrote:
                return True
            if isinstance(entry, UserMessage) or (
                isinstance(entry, AgentMessage) and entry.heard_whole
            ):
                return False
        return False

    def cueing_task(self, job: str = "") -> AbstractContextManager[None]:
        """A task reads the result of the tool that runs it as its cue to speak."""
        rounds = (entry for entry in self.visible if isinstance(entry, ToolRound))
        calls = ((each, call) for each in rounds for call in each.calls)
        found = next(((each, call) for each, call in calls if call.id == running_tool.get()), None)
        cue = f"{TASK_CUE} {job}".strip()
        return found[0].showing(found[1], cue) if found else nullcontext()

    def unanswered(self, speaker: str | None) -> bool:
        """Whether the last thing that anyone heard was a turn of this person's."""
        for entry in reversed(self.visible):
            for item in items_of([entry], whole=False):
                said = isinstance(item, ChatMessage) and item.role == "user"
                return said and getattr(item, "speaker", None) == speaker
        return False

    @property
    def last_speaker(self) -> str | None:
        turns = (entry for entry in reversed(self._record) if isinstance(entry, UserMessage))
        return next((entry.message.speaker for entry in turns), None)

    def keep(self, chosen: HistoryFilter) -> None:
        """Show later agents only this. A round that is still running stays live if it is chosen."""
        rounds = [entry for entry in self.visible if isinstance(entry, ToolRound) and entry.running]
        live = {call.id: entry for entry in rounds for call in entry.calls}
        kept: dict[Entry, None] = {}
        for item in ChatContext(chosen(ChatContext(self.for_llm()))).paired():
            call_id = item.call_id if isinstance(item, ToolResult) else getattr(item, "id", "")
            kept[live.get(call_id) or FixedItem(item)] = None
        self.visible = [*kept, *self.held]

    def hide_all(self) -> None:
        self.visible = []

    def heard(self) -> ChatContext:
        return ChatContext(items_of(self._record, whole=False))

    def for_llm(self, skip: Collection[Entry] = ()) -> list[ChatItem]:
        """Speech still playing counts in full: were it cut, the reply would be cancelled too.

        These are history's own messages. A `ChatContext` copies them.
        """
        return items_of(
            (e for e in self.visible if e not in skip and e not in self.held), whole=True
        )


def items_of(entries: Iterable[Entry], *, whole: bool) -> list[ChatItem]:
    items: list[ChatItem] = []
    for entry in entries:
        if isinstance(entry, UserMessage):
            last = items[-1] if items else None
            if entry.continues and isinstance(last, ChatMessage) and last.role == "user":
                items[-1] = replace(last, text=f"{last.text} {entry.message.text}")
            else:
                items.append(entry.message)
        elif isinstance(entry, FixedItem | Summary):
            items.append(entry.item)
        elif isinstance(entry, ToolRound):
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
