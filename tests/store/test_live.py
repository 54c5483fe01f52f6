"""Stored agents, prompts, memory and mail, in calls."""

import asyncio

import pytest
from sqlalchemy import select

from tests.support.command import EXAMPLES
from tests.support.store import (
    HOSTILE,
    newest,
    outage,
    postgresql_only,
    prompt_of,
    quick,
    sqlite_only,
)
from tests.support.waiting import eventually
from voiceagents import (
    Agent,
    AgentContext,
    AgentDefinition,
    CallDetails,
    ConfigError,
    ConflictError,
    DatabaseError,
    NotFoundError,
    Prompt,
    Skill,
    Store,
    StoreError,
    ToolResult,
    Toolset,
    VoiceApp,
    tool,
)
from voiceagents.cli.apps import load_app
from voiceagents.store import mailbox
from voiceagents.store.timeline import Timeline
from voiceagents.testing import Simulation, call_tool, on_virtual_time


def results(llm):
    return [item.output for item in llm.requests[-1].chat if isinstance(item, ToolResult)]


@tool
def opening_hours(ctx: AgentContext):
    """When we are open."""
    return ctx.agent.definition.config["hours"]


async def test_a_call_gets_its_tenants_agent_and_an_edit_reaches_the_next_call(store):
    a, _ = [
        await store.agents.create(
            AgentDefinition(name="desk", instructions=f"Serve {t}.", metadata={"tenant": t})
        )
        for t in "ab"
    ]
    source = store.agent_for("desk", lambda call: {"tenant": call.metadata.get("tenant")})
    app = VoiceApp(source, llm=quick({"": "Yes."}))
    assert "Serve b." in await prompt_of(app, metadata={"tenant": "b"})
    assert "Serve a." in await prompt_of(app, metadata={"tenant": "a"})
    async with Store() as elsewhere:
        await elsewhere.agents.update(a.replace(instructions=HOSTILE))
        assert HOSTILE in await prompt_of(app, metadata={"tenant": "a"})
        await elsewhere.agents.delete(a.id)
    for metadata in ({"tenant": "a"}, {}):
        with pytest.raises(NotFoundError):
            await prompt_of(app, metadata=metadata)


@sqlite_only
async def test_an_app_that_names_no_tenant_never_answers_with_a_tenants_agent(store):
    await store.agents.create(AgentDefinition(name="desk", metadata={"tenant": "a"}))
    with pytest.raises(NotFoundError, match="has metadata"):
        await store.agent_for(lambda call: call.metadata["to"])(
            CallDetails(metadata={"to": "desk"})
        )


@sqlite_only
@on_virtual_time
async def test_a_database_that_hangs_delays_one_call_and_refuses_an_agent_never_read(
    store, monkeypatch
):
    await store.agents.create(AgentDefinition(name="desk"))
    source, now = store.agent_for("desk"), asyncio.get_running_loop().time
    await source(CallDetails())
    monkeypatch.setattr(store._database, "read", lambda job: asyncio.Future())
    for delay in (1, 0.1, 0.1):
        began = now()
        await source(CallDetails())
        assert now() - began == pytest.approx(delay, abs=0.01)
    with pytest.raises(DatabaseError, match="no answer"):
        await asyncio.wait_for(store.agent_for("desk")(CallDetails()), 60)
    assert now() - began < 10


