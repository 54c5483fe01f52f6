"""Which calls are let in, on a made-up machine and on virtual time."""

import asyncio
import threading
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from tests.support.web import FakeSocket
from voiceagents import Agent, CallDetails, Fallback, ServerLimits, VoiceApp, asgi_app, tool
from voiceagents.models.registry import ModelPool
from voiceagents.models.worker import Worker
from voiceagents.server import admission, machine
from voiceagents.server.machine import Machine, Usage, usable_cores
from voiceagents.server.refusals import Refused
from voiceagents.session.observer import Observer
from voiceagents.testing import ScriptedLLM, SimulatedTTS, call_tool, on_virtual_time

MEASURES_LOAD = True


@dataclass(eq=False)
class World:
    """A server, the machine under it, and at most one embedded model."""

    cores: float = 1
    slowness: float = 1
    others: float = 0  # cores that other processes use
    call_cost: float = 0.009
    turn_cost: float = 0
    delay: float = 0
    extra: float = 0  # cores that the process uses for something other than calls
    name = "model"
    polite = False
    turn_seconds: float = 0
    busy_seconds: float = 0

    def read(self):
        used = self.server.calls * self.call_cost
        return Usage(used, used + self.extra, self.cores - self.others)

    def answer(self, request):
        self.busy_seconds += self.turn_cost
        return call_tool(request.tools[0].name) if request.tools else "Fine."

    async def burst(self, count):
        """How many more are let in."""
        before = self.server.calls
        for _ in range(count):
            socket = FakeSocket()
            self.calls[socket] = asyncio.create_task(
                self.server(socket.scope, socket._incoming.get, socket._send)
            )
        await asyncio.sleep(0.01)
        self.calls = {socket: task for socket, task in self.calls.items() if not task.done()}
        return self.server.calls - before

    async def talk(self, turns):
        for _ in range(turns):
            for socket in self.calls:
                socket.say('{"type": "text", "text": "hello"}')
            await asyncio.sleep(10)

    async def hang_up(self):
        for socket in self.calls:
            socket.hang_up()
        await asyncio.gather(*self.calls.values())
        self.calls = {}

    async def state(self):
        return (await self.server.board.health())[1]["status"]


@pytest.fixture
def world(monkeypatch):
    @asynccontextmanager
    async def running(after_call=None, admits=True, tools=(), observers=(), **facts):
        self = World(**facts)
        monkeypatch.setattr(admission, "Machine", lambda: self)
        monkeypatch.setattr(ModelPool, "text_only", False)  # its callers type, but stand for voices
        monkeypatch.setattr(Worker, "in_use", lambda: [self])
        silent = dict.fromkeys(["vad", "stt", "tts", "turn_detector"])
        options = {"after_call": after_call, "observers": observers, **silent}
        app = VoiceApp(Agent(tools=tools), llm=ScriptedLLM(self.answer), **options)
        limits = ServerLimits(silent_seconds=3600, dead_line_seconds=3600)
        self.server, self.calls = asgi_app(app, limits=limits, metrics=False, admission=admits), {}
        async with self.server.lifespan():
            yield self
            await self.hang_up()

    return running


@pytest.mark.parametrize(
    ("facts", "least", "most"),
    [
        ({}, 75, 90),
        ({"cores": 16}, 75, 90),
        ({"cores": 2, "others": 1}, 75, 90),
        ({"cores": 0.5}, 37, 45),
        ({"slowness": 2}, 37, 45),
        ({"others": 1}, 10, 25),
        ({"cores": 2, "turn_seconds": 0.45}, 6, 12),
        ({"cores": 2, "turn_seconds": 1.15}, 2, 4),
        ({"cores": 2, "turn_seconds": 1.15, "others": 2}, 1, 1),
    ],
)
@on_virtual_time
async def test_a_burst_is_cut_to_size_before_any_load_shows(world, facts, least, most):
    async with world(**facts) as server:
        assert await server.state() == "ready"
        assert least <= await server.burst(120) <= most
        assert await server.server.board.health() == (
            503,
            {"status": "overloaded", "calls": len(server.calls)},
        )
        await server.hang_up()
        assert await server.state() == "ready"


@pytest.mark.parametrize("facts", [{}, {"cores": 2, "turn_seconds": 0.45}])
@on_virtual_time
async def test_callers_who_have_yet_to_speak_keep_their_places(world, facts):
    async with world(call_cost=0.001, **facts) as server:
        await server.burst(120)
        await asyncio.sleep(25)
        assert await server.burst(5) == 0
        await asyncio.sleep(30)  # by now they are plainly not talking
        assert await server.burst(5) >= 4


@on_virtual_time
async def test_one_dear_call_does_not_cap_the_crowd_that_follows(world):
    async with world(call_cost=0.03) as server:
        await server.burst(1)
        await server.talk(30)
        assert await server.burst(100) >= 70


