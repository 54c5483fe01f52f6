"""One call's conversation, in the Realtime API's events."""

import asyncio
import hashlib
import uuid
from collections import deque
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any

from voiceagents import AudioFrame, ModelError, TokenUsage, ToolCall, ToolResult, Truncated
from voiceagents.toolkit import (
    MISREAD,
    Link,
    PCMDecoder,
    RealtimeConnection,
    RealtimeItem,
    RealtimeOutput,
    RealtimeSetup,
    Resampler,
    Service,
    ServiceError,
)
from voiceagents_plugins.openai_realtime.session import RATE, failure

LONGEST_LIFE = 55 * 60  # seconds: OpenAI ends a session after an hour
SHORTEST_COMMIT = RATE // 8  # samples: it refuses less than a tenth of a second
LONGEST_ID = 32
MOST_TOKENS = 4096
# The ids of events. A cancellation may fail harmlessly, and a new session needs no edit.
CANCEL, EDIT = "cancel", "edit"


@dataclass
class _Response:
    """The one that is under way."""

    parts: list[str]  # the ids of its items, less the tool calls that have been passed on
    decoder: PCMDecoder = field(default_factory=lambda: PCMDecoder(RATE))
    calls: dict[str, str] = field(default_factory=dict)  # from a call's id to its item's
    speaking: str | None = None  # the item whose words came last
    wanted: bool = True


