"""Running the command as a user does."""

import json
import os
import subprocess
import sys
from pathlib import Path

COMMAND = [sys.executable, "-m", "voiceagents"]
EXAMPLES = Path(__file__).parents[2] / "examples"


def environment(**changes):
    """No test may reach a provider that the developer has set up."""
    return {k: v for k, v in os.environ.items() if not k.startswith("OPENAI_")} | changes


def run(*args, typed="", cwd=None, env=None):
    return subprocess.run(
        [*COMMAND, *map(str, args)],
        input=typed,
        capture_output=True,
        text=True,
        cwd=cwd,
        env=environment(**(env or {})),
        timeout=900,
    )


def events(result, *types):
    assert result.returncode == 0, result.stderr
    return [e for e in map(json.loads, result.stdout.splitlines()) if e["type"] in types]
