"""The two speech-to-speech services, as their SDKs type them and their documentation describes.

Each keeps a conversation for each connection, and answers from that alone.
"""

import asyncio
import base64
import datetime
import ipaddress
import json
import re
import ssl
import tempfile
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google.genai import types as gt
from openai.types import realtime as rt
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from tests.support.loopback import (
    KEY,
    WORD_SAMPLES,
    Loopback,
    sound_of,
    strictly,
    text_of,
    words_in,
)
from tests.support.realtime_server import EVENTS, RATE, RealtimeServer, _error, _send

STORY = " ".join(f"word{chr(97 + n)}" for n in range(26)) + "."
WEATHER = ("get_weather", {"city": "Oslo"})


def answer(instructions, items, tools):
    """From (role, text) pairs to the words to say, and a tool call or None."""
    role, last = next(item for item in reversed(items) if item[0] != "system")
    names = re.findall(r"name is (\w+)", " ".join([instructions, *(text for _, text in items)]))
    if role == "tool":
        return "It is snowing." if "snow" in last else "That is done.", None
    if tools and ("weather" in last or "ringing" in last):
        return "Let me look." if "ringing" in last else "", WEATHER
    if "my name" in last:
        return f"Your name is {' or '.join(names)}.", None
    return STORY if "story" in last else f"I heard {last}.", None


class Speaking:
    """What both servers share."""

    pace = 0.0  # seconds for each word
    delay = 0.0  # before the first

    def setup(self):
        self.asked = []  # the conversation at each response
        self.sayings = []  # what the next responses say in place of their answer
        self.endings = []  # and how they end
        self._tasks = set()

    def begin(self, peer, coroutine):
        async def run():
            try:
                await coroutine
            except ConnectionClosed:
                pass
            except Exception as error:
                self.violations.append(repr(error))

        self._tasks.add(task := asyncio.create_task(run()))
        peer.responding = task

    def choose(self, instructions, items, tools):
        self.asked.append(items)
        return (self.sayings.pop(0), None) if self.sayings else answer(instructions, items, tools)

    async def __aexit__(self, *details):
        for task in self._tasks:
            task.cancel()
        await super().__aexit__(*details)


