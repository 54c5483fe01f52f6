from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voiceagents import ConfigError, KeepTurn, TurnOptions
from voiceagents.turns.machine import TurnMachine
from voiceagents.turns.signals import (
    Commit,
    Dismiss,
    DropDraft,
    EndNow,
    Heard,
    Hold,
    Interrupt,
    Judged,
    Listen,
    Pause,
    Predict,
    Predicted,
    Speech,
    StartDraft,
    Tick,
    Transcribe,
)

OPTIONS = TurnOptions(min_delay=0.5, max_delay=1.5, predict_after=0.25, max_drafts=2)

BEGIN = (0, Speech(), [Hold(), Listen()])
OVER = (0, Speech(mid_reply=True), [Hold(), Listen()])
PAUSE = (1.1, Pause(1), [Transcribe(1)])
ASKED = (1.25, Tick(), [Predict(1)])
HEARD = (1.3, Heard(1, "hello"), [Interrupt(), StartDraft("hello")])
HELLO = [Commit("hello", 1, 1.3)]

TABLE = {
    "a sure end commits at the least delay": [
        BEGIN,
        PAUSE,
        ASKED,
        HEARD,
        (1.35, Predicted(1, 1.0), []),
        (1.49, Tick(), []),
        (1.5, Tick(), HELLO),
    ],
    "a detector that doubts is asked only once": [
        BEGIN,
        PAUSE,
        ASKED,
        HEARD,
        (1.35, Predicted(1, 0.0), []),
        (2.49, Tick(), []),
        (2.5, Tick(), HELLO),
    ],
    "the detector is not asked about words that settle the wait": [
        BEGIN,
        PAUSE,
        (1.2, Heard(1, "I'd like, um"), [Interrupt()]),
        (1.25, Tick(), []),
        (2.5, Tick(), [StartDraft("I'd like, um"), Commit("I'd like, um", 1, 1.2)]),
    ],
    "a turn that sounds unfinished is drafted only as its deadline nears": [
        BEGIN,
        PAUSE,
        ASKED,
        (1.28, Predicted(1, 0.0), []),
        (1.3, Heard(1, "hello"), [Interrupt()]),
        (1.89, Tick(), []),
        (1.91, Tick(), [StartDraft("hello")]),
        (2.5, Tick(), HELLO),
    ],
    "a bare answer to a question is whole, whatever the detector thinks": [
        (0, Speech(asked=True), [Hold(), Listen()]),
        PAUSE,
        ASKED,
        (1.28, Predicted(1, 0.0), []),
        (1.3, Heard(1, "No."), [Interrupt(), StartDraft("No.")]),
        (1.5, Tick(), [Commit("No.", 1, 1.3)]),
    ],
    "with no verdict the words decide": [
        BEGIN,
        PAUSE,
        ASKED,
        HEARD,
        (1.5, Tick(), []),
        (2.2, Tick(), HELLO),
    ],
    "a late transcript commits as it comes": [
        BEGIN,
        PAUSE,
        ASKED,
        (9, Tick(), []),
        (10, Heard(1, "hi"), [Interrupt(), StartDraft("hi"), Commit("hi", 1, 10)]),
    ],
    "going on drops the draft and voids old results": [
        BEGIN,
        PAUSE,
        ASKED,
        HEARD,
        (1.4, Speech(), [DropDraft(), Listen()]),
        (1.5, Predicted(1, 1.0), []),
        (2.1, Pause(2), [Transcribe(2)]),
        (2.2, Heard(1, "hello"), []),
        (9, Tick(), [Predict(2)]),
    ],
    "words that seldom end a turn are drafted only once they sound finished": [
        BEGIN,
        PAUSE,
        (1.12, Heard(1, "I think"), [Interrupt()]),
        ASKED,
        (1.27, Predicted(1, 1.0), [StartDraft("I think")]),
    ],
    "a noise is dismissed": [
        BEGIN,
        PAUSE,
        ASKED,
        (1.3, Heard(1, " ..."), []),
        (1.5, Tick(), [Dismiss()]),
    ],
    "a backchannel does not interrupt": [
        OVER,
        PAUSE,
        ASKED,
        (1.3, Heard(1, "Mm-hm, okay."), []),
        (1.5, Tick(), [Dismiss()]),
    ],
    "the same word is a turn when the agent is not talking": [
        BEGIN,
        PAUSE,
        (1.2, Heard(1, "Okay."), [Interrupt(), StartDraft("Okay.")]),
    ],
    "a backchannel with more words interrupts": [
        OVER,
        PAUSE,
        (1.2, Heard(1, "Yeah but"), [Interrupt()]),
    ],
    **{
        f"{no} means no, and interrupts": [
            OVER,
            PAUSE,
            (1.2, Heard(1, no), [Interrupt(), StartDraft(no)]),
        ]
        for no in ("Uh-uh.", "mm-mm", "Oh, nuh-uh")
    },
    **{
        f"words {gap} s after a backchannel are {words!r}": [
            OVER,
            PAUSE,
            ASKED,
            (1.3, Heard(1, "Mhmm."), []),
            (1.5, Tick(), [Dismiss()]),
            (1 + gap, Speech(mid_reply=True), [Hold(), Listen()]),
            (5, EndNow(), [Transcribe(2)]),
            (5, Heard(2, "It hurts."), [Interrupt(), StartDraft(words), Commit(words, 5, 5)]),
        ]
        for gap, words in ((1, "Mhmm. It hurts."), (2.5, "It hurts."))
    },
    "words survive a later empty transcript": [
        BEGIN,
        PAUSE,
        ASKED,
        HEARD,
        (1.4, Speech(), [DropDraft(), Listen()]),
        (2.1, Pause(2), [Transcribe(2)]),
        (2.3, Heard(2, ""), [Interrupt(), StartDraft("hello"), Predict(2)]),
    ],
    "a kept turn outlasts any pause": [
        (0, KeepTurn(True), []),
        BEGIN,
        PAUSE,
        ASKED,
        HEARD,
        (60, Tick(), []),
        (61, KeepTurn(False), HELLO),
    ],
    "corrected words replace the draft": [
        BEGIN,
        PAUSE,
        ASKED,
        HEARD,
        (1.4, Heard(1, "hello there"), [DropDraft(), Interrupt(), StartDraft("hello there")]),
        (1.5, Predicted(1, 1.0), [Commit("hello there", 1, 1.4)]),
    ],
    "a forced end waits only for the transcript": [
        BEGIN,
        (1, EndNow(), [Transcribe(1)]),
        (1.3, Heard(1, "hello"), [*HEARD[2], *HELLO]),
    ],
    "speech after a forced end is the next turn": [
        BEGIN,
        (1, EndNow(), [Transcribe(1)]),
        (1.1, Speech(), []),
        (1.3, Heard(1, "hello"), [*HEARD[2], *HELLO, Hold(), Listen()]),
    ],
    "a forced end with no speech does nothing": [(0, EndNow(), [])],
}


