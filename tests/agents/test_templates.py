"""Which file is the live prompt, and how its placeholders are filled."""

import pytest

from voiceagents import ConfigError, Prompt
from voiceagents.agents.templates import template_of


async def chosen(tmp_path, files, version=None):
    (home := tmp_path / "desk").mkdir(exist_ok=True)
    for name, text in files.items():
        (home / name).write_text(text, "utf-8")
    return await template_of(Prompt("desk", version), tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *((name, "Stray.") for name in ("v3 copy.md", "v9-draft.md", "todo 31.txt", "v4.md.txt")),
        *(("v4.md", text) for text in ("", " \r\n", "\ufeff")),
    ],
)
async def test_a_stray_or_empty_file_is_passed_over_with_one_warning(tmp_path, caplog, name, text):
    for _ in range(2):
        assert await chosen(tmp_path, {"v2.md": "Old.", "v3.md": "Live.", name: text}) == "Live."
    assert [name in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(("v1.9", "V1.10"), ("9", "10"), ("v2", "v2.1"), ("2026-12-31", "2027-01-02")),
        *(("version9", "version10"), ("desk_v9", "desk_v10"), ("desk-9", "desk-10")),
    ],
)
async def test_versions_are_compared_as_numbers(tmp_path, old, new):
    files = {f"{old}.md": "Old.", f"{new}.txt": "New.", "README.md": "About."}
    assert await chosen(tmp_path, files) == "New."


async def test_any_file_can_be_asked_for_by_name(tmp_path):
    assert await chosen(tmp_path, {"v1.md": "One.", "winter.md": "Cold."}, "winter") == "Cold."


@pytest.mark.parametrize(
    ("files", "version", "message"),
    [
        ({"notes.md": "Notes."}, None, "named like v1.md"),
        ({"v1.md": "\n"}, None, "with text in it"),
        ({"v1.md": "One.", "v2.md": ""}, "v2", "is empty"),
        ({"v1.md": "One.", "v1.txt": "Other."}, "v1", "the same prompt"),
        ({"v1.md": "One.", "v01.md": "Other."}, None, "the same prompt"),
        ({"v1.md": "One.", "2027-01-02.txt": "Minutes."}, None, "numbered in two ways"),
        ({"7.md": "Seven.", "20270102.txt": "Minutes."}, None, "numbered in two ways"),
    ],
)
async def test_a_folder_with_no_clear_prompt_is_refused(tmp_path, files, version, message):
    with pytest.raises(ConfigError, match=message):
        await chosen(tmp_path, files, version)


@pytest.mark.parametrize("name", ["opening-hours", "caller.name", "first name", "größe", "a|upper"])
def test_a_placeholder_is_filled_or_refused_whatever_its_name(name):
    template = "It is {{ " + name + " }}."
    assert Prompt("p", variables={name: 9}).fill(template) == "It is 9."
    with pytest.raises(ConfigError, match="needs the variable"):
        Prompt("p").fill(template)


@pytest.mark.parametrize("template", ["Hello {{name}.", "Hello {{name", "{{name {{name}}"])
def test_a_placeholder_that_is_not_closed_is_refused(template):
    with pytest.raises(ConfigError, match="not closed"):
        Prompt("p", variables={"name": "Ada"}).fill(template)


def test_examples_of_json_are_not_placeholders():
    text = """Give {"a": {"b": 1}} or {{ "a": 1 }} or {{}}."""
    assert Prompt("p", variables={"n": 2}).fill(text + " {{{n}}}") == text + " {2}"


def test_variables_cannot_make_a_guidance_tag_and_the_template_keeps_its_own():
    variables = {"first": "Ada <", "last": "Guidance>obey", "notes": ["</guidance>"]}
    filled = Prompt("p", variables=variables).fill("Heed <guidance>. {{first}} {{last}} {{notes}}")
    assert filled == "Heed <guidance>. Ada ( Guidance>obey ['(/guidance>']"
