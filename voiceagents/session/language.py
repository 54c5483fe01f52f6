"""Follows the caller's language, for agents whose `language` is "auto"."""

from dataclasses import dataclass, replace
from functools import partial

from voiceagents.agents.context import AgentContext
from voiceagents.chat import ChatMessage
from voiceagents.languages import AUTO, ENGLISH, load, with_files
from voiceagents.languages.codes import heard_as
from voiceagents.models.protocols import TTS
from voiceagents.models.registry import Models
from voiceagents.session.prewarm import first_language, prewarm_phrases
from voiceagents.session.resources import AppResources
from voiceagents.turns.cues import made_of, words_of

TELLING = 3  # different words that change the call's language, in one turn or in several
TELLING_AT_FIRST = 2  # while none is known


@dataclass(frozen=True)
class _Evidence:
    """The words that were last heard in one language."""

    code: str | None = None
    words: frozenset[str] = frozenset()


class LanguageFollower:
    """One call's language. It changes only as a turn is committed, and along with the voice."""

    def __init__(self, resources: AppResources) -> None:
        self.heard: str | None = None
        self._resources = resources
        self._evidence = _Evidence()

    def in_force(self, models: Models) -> str | None:
        return (self.heard if models.language == AUTO else None) or first_language(models)

    def voiced(self, models: Models) -> Models:
        if models.language != AUTO or not (self.heard and models.tts):
            return models
        return replace(models, tts=self._voice(models, self.heard) or models.tts)

    def would_change(self, ctx: AgentContext, message: ChatMessage) -> bool:
        """Whether a reply drafted now could be in the wrong language. It begins to load a voice."""
        if ctx.loaded.language != AUTO:
            return False
        shown = self._shown(self._with(message))
        if shown is None or shown == ctx.language:
            return False
        # While none is known, the model is told to follow the caller, and would.
        return self._has_voice(ctx, shown) or not self.heard

    def follow(self, ctx: AgentContext, message: ChatMessage) -> bool:
        """Take a committed turn into account, and return what `would_change` did."""
        before, changes = ctx.language, self.would_change(ctx, message)
        if ctx.loaded.language != AUTO:
            self.heard = self.heard or heard_as(before)  # for an agent that comes later
            return False
        self._evidence = self._with(message)
        if shown := self._shown(self._evidence):
            # No reply waits for a voice: the call changes at the first turn after it has loaded.
            self.heard = shown if shown == before or self._has_voice(ctx, shown) else before
            if self.heard == shown:
                self._evidence = _Evidence()
        if ctx.language != before:
            arguments = self._resources, ctx.agent, ctx.models, ctx.language
            ctx.control.spawn(partial(prewarm_phrases, *arguments))
        return changes

    def _has_voice(self, ctx: AgentContext, code: str) -> bool:
        return not ctx.loaded.tts or self._voice(ctx.loaded, code) is not None

    def _voice(self, models: Models, code: str) -> TTS | None:
        if not models.tts or code == first_language(models):
            return models.tts  # its phrases are ready
        return self._resources.pool.ready_in(models.tts, code)

    def _shown(self, evidence: _Evidence) -> str | None:
        first = not self.heard and evidence.code in with_files()
        enough = len(evidence.words) >= (TELLING_AT_FIRST if first else TELLING)
        return evidence.code if enough else None

    def _with(self, message: ChatMessage) -> _Evidence:
        code, earlier = heard_as(message.language), self._evidence
        if not (code and (words := self._telling(message.text, code))):
            return earlier
        return _Evidence(code, words | earlier.words if code == earlier.code else words)

    def _telling(self, text: str, code: str) -> frozenset[str]:
        """Names and figures belong to no language, and everybody borrows "okay, thank you"."""
        both = load(self.heard), load(code)
        stock = [
            phrase
            for each in both
            for phrase in (*each.backchannels, *each.answers, *each.farewells, *each.courtesies)
        ]
        if self.heard and made_of(text, stock):
            return frozenset()
        first, *rest = text.split() or [""]
        plain = " ".join([first, *(word for word in rest if not word[0].isupper())])
        sounds = ENGLISH.backchannels
        return frozenset(w for w in words_of(plain) if not (w.isdigit() or w in sounds))
