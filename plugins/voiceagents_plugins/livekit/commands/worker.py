"""Take calls from LiveKit's dispatcher."""

import argparse
import os
import signal
from contextlib import AsyncExitStack

from voiceagents import VoiceApp
from voiceagents.toolkit import OnEvent, Processes, get_logger, on_signals, started, this_copy
from voiceagents_plugins import livekit
from voiceagents_plugins.livekit import commands
from voiceagents_plugins.livekit.options import DRAIN_TIMEOUT, MAX_CALLS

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
    add(
        "--metrics-port",
        type=int,
        metavar="N",
        help="serve /metrics and /healthz; processes take N, N+1, ...",
    )
    add("--metrics-host", default="127.0.0.1", help="off loopback, set VOICEAGENTS_TOKEN")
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
    processes, copy = Processes(args.processes), this_copy()
    options, server = commands.room_options(args), livekit.Server()
    worker = livekit.Worker(
        app,
        options,
        name=os.getenv("LIVEKIT_AGENT_NAME_OVERRIDE")
        or args.name
        or os.getenv("LIVEKIT_AGENT_NAME", ""),
        server=server,
        max_calls=args.max_calls,
        drain_timeout=args.drain_seconds,
        processes=args.processes,
    )
    if copy is None:  # a copy that is restarted during an outage must wait it out
        await server.check()
        if args.processes > 1:
            return await processes.run()
    async with AsyncExitStack() as stack:
        if args.metrics_port is not None:
            from voiceagents import serve_metrics

            port = args.metrics_port and args.metrics_port + (copy or 0)
            serving = serve_metrics(app, host=args.metrics_host, port=port, health=worker.health)
            port = await stack.enter_async_context(serving)
            logger.info("Serving /metrics and /healthz on port %d", port)
        await app.load()
        with started():
            await _work(worker)


async def _work(worker: "livekit.Worker") -> None:
    interrupts = 0

    def stop(number: signal.Signals) -> None:
        # Only a second Ctrl-C cuts calls: a service manager may well send SIGTERM twice.
        nonlocal interrupts
        interrupts += number == signal.SIGINT
        worker.drain(0 if interrupts > 1 else None)
        if interrupts > 2:
            raise KeyboardInterrupt  # not even `after_call` is waited for

    with on_signals(stop, *commands.STOP_SIGNALS):
        await worker.run()