class OpenAIServer(Speaking, RealtimeServer):
    """A request to read aloud, outside the conversation, is left to `RealtimeServer`."""

    slow_start = 0.0  # seconds until a response exists, and so can be cancelled
    events = EVENTS | {
        "input_audio_buffer.clear": rt.InputAudioBufferClearEvent,
        "conversation.item.create": rt.ConversationItemCreateEvent,
        "conversation.item.delete": rt.ConversationItemDeleteEvent,
        "conversation.item.truncate": rt.ConversationItemTruncateEvent,
    }

    def __init__(self):
        super().__init__()
        self.setup()

    async def greet(self, peer):
        peer.items, peer.session, peer.responding, peer.cancelled = {}, {}, None, False
        await super().greet(peer)

    async def expire(self):
        for peer in self.peers:
            if peer.items:
                await _error(peer, rt.ResponseCancelEvent.construct(), "session_expired")
                await peer.socket.close(1001, "Your session hit the maximum duration.")

    async def take(self, peer, message):
        peer.received.append(data := json.loads(message))
        event = strictly(self.events[data["type"]], data)
        await getattr(self, "_" + event.type.replace(".", "_"))(peer, event)

    async def _session_update(self, peer, event):
        peer.session |= event.session.model_dump(exclude_unset=True)
        assert peer.session["audio"]["input"]["turn_detection"] is None
        if "gpt-realtime" not in peer.query["model"][0]:
            return await _error(peer, event, "model_not_found")
        await _send(peer, rt.SessionUpdatedEvent, "session.updated", session=event.session)

    async def _input_audio_buffer_append(self, peer, event):
        peer.audio += base64.b64decode(event.audio)

    async def _input_audio_buffer_clear(self, peer, event):
        peer.audio = bytearray()
        await _send(peer, rt.InputAudioBufferClearedEvent, "input_audio_buffer.cleared")

    async def _input_audio_buffer_commit(self, peer, event):
        assert len(peer.audio) >= 0.1 * 2 * RATE, "the buffer is too small"
        text, peer.audio = text_of(words_in(peer.audio, RATE)), bytearray()
        peer.items[id := _new_id()] = {"role": "user", "text": text}
        kind = rt.InputAudioBufferCommittedEvent
        await _send(peer, kind, "input_audio_buffer.committed", item_id=id)

    async def _conversation_item_create(self, peer, event):
        item, items = event.item, list(peer.items.items())
        assert len(item.id) <= 32 and item.id not in peer.items
        if item.type == "message":
            assert (
                item.content[0].type
                == ("output" if item.role == "assistant" else "input") + "_text"
            )
            held = {"role": item.role, "text": item.content[0].text}
        elif item.type == "function_call":
            assert len(item.call_id) <= 32
            held = {"role": "call", "text": item.name, "call": item.call_id}
        else:
            assert any(each.get("call") == item.call_id for _, each in items), "no such call"
            held = {"role": "tool", "text": item.output}
        before = event.previous_item_id
        place = {None: len(items), "root": 0}.get(before)
        items.insert(
            list(peer.items).index(before) + 1 if place is None else place, (item.id, held)
        )
        peer.items = dict(items)
        await _send(peer, rt.ConversationItemAdded, "conversation.item.added", item=item)

    async def _conversation_item_delete(self, peer, event):
        assert not peer.responding, "an item was deleted during a response"
        if self.errors[:1] == ["item_delete_invalid_item_id"]:
            return await _error(peer, event, self.errors.pop(0))
        del peer.items[event.item_id]
        kind = rt.ConversationItemDeletedEvent
        await _send(peer, kind, "conversation.item.deleted", item_id=event.item_id)

    async def _conversation_item_truncate(self, peer, event):
        item = peer.items[event.item_id]
        words, each = item["text"].split(), 1000 * WORD_SAMPLES / RATE
        assert item.get("spoken") and event.content_index == 0, "only speech can be truncated"
        assert event.audio_end_ms <= each * len(words), "the audio is already shorter"
        item["text"] = " ".join(words[: round(event.audio_end_ms / each)])
        fields = event.model_dump(include={"item_id", "content_index", "audio_end_ms"})
        kind = rt.ConversationItemTruncatedEvent
        await _send(peer, kind, "conversation.item.truncated", **fields)

    async def _response_create(self, peer, event):
        if event.response and event.response.conversation == "none":
            return await self._create(peer, event)
        assert not peer.responding, "the conversation already has an active response"
        if self.errors:
            return await _error(peer, event, self.errors.pop(0))
        peer.cancelled, peer.response_id = False, None
        self.begin(peer, self._respond(peer))

    async def _response_cancel(self, peer, event):
        created = peer.responding and peer.response_id
        if not created or event.response_id not in (None, created):
            return await _error(peer, event, "response_cancel_not_active")
        peer.cancelled = True

    async def _respond(self, peer):
        session, response = peer.session, {"id": _new_id(), "output": []}
        items = [(each["role"], each["text"]) for each in peer.items.values()]
        text, call = self.choose(session.get("instructions", ""), items, session.get("tools"))
        await asyncio.sleep(self.slow_start)
        peer.response_id = response["id"]
        await _send(peer, rt.ResponseCreatedEvent, "response.created", response=response)
        await asyncio.sleep(self.delay)
        for message in filter(None, text.split("|")):  # a preamble is a message of its own
            await self._speak(peer, response, message)
        if call and not peer.cancelled:
            item = {"id": _new_id(), "type": "function_call", "call_id": f"call_{_new_id()[:16]}"}
            item |= {"name": call[0], "arguments": json.dumps(call[1]), "status": "completed"}
            peer.items[item["id"]] = {"role": "call", "text": call[0], "call": item["call_id"]}
            await self._item(peer, response, item | {"arguments": "", "status": "in_progress"})
            await self._item(peer, response, item, "done")
        cancelled = {"status": "cancelled", "status_details": {"reason": "client_cancelled"}}
        ending = self.endings.pop(0) if self.endings else {"status": "completed"}
        read = {"audio_tokens": 60, "cached_tokens": 20}
        usage = {"input_tokens": 100, "output_tokens": 50, "input_token_details": read}
        usage["output_token_details"] = {"audio_tokens": 40}
        response |= {"usage": usage} | (cancelled if peer.cancelled else ending)
        peer.responding = None
        await _send(peer, rt.ResponseDoneEvent, "response.done", response=response)

    async def _item(self, peer, response, item, stage="added"):
        kind = getattr(rt, f"ResponseOutputItem{stage.title()}Event")
        about = {"response_id": response["id"], "output_index": len(response["output"])}
        response["output"] += [item] * (stage == "done")
        await _send(peer, kind, f"response.output_item.{stage}", item=item, **about)

    async def _speak(self, peer, response, text):
        spoken = peer.session.get("output_modalities") != ["text"] and not text.startswith("~")
        item = {"id": _new_id(), "type": "message", "role": "assistant", "content": []}
        peer.items[item["id"]] = held = {"role": "assistant", "text": "", "spoken": spoken}
        about = {"response_id": response["id"], "item_id": item["id"]}
        about |= {"output_index": 0, "content_index": 0}
        kind, name = rt.ResponseAudioTranscriptDeltaEvent, "response.output_audio_transcript.delta"
        if not spoken:
            kind, name = rt.ResponseTextDeltaEvent, "response.output_text.delta"
        await self._item(peer, response, item)
        for word in re.findall(r"\s*\S+", text.lstrip("~")):
            if peer.cancelled:
                break
            held["text"] += word
            for token in (word[:3], word[3:]):
                await _send(peer, kind, name, delta=token, **about)
            if spoken:
                audio = base64.b64encode(sound_of(word.strip())).decode()
                sound = rt.ResponseAudioDeltaEvent, "response.output_audio.delta"
                await _send(peer, *sound, delta=audio, **about)
            await asyncio.sleep(self.pace)
        await self._item(peer, response, item, "done")


