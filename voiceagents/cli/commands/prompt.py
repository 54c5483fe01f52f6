"""Print the request that the LLM would get for a call's first turn. Nothing is sent."""

import argparse
import json
import sys
from collections.abc import AsyncIterator

from voiceagents.chat import ChatRequest
from voiceagents.cli.output import plain
from voiceagents.events import OnEvent
from voiceagents.session.app import VoiceApp
from voiceagents.transports.scripted import TextTransport


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--say", default="Hello.", metavar="TEXT", help="the caller's words")
    parser.add_argument("--json", action="store_true", help="print it as one JSON object")


async def run(app: VoiceApp, args: argparse.Namespace, show: OnEvent) -> None:
    session = app.session(observers=(), after_call=None, on_close=lambda reason, history: None)
    outcomes: list[ChatRequest | Exception] = []

    async def caller() -> AsyncIterator[str]:
        """Its turn comes once the agent has entered and greeted."""
        try:
            outcomes.append(await session.preview(args.say))
        except Exception as error:
            outcomes.append(error)
        yield ""

    transport = TextTransport(caller())
    await session.run(await app.agent_for(transport.details), transport)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
        # With --json, `sys.stdout` is kept for the app's own prints.
        print(_as_json(outcome) if args.json else _as_text(outcome), file=sys.__stdout__)


def _as_json(request: ChatRequest) -> str:
    tools = [tool.as_function() for tool in request.tools]
    return json.dumps({"messages": request.messages(), "tools": tools})


def _as_text(request: ChatRequest) -> str:
    parts = [f"[{message['role']}]\n{message['content']}" for message in request.messages()]
    parts += (
        f"[tool {t.name}]\n{t.description}\n{json.dumps(t.parameters)}" for t in request.tools
    )
    return "\n".join(map(plain, "\n\n".join(parts).split("\n")))
