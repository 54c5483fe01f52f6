"""Take calls from a web page, WebSockets and Twilio."""

import argparse

from voiceagents.events import OnEvent
from voiceagents.server.options import ServerLimits, ServerOptions
from voiceagents.server.run import serve, serve_in_processes
from voiceagents.session.app import VoiceApp


def configure(parser: argparse.ArgumentParser) -> None:
    # Secrets have no flags, since other users can read a command line.
    parser.epilog = (
        "Off loopback, set VOICEAGENTS_TOKEN. For phone calls, set TWILIO_AUTH_TOKEN and make "
        "/twilio the number's webhook."
    )
    add, default = parser.add_argument, " (default: %(default)s)"
    add("--host", default="127.0.0.1", help="the address to listen on" + default)
    add("--port", type=int, default=8000, help="0 takes a free one" + default)
    add("--public-url", metavar="URL", help="where callers find the page, behind a proxy")
    add("--origin", metavar="URL", action="append", default=[], help="a site that may call")
    add(
        "--reveal",
        action=argparse.BooleanOptionalAction,
        help="show every caller errors, instructions and tools' data (default: only the "
        "developer's link)",
    )
    for flag, count, meaning in [
        ("--processes", 1, "that share the port, each with its own models"),
        ("--max-calls", ServerLimits.calls, "for each process; a busy one takes fewer"),
    ]:
        add(flag, type=int, metavar="N", default=count, help=meaning + default)
    add("--no-admission", action="store_true", help="take up to --max-calls, however late they are")
    for flag, value, meaning in [
        ("--call-seconds", ServerLimits.call_seconds, "the longest call"),
        ("--drain-seconds", ServerLimits.drain_seconds, "how long calls go on after SIGTERM"),
    ]:
        add(flag, type=float, metavar="N", default=value, help=meaning + default)


async def run(app: VoiceApp, args: argparse.Namespace, show: OnEvent) -> None:
    limits = ServerLimits(
        calls=args.max_calls, call_seconds=args.call_seconds, drain_seconds=args.drain_seconds
    )
    options = ServerOptions(public_url=args.public_url, origins=args.origin, limits=limits)
    options["admission"] = not args.no_admission
    if args.reveal is not None:
        options["reveal"] = args.reveal
    if args.processes == 1:
        await serve(app, host=args.host, port=args.port, **options)
    else:
        await serve_in_processes(app, args.processes, host=args.host, port=args.port, **options)
