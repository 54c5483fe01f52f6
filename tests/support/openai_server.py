"""A strict, scriptable OpenAI-compatible server on loopback.

    with OpenAIServer() as server:
        server.chat += [calls("find_table", party=2), says("You have a table.")]
        run_something(env=server.env)

It runs on its own thread, so it serves blocking tests and subprocesses too. Each endpoint plays its
script in order, then a default. Leaving the block fails if a request broke the API's rules, or if a
scripted answer was never asked for.
"""

import asyncio
import io
import json
import re
import threading
import wave
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Self

import numpy as np
from aiohttp import web


class Step(Enum):
    STALL = "send nothing more"
    PING = "send only keep-alives"
    DROP = "cut the connection"


@dataclass
class Answer:
    """Each part is bytes to write, a Step, or an Event to wait for."""

    parts: Sequence[bytes | Step | threading.Event]
    content_type: str = "text/event-stream"
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: dict[str, Any]
    port: int
    abandoned: threading.Event = field(default_factory=threading.Event)


DONE = b"data: [DONE]\n\n"


def event(data: Any) -> bytes:
    return f"data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


def delta(finish: str | None = None, **fields: Any) -> bytes:
    return event({"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]})


def says(*pieces: str, finish: str = "stop") -> Answer:
    return Answer([*(delta(content=piece) for piece in pieces), delta(finish), DONE])


def fragments(*pieces: dict[str, Any], finish: str = "tool_calls") -> Answer:
    return Answer([*(delta(tool_calls=[piece]) for piece in pieces), delta(finish), DONE])


def calls(name: str, /, **arguments: Any) -> Answer:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return fragments({"index": 0, "id": f"call_{name}", "type": "function", "function": function})


def returns(data: Any, status: int = 200, **headers: str) -> Answer:
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Answer([json.dumps(data).encode()], "application/json", status, headers)


def hears(text: str) -> Answer:
    return returns({"text": text})


def fails(status: int, message: str, code: str | None = None, **headers: str) -> Answer:
    return returns({"error": {"message": message, "code": code}}, status, **headers)


def tone(seconds: float, rate: int = 24_000) -> np.ndarray:
    return (8000 * np.cos(2 * np.pi * 440 * np.arange(seconds * rate) / rate)).astype(np.int16)


def wav_of(samples: np.ndarray, rate: int) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as wav:
        wav.setparams((1, 2, rate, 0, "NONE", ""))
        wav.writeframes(samples.tobytes())
    return file.getvalue()


class OpenAIServer:
    root = "/v1"
    routes = (
        *("GET /models", "GET /models/{name:.+}", "POST /chat/completions"),
        *("POST /audio/transcriptions", "POST /audio/speech"),
    )

    def __init__(self, api_key: str | None = None) -> None:
        self.api_key = api_key
        self.chat: list[Answer] = []
        self.transcriptions: list[Answer] = []
        self.speech: list[Answer] = []
        self.models: list[Answer] = []
        self.requests: list[Request] = []
        self.violations: list[str] = []

    @property
    def env(self) -> dict[str, str]:
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": self.api_key or ""}

    @property
    def connections(self) -> int:
        assert self._runner.server
        return len(self._runner.server.connections)

    def bodies(self, endpoint: str = "completions") -> list[dict[str, Any]]:
        return [request.body for request in self.requests if request.path.endswith(endpoint)]

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        assert not self.violations, self.violations
        unused = self.chat + self.transcriptions + self.speech + self.models
        assert failure or not unused, f"Never asked for: {unused}"

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self) -> None:
        app = web.Application(client_max_size=25 << 20)
        for route in self.routes:
            method, path = route.split()
            app.router.add_route(method, self.root + path, self._handle)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}{self.root}"

    async def _handle(self, http: web.Request) -> web.StreamResponse:
        assert http.transport
        port = http.transport.get_extra_info("peername")[1]
        headers = {name.lower(): value for name, value in http.headers.items()}
        self.requests.append(request := Request(http.path, headers, await _body(http), port))
        try:
            return await _play(http, self._answer(request))
        except asyncio.CancelledError:
            request.abandoned.set()
            raise

    def _answer(self, request: Request) -> Answer:
        given = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self.api_key and given != self.api_key:
            return fails(401, f"Incorrect API key provided: {given}", "invalid_api_key")
        if "/models/" in request.path:
            return returns({"object": "model", "id": request.path.partition("/models/")[2]})
        script, default = {
            "models": (self.models, lambda _: returns({"object": "list", "data": []})),
            "completions": (self.chat, _chat),
            "transcriptions": (self.transcriptions, _transcription),
            "speech": (self.speech, _speech),
        }[request.path.rpartition("/")[2]]
        try:
            answer = default(request.body)
        except (AssertionError, LookupError, ValueError, wave.Error) as error:
            self.violations.append(f"{request.path}: {error!r}")
            return fails(400, self.violations[-1])
        return script.pop(0) if script else answer


