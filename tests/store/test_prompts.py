"""Whose prompt an agent gets."""

import pytest

from tests.support.store import prompt_of, quick, sqlite_only
from voiceagents import (
    Agent,
    AgentDefinition,
    ConflictError,
    NotFoundError,
    Prompt,
    StoreError,
    VoiceApp,
)

A, B = {"tenant": "a"}, {"tenant": "b"}


def desk(metadata, version=None):
    return AgentDefinition(name="desk", prompt=Prompt("hi", version), metadata=metadata)


async def test_an_agent_gets_its_tenants_prompt_or_the_shared_one_and_never_anothers(store):
    async def heard(metadata):
        return (await store.agent_for("desk").get("desk", metadata)).instructions

    await store.prompts.save("hi", "For a.", A)
    for outsider in (B, {}, {"shop": "a"}):
        with pytest.raises(NotFoundError, match="no prompt 'hi'"):
            await store.agents.import_all([desk(outsider)])
    await store.prompts.save("hi", "For all.")
    users = [A, A | {"floor": 1}, A | {"floor": 2}, B, {"tenant": 7}]
    await store.agents.import_all([desk(metadata) for metadata in users])
    assert (await store.prompts.save("hi", "For 7.", {"tenant": "7"})).version == 1
    assert (await store.prompts.save("hi", "Upstairs.", A | {"floor": 2})).version == 1
    assert (await store.prompts.save("hi", "For a, again.", A)).version == 2
    assert [await heard(metadata) for metadata in users] == [
        *("For a, again.", "For a, again.", "Upstairs.", "For all.", "For 7.")
    ]
    with pytest.raises(NotFoundError, match="at version 2"):
        await store.prompts.get("hi", 2, B)
    assert {p.template for p in await store.prompts.list(metadata={"floor": 2})} == {"Upstairs."}


async def test_a_prompt_is_deleted_for_one_owner_once_none_of_its_agents_use_it(store):
    for metadata in (A, B, {}):
        await store.prompts.save("hi", f"For {metadata}.", metadata)
    await store.agents.create(desk(A))
    with pytest.raises(ConflictError, match="uses the prompt"):
        await store.prompts.delete("hi", A)
    await store.prompts.delete("hi", B)
    with pytest.raises(NotFoundError):
        await store.prompts.delete("hi", B)
    await store.prompts.delete("hi")
    assert [prompt.metadata for prompt in await store.prompts.list()] == [A]


@sqlite_only
async def test_a_new_prompt_may_not_move_a_pin_or_leave_an_agent_two_to_choose_from(store):
    await store.prompts.save("hi", "For all.")
    await store.agents.import_all([desk(A, 1), desk(B | {"floor": 2})])
    await store.prompts.save("hi", "For b.", B)
    with pytest.raises(ConflictError, match="pinned"):
        await store.prompts.save("hi", "For a.", A)
    with pytest.raises(ConflictError, match="both fit"):
        await store.prompts.save("hi", "Upstairs.", {"floor": 2})
    with pytest.raises(StoreError, match="anyone's"):
        await store.prompts.save("hi", "Whose?", {"tenant": None})
    assert len(await store.prompts.list()) == 2


@sqlite_only
async def test_an_agent_in_code_gets_a_tenants_prompt_only_when_the_app_asks(store, command):
    await command("prompts save hi --text Everyone.")
    await command("prompts save hi --text Ours. --metadata tenant=a")
    assert await command("prompts show hi --metadata tenant=a") == "Ours.\n"
    assert "tenant=a" in await command("prompts list --metadata tenant=a")
    sources = store.prompts.of(A), store.prompts.of(B), store.prompts
    for source, text in zip(sources, ("Ours.", "Everyone.", "Everyone."), strict=True):
        app = VoiceApp(Agent(prompt=Prompt("hi")), llm=quick({"": "Yes."}), prompts=source)
        assert text in await prompt_of(app)
    await command("prompts delete hi --metadata tenant=a")
    assert await command("prompts show hi --metadata tenant=a") == "Everyone.\n"
