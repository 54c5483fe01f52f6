import asyncio
import runpy

from tests.support.command import EXAMPLES
from tests.support.waiting import eventually
from voiceagents.testing import ScriptedLLM, SimulatedTTS


async def test_the_example_greets_through_the_speaker(pulse, capsys):
    example = runpy.run_path(str(EXAMPLES / "microphone.py"))
    example["app"].options.update(stt=None, llm=ScriptedLLM({}), tts=SimulatedTTS())
    async with pulse.recording() as played, asyncio.TaskGroup() as group:
        program = group.create_task(example["main"]())
        await eventually(lambda: "agent_message: Hello. Ask away." in capsys.readouterr().out)
        program.cancel()
    assert played().samples.any()
