"""The filter that both LLM plugins share."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voiceagents_plugins._markup import (
    MARKERS,
    PLAIN_REPLIES_TO_FORGET,
    Habit,
    MarkupFilter,
    WrittenCall,
)

ANALYSIS = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
FINAL = "<|channel|>final<|message|>Yes.<|return|>"


def filtered(pieces, habit=None, answered=True, **options):
    markup = MarkupFilter(Habit() if habit is None else habit, **options)
    parts = [part for piece in pieces for part in markup.push(piece)]
    parts += markup.finish(answered=answered)
    calls = [part.text for part in parts if isinstance(part, WrittenCall)]
    return "".join(part for part in parts if isinstance(part, str)), calls


def learnt():
    (habit := Habit()).shown()
    return habit


@pytest.mark.parametrize(
    "written",
    [
        "<think>\nHm.\n</think>\n\nYes.",
        "<think>Hm.</think><response>Yes.</response>",
        "[THINK]Is [1] < 2?[/THINK]Yes.",
        "◁think▷Hm.◁/think▷Yes.",
        "<seed:think>Hm.</seed:think>Yes.",
        "<|channel>thought\nHm.<channel|>Yes.",
        "<unused94>thought\nHm.<unused95>Yes.",
        "<|START_THINKING|>Hm.<|END_THINKING|><|START_RESPONSE|>Yes.<|END_RESPONSE|>",
        "<|open|>think<|sep|>Hm.<|close|>think<|sep|><|open|>response<|sep|>Yes.",
        "Here is my thought process:\nHm.\nHere's my response:\nYes.",
        "analysisHm.assistantfinalYes.",
        ANALYSIS + FINAL,
        "<|start|>assistant" + ANALYSIS * 2 + FINAL,
        "<|channel|>analysis<|message|>Hm." + FINAL,
        FINAL,
    ],
)
def test_reasoning_and_its_markup_are_dropped(written):
    habit = Habit()
    assert filtered([written], habit) == filtered(written, habit) == ("Yes.", [])
    assert not habit


@pytest.mark.parametrize(
    "header", ["<|channel|>commentary to=functions.f", " to=functions.f<|channel|>commentary json"]
)
def test_a_harmony_message_for_a_tool_is_a_call_and_a_remark_before_it_is_spoken(header):
    call = header + "<|message|>{}<|call|>"
    remark = "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant"
    for before, spoken in (("", ""), (ANALYSIS + remark, "Wait.")):
        said, [written] = filtered(before + call)
        assert said == spoken and written.endswith("<|message|>{}")


@pytest.mark.parametrize(
    "text", ["Here is your table", "an analysis", "1 < 2 [sic] {a}", "<answer>4</answer>", "Hi"]
)
def test_ordinary_text_is_passed_on_at_once(text):
    assert MarkupFilter(Habit()).push(text) == [text]


@pytest.mark.parametrize(
    "text", ["Here", "a", "analysis is done.", "Here's my thought process: no."]
)
def test_words_that_only_begin_like_markup_are_spoken(text):
    assert filtered(text) == (text, [])


@pytest.mark.parametrize(
    "ending",
    ["</think>Yes.", "[/THINK]Yes.", "<channel|>Yes.", "<|end|><|start|>assistant" + FINAL],
)
def test_a_model_that_has_reasoned_with_no_opening_tag_is_not_heard_to_again(ending):
    filtered("Hm." + ending, habit := Habit())
    assert filtered("They want a <tool_call>." + ending, habit) == ("Yes.", [])
    assert filtered("Just yes.", habit) == ("Just yes.", [])
    assert filtered("They want", habit, answered=False) == ("", [])
    assert filtered("They want f.<tool_call>{}</tool_call>", habit) == ("", ["<tool_call>{}"])


def test_the_habit_wears_off_in_a_model_that_wrote_a_closing_tag_only_once():
    filtered("You said </think>.", habit := Habit())
    for _ in range(PLAIN_REPLIES_TO_FORGET):
        assert habit and filtered("Yes.", habit) == ("Yes.", [])
    assert MarkupFilter(habit).push("Yes") == ["Yes"]


WORDS = ["Hi", " ", "<", "{", '"name"', "analysis", "final", "assistant", "to=functions.", "\ud83d"]
WORDS += ["\ude00", "<answer>", "Here is my thought process:", "Here is my response:", "<|"]
PARTS = st.lists(st.sampled_from(WORDS) | st.sampled_from(MARKERS), max_size=8).map("".join)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(PARTS, st.sampled_from([Habit, learnt]), st.integers(1, 7), st.booleans())
def test_the_result_does_not_depend_on_how_the_stream_is_split(written, habit, size, answered):
    pieces = [written[start : start + size] for start in range(0, len(written), size)]
    options = {"answered": answered, "call": '{"name"'}
    assert filtered(pieces, habit(), **options) == filtered([written], habit(), **options)
