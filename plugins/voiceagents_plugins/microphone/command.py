"""Talk to the agent through the microphone and speakers."""

import argparse
import asyncio
import json
import logging
import sys
from dataclasses import asdict

from voiceagents import AudioError, Event, VoiceApp
from voiceagents.toolkit import OnEvent, on_signals
from voiceagents_plugins.microphone.devices import Device, choose, list_devices, none_found
from voiceagents_plugins.microphone.keys import END_OF_INPUT, on_keys
from voiceagents_plugins.microphone.screen import Screen, open_screen
from voiceagents_plugins.microphone.status import Status
from voiceagents_plugins.microphone.transport import BUFFER, MicrophoneTransport

REDRAW = 0.08  # seconds

logger = logging.getLogger("voiceagents")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--list-devices", action="store_true", help="list microphones and speakers, and exit")
    add("--input-device", metavar="DEVICE", help="the microphone: a number, or part of a name")
    add("--output-device", metavar="DEVICE", help="the speaker: a number, or part of a name")
    add(
        "--no-echo-cancellation",
        dest="echo_cancellation",
        action="store_false",
        help="leave the sound as it is, and do not listen while the agent speaks",
    )
    add(
        "--buffer",
        metavar="SECONDS",
        type=float,
        default=BUFFER,
        help="the sound that each device holds; raise it if you hear crackles (%(default)s)",
    )
    add("--json", action="store_true", help="print one event a line")


async def check() -> tuple[bool, str]:
    try:
        microphone = await asyncio.to_thread(choose, "input", None)
        speaker = await asyncio.to_thread(choose, "output", None)
    except AudioError as error:
        return False, str(error)
    return True, f"Microphone: {microphone.name}. Speaker: {speaker.name}"


async def run(app: VoiceApp, args: argparse.Namespace, show: OnEvent) -> None:
    if args.list_devices:
        _print_devices(await asyncio.to_thread(list_devices), as_json=args.json)
        return
    transport = await asyncio.to_thread(
        MicrophoneTransport,
        args.input_device,
        args.output_device,
        echo_cancellation=args.echo_cancellation,
        buffer=args.buffer,
    )
    logger.info("Loading the models.")
    await app.load()
    logger.info("Microphone: %s. Speaker: %s.", transport.microphone.name, transport.speaker.name)
    # Left to themselves, these would end the process with the terminal changed.
    stopping = on_signals(lambda _: transport.hang_up(), "SIGTERM", "SIGHUP", "SIGQUIT")
    with stopping, open_screen(verbose=args.verbose) as screen:
        async with transport:
            await _hold_call(app, transport, screen, show)


async def _hold_call(
    app: VoiceApp, transport: MicrophoneTransport, screen: Screen, show: OnEvent
) -> None:
    def toggle_mute() -> None:
        transport.muted = not transport.muted
        if not screen.live:
            logger.info("Muted." if transport.muted else "Unmuted.")

    def on_event(event: Event) -> None:
        status.note(event)
        with screen.erased():
            show(event)
        draw()

    def draw() -> None:
        if screen.live:
            screen.draw(status.lines(screen.width, transport.level, transport.muted))

    actions = {"m": toggle_mute, " ": toggle_mute, "i": transport.interrupt}
    with on_keys(actions | dict.fromkeys(("q", END_OF_INPUT), transport.hang_up)) as keys:
        status = Status(keys=keys, half_duplex=transport.half_duplex)
        call = asyncio.create_task(app.run(transport, on_event))
        try:
            while not call.done():
                draw()
                await asyncio.wait([call], timeout=REDRAW)
        finally:
            call.cancel()
            await call


def _print_devices(devices: list[Device], *, as_json: bool) -> None:
    if not devices:
        raise none_found("sound device")
    for device in devices:
        row = (
            f"{device.kind:6} {device.number:3}  {device.name}  "
            f"({device.sample_rate} Hz{', default' * device.default})"
        )
        # With --json, `sys.stdout` leads to standard error.
        print(json.dumps(asdict(device)) if as_json else row, file=sys.__stdout__)
