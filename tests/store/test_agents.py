import asyncio
import random

import pytest

from tests.support.store import HOSTILE, sqlite_only
from voiceagents import (
    AgentDefinition,
    ConfigError,
    ConflictError,
    NotFoundError,
    Prompt,
    Store,
    StoreError,
)
from voiceagents.store import definition, labels


def desk(tenant=None, **fields):
    return AgentDefinition(name="desk", metadata={"tenant": tenant} if tenant else {}, **fields)


async def test_an_agent_is_created_read_updated_and_deleted_with_its_text_unchanged(store):
    text = HOSTILE + "\0\r\n"
    given = AgentDefinition(
        name=HOSTILE,
        instructions=text,
        llm="openai:gpt-6-luna",
        tools=["find"],
        temperature=0,
        metadata={HOSTILE: text, "floor": 3},
        config={"deep": [{"x": None}]},
    )
    made = await store.agents.create(given)
    assert (made.content(), made.version) == (given.content(), 1)
    assert await store.agents.get(str(made.id)) == made
    assert await store.agents.get_by_name(HOSTILE, {HOSTILE: text}) == made
    assert (await store.agents.list({HOSTILE: "%"})).total == 0
    made.name = "renamed"
    edited = await store.agents.update(made)
    assert (edited.version, edited.created_at) == (2, made.created_at)
    assert await store.agents.get_by_name("renamed") == edited
    with pytest.raises(NotFoundError):
        await store.agents.get_by_name(HOSTILE)
    await store.agents.delete(made.id)
    assert await store.agents.list() == ([], 0)
    with pytest.raises(NotFoundError):
        await store.agents.get(made.id)


async def test_a_name_is_unique_among_agents_with_the_same_metadata(store):
    a, b = [await store.agents.create(desk(tenant)) for tenant in ("a", 7)]
    with pytest.raises(ConflictError, match="already an agent named 'desk' with tenant=7"):
        await store.agents.create(desk(7.0))
    with pytest.raises(ConflictError, match="already"):
        await store.agents.update(a.replace(metadata=b.metadata))
    assert await store.agents.get_or_create(desk("a", instructions="Other.")) == a
    assert await store.agents.get_by_name("desk", {"tenant": "7"}) == b
    with pytest.raises(StoreError, match="2 agents are named 'desk'"):
        await store.agents.get_by_name("desk")
    await store.agents.create(desk().replace(metadata={"tenant": "a", "trial": True}))
    assert await store.agents.get_by_name("desk", {"tenant": "a"}) == a
    assert (await store.agents.list({"trial": "true"})).total == 1
    with pytest.raises(NotFoundError):
        await store.agents.get_by_name(str(a.id), {"tenant": 7})


async def test_of_updates_from_one_version_one_wins_and_the_rest_are_refused(store):
    agent = await store.agents.create(desk())
    edits = (store.agents.update(agent.replace(instructions=str(n))) for n in range(6))
    results = await asyncio.gather(*edits, return_exceptions=True)
    [winner] = [result for result in results if not isinstance(result, ConflictError)]
    assert await store.agents.get(agent.id) == winner


async def test_delegates_must_exist_be_described_and_form_no_circle(store):
    child = await store.agents.create(AgentDefinition(name="child", description="Looks things up."))
    parent = await store.agents.create(desk(description="Answers.", delegates=[child.id]))
    with pytest.raises(ConflictError, match=r"'desk' .* delegates to 'child'"):
        await store.agents.delete(child.id)
    with pytest.raises(ConflictError, match="circle"):
        await store.agents.update(child.replace(delegates=[parent.id]))
    with pytest.raises(StoreError, match="no description"):
        await store.agents.update(child.replace(description=""))
    with pytest.raises(NotFoundError, match="no agent's id"):
        await store.agents.create(desk("a", delegates=[desk().id]))
    await store.agents.update(parent.replace(delegates=[]))
    await store.agents.delete(child.id)


async def test_a_delegate_is_never_another_tenants(store):
    shared = await store.agents.create(desk(description="Helps all."))
    own = await store.agents.create(desk("a", description="Helps a.").replace(name="clerk"))
    parent = await store.agents.create(desk("a", delegates=[shared.id, own.id]))
    for refused in (
        store.agents.create(desk("b", delegates=[own.id])),
        store.agents.update(parent.replace(metadata={"tenant": "b"})),
        store.agents.update(own.replace(metadata={"tenant": "b"})),
    ):
        with pytest.raises(ConflictError, match="another tenant"):
            await refused


