import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voiceagents.speech.chunker import LONGEST, Chunker


def pieces(tokens):
    chunker = Chunker()
    return [piece for token in tokens for piece in chunker.push(token)] + chunker.flush()


@pytest.mark.parametrize(
    "expected",
    [
        ["Well,", " that depends.", " Shall I check?"],
        ["The Dr. charges $3.50.", " Call at 5 p.m. today."],
        ["It costs 1,250 dollars.", " See example.com for more."],
        ["Your PIN is: 1234.", " Keep it safe."],
        ["See example.com/find?q=tea now."],
        ["Come on Jan. 5 for 2 lbs. of it.", " Thanks."],
        ["Wir sehen uns am 3. Oktober."],
        ["Yes,", ' <break time="1s" strength="a, b c"/> [laughs, then sighs] fine.'],
        ["The fund as a whole holds 3 million USD", " in cash today."],
        ["好的。", "请稍等！"],
        ["नमस्ते।", " आप कैसे हैं।"],
        ["Our kitchen stays open", " until late on Fridays."],
        ["Unsere Küche bleibt freitags immer lange", " geöffnet."],
        ["You can pay at the front desk", " when you leave."],
        [
            "Yes,",
            " we have a table free tonight,",
            " and it is by the window.",
            " If you like, I can hold it.",
        ],
    ],
)
def test_early_pieces_are_clauses_and_later_ones_sentences(expected):
    assert pieces(["".join(expected)]) == expected


@pytest.mark.parametrize("opening", ["Of course,", "Certainly.", "Great choice."])
def test_a_first_clause_does_not_wait_for_the_next_token(opening):
    assert Chunker().push(opening) == [opening]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("The main difference between", ["The main difference"]),
        ("We have a table for two", ["We have a table"]),
        ("We have a table forward", []),
        ("I see it with", []),  # too short to cover the making of the next piece
        ("This happens when the battery", []),
        ("It will cost $5 to $10", []),
        ("Please visit example.", []),
    ],
)
def test_a_first_piece_ends_as_soon_as_a_new_phrase_has_begun(text, first):
    assert Chunker().push(text) == first


def test_text_that_is_held_can_be_read():
    chunker = Chunker()
    chunker.push("Yes, it has shipped.")
    assert chunker.pending == " it has shipped."


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.text('ab1 .,!?\n"。，好*:', max_size=12) | st.just("x" * 300), max_size=40))
def test_pieces_add_up_to_the_text_however_tokens_fall(tokens):
    text, result = "".join(tokens), pieces(tokens)
    assert "".join(result) == text
    assert result == pieces([text]) == pieces(text)
    assert all(0 < len(piece) <= LONGEST for piece in result)
