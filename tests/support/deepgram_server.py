"""Deepgram's two listening APIs, as its SDK types them and its documentation describes them."""

import inspect
import json

from deepgram.listen.v1 import types as v1
from deepgram.listen.v1.client import AsyncV1Client
from deepgram.listen.v2 import types as v2
from deepgram.listen.v2.client import AsyncV2Client

from tests.support.loopback import Loopback, strictly, text_of, words_in

RATE = 16_000


class _Listen(Loopback):
    scheme = "Token"
    unlisted = frozenset()  # parameters that the documentation has and the SDK lacks

    async def greet(self, peer):
        assert peer.socket.request.path.startswith(self.endpoint)
        known = inspect.signature(self.client.connect).parameters.keys() | self.unlisted
        assert peer.query.keys() <= known
        assert (peer.query["encoding"], peer.query["sample_rate"]) == (["linear16"], [str(RATE)])
        peer.start = peer.reported = 0.0

    async def take(self, peer, message):
        if isinstance(message, bytes):
            assert message, "an empty frame closes the stream"
            peer.audio += message
            await self.hear(peer, len(peer.audio) / 2 / RATE)
        else:
            peer.received.append(kind := json.loads(message)["type"])
            assert peer.audio, "KeepAlive holds open only a stream that has had audio"
            strictly(self.controls[kind], json.loads(message))
            await self.obey(peer, kind, len(peer.audio) / 2 / RATE)


class NovaServer(_Listen):
    """An interim result for each half second, silence included, with its newest word misheard.

    Words become final at a pause, and in long speech. `Finalize` is answered only if there is a
    good deal to flush.
    """

    endpoint, client = "/v1/listen?", AsyncV1Client
    unlisted = frozenset({"filler_words"})
    controls = {  # noqa: RUF012
        "Finalize": v1.ListenV1Finalize,
        "KeepAlive": v1.ListenV1KeepAlive,
        "CloseStream": v1.ListenV1CloseStream,
    }
    endpointing = 0.06  # noise on a line can put it off for ever
    interim_every = 0.5
    least_flushed = 0.3
    echoes_finalize = False  # a final result, and then an empty one that is marked

    async def hear(self, peer, now):
        words = words_in(peer.audio, RATE, peer.start)
        if words and now - words[-1][2] >= self.endpointing:
            await self._result(peer, now, is_final=True, speech_final=True)
        elif now - peer.reported >= self.interim_every:
            if now - peer.start > 1 and len(words) > 1:
                await self._result(peer, words[-2][2], is_final=True)
            await self._result(peer, now, is_final=False)

    async def obey(self, peer, kind, now):
        if kind == "Finalize" and now - peer.start >= self.least_flushed:
            if self.echoes_finalize:
                await self._result(peer, now, is_final=True)
            await self._result(peer, now, is_final=True, from_finalize=True)
        elif kind == "CloseStream":
            await self._result(peer, now, is_final=True)
            about = {"transaction_key": "", "request_id": "r", "sha256": "", "created": ""}
            await peer.send(v1.ListenV1Metadata(**about, duration=now, channels=1))
            await peer.socket.close()

    async def _result(self, peer, end, **flags):
        words = words_in(peer.audio, RATE, peer.start, end)
        if words and not flags["is_final"] and words[-1][2] > end - 0.1:
            words[-1] = (words[-1][0][:3], *words[-1][1:])
        best = {"transcript": text_of(words), "confidence": 1, "words": _timed(words)}
        model = {"name": "nova-3", "version": "", "arch": ""}
        result = v1.ListenV1Results(
            channel_index=[0, 1],
            start=peer.start,
            duration=end - peer.start,
            channel={"alternatives": [best]},
            metadata={"request_id": "r", "model_info": model, "model_uuid": ""},
            **{"speech_final": False} | flags,
        )
        await peer.send(result)
        peer.reported = end
        peer.start = end if result.is_final else peer.start


class FluxServer(_Listen):
    """It reports for each 0.24 s of audio, and knows a word 0.15 s after its end.

    "bye" ends a turn after 0.3 s of silence, and any other word after `patience`.
    """

    endpoint, client = "/v2/listen?", AsyncV2Client
    controls = {  # noqa: RUF012
        "CloseStream": v2.ListenV2CloseStream,
        "ForceEndTurn": v2.ListenV2ForceEndTurn,
    }
    patience = 5.0
    timings = True
    error = None

    async def greet(self, peer):
        await super().greet(peer)
        peer.words, peer.eager = [], False
        await peer.send(v2.ListenV2Connected(request_id="r", sequence_id=0))

    async def hear(self, peer, now):
        if self.error:
            await peer.send(v2.ListenV2FatalError(sequence_id=1, code=self.error, description="No"))
            await peer.socket.close()
        while now - peer.reported >= 0.239:
            peer.reported = end = peer.reported + 0.24
            sounds = words_in(peer.audio, RATE, peer.start, end)
            before, peer.words = peer.words, [word for word in sounds if word[2] <= end - 0.15]
            last, _, stopped = sounds[-1] if sounds else ("", 0, end)
            confidence = 0.6 if last == "bye" and peer.words == sounds else 0.05
            was_eager = peer.eager
            peer.eager = confidence >= float(peer.query.get("eager_eot_threshold", [1])[0])
            if end - stopped >= (0.3 if last == "bye" else self.patience):
                await self._report(peer, "EndOfTurn", 0.8, "model")
            elif peer.eager != was_eager:
                await self._report(
                    peer, "EagerEndOfTurn" if peer.eager else "TurnResumed", confidence
                )
            else:
                began = peer.words and not before
                await self._report(peer, "StartOfTurn" if began else "Update", confidence)

    async def obey(self, peer, kind, now):
        if kind == "ForceEndTurn" and peer.words:
            await self._report(peer, "EndOfTurn", 0.05, "manual")  # nothing further is decoded
        elif kind == "ForceEndTurn":
            about = {"request_id": "r", "sequence_id": 1, "description": "It was ignored."}
            await peer.send(v2.ListenV2Warning(code="FORCE_END_TURN_NO_ACTIVE_TURN", **about))

    async def _report(self, peer, event, confidence, trigger=None):
        report = v2.ListenV2TurnInfo(
            request_id="r",
            sequence_id=1,
            event=event,
            trigger=trigger,
            turn_index=0,
            audio_window_start=peer.start,
            audio_window_end=peer.reported,
            transcript=text_of(peer.words),
            words=_timed(peer.words, ("start", "end") if self.timings else ()),
            end_of_turn_confidence=confidence,
        )
        await peer.send(report)
        if trigger:
            peer.start, peer.words, peer.eager = peer.words[-1][2], [], False


def _timed(words, times=("start", "end")):
    return [
        {"word": word, "confidence": 1, **dict(zip(times, span, strict=False))}
        for word, *span in words
    ]