@pytest.mark.parametrize("case", TABLE)
def test_the_machine_follows_its_table(case):
    machine = TurnMachine(OPTIONS)
    for now, signal, commands in TABLE[case]:
        assert machine.handle(signal, now) == commands, (now, signal)


def test_a_detector_can_be_asked_again_while_it_doubts():
    machine = TurnMachine(replace(OPTIONS, predict_again=0.25))
    for now, signal, commands in [
        *(BEGIN, PAUSE, ASKED, HEARD),
        (1.35, Predicted(1, 0.0), []),
        (1.6, Tick(), [Predict(1)]),
        (1.65, Predicted(1, 0.0), []),
        (1.9, Tick(), [Predict(1)]),
        (1.95, Predicted(1, 1.0), []),
    ]:
        assert machine.handle(signal, now) == commands, (now, signal)
    assert machine.wake_at < 2.5
    assert machine.handle(Tick(), machine.wake_at) == HELLO


REVISIONS = st.integers(-1, 0)  # counted back from the latest
SIGNALS = st.one_of(
    st.builds(Speech, st.booleans(), asked=st.booleans()),
    st.just(Pause(0)),
    st.builds(Heard, REVISIONS, st.sampled_from(["", "okay", "book it", "no", "um", "and the"])),
    st.builds(Predicted, REVISIONS, st.none() | st.floats(0, 1)),
    st.builds(Judged, st.floats(0, 1)),
    st.just(Tick()),
    st.builds(KeepTurn, st.booleans()),
    st.just(EndNow()),
)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([0, 0.05, 0.3, 2]), SIGNALS), min_size=20, max_size=80))
def test_any_order_of_signals_keeps_the_rules_and_every_turn_can_end(steps):
    machine, now, revision = TurnMachine(OPTIONS), 0.0, 0
    held, draft, drafts, interrupted, forced = False, None, 0, False, False

    def feed(signal):
        nonlocal revision, held, draft, drafts, interrupted, forced
        before = machine.state
        forced |= signal == EndNow() and before != "quiet"
        for command in machine.handle(signal, now):
            match command:
                case Hold():
                    assert not held
                    held = True
                case Transcribe():
                    assert command.revision == revision + 1
                    revision += 1
                case Interrupt():
                    assert signal.revision == revision
                    interrupted = True
                case StartDraft():
                    assert draft is None
                    draft, drafts = command.text, drafts + 1
                    assert drafts <= OPTIONS.max_drafts
                case DropDraft():
                    assert draft is not None
                    draft = None
                case Commit() | Dismiss():
                    assert held and before == "paused"
                    assert interrupted == isinstance(command, Commit)
                    if isinstance(command, Commit):
                        assert command.text and draft in (None, command.text)
                        assert forced or now >= command.speech_ended + OPTIONS.min_delay
                    held, draft, drafts, interrupted, forced = False, None, 0, False, False
        assert held == (machine.state != "quiet")
        assert draft is None or machine.state == "paused"
        assert machine.wake_at is None or machine.wake_at > now

    for gap, signal in steps:
        now += gap
        if isinstance(signal, Pause):
            signal = Pause(now - 0.1)
        elif isinstance(signal, Heard):
            signal = Heard(revision + signal.revision, signal.text)
        elif isinstance(signal, Predicted):
            signal = Predicted(revision + signal.revision, signal.probability)
        feed(signal)
    feed(KeepTurn(False))
    for _ in range(2):  # a forced end may have another turn behind it
        feed(Pause(now))
        feed(Heard(revision, "last words"))
        while machine.wake_at is not None:
            now = machine.wake_at
            feed(Tick())
    assert machine.state == "quiet"


@pytest.mark.parametrize(
    "options",
    [
        {"min_delay": -1},
        {"min_delay": 9, "max_delay": 2},
        {"speech_threshold": 1},
        {"pause": "1"},
        {"timer_delay": -1},
    ],
)
def test_options_that_cannot_work_are_refused_by_name(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        TurnOptions(**options)
