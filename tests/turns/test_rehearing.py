"""A turn that is heard again with its next part keeps the words that it had."""

import pytest

from voiceagents import Agent, Transcript, UserMessageEvent
from voiceagents.testing import SimulatedSTT, Simulation, on_virtual_time
from voiceagents.turns.rehearing import loses_words


@pytest.mark.parametrize(
    ("earlier", "again", "after_pause", "lost"),
    [
        ("I would like to cancel my order", "a", False, True),
        ("Yes", "", False, True),
        ("Write to Olga dash Petrov at", "Write to Olga dash", False, True),
        ("Write to Olga dash Petrov at", "Write to Olga dash mail.net", True, True),
        ("Petrov at", "mail.net", True, True),
        ("Write to Olga", "Write to Olga.", True, True),
        ("请把它寄到北京市朝阳区建国路", "请把它寄到", False, True),
        ("I drink a casino", "I drink occasionally", False, False),
        ("I took some time at all", "I took some Tylenol and that did help", True, False),
        ("Thank you.", "No.", False, False),
        ("It is four one five", "It is 415-226", True, False),
        ("Uh, it is in the in the back", "It is in the back room", True, False),
        ("Olga dash Petrov at", "olga-petrov@mail.net", True, False),
        ("", "Hello", True, False),
    ],
)
def test_lost_words_are_told_from_a_better_reading(earlier, again, after_pause, lost):
    assert loses_words(earlier, again, gap=0.8 if after_pause else 0.1, speech=1.0) == lost


@pytest.mark.parametrize("kept", [slice(0, 1), slice(-1, None), slice(0, 0)])
@on_virtual_time
async def test_a_recogniser_that_skips_parts_of_a_long_turn_loses_none(kept):
    class Skipping(SimulatedSTT):
        async def transcribe(self, audio):
            parts = (await super().transcribe(audio)).text.split(", ")
            return Transcript(", ".join(parts[kept] if len(parts) > 1 else parts))

    parts = ["deliver to Olga,", "Petrov Street,", "building seventeen"]
    async with Simulation(Agent(), stt=Skipping(), llm=None) as call:
        for part in parts:
            await call.say(part)
            await call.pause(0.6)
        await call.until_done()
    assert [event.text for event in call.of(UserMessageEvent)] == [" ".join(parts)]
