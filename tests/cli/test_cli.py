import signal
import subprocess
import sys

import pytest
import soundfile

from tests.support.command import COMMAND, EXAMPLES, environment, events, run
from tests.support.openai_server import OpenAIServer, calls, fails, says

pytestmark = pytest.mark.slow

ECHO = """
from voiceagents import Agent, VoiceApp
print("loading")
async def echo(ctx, request):
    print("thinking")
    if request.chat.last_user_text == "bye":
        ctx.end_call()
    yield f"Heard {request.chat.last_user_text}"
app = VoiceApp(Agent(llm_node=echo), llm=None)
"""
MODEL_LIBRARIES = (
    "onnxruntime ctranslate2 faster_whisper piper openai huggingface_hub tokenizers livekit torch"
)


@pytest.fixture
def echo(tmp_path):
    (path := tmp_path / "app.py").write_text(ECHO)
    return path


@pytest.mark.parametrize("command", ["--help", "chat"])
def test_help_and_chat_load_no_speech_model_or_its_library(command, echo):
    result = run(command, echo, typed="hi\n", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "voiceagents.cli" in imported
    assert not imported & set(MODEL_LIBRARIES.split())


def test_json_output_is_events_alone_and_lines_are_taken_as_editors_save_them(echo):
    result = run("chat", echo, "--json", typed="\ufeffcafé\r\n\r\n  \rlast")
    said = [event["text"] for event in events(result, "user_message", "agent_message")]
    assert said == ["café", "Heard café", "last", "Heard last"]


def test_a_models_text_cannot_drive_the_terminal(echo):
    assert "\x1b" not in run("chat", echo, typed="\x1b[2J hi\n").stdout


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize(("line", "status"), [("hi", 130), ("bye", 0)])
def test_ctrl_c_and_an_agents_hang_up_end_cleanly_while_input_is_open(echo, line, status):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*COMMAND, "chat", echo, "--json"],
        text=True,
        env=environment(),
        **pipes,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        print(line, file=process.stdin, flush=True)
        next(event for event in process.stdout if "agent_message" in event)
        if status:
            process.send_signal(signal.SIGINT)
        assert process.wait(30) == status
        assert '"closed"' in process.stdout.read()
        assert process.stderr.read().split() == ["loading", "thinking"]


FILES = {
    "empty.wav": "",
    "notes.mp3": "These are not sounds.",
    "syntax.py": "def (",
    "raises.py": "\nimport missing_module",
    "no_app.py": "app = 5",
}


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("call --input absent.wav", "absent.wav: No such file"),
        ("call --input empty.wav", "empty.wav is empty"),
        ("call --input notes.mp3", "notes.mp3 is not audio"),
        ("call --input .", "Is a directory"),
        ("call --say hi --output absent/call.wav", "Cannot write absent/call.wav"),
        ("call --input real.wav --output real.wav", "would be lost"),
        ("call --say ...", "no words"),
        ("chat absent.py", "no app file absent.py"),
        ("chat syntax.py", "SyntaxError"),
        ("chat raises.py", "raises.py, line 2: ModuleNotFoundError"),
        ("chat no_app.py", "Add `app = VoiceApp(agent)`"),
        ("chat --llm gpt-6-luna", "one of: anthropic, azure, gemini, groq, local"),
        ("chat --llm openai", "OPENAI_API_KEY"),
        ("download --llm local:nobody/nothing", "voiceagents download"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_status(tmp_path, args, words):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    soundfile.write(tmp_path / "real.wav", [0.0] * 800, 8000)
    result = run(*args.split(), cwd=tmp_path, env={"HF_HUB_OFFLINE": "1"})
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert words in line


def test_a_providers_refusal_is_one_line_an_apology_and_a_failing_status():
    with OpenAIServer() as server:
        server.chat.append(fails(404, "The model `nope` does not exist."))
        result = run("chat", "--llm", "openai:nope", typed="hi\n", env=server.env)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and "does not exist" in line and "Sorry" in result.stdout


def test_a_greeting_a_tool_and_a_handoff_make_requests_that_a_strict_server_accepts():
    with OpenAIServer() as server:
        server.chat += [
            calls("find_table", party=20, time="19:00"),
            says("Too many."),
            calls("to_billing"),
            says("Go on."),
        ]
        args = "chat", EXAMPLES / "restaurant.py", "--llm", "openai", "--json"
        result = run(*args, typed="twenty at seven\nmy bill\n", env=server.env)
    said = [(event["agent"], event["text"]) for event in events(result, "agent_message")]
    assert said[1:] == [("host", "Too many."), ("billing", "Billing here."), ("billing", "Go on.")]
    assert "billing questions" in server.bodies()[-1]["messages"][0]["content"]


def test_the_language_flag_reaches_the_prompt_and_a_bad_one_is_named(echo):
    assert "Answer in Portuguese (pt-BR)" in run("prompt", echo, "--language", "pt-BR").stdout
    refused = run("prompt", echo, "--language", "spanish")
    assert refused.returncode and "--language is 'spanish'" in refused.stderr
