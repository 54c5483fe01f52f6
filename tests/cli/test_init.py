import subprocess
import sys

import pytest

from tests.support.command import environment, run

pytestmark = pytest.mark.slow


def test_the_starters_test_passes_with_no_key_and_no_model(tmp_path):
    assert run("init", "my shop", cwd=tmp_path).returncode == 0
    env = environment(HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path), VOICEAGENTS_MODELS="")
    output = subprocess.check_output([sys.executable, tmp_path / "my shop/test_app.py"], env=env)
    assert output.split() == [b"Passed."]


@pytest.mark.parametrize(("folder", "words"), [(".", "exists"), ("test_app.py", "Cannot write")])
def test_nothing_is_written_over_or_beside_a_file_that_is_in_the_way(tmp_path, folder, words):
    (mine := tmp_path / "test_app.py").write_text("mine")
    result = run("init", folder, cwd=tmp_path)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and words in line
    assert list(tmp_path.iterdir()) == [mine] and mine.read_text() == "mine"
