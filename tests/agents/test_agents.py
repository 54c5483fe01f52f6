"""Personas, hooks and live changes."""

import asyncio

import pytest

from tests.support.chat import persona
from voiceagents import (
    Agent,
    AgentContext,
    AgentSession,
    ChatMessage,
    ConfigError,
    ConfigUpdateEvent,
    StopResponse,
    TextTransport,
    UserMessageEvent,
    VoiceApp,
    end_call,
    tool,
)
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time


def greet(ctx):
    ctx.say("Hello.")


class Member(Agent):
    instructions = staticmethod(lambda ctx: f"Serve {ctx.variables['city']}.")
    temperature, top_p, top_k, max_tokens, parallel_tool_calls = 0.1, 0.2, 3, 40, False
    on_enter = greet


KEYWORDS = Agent(
    instructions=lambda ctx: f"Serve {ctx.variables['city']}.",
    temperature=0.1,
    top_p=0.2,
    top_k=3,
    max_tokens=40,
    parallel_tool_calls=False,
    on_enter=greet,
)


@pytest.mark.parametrize("agent", [Member, KEYWORDS, lambda details: KEYWORDS])
@on_virtual_time
async def test_options_mean_the_same_as_keywords_and_as_class_members(agent):
    llm = ScriptedLLM({"": "Hi."})
    async with Simulation(VoiceApp(agent, llm=llm, variables={"city": "Oslo"})) as call:
        await call.until_done()
        await call.ask("hello")
    (request,) = llm.requests
    assert persona(request) == "Serve Oslo."
    settings = request.temperature, request.top_p, request.top_k, request.max_tokens
    assert (*settings, request.parallel_tool_calls) == (0.1, 0.2, 3, 40, False)
    assert call.session.history[0] == ChatMessage("assistant", "Hello.", "default_agent")


def test_a_misspelt_option_is_refused_with_the_nearest_name():
    with pytest.raises(ConfigError, match="Try: instructions"):
        Agent(instruction="Be brief.")


@on_virtual_time
async def test_an_agents_model_holds_only_while_it_is_active():
    own, shared = ScriptedLLM({"": "Mine."}), ScriptedLLM({"": "The session's."})
    async with Simulation(Agent(llm=own), llm=shared) as call:
        await call.ask("one")
        await call.session.handoff(Agent())
        await call.ask("two")
    assert [text for role, text in call.transcript if role == "assistant"] == [
        "Mine.",
        "The session's.",
    ]


@pytest.mark.parametrize("typed", [False, True])
@on_virtual_time
async def test_the_turn_hook_edits_the_message_for_good_and_the_context_for_one_reply(typed):
    def hook(ctx, chat, message):
        if "card" in message.text:
            message.text = message.text.replace("4111", "****")
            chat.add("system", "The card is valid.")

    llm = ScriptedLLM({"****": (call_tool("note"), "Thanks."), "bye": "Bye."})
    agent = Agent(on_user_turn_completed=hook, tools=tool(lambda: None, name="note"))
    async with Simulation(agent, llm=llm) as call:
        call.send("card 4111") if typed else await call.say("card 4111")
        await call.until_done()
        await call.ask("bye")
    assert ["valid" in str(request.chat) for request in llm.requests[-3:]] == [True, True, False]
    assert call.transcript[0] == ("user", "card ****")
    assert call.of(UserMessageEvent)[0].text == "card ****"


@on_virtual_time
async def test_the_turn_hook_can_stop_the_reply():
    async def hook(ctx, chat, message):
        raise StopResponse

    llm = ScriptedLLM({})
    async with Simulation(Agent(on_user_turn_completed=hook), llm=llm) as call:
        await call.ask("hello")
    assert (call.transcript, call.sounds, llm.requests) == ([("user", "hello")], [], [])


@pytest.mark.parametrize("name", ["on_enter", "on_user_turn_completed", "augment", "on_exit"])
@on_virtual_time
async def test_a_hook_that_raises_is_reported_and_the_call_goes_on(name):
    def broken(*args):
        raise KeyError("oops")

    async with Simulation(Agent(**{name: broken}), llm=ScriptedLLM({"": "Hi."})) as call:
        await call.ask("hello")
        await call.hang_up()
        assert [(e.source, e.message) for e in call.errors] == [(name, "KeyError: 'oops'")]
    assert call.transcript[-1] == ("assistant", "Hi.")


@pytest.mark.parametrize("name", ["on_enter", "on_user_turn_completed", "augment"])
@on_virtual_time
async def test_speech_can_be_awaited_in_a_hook(name):
    async def hook(ctx, *args):
        await ctx.say("First.")

    async with Simulation(Agent(**{name: hook}), llm=ScriptedLLM({"": "Second."})) as call:
        await call.until_done()
        await call.ask("hello")
    assert [text for role, text in call.transcript if role == "assistant"] == ["First.", "Second."]


@on_virtual_time
async def test_a_slow_turn_hook_runs_once_for_each_turn_in_order_despite_barge_in():
    async def hook(ctx, chat, message):
        await asyncio.sleep(3)
        ctx.userdata.append(message.text)

    llm = ScriptedLLM(lambda request: "Both.")
    async with Simulation(Agent(on_user_turn_completed=hook), llm=llm, userdata=list) as call:
        await call.say("one")
        await call.pause(1)
        await call.ask("two")
    assert call.session.userdata == ["one", "two"]
    assert call.transcript == [("user", "one two"), ("assistant", "Both.")]


