"""The rules that these tests themselves keep."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
CARELESS = """
import contextlib, socket, subprocess, sys, time
import pytest
from voiceagents_plugins import silero

@pytest.fixture(scope="module")
def listener():
    socket.create_server(("127.0.0.1", 0)).close()

def test_server(listener): ...

def test_process():
    with contextlib.suppress(Exception):
        subprocess.run([sys.executable, "-V"])

async def test_model():
    await silero.VAD().load()

@pytest.mark.slow
def test_marked():
    subprocess.run([sys.executable, "-V"])

@pytest.mark.timeout(0.1)
def test_endless():
    time.sleep(60)
"""


@pytest.mark.slow
def test_an_unmarked_test_that_is_slow_fails_and_an_endless_one_is_stopped(tmp_path):
    (file := tmp_path / "test_careless.py").write_text(CARELESS)
    command = [sys.executable, "-m", "pytest", "-v", "-c", "pyproject.toml", "-p", "tests.conftest"]
    output = subprocess.run(
        [*command, file], cwd=TESTS.parent, capture_output=True, text=True
    ).stdout
    for result in ("server ERROR", "process FAILED", "model FAILED", "marked PASSED"):
        assert f"test_{result}" in output
    assert "+ Timeout +" in output


def test_what_tests_share_comes_from_the_support_folder():
    for file in TESTS.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "tests":
                assert node.module.startswith("tests.support"), file
