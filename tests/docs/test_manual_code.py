"""Each Python block of the manual is run by itself, with simulated models and no network."""

import ast
import asyncio
import inspect
import subprocess
import sys

import pytest

from tests.support.manual import PAGES, ROOT, blocks, name
from voiceagents import (
    Agent,
    AgentSession,
    CallDetails,
    CallSummary,
    ChatContext,
    Store,
    TextTransport,
    Usage,
    VoiceApp,
)

BLOCKS = {f"{name(page)}:{line}": code for page in PAGES for line, code in blocks(page, "python")}
# These need a device, a port, a LiveKit server or a model's files. Their features have own tests.
NEED_MORE = ("MicrophoneTransport(", " serve(", "livekit.", ".synthesize(", ".transcribe(")


class AnyTemplate:
    async def template(self, id, version):
        return "Be brief."


def check_calls(tree, scope):
    """Each call of something imported or global, run or not, must fit its signature."""

    def resolve(node):
        if isinstance(node, ast.Attribute) and (owner := resolve(node.value)) is not None:
            return getattr(owner, node.attr)
        return scope.get(node.id) if isinstance(node, ast.Name) else None

    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        function = resolve(call.func)
        if function and not (isinstance(function, type) and issubclass(function, Exception)):
            keywords = {keyword.arg: None for keyword in call.keywords if keyword.arg}
            inspect.signature(function).bind(*call.args, **keywords)


async def finished_session():
    return await VoiceApp(Agent()).run(TextTransport(["Hello"]))


async def call(function):
    async with Store() as store:
        given = {str: "Hello", Store: store, AgentSession: await finished_session()}
        given[CallSummary] = CallSummary(CallDetails(), "hang_up", ChatContext(), {}, Usage())
        parameters = inspect.signature(function).parameters.values()
        await function(*(given[parameter.annotation] for parameter in parameters))


async def use(value):
    if isinstance(value, type) and issubclass(value, Agent) and value.__module__ == __name__:
        value = value()
    if isinstance(value, Agent):
        await VoiceApp(value, prompts=AnyTemplate()).load(hears=False, speaks=False)
    elif isinstance(value, VoiceApp):
        await value.load()
        if isinstance(value.agent, Agent) or inspect.isfunction(value.agent):
            events = []
            await value.run(TextTransport(["When is the tour?"]), events.append)
            assert not [event for event in events if event.type == "error"]
            assert "Fine." in [event.text for event in events if event.type == "agent_message"]


@pytest.mark.parametrize("place", BLOCKS)
def test_a_block_runs_and_what_it_defines_works(place, offline):
    code, scope = BLOCKS[place], {"__name__": __name__}
    exec(compile(tree := ast.parse(code), place, "exec"), scope)
    check_calls(tree, scope)
    for node in tree.body:
        if isinstance(node, ast.AsyncFunctionDef) and node.name.startswith("test_"):
            scope[node.name]()
        elif isinstance(node, ast.AsyncFunctionDef) and not node.decorator_list:
            source = ast.unparse(node)
            if f"run({node.name}())" not in code and not any(x in source for x in NEED_MORE):
                asyncio.run(call(scope[node.name]))
    for value in list(scope.values()):
        asyncio.run(use(value))


@pytest.mark.slow
def test_no_block_uses_a_name_that_it_lacks(tmp_path):
    for place, code in BLOCKS.items():
        (tmp_path / f"{place.replace('/', '-').replace(':', '-')}.py").write_text(code)
    command = [sys.executable, "-m", "ruff", "check", "--no-cache", "--select", "F", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert BLOCKS and result.returncode == 0, result.stdout + result.stderr
