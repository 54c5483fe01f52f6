import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voiceagents import Agent, Progress
from voiceagents.speech.spoken import spoken
from voiceagents.testing import ScriptedLLM, SimulatedTTS, Simulation, on_virtual_time


@pytest.mark.parametrize(
    ("language", "written", "said"),
    [
        (
            "en",
            "$1, $0.50 or £1,200.05",
            "one dollar, fifty cents or one thousand, two hundred pounds and five pence",
        ),
        ("en", "$2.5 million, €3k", "two point five million dollars, three thousand euros"),
        ("en", "9:05 am, 7:00 p.m. or 14:30", "nine oh five am, seven p.m. or fourteen thirty"),
        ("en", "(212) 555-0199.", "two one two, five five five, zero one nine nine."),
        ("en", "Your PIN is 4821.", "Your PIN is four eight two one."),
        ("en", "Press * or dial *67", "Press star or dial star 67"),
        ("en", "x * y is 2**3", "x times y is 2 to the power of 3"),
        (
            "en",
            "$10-20, 9:00-11:30",
            "ten dollars to twenty dollars, nine o'clock to eleven thirty",
        ),
        ("en", "8000000 or €1.000,50", None),
        ("en", "2*3", "2 times 3"),
        ("en-GB", "a_b@example.com", "a underscore b at example dot com"),
        ("en", "In 1984, 500-1000 people saw 3.007 of 1,000,000 at 20°C.", None),
        ("en", "snake_case and C# stay", None),
        ("en", "## Menu\n- *Tea* `hot`\n- [Cake](https://example.com/c) 👍🏽", "Menu Tea hot Cake"),
        (
            "de",
            "**49,95 €** um 8:00, Code 00712",
            "neunundvierzig Euro und fünfundneunzig Cent um 8:00, Code 0 0 7 1 2",
        ),
        ("hi", "$49.95 क्षमा करें।", None),
        (None, "**$49.95** at 8:00 ✅", "$49.95 at 8:00"),
    ],
)
def test_text_is_said_as_a_person_would_say_it(language, written, said):
    assert spoken(written, language) == (said or written)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*"019$€.,:-*_@[]()k +٣²", "000", "9" * 30, "code ", "am"])).map(
        "".join
    )
    | st.text(),
    st.sampled_from(["en", "de", "fr", "ja", "ar", "ko", "tr", "xx", None]),
)
def test_no_text_breaks_the_rules(text, language):
    assert "**" not in spoken(text, language)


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


@on_virtual_time
async def test_pending_text_is_spoken_as_soon_as_a_tool_call_starts():
    async with Simulation(Agent(), llm=ScriptedLLM({"": ["One moment.", Progress(), 2.0]})) as call:
        await call.say("book it")
        ended = call.now
        await call.until_done()
    assert call.sounds[0][0] - ended < 0.6
