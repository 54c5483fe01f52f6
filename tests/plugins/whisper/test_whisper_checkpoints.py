"""The forms in which a Whisper model may come."""

import json
import os
import shutil
import subprocess
import sys

import ctranslate2
import ml_dtypes
import numpy as np
import pytest
from faster_whisper import WhisperModel
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file, save_file

from tests.support.recordings import recordings
from voiceagents import ModelError
from voiceagents_plugins import whisper

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def card():
    return recordings("turns/bank-0002f7-0")[0][1]


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    """A folder with the description of whisper-tiny, and its weights to save there."""
    monkeypatch.setenv("VOICEAGENTS_CACHE", str(tmp_path / "cache"))
    source = snapshot_download(
        "openai/whisper-tiny", allow_patterns=["*.json", "merges.txt", "model.safetensors"]
    )
    folder = tmp_path / "model"
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    return folder, load_file(f"{source}/model.safetensors")


async def test_bfloat16_shards_with_only_a_slow_tokenizer_are_converted(checkpoint, card):
    folder, weights = checkpoint
    (folder / "tokenizer.json").unlink()
    shards = {name: f"model-{1 + ('decoder' in name)}-of-2.safetensors" for name in weights}
    for shard in set(shards.values()):
        part = {n: w.astype(ml_dtypes.bfloat16) for n, w in weights.items() if shards[n] == shard}
        save_file(part, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert "debit card" in (await whisper.STT(str(folder)).transcribe(card)).text


async def test_a_model_with_128_bands_and_a_shallow_decoder_runs(checkpoint):
    folder, weights = checkpoint
    first = "model.encoder.conv1.weight"
    weights[first] = np.pad(weights[first], ((0, 0), (0, 48), (0, 0)))
    save_file(weights, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"num_mel_bins": 128, "decoder_layers": 2})
    )
    await whisper.STT(str(folder)).load()


async def test_the_converted_folder_serves_both_this_plugin_and_faster_whisper(card):
    folder = str(whisper.model_folder("tiny"))
    stock = WhisperModel(folder, "cpu", compute_type="int8", local_files_only=True)
    segments, _ = stock.transcribe(card.to_float(), language="en", beam_size=1)
    assert "debit card" in "".join(segment.text for segment in segments)
    assert "debit card" in (await whisper.STT(folder).transcribe(card)).text


async def test_an_english_model_is_given_no_language(checkpoint):
    folder, weights = checkpoint
    table = "model.decoder.embed_tokens.weight"
    save_file(weights | {table: weights[table][:-1]}, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"vocab_size": 51_864}))
    german = recordings("read/fleurs-de-002")[0][1]
    assert (await whisper.STT(str(folder), language=None).transcribe(german)).language == "en"


async def test_another_compute_type_runs_on_ctranslate2_as_a_gpu_does(card):
    transcript = await whisper.STT("tiny", language=None, compute_type="float32").transcribe(card)
    assert "debit card" in transcript.text
    assert transcript.language == "en"


@pytest.fixture
def quantised(tmp_path, monkeypatch):
    """A CTranslate2 folder in int8, with its vocabulary as lines of text."""
    (folder := tmp_path / "int8").mkdir()
    monkeypatch.setenv("VOICEAGENTS_CACHE", str(tmp_path / "cache"))
    script = """
import sys
from pathlib import Path
from ctranslate2.specs import WhisperSpec
from voiceagents_plugins.whisper.convert import convert
optimize = WhisperSpec.optimize
WhisperSpec.optimize = lambda spec, quantization: optimize(spec, "int8")
source, target = map(Path, sys.argv[1:])
convert(source, target, [source / "model.safetensors"])
"""
    source = snapshot_download(
        "openai/whisper-tiny", allow_patterns=["*.json", "model.safetensors"]
    )
    subprocess.run([sys.executable, "-c", script, source, folder], check=True)
    listed = folder / "vocabulary.json"
    lines = "".join(f"{token}\n" for token in json.loads(listed.read_bytes()))
    (folder / "vocabulary.txt").write_text(lines, "utf-8")
    listed.unlink()
    return folder


async def test_a_quantised_folder_is_converted_and_left_as_it_was(quantised, card, caplog):
    before = {file: file.read_bytes() for file in quantised.iterdir()}
    assert "send me a new one" in (await whisper.STT(str(quantised)).transcribe(card)).text
    assert "slower" not in caplog.text
    assert {file: file.read_bytes() for file in quantised.iterdir()} == before


async def test_a_ctranslate2_folder_needs_no_cache(tmp_path, monkeypatch, caplog, card):
    folder = str(whisper.model_folder("tiny"))
    (tmp_path / "file").touch()
    monkeypatch.setenv("VOICEAGENTS_CACHE", str(tmp_path / "file" / "cache"))
    assert "debit card" in (await whisper.STT(folder).transcribe(card)).text
    assert "VOICEAGENTS_CACHE" in caplog.text


async def test_a_gpu_that_cannot_run_the_model_leaves_it_to_the_cpu(monkeypatch, card):
    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    assert "debit card" in (await whisper.STT("tiny").transcribe(card)).text


def test_torch_is_not_imported_even_where_it_is_installed_and_nothing_needs_the_network(
    checkpoint, tmp_path
):
    for name in ("torch", "transformers"):
        (tmp_path / f"{name}.py").write_text(f"raise SystemExit('{name} was imported')")
    script = """
import asyncio, sys
from voiceagents_plugins import whisper
stt = whisper.STT("tiny")
assert not {"ctranslate2", "faster_whisper", "huggingface_hub"} & set(sys.modules)
asyncio.run(stt.load())
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no readable config.json"),
        ({"config.json": '{"model_type": "llama"}'}, "not a Whisper model.*llama"),
        ({"config.json": '{"model_type": "whisper"}'}, "lacks its weights"),
        (
            {
                "config.json": '{"model_type": "whisper"}',
                "model.safetensors": "",
                "tokenizer.json": "",
            },
            "Cannot convert",
        ),
        (
            {
                "config.json": '{"suppress_ids": []}',
                "model.bin": "",
                "vocabulary.txt": "",
                "tokenizer.json": "",
            },
            "Cannot run",
        ),
    ],
)
async def test_a_folder_that_is_no_usable_whisper_gets_one_line(
    tmp_path, monkeypatch, files, message
):
    monkeypatch.setenv("VOICEAGENTS_CACHE", str(tmp_path / "cache"))
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    with pytest.raises(ModelError, match=message) as caught:
        await whisper.STT(str(tmp_path)).load()
    assert "\n" not in str(caught.value)
