"""A card number that comes a few digits at a time, and the numbers that are not one."""

import random
import re

import pytest

from voiceagents import Agent, Keypad, SensitiveNumbers
from voiceagents.testing import ScriptedLLM, Simulation, on_virtual_time

CARDS = ["4012888888881881", "5105105105105100", "371449635398431", "2223003122003222"]
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
DIGIT = re.compile(rf"\d|\b(?:double|{'|'.join(NAMES)})\b")
SPELLINGS = [
    str,
    "{}.".format,
    "-".join,
    ", ".join,
    lambda group: " ".join(NAMES[int(digit)] for digit in group),
    lambda group: re.sub(r"\b(\w+) \1\b", r"double \1", " ".join(NAMES[int(d)] for d in group)),
]
OPENINGS = ["", "How can I help?", "What is your card number?", "How would you like to pay?"]
NODS = ["Go on.", "Okay, what's next?", "And the rest?", "Is that your order number?", "Yes?"]
CHATTER = ["hang on", "sorry, the light is bad here", "did you get that"]


def conversation(*script, **options):
    """What the LLM was sent of the caller's turns. The agent speaks first, then they alternate."""

    @on_virtual_time
    async def hold():
        agent = Agent(input_guardrails=SensitiveNumbers(**options), speculate=False)
        async with Simulation(agent, llm=None) as call:
            for said, answer in zip(script[::2], script[1::2], strict=True):
                await call.session.say(said)
                call.send(answer)
                await call.pause(0.1)
        return [text for role, text in call.transcript if role == "user"]

    return hold()


def dictate(seed):
    @on_virtual_time
    async def run():
        dice = random.Random(seed)
        card, spell = dice.choice(CARDS), dice.choice(SPELLINGS)
        sizes = dice.choice([[4] * 4, [2] * 8, [1] * 16, [4, 6, 6], [3] * 6, [8, 8]])
        way, pause = dice.choice(["say", "say", "type", "keys"]), dice.choice([0, 0.7, 2.2, 4])
        llm = ScriptedLLM(lambda request: dice.choice(NODS))
        guard = SensitiveNumbers(action=(action := dice.choice(["redact", "redact", "block"])))
        agent = Agent(input_guardrails=guard, greeting=dice.choice(OPENINGS))
        async with Simulation(agent, llm=llm) as call:
            await call.until_done()
            for size in sizes:
                group, card = card[:size], card[size:]
                words = dice.choice(["{}", "{}", "um {}", "okay it's {}"]).format(spell(group))
                if not group:
                    break
                if way == "keys":
                    for key in group:
                        call.send(Keypad(key))
                else:
                    await call.say(words) if way == "say" else call.send(words)
                await call.pause(pause)
                if dice.random() < 0.15:
                    await call.ask(dice.choice(CHATTER))
            await call.pause(4)
        assert llm.requests or action == "block"
        sent = {m.text for r in llm.requests for m in r.chat.messages if m.role == "user"}
        return [text for text in sent if DIGIT.search(text)]

    return run()


@pytest.mark.parametrize("seed", range(20))
def test_no_digit_reaches_the_llm_however_a_card_is_paced_spelt_or_entered(seed):
    assert dictate(seed) == []


def test_the_model_is_shown_how_far_the_number_has_come():
    turns = conversation("Hello.", "it is 4242", "Yes?", "42 42 42", "Go on.", "424242 thanks")
    assert turns == [
        "it is [possible card digits: xxxx]",
        "[possible card digits: xxxxxx]",
        "[card number] thanks",
    ]


@pytest.mark.parametrize(
    "script",
    [
        ("Hello.", "4012 wait 8888 no sorry 8888 and I think 1881"),
        ("Hello.", "I'll read you the first bit, 5105", "Fine.", "1051 did you get that"),
        ("Hello.", "4,012", "Go on.", "88.88", "Go on.", "18:81"),
        ("Hello.", "my card starts 37", "Go on.", "the next ones are 14 I believe"),
        ("What is your phone number?", "no, take my Visa, 4012"),
        ("How can I help with your order?", "4012"),
        ("Your total is ten dollars, please go ahead.", "4012"),
        ("Read me your card, please. Then give me your zip code.", "4012"),
        ("Your card, please.", "let me find it", "Take your time.", "8171"),
        ("Your card, please.", "4012 8888 8888", "What are the last four digits?", "1881"),
        ("Your card, please.", "4012", "Go on, and then the expiry date please.", "8888"),
        ("Hello.", "4 0 did you get that"),
        ("Hello.", "5105105105"),
        ("How would you like to pay?", "51"),
        ("Hello.", "510510510510510", "Is that your order number?", "0"),
        ("Say your card number, or press 1 to cancel.", "4"),
        ("Hello.", "4012", "Which order number or phone number do you mean?", "8888"),
        ("Your card, please.", "for nine one six"),
        ("Your card, please.", "4012", "Go on.", "four eights", "Go on.", "3 zeros and a 1"),
        ("Your card, please.", f"{CARDS[0]} and the security code is 123"),
        ("Please say four digits of your card at a time.", "4"),
        ("What is the zip code for the card and its number?", "4012"),
        ("Your card, please.", "4012", "Thanks. What is your zip code?", "8888", "Sorry?", "8888"),
        ("Hello.", "my Visa is 5105 1051", "How much shall I take?", "oh five one oh"),
        ("Hello.", "I want to pay 4012 8888"),
        ("What's your CC number?", "4012"),
        ("¿Cuál es el número de su tarjeta?", "40", "Siga.", "luego 12"),
    ],
)
def test_parts_are_withheld_among_other_words(script):
    assert not DIGIT.search(" ".join(conversation(*script)))


