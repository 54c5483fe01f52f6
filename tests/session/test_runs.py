"""Runs without audio, structured output, and delegates."""

import asyncio
import json
import subprocess
import sys
from dataclasses import dataclass

import pydantic
import pytest

from tests.support.chat import persona, system
from tests.support.command import environment
from tests.support.openai_server import OpenAIServer, says
from voiceagents import (
    LLM,
    Agent,
    ChildEvent,
    ConfigError,
    Delegate,
    FillerEvent,
    Guardrail,
    Limits,
    ModelError,
    Observer,
    OutputEvent,
    PromptConfig,
    SensitiveNumbers,
    Skill,
    StopResponse,
    TokenUsage,
    ToolResultEvent,
    TurnMetricsEvent,
    Usage,
    Verdict,
    VoiceApp,
    handoff,
    tool,
)
from voiceagents.server.disclosure import PUBLIC
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time


class Ticket(pydantic.BaseModel):
    urgency: int
    reply: str


@dataclass
class Node:
    below: list["Node"]


class Counted(LLM):
    """Each answer costs 10 tokens in and 1 out."""

    def __init__(self, *steps, **options):
        self.script = ScriptedLLM({"": steps}, **options)

    async def generate(self, request):
        async for output in self.script.generate(request):
            yield output
        yield TokenUsage(10, 1)


@on_virtual_time
async def test_a_run_gives_the_last_text_with_usage_and_no_greeting_or_filler():
    async def slow():
        await asyncio.sleep(20)

    other = Agent(id="other", greeting="Hello.", tools=slow)
    llm = Counted(call_tool("go"), ["Let me see.", call_tool("slow")], [6.0, "One.\n\nTwo."])
    app = VoiceApp(Agent(greeting="Hi.", tools=handoff(other, name="go")), llm=llm)
    result = await app.agent.run("hello", session=(session := app.session()))
    assert (result.output, str(result), result.agent) == ("One.\n\nTwo.",) * 2 + ("other",)
    assert result.usage == Usage(3, 0, 30, 3)
    assert result.usage.total_tokens == 33
    assert not {"filler", "error"} & {event.type async for event in session.events()}
    assert len(session.history.messages) == 3


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (Ticket, '{"urgency": 2, "reply": "Hi"}', Ticket(urgency=2, reply="Hi")),
        (
            Ticket,
            'Here:\n```json\n{"urgency": 2, "reply": "Hi"}\n```',
            Ticket(urgency=2, reply="Hi"),
        ),
        (Node, '{"below": [{"below": []}]}', Node([Node([])])),
        (list[int], "```\n[1, 2]\n```", [1, 2]),
        (int | None, "null", None),
        (str, "Plain.", "Plain."),
    ],
)
@on_virtual_time
async def test_a_run_validates_its_output_type(kind, text, value):
    llm = ScriptedLLM({"": text})
    assert (await Agent(output_type=kind, llm=llm).run("hello")).output == value
    assert ("JSON" in system(llm.requests[0])) == (kind is not str)


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        ('{"urgency": "high"}', ModelError, "urgency: Input should be a valid integer"),
        (["Half", OSError("down")], OSError, "down"),
        ([600.0], ModelError, "No output for 12 s"),
        ("", ModelError, "no words"),
    ],
)
@on_virtual_time
async def test_a_run_that_fails_raises_and_does_not_apologise(step, error, message):
    with pytest.raises(error, match=message):
        await Agent(output_type=Ticket).run("hello", llm=ScriptedLLM({"": step}))


@pytest.mark.slow
def test_a_bare_run_sends_its_schema_and_leaves_nothing_open():
    program = """
import asyncio, dataclasses, voiceagents
Count = dataclasses.make_dataclass("Count", [("n", int)])
print(asyncio.run(voiceagents.Agent(llm="openai", output_type=Count).run("hi")).output.n)
"""
    with OpenAIServer() as server:
        server.chat.append(says('{"n"', ": 3}"))
        done = subprocess.run(
            [sys.executable, "-W", "always::ResourceWarning", "-c", program],
            capture_output=True,
            text=True,
            env=environment(**server.env),
        )
        schema = server.bodies()[0]["response_format"]["json_schema"]["schema"]
    assert (done.stdout, done.stderr, schema["required"]) == ("3\n", "", ["n"])


