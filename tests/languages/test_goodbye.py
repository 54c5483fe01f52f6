"""The goodbye after `end_call` is asked for in the call's language."""

import pytest

from voiceagents import Agent, end_call
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time


@pytest.mark.parametrize(
    ("language", "ending"),
    [
        (None, "goodbye."),
        ("es", "in Spanish."),
        ("pt-BR", "in Portuguese."),
        ("auto", "in the caller's language."),
    ],
)
@on_virtual_time
async def test_the_last_thing_that_the_model_reads_names_the_language(language, ending):
    llm = ScriptedLLM({"": (call_tool("end_call"), "Chao.")})
    async with Simulation(Agent(tools=end_call), llm=llm, language=language) as call:
        call.send("Nada más.")
        await call.until_done()
    assert llm.requests[-1].chat[-1].output.endswith(ending)
