"""Whatever a server streams, the parser gives output or a `ModelError`, however it is cut."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from voiceagents import (
    ChatContext,
    ChatRequest,
    ModelError,
    Progress,
    TokenUsage,
    ToolCall,
    Truncated,
)
from voiceagents_plugins._markup import Habit
from voiceagents_plugins.openai.address import Address
from voiceagents_plugins.openai.reply import Reply

TEXT = st.sampled_from(
    ["", "Hi", "é", "<think>", "</think>", "<tool", "_call>", "{", '{"a":1}', "stop", "length"]
)
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | TEXT,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text"]), inner)
    ),
    max_leaves=3,
)


def shaped(**fields):
    """An object with some of these fields, any of which may hold junk."""
    return st.fixed_dictionaries({}, optional={k: st.one_of(v, v, JUNK) for k, v in fields.items()})


CALL = shaped(index=st.integers(0, 1), id=TEXT, function=shaped(name=TEXT, arguments=TEXT))
DELTA = shaped(content=TEXT, reasoning=TEXT, tool_calls=st.lists(CALL, max_size=2))
CHUNK = shaped(
    choices=st.lists(shaped(delta=DELTA, finish_reason=TEXT), min_size=1, max_size=1),
    usage=shaped(prompt_tokens=st.integers(0, 9)),
)
EVENT = CHUNK.map(
    lambda chunk: b"data: " + json.dumps(chunk, ensure_ascii=False).encode() + b"\n\n"
)


def parse(pieces):
    reply = Reply(
        ChatRequest(ChatContext()), Address.resolve("http://127.0.0.1:1/v1", None), Habit()
    )
    try:
        outputs = [output for piece in pieces if not reply.done for output in reply.push(piece)]
        outputs += reply.finish()
    except ModelError:
        return None
    for output in outputs:
        assert isinstance(output, str | Progress | ToolCall | TokenUsage | Truncated)
        if isinstance(output, ToolCall):
            assert {type(output.name), type(output.arguments), type(output.id)} == {str}
        if isinstance(output, TokenUsage):
            assert isinstance(output.input_tokens, int)
    return [(o.name, o.arguments) if isinstance(o, ToolCall) else o for o in outputs]


@settings(max_examples=500, derandomize=True, deadline=None)
@given(
    st.lists(st.one_of(EVENT, EVENT, EVENT, st.binary(max_size=8)), max_size=5), st.integers(1, 9)
)
def test_any_stream_parses_or_fails_clearly_wherever_it_is_cut(events, size):
    body = b"".join(events) + b"data: [DONE]\n\n"
    cut = [body[start : start + size] for start in range(0, len(body), size)]
    assert parse([*cut, b""]) == parse([body, b""])
