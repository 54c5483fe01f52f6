"""Whatever a server streams, the parser gives output or a `ModelError`, however it is cut."""

import json

import pytest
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
from voiceagents_plugins.openai.apis import completions, messages, responses
from voiceagents_plugins.openai.prompt import Prompt
from voiceagents_plugins.openai.settings import Settings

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
DELTA = shaped(
    content=TEXT,
    reasoning=TEXT,
    reasoning_details=st.lists(shaped(type=TEXT, text=TEXT), max_size=2),
    tool_calls=st.lists(CALL, max_size=2),
)
CHUNK = shaped(
    choices=st.lists(shaped(delta=DELTA, finish_reason=TEXT), min_size=1, max_size=1),
    usage=shaped(prompt_tokens=st.integers(0, 9)),
)


def typed(kinds, **fields):
    return st.builds(dict.__or__, shaped(**fields), st.sampled_from([{"type": k} for k in kinds]))


USAGE = shaped(input_tokens=st.integers(0, 9), output_tokens=st.integers(0, 9))
PIECES = {"id": TEXT, "call_id": TEXT, "name": TEXT, "text": TEXT, "partial_json": TEXT}
MESSAGE_EVENT = typed(
    ["content_block_start", "content_block_delta", "message_delta", "message_stop"],
    index=st.integers(0, 1),
    content_block=typed(["text", "tool_use", "thinking"], **PIECES),
    delta=typed(["text_delta", "input_json_delta", "thinking_delta"], **PIECES),
    usage=USAGE,
)
RESPONSE_EVENT = typed(
    ["output_text.delta", "output_item.added", "function_call_arguments.delta", "completed"],
    delta=TEXT,
    item=typed(["message", "function_call", "reasoning"], **PIECES),
    response=shaped(usage=USAGE),
)


def parse(api, pieces):
    address = Address.resolve("http://127.0.0.1:1/v1", None)
    prompt = Prompt(ChatRequest(ChatContext()), Settings.first("m", address, None), address)
    reply = api.Events(prompt, address, Habit())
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


@pytest.mark.parametrize(
    ("api", "chunks"),
    [(completions, CHUNK), (messages, MESSAGE_EVENT), (responses, RESPONSE_EVENT)],
    ids=["completions", "messages", "responses"],
)
@settings(max_examples=250, derandomize=True, deadline=None)
@given(data=st.data(), size=st.integers(1, 9))
def test_any_stream_parses_or_fails_clearly_wherever_it_is_cut(api, chunks, data, size):
    event = chunks.map(lambda chunk: f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode())
    events = data.draw(st.lists(st.one_of(event, event, event, st.binary(max_size=8)), max_size=5))
    body = b"".join(events) + b"data: [DONE]\n\n"
    cut = [body[start : start + size] for start in range(0, len(body), size)]
    assert parse(api, [*cut, b""]) == parse(api, [body, b""])