@on_virtual_time
async def test_in_a_call_only_the_named_field_is_spoken_and_it_streams():
    steps = [
        '{"reply": "Caf\\u00e9 \\"Roma\\" is open, ',
        1.0,
        'until six.", ',
        1.0,
        '"urgency": 1}',
    ]
    llm, results = ScriptedLLM({"": steps}), []
    agent = Agent(
        output_type=Ticket, spoken_field="reply", on_after_run=lambda c, r: results.append(r)
    )
    async with Simulation(agent, llm=llm) as call:
        await call.ask("hello")
    reply = 'Café "Roma" is open, until six.'
    assert call.transcript[-1] == ("assistant", reply)
    assert call.of(TurnMetricsEvent)[0].latency_ms < 1000
    assert results[0].output == Ticket(urgency=1, reply=reply)
    assert call.of(OutputEvent)[0].output == {"urgency": 1, "reply": reply}
    assert list(llm.requests[0].output_schema["properties"]) == ["reply", "urgency"]


@pytest.mark.parametrize(
    ("text", "heard"), [("Just words.", "Just words."), ('{"urgency": 1}', Agent.apology)]
)
@on_virtual_time
async def test_an_answer_that_is_not_the_type_is_reported_and_leaves_no_silence(text, heard):
    agent = Agent(output_type=Ticket, spoken_field="reply")
    async with Simulation(agent, llm=ScriptedLLM({"": text})) as call:
        await call.ask("hello")
        assert len(call.errors) == 1 and not call.of(OutputEvent)
    assert call.transcript[-1] == ("assistant", heard)


@on_virtual_time
async def test_guardrails_cover_the_structured_output_too():
    agent = Agent(output_type=Ticket, spoken_field="reply", output_guardrails=SensitiveNumbers())
    llm = ScriptedLLM({"": '{"reply": "It is 4111 1111 1111 1111", "urgency": 1}'})
    async with Simulation(agent, llm=llm) as call:
        await call.ask("hello")
    assert call.of(OutputEvent)[0].output["reply"] == "It is [card number]"
    assert "4111" not in str(call.events)


@pytest.mark.parametrize("field", ["", "urgency"])
async def test_a_call_needs_a_text_field_to_speak(field):
    app = VoiceApp(Agent(output_type=Ticket, spoken_field=field), llm=None, stt=None, tts=None)
    with pytest.raises(ConfigError, match="spoken_field"):
        await app.load()


@on_virtual_time
async def test_the_run_hooks_fire_once_around_each_run_and_reply_and_never_for_a_draft():
    log = []
    agent = Agent(
        llm=Counted(call_tool("note"), "One two three four five six seven."),
        tools=tool(lambda: log.append("tool"), name="note"),
        on_before_run=lambda ctx: log.append("before"),
        on_after_run=lambda ctx, r: log.append((r.interrupted, r.usage.input_tokens)),
    )
    await agent.run("hello")
    async with Simulation(agent) as call:
        await call.say("well,")
        await call.pause(0.2)
        await call.say("hello")
        await call.until_speaking()
        await call.ask("again")
    assert log == [x for cut in (False, True, False) for x in ("before", "tool", (cut, 20))]


@pytest.mark.parametrize("error", [StopResponse(), PermissionError("not allowed")])
@on_virtual_time
async def test_a_before_hook_that_raises_stops_the_reply(error):
    def refuse(ctx):
        raise error

    agent, failed = Agent(on_before_run=refuse), isinstance(error, PermissionError)
    with pytest.raises(PermissionError if failed else ModelError):
        await agent.run("hello", llm=ScriptedLLM({}))
    async with Simulation(agent, llm=ScriptedLLM(lambda request: "Secret.")) as call:
        await call.ask("hello")
        assert len(call.errors) == failed
    assert call.transcript[1:] == [("assistant", Agent.apology)] * failed


