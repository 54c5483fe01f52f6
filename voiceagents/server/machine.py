"""How much processor this process has, how much it uses, and how much others take."""

import math
import os
import time
import timeit
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

OWN_CGROUP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
BUSY = ("user", "system", "irq", "softirq", "steal")  # not "nice": such work gives way to ours
USUAL_SECONDS = 82e-6  # for `_exercise`, on the machine that docs/performance.md describes


def _own_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _quotas() -> Iterator[tuple[float, Path]]:
    """In cores, of this process's control group and those above it, in either version."""
    paths = {Path("/")}  # a container sees its own group at the top
    with suppress(OSError):
        for line in OWN_CGROUP.read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                paths |= {Path(own), *Path(own).parents}
    for path in paths:
        for top, names in [("", ["max"]), ("cpu", ["cfs_quota_us", "cfs_period_us"])]:
            folder = CGROUPS / top / path.relative_to("/")
            with suppress(OSError, ValueError):  # no such file, or "max" for no quota
                text = " ".join((folder / f"cpu.{name}").read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota / period, folder


def _used_by(group: Path) -> float:
    """Seconds of processor time."""
    with suppress(OSError, ValueError):
        return int((group / "cpuacct.usage").read_text()) / 1e9
    with suppress(OSError, ValueError):
        return int((group / "cpu.stat").read_text().partition("usage_usec")[2].split()[0]) / 1e6
    return 0.0


def usable_cores() -> float:
    """Those that this process may run on, within any container's quota."""
    return min([len(_own_cores()), *(cores for cores, _ in _quotas())])


def _exercise() -> None:
    sorted({str(number): number for number in range(1000)})


def _slowness(tries: int) -> float:
    best = min(timeit.repeat(_exercise, number=1, repeat=tries))
    return min(max(best / USUAL_SECONDS, 0.25), 4.0)


@dataclass(frozen=True)
class Usage:
    """In cores, since the last reading."""

    loop: float
    process: float
    available: float
    """What other processes have left."""


class Machine:
    """It must be read on the event loop's thread."""

    def __init__(self) -> None:
        self.cores = usable_cores()
        self.slowness = _slowness(50)
        """How long work takes here at best, if it takes 1 on the machine of our measurements."""
        self._own = _own_cores()
        self._group: Path | None
        self._quota, self._group = min(_quotas(), default=(math.inf, None))
        self._last = self._clocks()

    def _clocks(self) -> tuple[float, ...]:
        times = []
        with suppress(OSError):  # a hardened service may not read them
            times = [t for core, t in enumerate(psutil.cpu_times(percpu=True)) if core in self._own]
        busy = sum(getattr(each, name, 0.0) for each in times for name in BUSY)
        group = _used_by(self._group) if self._group else 0.0
        return time.perf_counter(), time.thread_time(), time.process_time(), busy, group

    def read(self) -> Usage:
        self.slowness = min(self.slowness, _slowness(2))  # the start may have been a bad moment
        before, self._last = self._last, self._clocks()
        wall, *spent = (now - then for now, then in zip(self._last, before, strict=True))
        loop, process, busy, group = (seconds / max(wall, 1e-3) for seconds in spent)
        # Over a short time, one tick of the system's coarse clocks can look like many cores.
        left = max(min(len(self._own) - busy, self._quota - group), 0.0)
        return Usage(loop, process, min(left + process, self.cores))
