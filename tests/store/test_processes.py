import asyncio
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support import store_processes
from voiceagents import AgentDefinition, Store
from voiceagents.store import mailbox

pytestmark = pytest.mark.slow


@contextmanager
def killed_afterwards(name):
    command = [sys.executable, store_processes.__file__, name]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


async def test_eight_processes_racing_to_get_or_create_in_a_new_database_make_one_agent(url):
    with killed_afterwards("race") as race:
        ids = race.stdout.read().split()
        assert race.wait() == 0
    async with Store() as store:
        [agent], total = await store.agents.list()
    assert (ids, total) == ([str(agent.id)] * 8, 1)


async def test_kill_9_during_writes_loses_nothing_committed_and_leaves_nothing_half_done(store):
    told = {"time": 0, "pair": -1}
    with killed_afterwards("write") as writer:
        for line in writer.stdout:
            what, value = line.split()
            told[what] = float(value)
            if told["time"] > 1.5 and told["pair"] > 5:
                writer.kill()
    agents, total = await store.agents.list(limit=None)
    assert total == len(agents) >= 2 * (told["pair"] + 1) > 12
    assert [(a.name, a.metadata["pair"]) for a in agents] == [
        (name, pair) for pair in range(total // 2) for name in "ab"
    ]
    await store.agents.create(AgentDefinition(name="afterwards"))
    [call], _ = await store.calls.list()
    assert call.reason is None
    assert "user_state" in [event["type"] for event in (await store.calls.get(call.id)).events]
    assert (await store.calls.audio(call.id)).frame.samples.any()


async def test_mail_whose_worker_is_killed_is_handled_once_by_another(store, monkeypatch):
    clerk = await store.agents.create(AgentDefinition(name="clerk"))
    sent = await store.mailbox.send("Post the letter.", to=clerk.id)
    handled = []

    async def handle(message):
        handled.append((message.id, message.attempts))
        return "Posted."

    with killed_afterwards("hold") as worker:
        assert worker.stdout.readline().split() == ["holding", str(sent.id)]
        await store.mailbox.work(handle, until_idle=True)
        assert not handled
    now = mailbox._now
    monkeypatch.setattr(mailbox, "_now", lambda connection: now(connection) + 3600)  # its lease
    await asyncio.gather(*(store.mailbox.work(handle, until_idle=True) for _ in range(3)))
    [message] = await store.mailbox.list(clerk.id)
    assert (handled, message.state, message.result) == ([(sent.id, 2)], "done", "Posted.")
