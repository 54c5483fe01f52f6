"""Several copies of a command, kept running and stopped together."""

import asyncio
import signal
from collections.abc import Sequence
from contextlib import suppress

from voiceagents import ConfigError
from voiceagents.toolkit import get_logger

RESTART_DELAY = 1.0  # seconds; it doubles each time that a copy fails to start
LONGEST_DELAY = 30.0
CANNOT_START = 1  # the exit status of a command that has said what is wrong
FAILED_LATER = 3  # of a copy that had started, and so is worth starting again

logger = get_logger("voiceagents.livekit")


class Processes:
    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._running: set[asyncio.subprocess.Process] = set()
        self._stopping = asyncio.Event()

    async def run(self, count: int) -> None:
        async with asyncio.TaskGroup() as group:
            copies = [group.create_task(self._keep_running()) for _ in range(count)]
        if not all(copy.result() for copy in copies):
            raise ConfigError("A worker process could not start. Fix the error above.")

    def stop(self, number: signal.Signals) -> None:
        self._stopping.set()
        for process in self._running:
            with suppress(ProcessLookupError):
                process.send_signal(number)

    async def _keep_running(self) -> bool:
        delay, first = RESTART_DELAY, True
        while not self._stopping.is_set():
            # In a session of its own, or a terminal's Ctrl-C would reach it twice.
            process = await asyncio.create_subprocess_exec(
                *self._command, stdin=asyncio.subprocess.DEVNULL, start_new_session=True
            )
            self._running.add(process)
            if self._stopping.is_set():
                process.terminate()
            status = await process.wait()
            self._running.discard(process)
            if first and status == CANNOT_START:
                self.stop(signal.SIGTERM)
                return False
            if not self._stopping.is_set():
                first = False
                delay = min(2 * delay, LONGEST_DELAY) if status == CANNOT_START else RESTART_DELAY
                logger.warning("A worker process ended with status %d. Starting another.", status)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), delay)
        return True