class Connection(RealtimeConnection):
    def __init__(self, service: Service, link: Link, setup: RealtimeSetup, reasons: bool) -> None:
        self._service = service
        self._link = link
        self._reasons = reasons
        self._ids: dict[str, list[str]] = {}  # OpenAI's, for each item of ours
        self._samples: dict[str, int] = {}  # of speech, by OpenAI's ids
        self._commits: deque[list[str]] = deque()  # each awaits its id
        self._response: _Response | None = None
        self._usage: list[TokenUsage] = []  # a cancelled response's is told with the next one
        self._resampler, self._buffered = Resampler(RATE), 0
        self.configure(setup)

    @property
    def usable(self) -> bool:
        age = asyncio.get_running_loop().time() - self._link.born
        return not self._link.error and age < LONGEST_LIFE

    def close(self) -> asyncio.Future[None]:
        self._link.close()
        return self._link.task

    def _send(self, kind: str, **fields: Any) -> None:
        self._link.send({"type": kind, **fields})

    def configure(self, setup: RealtimeSetup) -> None:
        session: dict[str, Any] = {
            "type": "realtime",
            "instructions": setup.instructions,
            "tools": [{"type": "function", **t.as_function()["function"]} for t in setup.tools],
            "output_modalities": ["audio" if setup.spoken else "text"],
            "max_output_tokens": min(setup.max_tokens, MOST_TOKENS) if setup.max_tokens else "inf",
        }
        if self._reasons and setup.tools:
            session["parallel_tool_calls"] = setup.parallel_tool_calls is not False
        self._send("session.update", session=session)

    # The conversation.

    def hear(self, audio: AudioFrame) -> None:
        if len(samples := self._resampler.push(audio)):
            self._buffered += len(samples)
            self._link.send(samples.tobytes())

    def clear(self) -> None:
        self._resampler, self._buffered = Resampler(RATE), 0
        self._send("input_audio_buffer.clear")

    def add(self, item: RealtimeItem) -> None:
        if not item.heard:
            return self._create(item)
        if self._buffered < SHORTEST_COMMIT:
            self._link.send(bytes(2 * SHORTEST_COMMIT))
        self._buffered = 0
        self._commits.append(self._ids.setdefault(item.id, []))
        self._send("input_audio_buffer.commit")

    def insert(self, item: RealtimeItem, after: RealtimeItem | None) -> None:
        before = self._ids[after.id][-1] if after else "root"
        self._create(item, previous_item_id=before, event_id=EDIT)

    def _create(self, item: RealtimeItem, **place: str) -> None:
        content, fields = item.content, dict[str, Any]()
        if isinstance(content, ToolCall):
            fields = {"type": "function_call", "name": content.name, "arguments": item.text}
            fields["call_id"] = _short(content.id)
        elif isinstance(content, ToolResult):
            fields = {"type": "function_call_output", "output": item.text}
            fields["call_id"] = _short(content.call_id)
        else:
            kind = "output_text" if item.role == "assistant" else "input_text"
            fields = {"type": "message", "role": item.role}
            fields["content"] = [{"type": kind, "text": item.text}]
        self._ids[item.id] = [id := uuid.uuid4().hex]
        self._send("conversation.item.create", item={"id": id, **fields}, **place)

    def remove(self, item: RealtimeItem) -> None:
        for id in self._ids.pop(item.id, ()):
            self._delete(id)

    def _delete(self, id: str) -> None:
        self._samples.pop(id, None)
        self._send("conversation.item.delete", item_id=id, event_id=EDIT)

    def truncate(self, reply: RealtimeItem, seconds: float) -> None:
        """A response may have several messages. A time past the end of one is an error."""
        left, ids = int(1000 * seconds), self._ids[reply.id]
        if not (left and any(map(self._samples.get, ids))):  # a TTS said its words
            self.insert(reply, after=reply)
        for id in list(ids):
            length = self._samples.get(id, 0) * 1000 // RATE
            if not min(left, length):
                ids.remove(id)
                self._delete(id)
            elif left < length:
                place = {"item_id": id, "content_index": 0, "audio_end_ms": left}
                self._send("conversation.item.truncate", **place, event_id=EDIT)
            left = max(0, left - length)

    # Responses.

    async def settle(self) -> None:
        try:
            self._link.expect(self._service.timeout)
            while self._commits or self._response or self._link.inbox:
                await self._next()
        finally:
            self._link.expect(None)

    async def respond(self, reply: RealtimeItem) -> AsyncIterator[RealtimeOutput]:
        self._response = response = _Response(self._ids.setdefault(reply.id, []))
        self._send("response.create")
        self._link.expect(self._service.timeout)
        try:
            while self._response:
                for output in await self._next():
                    if isinstance(output, ModelError):
                        raise output
                    if isinstance(output, ToolCall):  # from here on it is an item of its own
                        response.parts.remove(id := response.calls[output.id])
                        self._ids[output.id] = [id]
                    yield output
        finally:
            self._link.expect(None)
            response.wanted = False
            if self._response:
                self._send("response.cancel", event_id=CANCEL)

    async def _next(self) -> list[RealtimeOutput | ModelError]:
        """After an error event nobody knows what the conversation holds, so it is given up."""
        event = await self._link.receive()
        try:
            if event["type"] == "error" and event["error"].get("event_id") != CANCEL:
                problem = failure(self._service, event["error"])
                lost = event["error"].get("event_id") == EDIT
                raise ServiceError(str(problem), passing=problem.passing or lost)
            if event["type"] == "input_audio_buffer.committed":
                self._commits.popleft().append(event["item_id"])
            return list(self._read(self._response, event)) if self._response else []
        except (ServiceError, *MISREAD) as error:
            problem = error if isinstance(error, ServiceError) else self._service.unreadable(error)
            self._link.close(problem)
            raise problem from None

    def _read(self, response: _Response, event: Any) -> Iterator[RealtimeOutput | ModelError]:
        def note(id: str) -> str:
            if id not in response.parts and id not in response.calls.values():
                response.parts.append(id)
            return id

        def calls(items: list[Any]) -> Iterator[ToolCall]:
            for item in items:
                whole = item["type"] == "function_call" and item.get("status") != "incomplete"
                if note(item["id"]) not in response.calls.values() and whole:
                    response.calls[item["call_id"]] = item["id"]
                    yield ToolCall(item["name"], item["arguments"], item["call_id"])

        match event["type"]:
            case "response.created" if not response.wanted:  # a cancellation before it is lost
                self._send("response.cancel", response_id=event["response"]["id"], event_id=CANCEL)
            case "response.output_item.added":
                note(event["item"]["id"])
            case "response.output_audio.delta":
                frame, id = response.decoder.push(event["delta"]), note(event["item_id"])
                self._samples[id] = self._samples.get(id, 0) + len(frame.samples)
                yield frame
            case "response.output_audio_transcript.delta" | "response.output_text.delta":
                follows = response.speaking not in (None, event["item_id"])
                response.speaking = note(event["item_id"])
                yield " " * follows + event["delta"]
            case "response.output_item.done":
                yield from calls([event["item"]])
            case "response.done":
                self._response, done = None, event["response"]
                yield from calls(done.get("output") or [])
                self._usage += [_usage(done["usage"])] if done.get("usage") else []
                while response.wanted and self._usage:
                    yield self._usage.pop(0)
                yield from self._ending(done)

    def _ending(self, done: Any) -> Iterator[Truncated | ModelError]:
        details = done.get("status_details") or {}
        if done["status"] == "failed":
            yield failure(self._service, details.get("error") or {})
        elif details.get("reason") == "max_output_tokens":
            yield Truncated("The reply was cut off by max_tokens, which counts sound. Raise it.")
        elif done["status"] != "completed":
            yield ModelError(
                f"OpenAI stopped the reply ({details.get('reason') or done['status']})."
            )


def _short(call_id: str) -> str:
    """Another model's id may be too long."""
    if len(call_id) <= LONGEST_ID:
        return call_id
    return hashlib.sha256(call_id.encode()).hexdigest()[:LONGEST_ID]


def _usage(usage: Any) -> TokenUsage:
    read, written = (usage.get(f"{side}_token_details") or {} for side in ("input", "output"))
    return TokenUsage(
        usage.get("input_tokens") or 0,
        usage.get("output_tokens") or 0,
        cached_tokens=read.get("cached_tokens") or 0,
        input_audio_tokens=read.get("audio_tokens") or 0,
        output_audio_tokens=written.get("audio_tokens") or 0,
        cached_audio_tokens=(read.get("cached_tokens_details") or {}).get("audio_tokens") or 0,
    )
