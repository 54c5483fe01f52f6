import asyncio
import re
from dataclasses import dataclass, field, replace

import pytest

from voiceagents import (
    Agent,
    AgentTask,
    Fallback,
    FillerEvent,
    ModelError,
    SensitiveNumbers,
    Transcript,
    UserMessageEvent,
    Verdict,
    VoiceApp,
    tool,
)
from voiceagents.languages import load
from voiceagents.testing import (
    ScriptedLLM,
    SimulatedSTT,
    SimulatedTTS,
    Simulation,
    call_tool,
    on_virtual_time,
)
from voiceagents.testing.models import words_in

SPANISH = load("es")
HEARD_AS = {
    "es": "Quiero una mesa|Sí.|Martes.|García López Pérez|Sí, claro, muchas gracias.|cuatro dos",
    "it": "Vorrei un tavolo",
    "zh": "我想订位",
}
ANSWERS = {"Spanish": "Claro.", "Italian": "Certo.", "Chinese": "好的。"}


@dataclass(eq=False)
class Ears(SimulatedSTT):
    """It and its copies note which language each turn was listened for in."""

    told: str | None = None
    turns: list = field(default_factory=list)

    def for_language(self, language):
        return replace(self, told=language)

    async def transcribe(self, audio):
        await asyncio.sleep(self.delay)
        self.turns.append(self.told)
        text = words_in(audio)
        codes = (c for c, texts in HEARD_AS.items() if any(t in text for t in texts.split("|")))
        return Transcript(text, language=next(codes, "en"))


@dataclass(eq=False)
class Voice(SimulatedTTS):
    """It and its copies note what they load, say and close. A load of None seconds fails."""

    load_times: dict = field(default_factory=dict)
    loads: list = field(default_factory=list)
    said: list = field(default_factory=list)
    closed: list = field(default_factory=list)

    def for_language(self, language):
        return self if language == self.language else replace(self, language=language)

    async def load(self):
        self.loads.append(self.language)
        if (seconds := self.load_times.get(self.language, 0)) is None:
            raise ModelError("There is no such voice.")
        await asyncio.sleep(seconds)

    async def aclose(self):
        self.closed.append(self.language)

    def synthesize(self, text):
        self.said.append((self.language, text))
        return super().synthesize(text)


def obedient():
    """It answers in the language that its prompt names."""

    def answer(request):
        named = re.search(r"Answer in ([A-Z]\w+)", request.chat[0].text)
        return ANSWERS.get(named and named[1], "Sure.")

    return ScriptedLLM(answer)


def replies(voice):
    return [each for each in voice.said if each[1] in ("Sure.", *ANSWERS.values())]


@on_virtual_time
async def test_a_spanish_call_with_a_tool_a_filler_and_a_read_back_has_no_english():
    booked = []

    @tool(needs_approval=True)
    async def book_table(people: int, day: str, terraza: bool) -> str:
        await asyncio.sleep(3)
        booked.append(people)
        return "Booked."

    booking = call_tool("book_table", people=4, day="martes", terraza=True)
    llm = ScriptedLLM({"mesa": (booking, "Son 20 €."), "Otra": OSError("down")})
    agent, ears, voice = Agent(greeting="Buenas tardes.", tools=book_table), Ears(), Voice()
    async with Simulation(agent, language="es", llm=llm, stt=ears, tts=voice) as call:
        await call.until_done()
        await call.ask("Quiero una mesa")
        await call.ask("Creo que sí.")
        assert not booked
        await call.ask("Sí, claro, adelante.")
        await call.ask("Otra cosa.")
        assert len(call.errors) == 1
    details = "Para confirmar: reservar mesa, con personas 4, día martes, terraza sí."
    assert [text for role, text in call.transcript if role == "assistant"] == [
        "Buenas tardes.",
        *[details, SPANISH.approval_question] * 2,
        "Son 20 €.",
        SPANISH.apology,
    ]
    assert booked == [4] and [each.text for each in call.of(FillerEvent)] == ["Un momento."]
    assert {language for language, _ in voice.said} == set(ears.turns) == {"es"}
    assert any("euros" in text for text in voice.texts)
    assert all("Answer in Spanish" in request.chat[0].text for request in llm.requests)


