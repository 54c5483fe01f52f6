import re

from voiceagents import (
    AgentCaptionEvent,
    AgentMessageEvent,
    AgentStateEvent,
    TurnMetricsEvent,
    UserCaptionEvent,
    UserStateEvent,
)
from voiceagents_plugins.microphone.status import Status


def shown(*events, width=80, level=0.0):
    status = Status(keys=True, half_duplex=False)
    for event in events:
        status.note(event)
    caption, bar = status.lines(width, level, muted=False)
    return caption, re.sub(r"\x1b\[[\d;]*m", "", bar)


def test_the_agents_caption_grows_until_its_speech_ends():
    words = AgentCaptionEvent("Good ", "host"), AgentCaptionEvent("day.", "host")
    assert shown(*words)[0] == "host: Good day."
    assert shown(*words, AgentMessageEvent("Good day.", "host", False))[0] == ""


def test_each_of_the_callers_captions_replaces_the_last():
    caption, bar = shown(UserStateEvent("speaking"), UserCaptionEvent("A"), UserCaptionEvent("Hi"))
    assert caption == "you: Hi" and "hearing you" in bar


def test_the_bar_has_the_level_the_state_and_the_last_latency():
    metrics = TurnMetricsEvent(712.4, 0, 0, 0, 0, 0, 0)
    _, bar = shown(metrics, AgentStateEvent("speaking", "host"), level=10 ** (-30 / 20))
    assert bar.split()[:4] == ["██████······", "speaking", "712", "ms"]


def test_a_narrow_terminal_gets_the_end_of_the_caption_and_the_start_of_the_bar():
    caption, bar = shown(UserCaptionEvent("東京" * 40 + "です"), width=30)
    assert caption == "you: …" + "京" + "東京" * 4 + "です"
    assert len(bar) < 30 and "listening" in bar
