"""One call's conversation, in the Live API's messages. Nothing that was sent can be taken back."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from voiceagents import (
    AudioFrame,
    ChatMessage,
    ModelError,
    Progress,
    TokenUsage,
    ToolCall,
    ToolResult,
)
from voiceagents.toolkit import (
    Link,
    RealtimeConnection,
    RealtimeItem,
    RealtimeOutput,
    Service,
    ServiceError,
    SoundEnded,
)

RATE = 24_000
# In seconds.
LATE_WORDS = 0.2  # by which the transcript may trail the sound
HEARTBEAT = 1.0  # between signs of life, while Gemini waits for its sound to have been played
SECOND_START = 1.5  # for a reply to begin, after an end that may be that of the one before it

_FINE = (None, "TURN_COMPLETE_REASON_UNSPECIFIED", "NEED_MORE_INPUT")


class Connection(RealtimeConnection):
    def __init__(self, service: Service, link: Link, *, thinks: bool, spoken: bool) -> None:
        self._service = service
        self._link = link
        self._thinks = thinks  # it may speak again after what looks like an end
        self._spoken = spoken
        self._ended = True  # Gemini has marked the end of its last response
        self._unsent: list[RealtimeItem] = []
        self._seeded = False  # it has had its opening history
        self._hearing = False  # an activity is open
        self._awaited: set[str] = set()  # the ids of tool calls
        self._leaving = False

    @property
    def usable(self) -> bool:
        leaving = self._leaving or any(message.go_away for message in self._link.inbox)
        return not (self._link.error or leaving)

    def close(self) -> asyncio.Future[None]:
        self._link.close()
        return self._link.task

    def _send(self, method: str, **fields: Any) -> None:
        self._link.send((method, fields))

    # The conversation.

    def accepts(self, items: Sequence[RealtimeItem]) -> bool:
        """Only the results can follow its tool calls, and nothing said can precede open sound."""
        items = [*self._unsent, *items]
        if self._awaited:
            ids = {getattr(item.content, "call_id", None) for item in items}
            return ids == self._awaited and not self._hearing
        return not self._hearing or all(item.role in ("user", "system") for item in items)

    def add(self, item: RealtimeItem) -> None:
        if not item.heard:
            self._unsent.append(item)

    def hear(self, audio: AudioFrame) -> None:
        self._flush()
        if not self._hearing:
            self._hearing = True
            self._send("realtime_input", activity_start={})
        kind = f"audio/pcm;rate={audio.sample_rate}"
        self._send("realtime_input", audio={"data": audio.samples.tobytes(), "mime_type": kind})

    def _flush(self) -> None:
        """The end of the opening history is marked as a turn's is, but starts no response."""
        items, self._unsent = self._unsent, []
        if items or not self._seeded:
            self._send("client_content", turns=_turns(items), turn_complete=not self._seeded)
        self._seeded = True

    def _ask(self) -> None:
        if self._awaited:
            results, self._unsent, self._awaited = self._unsent, [], set()
            self._send("tool_response", function_responses=list(map(_result, results)))
        elif self._hearing:
            self._flush()
            self._hearing = False
            self._send("realtime_input", activity_end={})
        else:
            last = self._unsent[-1:]
            del self._unsent[-1:]
            self._flush()
            self._send("client_content", turns=_turns(last), turn_complete=True)

    # Responses.

    async def respond(self, reply: RealtimeItem) -> AsyncIterator[RealtimeOutput]:
        link = self._link
        # Some models mark an end after their tool calls, and a quick result can cross it.
        ended = any(m.server_content and m.server_content.turn_complete for m in link.inbox)
        reading = _Reading(self._thinks, end_owed=not (self._ended or ended))
        earlier = [_usage(each.usage_metadata) for each in link.inbox if each.usage_metadata]
        link.inbox.clear()
        self._ask()
        link.expect(self._service.timeout)
        try:
            while not reading.over:
                try:
                    async with asyncio.timeout(reading.patience):
                        message = await link.receive()
                except TimeoutError:
                    output = reading.lull()
                    if isinstance(output, SoundEnded) and not (self._spoken or reading.over):
                        # Any message ends its wait for sound that nobody is playing.
                        self._send("client_content", turn_complete=False)
                    yield output
                    continue
                except ModelError:
                    if reading.generated:  # all of it has come
                        break
                    raise
                self._leaving |= bool(message.go_away)
                for output in reading.take(message):
                    if isinstance(output, ToolCall):
                        self._awaited.add(output.id)
                    yield output
                if reading.generated:
                    link.expect(self._service.timeout + reading.seconds)
            self._ended = reading.ended
            for usage in (*earlier[-1:], *reading.usage.values()):
                yield usage
            reading.check()
        finally:
            link.expect(None)
            if not reading.over:  # it would go on talking
                link.close()


