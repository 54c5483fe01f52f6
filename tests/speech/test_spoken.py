import re
from decimal import Decimal

import numpy as np
import pytest
from babel.numbers import format_currency, get_currency_name, get_territory_currencies
from hypothesis import given, settings
from hypothesis import strategies as st
from num2words import num2words

from voiceagents import Agent, Progress
from voiceagents.audio import AudioFrame
from voiceagents.models.protocols import TTS, Word
from voiceagents.speech.chunker import Chunker
from voiceagents.speech.spoken import says_anything, spoken
from voiceagents.speech.spoken.language import WORDS, Language
from voiceagents.speech.timing import length
from voiceagents.testing import ScriptedLLM, SimulatedTTS, Simulation, on_virtual_time
from voiceagents_plugins.cartesia.tts import with_known_directions

# Each line is a language, a text and how it is said. With no third part, it is left as written.
CASES = """
en | $1, $0.50 or £200.05 | one dollar, fifty cents or two hundred pounds and five pence
en | £1.25bn, €3k | one point two five billion pounds, three thousand euros
en | -$3.05, $-8, −**£7** | minus three dollars and five cents, minus eight dollars, minus seven pounds
en | Basic - $5/mo or -USD 9 | Basic - five dollars per month or minus nine US dollars
en | $20-30/hour, 3/4-inch | twenty to thirty dollars per hour, three quarters inch
en | It is 555-1200, for 501-1000 | It is five five five, one two zero zero, for 501 to 1000
en | Fri 3/14 or 2026-05-01T09:30 | Friday March fourteenth or May first, twenty twenty-six, nine thirty
en | We are on Oak Dr. Thanks. | We are on Oak Drive. Thanks.
en | *sigh* okay, *chuckles softly* fine | okay, fine
de | Wir sind am 24.12. da. | Wir sind am vierundzwanzigsten Dezember da.
en | -$5ish | minus $5ish
en | €2-3 million, $70–80k | two to three million euros, seventy to eighty thousand dollars
en | $500-2k | five hundred dollars to two thousand dollars
en | between $5 and $8 million | between five and eight million dollars
en | a $5 T-shirt, $500 pesos | a five dollar T-shirt, 500 pesos
en | ₹2,00,000, ₹5L | two hundred thousand rupees, five lakh rupees
en | €1.000,50 or C$4 | one thousand euros and fifty cents or four Canadian dollars
en | 2–4 weeks, 10-15%, 500-1000 | 2 to 4 weeks, 10 to 15%, 500 to 1000
en | 8 - 12 mg, between 3-4 | 8 to 12 milligrams, between 3 and 4
en | Option 1 - 20 minutes, 50-50, Room 4 - 6 beds
en | Tue-Sat 8am – 1pm | Tuesday to Saturday 8am to 1pm
en | 9:05 am, 7:00 p.m., 9:00-14:30 | nine oh five AM, seven p.m., nine o'clock to fourteen thirty
en | 2026-11-02 | November second, twenty twenty-six
en | 31/12/1999, Feb. 3-5 | December thirty-first, nineteen ninety-nine, February third to fifth
en | Sat, 9 Oct to Nov 1 - Dec 2 | Saturday, the ninth of October to November first to December second
en-us | 03/04/2027, 2027-02-30/1, expires on 04/27, on 3/4 at noon
en-GB | 03/04/2027 | the third of April twenty twenty-seven
en | since 1972, in the 1980s | since nineteen seventy-two, in the nineteen eighties
en | in 1500 words, 8000000 or 3.007 of 1,000,000, version 1.2.3, items 1,2
en | (212) 555-0199. | two one two, five five five, zero one nine nine.
en | Dial 999 or 0161 496 | Dial nine nine nine or zero one six one, four nine six
en | Your PIN for today is 4000. | Your PIN for today is four zero zero zero.
en | The code is 125-450. | The code is one two five, four five zero.
en | the Visa ending in 2019 | the Visa ending in two zero one nine
en | It ends in 2029. Order 300 boxes. The number of guests is 150.
en | Ref QX-907, gate B12, order A-17 | Ref QX, nine zero seven, gate B12, order A-17
en | Reno, NV 89501 | Reno, NV eight nine five zero one
en | 9 W. Pine Dr., Ste. 2 | 9 West Pine Drive, suite 2
en | On Monday Dr. Wu is in St. Paul. | On Monday Doctor Wu is in Saint Paul.
en | It is on Mill St. Come in. | It is on Mill Street. Come in.
en | 1 lb, 60 mph, -4°F | 1 pound, 60 miles per hour, minus 4 degrees Fahrenheit
en | 2 mg/kg, 130/85, >38 | 2 milligrams per kilogram, 130 over 85, more than 38
en | 5m users, 5G, a 401K, seat 12L
en | 2 1/2 cups, ¾ tsp, 4.5/5 | 2 and a half cups, three quarters of a teaspoon, 4.5 out of 5
en | Take 1/2-1 tablet | Take one half to 1 tablet
en | Press # or * to go on, or dial *67 | Press hash or star to go on, or dial star 67
en | x * y is 2**3, and a < b | x times y is 2 to the power of 3, and a is less than b
en | a_b@example.com | a underscore b at example dot com
en | snake_case and C# stay
en | [chuckles] Yes. *clears throat* So. (long pause) Go. | Yes. So. Go.
en | Hi.<break time='2s'/>Tea &amp; cake, -<b>$5</b> | Hi. Tea & cake, minus five dollars
en | It is *not* free [1]. Press *pause*. *Never* wait. | It is not free 1. Press pause. Never wait.
en | Say [yes] if he *coughs* a lot (cough). | Say yes if he coughs a lot (cough).
de | *seufzt* Gut, am 21. Mai, im 2. Stock. | Gut, am einundzwanzigsten Mai, im zweiten Stock.
de | **49,95 €** um 8:00 | neunundvierzig Euro und fünfundneunzig Cent um 8:00
de | Ihr Code lautet 4821, Mo-Fr | Ihr Code lautet 4 8 2 1, Montag bis Freitag
de | 1,5 Mrd. € und 30 000 Kunden | 1,5 Milliarden Euro und 30000 Kunden
fr | -3 °C, 2-3 M€ | moins 3 degrés Celsius, 2 millions à 3 millions d'euros
fr | le 01/06/2027 à 9h30 | le 1er juin 2027 à 9 heures 30
es | $4 millones, al 612 345 678 | 4 millones de dólares, al 6 1 2, 3 4 5, 6 7 8
es_MX | $2,000 | dos mil pesos
en | Booked. *no changes allowed* Bye. [aisle] | Booked. no changes allowed Bye. aisle
en | *Keep breathing.* Stay. (Do not inhale.) | Keep breathing. Stay. (Do not inhale.)
en | Call for [trouble breathing], or say [pause]. | Call for trouble breathing, or say pause.
en | Reply <yes> or <no>. | Reply yes or no.
en | Well [pause] yes. *takes a deep breath* So. | Well yes. So.
en | Win $5 or $20k | Win five dollars or twenty thousand dollars
en | $30 - $45 credit = -$15 | thirty dollars minus forty-five dollars credit = minus fifteen dollars
en | I paid $20 300 days ago, 1e-6, on 5/20 mg
en | $3 000 or ¥80 yuan | three thousand dollars or 80 yuan
en | Move it -¼ inch | Move it minus one quarter inch
en | The total is 7654321. It is 4:00 long.
en | a ratio of 1:20 | a ratio of 1 to 20
de | Nur -,50 € beim 2-1 | Nur null Euro und fünfzig Cent beim 2-1
pt_BR | CPF 987.654.321-00 | CPF 9 8 7, 6 5 4, 3 2 1, 0 0
tr | $5B
ar | $49.95
hu | -5 és 40 000 | mínusz 5 és 40000
"""  # noqa: E501
LINES = [line.split(" | ") for line in CASES.strip().splitlines()]


