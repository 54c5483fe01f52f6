"""A message that is tried again makes no write twice."""

import asyncio
import itertools

import pytest

from tests.support.store import quick, sqlite_only
from voiceagents import Agent, DatabaseError, ModelError, ToolError, ToolResult, VoiceApp, tool
from voiceagents.store import mailbox
from voiceagents.testing import call_tool

OUT = ModelError("HTTP 503")
LAMP, RUG = call_tool("ship", item="lamp", to="Ada"), call_tool("ship", item="rug", to="Ada")


class Shop:
    """`steps` are the model's responses, in order, over all attempts."""

    def __init__(self, store, *steps, meanwhile=None):
        async def ship(item: str, to: str) -> str:
            """Send a parcel."""
            self.shipped.append(item)
            if meanwhile:
                await meanwhile()
            return f"Parcel {len(self.shipped)}."

        responses = itertools.chain(steps, itertools.repeat("Done."))
        self.store, self.shipped, self.llm = store, [], quick(lambda request: next(responses))
        self.catalog = store.agent_for("clerk", tools=[tool(ship)])

    async def send(self, *, delegating=False):
        packer = {"name": "packer", "description": "Ships.", "tools": ["ship"]}
        own = {"delegates": ["packer"]} if delegating else {"tools": ["ship"]}
        await self.store.agents.import_all([packer, {"name": "clerk", **own}])
        self.clerk = await self.store.agents.get_by_name("clerk")
        await self.store.mailbox.send("Ship Ada's order.", to=self.clerk.id)
        return self

    async def work(self):
        await self.catalog.work(VoiceApp(self.catalog, llm=self.llm), until_idle=True)
        [message] = await self.store.mailbox.list(self.clerk.id)
        return message

    def seen(self, request):
        return [i.output for i in self.llm.requests[request].chat if isinstance(i, ToolResult)]


@pytest.fixture(autouse=True)
def no_back_off(monkeypatch):
    monkeypatch.setattr(mailbox, "RETRY", 0)


async def test_a_retry_sees_what_was_done_and_does_the_rest(store):
    reordered = call_tool("ship", to="Ada", item="lamp")
    shop = await Shop(store, LAMP, OUT, reordered, RUG).send()
    message = await shop.work()
    assert (shop.shipped, message.state, message.attempts) == (["lamp", "rug"], "done", 2)
    assert shop.seen(2) == ["Parcel 1."]
    assert [write["result"] for write in message.writes] == ["Parcel 1.", "Parcel 2."]


@sqlite_only
async def test_a_write_that_also_hands_off_is_not_repeated(store):
    async def ship(item: str, to: str):
        """Send a parcel, and pass the order on."""
        shop.shipped.append(item)
        return Agent(id="billing")

    shop = Shop(store, LAMP, OUT, LAMP)
    shop.catalog = store.agent_for("clerk", tools=[tool(ship)])
    message = await (await shop.send()).work()
    assert (shop.shipped, message.state, message.attempts) == (["lamp"], "done", 2)


@sqlite_only
async def test_a_write_in_other_words_is_not_run_and_the_message_says_so(store):
    reworded = call_tool("ship", item="the lamp", to="Ada L.")
    shop = await Shop(store, LAMP, OUT, reworded, reworded).send()
    message = await shop.work()
    assert (shop.shipped, message.state) == (["lamp"], "failed")
    assert message.result.count("the lamp") == 1 and "was not run" in message.result


@sqlite_only
async def test_a_model_that_is_refused_can_show_that_its_write_is_further_work(store):
    shop = await Shop(store, LAMP, OUT, RUG, LAMP, RUG).send()
    assert ((await shop.work()).state, shop.shipped) == ("done", ["lamp", "rug"])


@sqlite_only
async def test_a_delegates_write_is_not_repeated_and_is_shown_to_it_alone(store):
    first, again = (call_tool("packer", task=task) for task in ("Ship it.", "Send the lamp."))
    shop = await Shop(store, first, LAMP, "Sent.", OUT, again, LAMP).send(delegating=True)
    assert ((await shop.work()).state, shop.shipped) == ("done", ["lamp"])
    assert (shop.seen(4), shop.seen(5)) == ([], ["Parcel 1."])


@sqlite_only
async def test_a_write_that_failed_may_be_tried_again(store):
    async def fail_once():
        if len(shop.shipped) == 1:
            raise ToolError("No van.")

    shop = await Shop(store, LAMP, OUT, LAMP, meanwhile=fail_once).send()
    message = await shop.work()
    assert (message.state, [write["result"] for write in message.writes]) == ("done", ["Parcel 2."])


@pytest.mark.parametrize("in_mid_write", [False, True])
async def test_the_successor_of_a_dead_worker_repeats_nothing(store, monkeypatch, in_mid_write):
    async def until_death(message, seconds, **values):
        """After the write's start or its end, nothing more of this worker's is saved."""
        if dead.is_set():
            return False
        if in_mid_write or values["writes"][0]["result"]:
            dead.set()
        return await change(message, 0, **values)

    dead, change = asyncio.Event(), store.mailbox._change
    shop = await Shop(store, LAMP, OUT, LAMP).send()
    monkeypatch.setattr(store.mailbox, "_change", until_death)
    await shop.catalog.work(VoiceApp(shop.catalog, llm=shop.llm), stop=dead)
    monkeypatch.undo()
    message = await shop.work()
    assert (shop.shipped, message.state) == (["lamp"], "failed" if in_mid_write else "done")
    assert ("not known whether ship" in message.result) == in_mid_write


@sqlite_only
async def test_a_write_that_cannot_be_noted_waits_for_the_next_attempt(store):
    async def out_once(*_, **__):
        del store.mailbox._change
        raise DatabaseError("Out.")

    shop = await Shop(store, LAMP, "I could not.", LAMP).send()
    store.mailbox._change = out_once
    message = await shop.work()
    assert (shop.shipped, message.state, message.attempts) == (["lamp"], "done", 2)
