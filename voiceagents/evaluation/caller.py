"""What the simulated caller says next."""

import re
from collections import deque

from voiceagents.characters import has_words
from voiceagents.chat import ChatContext, ChatRequest
from voiceagents.errors import ModelError, describe
from voiceagents.evaluation.asking import ask
from voiceagents.evaluation.matching import found
from voiceagents.evaluation.scenario import Line, Scenario
from voiceagents.models.protocols import LLM

END = "[END]"
ROLE = (
    "You are a person who has phoned a business. The messages that you get are what its agent "
    "says. Write only your own next words, as one or two short spoken sentences. You are the "
    "caller, so never offer help. Answer what you are asked, with the facts in your goal. "
    f"Once your goal is met, or clearly cannot be, write {END} and nothing else."
)
SILENCE = "(The line is open, and the agent says nothing.)"
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|(?<=[。？！])")


class Caller:
    """Answers a question that it knows, else says its next line, else pursues its goal."""

    def __init__(self, scenario: Scenario, number: int, llm: LLM | None) -> None:
        """`number` counts the scenario's calls from 0, and chooses the wordings."""
        self.lines = deque(scenario.lines)
        self._scenario = scenario
        self._number = number
        self._llm = llm if scenario.goal else None
        self._turns_left = scenario.max_turns
        self._chat = ChatContext()
        manner = f"\nYour manner: {scenario.manner}" if scenario.manner else ""
        self._chat.add("system", f"{ROLE}\nYour goal: {scenario.goal}{manner}")

    async def reply(self, heard: str) -> Line | None:
        """`heard` is what the agent has said since the last line. With None the caller is done."""
        line = self._answer(heard) if self._turns_left else None
        if not line and self.lines:
            line = self.lines.popleft()
        elif self._turns_left and (line := line or await self._improvise(heard)):
            self._turns_left -= 1
        if not line:
            return None
        if line.say:
            line = Line(say=[line.say[self._number % len(line.say)]])
        self._chat.add("user", heard or SILENCE)
        self._chat.add("assistant", line.keys or line.say[0])
        return line

    def _answer(self, heard: str) -> Line | None:
        """The latest sentence that it has an answer to decides."""
        answers = [a for a in self._scenario.answers if not any(found(p, heard) for p in a.unless)]
        for sentence in reversed(_SENTENCE_END.split(heard)):
            for answer in answers:
                if any(found(phrase, sentence) for phrase in answer.when):
                    return answer
        return None

    async def _improvise(self, heard: str) -> Line | None:
        if not self._llm:
            return None
        chat = ChatContext(self._chat)
        chat.add("user", heard or SILENCE)
        try:
            written = await ask(self._llm, ChatRequest(chat))
        except Exception as error:
            raise ModelError(f"The caller's LLM failed. {describe(error)}") from error
        words, ending, _ = written.partition(END)
        if not (ending or has_words(words)):
            raise ModelError("The caller's LLM wrote nothing.")
        if not has_words(words):
            return None
        if ending:
            self._llm = None
        return Line(say=[words.strip()])
