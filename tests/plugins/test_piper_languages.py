"""The default voice of each language. The English voice's network stands in for the others."""

import json

import huggingface_hub
import pytest
from piper.phonemize_espeak import EspeakPhonemizer

from voiceagents import AudioFrame, ModelUnavailableError
from voiceagents_plugins import piper
from voiceagents_plugins.piper._defaults import VOICES, default_voice
from voiceagents_plugins.piper._voice import _NAME, _locate


@pytest.mark.parametrize(
    ("language", "locale"),
    [
        ("es", "es_ES"),
        ("es-ES", "es_ES"),
        ("es_AR", "es_MX"),
        ("pt", "pt_BR"),
        ("pt-PT", "pt_PT"),
        ("fr-CA", "fr_FR"),
        ("DE", "de_DE"),
        ("hi", "hi_IN"),
        ("zh-Hans-CN", "zh_CN"),
        ("nb", "no_NO"),
    ],
)
def test_a_language_gets_the_voice_of_the_nearest_region(language, locale):
    assert default_voice(language).startswith(f"{locale}-")


def test_each_default_is_a_hub_name_in_a_language_that_espeak_reads():
    phonemizer = EspeakPhonemizer()
    for key, voice in VOICES.items():
        code = _NAME.fullmatch(voice)["language"]
        assert key.startswith(code)
        assert phonemizer.phonemize({"zh": "cmn", "no": "nb"}.get(code, code), "12")[0], voice


def test_a_chosen_voice_stands_and_english_needs_no_other():
    chosen, default = piper.TTS(VOICES["en"]), piper.TTS()
    assert chosen.for_language("es") is chosen
    assert default.for_language("en-GB") is default.for_language("auto") is default


async def test_a_language_with_no_voice_names_those_that_have_one():
    with pytest.raises(ModelUnavailableError, match=r"language 'sw', only for .* es, .*piper:NAME"):
        await piper.TTS().for_language("sw").load()


async def test_a_voice_that_cannot_be_fetched_is_named_with_the_cures(monkeypatch, tmp_path):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setenv("VOICEAGENTS_MODELS", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    with pytest.raises(ModelUnavailableError, match=r"'fr' is fr_FR.*VOICEAGENTS_MODELS.*piper:"):
        await piper.TTS().for_language("fr").load()


@pytest.mark.slow
async def test_a_copy_speaks_with_its_languages_voice_and_the_same_options(monkeypatch, tmp_path):
    model, settings = _locate(VOICES["en"])
    path = tmp_path / f"{VOICES['es-*']}.onnx"
    path.symlink_to(model)
    spanish = json.loads(settings.read_bytes()) | {"espeak": {"voice": "es-419"}}
    path.with_suffix(".onnx.json").write_text(json.dumps(spanish))
    monkeypatch.setenv("VOICEAGENTS_MODELS", str(tmp_path))

    async def say(tts):
        return AudioFrame.join([frame async for frame in tts.synthesize("Hola.")]).samples.tolist()

    tts = piper.steady(speed=1.3)
    copy = tts.for_language("es-US")
    assert await say(copy) == await say(piper.steady(path, speed=1.3)) != await say(tts)
    assert (copy.language, tts.language[:2]) == ("es-US", "en")
    assert tts.for_language("es-US") is copy
