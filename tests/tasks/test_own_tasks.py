"""What every task has, a user's own included."""

import asyncio

import pytest

from tests.support.chat import system
from voiceagents import Agent, AgentContext, AgentTask, IdleEvent, StopResponse, ToolResult
from voiceagents.agents.exits import TaskAbandoned
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time


def lending(task, **options):
    async def on_enter(ctx: AgentContext):
        try:
            ctx.userdata["got"] = await ctx.run_task(task)
        except TaskAbandoned as left:
            ctx.userdata["got"] = left.reason
        ctx.say("Done.")

    return Agent(on_enter=on_enter, **options)


def stubborn():
    """As a small model may be: it only ever asks again."""
    return ScriptedLLM(lambda request: "How old are you?")


async def outcome(task, turns, llm=None):
    async with Simulation(lending(task), llm=llm or stubborn()) as call:
        await call.until_done()
        for words in turns:
            assert not call.session.userdata
            await call.ask(words)
        got = call.session.userdata.get("got")
        assert not got or call.transcript[-2:] == [("user", turns[-1]), ("assistant", "Done.")]
        if not got:
            await call.hang_up()
    return got


@on_virtual_time
async def test_one_task_has_in_each_call_the_persona_and_settings_of_that_calls_parent():
    task = AgentTask[int](instructions="Get an age.", top_p=0.5)

    async def call_with(name, temperature):
        llm = ScriptedLLM({"": "Age?", "what": RuntimeError("down")})
        parent = lending(
            task,
            instructions=f"You are {name}.",
            temperature=temperature,
            top_p=0.9,
            apology=f"{name} is sorry.",
            transcript_transforms=[str.upper],
        )
        async with Simulation(parent, llm=llm) as call:
            await call.until_done()
            await call.ask("what")
            assert call.errors
        request = llm.requests[0]
        assert system(request).index(f"You are {name}.") < system(request).index("Get an age.")
        assert (request.temperature, request.top_p) == (temperature, 0.5)
        assert [text for _, text in call.transcript][:3] == ["AGE?", "what", f"{name} is sorry."]

    await asyncio.gather(call_with("Ada", 0.1), call_with("Bo", 0.7))
    assert (task.temperature, task.apology) == (None, Agent.apology)


@on_virtual_time
async def test_a_task_speaks_through_its_parents_node_and_a_mixins_setting_is_its_own():
    class Polite(Agent):
        max_tokens = 7

    class Age(AgentTask[int], Polite):
        pass

    async def tts_node(ctx, text):
        voiced.append(ctx.agent.id)
        async for frame in Agent().tts_node(ctx, text):
            yield frame

    voiced, llm = [], stubborn()
    parent = lending(Age(), tts_node=tts_node, max_tokens=99, on_idle=lambda ctx, n: ctx.say("Hi?"))
    async with Simulation(parent, llm=llm) as call:
        await call.until(lambda: call.of(IdleEvent))
        await call.pause(2)
    assert voiced[:2] == ["task", "task"] and llm.requests[0].max_tokens == 7


@pytest.mark.parametrize(
    ("turns", "reason"),
    [
        (["Oh, never mind."], "gave_up"),
        (["I want to speak to a human, please."], "other_request"),
        (["I'd rather not say.", "No, I don't want to tell you."], "declined"),
        (["Banana."] * 3, "gave_up"),
        (["I'd rather not say.", "Cancel.", "I need to talk to someone about my knee."], None),
    ],
)
@on_virtual_time
async def test_the_caller_gets_out_whatever_the_model_does(turns, reason):
    assert await outcome(AgentTask[int](), turns) == reason


@on_virtual_time
async def test_a_task_that_a_tool_runs_is_told_its_job_where_the_result_will_be():
    async def ask(ctx: AgentContext):
        await ctx.run_task(AgentTask[int](instructions="Get an age."))

    llm = ScriptedLLM({"": (call_tool("ask"), "Age?")})
    async with Simulation(Agent(tools=ask), llm=llm) as call:
        await call.ask("Hello.")
    assert llm.requests[-1].chat[-1].output.endswith("question. Get an age.")


@on_virtual_time
async def test_a_long_interview_goes_on_unless_it_is_given_a_limit():
    turns = [f"Banana {n}." for n in range(25)]
    assert await outcome(AgentTask[int](), turns) is None
    assert await outcome(AgentTask[int](max_turns=4), turns[:5]) == "gave_up"


@on_virtual_time
async def test_two_questions_of_an_interview_may_be_turned_down_but_a_third_ends_it():
    def interviewer():
        questions = iter(["Your landline?", "Your fax?", "Your pager?", "Your age?"])
        return ScriptedLLM(lambda request: next(questions))

    turns = ["I don't have one.", "I don't have one.", "I'd rather not say."]
    assert await outcome(AgentTask[int](), turns[:2], interviewer()) is None
    assert await outcome(AgentTask[int](), turns, interviewer()) == "declined"


@on_virtual_time
async def test_a_hook_may_take_the_same_answer_many_times():
    async def hook(ctx, chat, message):
        if "Done" in message.text:
            ctx.complete("all")
        raise StopResponse

    task = AgentTask[str](greeting="Go on.", on_user_turn_completed=hook)
    assert await outcome(task, ["Next."] * 4 + ["Done."]) == "all"


@on_virtual_time
async def test_a_model_can_end_the_task_for_words_that_no_list_holds():
    def model(request):
        asks = "hours" in request.chat.last_user_text and not isinstance(
            request.chat[-1], ToolResult
        )
        return call_tool("stop_asking", reason="other_request") if asks else "Age?"

    assert await outcome(AgentTask[int](), ["Your hours?"], ScriptedLLM(model)) == "other_request"


@pytest.mark.parametrize(("words", "got"), [("Never mind.", "noted"), ("Pass.", "declined")])
@on_virtual_time
async def test_a_hook_has_the_first_word_and_can_abandon_the_task(words, got):
    async def hook(ctx, chat, message):
        ctx.abandon("declined") if "Pass" in message.text else ctx.complete("noted")
        raise StopResponse

    assert (
        await outcome(AgentTask[str](greeting="Well?", on_user_turn_completed=hook), [words]) == got
    )