async def _body(http: web.Request) -> dict[str, Any]:
    if http.content_type != "multipart/form-data":
        return await http.json() if http.can_read_body else {}
    form = await http.post()
    body: dict[str, Any] = {k: form.getall(k) if k.endswith("[]") else form[k] for k in form}
    if isinstance(upload := body.get("file"), web.FileField):
        with upload.file:
            body["file"] = upload.file.read()
    return body


async def _play(http: web.Request, answer: Answer) -> web.StreamResponse:
    headers = {"Content-Type": answer.content_type, **answer.headers}
    response = web.StreamResponse(status=answer.status, headers=headers)
    with suppress(ConnectionError):
        for part in answer.parts:
            if isinstance(part, bytes):
                await response.prepare(http)
                await response.write(part)
            elif part is Step.DROP:
                assert http.transport
                http.transport.close()
                return response
            while part in (Step.STALL, Step.PING) or (
                isinstance(part, threading.Event) and not part.is_set()
            ):
                if part is Step.PING:
                    await response.prepare(http)
                    await response.write(b": ping\n\n" + delta(content=""))
                await asyncio.sleep(0.005)
            await asyncio.sleep(0.001)  # so that parts arrive apart
    return response


def _chat(body: dict[str, Any]) -> Answer:
    assert body["model"] and body["stream"] is True
    assert None not in body.values(), "a field is null"
    if not body.get("tools"):
        assert not body.keys() & {"tools", "tool_choice", "parallel_tool_calls"}, "no tools"
    if body["model"] == "gpt-6-luna":
        assert not body.keys() & {"max_tokens", "top_k"}, "not one of OpenAI's fields"
        if body.keys() & {"tools", "temperature", "top_p"}:
            assert body.get("reasoning_effort") == "none", "needs reasoning_effort none"
    roles = "".join(message["role"][0] for message in body["messages"])
    assert re.fullmatch(r"s?u(au|at+u?)*", roles), f"roles out of order: {roles}"
    waiting: list[str] = []
    for message in body["messages"]:
        marked = "prompt_cache_key" in body and isinstance(message["content"], list)
        assert marked or isinstance(message["content"], str), "content is not a string"
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting, f"calls with no result: {waiting}"
        for call in message.get("tool_calls", ()):
            assert call["id"] and call["id"] not in waiting, "a call needs its own id"
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            waiting.append(call["id"])
    assert not waiting, f"calls with no result: {waiting}"
    return says("Hello", " there.")


def _transcription(body: dict[str, Any]) -> Answer:
    with wave.open(io.BytesIO(body["file"])) as wav:
        assert wav.getnframes() >= 0.1 * wav.getframerate(), "audio is too short"
    if body["model"] == "gpt-transcribe":
        assert "language" not in body and body.get("response_format", "json") == "json"
    else:
        assert not body.keys() & {"languages[]", "keywords[]"}
    return hears("Hello.")


def _speech(body: dict[str, Any]) -> Answer:
    assert body["model"] and body["voice"] and body["input"].strip()
    samples = tone(len(body["input"]) / 50)
    audio = {"wav": wav_of(samples, 24_000), "pcm": samples.tobytes()}[body["response_format"]]
    return Answer([audio], f"audio/{body['response_format']}")