@pytest.mark.parametrize(
    "script",
    [
        ("Hello.", "a table for 4 at 6:30"),
        ("Hello.", "I need 3 of them, one moment"),
        ("Hello.", "1985"),
        ("Hello.", "it costs $4,539 or 5000 euros"),
        ("Hello.", "I was quoted three hundred fifty by your colleague"),
        ("Hello.", "order number 45391488 has not come"),
        ("Hello.", "my loyalty number is 5521"),
        ("Hello.", "415 555 0134"),
        ("Hello.", "I live at 4539 Main Street"),
        ("Hello.", "my card ending in 4242 was charged 3 times on 3/15"),
        ("How many people?", "four"),
        ("¿Cuántas personas?", "4"),
        ("What time suits you?", "four thirty"),
        ("What is your order number?", "let me look", "Sure.", "4539 1488"),
        ("What's the best number to reach you?", "415", "Go on.", "555", "Yes?", "0134"),
        ("What is the tracking number?", "4000 1234 5678 9012 3456"),
        ("Hello.", "one moment"),
        ("Press 2 to pay by card.", "2"),
        ("What are the last four digits of your card?", "4242"),
        ("For a lost card say one, or for a new one say four.", "Four."),
        ("Shall I charge the card over 3, 6 or 12 months?", "6"),
        ("What is the postal code for that card?", "30301"),
        ("What amount shall I refund to your card?", "60"),
        ("What's the meter reading?", "53120"),
        ("How can we contact you?", "six one seven five five five zero one nine nine"),
        ("Hello.", "my card was billed 24.50 twice"),
        ("Hello.", "the security code you sent is 1234"),
        ("Tell me the number of children.", "3"),
        ("Please rate this call.", "5"),
        ("How much shall I put on the card?", "5000"),
    ],
)
def test_ordinary_numbers_are_let_by(script):
    assert conversation(*script) == list(script[1::2])


@pytest.mark.parametrize("card", [CARDS[0], "4012", "my card is 4012"])
@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Thanks, I have your card. What is your zip code?", "60614"),
        ("What year were you born?", "1985"),
        ("Which terminal?", "4"),
        ("Anything else?", "yes, 3 pizzas and a table for 2"),
    ],
)
def test_ordinary_numbers_are_let_by_after_a_card_or_a_part_of_one(card, question, answer):
    assert conversation("Hello.", card, question, answer)[-1] == answer


def test_the_size_of_a_group_is_not_counted_among_its_digits():
    turns = conversation(
        "Card?", "the first four are 4012", "Yes?", "the next four are four eights"
    )
    assert turns == [f"the {n} four are [possible card digits: xxxx]" for n in ("first", "next")]


def test_a_number_that_was_withheld_by_mistake_passes_when_the_agent_asks_what_it_is():
    assert conversation("Hello.", "4471", "What is your order number?", "4471")[-1] == "4471"


def test_a_card_is_not_the_subject_for_ever():
    small_talk = ("I see.", "lovely weather") * 10
    assert conversation("Hello.", "4012", *small_talk, "I see.", "1985")[-1] == "1985"


def test_blocking_withholds_what_may_be_a_card_and_refuses_what_is_one():
    turns = conversation("Hi.", "4012", "Yes?", "8888 8888 1881", "No.", "1881", action="block")
    part = "[possible card digits: xxxx]"
    assert turns == [part, "(message withheld)", part]


def test_parts_are_let_by_when_cards_are_not_asked_for():
    assert conversation("Hello.", "4012", kinds=["ssn"]) == ["4012"]