def _understood(role, text):
    """As a model would take a part of Gemini's history, which has no roles for these."""
    if told := re.match(
        r"<guidance>\n(You called|This came from) the tool .*\n</guidance>\n", text
    ):
        return "call" if told[1] == "You called" else "tool", text[told.end() :]
    return "system" if text.startswith("<guidance>") else role, text


def _new_id():
    return f"item_{uuid.uuid4().hex[:21]}"


@cache
def certificate():
    """The path of one for 127.0.0.1, with its key. Google's SDK connects only with TLS."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "loopback")])
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(host, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    folder = tempfile.TemporaryDirectory()
    (path := Path(folder.name, "loopback.pem")).write_bytes(
        signed.public_bytes(pem) + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    return path, folder


class GeminiServer(Speaking, Loopback):
    """It reports every problem by closing, and ends a turn once its sound would be over."""

    playback = 0.0  # the share of the sound's length that it waits

    def __init__(self):
        super().__init__()
        self.setup()
        self.errors = []  # close codes with their reasons, for the next responses

    async def __aenter__(self):
        (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate()[0])
        self._server = await serve(self._handle, "127.0.0.1", 0, ssl=tls)
        self.url = f"https://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self.options = {"base_url": self.url, "api_key": KEY}
        return self

    async def greet(self, peer):
        assert peer.socket.request.path.endswith(".GenerativeService.BidiGenerateContent")
        peer.setup, peer.items, peer.responding, peer.awaited = None, [], None, None
        peer.seeded = peer.active = peer.end_owed = False
        peer.playing = None
        if (key := peer.headers.get("x-goog-api-key")) != KEY:
            await peer.socket.close(1007, f"API key not valid: {key}")

    async def expire(self):
        for peer in self.peers:
            if peer.items:
                await peer.send(gt.LiveServerMessage(go_away={"time_left": "50s"}))

    async def take(self, peer, message):
        peer.received.append(data := json.loads(message))
        turns = data.get("setup", {}).pop("realtimeInputConfig", {})  # the SDK's type lacks it
        sent = gt.LiveClientMessage.model_validate_json(json.dumps(data))  # no unknown fields
        if not peer.setup:
            assert gt.RealtimeInputConfig(**turns).automatic_activity_detection.disabled
            return await self._set_up(peer, sent.setup)
        if peer.playing and sent.client_content:
            return peer.playing.set()
        assert not peer.responding, "a message interrupted the response"
        assert peer.seeded or sent.client_content, "the opening history comes first"
        assert bool(sent.tool_response) == bool(peer.awaited), "a blocking call was cancelled"
        if content := sent.client_content:
            for turn in content.turns or ():
                role = {"user": "user", "model": "assistant"}[turn.role]
                assert all(part.text for part in turn.parts), "history holds only text"
                peer.items += [_understood(role, part.text) for part in turn.parts]
            if content.turn_complete and peer.seeded:
                assert not peer.active
                self.begin(peer, self._respond(peer))
            peer.seeded |= content.turn_complete
        elif sent.tool_response:
            (result,) = sent.tool_response.function_responses
            assert (result.id, result.name) == peer.awaited
            peer.items.append(("tool", str(*result.response.values())))
            peer.awaited = None
            self.begin(peer, self._respond(peer))
        else:
            self._hear(peer, sent.realtime_input)

    async def _set_up(self, peer, setup):
        peer.setup = setup
        if not setup.model.startswith("models/gemini-3"):
            return await peer.socket.close(1008, f"{setup.model} is not found for API version")
        thinks = "thinking" in setup.model
        assert setup.history_config.initial_history_in_client_content
        assert setup.generation_config.response_modalities == ["AUDIO"]
        assert bool(setup.generation_config.thinking_config) == thinks
        assert setup.output_audio_transcription and setup.context_window_compression
        for function in setup.tools[0].function_declarations if setup.tools else ():
            assert (function.behavior == "BLOCKING") != thinks
        await peer.send(gt.LiveServerMessage(setup_complete={}))

    def _hear(self, peer, sent):
        assert peer.active != bool(sent.activity_start), "sound belongs inside one activity"
        peer.active = not sent.activity_end
        if sent.audio:
            assert sent.audio.mime_type == "audio/pcm;rate=16000"
            peer.audio += sent.audio.data
        if sent.activity_end:
            assert peer.audio, "an activity needs sound"
            peer.items.append(("user", text_of(words_in(peer.audio, 16_000))))
            peer.audio = bytearray()
            self.begin(peer, self._respond(peer))

    async def _respond(self, peer):
        async def send(**content):
            await peer.send(gt.LiveServerMessage(server_content=content))

        if self.errors:
            return await peer.socket.close(*self.errors.pop(0))
        if peer.end_owed:  # some models mark an end after a tool call, which may cross its result
            peer.end_owed = False
            await send(generation_complete=True)
            await self._end(peer, {})
        setup, thinks = peer.setup, "thinking" in peer.setup.model
        rules = setup.system_instruction.parts[0].text if setup.system_instruction else ""
        text, call = self.choose(rules, list(peer.items), setup.tools)
        words, late = re.findall(r"\s*\S+", text.replace("|", " ")), ""
        await asyncio.sleep(self.delay)
        await send()
        if thinks:
            await send(generation_complete=True)
            await send(turn_complete=True, interaction_status="IN_PROGRESS")
        for word in words:
            sound = {"data": sound_of(word.strip()), "mime_type": f"audio/pcm;rate={RATE}"}
            part = {"parts": [{"inline_data": sound}]}
            await send(model_turn=part, output_transcription={"text": late})
            late = word  # the transcript trails the sound
            await asyncio.sleep(self.pace)
        peer.items += [("assistant", text)] * bool(text)
        if call:
            made = {"id": _new_id(), "name": call[0], "args": call[1]}
            peer.items.append(("call", call[0]))
            peer.responding, peer.awaited = None, (made["id"], call[0])
            await peer.send(gt.LiveServerMessage(tool_call={"function_calls": [made]}))
        else:
            await send(generation_complete=True)
        if late:
            await send(output_transcription={"text": late})
        if not call:
            peer.playing = asyncio.Event()
            with suppress(TimeoutError):
                seconds = self.playback * len(words) * WORD_SAMPLES / RATE
                await asyncio.wait_for(peer.playing.wait(), seconds)
                await send(interrupted=True)
            peer.playing = None
            await self._end(peer, {"interaction_status": "IDLE"} if thinks else {})

    async def _end(self, peer, status):
        usage = {"prompt_token_count": 100, "response_token_count": 50}
        usage |= {
            "cached_content_token_count": 20,
            "prompt_tokens_details": [{"modality": "AUDIO", "token_count": 60}],
            "response_tokens_details": [{"modality": "AUDIO", "token_count": 40}],
        }
        ending = {"turn_complete": True} | status | (self.endings.pop(0) if self.endings else {})
        peer.responding = None
        await peer.send(gt.LiveServerMessage(server_content=ending, usage_metadata=usage))
