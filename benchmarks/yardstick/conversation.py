"""Stand-in speech to speech: the events of OpenAI's /v1/realtime, for one connection."""

import asyncio
import base64
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

from .live import LiveStream, Message
from .transcriber import Transcriber

RATE = 24_000
FINALIZE = '{"type":"Finalize"}'

Reply = Callable[[float], tuple[str, AsyncIterator[bytes]]]
"""The words and the sound of a response that was asked for at that time."""


def _new_id() -> str:
    return uuid.uuid4().hex


class Conversation:
    """It has no turn detection of its own, so the bot commits each turn and asks for a response."""

    def __init__(
        self,
        transcriber: Transcriber,
        send: Callable[[Message], Awaitable[None]],
        reply: Reply,
        log: Callable[[float, list[str]], None],
    ) -> None:
        query = {"sample_rate": str(RATE), "encoding": "linear16", "endpointing": "false"}
        self._ears = LiveStream(transcriber, query)
        self._socket = send
        self._reply = reply
        self._log = log
        self._items: list[str] = []
        self._words: dict[str, str] = {}  # of the caller's items
        # Finding the words is for the score alone, so it must not hold up a response.
        self._backlog: asyncio.Queue[bytes | str | tuple[float, list[str]]] = asyncio.Queue()
        self._responding: asyncio.Task[None] | None = None

    async def recognise(self) -> None:
        while True:
            match await self._backlog.get():
                case bytes(audio):
                    async for _ in self._ears.take(audio):
                        pass
                case str(item):
                    async for result in self._ears.take(FINALIZE):
                        self._words[item] = result["channel"]["alternatives"][0]["transcript"]
                case (asked, items):
                    said = [self._words[item] for item in items if item in self._words]
                    self._log(asked, said or [""])

    async def _send(self, kind: str, **fields: object) -> None:
        with suppress(ConnectionError):
            await self._socket({"type": kind, "event_id": _new_id(), **fields})

    async def take(self, event: Message) -> None:
        match event["type"]:
            case "session.update":
                await self._send("session.updated", session=event["session"])
            case "input_audio_buffer.append":
                self._backlog.put_nowait(base64.b64decode(event["audio"]))
            case "input_audio_buffer.clear":
                self._backlog.put_nowait("dropped")
            case "input_audio_buffer.commit":
                self._backlog.put_nowait(id := _new_id())
                await self._send("input_audio_buffer.committed", item_id=id)
                await self._add(_message(id, "user", [{"type": "input_audio"}]))
            case "conversation.item.create":
                if (item := event["item"]).get("role") == "user":
                    self._words[item["id"]] = item["content"][0].get("text", "")
                await self._add(item)
            case "conversation.item.delete":
                self._items.remove(event["item_id"])
                await self._send("conversation.item.deleted", item_id=event["item_id"])
            case "response.cancel":
                await self.stop()
            case "response.create":
                await self.stop()
                self._backlog.put_nowait((asked := time.monotonic(), list(self._items)))
                metadata = (event.get("response") or {}).get("metadata")
                self._responding = asyncio.create_task(self._respond(asked, metadata))
                await asyncio.sleep(0)  # so that it has begun before it can be cancelled

    async def stop(self) -> None:
        if self._responding:
            self._responding.cancel()
            await asyncio.wait([self._responding])

    async def _add(self, item: Message) -> None:
        before = self._items[-1] if self._items else None
        self._items.append(item["id"])
        await self._send("conversation.item.added", item=item, previous_item_id=before)

    async def _respond(self, asked: float, metadata: Message | None) -> None:
        response = {"id": _new_id(), "metadata": metadata, "output": []}
        item, status = _message(_new_id(), "assistant", []), "cancelled"
        place = {"response_id": response["id"], "output_index": 0}
        part = {**place, "item_id": item["id"], "content_index": 0}
        text, sound = self._reply(asked)
        try:
            await self._send("response.created", response=response)
            await self._send("response.output_item.added", item=item, **place)
            await self._add(item)
            await self._send("response.content_part.added", part={"type": "audio"}, **part)
            async for chunk in sound:
                if text:
                    await self._send("response.output_audio_transcript.delta", delta=text, **part)
                text, audio = "", base64.b64encode(chunk).decode()
                await self._send("response.output_audio.delta", delta=audio, **part)
            status = "completed"
        finally:
            await self._send("response.output_item.done", item=item, **place)
            await self._send("response.done", response=response | {"status": status})


def _message(id: str, role: str, content: list[Message]) -> Message:
    return {"id": id, "type": "message", "role": role, "content": content}
