import asyncio
import threading

import pytest

from voiceagents import ModelError, Worker
from voiceagents.models.worker import Urgency, urgency


async def test_live_work_goes_first_cancelled_work_leaves_and_a_full_queue_refuses():
    worker, done, begun, release = (
        Worker("model", limit=5),
        [],
        threading.Event(),
        threading.Event(),
    )
    ranks = {
        "draft": Urgency.SPECULATIVE,
        "committed": Urgency.SPECULATIVE,
        "stale": Urgency.LIVE,
        "live": Urgency.LIVE,
    }

    async def job(name):
        urgency.set(lambda: ranks[name])
        await worker.run(lambda: done.append(name), background=name == "interim")

    busy = asyncio.create_task(worker.run(lambda: (begun.set(), release.wait(30))))
    await asyncio.to_thread(begun.wait, 30)
    jobs = {name: asyncio.create_task(job(name)) for name in ("interim", *ranks)}
    await asyncio.sleep(0)
    with pytest.raises(ModelError, match="model has 5 jobs waiting"):
        await worker.run(print)
    ranks["committed"] = Urgency.LIVE
    jobs["stale"].cancel()
    await asyncio.wait([jobs["stale"]])
    release.set()
    await asyncio.wait([busy, *jobs.values()])
    assert done == ["committed", "live", "draft", "interim"]
