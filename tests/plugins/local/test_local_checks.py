"""What is kept back of a small model's words, and how its prompt is shaped, with no network."""

import pytest

from voiceagents import ChatContext, ChatMessage, ChatRequest, ToolCall, ToolResult, ToolSpec
from voiceagents_plugins.local.claims import CANNOT, FAILED, NOT_YET, UNKNOWN, UNSURE, Claims
from voiceagents_plugins.local.conversation import Conversation
from voiceagents_plugins.local.durations import converted
from voiceagents_plugins.local.facts import facts_as_result
from voiceagents_plugins.local.written import written

TOOLS = tuple(ToolSpec(name, "", {}) for name in ("find_table", "book_table"))


def ran(name, output="Done.", *, failed=False):
    call = ToolCall(name)
    return call, ToolResult(call.id, name, output, failed)


def asked(*items, notes="You take bookings.", tools=TOOLS):
    """A string is a turn of the caller's."""
    chat = [ChatMessage("user", item) if isinstance(item, str) else item for item in items]
    return ChatRequest(ChatContext([ChatMessage("system", notes), *chat]), tools)


@pytest.mark.parametrize(
    ("clause", "correction"),
    [
        ("I've booked it for you.", NOT_YET),
        ("Your table is now booked.", NOT_YET),
        ("The email has been sent.", CANNOT),
        ("I\u2019m calling you a taxi.", CANNOT),
        ("I'll go ahead and cancel that.", CANNOT),
        ("Done!", CANNOT),
        ("A taxi is on its way.", CANNOT),
        ("Shall I book it?", None),
        ("I have not booked it.", None),
        ("I'll need your name.", None),
        ("I'll be glad to help.", None),
        ("Let me know what suits you.", None),
        ("I'm doing well,", None),
        (" transferring money,", None),
        ("I'm calling about your visit.", None),
        ("If you are interested,", None),
        ("We are closed on Sundays.", None),
        ("Rome was founded long ago.", None),
    ],
)
def test_a_deed_is_not_claimed_when_no_tool_has_run(clause, correction):
    assert Claims(asked("Hello.")).correction(clause) == correction


@pytest.mark.parametrize(
    ("history", "correction"),
    [
        (ran("book_table"), None),
        (ran("book_table", "Full.", failed=True), FAILED),
        (ran("find_table", "One is free."), NOT_YET),
        ((*ran("book_table"), "Did it work?"), None),
        ((*ran("book_table"), "And one for Friday."), NOT_YET),
    ],
)
def test_a_claim_stands_only_on_a_result_that_shows_it(history, correction):
    claims = Claims(asked("A table, please.", *history))
    assert claims.correction("I have booked your table for Friday.") == correction


def test_one_deed_is_no_ground_for_another_in_a_later_turn():
    request = asked("A table.", *ran("book_table"), "Text me.")
    assert Claims(request).correction("I have sent you a text.") == UNSURE


def test_an_agent_with_no_tools_may_tell_a_story_but_not_serve_the_caller():
    claims = Claims(asked("Go on.", tools=()))
    assert claims.correction("I walked into the forest.") is None
    assert claims.correction("I have cancelled your order.") == CANNOT


@pytest.mark.parametrize(
    ("notes", "clause", "known"),
    [
        ("The tour is at three o'clock.", "It starts at 3:00 PM.", True),
        ("We close at 20:00.", "We close at eight o'clock.", True),
        ("The tour is at three o'clock.", "It starts at 10 AM.", False),
        ("Today is Monday 2027-01-04.", "It starts at 4 pm.", False),
        ("The balance is 1204.5.", "You have $1,204.50.", True),
        ("Delivery is five dollars.", "It costs $5.", True),
        ("Delivery is five dollars.", "It costs 15 dollars.", False),
        ("A ticket is 18 pounds. They want two.", "That is 36 pounds.", True),
        ("A ticket is 18 pounds.", "That is 36 pounds.", False),
        ("", "A cat weighs 9 pounds.", True),
        ("", "A kilowatt is 1000 watts.", True),
    ],
)
def test_a_time_or_a_price_must_have_been_given(notes, clause, known):
    assert Claims(asked("Well?", notes=notes)).correction(clause) == (None if known else UNKNOWN)