@on_virtual_time
async def test_with_no_language_neither_the_models_nor_the_prompt_are_told_of_one():
    llm, ears, voice = obedient(), Ears(), Voice()
    async with Simulation(Agent(), llm=llm, stt=ears, tts=voice) as call:
        await call.ask("Quiero una mesa")
    assert (set(ears.turns), voice.loads, replies(voice)) == ({None}, ["en"], [("en", "Sure.")])
    assert "Answer in" not in llm.requests[0].chat[0].text


@on_virtual_time
async def test_what_an_agent_sets_stands_even_if_it_is_the_english_default():
    agent = Agent(
        language="de",
        refusal="Sorry, I can't help with that.",
        input_guardrails=lambda text: Verdict.block() if "Nein" in text else None,
    )
    async with Simulation(agent, language="es", llm=ScriptedLLM({"": OSError()})) as call:
        await call.ask("Nein.")
        await call.ask("Hallo.")
        assert call.errors
    assert [text for _, text in call.transcript[1::2]] == [Agent.refusal, load("de").apology]


@on_virtual_time
async def test_amounts_are_spelt_in_the_calls_language_for_a_voice_that_speaks_many():
    voice = SimulatedTTS(language=None)
    async with Simulation(Agent(greeting="Son 20 €."), language="es", tts=voice) as call:
        await call.until_done()
    assert len(voice.texts) == 1 and "euros" in voice.texts[0]


@pytest.mark.parametrize(
    ("language", "of_voice", "word"),
    [("es", "es-419", "dólares"), ("es-MX", "es-419", "pesos"), ("pt", "pt-br", "centavos")],
)
@on_virtual_time
async def test_an_amount_is_spelt_as_in_the_calls_region_or_the_voices(language, of_voice, word):
    voice = SimulatedTTS(language=of_voice)
    async with Simulation(Agent(greeting="$25.50"), language=language, tts=voice) as call:
        await call.until_done()
    assert word in voice.texts[0]


@on_virtual_time
async def test_tasks_and_delegates_inherit_the_language_and_a_handoff_does_not():
    seen = {}

    def note(ctx):
        seen[ctx.agent.id] = ctx.language

    async def begin(ctx):
        await Agent(id="delegate", on_enter=note).run("Hola.", parent=ctx)
        await ctx.run_task(AgentTask(on_enter=lambda ctx: (note(ctx), ctx.complete(1))))
        ctx.session.handoff(Agent(id="next", on_enter=note))

    agent = Agent(language="es", on_enter=begin)
    async with Simulation(agent, language="fr", llm=obedient()) as call:
        await call.pause(10)
    assert seen == {"delegate": "es", "task": "es", "next": "fr"}


@on_virtual_time
async def test_a_language_with_no_file_reaches_the_models_and_is_warned_of(caplog):
    ears, voice = Ears(), Voice()
    async with Simulation(Agent(), language="it", llm=obedient(), stt=ears, tts=voice) as call:
        await call.ask("Vorrei un tavolo")
    assert (set(ears.turns), replies(voice)) == ({"it"}, [("it", "Certo.")])
    assert caplog.text.count("no language file for 'it'") == 1


@on_virtual_time
async def test_a_fallback_passes_the_language_on_and_does_without_a_voice_that_lacks_it():
    ears, lacking, voice = Ears(), Voice(load_times={"es": None}), Voice()
    models = {"stt": Fallback([ears]), "tts": Fallback([lacking, voice]), "llm": obedient()}
    async with Simulation(Agent(), language="auto", **models) as call:
        await call.ask("Quiero una mesa")
    assert (set(ears.turns), replies(voice)) == ({"auto"}, [("es", "Claro.")])


@on_virtual_time
async def test_auto_follows_sentences_and_not_short_words_or_names():
    llm, voice = obedient(), Voice()
    turns = [
        ("I want a table.", "en"),
        ("Sí.", "en"),
        ("Sí, claro, muchas gracias.", "en"),
        ("García López Pérez", "en"),
        ("Quiero una mesa", "es"),
        ("Okay, thank you.", "es"),
        ("我想订位", "zh"),
        ("Can we speak in English?", "en"),
    ]
    async with Simulation(Agent(), language="auto", llm=llm, stt=Ears(), tts=voice) as call:
        for text, _ in turns:
            await call.ask(text)
    said = {"en": "Sure.", "es": "Claro.", "zh": "好的。"}
    assert replies(voice) == [(code, said[code]) for _, code in turns]
    assert len(llm.requests) == len(turns)
    assert [each.language for each in call.of(UserMessageEvent)][:3] == ["en", "es", "es"]


