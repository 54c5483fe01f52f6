"""Join one LiveKit room."""

import argparse

from voiceagents import VoiceApp
from voiceagents.toolkit import OnEvent, get_logger, on_signals
from voiceagents_plugins import livekit
from voiceagents_plugins.livekit import commands

logger = get_logger("voiceagents.livekit")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--room", required=True, metavar="NAME")
    parser.add_argument("--identity", help="the agent's own (default: a random one)")
    commands.add_room_options(parser)
    parser.add_argument("--json", action="store_true", help="print one event a line")


async def run(app: VoiceApp, args: argparse.Namespace, show: OnEvent) -> None:
    commands.quieten_sdk(verbose=args.verbose)
    options, server = commands.room_options(args), livekit.Server()
    transport = livekit.RoomTransport(args.room, options, server=server, identity=args.identity)
    await server.check()  # before the models, which may take minutes to fetch
    await app.load()
    with on_signals(lambda _: transport.end("shutdown"), *commands.STOP_SIGNALS):
        async with transport:
            logger.info("Ready: in room %r at %s", args.room, server.url)
            reason = await transport.hold_call(app, show)
    if reason in ("error", "connection_lost"):
        raise livekit.LiveKitError(
            f"The call ended early ({reason}). Check the server; --verbose shows LiveKit's log."
        )
    logger.info("Left room %r: %s.", args.room, reason)
