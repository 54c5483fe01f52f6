"""The scripted model keeps the rules that the vendors keep."""

import re

import numpy as np
import pytest

from voiceagents import AudioFrame, ToolResult
from voiceagents.testing import ScriptedRealtime, call_tool, check_realtime, on_virtual_time
from voiceagents.testing.models import sound

QUESTION = AudioFrame(np.concatenate([sound(0.8, "say"), sound(0.8, "cheese")]), 16_000)


def respond(request):
    if isinstance(last := request.chat[-1], ToolResult):
        return last.output
    if request.tools:
        return call_tool("get_weather", city="Oslo")
    names = re.findall(r"name is (\w+)", " ".join(m.text for m in request.chat.messages))
    return f"You are {' or '.join(names)}." if "my name" in last.text else f"{last.text}."


@pytest.mark.parametrize("edits", [True, False])
@on_virtual_time
async def test_it_conforms(edits):
    await check_realtime(ScriptedRealtime(respond, edits=edits), QUESTION, "cheese")


@on_virtual_time
async def test_the_check_names_the_rule_that_a_deaf_model_breaks():
    with pytest.raises(AssertionError, match="it answers sound that comes while the caller"):
        await check_realtime(ScriptedRealtime(respond), QUESTION, "biscuits")
