"""Reading what a model was asked."""

import re

from voiceagents import ToolResult
from voiceagents.agents.prompts import RULES


def system(request):
    return request.messages()[0]["content"]


def persona(request):
    """The prompt without the layers that every agent gets."""
    return re.sub(r"Today is .*\.\n*", "", system(request).removeprefix(RULES)).strip()


def results(chat):
    return [item for item in chat if isinstance(item, ToolResult)]


def assert_paired(request):
    """Each call is followed at once by exactly one result, as strict servers demand."""
    owed = []
    for message in request.messages():
        if message["role"] == "tool":
            assert message["tool_call_id"] == owed.pop(0)
        else:
            assert not owed
            owed = [call["id"] for call in message.get("tool_calls", [])]
    assert not owed
