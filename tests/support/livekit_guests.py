"""Real plugins of LiveKit Agents, each pointed at a loopback server."""

import base64
import json
from contextlib import asynccontextmanager
from typing import Any

import pydantic
from livekit.plugins import anthropic, assemblyai, cartesia, deepgram, elevenlabs, openai, soniox

from tests.support import vendor_servers
from tests.support.cartesia_server import CartesiaServer
from tests.support.deepgram_server import NovaServer
from tests.support.elevenlabs_server import ElevenLabsServer
from tests.support.loopback import KEY, Loopback, text_of, words_in

Message = pydantic.RootModel[dict[str, Any]]


class AssemblyAIServer(Loopback):
    """A turn ends after `silence`, or when it is forced. It says nothing of a wordless sound."""

    scheme = ""
    silence = 0.7

    async def greet(self, peer):
        peer.start = 0.0
        await peer.send(Message({"type": "Begin", "id": "s", "expires_at": 0}))

    async def take(self, peer, message):
        forced = isinstance(message, str)  # ForceEndpoint or Terminate
        if isinstance(message, bytes):
            assert 1600 <= len(message) <= 32_000, "a message holds 50 to 1000 ms"
            peer.audio += message
        now = len(peer.audio) / 32_000
        due = forced or len(peer.audio) % 9600 == 0
        if due and (words := words_in(peer.audio, 16_000, peer.start)):
            over = forced or now - words[-1][2] >= self.silence
            timed = [
                {"text": w, "start": round(a * 1e3), "end": round(b * 1e3)} for w, a, b in words
            ]
            turn = {"type": "Turn", "transcript": text_of(words), "end_of_turn": over}
            await peer.send(Message(turn | {"words": timed}))
            peer.start = now if over else peer.start
        if forced and json.loads(message)["type"] == "Terminate":
            await peer.socket.close()


class ScribeServer(Loopback):
    """ElevenLabs' recogniser, which gives words with no times when it is asked."""

    scheme, key_header = "", "xi-api-key"

    async def take(self, peer, message):
        chunk = json.loads(message)
        peer.audio += base64.b64decode(chunk["audio_base_64"])
        if chunk["commit"]:
            text, peer.audio = text_of(words_in(peer.audio, 16_000)), bytearray()
            for kind in ("committed_transcript", "committed_transcript_with_timestamps"):
                await peer.send(Message({"message_type": kind, "text": text}))


class SonioxServer(Loopback):
    """Its plugin cannot ask for words, and does not pass on the end of the input."""

    async def greet(self, peer):
        peer.start = 0.0

    async def take(self, peer, message):
        peer.audio += message if isinstance(message, bytes) else b""
        now = len(peer.audio) / 32_000
        if (words := words_in(peer.audio, 16_000, peer.start)) and now - words[-1][2] >= 0.5:
            tokens = [
                {"text": f" {word}", "start_ms": round(a * 1e3), "end_ms": round(b * 1e3)}
                for word, a, b in words
            ]
            tokens, peer.start = [*tokens, {"text": "<end>"}], now
            await peer.send(Message({"tokens": [each | {"is_final": True} for each in tokens]}))


class TheirCartesia(CartesiaServer):
    scheme, key_header = "", "X-API-Key"

    async def greet(self, peer):
        assert peer.socket.request.path.startswith("/tts/websocket?cartesia_version=")


class TheirNova(NovaServer):
    unlisted = NovaServer.unlisted | {"no_delay"}

    async def take(self, peer, message):
        if peer.audio or isinstance(message, bytes):  # the plugin begins with a KeepAlive
            await super().take(peer, message)


class TheirOpenAI(vendor_servers.OpenAI):
    def completions(self, body):
        messages = [{"content": ""} | message for message in body["messages"]]
        return super().completions(body | {"messages": messages})


class TheirAnthropic(vendor_servers.Anthropic):
    def messages(self, body):
        for block in (block for turn in body["messages"] for block in turn["content"]):
            if isinstance(block.get("content"), str):  # the short form of a tool's result
                block["content"] = [{"type": "text", "text": block["content"]}]
        return super().messages(body)


def _served(kind, make):
    @asynccontextmanager
    async def serve(key=None):
        if issubclass(kind, Loopback):
            async with kind() as server:
                yield server, make(server.url, key or KEY)
        else:
            with kind() as server:
                yield server, make(server.url, key or server.api_key)

    return serve


LLMS = {
    "anthropic": _served(
        TheirAnthropic,
        lambda url, key: anthropic.LLM(
            model="claude-haiku-4-5", base_url=url.removesuffix("/v1"), api_key=key
        ),
    ),
    "openai": _served(
        TheirOpenAI,
        lambda url, key: openai.LLM(
            model="gpt-6-luna", base_url=url, api_key=key, reasoning_effort="none"
        ),
    ),
}
VOICES = {
    "cartesia": _served(TheirCartesia, lambda url, key: cartesia.TTS(base_url=url, api_key=key)),
    "elevenlabs": _served(
        ElevenLabsServer,
        lambda url, key: elevenlabs.TTS(base_url=f"{url}/v1", api_key=key, encoding="pcm_24000"),
    ),
}
RECOGNISERS = {
    "assemblyai": _served(
        AssemblyAIServer,
        lambda url, key: assemblyai.STT(base_url=url.replace("http", "ws"), api_key=key),
    ),
    "deepgram": _served(
        TheirNova, lambda url, key: deepgram.STT(base_url=f"{url}/v1/listen", api_key=key)
    ),
    "elevenlabs": _served(
        ScribeServer,
        lambda url, key: elevenlabs.STT(model="scribe_v2_realtime", base_url=url, api_key=key),
    ),
    "soniox": _served(SonioxServer, lambda url, key: soniox.STT(base_url=url, api_key=key)),
}