class _Reading:
    """One response. Gemini ends it only when its sound would have been played."""

    def __init__(self, thinks: bool, *, end_owed: bool) -> None:
        self.over = False
        self.ended = False  # by Gemini's own mark
        self.generated = False
        self.seconds = 0.0
        self.usage: dict[bool, TokenUsage] = {}  # the last before a doubtful end, and since
        self._thinks = thinks
        self._end_owed = end_owed
        self._began = False
        self._called = False
        self._sound_ended = False
        self._reason: str | None = None

    @property
    def patience(self) -> float | None:
        if self._sound_ended:
            return HEARTBEAT
        if self.ended:
            return SECOND_START
        return LATE_WORDS if self.generated else None

    def lull(self) -> RealtimeOutput:
        """No more words have come."""
        self.over = self._called or self.ended
        ended, self._sound_ended = self._sound_ended, True
        return Progress() if ended else SoundEnded()

    def take(self, message: Any) -> Iterator[RealtimeOutput]:
        if message.usage_metadata:
            self.usage[self._end_owed] = _usage(message.usage_metadata)
        content, calls = message.server_content, message.tool_call
        for output in self._content(content) if content else ():
            self._begin()
            yield output
        for call in (calls and calls.function_calls) or ():
            self._begin()
            self._called = self.generated = True
            self.over = not self.seconds
            yield ToolCall(call.name, json.dumps(call.args or {}, ensure_ascii=False), call.id)
        if content:
            yield from self._marks(content)

    def _begin(self) -> None:
        self._began, self.ended = True, False

    def _content(self, content: Any) -> Iterator[RealtimeOutput]:
        if content.output_transcription and content.output_transcription.text:
            yield content.output_transcription.text
        for part in (content.model_turn and content.model_turn.parts) or ():
            if (blob := part.inline_data) and blob.data:
                rate = re.search(r"rate=(\d+)", blob.mime_type or "")
                samples = np.frombuffer(blob.data, np.int16, len(blob.data) // 2)
                frame = AudioFrame(samples, int(rate[1]) if rate else RATE)
                self.seconds += frame.duration
                yield frame
            elif part.thought:
                yield Progress()

    def _marks(self, content: Any) -> Iterator[Progress]:
        self.generated |= bool(content.generation_complete) and self._began and not self._thinks
        self._reason = self._reason or content.turn_complete_reason
        if content.interaction_status == "IN_PROGRESS":
            yield Progress()
        elif content.turn_complete or content.interaction_status == "IDLE":
            self.over = self._began or not self._end_owed
            self.ended, self._end_owed = True, False

    def check(self) -> None:
        if (reason := getattr(self._reason, "value", self._reason)) not in _FINE:
            again = reason == "MALFORMED_FUNCTION_CALL"
            raise ServiceError(f"Gemini stopped the reply ({reason}).", passing=again)


def _turns(items: Sequence[RealtimeItem]) -> list[dict[str, Any]] | None:
    by_role = groupby(items, lambda item: "model" if item.role == "assistant" else "user")
    turns = [
        {"role": role, "parts": [{"text": _text(item)} for item in run]} for role, run in by_role
    ]
    return turns or None


def _text(item: RealtimeItem) -> str:
    """History cannot hold function calls. Guidance tells of them, as no caller can forge it."""
    if isinstance(content := item.content, ChatMessage):
        return item.text
    what = "You called" if isinstance(content, ToolCall) else "This came from"
    note = ChatMessage("system", f"{what} the tool {content.name}. The next line is its data.")
    return f"{RealtimeItem(note).text}\n{json.dumps(item.text, ensure_ascii=False)}"


def _result(item: RealtimeItem) -> dict[str, Any]:
    result = item.content
    assert isinstance(result, ToolResult)
    response = {"error" if result.is_error else "output": item.text}
    return {"id": result.call_id, "name": result.name, "response": response}


def _usage(usage: Any) -> TokenUsage:
    def audio(details: Any) -> int:
        return sum(each.token_count or 0 for each in details or () if each.modality == "AUDIO")

    return TokenUsage(
        usage.prompt_token_count or 0,
        (usage.response_token_count or 0) + (usage.thoughts_token_count or 0),
        cached_tokens=usage.cached_content_token_count or 0,
        input_audio_tokens=audio(usage.prompt_tokens_details),
        output_audio_tokens=audio(usage.response_tokens_details),
        cached_audio_tokens=audio(usage.cache_tokens_details),
    )