@on_virtual_time
async def test_delegates_run_silently_in_child_sessions_and_their_usage_adds_up():
    async def lint(ctx):
        await asyncio.sleep(2)
        ctx.say("Nobody hears this.")
        ctx.userdata["seen"] = ctx.variables["shop"], ctx.call.id

    class Counter(Observer):
        def requested(self, request):
            requests.append((request.agent, request.tokens.input_tokens))

    class Worker(Agent):
        id, description, instructions, greeting = "worker", "Lints.", "Work.", "Hello."
        tools, llm = lint, Counted(call_tool("lint"), '{"urgency": 0, "reply": "Clean"}')
        output_type = Ticket

    requests = []
    lead_llm = Counted(call_tool("worker", task="lint it"), "It is clean.")
    lead = Agent(name="tech lead", description="Leads.", delegates=[Worker], llm=lead_llm)
    llm = Counted(call_tool("tech_lead", task="check"), "All good.")
    options = {"variables": {"shop": "Acme"}, "observers": [lambda session: Counter()]}
    config = PromptConfig(append="In French.", persona="Mira.")
    async with Simulation(
        Agent(id="pm", delegates=[lead]), llm=llm, prompt=config, **options
    ) as call:
        await call.ask("is it ready")

    assert call.transcript == [("user", "is it ready"), ("assistant", "All good.")]
    assert call.of(ToolResultEvent)[0].output == "It is clean." and call.of(FillerEvent)
    assert json.loads(lead_llm.script.requests[1].chat[-1].output)["reply"] == "Clean"
    (spec,) = llm.script.requests[0].tools
    assert (spec.description, list(spec.parameters["properties"])) == ("Leads.", ["task"])
    first = Worker.llm.script.requests[0]
    assert persona(first).startswith("Work.") and "French" not in system(first)
    assert "to speech" not in system(first) and len(first.chat) == 2
    assert call.session.usage == Usage(6, 0, 60, 6)
    assert len(requests) == 6 and requests.count(("worker", 10)) == 2
    parents = {(e.agent, e.session_id): e.parent_id for e in call.of(ChildEvent)}
    (_, lead_id), (_, worker_id) = parents
    assert list(parents.values()) == [call.session.transport.details.id, lead_id]
    assert call.session.userdata["seen"] == ("Acme", worker_id)
    assert json.loads(call.of(ChildEvent)[-1].to_json())["event"]["type"] == "closed"
    assert not {"child", "approval_request", "output", "guardrail"} & PUBLIC.keys()


@pytest.mark.parametrize(
    ("options", "output"),
    [
        ({"llm": ScriptedLLM({"": OSError("secret")})}, "The tool failed"),
        ({"llm": ScriptedLLM({"": [9.0]})}, "Timed out after 5 s"),
        ({"input_guardrails": lambda text: Verdict.block()}, "not allowed"),
    ],
)
@on_virtual_time
async def test_a_delegate_that_fails_is_an_error_result_and_the_caller_is_answered(options, output):
    child = Delegate(Agent(id="child", description="Helps.", **options), timeout=5)
    llm = ScriptedLLM({"": (call_tool("child", task="help"), "It did not work.")})
    async with Simulation(Agent(tools=child), llm=llm) as call:
        await call.ask("go")
        assert len(call.errors) == ("failed" in output)
    assert output in call.of(ToolResultEvent)[0].output
    assert call.transcript[-1] == ("assistant", "It did not work.")


@on_virtual_time
async def test_a_hang_up_ends_a_delegate_and_it_starts_no_more_tools():
    ran, llm = [], ScriptedLLM({"": ([3.0, call_tool("act")], [60.0])})
    child = Agent(
        id="child", description="Acts.", llm=llm, tools=tool(lambda: ran.append(1), name="act")
    )
    parent = Agent(delegates=[child], llm=ScriptedLLM({"": call_tool("child", task="go")}))
    before = asyncio.all_tasks()
    async with Simulation(parent) as call:
        await call.say("go")
        await call.pause(2)
    assert not ran and llm.open_streams == 0 and asyncio.all_tasks() == before
    assert call.events[-1].usage.llm_requests == 2