@sqlite_only
async def test_a_definition_brings_its_tools_skills_settings_persona_and_delegates(store):
    await store.agents.import_all(
        [
            {
                "name": "desk",
                "nickname": "Mira",
                "role": "receptionist",
                "skills": ["manners"],
                "delegates": ["Back office!"],
                "temperature": 0,
            },
            {
                "name": "Back office!",
                "description": "Knows the hours.",
                "tools": ["opening_hours"],
                "config": {"hours": "nine to five"},
            },
        ]
    )
    skills = [Skill(name="manners", description="Politeness.", instructions="Say please.")]
    with pytest.raises(ConfigError, match="'Back office!' names the tool 'opening_hours'"):
        await store.agent_for("desk", skills=skills)(CallDetails())
    llm = quick(
        {
            "Hello": (call_tool("Back_office_", task="When?"), "Until five."),
            "When?": (call_tool("opening_hours"), "Nine to five."),
        }
    )
    source = store.agent_for("desk", tools=[opening_hours], skills=skills)
    prompt = await prompt_of(VoiceApp(source, llm=llm, observers=[store.recorder()]))
    assert all(part in prompt for part in ("Mira", "receptionist", "Say please."))
    assert (llm.requests[-1].temperature, results(llm)) == (0, ["Nine to five."])
    assert (await store.calls.list()).total == 1
    record, _ = await newest(store)
    tools = [item for item in Timeline(record.events).items if item.kind == "tool"]
    assert [(t.delegated, t.result) for t in tools] == [
        (False, "Nine to five."),
        (True, "nine to five"),
    ]
    assert record.usage["llm_requests"] == 4


async def test_a_prompt_keeps_every_version_and_serves_the_newest_or_a_pinned_one(store):
    saves = (store.prompts.save("hi", f"Draft {n} for {{{{who}}}}.") for n in (1, 1, 1))
    assert {saved.version for saved in await asyncio.gather(*saves)} == {1}
    variables = {"who": "{{who}} & <b>"}
    await store.agents.create(
        AgentDefinition(name="d", prompt={"id": "hi", "variables": variables})
    )
    agents = [Agent(prompt=Prompt("hi", version, variables)) for version in ("1", None)]
    apps = [
        VoiceApp(agent, llm=quick({"": "Yes."}), prompts=store.prompts)
        for agent in (*agents, store.agent_for("d"))
    ]
    for wanted in ((1, 1, 1), (1, 2, 2)):
        for app, version in zip(apps, wanted, strict=True):
            assert f"Draft {version} for {{{{who}}}} & <b>." in await prompt_of(app)
        await store.prompts.save("hi", "Draft 2 for {{who}}.")
    with pytest.raises(NotFoundError, match="at version 3"):
        await store.prompts.template("hi", "3")


@postgresql_only
async def test_in_an_outage_a_call_gets_the_agent_last_read_and_goes_without_memory(
    store, url, request, caplog
):
    await store.agents.create(AgentDefinition(name="desk", instructions="Serve."))
    await store.facts.add("Likes tea.", tenant="t", caller="ada")
    app = VoiceApp(
        store.agent_for("desk"), llm=quick({"": "Yes."}), memory=store.memory(tenant="t")
    )
    assert "Likes tea." in await prompt_of(app, caller="ada")
    with outage(url, request):
        prompt = await prompt_of(app, caller="ada")
    assert ("Serve." in prompt, "Likes tea." in prompt) == (True, False)


REMEMBER = {
    "Remember": (call_tool("remember", fact=f"Likes\n{HOSTILE}"), "Noted."),
    "Forget": (call_tool("forget", fact="everything"), "Gone."),
    "": "Yes.",
}


@on_virtual_time
async def test_a_fact_comes_back_only_to_its_caller_and_tenant_until_it_is_forgotten(store):
    memory = store.memory(tenant=lambda ctx: ctx.call.metadata.get("t"))
    app = VoiceApp(Agent(tools=memory.tools), llm=quick(REMEMBER), memory=memory)
    fact, ada = f"Likes {HOSTILE}", {"caller": "ada", "metadata": {"t": "a"}}
    assert fact in await prompt_of(app, "Remember", "Remember", **ada)
    assert await store.facts.list(tenant="a", caller="ada") == [fact]
    assert fact in await prompt_of(app, **ada)
    for other in ({"caller": "bob"}, {"metadata": {"t": "b"}}, {"metadata": {}}):
        assert fact not in await prompt_of(app, **ada | other)
    assert fact not in await prompt_of(app, "Forget", **ada)
    assert fact not in await prompt_of(app, **ada)


