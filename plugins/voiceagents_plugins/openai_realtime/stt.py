"""A transcription session, whose audio is committed at each pause."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from voiceagents import AudioFrame, Transcript
from voiceagents.toolkit import (
    AUTO,
    TIMEOUT,
    Copies,
    Link,
    Resampler,
    Service,
    SocketStream,
    SocketSTT,
    bare,
)
from voiceagents_plugins.openai.address import Address
from voiceagents_plugins.openai_realtime.session import FORMAT, RATE, Realtime, failure

SHORTEST = 0.11  # seconds: a commit of less than a tenth is refused
UNINTELLIGIBLE = "audio_unintelligible"


class STT(SocketSTT):
    """`language` is an ISO 639-1 code. `keywords` are names and terms to listen for."""

    def __init__(
        self,
        model: str = "gpt-live-transcribe",
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        language: str | None = None,
        prompt: str | None = None,
        keywords: Sequence[str] = (),
        noise_reduction: Literal["near_field", "far_field"] | None = None,
        timeout: float = TIMEOUT,
    ) -> None:
        self.model = model
        terms = [keywords] if isinstance(keywords, str) else list(keywords)
        self._hints = {"model": model, "prompt": prompt, "keywords": terms}
        self._noise_reduction = noise_reduction
        self._address = Address.resolve(base_url, api_key)
        self._timeout = timeout
        self._follows_call = not language
        self._copies = Copies()
        self._listen_for(language)

    def for_language(self, language: str) -> Self:
        return (
            self._copies.get(self, bare(language), STT._listen_for) if self._follows_call else self
        )

    def _listen_for(self, language: str | None) -> None:
        fields: dict[str, Any] = dict(self._hints)
        language = None if language == AUTO else language
        if self.model.startswith(("gpt-transcribe", "gpt-live-transcribe")):
            fields["languages"] = language and [language]
        else:
            fields["language"] = language
        heard = {
            "format": FORMAT,
            "transcription": {name: value for name, value in fields.items() if value},
            "noise_reduction": self._noise_reduction and {"type": self._noise_reduction},
            "turn_detection": None,
        }
        session = {"type": "transcription", "audio": {"input": heard}}
        service = Realtime(self._address, {"intent": "transcription"}, session, self._timeout)
        super().__init__(service, _Buffer)


@dataclass
class _Item:
    """The audio of one commit."""

    end: float
    id: str | None = None
    text: str = ""
    language: str | None = None
    done: bool = False


class _Buffer(SocketStream):
    between_turns = False  # a commit holds all since the last, and long silence invites invention

    def __init__(self, service: Service, link: Link) -> None:
        super().__init__(service, link)
        self._resampler = Resampler(RATE)
        self._committed = 0.0
        self._items: list[_Item] = []  # in order, which their results need not be
        self._uncommitted_text = ""

    @property
    def idle(self) -> bool:
        return not (self._items or self._uncommitted_text)

    def encode(self, audio: AudioFrame) -> bytes:
        return self._resampler.push(audio).tobytes()

    def ask(self) -> None:
        if self.sent - self._committed < SHORTEST:
            self.link.send(bytes(2 * round(SHORTEST * RATE)))
        self.link.send({"type": "input_audio_buffer.commit"})
        self._committed = self.sent
        self._items.append(_Item(self.sent))

    def read(self, message: Any) -> Iterator[Transcript]:
        kind = message["type"].removeprefix("conversation.item.input_audio_transcription.")
        named = (each for each in self._items if each.id and each.id == message.get("item_id"))
        match kind, next(named, None):
            case "input_audio_buffer.committed", _:
                if item := next((each for each in self._items if not each.id), None):
                    item.id, item.text = message["item_id"], self._uncommitted_text
                    self._uncommitted_text = ""
                return
            case "delta", None:
                self._uncommitted_text += message.get("delta") or ""
            case "delta", _Item() as item:
                item.text += message.get("delta") or ""
            case "completed", _Item() as item:
                item.text, item.done = message["transcript"], True
                item.language = next((one["code"] for one in message.get("languages") or ()), None)
            case "failed", _Item() as item if message["error"].get("code") == UNINTELLIGIBLE:
                item.done = True  # a cough, or a breath between two pauses
            case "error" | "failed", _:
                raise failure(self.service, message["error"])
            case _:
                return
        while self._items and self._items[0].done:
            item = self._items.pop(0)
            yield Transcript(item.text.strip(), language=item.language, end=item.end)
        texts = (text.strip() for text in (*(i.text for i in self._items), self._uncommitted_text))
        if interim := " ".join(filter(None, texts)):
            yield Transcript(interim, final=False)
