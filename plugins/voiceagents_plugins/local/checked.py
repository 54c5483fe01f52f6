"""A writer that looks over a small model's tool calls and clauses before it passes them on."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import Any

import numpy as np

from voiceagents import ChatContext, ChatRequest, Progress
from voiceagents_plugins.local.calls import DraftCall
from voiceagents_plugins.local.claims import CLAUSE_END, Claims
from voiceagents_plugins.local.conversation import Conversation, words
from voiceagents_plugins.local.convert import Floats
from voiceagents_plugins.local.grounding import SURE_OF_COPY, Grounds
from voiceagents_plugins.local.reader import Steps
from voiceagents_plugins.local.sampling import chance, is_looping
from voiceagents_plugins.local.writer import Writer

# The chances at which a call is written, for the checks to judge. They are low because speech has
# many ways to begin, and a call has one.
WORTH_TRYING = 0.15
WORTH_TRYING_AFTER_A_QUESTION = WORTH_TRYING_IF_IT_QUOTES = 0.05
WORTH_TRYING_IF_CLAIMED = WORTH_TRYING_ON_TOPIC = 0.02
# Below this chance of a tool's name, the next best is tried as well.
SECOND_THOUGHTS = 0.95
# And those at which the caller is asked for an argument that the model had to guess.
WORTH_ASKING, WORTH_ASKING_OFF_TOPIC = 0.35, 0.9
ASK = "The {0} is missing. Reply with one short question that asks for the {0}."


class CheckedWriter(Writer):
    """`render` gives the prompt of any request. The other arguments are those of a `Writer`."""

    def __init__(self, render: Callable[[ChatRequest], list[int]], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._render = render
        blank = cache(lambda: render(_without_conversation(self._request)))
        self._grounds = Grounds(self._request, self._reader.another(), blank)
        self._claims = Claims(self._request)
        conversation = Conversation(self._request)
        self._in_english = conversation.in_english
        self._asks_about_notes = self._may_call and conversation.asks_about_notes
        self._answers_caller = not conversation.calls_this_turn
        self._worth_trying = WORTH_TRYING_AFTER_A_QUESTION if conversation.asked else WORTH_TRYING
        self._chance_of_calling = 0.0
        self._owes_words = False

    def _go_on(self, scores: Floats) -> Steps[None]:
        if self._owes_words and not self.written:
            scores[self._vocabulary.ends] = -np.inf
        token, call = self._sample(scores), self._vocabulary.call
        if self._may_call and call is not None and self._answers_caller and not self.written:
            self._chance_of_calling = chance(scores, call)
            if self._chance_of_calling >= self._worth_trying:
                token = call
            elif self._chance_of_calling >= (
                WORTH_TRYING_ON_TOPIC if self._grounds.on_topic else WORTH_TRYING_IF_IT_QUOTES
            ):
                if (yield from self._try_call(self._chance_of_calling, must_quote=True)):
                    return
                self._may_call = True  # for the case that it goes on to claim the deed
        if token == call:
            yield from self._try_call(chance(scores, token))
        elif self._request.output_schema and not self.written:
            yield from self._write_json()
        elif self._asks_about_notes and not self.written:
            # With tools before its eyes, it says that it has none for the question.
            self._asks_about_notes = self._may_call = False
            self._prompt = self._render(replace(self._request, tools=()))
        else:
            yield from self._say_clause(token)

    def _try_call(self, chance_of_calling: float, *, must_quote: bool = False) -> Steps[bool]:
        """True if the call was made, or the model has been told to ask for what it lacks."""
        call, grounds = (yield from self._best_call()), self._grounds
        if not call.whole and must_quote:
            self._may_call = False
            return False
        if not call.whole:
            yield from self._pass_on(call.tokens)
            return True
        missing = []
        if grounds.is_wanted(call, chance_of_calling) and (not must_quote or grounds.quotes(call)):
            (name, arguments), invented = call.function, (yield from grounds.invented(call))
            missing = [key for key in grounds.required(name) if key in invented]
            if not missing:
                given = {key: value for key, value in arguments.items() if key not in invented}
                given |= grounds.worked_out(call)
                same = given == arguments
                yield from self._pass_on(call.tokens if same else call.with_arguments(given))
                return True
        self._may_call, self._owes_words, self.ended = False, True, self._called
        if chance_of_calling < (WORTH_ASKING if grounds.fits(call) else WORTH_ASKING_OFF_TOPIC):
            return False
        if missing:
            self._asks_about_notes = False
            self._prompt = self._render(_asking_for(missing, self._request))
            if self._in_english and not self.written:  # or it may answer with a made-up result
                opening = _question(missing[0], call.function[1][missing[0]])
                yield from self._pass_on(self._vocabulary.encode(opening))
        return bool(missing)

    def _best_call(self) -> Steps[DraftCall]:
        tools, grounds = self._request.tools, self._grounds
        call = yield from self._write_call(tools)
        doubtful = call.whole and call.chance_of_name < SECOND_THOUGHTS and not grounds.fits(call)
        if not (doubtful and self._answers_caller and self._chance_of_calling >= WORTH_ASKING):
            return call
        others = [tool for tool in tools if tool.name != call.function[0]]
        second = (yield from self._write_call(others)) if others else call
        if not (second.whole and grounds.quotes(second) >= SURE_OF_COPY):
            return call
        return second if grounds.fits(second) or not grounds.quotes(call) else call

    def _say_clause(self, token: int) -> Steps[None]:
        """It is held until it is whole, which costs no time: a voice waits for as much."""
        vocabulary, clause = self._vocabulary, [token]
        while not self._is_whole(clause):
            yield [] if self.written else [Progress()]
            if (token := self._sample((yield from self._scores(*clause)))) == vocabulary.call:
                break
            clause.append(token)
        announces_call = self._called or token == vocabulary.call
        correction = None if announces_call else self._claims.correction(vocabulary.decode(clause))
        if not correction:
            yield from self._pass_on(clause)
            if token == vocabulary.call:
                yield from self._try_call(self._chance_of_calling)
            return
        # What the model made up may be just what the call that it passed over would give.
        likely = self._chance_of_calling >= WORTH_TRYING_IF_CLAIMED
        if not (likely and self._may_call and (yield from self._try_call(self._chance_of_calling))):
            if vocabulary.decode(self.written).endswith(","):
                correction = correction.replace("Sorry", "sorry")
            yield from self._pass_on(vocabulary.encode(f" {correction}"))
            self.ended = True

    def _is_whole(self, clause: list[int]) -> bool:
        if len(clause) >= self._room or clause[-1] in self._vocabulary.ends or is_looping(clause):
            return True
        return bool(CLAUSE_END.search(self._vocabulary.decode(clause[-2:])))


def _without_conversation(request: ChatRequest) -> ChatRequest:
    chat = ChatContext(takewhile(lambda item: getattr(item, "role", "") == "system", request.chat))
    chat.add("user", "Hello.")
    return replace(request, chat=chat)


def _name(argument: str) -> str:
    return " ".join(words(argument))


def _question(argument: str, guess: object) -> str:
    """How the question for an argument begins."""
    is_count = type(guess) in (int, float) and re.search(r"(?:[^su]s|people)$", argument)
    return f"How many {words(argument)[-1]}" if is_count else f"What {_name(argument)}"


def _asking_for(missing: list[str], request: ChatRequest) -> ChatRequest:
    wanted = " and ".join(map(_name, missing))
    chat = ChatContext(request.chat)
    chat.add("system", ASK.format(wanted))
    return replace(request, chat=chat)
