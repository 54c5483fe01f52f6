"""Hold a whole call with no sound card."""

import argparse
import asyncio
import logging
import os
from pathlib import Path

from voiceagents.audio import AudioFrame
from voiceagents.characters import has_words
from voiceagents.cli.stored import add_caller, call_details
from voiceagents.errors import AudioError, ConfigError
from voiceagents.events import OnEvent
from voiceagents.session.app import VoiceApp
from voiceagents.transports.audio_files import read_audio, write_wav
from voiceagents.transports.scripted import FileTransport

RATE = 24_000

logger = logging.getLogger("voiceagents")


def configure(parser: argparse.ArgumentParser) -> None:
    turn = {"action": "append", "dest": "turns", "default": []}
    add = parser.add_argument
    add("--say", metavar="TEXT", help="a caller's turn, synthesised; repeatable", **turn)  # type: ignore[arg-type]
    add("--input", metavar="FILE", type=Path, help="a recorded turn; repeatable", **turn)  # type: ignore[arg-type]
    add("--voice", metavar="PLUGIN[:MODEL]", default="piper_steady", help="the TTS for --say")
    add("--output", metavar="FILE", type=Path, help="write a WAV: caller left, agent right")
    add_caller(parser)
    add("--json", action="store_true", help="print one event a line")


async def run(app: VoiceApp, args: argparse.Namespace, show: OnEvent) -> None:
    # What can be checked at once is checked before any model is loaded.
    details = call_details(args)
    files = [turn for turn in args.turns if isinstance(turn, Path)]
    recordings = {path: await asyncio.to_thread(read_audio, path, RATE) for path in files}
    if args.output:
        _check_output(args.output, files)
    if any(isinstance(turn, str) and not has_words(turn) for turn in args.turns):
        raise ConfigError("A --say has no words in it. Give the text that the caller says.")
    await app.load()
    turns = [
        recordings.get(turn) or await _synthesise(app, args.voice, turn) for turn in args.turns
    ]
    transport = FileTransport(turns, RATE)
    transport.details = details
    try:
        await app.run(transport, show)
    finally:
        if args.output and (recording := transport.recording).duration:
            write_wav(args.output, recording)
            logger.info("Wrote %s (%.1f s)", args.output, recording.duration)


def _check_output(path: Path, inputs: list[Path]) -> None:
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise AudioError(f"Cannot write {path}. Name a file in a folder that exists and is yours.")
    if path.exists() and any(map(path.samefile, inputs)):
        raise AudioError(f"{path} is also an --input, and would be lost. Choose another --output.")


async def _synthesise(app: VoiceApp, voice: str, text: str) -> AudioFrame:
    tts = await app.shared.pool.get("tts", voice)
    return AudioFrame.join([frame async for frame in tts.synthesize(text)])
