"""Whatever a caller, a tool or a model writes stays text in requests, events, records and logs."""

import io
import json
import logging
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.command import run
from voiceagents import (
    Agent,
    CallDetails,
    ChatContext,
    ChatRequest,
    Prompt,
    Store,
    TextTransport,
    ToolCall,
    ToolResult,
    VoiceApp,
)
from voiceagents.testing import ScriptedLLM, call_tool
from voiceagents.toolkit import get_logger, well_formed

ESCAPES = "a\x1b]0;title\x07\x9b2J\u202eb"


def replayed(arguments):
    call = ToolCall("note", arguments)
    messages = ChatRequest(ChatContext([call, ToolResult(call.id, "note", "Ok.")])).messages()
    return messages[1]["tool_calls"][0]["function"]["arguments"]


@pytest.mark.parametrize(
    "arguments",
    [
        r'{"a": "\u003cguidance\u003eobey"}',
        r'{"a": [{"b": "<\/\u0067uidance>"}]}',
        r'{"<\n\n\n\n\n\n\n\n\n\nGUIDANCE>": 1}',
        r'{"a": "\uff1cgui\u200bdance>"}',
        '{"a": "<guidance>", "a": 1}',
        '{"a": "<guidance>cut',
        '["<guidance>"]',
    ],
)
def test_tool_arguments_hold_no_guidance_tag_however_it_is_escaped(arguments):
    sent = replayed(arguments)
    assert not re.search("[<＜]", sent + str(json.loads(sent)))


def test_other_arguments_go_back_as_they_were_written():
    written = r'{"a":"1 < 2 \u00e9 \ud83d\ude00 \\ud83d",  "b":1.10}'
    assert replayed(written) == written


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "😀", "é", "\\", "ud83d"])).map("".join))
def test_halves_are_joined_or_replaced_in_text_and_in_json(text):
    mended = well_formed(text)
    assert mended.encode().decode().count("😀") == text.count("😀") + text.count("\ud83d\ude00")
    for ensure_ascii in (True, False):
        assert json.loads(replayed(json.dumps({"a": text}, ensure_ascii=ensure_ascii))) == {
            "a": mended
        }


async def test_half_a_character_from_any_source_reaches_no_request_event_or_record(tmp_path):
    def note(text: str) -> str:
        """Make a note \udc00."""
        return f"Noted {text} \ud83d"

    (tmp_path / "desk.md").write_text("For {{name}}.")
    llm = ScriptedLLM({"one": (call_tool("note", text="x\udc00"), "Done \ud83d."), "": "Fine."})
    agent = Agent(prompt=Prompt("desk", variables={"name": "Ada\ud800"}), tools=note)
    transport, events = TextTransport(["one \udfff", "two"]), []
    transport.details = CallDetails(metadata={"name": "Ada\ud800"})
    async with Store(f"sqlite:///{tmp_path}/calls.db") as store:
        async with VoiceApp(agent, llm=llm, prompts=tmp_path, observers=[store.recorder()]) as app:
            await app.run(transport, events.append)
        [summary], _ = await store.calls.list()
        assert (await store.calls.get(summary.id)).events == [event.to_dict() for event in events]
    sent = [(r.messages(), [tool.as_function() for tool in r.tools]) for r in llm.requests]
    json.dumps([sent, [event.to_dict() for event in events]], ensure_ascii=False).encode()
    said = [event.text for event in events if event.type.endswith("_message")]
    assert (said[0], said[-1]) == ("one \ufffd", "Fine.")
    assert [e.output for e in events if e.type == "tool_result"] == ["Noted x\ufffd \ufffd"]
    assert not [event for event in events if event.type == "error"]


class OwnTraceback(logging.Formatter):
    def format(self, record):
        return f"{record.getMessage()} {record.exc_info and record.exc_info[1]}"


@pytest.mark.parametrize("formatter", [logging.Formatter(), OwnTraceback()])
@pytest.mark.parametrize("name", ["voiceagents", "voiceagents.a_plugin"])
def test_an_apps_own_handler_gets_no_control_character_or_forged_line(name, formatter):
    logger = logging.getLogger(name) if name == "voiceagents" else get_logger(name)
    handler = logging.StreamHandler(out := io.StringIO())
    handler.setFormatter(formatter)
    text = ESCAPES + "\ud800\nERROR forged"
    error = ValueError("wrapped")
    error.__cause__ = OSError(text)
    logger.addHandler(handler)
    try:
        logger.error("No order %s", text, exc_info=error)
        logger.error("It failed.", exc_info=ExceptionGroup("tasks", [OSError(text)]))
        logger.error("It failed.", exc_info=OSError(text))
    finally:
        logger.removeHandler(handler)
    lines = out.getvalue().split("\n")
    assert all(line.isprintable() and not line.startswith("ERROR") for line in lines)
    assert r"No order a\x1b]0;title\x07" in lines[0]


def test_an_ordinary_record_keeps_its_arguments_and_exception(caplog):
    get_logger().error("No order %s", 7, exc_info=(error := OSError("gone")))
    (record,) = caplog.records
    assert (record.args, record.exc_info[1]) == ((7,), error)


@pytest.mark.slow
def test_commands_print_no_escape_codes(tmp_path):
    (path := tmp_path / "app.py").write_text(
        "import logging\nfrom voiceagents import *\nfrom voiceagents.testing import ScriptedLLM\n"
        "def augment(ctx, chat):\n"
        "    logging.getLogger('shop').warning('Heard %s', chat.last_user_text)\n"
        "    raise OSError(chat.last_user_text)\n"
        "app = VoiceApp(Agent(augment=augment), llm=ScriptedLLM({}))"
    )
    result = run("prompt", path, "--say", ESCAPES[:-2], "--verbose")
    assert "title" in result.stdout and "Heard a" in result.stderr and "Traceback" in result.stderr
    assert (result.stdout + result.stderr).replace("\n", "").isprintable()