@sqlite_only
@on_virtual_time
async def test_unknown_callers_and_forgeable_numbers_get_no_memory(store):
    for trust, caller, by_phone, kept in [
        (True, None, False, False),
        (True, " ", False, False),
        (True, "anonymous", True, False),
        (True, "+266696687", True, False),
        (True, "0000000000", True, False),
        (False, "+15555550100", True, False),
        (True, "+15555550100", True, True),
    ]:
        memory = store.memory(tenant="t", trust_caller_id=trust)
        app = VoiceApp(Agent(tools=memory.tools), llm=quick(REMEMBER), memory=memory)
        await prompt_of(app, "Remember", caller=caller, by_phone=by_phone)
        assert ("Likes" in await prompt_of(app, caller=caller, by_phone=by_phone)) == kept
    assert "Likes" not in await prompt_of(app, caller=caller, group=True)
    with pytest.raises(StoreError, match="could be anyone"):
        await store.facts.add("A fact.", tenant="t", caller=None)


@sqlite_only
@on_virtual_time
@pytest.mark.parametrize("nobody", [False, True, {}, object()], ids=["no", "yes", "dict", "object"])
async def test_callers_share_no_memory_through_a_value_that_is_no_id(store, nobody):
    memory = store.memory(tenant="t", caller=lambda ctx: nobody)
    app = VoiceApp(Agent(tools=memory.tools), llm=quick(REMEMBER), memory=memory)
    await prompt_of(app, "Remember", caller="ada")
    assert "Likes" not in await prompt_of(app, caller="bob")


@sqlite_only
@on_virtual_time
async def test_an_async_function_can_say_who_is_calling(store):
    async def customer(ctx):
        return ctx.call.metadata["customer"]

    await store.facts.add("Likes tea.", tenant="t", caller=7)
    app = VoiceApp(
        Agent(), llm=quick({"": "Yes."}), memory=store.memory(tenant="t", caller=customer)
    )
    for number in (7, 8):
        assert ("Likes" in await prompt_of(app, metadata={"customer": number})) == (number == 7)


@sqlite_only
@on_virtual_time
async def test_facts_are_read_once_a_call_and_follow_who_the_caller_proves_to_be(store):
    await store.facts.add("Likes tea.", tenant="t", caller="ada")
    memory = store.memory(tenant="t", caller=lambda ctx: ctx.userdata.get("proved"))
    llm = quick({"": "Yes."})
    async with Simulation(Agent(), llm=llm, memory=memory) as call:
        for proved, known in [(None, False), ("ada", True), ("ada", True), ("bob", False)]:
            call.session.userdata["proved"] = proved
            await call.ask("hello")
            assert ("Likes tea." in str(llm.requests[-1].messages())) == known
            if known:
                await store.facts.forget_tenant("t")


async def team(store):
    def member(name, role, tenant="a", **more):
        return {"name": name, "role": role, "team": "shop", "metadata": {"tenant": tenant}, **more}

    await store.agents.import_all(
        [
            member("stranger", "packer", tenant="b"),
            member("desk", "host", tools=["leave_work"]),
            member("one", "packer", instructions="You pack."),
            member("two", "packer", nickname="Pat"),
        ]
    )
    return (await store.agents.list()).agents


@on_virtual_time
async def test_work_left_for_a_role_is_done_by_a_colleague_once_the_call_is_over(store):
    stranger, _, one, _ = await team(store)
    llm = quick(
        {
            "order": (call_tool("leave_work", to="Packer", text="Send a box."), "It will go out."),
            "Send a box.": "Sent.",
        }
    )
    app = VoiceApp(store.agent_for("desk", {"tenant": "a"}), llm=llm)
    async with Simulation(app) as call:
        await call.ask("my order")
        llm.unused.clear()
        await app.agent.work(app, until_idle=True)
        assert [message.attempts for message in await store.mailbox.list(one.id)] == [0]
        with pytest.raises(ConflictError, match="mail waiting"):
            await store.agents.delete(one.id)
    for _ in range(2):
        await app.agent.work(app, until_idle=True)
    [message] = await store.mailbox.list(one.id)
    assert (message.state, message.attempts, message.result) == ("done", 1, "Sent.")
    assert "You pack." in llm.requests[-1].messages()[0]["content"]
    assert await store.mailbox.list(stranger.id) == []


