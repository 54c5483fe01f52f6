"""Have simulated callers ring an app, and check what it does."""

from __future__ import annotations

import argparse
import asyncio
import json
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, redirect_stdout
from functools import partial
from typing import TYPE_CHECKING

from voiceagents.agents.handoffs import is_agent
from voiceagents.cli.apps import REPLACEABLE, load_app
from voiceagents.cli.output import discard, plain
from voiceagents.errors import ConfigError
from voiceagents.files import read_text
from voiceagents.session.app import VoiceApp

if TYPE_CHECKING:
    from voiceagents.evaluation import Comparison, Report

MODEL = "PLUGIN[:MODEL]"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The app's tools really run, unless a scenario has stubs for them."
    add = parser.add_argument
    add("app", nargs="?", metavar="APP", help="a Python file with an `app`")
    add("scenarios", nargs="*", metavar="SCENARIOS", help="YAML files, or folders of them")
    add("--only", metavar="TEXT", help="run the scenarios whose name holds this")
    add("--repeat", type=int, metavar="N", help="calls for each scenario, in place of its own")
    add("--jobs", type=int, metavar="N", help="calls at once (default: 4, or 1 on embedded models)")
    add("--pass-rate", type=float, metavar="SHARE", help="of all calls, such as 0.9, to succeed")
    add("--spoken", action="store_true", help="speak every scenario, through the speech models")
    add("--voice", metavar=MODEL, action="append", default=[], help="a caller's; repeatable")
    add("--caller-llm", metavar=MODEL, help="plays callers with a goal (default: the app's LLM)")
    add("--judge", metavar=MODEL, help="grades rubrics (default: the app's LLM)")
    for kind in REPLACEABLE:
        add(f"--{kind}", metavar=MODEL, help=f"in place of the app's `{kind}` model")
    add("--against", metavar="APP", help="compare with this app")
    add("--against-llm", metavar=MODEL, help="compare with the app on this LLM")
    add("--against-prompt", metavar="FILE", help="compare with the first agent on this prompt")
    add("--fresh", action="store_true", help="run APP's file again for each call")
    add("--virtual-time", action="store_true", help="skip all waiting; only with no network")
    add("--json", action="store_true", help="print the results, with every transcript, as JSON")
    add("--from-call", metavar="ID", help="print a recorded call as a scenario, and run nothing")


async def main(args: argparse.Namespace) -> None:
    if args.from_call:
        return await _print_scenario(args)
    if not args.scenarios:
        raise ConfigError("Give an app and its scenarios: voiceagents eval app.py scenarios.yaml")
    with redirect_stdout(sys.stderr):  # an app's own prints must not get into the results
        result = await (_on_virtual_time(args) if args.virtual_time else _evaluate(args))
    lines = [json.dumps(result.to_dict(), indent=2)] if args.json else map(plain, result.lines())
    try:
        print(*lines, sep="\n", flush=True)
    except BrokenPipeError:
        discard(sys.stdout)
    if not result.passed:
        raise SystemExit(1)


async def _print_scenario(args: argparse.Namespace) -> None:
    from voiceagents.evaluation import scenario_from
    from voiceagents.store.store import Store

    if args.app:
        raise ConfigError("--from-call only prints a scenario. Save it to a file, then run that.")
    async with Store() as store:
        text = scenario_from(await store.calls.get(args.from_call))
    sys.stdout.buffer.write(text.encode())  # it is bound for a file, whatever the terminal can show


async def _on_virtual_time(args: argparse.Namespace) -> Report | Comparison:
    from voiceagents.testing.virtual_time import on_virtual_time

    result: Future[Report | Comparison] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(on_virtual_time(_evaluate)(args))
        except BaseException as error:
            result.set_exception(error)

    # That clock needs a loop of its own. A daemon, so that Ctrl-C does not wait for it.
    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


def _load(args: argparse.Namespace, file: str, llm: str | None, prompt: str | None) -> VoiceApp:
    app = load_app(file, afresh=True)
    for kind in REPLACEABLE:
        if name := getattr(args, kind):
            app.options[kind] = name
    if llm:
        if getattr(app.agent, "llm", None):
            raise ConfigError(f"The agent in {file} names its own LLM. Use --against with a copy.")
        if app.options.get("realtime") or getattr(app.agent, "realtime", None):
            raise ConfigError(f"{file} speaks with a realtime model. Use --against with a copy.")
        app.options["llm"] = llm
    if prompt is not None:
        if not is_agent(app.agent):
            raise ConfigError(f"{file} chooses its agent for each call. Use --against with a copy.")
        app.agent.instructions, app.agent.prompt = prompt, None  # type: ignore[union-attr]
    return app


def _sides(args: argparse.Namespace) -> list[tuple[str, Callable[[], VoiceApp]]]:
    """The name of each app to be run, and how to load it."""
    sides = [(args.app, partial(_load, args, args.app, None, None))]
    if args.against or args.against_llm or args.against_prompt:
        file, prompt = args.against or args.app, args.against_prompt
        name = " with ".join(filter(None, (file, args.against_llm, prompt)))
        text = read_text(prompt).strip() if prompt else None
        sides.append((name, partial(_load, args, file, args.against_llm, text)))
    return list(sides)


async def _evaluate(args: argparse.Namespace) -> Report | Comparison:
    from voiceagents.evaluation import Comparison
    from voiceagents.evaluation.files import located
    from voiceagents.evaluation.runner import Evaluation, Settings

    settings = Settings(
        *(args.repeat, args.jobs, args.spoken, args.voice),
        *(args.caller_llm, args.judge, args.pass_rate),
        progress=True,
    )
    scenarios = [each for each in located(args.scenarios) if (args.only or "") in each[1].name]
    if not scenarios:
        raise ConfigError(f"No scenario's name holds {args.only!r}. Change --only.")
    sides = _sides(args)
    async with AsyncExitStack() as stack:
        runs = [
            Evaluation(
                await stack.enter_async_context(load()), settings, load if args.fresh else None
            )
            for _, load in sides
        ]
        first, second = runs[0], runs[-1]
        if second is not first:  # they load each model once, and either may have a tool
            second.app.shared.pool, second.names = first.app.shared.pool, first.names
            await second.learn_names([scenario for _, scenario in scenarios])
        await first.prepare(scenarios)
        if second is first:
            return await first.run()
        second.caller, second.judge = first.caller, first.judge
        await second.prepare(scenarios)
        return Comparison(await first.run("A"), await second.run("B"), (sides[0][0], sides[1][0]))
