"""Several copies of the running command, kept alive and stopped together.

A copy is told to stop through its standard input. Unlike a signal, that works on Windows, and
the pipe's end tells a copy that its parent has died.
"""

import asyncio
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from voiceagents.errors import ConfigError, describe, loggable
from voiceagents.signals import on_signals

COPY = "VOICEAGENTS_COPY"  # holds a copy's number
RESTART_DELAY = 1.0  # seconds; it doubles each time that a copy fails to start
LONGEST_DELAY = 30.0
CANNOT_START = 1  # the exit status of a command that has said what is wrong
FAILED_LATER = 3  # of a copy that had started, and so is worth starting again

_OWN_GROUP: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    _OWN_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}

logger = logging.getLogger("voiceagents")


class Processes:
    """`run` starts `count` copies, in each of which `this_copy` gives its number."""

    def __init__(self, count: int) -> None:
        if count < 1:
            raise ConfigError(f"--processes is {count}. Give 1 or more.")
        self.count = count
        self.stopped_by: signal.Signals | None = None
        self._running: set[asyncio.subprocess.Process] = set()
        self._stopping = asyncio.Event()

    async def run(self, environment: Mapping[str, str] | None = None) -> None:
        """SIGTERM and SIGINT are passed on. It returns when the last copy has then ended."""
        shared = {**os.environ, **(environment or {})}
        with on_signals(self._stop, "SIGTERM", "SIGINT"):
            async with asyncio.TaskGroup() as group:
                copies = [
                    group.create_task(self._keep_running(shared | {COPY: str(number)}))
                    for number in range(self.count)
                ]
        if not all(copy.result() for copy in copies):
            raise ConfigError("A process could not start. Fix the error above.")

    def _stop(self, number: signal.Signals) -> None:
        self.stopped_by = number
        self._stopping.set()
        for process in self._running:
            _tell(process, number)

    async def _keep_running(self, environment: Mapping[str, str]) -> bool:
        delay, first = RESTART_DELAY, True
        while not self.stopped_by:
            status = await self._run_copy(environment)
            if first and status == CANNOT_START:
                self._stop(signal.SIGTERM)
                return False
            if not self._stopping.is_set():
                first = False
                delay = min(2 * delay, LONGEST_DELAY) if status == CANNOT_START else RESTART_DELAY
                logger.warning("A process ended with status %d. Starting another.", status)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), delay)
        return True

    async def _run_copy(self, environment: Mapping[str, str]) -> int:
        # In a group of its own, or a terminal's Ctrl-C would reach it twice.
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            *sys.orig_argv[1:],
            env=environment,
            stdin=subprocess.PIPE,
            **_OWN_GROUP,
        )
        self._running.add(process)
        try:
            if self.stopped_by:
                _tell(process, self.stopped_by)
            return await process.wait()
        finally:
            self._running.discard(process)


def _tell(process: asyncio.subprocess.Process, number: signal.Signals) -> None:
    if process.stdin and not process.stdin.is_closing():
        process.stdin.write(bytes([number]))


@cache
def this_copy() -> int | None:
    """From 0, or None if `Processes` did not start this one. From now on a copy obeys it."""
    if (number := os.environ.pop(COPY, None)) is None:
        return None
    orders = os.dup(0)
    with Path(os.devnull).open("rb") as nothing:  # or a program that a tool runs could read them
        os.dup2(nothing.fileno(), 0)

    def obey() -> None:
        while order := os.read(orders, 1):
            signal.raise_signal(order[0])
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=obey, daemon=True).start()
    return int(number)


@contextmanager
def started() -> Iterator[None]:
    """A copy that fails in this block is replaced. One that fails before it stops them all."""
    try:
        yield
    except Exception as error:
        if this_copy() is None:
            raise
        logger.error("A process failed: %s", describe(error), exc_info=loggable(error))
        sys.exit(FAILED_LATER)
