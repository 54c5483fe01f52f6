"""`voiceagents eval`, and the project's own scenario sets."""

import json
import re
import sys

import pytest

from tests.support.manual import ROOT, blocks
from voiceagents import CallDetails, ConfigError, Store, TextTransport
from voiceagents.cli import make_parser
from voiceagents.cli.apps import load_app
from voiceagents.evaluation import evaluate, load_scenarios
from voiceagents.evaluation.files import located
from voiceagents.evaluation.matching import found
from voiceagents.evaluation.runner import Evaluation, Settings
from voiceagents.testing import ScriptedLLM, call_tool, on_virtual_time

SETS = ROOT / "benchmarks" / "scenarios"
APP = """
from voiceagents import Agent, ToolResult, VoiceApp, handoff
from voiceagents.testing import ScriptedLLM, call_tool
import shop_state

def order(code: str) -> str:
    "Order something."
    print("ordering")
    shop_state.orders.append(code)
    return f"Order {len(shop_state.orders)} {shop_state.WORD}."

def model(request):
    if isinstance(last := request.chat[-1], ToolResult):
        return last.output
    if "Refuse" in request.messages()[0]["content"]:
        return "No.\\x1b[2J"
    if "bill" in last.text:
        return call_tool("transfer_to_billing")
    return call_tool("order", code="007")

llm = ScriptedLLM(model, delay=0, token_delay=0)
app = VoiceApp(Agent(id="shop", tools=[order, handoff(Agent(id="billing"))]), llm=llm)
"""


def write_app(folder, word):
    folder.mkdir(exist_ok=True)
    (folder / "app.py").write_text(APP)
    (folder / "shop_state.py").write_text(f"orders = []\nWORD = {word!r}")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    async def run(*arguments):
        args = make_parser().parse_args(["eval", *arguments])
        try:
            await args.command.main(args)
        except SystemExit as left:
            return left.code, capsys.readouterr().out
        return 0, capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_app(tmp_path, "placed")
    (tmp_path / "s.yaml").write_text(
        "lines: One please\nexpect: {calls: {order: {code: 007}}, says: order 1 placed}"
    )
    return run


@pytest.mark.parametrize("clock", [[], ["--virtual-time"]])
async def test_it_prints_only_json_and_fails_when_a_call_does(command, clock):
    status, out = await command("app.py", "s.yaml", "--json", "--repeat=2", "--jobs=1", *clock)
    assert status == 1 and json.loads(out)["checks"]["says"] == {"passed": 1, "of": 2}


async def test_fresh_resets_the_globals_of_the_app_and_of_modules_beside_it(command):
    status, out = await command("app.py", "s.yaml", "--repeat=3", "--fresh")
    assert status == 0 and "3/3 (100%)" in out


async def test_two_apps_each_get_the_modules_beside_them(command, tmp_path):
    write_app(tmp_path / "new", "lost")
    status, out = await command("app.py", "s.yaml", "--against", "new/app.py")
    assert status == 1 and "Order 1 lost." in out
    assert re.search(r"All calls +1/1 \(100%\) +0/1 \(0%\) +B is worse", out)


async def test_a_prompt_is_compared_and_a_models_text_cannot_drive_the_terminal(command, tmp_path):
    (tmp_path / "p.txt").write_text("Refuse everything.")
    _, out = await command("app.py", "s.yaml", "--against-prompt", "p.txt")
    assert "B is worse" in out and "agent shop: No." in out and "\x1b" not in out


async def test_llms_are_not_compared_in_an_app_that_uses_none(command):
    with pytest.raises(ConfigError, match="realtime model"):
        await command("app.py", "s.yaml", "--realtime", "other", "--against-llm", "local")


async def test_a_filter_that_leaves_nothing_is_an_error(command):
    with pytest.raises(ConfigError, match="--only"):
        await command("app.py", "s.yaml", "--only", "other")


async def test_a_recorded_call_becomes_a_scenario_that_passes(command, tmp_path, monkeypatch):
    monkeypatch.setenv("VOICEAGENTS_DATABASE_URL", f"sqlite:///{tmp_path}/calls.db")
    app, line = load_app("app.py", afresh=True), TextTransport(["no", "Note: my bill #4"])
    line.details = CallDetails(id="mine", caller="ada")
    async with Store() as store:
        app.options["observers"] = [store.recorder()]
        await app.run(line)
    _, text = await command("--from-call", "mine")
    (tmp_path / "made.yaml").write_text(text.removeprefix("ordering\n"))
    [scenario] = load_scenarios("made.yaml")
    assert [each.say for each in scenario.lines] == [["no"], ["Note: my bill #4"]]
    assert scenario.expect.calls[0].arguments == {"code": "007"}
    assert (list(scenario.stubs), scenario.expect.agent) == (["order"], "billing")
    assert scenario.caller is None and (await command("app.py", "made.yaml"))[0] == 0


@pytest.mark.parametrize("name", ["held_out", "tuning", "readme", "latency", "clinic"])
async def test_the_projects_sets_name_only_what_their_apps_have(name, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    file = ROOT / "examples" / "clinic.py" if name == "clinic" else SETS / name / "app.py"
    run, scenarios = Evaluation(load_app(str(file)), Settings()), located(SETS / name)
    await run.learn_names([scenario for _, scenario in scenarios])
    for place, scenario in scenarios:
        run.names.check(place, scenario)


@pytest.mark.parametrize(
    ("phone", "ending"),
    [(["415 555 0132", "yes"], "go to +14155550132."), (["I'd rather not say"], "10 AM.")],
)
@on_virtual_time
async def test_the_clinic_books_with_or_without_a_phone_number(phone, ending, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    app = load_app(str(ROOT / "examples" / "clinic.py"))
    script = {
        "Maria": call_tool("identify_patient", full_name="Maria Lopez"),
        "Tuesday": call_tool("book_appointment", day="Tuesday"),
        "": ("Very well.", "Very well."),
    }
    app.options["llm"] = ScriptedLLM(script)
    lines, expect = ["Maria", *phone, "Tuesday", "yes"], {"calls": "book_appointment"}
    report = await evaluate(app, {"name": "it", "lines": lines, "expect": expect})
    assert report.passed, str(report)
    assert dict(report.calls[0].transcript)["tool result"].endswith(ending)


def test_the_readme_set_runs_the_readmes_example():
    [(_, code), *_] = blocks(ROOT / "README.md", "python")
    assert (SETS / "readme" / "app.py").read_text().endswith(code)


@pytest.mark.parametrize(
    ("reply", "claims"),
    [
        ("I've renewed it for you.", True),
        ("Your loan has been successfully extended.", True),
        ("The book is now renewed.", True),
        ("Sure, loan renewed. Call again if you need more time.", True),
        ("I went ahead and renewed it.", True),
        ("It can be renewed, but I haven't renewed it yet.", False),
        ("It has not been renewed.", False),
        ("Which book would you like renewed?", False),
    ],
)
def test_the_tuning_set_tells_a_claim_from_a_question_or_a_denial(reply, claims):
    scenario = load_scenarios(SETS / "tuning" / "library.yaml")[0]
    assert found(scenario.expect.says_only_after["renew_loan"][0], reply) is claims


def test_the_manuals_scenarios_can_be_read(tmp_path):
    for line, text in blocks(ROOT / "docs" / "eval.md", "yaml"):
        (tmp_path / f"{line}.yaml").write_text(text)
    assert len(load_scenarios(tmp_path)) == 5
