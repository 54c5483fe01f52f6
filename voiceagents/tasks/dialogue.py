"""The conversation of every ready-made task: ask, hear out, read back, and mend or confirm."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Generic, NoReturn, TypeVar

from voiceagents.agents.exits import Reason, TaskAbandoned, asked_to_leave
from voiceagents.languages import Language
from voiceagents.languages.cues import cue, phrases
from voiceagents.languages.numbers import reader_for
from voiceagents.models.worker import Worker
from voiceagents.session.policies.floor import Answer, Floor
from voiceagents.session.policies.read_back import SECOND_THOUGHTS
from voiceagents.session.secrets import HIDDEN
from voiceagents.streams import alongside
from voiceagents.tasks.reader import Found, Reader
from voiceagents.tools.answers import Meaning, Proposal, meaning_of
from voiceagents.turns.cues import CLAUSE_END, QUESTION_MARKS, made_of, words_of

T = TypeVar("T")
R = TypeVar("R")

LONGEST = 400  # characters of an answer that are searched for a value
SENTENCE = 5  # words: more of them, with no value, are about something else
AFTER_NO = 1.0  # seconds for the correction that often follows
SILENCES = 3
FETCHING = 60.0  # seconds for a caller who has asked for a moment
ROUNDS = 4  # for each attempt, counting those that are no failure, such as a correction

_READING = Worker("task reader")


class Dialogue(Generic[T]):
    """One run of a task. It returns only a value to whose read-back the caller said yes."""

    def __init__(
        self,
        floor: Floor,
        reader_in: Callable[[Language], Reader[T]],
        question: Callable[[Language], str],
        *,
        patience: float,
        attempts: int,
        secret: bool,
    ) -> None:
        self._floor = floor
        self._reader_in = reader_in
        self._question = question
        self._patience = patience
        self._attempts = attempts
        self._secret = secret
        self._value: T | None = None  # the last to be understood
        self._confirming = False  # it has yet to be accepted or turned down
        self._source: Answer | None = None  # the words that gave it, or its beginning
        self._continues = False  # the next answer adds to `_source`
        self._private = secret  # a guardrail may also have hidden what the caller said
        self._began_with_yes = False  # the latest answer did, and then went on
        self._prompt = ""
        self._wait = floor.limits.idle
        self._misses = 0

    @property
    def _language(self) -> Language:
        return self._floor.active.words  # it may follow the caller's

    @property
    def _reader(self) -> Reader[T]:
        return self._reader_in(self._language)

    def _phrase(self, name: str, **fields: object) -> str:
        return self._reader.phrase(name, **fields)

    async def run(self) -> T:
        self._prompt = self._question(self._language)
        self._expect(self._reader.digits)
        async with alongside(self._load_early):
            await self._ask()
        await _READING.run(self._reader.load)
        for _ in range(self._attempts * ROUNDS):
            answer = await self._answer()
            if await self._confirms(answer) and self._value is not None:
                self._expect(None)
                return self._value
            await self._ask()
        raise TaskAbandoned("gave_up")

    async def _load_early(self) -> None:
        with suppress(Exception):  # it is loaded again where a failure can be raised
            await _READING.run(self._reader.load)

    # Asking.

    async def _ask(self, opening: str = "") -> None:
        reader, value = self._reader, self._value
        keyed = self._source and self._source.via == "keypad"
        if not (self._confirming and value is not None):
            self._floor.active.ctx.expect(digits=reader.digits, patience=0)
            await self._floor.ask(f"{opening} {self._prompt}".strip())
            return
        written, aloud = await _READING.run(lambda: (reader.written(value), reader.aloud(value)))
        shown = await self._floor.shown(
            self._phrase("heard", value=HIDDEN if self._private else written)
        )
        if shown is None:
            raise TaskAbandoned("gave_up")
        self._floor.active.ctx.expect(digits=1 if keyed else None, patience=0)
        question = self._phrase("is_right_by_key" if keyed else "is_right")
        with nullcontext() if written in shown else self._floor.in_confidence():
            await self._floor.ask(question, (shown, self._phrase("heard", value=aloud)))

    async def _answer(self) -> Answer:
        for silences in range(1, SILENCES + 1):
            wait, self._wait = self._wait, self._floor.limits.idle
            if answer := await self._floor.listen(wait):
                return answer
            if silences < SILENCES:
                if self._prompt == self._phrase("take_your_time"):
                    self._prompt = self._question(self._language)
                await self._ask(self._phrase("still_there"))
        raise TaskAbandoned("no_answer")

    def _miss(self, prompt: str) -> None:
        self._misses += 1
        if self._misses >= self._attempts:
            raise TaskAbandoned("gave_up")
        self._prompt = prompt

    # Understanding.

    async def _confirms(self, answer: Answer) -> bool:
        """If not, this leaves ready what is to be asked next."""
        self._began_with_yes = False
        if self._confirming:
            answers = await self._second_thoughts(answer)
            if self._meaning(answers) is Meaning.YES:
                asker = self._source and self._source.speaker
                sound = all(each.speaker == asker and not each.refused for each in answers)
                return answer.informed and sound and not self._floor.lost_speech
            opening = replace(answer, words=CLAUSE_END.split(answer.words)[0])
            self._began_with_yes = self._meaning([opening]) is Meaning.YES
            answer = answers[-1] if answer.via != "keypad" else _joined(answers)
        earlier = self._value
        await self._understand(answer)
        if not (self._confirming and self._private) or self._floor.speaks:
            return False
        # A hidden value cannot be read back with no voice. Keys and text cannot be misheard,
        # and speech must give the same value twice.
        self._confirming, self._prompt = False, self._phrase("ask_again")
        return answer.via != "speech" or self._value == earlier

    async def _second_thoughts(self, answer: Answer) -> list[Answer]:
        """A yes may be taken back, or go on to a "but"."""
        answers = [answer]
        while self._meaning(answers) is Meaning.YES and answer.via != "text":
            if not (more := await self._floor.more(answers[-1], SECOND_THOUGHTS)):
                break
            answers.append(more)
        return answers

    def _meaning(self, answers: list[Answer]) -> Meaning:
        active, language = self._floor.active, self._language
        yeses = [*active.phrase("yes_phrases"), *phrases(language, "agree")]
        turns = [(each.words, each.via == "keypad") for each in answers]
        # With no details, a number or a word after the yes is never taken for an echo of them.
        return meaning_of(
            turns, Proposal("confirm", ""), yeses, active.phrase("courtesies"), language
        )

    async def _understand(self, answer: Answer) -> None:
        language, text = self._language, answer.words
        one_key = self._confirming and answer.via == "keypad" and len(text.strip("#")) == 1
        if one_key or self._only(text, "no"):
            if not (more := await self._floor.more(answer, AFTER_NO * (answer.via != "text"))):
                return self._turned_down(answer)
            answer = _joined([answer, more], ", ")
        if answer.refused:
            self._confirming = False
            self._miss(f"{self._floor.active.phrase('refusal')} {self._question(language)}")
        elif self._only(answer.words, "wait"):
            self._prompt, self._wait = self._phrase("take_your_time"), FETCHING
        elif self._only(answer.words, "repeat", "hello"):
            self._prompt = self._prompt if self._continues else self._question(language)
        else:
            try:
                await self._take_or_leave(answer)
            except TaskAbandoned as left:
                if left.reason != "other_request" or not self._ends_earlier_turn(answer):
                    raise
                self._miss(self._question(language))
        return None

    def _ends_earlier_turn(self, answer: Answer) -> bool:
        """As in "This is Ann. ... I'd like a table", where the task began during the pause."""
        if self._floor.was_prompted or answer.via != "speech" or self._misses or self._confirming:
            return False
        asks = answer.words.rstrip().endswith(QUESTION_MARKS)
        return not (asks or asked_to_leave(answer.words, self._language))

    async def _take_or_leave(self, answer: Answer) -> None:
        """A value outweighs words that only may be a wish to leave: "never mind, it's 415..."."""
        language, text = self._language, answer.words
        wish = asked_to_leave(text, language)
        asks = text.rstrip().endswith(QUESTION_MARKS) and cue(language, "question").search(text)
        if not (wish or self._confirming) and self._asks_for_time(text):
            return await self._make_time(answer)
        if self._began_with_yes and not wish and (asks or cue(language, "request").search(text)):
            return self._miss(self._prompt)  # the value is not dropped for "yes, and can you..."
        if asks or wish == "other_request":
            self._leave("other_request", answer)
        if not wish and cue(language, "quit").search(text):
            wish = "gave_up"
        if not wish and cue(language, "request").search(text):
            wish = "other_request"
        if wish and self._reader.any_words:
            self._leave(wish, answer)
        answer, found = await self._heard_out(answer, patient=not wish)
        if found.value is not None:
            self._accept(answer, found.value)
        elif wish and not found.asks_for_rest:
            self._leave(wish, answer)
        else:
            self._failed(answer, found)
        return None

    def _asks_for_time(self, text: str) -> bool:
        """As its last words, whatever came before: "I don't know it, let me look"."""
        clauses = [each for each in CLAUSE_END.split(text) if each.strip()]
        return bool(clauses) and self._only(clauses[-1], "wait")

    async def _make_time(self, answer: Answer) -> None:
        """The words before may have been the value, or its beginning."""
        if not self._reader.any_words:
            answer, found = await self._heard_out(answer, patient=False)
            if found.value is not None:
                return self._accept(answer, found.value)
            self._source, self._continues = answer, bool(found.unfinished and found.problem)
        self._prompt, self._wait = self._phrase("take_your_time"), FETCHING
        return None

    def _only(self, text: str, *kinds: str) -> bool:
        language = self._language
        small = *language.courtesies, *language.backchannels, *phrases(language, "repair", "hello")
        found = cue(language, *kinds).search(text) and len(text) < LONGEST
        return bool(found) and made_of(text, [*phrases(language, *kinds), *small])

    async def _heard_out(self, answer: Answer, *, patient: bool) -> tuple[Answer, Found[T]]:
        """With whatever follows a pause, while the value is not yet whole."""
        while True:
            self._remember(answer.words)
            whole, found = await _READING.run(partial(self._read, self._reader, answer))
            entered = answer.via == "text" or answer.words.endswith("#")
            waits = patient and found.unfinished and not entered
            seconds = self._patience if found.value is None else SECOND_THOUGHTS
            if not (waits and (more := await self._floor.more(answer, seconds))):
                return whole, found
            if more.refused:
                return more, Found()
            answer = _joined([answer, more])

    def _read(self, reader: Reader[T], answer: Answer) -> tuple[Answer, Found[T]]:
        text, source = answer.words, self._source
        if len(text) > LONGEST:
            return answer, Found()
        # The read-back began in what was only a pause.
        objects = cue(reader.language, "no", "not").search(text)
        cut_in = self._confirming and not (answer.informed or objects)
        if source and (cut_in or (self._continues and reader.goes_on(source.words, text))):
            alone, both = reader.read(text), _joined([source, answer])
            if alone.value is None or (cut_in and reader.any_words):
                found = reader.read(both.words[-LONGEST:])
                grows = found.unfinished and found.problem and not self._confirming
                if found.asks_for_rest or grows or found.value not in (None, self._value):
                    return both, found
        if self._value is None:
            return answer, reader.read(text)
        # In "yes, after 5:30 is best" the number corrects nothing, though in "yes, 530" it does.
        words = [w for w in text.split() if not reader_for(reader.language).has_number(w)]
        remark = self._began_with_yes and len(words) > 2 and reader.read(text).value is None
        if (remark or (reader.any_words and self._confirming)) and _half_agrees(
            text, reader.language
        ):
            return answer, Found()
        return answer, reader.correct(self._value, text)

    def _expect(self, digits: int | None) -> None:
        if self._secret:
            self._floor.secrets.expect(digits)

    def _remember(self, words: str) -> None:
        if self._secret:
            self._floor.secrets.remember(words)

    def _accept(self, answer: Answer, value: T) -> None:
        self._remember(str(value))
        self._private |= answer.kept != answer.words
        self._value, self._source, self._confirming, self._continues = value, answer, True, False

    def _turned_down(self, answer: Answer) -> None:
        if self._value is None:
            self._leave("declined", answer)
        self._confirming = False
        self._miss(self._phrase(self._reader.instead))

    def _failed(self, answer: Answer, found: Found[T]) -> None:
        language, text = self._language, answer.words
        self._continues = found.asks_for_rest
        nods = made_of(text, [*language.yes_phrases, *language.backchannels])
        if found.asks_for_rest:
            self._source, self._prompt, self._confirming = answer, found.problem, False
        elif self._confirming and not (found.problem or cue(language, "no", "not").search(text)):
            self._miss(self._prompt)  # neither a yes nor a no, so it is read back again
        elif nods and not self._misses:  # "sure", before they go on to give it
            self._prompt = self._question(language)
        elif self._misses and not (found.problem or self._confirming) and _is_sentence(text):
            self._leave("other_request", answer)
        else:
            self._confirming = False
            if found.unfinished and found.problem and answer.via == "speech":
                self._source, self._continues = answer, True  # they may go on, or start again
            keys = self._reader.takes_keys and self._floor.speaks
            again = self._phrase("ask_again_or_key" if keys else self._reader.again)
            self._miss(f"{found.problem or self._phrase('missed')} {again}")

    def _leave(self, reason: Reason, answer: Answer) -> NoReturn:
        floor, said = self._floor, answer.kept
        if self._secret:  # its turns have passed no guardrail, and may hold a digit
            risky = floor.active.guardrails("input") or floor.secrets.has_number(answer.words)
            said = "" if risky else answer.words
        raise TaskAbandoned(reason, said[:LONGEST])


def _joined(answers: list[Answer], between: str = "\n") -> Answer:
    """Several turns as one answer."""
    keyed = all(each.via == "keypad" for each in answers)
    words = ("" if keyed else between).join(each.words for each in answers)
    kept = ("" if keyed else between).join(each.kept for each in answers)
    refused = any(each.refused for each in answers)
    return replace(
        answers[-1], words=words, kept=kept, informed=answers[0].informed, refused=refused
    )


def _is_sentence(text: str) -> bool:
    return len(words_of(text)) > SENTENCE


def _half_agrees(text: str, language: Language) -> bool:
    """It has a yes or a thank-you and objects to nothing, so its other words are no new value."""
    kinds: tuple[str, ...] = "no", "not", "repair", "but", "with", "should_be", "first", "last"
    kinds += "first_name", "last_name"
    mild = {*language.yes_phrases, *language.backchannels, *language.courtesies}
    agrees = any(len(word) > 1 and word in mild for word in words_of(text))
    return agrees and not cue(language, *kinds).search(text)