@sqlite_only
async def test_an_export_edited_for_another_tenant_does_not_take_the_agent_from_its_own(store):
    agent = await store.agents.create(desk("a"))
    assert await store.agents.import_all(await store.agents.export_all()) == (0, 0, 1)
    copy = agent.model_dump(mode="json") | {"metadata": {"tenant": "b"}}
    with pytest.raises(ConflictError, match="has the id of 'desk' with tenant=a"):
        await store.agents.import_all([copy])
    assert await store.agents.import_all([copy], force=True) == (0, 1, 0)


@sqlite_only
async def test_an_agent_cannot_be_given_a_prompt_that_is_not_there(store):
    await store.prompts.save("welcome", "Hello.")
    agent = await store.agents.create(desk(prompt=Prompt("welcome", "1")))
    for typo in (Prompt("welcom"), Prompt("welcome", 2)):
        with pytest.raises(NotFoundError, match="no prompt 'welcom"):
            await store.agents.update(agent.replace(prompt=typo))


@sqlite_only
async def test_the_largest_agent_that_is_accepted_can_be_read_again(store):
    for length in range(definition.LARGEST, 0, -20):
        try:
            largest = desk(instructions="x" * length)
            break
        except ConfigError:
            continue
    made = await store.agents.create(largest)
    assert await store.agents.list() == ([made], 1)


async def test_the_index_agrees_with_the_agents_after_writers_at_once(store):
    async def churn(writer):
        async with Store() as mine:
            for n in range(6):
                agent = await mine.agents.create(desk("a").replace(name=f"{writer}.{n}"))
                agent = await mine.agents.update(agent.replace(metadata={"tenant": n % 2}))
                if n % 3 == 0:
                    await mine.agents.delete(agent.id)

    await asyncio.gather(*map(churn, range(4)))
    for tenant, kept in {"a": (), 0: (2, 4), 1: (1, 5)}.items():
        found, _ = await store.agents.list({"tenant": tenant})
        assert sorted(a.name for a in found) == [f"{w}.{n}" for w in range(4) for n in kept]


async def test_a_delete_racing_with_a_new_delegator_leaves_no_loose_end(store):
    for number in range(1, 6):
        child = await store.agents.create(AgentDefinition(name=f"c{number}", description="Helps."))
        jobs = [
            store.agents.delete(child.id),
            store.agents.create(desk(number, delegates=[child.id])),
        ]
        results = await asyncio.gather(*jobs[:: (-1) ** number], return_exceptions=True)
        assert sum(isinstance(r, ConflictError | NotFoundError) for r in results) == 1


async def test_filters_pages_and_totals_agree_with_a_plain_list_after_random_edits(
    store, monkeypatch
):
    monkeypatch.setattr(labels, "BLOCK", 16)
    dice = random.Random(1)

    def metadata():
        return {key: dice.randrange(2) for key in dice.sample("abc", dice.randrange(4))}

    await store.agents.import_all([{"name": f"n{n}", "metadata": metadata()} for n in range(90)])
    model = {agent.id: agent for agent in (await store.agents.list()).agents}
    assert [agent.name for agent in model.values()] == [f"n{n}" for n in range(90)]
    for _ in range(20):
        chosen = dice.choice(list(model.values()))
        if dice.random() < 0.5:
            await store.agents.delete(model.pop(chosen.id).id)
        else:
            model[chosen.id] = await store.agents.update(chosen.replace(metadata=metadata()))
        wanted, limit, offset = metadata(), dice.randrange(40), dice.randrange(20)
        found = [agent for agent in model.values() if wanted.items() <= agent.metadata.items()]
        page = await store.agents.list(wanted, limit=limit, offset=offset)
        assert page == (found[offset : offset + limit], len(found))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "has no name"),
        ({"name": "a\nb"}, "on one line"),
        ({"name": "a", "instruction": ""}, "no field 'instruction'. Try: instructions"),
        ({"name": "a", "top_p": 2}, "bad top_p"),
        ({"name": "a", "max_tokens": True}, "bad max_tokens"),
        ({"name": "a", "tools": "find"}, "bad tools"),
        ({"name": "a", "instructions": "x", "prompt": {"id": "p"}}, "not both"),
        ({"name": "a", "prompt": "Be brief."}, "bad prompt: put text in instructions"),
        ({"name": "a", "instructions": "x" * 1_000_001}, "under 1,000,000"),
        ({"name": "a", "instructions": "\ud800"}, "bad"),
        ({"name": "a", "metadata": {"x": float("nan")}}, "bad metadata"),
    ],
)
def test_a_bad_definition_is_refused_in_one_line(fields, message):
    with pytest.raises(ConfigError, match=message) as caught:
        AgentDefinition(**fields)
    assert "\n" not in str(caught.value)


@sqlite_only
async def test_a_field_that_was_assigned_is_checked_when_it_is_saved(store):
    agent = await store.agents.create(desk())
    agent.temperature = "hot"
    with pytest.raises(ConfigError, match="bad temperature"):
        await store.agents.update(agent)