@pytest.mark.parametrize(("cost", "least", "most"), [(0.03, 20, 27), (0.005, 120, 150)])
@on_virtual_time
async def test_what_calls_really_cost_is_learnt_for_the_next_burst(world, cost, least, most):
    async with world(call_cost=cost) as server:
        await server.burst(70)
        await server.talk(8)
        await server.hang_up()
        await asyncio.sleep(20)
        assert least <= await server.burst(160) <= most


@pytest.mark.parametrize(("cost", "least", "most"), [(2.0, 2, 3), (0.1, 20, 75)])
@on_virtual_time
async def test_what_a_turn_really_takes_of_a_model_replaces_the_guess(world, cost, least, most):
    async with world(cores=2, turn_seconds=0.45, turn_cost=cost) as server:
        await server.burst(2)
        await server.talk(10)
        await server.hang_up()
        assert least <= await server.burst(80) <= most


@on_virtual_time
async def test_the_guess_at_a_model_is_dropped_once_turns_have_shown_it_wrong(world):
    async with world(cores=2, turn_seconds=0.7) as server:
        await server.burst(5)
        await server.talk(12)
        assert await server.burst(100) >= 70


@pytest.mark.parametrize(
    "facts",
    [
        {"cores": 2, "turn_seconds": 1.15, "slowness": 3},
        {"cores": 2, "turn_seconds": 1.15, "slowness": 1.5, "others": 1},
        {"cores": 2, "turn_seconds": 1.15, "extra": 2},  # as while phrases are prewarmed
    ],
)
@on_virtual_time
async def test_a_second_tab_on_a_slow_or_busy_laptop_is_let_in(world, facts):
    async with world(**facts) as server:
        await server.burst(1)
        await asyncio.sleep(15)
        assert await server.burst(3) == 1


@on_virtual_time
async def test_one_long_stall_is_not_taken_for_what_calls_cost(world):
    async with world() as server:
        await server.burst(60)
        await server.talk(3)
        server.call_cost, usual = 1 / 60, server.call_cost
        asyncio.get_running_loop()._clock.now += 5
        await asyncio.sleep(0.01)
        server.call_cost = usual
        assert await server.burst(30) >= 15


@on_virtual_time
async def test_a_machine_that_was_only_slow_while_it_started_is_not_held_to_that(world):
    async with world(slowness=3) as server:
        server.slowness = 0.5
        await asyncio.sleep(1)
        assert await server.burst(150) == 150


def test_speed_is_the_best_that_has_been_seen(monkeypatch):
    seconds = iter([3, 1, 2])
    monkeypatch.setattr(machine, "_slowness", lambda tries: next(seconds))
    (found := Machine()).read()
    found.read()
    assert found.slowness == 1


def test_a_system_that_hides_its_processor_times_can_still_serve(monkeypatch):
    def hidden(percpu):
        raise FileNotFoundError("/proc/stat")

    monkeypatch.setattr(machine.psutil, "cpu_times", hidden)
    assert Machine().read().available > 0


class Embedded(ScriptedLLM):
    def __init__(self, **options):
        super().__init__({"": "Fine."})
        self.worker = Worker("embedded", **options)

    async def load(self):
        await self.worker.run(int)


async def first_capacity(monkeypatch, **models):
    idle = SimpleNamespace(cores=2, slowness=1, read=lambda: Usage(0, 0, 2))
    monkeypatch.setattr(admission, "Machine", lambda: idle)
    app = VoiceApp(Agent(), **dict.fromkeys(["vad", "stt", "tts", "turn_detector"]) | models)
    await app.load()
    (measure := admission.Admission(app, lambda: 0)).start()
    measure.stop()
    return measure.capacity


@on_virtual_time
async def test_calls_with_no_sound_are_not_taken_to_cost_what_voices_do(monkeypatch):
    assert await first_capacity(monkeypatch, llm=ScriptedLLM({})) > ServerLimits.calls
    assert await first_capacity(monkeypatch, llm=ScriptedLLM({}), tts=SimulatedTTS()) < 100


@pytest.mark.parametrize(
    ("llm", "hosted"),
    [
        (lambda: Fallback([ScriptedLLM({}), Embedded(turn_seconds=0.7)]), True),
        (lambda: Fallback([Embedded(turn_seconds=0.7), ScriptedLLM({})]), False),
        (Embedded, True),  # as with the worker that reads the answers to tasks
    ],
)
@on_virtual_time
async def test_a_spare_model_or_a_workers_light_jobs_keep_nobody_out(monkeypatch, llm, hosted):
    assert (await first_capacity(monkeypatch, llm=llm()) >= 75) == hosted


@on_virtual_time
async def test_calls_are_refused_while_others_take_the_cores_and_let_in_afterwards(world):
    async with world() as server:
        await server.burst(30)
        server.others = 1
        await server.talk(1)
        assert await server.burst(1) == 0
        server.others = 0
        await asyncio.sleep(3)
        assert await server.burst(1) == 1


