"""A secret is looked for everywhere that a call leaves anything."""

import asyncio
import logging
import re
import sqlite3
from contextlib import asynccontextmanager, closing

import numpy as np
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.store import newest
from voiceagents import (
    Agent,
    AgentContext,
    AudioFrame,
    Keypad,
    SensitiveNumbers,
    Store,
    TextTransport,
    ToolCallEvent,
    ToolResult,
    VoiceApp,
    tracing,
)
from voiceagents.session.observer import Observer
from voiceagents.tasks import GetDigits
from voiceagents.testing import (
    ScriptedLLM,
    SimulatedContinuousSTT,
    SimulatedTTS,
    Simulation,
    call_tool,
    on_virtual_time,
)
from voiceagents.testing.models import sound, words_in

SAID = "4929 7381 6054 8273"
CARD = SAID.replace(" ", "")
TONE = 1234  # the level that stands for a key's sound


class TellingTTS(SimulatedTTS):
    """Its words can be read back from its sound."""

    async def synthesize(self, text):
        self.texts.append(text)
        yield AudioFrame(np.concatenate([sound(0.15, word) for word in text.split()]), 16_000)


class Snoop(Observer):
    def __init__(self):
        self.steps = []

    def decided(self, signal, now, commands):
        self.steps += [getattr(each, "text", "") for each in (signal, *commands)]


def model(request):
    if isinstance(request.chat[-1], ToolResult):
        return "That went through, thank you. Is there anything else?"
    return call_tool("pay") if "pay" in request.chat.last_user_text else "I see."


@pytest.fixture
def paying(tmp_path, caplog):
    """A call that has asked to pay. Leaving it searches all that it has left behind."""
    store = Store(f"sqlite:///{tmp_path}/store.db")

    @asynccontextmanager
    async def paying(
        then=lambda card: "Paid.", delay=0, agent=None, opening="", secret=True, **options
    ):
        async def pay(ctx: AgentContext):
            await asyncio.sleep(delay)
            ctx.userdata["card"] = await ctx.run_task(GetDigits(16, secret=secret))
            return then(ctx.userdata["card"])

        caplog.set_level(logging.DEBUG, "voiceagents")
        spans, provider, snoop, llm = (
            InMemorySpanExporter(),
            TracerProvider(),
            Snoop(),
            ScriptedLLM(model),
        )
        provider.add_span_processor(SimpleSpanProcessor(spans))
        observers = [
            store.recorder(audio=True),
            tracing(provider=provider, content=True),
            lambda _: snoop,
        ]
        agent, voice = Agent(tools=pay, **agent or {}), TellingTTS()
        async with Simulation(agent, llm=llm, tts=voice, observers=observers, **options) as call:
            call.voice, call.llm = voice, llm
            await call.say(f"I want to pay. {opening}")
            await (call.until(lambda: call.of(ToolCallEvent)) if delay else call.until_done())
            yield call
        _, audio = await newest(store)
        call.recorded = [words_in(AudioFrame(side, 16_000)) for side in audio.frame.samples.T]
        with closing(sqlite3.connect(tmp_path / "store.db")) as database:
            rows = [line for line in database.iterdump() if "X'" not in line]
        record, _ = await newest(store)
        places = {
            "llm": [request.messages() for request in llm.requests],
            "log": caplog.text,
            "events": call.events,
            "history": call.session.history.items,
            "spans": [span.to_json() for span in spans.get_finished_spans()],
            "steps": snoop.steps
            if secret and not opening
            else [],  # a guardrail does not hide these
            "record": [record, rows],
            "audio": call.recorded,
        }
        groups = [*SAID.split(), *(" ".join(group) for group in SAID.split()), CARD]
        leak = re.compile(rf"(?<![\w.-])(?:{'|'.join(groups)})(?![\w-])|seven three")
        assert not {
            place: found for place, held in places.items() if (found := leak.findall(str(held)))
        }
        assert not (audio.frame.samples == TONE).any()
        assert (opening or "I want to pay." in call.recorded[0]) and "pay" in str(places["spans"])

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(store.open())
        yield paying
        runner.run(store.aclose())


GUARDS = [
    {},
    {"input_guardrails": SensitiveNumbers(), "output_guardrails": SensitiveNumbers()},
    {f"{side}_guardrails": SensitiveNumbers(action="block") for side in ("input", "output")},
]


