"""Finding the app that a command runs."""

import argparse
import importlib.util
import sys
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Final

from voiceagents.agents.agent import Agent
from voiceagents.cli.extras import stored_app
from voiceagents.errors import ConfigError, describe
from voiceagents.languages import check_language
from voiceagents.session.app import VoiceApp

ASSISTANT = (
    "You are a helpful voice assistant on a phone call. "
    "Reply with one short sentence of plain spoken English."
)
REPLACEABLE: Final = ("stt", "llm", "tts", "realtime")

_beside_app: set[str] = set()  # the modules that the last app file imported from its own folder


def add_app(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "app",
        nargs="?",
        metavar="APP",
        help="a Python file with an `app` (default: the built-in assistant)",
    )
    for kind in REPLACEABLE:
        add(f"--{kind}", metavar="PLUGIN[:MODEL]", help=f"in place of the app's `{kind}` model")
    add("--language", metavar="CODE", help="in place of the app's language: es, pt-BR, auto")
    add("--agent", metavar="NAME", help="a stored agent, in place of APP")


async def chosen_app(args: argparse.Namespace) -> VoiceApp:
    check_language(args.language, "--language")
    app = load_app(args.app) if args.agent is None else await stored_app(args)
    for kind in REPLACEABLE:
        if name := getattr(args, kind):
            app.options[kind] = name
    if args.language:
        app.options["language"] = args.language
        if args.app is args.agent is None:
            app.agent = Agent(id="assistant", instructions=ASSISTANT.replace("English", "words"))
    return app


def app_file(name: str) -> Path:
    if not (path := Path(name).resolve()).is_file():
        raise ConfigError(f"There is no app file {name}. Give a Python file that defines `app`.")
    return path


def load_app(name: str | None, *, afresh: bool = False) -> VoiceApp:
    """`afresh` shares no module from beside its file with the app that was loaded before."""
    if name is None:
        return VoiceApp(Agent(id="assistant", instructions=ASSISTANT))
    path = app_file(name)
    loader = SourceFileLoader("voiceagents_app", str(path))
    spec = importlib.util.spec_from_file_location(loader.name, path, loader=loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    if sys.path[:1] != [str(path.parent)]:
        sys.path.insert(0, str(path.parent))  # as `python FILE` does, for the modules beside it
    for stale in _beside_app if afresh else ():
        sys.modules.pop(stale, None)
    before = set(sys.modules)
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise ConfigError(
            f"{name}{''.join(lines[-1:])}: {describe(error).rstrip('.')}. "
            "Fix the file; --verbose shows the traceback."
        ) from error
    _beside_app.clear()
    _beside_app.update(each for each in sys.modules.keys() - before if _is_in(path.parent, each))
    app = getattr(module, "app", None)
    if not isinstance(app, VoiceApp):
        raise ConfigError(f"{name} has no VoiceApp named `app`. Add `app = VoiceApp(agent)`.")
    return app


def _is_in(folder: Path, module: str) -> bool:
    top = module.partition(".")[0]
    file = Path(getattr(sys.modules[module], "__file__", None) or "")
    own = file == folder / f"{top}.py" or file.is_relative_to(folder / top)
    return own and not top.startswith("voiceagents")