@pytest.mark.parametrize("late", ["queue", "loop"])
@on_virtual_time
async def test_lasting_delay_refuses_calls_and_one_stall_does_not(world, late):
    async def delay(times):
        for _ in range(times):
            server.delay = 0.5 * (late == "queue")
            asyncio.get_running_loop()._clock.now += 0.5 * (late == "loop")
            await asyncio.sleep(0.25 if late == "queue" else 0.001)
        server.delay = 0

    async with world() as server:
        await server.burst(1)
        await delay(2)
        assert await server.burst(1) == 1
        await delay(8)
        assert await server.burst(1) == 0
        await asyncio.sleep(2)
        assert await server.burst(1) == 1


@on_virtual_time
async def test_with_admission_off_only_the_limit_counts(world):
    async with world(admits=False, turn_seconds=60) as server:
        assert await server.burst(201) == 200
        assert await server.state() == "full"


@on_virtual_time
async def test_a_phone_call_that_has_rung_keeps_its_place_for_a_while(world):
    async with world(cores=2, turn_seconds=60) as server:
        await server.server.board.promise(CallDetails())
        with pytest.raises(Refused):
            await server.server.board.promise(CallDetails())
        assert await server.burst(1) == 0
        await asyncio.sleep(11)
        assert await server.burst(1) == 1


@on_virtual_time
async def test_a_write_that_hangs_holds_neither_a_place_nor_the_shutdown(world):
    @tool(timeout=None)
    async def pay():
        await asyncio.Event().wait()

    told, now = [], asyncio.get_running_loop().time
    async with world(told.append, tools=pay, cores=2, turn_seconds=600) as server:
        await server.burst(1)
        await server.talk(1)
        next(iter(server.calls)).hang_up()
        await asyncio.sleep(1)
        assert await server.burst(1) == 1
        began = now()
        await server.server.drain(1)
        assert now() - began == pytest.approx(21, abs=0.5)
    assert len(told) == 2


@pytest.mark.parametrize("kind", ["waits", "blocks", "timed_out", "will_not_stop"])
@on_virtual_time
async def test_a_write_given_up_at_shutdown_is_named_in_the_log_and_the_record(
    world, caplog, monkeypatch, kind
):
    monkeypatch.setattr("voiceagents.testing.virtual_time.THREAD_PATIENCE", 0.002)
    release, errors = threading.Event(), []

    async def waits():
        await asyncio.Event().wait()

    def blocks():
        release.wait()

    async def will_not_stop():
        while not release.is_set():
            with suppress(BaseException):
                await asyncio.sleep(10)

    class Record(Observer):
        def event(self, event):
            if event.type == "error":
                errors.append(event.source)

    work = {"waits": waits, "will_not_stop": will_not_stop}.get(kind, blocks)
    pay = tool(work, name="pay", timeout=0.5 if kind == "timed_out" else None)
    now = asyncio.get_running_loop().time
    async with world(tools=pay, observers=[lambda session: Record()]) as server:
        try:
            await server.burst(1)
            await server.talk(1)
            async with asyncio.timeout(60):
                await server.server.drain(1)
            began = now()
            await server.server.drain(0)
            assert now() == began
        finally:
            release.set()
    assert "tool:pay" in errors
    assert "tool:pay: It had not finished when the call ended" in caplog.text


@on_virtual_time
async def test_a_drain_waits_for_after_call_which_refused_calls_get_too(world):
    told = []

    async def after_call(call):
        await asyncio.sleep(100)
        told.append(call.reason)

    async with world(after_call, cores=2, turn_seconds=60) as server:
        await server.burst(2)
        await server.server.drain(1)
        assert told == ["overloaded", "shutdown"]


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"cpu.max": "50000 100000"}),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "50000 100000"}),
        (
            "4:cpu,cpuacct:/docker/x",
            {"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"},
        ),
    ],
)
def test_a_containers_quota_is_found_wherever_it_is_set(tmp_path, monkeypatch, membership, files):
    for name, text in {"own": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "OWN_CGROUP", tmp_path / "own")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    assert usable_cores() == 0.5


@pytest.mark.parametrize(
    ("busy", "group", "available"), [(0.2, 0.2, 1.5), (1.7, 0.2, 0.5), (1.2, 1.2, 0.5)]
)
def test_what_others_use_of_the_cores_or_the_quota_is_not_available(
    monkeypatch, busy, group, available
):
    clocks = iter([(0, 0, 0, 0, 0), (1, 0.1, 0.2, busy, group)])
    monkeypatch.setattr(machine, "_own_cores", lambda: {0, 1})
    monkeypatch.setattr(machine, "_quotas", lambda: [(1.5, None)])
    monkeypatch.setattr(Machine, "_clocks", lambda self: next(clocks))
    assert Machine().read().available == pytest.approx(available)
