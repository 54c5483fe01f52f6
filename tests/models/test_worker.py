import asyncio
import threading
from types import SimpleNamespace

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


async def test_work_and_waiting_are_measured_but_not_for_loading_or_the_background(monkeypatch):
    now, begun, release = [0.0], threading.Event(), threading.Event()
    monkeypatch.setattr("voiceagents.models.worker.time", SimpleNamespace(monotonic=lambda: now[0]))

    def take(seconds):
        now[0] += seconds

    worker = Worker("model")
    assert worker not in Worker.in_use()
    await worker.run(lambda: take(30))
    await worker.run(lambda: take(2))
    blocked = worker.run(lambda: (begun.set(), release.wait()), background=True)
    jobs = [asyncio.create_task(blocked)]
    await asyncio.to_thread(begun.wait)
    for background in (True, False):
        jobs.append(asyncio.create_task(worker.run(lambda: None, background=background)))
        await asyncio.sleep(0)
        take(1)
    measured = worker.busy_seconds, worker.delay
    release.set()
    await asyncio.gather(*jobs)
    assert measured == (2, 1) and (worker.busy_seconds, worker.delay) == (2, 0)
    assert Worker.in_use() == [worker]
