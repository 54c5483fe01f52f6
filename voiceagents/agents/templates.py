"""Prompts that are kept outside the code: templates, and a workspace's AGENTS.md."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from voiceagents.chat import GUIDANCE_TAG, untagged
from voiceagents.errors import ConfigError
from voiceagents.files import read_text
from voiceagents.logs import logger
from voiceagents.streams import invoke

LARGEST = 256 << 10  # bytes, which is about 60,000 tokens on every request
SUFFIXES = (".md", ".txt")

# Two braces before a quotation mark are an example of JSON.
_PLACEHOLDER = re.compile(r"""\{\{\s*+(?!["'{}])([^{}]*)(\}\})?""")
_VERSION = re.compile(r"(?:v|version[ _-]?)?(\d+(?:[._-]\d+)*)", re.IGNORECASE)


@dataclass(frozen=True)
class Prompt:
    """A template, at its latest version unless one is given. `variables` fill each `{{name}}`."""

    id: str
    version: str | int | None = None
    variables: Mapping[str, Any] = field(default_factory=dict)

    def over(self, variables: Mapping[str, Any]) -> "Prompt":
        return Prompt(self.id, self.version, {**variables, **(self.variables or {})})

    def fill(self, template: str) -> str:
        """In one pass, so that nothing in a value is ever read as a template."""

        def value(match: re.Match[str]) -> str:
            name = match[1].strip()
            if not match[2]:
                raise ConfigError(
                    f"The prompt '{self.id}' has a placeholder that is not closed: "
                    f"{match[0][:40]!r}. End it with two braces."
                )
            if name not in self.variables:
                raise ConfigError(
                    f"The prompt '{self.id}' needs the variable {name[:80]!r}. "
                    "Give it in Prompt(variables=...) or in the session's variables."
                )
            return str(self.variables[name])

        # The template's own tags are split off and kept. Values cannot make one, even together.
        parts = GUIDANCE_TAG.split(template)
        return "".join(untagged(_PLACEHOLDER.sub(value, part)) for part in parts).strip()


@runtime_checkable
class PromptSource(Protocol):
    async def template(self, id: str, version: str | None) -> str:
        """With no version, the latest. It is asked for each request."""


Prompts = str | PathLike[str] | PromptSource


async def template_of(prompt: Prompt, prompts: Prompts | None) -> str:
    version = None if prompt.version is None else str(prompt.version)
    if prompts is None:
        raise ConfigError(
            f"The prompt '{prompt.id}' has nowhere to come from. Give the app prompts=FOLDER."
        )
    if isinstance(prompts, str | PathLike):
        text: str = await invoke(_from_folder, folder(prompts, "prompts"), prompt.id, version)
        return text
    return await prompts.template(prompt.id, version)


def _from_folder(root: Path, id: str, version: str | None) -> str:
    """Names are matched against the folder's listing, so none can lead out of it."""
    home = next((path for path in root.iterdir() if path.name == id and path.is_dir()), None)
    files = _templates(home or root)
    if home and version is None:
        return _latest(home, files)
    name = version if home else (id if version is None else None)
    if not (named := [file for file in files if file.stem == name]):
        wanted = f"{id}.md" if version is None else f"{id}/{version}.md"
        known = ", ".join(file.stem for file in files[:10]) or "nothing"
        raise ConfigError(f"There is no prompt {wanted} in {root}. Add it, or use one of: {known}.")
    if not (text := _only(named)).strip():
        raise ConfigError(f"The prompt {named[0]} is empty. Write it, or name another.")
    return text


def _templates(home: Path) -> list[Path]:
    files = (path for path in sorted(home.iterdir()) if not path.name.startswith("."))
    return [path for path in files if path.suffix.lower() in SUFFIXES and path.is_file()]


def _latest(home: Path, files: list[Path]) -> str:
    """Notes, copies and a file that has yet to be written must not take over live calls."""
    versions: dict[tuple[int, ...], list[Path]] = {}
    forms: dict[tuple[str, bool], Path] = {}
    for file in files:
        name = re.sub(rf"^{re.escape(home.name)}[ ._-]?(?=.)", "", file.stem)
        if match := _VERSION.fullmatch(name):
            number = tuple(map(int, re.findall(r"\d+", match[1])))
            versions.setdefault(number, []).append(file)
            prefix, dated = file.stem.removesuffix(match[1]).lower(), number[0] >= 2000
            forms[prefix, dated] = file
        elif re.search(r"\d", file.stem):
            _passed_over(file, "its name is not a version such as v2")
    if len(forms) > 1:
        one, other, *_ = forms.values()
        raise ConfigError(
            f"{one.name} and {other.name} in {home} are numbered in two ways, "
            "so it is unclear which is the latest. Rename or move one."
        )
    for number in sorted(versions, reverse=True):
        if (text := _only(versions[number])).strip():
            return text
        _passed_over(versions[number][0], "it is empty")
    raise ConfigError(
        f"There is no prompt in {home}. Add a file with text in it, named like v1.md."
    )


def _only(files: list[Path]) -> str:
    if len(files) > 1:
        raise ConfigError(f"{files[0]} and {files[1].name} are the same prompt. Remove one.")
    return _current(files[0])


@lru_cache(256)  # so that it is said once, and not for each request
def _passed_over(file: Path, reason: str) -> None:
    logger.warning("%s is not used as the latest prompt, as %s.", file, reason)


def folder(path: str | PathLike[str], option: str) -> Path:
    if not (isinstance(path, str | PathLike) and Path(path).expanduser().is_dir()):
        raise ConfigError(f"{option} is {path!r}, which is not a folder. Give one that exists.")
    return Path(path).expanduser().absolute()


def workspace_notes(workspace: Path) -> str:
    """It blocks."""
    file = workspace / "AGENTS.md"
    return _current(file).strip() if file.is_file() else ""


def _current(file: Path) -> str:
    status = file.stat()
    return _read(file, status.st_mtime_ns, status.st_size)


@lru_cache(256)
def _read(file: Path, *_edition: int) -> str:
    return read_text(file, LARGEST)
