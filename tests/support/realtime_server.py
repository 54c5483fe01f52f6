"""OpenAI's Realtime API, as its SDK types it and its documentation describes it."""

import base64
import json
import re
import uuid
from functools import partial

from openai.types import realtime as rt

from tests.support.loopback import Loopback, sound_of, strictly, text_of, words_in

RATE = 24_000
HEARD = "conversation.item.input_audio_transcription"
EVENTS = {
    "session.update": rt.SessionUpdateEvent,
    "input_audio_buffer.append": rt.InputAudioBufferAppendEvent,
    "input_audio_buffer.commit": rt.InputAudioBufferCommitEvent,
    "response.create": rt.ResponseCreateEvent,
    "response.cancel": rt.ResponseCancelEvent,
}


class RealtimeServer(Loopback):
    path = "/v1"
    swaps = False  # the results of two commits come in the wrong order

    def __init__(self):
        super().__init__()
        self.errors = []  # codes for the next commits or responses
        self.sayings = []  # what the next responses say in place of their text
        self.endings = []  # and how they end

    async def greet(self, peer):
        assert peer.socket.request.path.startswith("/v1/realtime?")
        peer.kind = "transcription" if "intent" in peer.query else "realtime"
        assert ("model" in peer.query) == (peer.kind == "realtime")
        peer.told, peer.commits, peer.late = 0, 0, None
        await _send(peer, rt.SessionCreatedEvent, "session.created", session={"type": peer.kind})

    async def take(self, peer, message):
        peer.received.append(data := json.loads(message))
        event = strictly(EVENTS[data["type"]], data)
        await getattr(self, "_" + event.type.rpartition(".")[2])(peer, event)

    async def _update(self, peer, event):
        assert event.session.type == peer.kind
        heard = event.session.audio.input
        assert "turn_detection" in heard.model_fields_set and heard.turn_detection is None
        if peer.kind == "transcription":
            assert heard.format.rate == RATE
            if "transcribe" not in heard.transcription.model:
                return await _error(peer, event, "invalid_value")
            assert not heard.transcription.language, "these models take `languages`"
        await _send(peer, rt.SessionUpdatedEvent, "session.updated", session=event.session)

    async def _append(self, peer, event):
        peer.audio += base64.b64decode(event.audio)
        if len(peer.received) % 3:  # listening again each time would be slow
            return
        words = words_in(peer.audio, RATE)
        kind = rt.ConversationItemInputAudioTranscriptionDeltaEvent
        for word, _, _ in words[peer.told :]:
            await _send(peer, kind, f"{HEARD}.delta", item_id=f"i{peer.commits}", delta=f" {word}")
        peer.told = len(words)

    async def _commit(self, peer, event):
        assert len(peer.audio) >= 0.1 * 2 * RATE, "the buffer is too small"
        text, peer.audio, peer.told = text_of(words_in(peer.audio, RATE)), bytearray(), 0
        kind = rt.InputAudioBufferCommittedEvent
        item, peer.commits = f"i{peer.commits}", peer.commits + 1
        await _send(peer, kind, "input_audio_buffer.committed", item_id=item)
        if self.errors:
            kind = rt.ConversationItemInputAudioTranscriptionFailedEvent
            result = {"error": {"code": self.errors.pop(0), "message": "It went wrong."}}
        else:
            kind = rt.ConversationItemInputAudioTranscriptionCompletedEvent
            result = {"transcript": text, "usage": {"type": "duration", "seconds": 1}}
        name = f"{HEARD}.{'failed' if 'error' in result else 'completed'}"
        answer = partial(_send, peer, kind, name, item_id=item, content_index=0, **result)
        if self.swaps and not peer.late:
            peer.late = answer
            return
        await answer()
        if late := peer.late:
            peer.late = None
            await late()

    async def _create(self, peer, event):
        asked = event.response
        assert asked.conversation == "none" and asked.input == [], "it would share a conversation"
        if self.errors:
            return await _error(peer, event, self.errors.pop(0))
        text = (
            self.sayings.pop(0) if self.sayings else json.loads(asked.instructions.split("\n")[-1])
        )
        response = {"id": uuid.uuid4().hex, "metadata": asked.metadata}
        await _send(peer, rt.ResponseCreatedEvent, "response.created", response=response)
        about = {
            "response_id": response["id"],
            "item_id": "i",
            "output_index": 0,
            "content_index": 0,
        }
        for word in re.findall(r"\s*\S+", text):
            kind, name = rt.ResponseAudioTranscriptDeltaEvent, "response.output_audio_transcript"
            await _send(peer, kind, f"{name}.delta", delta=word, **about)
            audio = base64.b64encode(sound_of(word.strip())).decode()
            kind = rt.ResponseAudioDeltaEvent
            await _send(peer, kind, "response.output_audio.delta", delta=audio, **about)
        response |= self.endings.pop(0) if self.endings else {"status": "completed"}
        await _send(peer, rt.ResponseDoneEvent, "response.done", response=response)

    async def _cancel(self, peer, event):
        assert event.response_id, "only the default conversation's response needs no id"
        await _error(peer, event, "response_cancel_not_active")


async def _send(peer, kind, name, **fields):
    await peer.send(kind(type=name, event_id="e", **fields))


async def _error(peer, cause, code):
    error = {"type": "invalid_request_error", "code": code, "message": f"It failed: {code}"}
    await _send(peer, rt.RealtimeErrorEvent, "error", error=error | {"event_id": cause.event_id})
