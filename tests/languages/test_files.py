import string
from dataclasses import MISSING, fields

import pytest

from voiceagents import Agent, ConfigError, VoiceApp
from voiceagents.languages import ENGLISH, Language, load, with_files
from voiceagents.languages.language import OWN_FILES
from voiceagents.testing import Simulation, on_virtual_time

OTHERS = [code for code in with_files() if code != "en"]
SAID = ("apology", "delay_apology", "result_apology", "refusal", "approval_question")


def test_the_seven_languages_are_there():
    assert {"en", "es", "fr", "de", "pt", "hi", "zh"} <= set(with_files())
    assert load("pt-BR") is load("PT_pt") is load("pt") is not ENGLISH
    assert load("it") is load(None) is ENGLISH


@pytest.mark.parametrize("code", OTHERS)
def test_every_file_has_every_phrase_and_list_of_its_own(code):
    language = load(code)
    required = [f.name for f in fields(Language) if f.default is f.default_factory is MISSING]
    for name in (*required, "objections", "doubts", "acts", "glossary"):
        assert getattr(language, name), name
        assert getattr(language, name) is not getattr(ENGLISH, name), name
    assert not set(language.tool_filler) & set(ENGLISH.tool_filler)
    assert all(getattr(language, name) != getattr(ENGLISH, name) for name in SAID)
    assert language.glossary.keys() == load("es").glossary.keys()
    assert {str(n) for n in range(100)} <= set(language.numbers.values())
    assert not set(language.yes_phrases) & {*language.courtesies, *language.objections}


@pytest.mark.parametrize("code", OTHERS)
def test_a_read_back_has_its_own_words_and_leaves_out_no_field(code):
    def named(text):
        return {name for _, name, _, _ in string.Formatter().parse(text) if name}

    for key, english in ENGLISH.read_back.items():
        assert named(own := load(code).read_back[key]) == named(english)
        assert own != english or own in (", ", "no", "minus")


def test_a_users_folder_changes_a_language_and_adds_one(tmp_path, monkeypatch):
    (tmp_path / "es.toml").write_text('refusal = "Eso no."\n[glossary]\npizza = "pizza"')
    (tmp_path / "it.toml").write_text('tool_filler = ["Un attimo."]')
    monkeypatch.setenv(OWN_FILES, str(tmp_path))
    spanish, italian = load("es"), load("it")
    assert spanish.refusal == "Eso no." and "Un momento." in spanish.tool_filler
    assert {"pizza", "table"} <= spanish.glossary.keys()
    assert (italian.tool_filler, italian.digits["due"]) == (("Un attimo.",), "2")
    assert Agent().phrase("apology", italian) == Agent.apology


@pytest.mark.parametrize(
    ("text", "problem"),
    [('refusl = "x"', "unknown key"), ('yes_phrases = "sì"', "a list"), ("= =", "as TOML")],
)
def test_a_mistake_in_a_file_is_named(tmp_path, monkeypatch, text, problem):
    (tmp_path / "it.toml").write_text(text)
    monkeypatch.setenv(OWN_FILES, str(tmp_path))
    with pytest.raises(ConfigError, match=rf"it\.toml.*{problem}"):
        load("it")


@pytest.mark.parametrize("code", ["spanish", "xx", "", "es,fr", "../en", 3, ["es"]])
@on_virtual_time
async def test_a_bad_code_is_refused_before_any_call(code):
    with pytest.raises(ConfigError, match="such as 'es'"):
        VoiceApp(Agent(), language=code)
    with pytest.raises(ConfigError, match=r"language of the agent.*such as 'es'"):
        await Simulation(Agent(language=code)).__aenter__()
