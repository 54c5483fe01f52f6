"""What counts as a yes to a read-back."""

import pytest

from voiceagents import Agent
from voiceagents.tools.answers import Meaning, Proposal, meaning_of

BOOK = Proposal("book_table", "That is a table for 4 on Tuesday at 2:30 PM.")
PAY = Proposal("pay_bill", "That is $45.00 from savings to the water company.")
MOVE = Proposal("reschedule", "I will move it from Monday to Friday.")
CANCEL = Proposal("cancelOrder", "To confirm: cancel order, with order A17.")

PLAN = Proposal("set_plan", "To confirm: set plan, with old plan basic, new plan premium.")
SWAP = Proposal("amend", "Your Tuesday visit becomes a Thursday one.")
DROP = Proposal("cancel_visit", "Cancel your visit on Friday.")
WIRE = Proposal("pay", "Pay 500 dollars to account 50.")

YES = {
    BOOK: """Yes, that works for me. | Perfect, thank you. | Uh, yes. | Uh-huh. | Mm-hmm.
        | Mhmm | Yes, Tuesday is good. | Yes ma'am. | Sounds great, thanks so much!
        | Yeah, book me in. | That would be lovely. | Yes, reserve it for me please.
        | Go right ahead. | Sure, why not? | Yep, that's the one.
        | Yes, Tuesday at 2:30 p.m. works. | All correct. | That'll do.
        | Yes, a table for four. | You can go ahead and book it. | Okay, that's okay with me.
        | Yes, no problem. | Well, yes. | I'd like that. | Yes, I'm sure.
        | Everything looks right.""",
    PAY: """Yes, pay it. | Yes, forty-five dollars. | Yeah, $45 is right.
        | Yes, send it through. | Yes, pay the water company.
        | Yes, from savings.
        | Please proceed. | You got it.""",
    MOVE: "Yes, Friday is perfect. | Friday works.",
    CANCEL: "Yes, cancel it. | Go ahead and cancel it. | Yes, I want to cancel.",
    PLAN: "Yes, premium. | Yes, if you could, please. | Yeah, that's the right plan.",
    Proposal("issue_refund", "A refund of $42.50."): "Yes, refund it. | Yeah, forty-two fifty.",
    Proposal("update_address", "To 5 Elm Road."): "Yes, please move it.",
    WIRE: "Yes, pay 500 dollars.",
}
NO = {
    BOOK: """No. | Nope. | Uh-uh. | Mm-mm. | Yeah, no. | Yes, but on Monday.
        | Yes, Wednesday is good. | Yes, at 3. | Yes, for five. | Yes, if it's outside.
        | Don't. | That's not right. | Is that the only time? | Yes. Wait. | Yes, cancel it.
        | Okay, hold on. | Yes, next Tuesday. | Yes, 2 PM. | Absolutely not.
        | Sure, as long as it is free. | Of course not.""",
    PAY: "Yes, forty. | Yes, $4.50. | Yes, forty-five hundred. | Yes, only half. | I don't.",
    CANCEL: "No, cancel it. | Don't cancel it.",
}
UNCLEAR = {
    BOOK: """Please. | Thank you. | Yes? | Okay... | Okay, so | Yes, and | I guess so.
        | Maybe. | I think so. | Yes, probably. | I'm not sure. | I don't know. | Sorry?
        | Hmm, okay. | Can you repeat that? | That's okay, thanks. | I'm good. | Yeah, right.
        | Right. | Tuesday. | Yes, 4 PM. | Yes, at 4. | Yes, outside. | Okay, let me think.
        | Yes, pay it. | Oh, great. | Yes 👎 | Yes, нет. | Why not?""",
    PAY: "Yes, to savings. | Yes, from the water company. | Yes, refund it. | Yes, 45 euros.",
    MOVE: "Yes, change that. | Yes, Monday is good. | Monday works.",
    CANCEL: "Yes, keep it. | Yes, order it. | Cancel that.",
    PLAN: "Basic is fine. | Yes, basic.",
    SWAP: "Tuesday is fine. | Yes, Tuesday.",
    DROP: "Friday works for me. | Yeah, I don't need it.",
    WIRE: """Yes, pay 50. | Correct the account. | Okay, bye. | Good bye. | It's okay.
        | It's alright, thank you. | Oh, it's okay, I'll do it. | Okay so 500 dollars""",
}


def cases(table):
    return [(text.strip(), of) for of, texts in table.items() for text in texts.split("|")]


@pytest.mark.parametrize(
    ("table", "meaning"), [(YES, Meaning.YES), (NO, Meaning.NO), (UNCLEAR, Meaning.UNCLEAR)]
)
def test_english_answers(table, meaning):
    found = {text: meaning_of([(text, False)], of) for text, of in cases(table)}
    assert {text: got for text, got in found.items() if got is not meaning} == {}


def test_no_yes_survives_an_objection_before_or_after_it():
    for yes, of in cases(YES):
        for other in ("No.", "Wait.", "But on Sunday.", "Not that.", "I think.", "Make it 9."):
            for turns in ((yes, other), (other, yes)):
                assert meaning_of([(text, False) for text in turns], of) is not Meaning.YES, turns


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("हाँ।", Meaning.YES),
        ("हैं", Meaning.NO),
        ("Ja, bitte.", Meaning.YES),
        ("Bitte.", Meaning.UNCLEAR),
        ("Ja, aber morgen.", Meaning.UNCLEAR),
        ("Nein.", Meaning.NO),
        ("Si\u0301.", Meaning.YES),
        ("Si", Meaning.NO),
        ("¿Sí?", Meaning.UNCLEAR),
        ("好的？", Meaning.UNCLEAR),
        ("Yes.", Meaning.NO),
    ],
)
def test_other_languages_go_by_whole_words_of_their_own_lists(text, meaning):
    assert meaning_of([(text, False)], BOOK, ["हाँ", "ja", "sí", "好的"], ["bitte"]) is meaning


def test_a_longer_list_keeps_the_grammar_and_a_shorter_one_is_all_that_counts():
    for text in ("Righto.", "That works."):
        assert meaning_of([(text, False)], BOOK, [*Agent.yes_phrases, "righto"]) is Meaning.YES
        assert meaning_of([(text, False)], BOOK, ["I confirm"]) is Meaning.NO


def test_only_a_keyed_1_is_a_yes():
    assert meaning_of([("1", True), ("thanks", False)], BOOK) is Meaning.YES
    assert meaning_of([("1", False)], BOOK) is Meaning.NO
    assert meaning_of([("1", True), ("no", False)], BOOK) is Meaning.NO
