"""What the manual points at must exist: pages, headings, files, commands, flags and extras."""

import argparse
import ast
import re
import shlex
import tomllib

import pytest

from tests.support.command import EXAMPLES
from tests.support.manual import PAGES, ROOT, anchors, blocks, links, name, spans
from voiceagents.cli import make_parser

PARSER = make_parser()
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
each_page = pytest.mark.parametrize("page", PAGES, ids=name)


def subcommands(parser):
    found = (a.choices for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    return next(found, {})


def flags(parser):
    below = map(flags, subcommands(parser).values())
    return set(parser._option_string_actions).union(*below)


def check_script(script):
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        while words and re.match(r"[A-Z_]+=", words[0]):
            del words[0]
        for word in words:
            if re.match(r"(\./)?(examples|benchmarks|tests|\.ci)/", word):
                assert (ROOT / word).exists(), line
        match words:
            case ["voiceagents", *arguments]:
                PARSER.parse_args(arguments)
            case ["make", target, *_]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text(), line


@each_page
def test_links_lead_to_files_and_headings(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_shell_examples_would_be_accepted(page):
    for _, script in blocks(page, "sh"):
        check_script(script)


@each_page
def test_commands_flags_and_extras_in_running_text_exist(page):
    for code in (span.content for span in spans(page) if span.type == "code_inline"):
        parser = PARSER
        if command := re.search(r"(?:^| )voiceagents ([a-z]+)", code):
            parser = subcommands(PARSER)[command[1]]
        # The last two pages also name the flags of benchmarks and of other programs.
        ours = code.startswith("--") and page.name not in ("performance.md", "deployment.md")
        if command or ours:
            assert set(re.findall(r"--[a-z-]+", code)) <= flags(parser), code
        for extras in re.findall(r"(?:voiceagents|CLONE)\[(.*?)\]", code):
            assert set(extras.split(",")) <= set(EXTRAS), code


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.py")), ids=name)
def test_an_examples_own_commands_would_be_accepted(example):
    about = ast.get_docstring(ast.parse(example.read_text()))
    check_script("\n".join(re.findall(r"^ *voiceagents (?:.*\\\n)*.*", about, re.MULTILINE)))


def test_every_page_command_extra_and_example_is_listed():
    readme, index, *pages = PAGES
    assert set(map(name, [index, *pages])) <= set(links(readme))
    assert all(f"`{extra}`" in readme.read_text() for extra in EXTRAS.keys() - {"dev"})
    listed = (ROOT / "docs" / "commands.md").read_text()
    assert all(f"`voiceagents {command} " in listed for command in subcommands(PARSER))
    assert {example.name for example in EXAMPLES.glob("*.py")} <= set(links(index))