@on_virtual_time
async def test_the_phrases_follow_and_one_calls_language_does_not_reach_another():
    @tool(read_only=True)
    async def look() -> str:
        await asyncio.sleep(2)
        return "Found."

    voice, llm = Voice(), ScriptedLLM({"": (call_tool("look"), "1.")})
    app, models = VoiceApp(Agent(tools=look), language="auto", llm=llm), {"stt": Ears()}
    async with (
        Simulation(app, tts=voice, **models) as one,
        Simulation(app, tts=voice, **models) as other,
    ):
        await one.ask("Quiero una mesa")
        await other.ask("Well?")
    assert [call.of(FillerEvent)[0].text for call in (one, other)] == ["Un momento.", "One moment."]
    assert ("es", "Un momento.") in voice.said and ("en", "Un momento.") not in voice.said
    assert len(voice.loads) == len(set(voice.loads))
    await app.aclose()
    assert set(voice.closed) == set(voice.loads) - {"en"}


@pytest.mark.parametrize(("seconds", "then"), [(20, ("it", "Certo.")), (None, ("en", "Sure."))])
@on_virtual_time
async def test_no_reply_waits_for_a_voice_or_is_spoken_in_the_wrong_one(seconds, then):
    llm, voice = obedient(), Voice(load_times={"it": seconds})
    async with Simulation(Agent(), language="auto", llm=llm, stt=Ears(), tts=voice) as call:
        await call.say("Vorrei un tavolo")
        ended = call.now
        await call.pause(25)
        await call.ask("Vorrei un tavolo")
    assert call.sounds[0][0] - ended < 1 and "Answer in English" in llm.requests[0].chat[0].text
    assert replies(voice) == [("en", "Sure."), then] and voice.loads.count("it") == 1


CARDS = {  # 4242 4242 4242 4242, or 4000 0566 5566 5556
    "es": "cuarenta y dos, " * 8,
    "fr": "quarante, zéro zéro, zéro cinq, soixante-six, cinquante-cinq, soixante-six, "
    "cinquante-cinq, cinquante-six",
    "de": "vier zwo, äh, zweiundvierzig " * 4,
    "pt": "quatro zero zero zero, zero cinco meia meia, cinco cinco meia meia, "
    "cinco cinco cinco meia",
    "hi": "चार दो बयालीस " * 4,
    "zh": "卡号是" + "四二四十二，" * 4,
}


@pytest.mark.parametrize("follows", [False, True])
@pytest.mark.parametrize("code", CARDS)
@on_virtual_time
async def test_a_card_dictated_in_words_never_reaches_the_model(code, follows):
    agent, llm = Agent(input_guardrails=SensitiveNumbers()), obedient()
    async with Simulation(agent, language="auto" if follows else code, llm=llm) as call:
        await call.ask(CARDS[code])
    heard = {request.chat.last_user_text.strip("卡号是，, ") for request in llm.requests}
    assert heard == {"[card number]"}


@pytest.mark.parametrize(
    ("code", "text", "kept"),
    [
        ("es", "Mi tarjeta empieza por cuatro cinco tres dos", False),
        ("zh", "我的卡号是四五三二", False),
        ("es", "De la tarjeta, el código de seguridad es 123", False),
        ("es", "Una mesa para cuatro o cinco personas", True),
        ("zh", "等一下，我们有三个人", True),
        ("hi", "दो लोगों के लिए एक टेबल कर दो", True),
        ("auto", "I paid by card once", True),
    ],
)
@on_virtual_time
async def test_a_part_of_a_card_is_withheld_and_ordinary_numbers_are_not(code, text, kept):
    agent, llm = Agent(input_guardrails=SensitiveNumbers()), obedient()
    async with Simulation(agent, language=code, llm=llm) as call:
        await call.ask(text)
    assert {request.chat.last_user_text == text for request in llm.requests} == {kept}
