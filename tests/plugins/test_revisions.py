"""Which revision of a default model is fetched."""

import huggingface_hub
import pytest

from voiceagents_plugins._files import REVISIONS, model_file

REPO = "rhasspy/piper-voices"


@pytest.mark.parametrize("served", [(REVISIONS[REPO], None), (None,)])
def test_the_tested_revision_is_fetched_or_else_the_latest_with_a_warning(
    served, monkeypatch, tmp_path, caplog
):
    def download(repo, path, revision):
        if revision not in served:
            raise OSError("no such revision")
        return str(tmp_path / (revision or "latest") / path)

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert model_file(REPO, "voice.onnx").parent.name == (served[0] or "latest")
    assert ("tested revision" in caplog.text) == (served[0] is None)
