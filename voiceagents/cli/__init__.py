"""The `voiceagents` command.

A subcommand is a module with `configure(parser)`, and `async run(app, args, show)` or, if it takes
no app, `async main(args)`. Ours are in `commands`, and plugins add theirs through the
`voiceagents.commands` entry points. `--help` imports them all, so they stay light.

A module may also have `async check()`, for `doctor`. It returns whether the command is set up, and
a line that says how, or how to. It raises if what was set up is broken.
"""

import argparse
import asyncio
import io
import logging
import os
import sys
import threading
from contextlib import redirect_stdout

from voiceagents.cli import commands
from voiceagents.cli.output import Printer, log_to_terminal
from voiceagents.errors import describe, loggable
from voiceagents.threads import Threads

INTERRUPTED = 130
LAST_SECONDS = 10.0  # for the process to end once its command has


def make_parser(chosen: str | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="voiceagents", description="Real-time voice agents.")
    parsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in commands.installed(chosen).items():
        command = parsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        if hasattr(module, "run"):
            _add_run_options(command)
        command.add_argument("--verbose", action="store_true", help="show tracebacks")
        command.set_defaults(command=module, json=False)
        module.configure(command)
    return parser


def _add_run_options(command: argparse.ArgumentParser) -> None:
    from voiceagents.cli.apps import add_app

    add_app(command)
    add = command.add_argument
    add("--record", action="store_true", help="keep each call, with its audio, in the store")
    add("--record-text", action="store_true", help="the same with no audio")
    add("--trace", action="store_true", help="send spans to OTEL_EXPORTER_OTLP_ENDPOINT")
    add("--reload", action="store_true", help="start again when a Python file beside APP changes")


async def _run(args: argparse.Namespace, printer: Printer) -> None:
    if not hasattr(args.command, "run"):
        await args.command.main(args)
        return
    # Only now, as commands that take no app should not wait for these.
    from voiceagents.cli.apps import chosen_app
    from voiceagents.cli.extras import observing
    from voiceagents.cli.reload import SUPERVISED, supervise

    if args.reload and not os.getenv(SUPERVISED):
        await supervise(args.app)
    else:
        # asyncio's own few threads, which look up host names too, are soon all stuck in one tool.
        asyncio.get_running_loop().set_default_executor(Threads())
        app = await chosen_app(args)
        async with app, observing(app, args):
            await args.command.run(app, args, printer.show)


def _leave_soon(status: int) -> None:
    """Python would wait for ever for a thread or a task of the app's that does not end."""

    def leave() -> None:
        logging.getLogger("voiceagents").warning("Some of the app's work was left unfinished.")
        sys.stdout.flush()
        os._exit(status)

    timer = threading.Timer(LAST_SECONDS, leave)
    timer.daemon = True
    timer.start()


def _new_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:  # there is none for Windows
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()


def main() -> None:
    args = make_parser(*sys.argv[1:2]).parse_args()
    log_to_terminal(verbose=args.verbose)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal may lack a caller's characters
    printer = Printer(sys.stdout, as_json=args.json)
    try:
        # An app's own prints must not get between the events.
        events_only = args.json and hasattr(args.command, "run")
        with (
            redirect_stdout(sys.stderr if events_only else sys.stdout),
            asyncio.Runner(loop_factory=_new_loop) as runner,
        ):
            runner.run(_run(args, printer))
            _leave_soon(printer.failed)
    except KeyboardInterrupt:
        # A download or a read of the terminal cannot be cancelled, and exit would wait for it.
        print(file=sys.stderr, flush=True)
        os._exit(INTERRUPTED)
    except Exception as error:
        logging.getLogger("voiceagents").error(
            describe(error), exc_info=args.verbose or loggable(error)
        )
        sys.exit(1)
    sys.exit(printer.failed)
