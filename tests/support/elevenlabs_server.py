"""ElevenLabs' two multi-context sockets, as its SDK types them and its users report them."""

import base64
import json
from urllib.parse import urlsplit

from elevenlabs import types

from tests.support.loopback import KEY, Loopback, sound_of

MOST_CONTEXTS = 5  # on one connection
BUFFER = 120  # characters that are held until a flush


class ElevenLabsServer(Loopback):
    silent = False

    def __init__(self):
        super().__init__()
        self.texts = {}  # by context
        self.openings = []
        self.errors = []  # names, for the next contexts

    def _admit(self, socket, request):
        """A wrong key gets through the handshake, and is told in a message."""
        return socket.respond(self.refusals.pop(0), "Not now") if self.refusals else None

    async def greet(self, peer):
        path = urlsplit(peer.socket.request.path).path
        peer.dialogue = path == "/v1/text-to-dialogue/multi-stream-input"
        peer.held = {}
        assert peer.dialogue or path.startswith("/v1/text-to-speech/")
        assert path.endswith("/multi-stream-input") and peer.query["output_format"] == ["pcm_24000"]
        (model,) = peer.query["model_id"]
        if peer.headers.get("xi-api-key") != KEY:
            await self.fail(peer, "invalid_api_key", "Invalid API key")
        elif peer.dialogue != model.startswith(("eleven_v3", "eleven_v4")):
            await self.fail(peer, "unsupported_model", "Not on this endpoint")
        elif "language_code" in peer.query and model.endswith("_v2"):
            await self.fail(peer, "unsupported_language", "It does not support language_code")

    async def fail(self, peer, name, message):
        error = types.TextToDialogueWebsocketError(message=message, error=name, code=1008)
        await peer.socket.send(error.model_dump_json(exclude_none=True))
        await peer.socket.close(1008, message)

    async def take(self, peer, message):
        peer.received.append(data := json.loads(message))
        kind = types.WebsocketTtsClientMessageMulti
        if peer.dialogue:
            kind = types.TextToDialogueWebsocketClientMessageMulti
        assert set(data) <= set(kind.model_fields), data
        request = kind.model_validate(data)
        context = request.context_id
        if context not in self.texts:
            assert request.voices if peer.dialogue else request.text == " "
            self.texts[context], peer.held[context] = "", ""
            self.openings.append(data)
            if len(peer.held) > MOST_CONTEXTS:
                await self.fail(peer, "max_active_conversations", "Too many contexts")
            elif self.errors:
                await self.fail(peer, self.errors.pop(0), "Not so")
            return
        assert not request.voice_settings, "settings belong in a context's first message"
        if context not in peer.held:
            return
        lines = request.inputs or () if peer.dialogue else [request]
        text = "".join(line.text or "" for line in lines)
        self.texts[context] += text
        peer.held[context] += text
        if request.flush or request.close_context or len(peer.held[context]) > BUFFER:
            text, peer.held[context] = peer.held[context], ""
            for word in () if self.silent else text.split():
                await self.speak(peer, context, word)
        if request.close_context:  # nothing else gives a final message
            del peer.held[context]
            final = types.TextToDialogueWebsocketFinalMulti if peer.dialogue else None
            await peer.send((final or types.FinalOutputMulti)(context_id=context))

    async def speak(self, peer, context, word):
        """In two messages, cut inside the word and inside a sample. Times restart in each."""
        chunk, alignment = types.AudioOutputMulti, types.Alignment
        if peer.dialogue:
            chunk = types.TextToDialogueWebsocketAudioChunkMulti
            alignment = types.DialogueTextAlignment
        cut, sound = max(1, len(word) // 2), sound_of(word)
        for chars, half in ((word[:cut], sound[:2401]), (f"{word[cut:]} ", sound[2401:])):
            each = 48 // len(chars)
            times = alignment(
                chars=list(chars),
                char_start_times_ms=[each * n for n in range(len(chars))],
                char_durations_ms=[each] * len(chars),
            )
            timed = times if peer.query.get("sync_alignment") == ["true"] else None
            audio = base64.b64encode(half).decode()
            same = (
                {"normalized_alignment": timed.model_dump()} if timed and not peer.dialogue else {}
            )
            await peer.send(chunk(audio=audio, alignment=timed, context_id=context, **same))
