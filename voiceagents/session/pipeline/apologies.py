"""What the agent says when an answer is late or lost."""

from functools import partial

from voiceagents.agents.agent import Agent
from voiceagents.errors import ModelError
from voiceagents.session.handles import SpeechHandle
from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.state import CallState


class Apologies:
    """Says the agent's three apologies, one at a time."""

    def __init__(self, state: CallState, speech: SpeechQueue) -> None:
        self._state = state
        self._speech = speech
        self._last: SpeechHandle | None = None

    def for_failure(self) -> None:
        """The caller's turn cannot be answered. What has succeeded is not said to have failed."""
        active = self._state.active
        apology, for_result = active.phrase("apology"), active.phrase("result_apology")
        # An agent with an apology of its own may speak another language than the default phrase.
        tts = active.ctx.models.tts
        spoken = active.ctx.language or (tts and tts.language) or ""
        foreign = apology != Agent.apology and spoken[:2] != "en"
        usable = apology and not (foreign and for_result == Agent.result_apology)
        self._say(for_result if usable and self._state.history.untold_write else apology)

    def ask_again(self) -> None:
        self._say(self._state.active.phrase("apology"))

    def _say(self, text: str) -> None:
        saying = self._last and not self._last.done
        if self._state.has_caller and self._state.active.answers and text and not saying:
            self._last = self._speech.start(partial(self._speech.say, text, direct=True))

    def for_delay(self, stage: str) -> None:
        """It goes ahead of the speech that is stuck."""
        state, text, stuck = (
            self._state,
            self._state.active.phrase("delay_apology"),
            self._state.playout.head,
        )
        problem = ModelError(f"The caller is waiting for the {stage.upper()}.")
        state.scope.report(f"slow:{stage}", problem)
        if state.active.answers and text and not (stuck and stuck.unplayed):
            saying = partial(self._speech.say, text, filler=True, direct=True, before=stuck)
            self._speech.start(saying, filler=True)
