"""The agent's voice: its speeches, and what it says when one is late or lost."""

from functools import partial

from voiceagents.agents.agent import Agent
from voiceagents.errors import ModelError
from voiceagents.session.handles import SpeechHandle
from voiceagents.session.reply.speeches import Speeches
from voiceagents.speech.synthesis import speak
from voiceagents.speech.utterance import Utterance


class Speaker(Speeches):
    _apology: SpeechHandle | None = None

    def apologise(self) -> None:
        """Tell the caller that their turn cannot be answered. What succeeded has not failed."""
        agent, tts = self._call.role.agent, self._call.role.ctx.models.tts
        # An agent with an apology of its own may speak another language than the default phrase.
        foreign = agent.apology != Agent.apology and not (tts and (tts.language or "")[:2] == "en")
        usable = agent.apology and not (foreign and agent.result_apology == Agent.result_apology)
        done = usable and self._call.history.untold_write
        self._excuse(agent.result_apology if done else agent.apology)

    def ask_again(self) -> None:
        self._excuse(self._call.role.agent.apology)

    def _excuse(self, text: str) -> None:
        saying = self._apology and not self._apology.done
        if self._call.attended and self._call.role.answers and text and not saying:
            self._apology = self.start(partial(self._say_safely, text, None))

    def excuse_delay(self, stage: str) -> None:
        """Tell the caller of a delay, ahead of the speech that is stuck."""
        call, text = self._call, self._call.role.agent.delay_apology
        call.report(f"slow:{stage}", ModelError(f"The caller is waiting for the {stage.upper()}."))
        stuck = call.playout.head
        if call.role.answers and text and not (stuck and stuck.unplayed):
            self.start(partial(self._say_safely, text, stuck, filler=True), aside=True)

    async def _say_safely(
        self, text: str, before: Utterance | None, speech: SpeechHandle, *, filler: bool = False
    ) -> None:
        """Ready-made audio goes round the agent's nodes, as the fault may be in them."""
        role = self._call.role
        utterance, tts = self.utterance(role), role.ctx.models.tts
        self._asides.add(utterance)
        self.play(speech, role, utterance, filler=filler, before=before)
        utterance.write(text)
        utterance.end_text()
        if tts and role.ctx.phrases.has(tts, text):
            await utterance.synthesise(lambda pieces: speak(tts, pieces, role.ctx.phrases))
        else:
            await self.synthesise(role, utterance)

    def is_aside(self, utterance: Utterance) -> bool:
        """A filler or an apology: if it stalls too, there is nothing more to say."""
        return utterance in self._asides

    def give_up(self, utterance: Utterance) -> None:
        for speech in list(self._speeches):
            if utterance in speech.utterances:
                self.stop(speech)
        self._call.playout.cut(utterance)
        if not self.is_aside(utterance):
            self.apologise()