@pytest.mark.parametrize("case", LINES, ids=lambda case: case[1])
def test_text_is_said_as_a_person_would_say_it(case):
    assert spoken(case[1], case[0]) == case[-1]


def test_no_cut_changes_how_a_text_is_said():
    for language, written, *_ in LINES:
        for count in range(0 if written[0].isupper() else 1, 8):
            opening = "Go " * count + ". " * (written[0] in "[*" or written[0].isupper())
            text, chunker = opening.replace(" .", ".").lstrip(". ") + written, Chunker()
            before, said = "", []
            for piece in chunker.push(text) + chunker.flush():
                said += spoken(piece, language, before=before).split()
                before += piece
            assert said == spoken(text, language).split()


@pytest.mark.parametrize("code", WORDS)
@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    negative=st.booleans(),
    # Words for one and two agree with the currency, and would not match a bare number's.
    whole=st.integers(0, 99_999).map(lambda tens: tens * 10 + 4 + tens % 5) | st.just(7_654_321),
    cents=st.sampled_from([0, 5, 40, 99]),
    at_home=st.booleans(),
    pattern=st.sampled_from([None, "¤#,##0.00", "#,##0.00 ¤", "¤¤ 0.00"]),
)
def test_an_amount_keeps_its_sign_value_and_currency(
    code, negative, whole, cents, at_home, pattern
):
    language = Language(code)
    currency = get_territory_currencies(language.country)[0] if at_home else "EUR"
    if "¤¤" in (pattern or "") and currency == "TRY":
        currency = "EUR"
    value = whole + Decimal(cents) / 100
    written = format_currency(-value if negative else value, currency, pattern, language.locale)
    said = spoken(written, code).lower()

    assert said.startswith(f"{WORDS[code].minus} ") == negative
    said = said.removeprefix(f"{WORDS[code].minus} ")
    if figure := re.match(r"[\d.,]+", said):
        assert Decimal(figure[0].replace(",", ".")) == value
        rest = said[figure.end() :]
    else:
        lang = "pt_BR" if currency == "BRL" else code
        large, small = (num2words(n, lang=lang).replace(",", "") for n in (whole, cents))
        said = re.sub("[uú]n(?= ?mil)", "uno", said) if code in ("es", "it") else said
        said = said.replace(",", "")
        assert said.startswith(f"{large} ")
        rest = said.removeprefix(large)
        assert f" {small} " in rest if cents else len(rest.split()) <= 2
    name = get_currency_name(currency, 5, language.locale).lower()
    assert any(word[:3] in rest for word in name.split())
    assert not re.search(r"[\d$€]", rest)


