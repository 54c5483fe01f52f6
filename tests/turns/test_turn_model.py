"""How long the turn machine waits, with the weights that are shipped."""

import pytest

from voiceagents import ConfigError, TurnOptions
from voiceagents.turns.deadline import PAUSE_MODEL, TEXT_MODEL
from voiceagents.turns.machine import TurnMachine
from voiceagents.turns.pause_model import PauseModel
from voiceagents.turns.signals import (
    Commit,
    Dismiss,
    Heard,
    Judged,
    Pause,
    Predict,
    Predicted,
    Speech,
    Tick,
)

LEAST, MOST = 0.4, 3.2


def wait_after(*texts, verdict=1.0, prompt="", over=False, judged=False, turn=None, **options):
    """`texts` are the turn's words at each of its pauses. The last pause is timed."""
    machine = TurnMachine(turn or TurnOptions(**options))
    for revision, text in enumerate(texts, 1):
        since = 1.5 * revision
        machine.handle(Speech(over, asked=prompt.endswith("?"), prompt=prompt), since - 1.2)
        machine.handle(Pause(since), now := since)
        machine.handle(Heard(revision, text), now)
    commands = machine.handle(Judged(verdict), now) if judged else []
    while not any(isinstance(command, Commit | Dismiss) for command in commands):
        asked = Predict(revision) in commands
        now = now if asked else machine.wake_at
        commands = machine.handle(Predicted(revision, verdict) if asked else Tick(), now)
    return round(now - since, 2)


def as_recognisers_write(text):
    return [text, f"{text}.", text.lower().replace(",", "")]


@pytest.mark.parametrize(
    "text",
    [
        "I was going to say, um",
        "It started on Monday and",
        "Hmm, let me think",
        "Oh, give me a second",
        "Could you send it to the",
        "I need to talk to someone about my",
        "I was wondering if",
        "It's ana underscore",
        "My email is kofi.mensah@",
        "My work email is Kofi Mensah",
        "Sure, my email address is kofi at fastmail",
    ],
)
@pytest.mark.parametrize("verdict", [1.0, 0.9, None])
def test_plainly_unfinished_words_get_three_seconds_however_they_sound(text, verdict):
    assert {wait_after(form, verdict=verdict) for form in as_recognisers_write(text)} == {MOST}


@pytest.mark.parametrize(
    "text",
    [
        "Not that I know of",
        "I think so",
        "Who am I speaking with",
        "Please cancel my order",
        "What",
        "Let me speak to a manager",
        "My email is kofi@fastmail.fm",
        "My email is kofi at fastmail dot com",
        "My email is not working",
        "The address is correct",
        "At five on the dot",
    ],
)
def test_finished_words_that_sound_finished_get_the_least_wait(text):
    assert {wait_after(form) for form in as_recognisers_write(text)} == {LEAST}


@pytest.mark.parametrize(
    ("prompt", "text", "wait"),
    [
        ("What is your email address?", "Kofi Mensah.", MOST),
        ("Could I have your email, please?", "k o f i at", MOST),
        ("What is your email address?", "I don't have one.", LEAST),
        ("What is your name?", "Kofi Mensah.", LEAST),
        ("Shall I get that to you by email?", "Sounds good.", LEAST),
    ],
)
def test_the_question_tells_that_a_name_is_half_an_address(prompt, text, wait):
    assert wait_after(text, prompt=prompt) == wait


@pytest.mark.parametrize(
    ("prompt", "text", "long"),
    [
        ("Thanks. What is the best number to reach you on?", "It's 312.", True),
        ("May I have your mobile number?", "oh seven nine four six", True),
        ("", "My phone number is 303 555", True),
        ("What is your phone number?", "303 555 0114.", False),
        ("What are the last four digits of your phone number?", "0114.", False),
        ("I have your phone number. Which room are you in?", "Room 312.", False),
    ],
)
def test_half_a_phone_number_is_plainly_unfinished(prompt, text, long):
    assert (wait_after(text, prompt=prompt) == MOST) == long


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        ("Which tariff are you on?", "Plan A"),
        ("What is your address?", "9 Mill Road, flat 2 A"),
        ("How can I help?", "We need to check in"),
        ("How can I help?", "Please hold"),
        ("Would you like to renew it?", "No, I don't want to"),
        ("Have you paid?", "I believe so"),
        ("Who is calling?", "Jennifer So"),
    ],
)
@pytest.mark.parametrize("verdict", [0.97, None])
def test_a_whole_turn_that_ends_like_a_broken_one_gets_no_long_wait(prompt, text, verdict):
    assert wait_after(text, prompt=prompt, verdict=verdict) < (1.2 if verdict else MOST)


@pytest.mark.parametrize(
    "text", ["So", "Well", "The parcel never came, so", "Okay, so", "My name is", "I was going to"]
)
def test_a_stretch_that_trails_off_gets_three_seconds_though_it_sounds_finished(text):
    forms = as_recognisers_write(text)
    assert {wait_after(form, prompt="How can I help?", verdict=0.97) for form in forms} == {MOST}


@pytest.mark.parametrize("text", ["Yes.", "no", "Uh-uh.", "Yeah, sure."])
@pytest.mark.parametrize("verdict", [0.01, None])
def test_a_bare_answer_is_quick_whatever_the_detector_thinks(text, verdict):
    assert wait_after(text, verdict=verdict, prompt="Is that right?") == LEAST


@pytest.mark.parametrize("judged", [False, True])
def test_the_wait_grows_with_doubt_from_the_sound_and_from_the_words(judged):
    verdicts = 1.0, 0.5, 0.02, 0.0
    waits = [wait_after("I have a bad cough", verdict=v, judged=judged) for v in verdicts]
    assert waits == sorted(set(waits))
    assert (waits[0], waits[-1]) == (LEAST, MOST)
    assert wait_after("I have a bad", verdict=0.5, judged=judged) > waits[1] + 0.3