@pytest.mark.parametrize(("seconds", "finished"), [(6, True), (39.8, True), (90, False)])
@on_virtual_time
async def test_delegates_at_any_depth_finish_their_writes_after_a_hang_up(seconds, finished):
    done = []

    async def save():
        done.append(await asyncio.sleep(seconds))

    agent = Agent(id="a", description="A.", tools=save, llm=ScriptedLLM({"": call_tool("save")}))
    for name in "bcd":
        llm = ScriptedLLM({"": call_tool(agent.id, task="go")})
        agent = Agent(id=name, description="B.", delegates=[agent], llm=llm)
    async with Simulation(agent) as call:
        await call.say("go")
        await call.pause(3)
        await call.hang_up()
        assert [error.source for error in call.errors] == ([] if finished else ["tool:save"])
    assert call.now < min(seconds, 40) + 3 and bool(done) == finished
    assert call.session.usage.llm_requests == 4


async def test_a_schema_in_place_of_a_type_is_refused_with_the_cure():
    with pytest.raises(ConfigError, match="Give a pydantic model"):
        await Agent(output_type={"type": "object"}).run("go", llm=None)


async def test_a_circle_a_long_chain_and_a_missing_description_are_refused_at_load():
    async def load(agent, **options):
        await VoiceApp(agent, llm=ScriptedLLM({}), **options).load(hears=False, speaks=False)

    a, b, c = (Agent(id=name, description="Helps.") for name in "abc")
    a.delegates, b.delegates = [b, c], [c]
    await load(a)
    with pytest.raises(ConfigError, match="over 1 deep: a -> b -> c"):
        await load(a, limits=Limits(delegation=1))
    c.delegates = [a]
    with pytest.raises(ConfigError, match="circle: a -> b -> c -> a"):
        await load(a)
    with pytest.raises(ConfigError, match="'mute' has no description"):
        await load(Agent(delegates=[Agent(id="mute")]))


@on_virtual_time
async def test_a_run_inside_a_guardrail_does_not_wait_for_the_drafts_gate():
    judge = Agent(llm=ScriptedLLM({"": "ok", "Secret": "bad"}, delay=0))

    async def judged(text):
        return Verdict.block() if (await judge.run(text)).output == "bad" else None

    llm = ScriptedLLM({"": "Secret."})
    async with Simulation(
        Agent(input_guardrails=judged, output_guardrails=judged), llm=llm
    ) as call:
        await call.say("well,")
        await call.until_done()
    assert call.transcript == [("user", "well,"), ("assistant", Agent.refusal)]


@on_virtual_time
async def test_a_delegate_keeps_a_skill_that_its_constructor_adds():
    class Child(Agent):
        id, description, llm = "child", "Helps.", ScriptedLLM({"": "It is 4111 1111 1111 1111"})

        def __init__(self):
            self.add_skill(Skill("careful", output_guardrails=SensitiveNumbers()))

    llm = ScriptedLLM({"": (call_tool("child", task="help"), "Done.")})
    async with Simulation(Agent(delegates=[Child]), llm=llm) as call:
        await call.ask("go")
    assert call.of(ToolResultEvent)[0].output == "It is [card number]"


def test_bare_runs_share_a_guardrails_connection_until_the_loop_ends():
    class Remote(Guardrail):
        async def load(self):
            log.append("load")

        async def aclose(self):
            log.append("close")

    async def twice():
        for _ in range(2):
            await agent.run("hello", llm=ScriptedLLM({"": "Fine."}, delay=0))

    log = []
    agent = Agent(input_guardrails=Remote(lambda text: log.append(text)))
    asyncio.run(twice())
    assert log == ["load", "hello", "hello", "close"]