async def test_an_app_for_one_tenant_leaves_other_tenants_mail_alone(store):
    stranger, _, one, _ = await team(store)
    for agent in (stranger, one):
        await store.mailbox.send("Send a box.", to=agent.id)
    app = VoiceApp(store.agent_for("desk", {"tenant": "a"}), llm=quick({"": "Sent."}))
    await app.agent.work(app, until_idle=True)
    boxes = [await store.mailbox.list(agent.id) for agent in (stranger, one)]
    assert [(message.state, message.attempts) for [message] in boxes] == [
        ("waiting", 0),
        ("done", 1),
    ]


async def test_mail_is_spread_over_a_role_and_workers_at_once_take_each_message_once(store):
    stranger, desk, one, two = await team(store)
    sent = [await store.mailbox.send(f"Box {n}.", to="packer", sender=desk) for n in range(8)]
    assert [message.recipient for message in sent] == [one.id, two.id] * 4
    for name in ("stranger", str(stranger.id)):
        with pytest.raises(NotFoundError, match="No colleague"):
            await store.mailbox.send("Box.", to=name, sender=desk)
    handled = []

    async def handle(message):
        handled.append(message.id)

    await asyncio.gather(*(store.mailbox.work(handle, until_idle=True) for _ in range(4)))
    assert sorted(handled) == sorted(message.id for message in sent)


async def test_a_slow_handler_keeps_its_message_and_a_failing_one_is_given_up(store, monkeypatch):
    monkeypatch.setattr(mailbox, "RETRY", 0)
    monkeypatch.setattr(mailbox, "_now", lambda connection: now)
    now = 0.0
    box, (_, _, one, _) = mailbox.Mailbox(store._database, lease=0.06), await team(store)
    await box.send("Slow.", to=one.id)

    async def fail(message):
        raise ValueError("No tape.")

    def renewed(connection):
        return connection.scalar(select(mailbox.mail.c.free_at)) > now

    async def slow(message):
        nonlocal now
        for _ in range(3):
            now += 100
            await eventually(lambda: store._database.read(renewed), 10)
            await box.work(fail, until_idle=True)

    await box.work(slow, until_idle=True)
    await box.send("Hopeless.", to=one.id)
    await box.work(fail, until_idle=True)
    assert [(m.state, m.attempts, m.result) for m in await box.list(one.id)] == [
        ("done", 1, None),
        ("failed", 5, "ValueError: No tape."),
    ]


@sqlite_only
async def test_a_toolset_that_lists_its_tools_once_loaded_is_loaded_once_and_closed(store):
    class Remote(Toolset):
        log = ()

        async def load(self):
            self.log += ("load",)

        async def aclose(self):
            self.log += ("close",)

        def __iter__(self):
            return iter([opening_hours] if self.log else [])

    await store.agents.create(AgentDefinition(name="desk", tools=["opening_hours"]))
    llm, remote = quick({"": "Yes."}), Remote()
    async with VoiceApp(store.agent_for("desk", tools=remote), llm=llm) as app:
        for _ in range(2):
            await prompt_of(app)
    assert (remote.log, llm.requests[-1].tools) == (("load", "close"), (opening_hours.spec,))


@sqlite_only
async def test_the_examples_serve_two_tenants_and_remember_a_caller(store, command):
    await command("agents import", EXAMPLES / "stored_agents.toml")
    tenants, cafe = (load_app(str(EXAMPLES / name)) for name in ("stored_agents.py", "memory.py"))
    tenants.options["llm"] = cafe.options["llm"] = quick(REMEMBER)
    assert "garage" in await prompt_of(tenants, metadata={"tenant": "garage"})
    await prompt_of(cafe, "Remember", caller="ada")
    assert "Likes" in await command("memory list --tenant cafe --caller ada")


@sqlite_only
async def test_a_stored_agent_keeps_its_language_and_a_bad_one_is_refused(store):
    await store.agents.create(AgentDefinition(name="desk", language="es"))
    app = VoiceApp(store.agent_for("desk"), llm=quick({"": "Sí."}), language="fr")
    assert "Answer in Spanish" in await prompt_of(app)
    with pytest.raises(ConfigError, match="bad language"):
        AgentDefinition(name="desk", language="spanish")