@pytest.mark.parametrize(
    ("question", "clause", "correction"),
    [
        ("What is pasta?", "It is made of flour.", None),
        ("Tell me about the tower.", "It has been visited by millions.", None),
        ("Where is my taxi?", "It is on its way.", CANNOT),
        ("How about a text?", "It has been sent.", CANNOT),
        ("What is free?", "I have booked it.", NOT_YET),
        ("What is the weather?", "Let me check.", CANNOT),
    ],
)
def test_a_description_that_was_asked_for_is_no_claim(question, clause, correction):
    assert Claims(asked(question)).correction(clause) == correction


@pytest.mark.parametrize(
    ("said", "declined"),
    [
        ("Don\u2019t book it.", True),
        ("I don't want you to book anything yet.", True),
        ("What happens if I book now?", True),
        ("I've already booked.", True),
        ("Don't book Monday, book Friday.", False),
        ("Why don't you book it?", False),
        ("Don't forget to book it.", False),
        ("I don't mind where, so book it.", False),
    ],
)
def test_a_deed_that_is_only_spoken_of_is_not_asked_for(said, declined):
    assert Conversation(asked(said)).declines("book_table") == declined


@pytest.mark.parametrize(
    ("turns", "guessed", "right"),
    [
        (["Two hours, please."], {"minutes": 2}, {"minutes": 120}),
        (["An hour and a half."], {"duration_minutes": 60}, {"duration_minutes": 90}),
        (["Twenty-five minutes."], {"seconds": 25}, {"seconds": 1500}),
        (["Bay 3, for 1.5 hours."], {"bay": 3, "minutes": 1}, {"minutes": 90}),
        (["For a fortnight."], {"days": 1}, {"days": 14}),
        (["Half a year."], {"months": 1}, {"months": 6}),
        (["A month."], {"days": 30}, {}),
        (["Ninety minutes."], {"hours": 2}, {}),
        (["An hour and ten minutes."], {"minutes": 70}, {}),
        (["I parked an hour ago."], {"minutes": 15}, {}),
        (["Make it ten.", "I leave in an hour."], {"minutes": 10}, {}),
    ],
)
def test_a_length_of_time_is_put_into_the_tools_unit(turns, guessed, right):
    assert converted(turns, guessed) == right


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("Order four four oh one, please.", "Order 4401, please."),
        ("Refill my aspirin, no wait, my insulin.", "Refill my insulin."),
        ("A table on Monday, no, sorry, Friday at six.", "A table on Friday at six."),
        ("Book it for 3, I mean 4 people.", "Book it for 4 people."),
        ("Three tickets, no wait, four.", None),
        ("Make it twenty one, sorry, two.", None),
        ("Fly to New York, no, Boston.", None),
        ("A burger, no onions.", None),
        ("I can't, sorry, I am busy.", None),
        ("I want one two bedroom flat.", None),
    ],
)
def test_spelt_digits_are_joined_and_only_a_plain_slip_is_taken_out(said, shown):
    assert written(said) == (shown or said)


def test_a_value_is_given_however_it_is_spaced_but_not_as_a_scrap_of_another():
    conversation = Conversation(
        asked("It is QX 7 P2, ending 9 0 2 1.", notes="Today is 2027-01-04.")
    )
    assert conversation.gives("qx7p2") and conversation.gives("9021")
    assert not conversation.gives("end") and not conversation.gives("2027-01-04")


def test_facts_for_a_turn_become_a_result_and_orders_stay_guidance():
    def last(guidance, tools=()):
        return facts_as_result(asked("When?", ChatMessage("system", guidance), tools=tools)).chat[
            -1
        ]

    assert "three" in last("The tour is at three.").output
    assert last("It is sold out. Tell the caller so.").role == "system"
    assert last("The tour is at three.", TOOLS).role == "system"