@pytest.mark.parametrize("guards", GUARDS)
@pytest.mark.parametrize("streams", [False, True])
@on_virtual_time
async def test_a_spoken_card_reaches_the_tool_and_the_callers_ear_and_nothing_else(
    paying, guards, streams
):
    async with paying(agent=guards, **{"stt": SimulatedContinuousSTT()} if streams else {}) as call:
        await call.say("4929 seven three eight one")
        await call.pause(2.5)
        await call.ask("6054 8274")
        await call.ask("No, the last four are 8273.")
        await call.ask("Yes.")
        await call.ask(f"So that was {SAID}, and the amount was fine.")
        await call.ask("I have 2 more things.")
    assert call.session.userdata == {"card": CARD}
    assert "I have 4 9 2 9, 7 3 8 1, 6 0 5 4, 8 2 7 3." in call.voice.texts
    assert ("assistant", "I have [hidden].") in call.transcript
    assert ("user", "I have 2 more things.") in call.transcript
    assert "I have 2 more things." in call.recorded[0]


@on_virtual_time
async def test_keys_and_their_tones_are_kept_out_too_even_those_that_come_late(paying):
    async def press(keys):
        for key in keys:
            call.send(AudioFrame(np.full(160, TONE, np.int16), 16_000))
            call.send(Keypad(key))
            await call.pause(0.2)

    async with paying() as call:
        await press(CARD)
        await call.until_done()
        await press("1")
        await call.until(lambda: call.session.userdata)
        await call.pause(0.6)
        await press("917")
        await call.until_done()
    assert call.session.userdata == {"card": CARD}
    assert call.transcript[-2] == ("user", "[hidden]")


@on_virtual_time
async def test_digits_that_begin_before_the_question_are_part_of_the_secret(paying):
    async with paying(delay=1.5) as call:
        await call.say(SAID, seconds_per_word=0.8)
        await call.until_done()
        await call.ask("Yes.")
    assert call.session.userdata == {"card": CARD}


@on_virtual_time
async def test_a_card_that_is_blurted_out_before_any_tool_is_for_the_guardrail_to_hide(paying):
    async with paying(agent=GUARDS[1], opening=f"My card is {SAID}.") as call:
        await call.ask(SAID)
        await call.ask("Yes.")
    assert call.session.userdata == {"card": CARD}


@on_virtual_time
async def test_a_task_that_is_not_secret_does_not_undo_what_the_guardrail_hides(paying):
    async with paying(agent=GUARDS[1], secret=False) as call:
        await call.ask(SAID)
        await call.ask("Yes.")
    assert call.session.userdata == {"card": CARD}


@pytest.mark.parametrize("ending", ["hang up", "handoff", "decline", "over the read-back"])
@on_virtual_time
async def test_nothing_gets_out_however_the_task_ends(paying, ending):
    async with paying() as call:
        if ending == "decline":
            await call.ask("It's 4929 7381, no, never mind.")
        elif ending == "over the read-back":
            await call.say(SAID)
            await call.until_speaking()
            await call.pause(1.5)
            await call.session.handoff(Agent(id="other"))
        else:
            await call.say("4929 7381")
        if ending == "handoff":
            call.session.handoff(Agent(id="other"))
            await call.ask("6054 8273")
    assert not call.session.userdata


@on_virtual_time
async def test_a_tool_that_returns_or_raises_the_secret_does_not_pass_it_on(paying):
    async with paying(lambda card: {"card": card, "left": 50}) as call:
        await call.ask(SAID)
        await call.ask("Yes.")
    assert call.llm.requests[-1].chat[-1].output == '{"card":"[hidden]","left":50}'
    async with paying(lambda card: {}[card]) as call:
        await call.ask(SAID)
        await call.ask("Yes.")
        assert "KeyError: '[hidden]'" in call.errors[0].message


@on_virtual_time
async def test_a_typed_secret_is_taken_with_no_read_back():
    async def on_enter(ctx):
        got.append(await ctx.run_task(GetDigits(4, secret=True)))

    got = []
    await VoiceApp(Agent(on_enter=on_enter), llm=None).run(TextTransport(["7381"]))
    assert got == ["7381"]


@on_virtual_time
async def test_a_card_that_is_read_out_after_a_question_has_ended_the_task_is_hidden(paying):
    async with paying() as call:
        await call.ask("Where do I find the number?")
        await call.ask("It's about order 58213.")
        await call.ask(f"Found it, {SAID}.")
    assert [text for role, text in call.transcript if role == "user"][-2:] == [
        "It's about order 58213.",
        "Found it, [hidden].",
    ]


@pytest.mark.parametrize("hook", ["on_enter", "on_close", "after_call"])
@on_virtual_time
async def test_a_hook_that_fails_on_the_secret_does_not_pass_it_on(hook, caplog):
    async def on_enter(ctx):
        got.append(await ctx.run_task(GetDigits(16, secret=True)))
        if hook == "on_enter":
            fail()

    def fail(*_):
        raise ValueError(f"{got[0]} was declined")

    got, events = [], []
    app = VoiceApp(Agent(on_enter=on_enter), llm=None, **{} if hook == "on_enter" else {hook: fail})
    await app.run(TextTransport([CARD]), on_event=events.append)
    assert "[hidden] was declined" in caplog.text
    assert CARD not in caplog.text + str(events)
