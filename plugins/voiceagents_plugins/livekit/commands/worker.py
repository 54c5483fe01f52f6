"""Take calls from LiveKit's dispatcher."""

import argparse
import asyncio
import os
import signal
import sys
from contextlib import AsyncExitStack, suppress

from voiceagents import ConfigError, VoiceApp
from voiceagents.toolkit import OnEvent, describe, get_logger, loggable, on_signals
from voiceagents_plugins import livekit
from voiceagents_plugins.livekit import commands
from voiceagents_plugins.livekit.load import CpuLoad
from voiceagents_plugins.livekit.options import DRAIN_TIMEOUT, MAX_CALLS
from voiceagents_plugins.livekit.processes import FAILED_LATER, Processes

logger = get_logger("voiceagents.livekit")


def configure(parser: argparse.ArgumentParser) -> None:
    add, default = parser.add_argument, "(default: %(default)g)"
    add("--name", default="", help="take only rooms that ask for this name (default: every room)")
    add("--max-calls", type=int, default=MAX_CALLS, metavar="N", help=f"a process {default}")
    add("--processes", type=int, default=1, metavar="N", help=f"each loads the models {default}")
    add(
        "--drain-seconds",
        type=float,
        default=DRAIN_TIMEOUT,
        metavar="S",
        help=f"seconds that calls may go on after SIGTERM {default}",
    )
    add("--metrics-port", type=int, metavar="N", help="serve /metrics; processes take N, N+1, ...")
    add("--metrics-host", default="127.0.0.1", help="off loopback, set VOICEAGENTS_TOKEN")
    add("--parent", type=int, help=argparse.SUPPRESS)
    commands.add_room_options(parser)


async def check() -> tuple[bool, str]:
    names = ("LIVEKIT_URL", "LIVEKIT_API_KEY", "LIVEKIT_API_SECRET")
    if not any(map(os.getenv, names)):
        return False, f"For LiveKit rooms, set {', '.join(names)}."
    commands.quieten_sdk(verbose=False)
    await (server := livekit.Server()).check()
    return True, f"LiveKit at {server.url} accepts the keys"


async def run(app: VoiceApp, args: argparse.Namespace, show: OnEvent) -> None:
    commands.quieten_sdk(verbose=args.verbose)
    if args.processes < 1:
        raise ConfigError(f"--processes is {args.processes}. Give 1 or more.")
    options, server = commands.room_options(args), livekit.Server()
    worker = livekit.Worker(
        app,
        options,
        name=args.name,
        server=server,
        max_calls=args.max_calls,
        drain_timeout=args.drain_seconds,
        load=lambda: cpu(),
    )
    if not args.parent:  # a copy that is restarted during an outage must wait it out
        await server.check()
    if args.processes > 1 and not args.parent:
        again = [sys.executable, "-m", "voiceagents", "worker", f"--parent={os.getpid()}"]
        copies = Processes([*again, *sys.argv[2:]])
        with on_signals(copies.stop, *commands.STOP_SIGNALS):
            return await copies.run(args.processes)
    async with AsyncExitStack() as stack:
        if args.metrics_port is not None:
            await _serve_metrics(app, args, stack)
        await app.load()
        cpu = CpuLoad(args.processes)  # from here, as loading the models is no measure of calls
        try:
            await _work(worker, args.parent)
        except Exception as error:
            if not args.parent:
                raise
            logger.error("A worker process failed: %s", describe(error), exc_info=loggable(error))
            sys.exit(FAILED_LATER)


async def _serve_metrics(app: VoiceApp, args: argparse.Namespace, stack: AsyncExitStack) -> None:
    """On the first free port of the processes' range, so that a restarted one finds its own."""
    from voiceagents import serve_metrics

    async def serve_on(port: int) -> None:
        port = await stack.enter_async_context(
            serve_metrics(app, host=args.metrics_host, port=port)
        )
        logger.info("Serving /metrics on port %d", port)

    *others, last = range(args.metrics_port, args.metrics_port + args.processes)
    for port in others:
        with suppress(ConfigError):
            return await serve_on(port)
    await serve_on(last)


async def _work(worker: "livekit.Worker", parent: int | None) -> None:
    interrupts = 0

    def stop(number: signal.Signals) -> None:
        # Only a second Ctrl-C cuts calls: a service manager may well send SIGTERM twice.
        nonlocal interrupts
        interrupts += number == signal.SIGINT
        worker.drain(0 if interrupts > 1 else None)

    with on_signals(stop, *commands.STOP_SIGNALS):
        async with asyncio.TaskGroup() as group:
            working = group.create_task(worker.run())
            while parent and not working.done():
                await asyncio.wait([working], timeout=1)
                if os.getppid() != parent:
                    worker.drain()