@on_virtual_time
async def test_fifty_calls_on_one_agent_each_change_only_their_own_instructions_and_tools():
    class Desk(Agent):
        instructions = "Shared."
        chat_context = (ChatMessage("user", "seed"),)

        async def on_user_turn_completed(self, ctx, chat, message):
            chat[0].text += f" {message.text}"

        @tool
        async def remember(self, ctx: AgentContext, name: str):
            ctx.userdata["names"].append(name)
            await asyncio.sleep(int(name[1:]) % 7 / 10)
            await self.update_instructions(f"Call them {name}.")
            await self.update_tools(tool(lambda: None, name=name))

    def model(request):
        if request.tools[0].name == "remember":
            return call_tool("remember", name=request.chat.last_user_text)
        return f"{persona(request)} {request.tools[0].name} {request.chat[1].text}"

    desk = Desk()
    app = VoiceApp(desk, llm=ScriptedLLM(model), userdata={"names": []})
    names = [f"n{n}" for n in range(50)]
    sessions = await asyncio.gather(*(app.run(TextTransport([name])) for name in names))
    for name, session in zip(names, sessions, strict=True):
        assert session.history[-1].text == f"Call them {name}. {name} seed {name}"
        assert session.userdata == {"names": [name]}
        updates = [event async for event in session.events() if event.type == "config_update"]
        assert [(u.instructions, u.tools) for u in updates] == [
            (f"Call them {name}.", None),
            (None, (name,)),
        ]
    assert (desk.instructions, list(desk.all_tools())) == ("Shared.", ["remember"])
    assert desk.chat_context[0].text == "seed"


@on_virtual_time
async def test_an_update_from_outside_changes_the_persona_and_every_call_where_it_is_active():
    agent, llm = (
        Agent(on_enter=lambda ctx: ctx.update_instructions("Own.")),
        ScriptedLLM({"": "Hi."}),
    )
    async with (
        Simulation(agent, llm=llm) as one,
        Simulation(agent, llm=llm) as two,
        Simulation(Agent()) as other,
    ):
        await two.until_done()
        await agent.update_instructions("New.")
        await agent.update_tools(end_call)
        await one.ask("hello")
        await two.ask("hello")
    assert [(persona(r), r.tools[0].name) for r in llm.requests] == [("New.", "end_call")] * 2
    assert [len(call.of(ConfigUpdateEvent)) for call in (one, two, other)] == [3, 3, 0]
    assert agent.instructions == "New."


@on_virtual_time
async def test_a_session_works_by_itself_and_takes_orders_before_it_has_started():
    async def lines():
        await asyncio.Event().wait()
        yield ""

    llm = ScriptedLLM(lambda request: persona(request))
    session = AgentSession(llm=llm)
    running = asyncio.create_task(session.run(Agent(), TextTransport(lines())))
    session.generate_reply("Welcome.")
    await session.say("Second.")
    await session.close()
    assert await running == "closed"
    assert [message.text for message in session.history] == ["Welcome.", "Second."]
    with pytest.raises(ConfigError, match="one call"):
        await session.run(Agent(), TextTransport([]))


@on_virtual_time
async def test_a_context_kept_for_later_still_changes_only_its_own_call():
    kept, llm = [], ScriptedLLM({"": "Hi."})
    agent = Agent(instructions="Shared.", on_enter=kept.append)
    async with Simulation(agent, llm=llm) as one, Simulation(agent, llm=llm) as two:
        await two.until_done()
        await kept[0].update_instructions("Private.")
        await asyncio.to_thread(kept[0].update_tools, end_call)
        await one.ask("hello")
        await two.ask("hello")
    assert [(persona(r), len(r.tools)) for r in llm.requests] == [("Private.", 1), ("Shared.", 0)]


async def returns(ctx, request):
    return "Hi."


@pytest.mark.parametrize(
    "options",
    [
        {"chat_context": [{"role": "user"}]},
        {"llm_node": returns},
        {"on_enter": None},
        {"transcript_transforms": str.upper},
        {"instructions": ["a"]},
    ],
)
async def test_an_option_of_the_wrong_kind_fails_at_load_by_name(options):
    app = VoiceApp(lambda details: agent, agents=[agent := Agent(**options)], llm=None)
    with pytest.raises(ConfigError, match=f"cannot use its {next(iter(options))}"):
        await app.load(hears=False, speaks=False)


def test_a_misspelt_class_member_is_pointed_out():
    with pytest.warns(UserWarning, match="Is it on_user_turn_completed"):
        type("Desk", (Agent,), {"on_user_turn_complete": greet})


@pytest.mark.parametrize("ticks", range(6))
@on_virtual_time
async def test_turns_that_come_almost_together_are_announced_in_order(ticks):
    async with Simulation(Agent(), llm=ScriptedLLM({"": "A fairly long answer."})) as call:
        call.send("one")
        await call.until_speaking()
        call.send("two")
        for _ in range(ticks):
            await asyncio.sleep(0)
        call.send("three")
        await call.until_done()
    assert [event.text for event in call.of(UserMessageEvent)] == ["one", "two", "three"]