PARTS = [*"019$€.,:-*_@[]()<>/#k +٣²½\n", "000", "9" * 30, "code ", "am", "May ", "St.", "\ue002"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*PARTS, "<b>", "[sighs]"])).map("".join) | st.text(),
    st.sampled_from(["en", "de", "fr", "ja", "ar", "ko", "tr", "xx", "", None]),
    st.booleans(),
)
def test_no_text_breaks_the_rules(text, language, kept):
    said = spoken(text, language, tags=kept, directions=kept)
    assert said == said.strip()
    assert length(spoken(text, None)) <= length(text)


def test_with_no_language_only_markup_goes():
    assert spoken("## Menu\n- *Tea* `hot`\n- [Cake](https://a.example/c) 👍🏽", None) == (
        "Menu Tea hot Cake"
    )
    details = "That is -$42.50 on 2027-01-05, order A-17 (two seats)."
    assert spoken(details, None) == details


def test_a_text_of_only_markup_has_nothing_to_say():
    assert not any(map(says_anything, ["👍", "*nods*", "[sighs]", '<break time="1s"/>', "..."]))
    assert all(map(says_anything, ["*yes*", "[no]", "7"]))


@pytest.mark.parametrize(
    ("declared", "sent"),
    [
        ("", "Wait. Your code is four one seven, for five dollars."),
        (
            "reads_tags",
            'Wait. <break time="1.5s"/> Your code is <spell>417</spell>, for five dollars.',
        ),
        ("reads_directions", "Wait. [soft laugh] Your code is four one seven, for five dollars."),
    ],
)
@on_virtual_time
async def test_a_voice_gets_the_tags_and_directions_that_it_reads(declared, sent):
    tts = SimulatedTTS()
    setattr(tts, declared, True)
    reply = 'Wait. <break time="1.5s"/> [soft laugh] Your code is <spell>417</spell>, for $5.'
    async with Simulation(Agent(), llm=ScriptedLLM({"": reply}), tts=tts) as call:
        tts.texts.clear()
        await call.ask("well")
    assert " ".join(tts.texts) == sent


def test_cartesia_is_sent_only_the_direction_that_it_documents():
    assert with_known_directions("[laughs] Yes. [sighs]No [1].") == "[laughter] Yes. No [1]."


@on_virtual_time
async def test_a_code_is_known_by_the_piece_before_it():
    tts = SimulatedTTS()
    async with Simulation(Agent(), llm=ScriptedLLM({"": "Your code is:\n4821"}), tts=tts) as call:
        tts.texts.clear()
        await call.ask("well")
    assert tts.texts == ["Your code is:", "four eight two one"]


@on_virtual_time
async def test_markup_split_across_tokens_is_not_voiced_and_history_keeps_it():
    written, tts = "**Friday**, 8:00, $49.95 ✅ Call 555-0142, code 00712", SimulatedTTS()
    async with Simulation(Agent(), llm=ScriptedLLM({"": written}), tts=tts) as call:
        tts.texts.clear()
        await call.ask("when")
    assert " ".join(tts.texts) == (
        "Friday, eight o'clock, forty-nine dollars and ninety-five cents "
        "Call five five five, zero one four two, code zero zero seven one two"
    )
    assert call.transcript[1] == ("assistant", written)


class TimedVoice(TTS):
    language = "en"

    async def synthesize_timed(self, text, start=0):
        for at, word in enumerate(text.split(), start):
            yield Word(word, at / 2, (at + 1) / 2)
            yield AudioFrame(np.full(8000, 5000, np.int16), 16_000)

    async def synthesize(self, text):
        yield AudioFrame(np.full(8000, 5000, np.int16), 16_000)


class TimedStreamingVoice(TimedVoice):
    async def stream(self, text):
        count = 0
        async for piece in text:
            async for item in self.synthesize_timed(piece, count):
                yield item
            count += len(piece.split())


@pytest.mark.parametrize("voice", [TimedVoice, TimedStreamingVoice])
@on_virtual_time
async def test_a_long_spoken_form_does_not_put_unheard_words_in_the_history(voice):
    llm = ScriptedLLM({"owe": "Pay $7,777.77 now or we will close it for good.", "": "Fine."})
    async with Simulation(Agent(), llm=llm, tts=voice()) as call:
        await call.say("what do I owe")
        await call.until_speaking()
        await call.pause(5)  # the amount takes until 5.5 s
        await call.ask("stop")
    assert call.transcript[1][1] in ("Pay $7,777.77", "Pay $7,777.77 now")


@on_virtual_time
async def test_pending_text_is_spoken_as_soon_as_a_tool_call_starts():
    async with Simulation(Agent(), llm=ScriptedLLM({"": ["One moment.", Progress(), 2.0]})) as call:
        await call.say("book it")
        ended = call.now
        await call.until_done()
    assert call.sounds[0][0] - ended < 0.6