def test_with_no_detector_the_words_decide_unless_a_timer_is_set():
    texts = "No, I don't think so", "It only really hurts when I walk up"
    whole, partial = (wait_after(text, verdict=None) for text in texts)
    assert whole < 0.7 < partial
    assert [wait_after(texts[0], verdict=None, timer_delay=s) for s in (0.2, 2)] == [0.2, 2]


def test_a_sound_with_no_words_is_waited_on_if_it_sounds_like_a_hesitation():
    assert wait_after("", verdict=0.01) == wait_after("Um.", over=True) == MOST
    assert wait_after("It hurts.", "It hurts.", verdict=0.01) == MOST
    assert wait_after("It", "It hurts.", verdict=0.01) < 2
    assert wait_after("") == wait_after("", verdict=None) == wait_after("Okay", over=True) == LEAST
    assert LEAST < wait_after("", verdict=0.1) < 1.5


@pytest.mark.parametrize("verdict", [0.0, 0.01, 0.5, None])
def test_a_cough_over_the_agent_silences_it_only_briefly(verdict):
    assert wait_after("", verdict=verdict, over=True) <= 1.2


@pytest.mark.parametrize(
    "text",
    [
        "Quisiera cambiar mi reserva",
        "Je voudrais une chambre pour mes parents",
        "Ich rufe später wieder an",
        "Czy może pan sprawdzić to",
        "मुझे एक टिकट चाहिए",
        "我想订一张票",
    ],
)
def test_in_another_language_only_the_sound_counts(text):
    assert TEXT_MODEL.read(text) is None
    assert wait_after(text, verdict=0.98) <= 0.55
    assert 0.9 <= wait_after(text, verdict=0.02) <= 1.2
    assert 0.6 <= wait_after(text, verdict=None) <= 1.0


def test_english_looking_words_in_another_language_get_no_long_wait():
    assert wait_after("Eu quero apenas um") == 1.5
    assert wait_after("Eu quero apenas um", hesitation_delay=0) == LEAST
    assert wait_after("Siobhan Kowalczyk, um", prompt="Who is calling?") == MOST
    assert TEXT_MODEL.read("to my", "Kto będzie odbierał przesyłkę?") is None


@pytest.mark.parametrize(
    ("text", "wait"),
    [
        ("It is 555", 1.05),
        ("555 010", 1.05),
        ("4111 1111", 1.05),
        ("oh seven seven oh oh", 1.05),
        ("020 7946", 1.05),
        ("555-0199", LEAST),
        ("The zip code is 60614.", LEAST),
        ("The third of June, nineteen eighty two.", LEAST),
        ("I was wondering...", MOST),
    ],
)
def test_the_last_words_can_make_a_sure_end_wait(text, wait):
    assert wait_after(text) == wait


@pytest.mark.parametrize(
    ("options", "text", "verdict", "wait"),
    [
        ({"min_delay": 0.2}, "Book it.", 1.0, 0.2),
        ({"min_delay": 4}, "Book it.", 0.0, 4),
        ({"max_delay": 0.8}, "Book it.", 0.01, 0.8),
        ({"max_delay": 0.8}, "I would like the", 1.0, 0.8),
        ({"max_delay": 0.8}, "I would like, um", 1.0, 1.5),
        ({"max_delay": 9}, "Book it.", 0.0, 9),
        ({"hesitation_delay": 2}, "I would like, um", 1.0, 2),
        ({"hesitations": ["Ähm", "sagen wir"]}, "Also, ähm", 1.0, MOST),
        ({"hesitations": ["Ähm", "sagen wir"]}, "Vielleicht, sagen wir.", 1.0, MOST),
        ({"hesitations": []}, "Let me see", 1.0, LEAST),
    ],
)
def test_options_bound_what_the_model_chooses(options, text, verdict, wait):
    assert wait_after(text, verdict=verdict, **options) == wait


def test_presets_are_ordered_by_patience_and_take_changes():
    presets = [TurnOptions.preset(name) for name in ("eager", "balanced", "patient")]
    waits = [wait_after("I have a cough", verdict=0.1, turn=turn) for turn in presets]
    assert waits == sorted(set(waits))
    assert TurnOptions.preset("balanced", pause=0.1) == TurnOptions(pause=0.1)
    with pytest.raises(ConfigError, match="eager"):
        TurnOptions.preset("fast")


def test_a_pause_is_sat_out_exactly_when_that_costs_less_than_the_risk():
    one_second = PauseModel({}, [1.0] * 20 + [0.0] * 20)  # every pause lasts just under that
    # Waiting costs 0.6 s more at even odds, which a cut-in must outweigh.
    assert [one_second.best_wait(0.5, cost, 0.4, 3) for cost in (0.59, 0.61)] == [0.4, 1.0]
    assert PAUSE_MODEL.lasting == sorted(PAUSE_MODEL.lasting, reverse=True)


def test_only_the_end_of_a_long_turn_is_read():
    ending = "it has been going on for a week now " * 4
    assert TEXT_MODEL.read("and so on " * 100_000 + ending) == TEXT_MODEL.read(ending)


@pytest.mark.parametrize(
    ("text", "wait"),
    [
        ("Her address is Kofi. Men saw that.", MOST),
        ("Her address is Mill Road. Thank you.", LEAST),
        ("Her address is correct. Thank you.", LEAST),
    ],
)
def test_an_address_stays_half_said_though_its_second_part_is_misheard(text, wait):
    assert wait_after(text) == wait
